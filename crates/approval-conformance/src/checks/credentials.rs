//! Credentials are declared, present before the spend, readable only during a call, and never given back.

use approval_core::{Adapter, Code, CredentialError, NotExecuted, json};

use super::{
    Finding, Stop, ensure, fail,
    read_only::{observe, probe},
    skip,
};
use crate::{
    Fault, content,
    rig::{Bench, Execution, Rig, log_text},
    spy::Staged,
};

/// A shorter value turns up in innocent text.
const MIN_SECRET: usize = 8;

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
    let advice = "the gate redacts only the spellings that it knows, so keep secrets out of receipts and messages; an \
                  HTTP error often quotes its URL";
    on_every_path(bench, |rig, execution| {
        for (name, secret) in secrets(rig)? {
            if let Some(call) = rig.spy.seen().calls.iter().find(|call| reveals(&call.returned, &secret)) {
                fail!("`{}` returned the value of {name}; {advice}", call.method);
            }
        }
        let redactions = execution.as_ref().map_or_else(NotExecuted::redactions, |executed| executed.redactions);
        ensure!(redactions == 0, "`act` or `precheck` returned a secret in an encoded form; {advice}");
        Ok(())
    })
    .await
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
    let specs = rig.spy.credentials().into_iter().filter(|spec| spec.secret);
    let secrets: Vec<_> =
        specs.filter_map(|spec| Some((spec.name.clone(), rig.credentials.get(&spec.name)?.clone()))).collect();
    if secrets.is_empty() {
        skip!("the case gives the adapter no secret");
    }
    for (name, secret) in &secrets {
        ensure!(
            secret.len() >= MIN_SECRET,
            "the case's {name} is too short to look for; use {MIN_SECRET} characters or more"
        );
    }
    Ok(secrets)
}

fn reveals(text: &str, secret: &str) -> bool {
    content::readings(text).iter().any(|reading| reading.contains(secret))
}
