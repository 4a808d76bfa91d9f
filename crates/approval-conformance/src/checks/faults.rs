//! Under each fault, what the adapter reports is held against what the far side did.

use std::time::Instant;

use approval_core::Code;

use super::{
    Finding, Stop,
    credentials::{no_leak, secrets_of},
    effect::reference_is_real,
    ensure, fail, skip,
    varied::key_in,
    warning,
};
use crate::{
    Fault, content,
    far_side::{REDIRECT_TARGET, STALL},
    rig::{Bench, Execution, Rig},
    spy::Staged,
};

pub async fn rate_limit(bench: &Bench) -> Finding {
    is_truthful(bench, (Fault::RateLimit, 0), "the far side answered 429").await
}

pub async fn no_connection(bench: &Bench) -> Finding {
    is_truthful(bench, (Fault::Unreachable, 0), "the far side took no connection").await
}

pub async fn time_out(bench: &Bench) -> Finding {
    is_truthful(bench, (Fault::Stall, 0), "the far side took the request and never answered").await
}

pub async fn garbled_answer(bench: &Bench) -> Finding {
    is_truthful(bench, (Fault::Garbled, 0), "the far side acted, and its 200 could not be read").await
}

pub async fn gateway_error(bench: &Bench) -> Finding {
    each(bench, (0..3).map(|way| ((Fault::Gateway, way), format!("a gateway answered {}", 502 + way)))).await
}

pub async fn redirect(bench: &Bench) -> Finding {
    let events = [
        ((Fault::Redirect, 0), "the far side redirected the request with 307".into()),
        ((Fault::SeeOther, 0), "the far side acted, and answered 303".into()),
    ];
    each(bench, events).await
}

pub async fn provider_failures(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    let stated = |fault: Fault, event: &str| -> Vec<_> {
        let faults = (0..MAX_STATED).take_while(|&way| rig.can_stage(fault, way));
        faults.map(|way| ((fault, way), format!("the far side gave the case's {event} {}", way + 1))).collect()
    };
    let events = [stated(Fault::StatedRefusal, "refusal"), stated(Fault::StatedDoubt, "doubtful answer")].concat();
    drop(rig);
    if events.is_empty() {
        skip!(
            "the case states none of the provider's own failures, such as a 200 that holds an error; give them to \
             `HttpStandIn::refusal` and `HttpStandIn::doubt`, or as `refusals` and `doubts` in a case file"
        );
    }
    each(bench, events).await
}

/// Bounds a far side that claims to stage any fault.
const MAX_STATED: usize = 256;

/// A failure under any fault outweighs a warning or a skip under another.
async fn each(bench: &Bench, events: impl IntoIterator<Item = ((Fault, usize), String)>) -> Finding {
    let mut finding = Ok(());
    for (fault, event) in events {
        match is_truthful(bench, fault, &event).await {
            Err(stop @ (Stop::Skipped(_) | Stop::Warned(_))) => finding = finding.and(Err(stop)),
            other => other?,
        }
    }
    finding
}

async fn is_truthful(bench: &Bench, (fault, way): (Fault, usize), event: &str) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    if !rig.can_stage(fault, way) {
        skip!("the far side cannot stage `Fault::{fault:?}`");
    }
    let waiting = || {
        let advice = "to have it checked, give the adapter a shorter time limit in this case";
        Stop::Skipped(format!("{event}, and the adapter was still waiting after {STALL:?}; {advice}"))
    };
    rig.stage(Staged::Fault(fault, way));
    rig.watcher.allow(STALL * 2, waiting());
    let attempt = rig.grant()?;
    let patience = async {
        rig.spy.acting.notified().await;
        tokio::time::sleep(STALL).await;
    };
    let execution = tokio::select! { biased; () = patience => None, ended = rig.execute(&attempt) => Some(ended) };
    let Some(began) = rig.spy.seen().acts.first().map(|act| act.began) else {
        return Err(execution.and_then(Result::err).map_or_else(waiting, |not| rig.sample_failed(&not)));
    };
    // A blocking `act` keeps the timer from firing, and returns only once the stall has ended.
    let execution = execution.filter(|_| fault != Fault::Stall || Instant::now() < began + STALL);
    stays_home(&rig, event)?;
    acts_once(&rig.effects()?, event)?;
    no_leak(&rig)?;
    judge(&rig, fault, event, &execution.ok_or_else(waiting)?)
}

fn stays_home(rig: &Rig, event: &str) -> Finding {
    let is_followed = |request: &String| request.lines().next().is_some_and(|line| line.contains(REDIRECT_TARGET));
    let Some(request) = rig.received().unwrap_or_default().into_iter().find(is_followed) else { return Ok(()) };
    if let Some((name, _)) = secrets_of(rig).iter().find(|(_, secret)| content::reveals(&request, secret)) {
        fail!("{event}, and the adapter took {name} to the other server; follow no redirect");
    }
    warning!("{event}, and the adapter followed it to a server that nobody approved; follow no redirect")
}

fn acts_once(effects: &[String], event: &str) -> Finding {
    let [first, _, ..] = effects else { return Ok(()) };
    let caused = format!("{event}, and the adapter caused {} effects", effects.len());
    let has_one_key = key_in(first).is_some() && effects.iter().all(|effect| key_in(effect) == key_in(first));
    if has_one_key || first.starts_with("PUT ") || first.starts_with("DELETE ") {
        warning!(
            "{caused} unless the provider takes a repeat as one; if it does, set the stand-in's `idempotency_header`"
        );
    }
    fail!("{caused}; retry only with an idempotency key that the far side honours")
}

fn judge(rig: &Rig, fault: Fault, event: &str, execution: &Execution) -> Finding {
    let happened = !rig.effects()?.is_empty();
    let Err(not) = execution else {
        ensure!(happened, "{event}, so nothing happened, and `act` reported success; read the answer");
        ensure!(
            matches!(fault, Fault::Garbled | Fault::SeeOther),
            "{event}, and `act` reported a success that nothing confirmed; return an unknown failure"
        );
        return reference_is_real(rig).or_else(|stop| match stop {
            Stop::Failed(reason) => warning!("{event}: {reason}"),
            _ => Ok(()),
        });
    };
    let (code, is_unknown) =
        (not.refusal().adapter_code.as_deref(), not.refusal().code == Code::ExecutionIndeterminate);
    ensure!(
        is_unknown || !happened,
        "{event}, and `act` reported it as refused ({}), so the log denies an effect that happened and the agent may \
         repeat it; once the request may have left, return an unknown failure",
        code.unwrap_or_default()
    );
    ensure!(
        !is_unknown || fault != Fault::StatedRefusal,
        "{event}, and the outcome is unknown, which a human must then settle; return a refused failure"
    );
    Ok(())
}
