//! Credentials are declared, present before the spend, readable only during a call, and never given back.

use std::fs;

use approval_core::{Adapter, Code, CredentialError, NotExecuted, json};

use super::{
    Finding, Stop, ensure, fail,
    read_only::{observe, probe},
    skip, warning,
};
use crate::{
    Fault,
    content::reveals,
    fields::{self, Place},
    rig::{Bench, Execution, Rig, log_text},
    spy::Staged,
};

/// A shorter value turns up in innocent text.
const MIN_SECRET: usize = 8;
const LEAK_ADVICE: &str = "the gate redacts only the spellings that it knows, so keep secrets out of receipts and \
                           messages; an HTTP error often quotes its URL";

/// Optional ones are never withheld: without one, an adapter may fall back to the real service's address.
pub async fn missing_credential(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let required: Vec<_> = rig.spy.credentials().into_iter().filter(|spec| !spec.optional).collect();
    if required.is_empty() {
        skip!("the adapter requires no credential");
    }
    let attempt = rig.grant()?;
    for spec in required {
        let mut others = rig.credentials.clone();
        others.remove(&spec.name);
        let execution = rig.gate.execute(attempt.clone(), &*rig.spy, &others);
        rig.refused(&format!("an action without {}", spec.name), Code::CredentialUnavailable, execution).await?;
    }
    rig.succeed(&attempt).await.map(drop)
}

pub async fn declared_credentials(bench: &Bench) -> Finding {
    on_every_path(bench, |rig, _| {
        for call in &rig.spy.seen().calls {
            if let Some(name) = call.credentials.undeclared_reads().first() {
                fail!("`{}` reads {name}, which it will never be given; add it to `credentials`", call.method);
            }
        }
        Ok(())
    })
    .await
}

pub async fn credential_scope(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let (name, secret) = secrets(&rig)?.swap_remove(0);
    rig.stage(Staged::Leak(secret.clone()));
    let executed = rig.succeed(&rig.grant()?).await?;
    ensure!(executed.redactions > 0, "the gate redacted nothing from a receipt that held {name}");
    ensure!(!reveals(&json!(executed).to_string(), &secret), "the gate's result holds {name}");
    ensure!(!reveals(&log_text(&rig.gate)?, &secret), "the log holds the value of {name}; make up an unusual one");
    for call in &rig.spy.seen().calls {
        let is_closed = matches!(call.credentials.get(&name), Err(CredentialError::WindowClosed));
        ensure!(is_closed, "the gate still gives out credentials after `{}` has returned", call.method);
    }
    Ok(())
}

pub async fn no_secret_returned(bench: &Bench) -> Finding {
    on_every_path(bench, |rig, execution| {
        secrets(rig)?;
        let redactions = execution.as_ref().map_or_else(NotExecuted::redactions, |executed| executed.redactions);
        no_leak(rig)?;
        ensure!(redactions == 0, "`act` or `precheck` returned a secret in an encoded form; {LEAK_ADVICE}");
        Ok(())
    })
    .await
}

pub fn no_leak(rig: &Rig) -> Finding {
    for (name, secret) in secrets_of(rig) {
        if let Some(call) = rig.spy.seen().calls.iter().find(|call| reveals(&call.returned, &secret)) {
            fail!("`{}` returned the value of {name}; {LEAK_ADVICE}", call.method);
        }
    }
    Ok(())
}

pub async fn no_secret_printed(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    if !rig.spy.credentials().iter().any(|spec| spec.secret) {
        return Ok(());
    }
    drop(rig);
    let Some(printed) = &bench.printed else {
        skip!("`run` cannot see what an adapter prints; `tests!` and `approval adapter test` can");
    };
    on_every_path(bench, |rig, _| {
        let output = String::from_utf8_lossy(&fs::read(printed)?).into_owned();
        match secrets(rig)?.iter().find(|(_, secret)| reveals(&output, secret)) {
            Some((name, _)) => fail!("the adapter printed the value of {name}, where logs keep it; print no secret"),
            None => Ok(()),
        }
    })
    .await
}

pub async fn credential_sent(bench: &Bench) -> Finding {
    let (secrets, requests) = requests_with_secrets(bench).await?;
    // A secret address is used by going there, and a signing key never leaves.
    let keys: Vec<_> = secrets.iter().filter(|(_, secret)| !secret.contains("://")).collect();
    let is_signed = |request: &String| {
        let is_signature = |text: &str| ["signature", "hmac", "bearer eyj"].iter().any(|word| text.contains(word));
        is_signature(&request.to_lowercase())
    };
    let has_a_key = |request: &String| is_signed(request) || keys.iter().any(|(_, key)| reveals(request, key));
    match keys.first() {
        Some((name, _)) if !requests.iter().any(has_a_key) => {
            warning!("no request carries {name} or a signature, so the provider would refuse it; send the credential")
        }
        _ => Ok(()),
    }
}

pub async fn no_secret_in_url(bench: &Bench) -> Finding {
    let (secrets, requests) = requests_with_secrets(bench).await?;
    let fields = requests.iter().flat_map(|request| fields::of_effect(request));
    for field in fields.filter(|field| field.place == Place::Query) {
        if let Some((name, _)) = secrets.iter().find(|(_, secret)| reveals(&field.value, secret)) {
            warning!("{name} is in a URL's query, which proxies and servers log; send it in a header");
        }
    }
    Ok(())
}

/// The case's secrets and, if it has any, what the far side received for the sample.
async fn requests_with_secrets(bench: &Bench) -> Finding<(Vec<(String, String)>, Vec<String>)> {
    let rig = bench.rig().await?;
    let secrets = secrets_of(&rig);
    if secrets.is_empty() {
        return Ok(Default::default());
    }
    if rig.received().is_none() {
        skip!("the case has no far side that lists the requests that it received");
    }
    rig.succeed(&rig.grant()?).await?;
    Ok((secrets, rig.received().unwrap_or_default()))
}

/// Calls every method that gets credentials, then `act` under each fault, since error paths are where leaks hide.
async fn on_every_path(bench: &Bench, inspect: impl Fn(&Rig, &Execution) -> Finding) -> Finding {
    let rig = bench.rig().await?;
    let execution = rig.execute(&rig.grant()?).await;
    let _ = (probe(&rig).await, observe(&rig).await);
    inspect(&rig, &execution)?;
    execution.map_err(|not| rig.sample_failed(&not))?;
    for fault in [Fault::Refuse, Fault::Cut, Fault::ServerError] {
        let rig = bench.rig().await?;
        match rig.inject(fault) {
            // The fault's own check reports that it was skipped.
            Err(Stop::Skipped(_)) => continue,
            injected => injected?,
        }
        inspect(&rig, &rig.execute(&rig.grant()?).await)?;
    }
    Ok(())
}

/// The names and values of the case's secrets, of which there is at least one.
fn secrets(rig: &Rig) -> Finding<Vec<(String, String)>> {
    if let Some((name, _)) = all_secrets(rig).find(|(_, secret)| secret.len() < MIN_SECRET) {
        fail!("the case's {name} is too short to look for; use {MIN_SECRET} characters or more");
    }
    let secrets = secrets_of(rig);
    if secrets.is_empty() {
        skip!("the case gives the adapter no secret");
    }
    Ok(secrets)
}

/// Those that are long enough to look for.
pub fn secrets_of(rig: &Rig) -> Vec<(String, String)> {
    all_secrets(rig).filter(|(_, secret)| secret.len() >= MIN_SECRET).collect()
}

fn all_secrets(rig: &Rig) -> impl Iterator<Item = (String, String)> {
    let specs = rig.spy.credentials().into_iter().filter(|spec| spec.secret);
    specs.filter_map(|spec| Some((spec.name.clone(), rig.credentials.get(&spec.name)?.clone())))
}
