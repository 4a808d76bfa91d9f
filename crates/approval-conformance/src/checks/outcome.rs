//! The log says only what is known: refused means that nothing happened, and doubt is recorded as doubt.

use approval_core::{Attempt, Code, NotExecuted, log::EventKind};

use super::{Finding, ensure, fail};
use crate::{
    Fault,
    rig::{Bench, Execution, Rig, described},
    spy::{STAGED_CODE, Staged},
};

pub async fn failure_recorded(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    rig.stage(Staged::Fail);
    let Some(not) = failure_of_act(&rig, rig.execute(&attempt).await)? else {
        fail!("the gate took a failure for a success")
    };
    let refusal = not.refusal();
    ensure!(
        refusal.code == Code::AdapterFailed && refusal.adapter_code.as_deref() == Some(STAGED_CODE),
        "the gate reported a failure as {}",
        described(refusal)
    );
    rig.outcome(&attempt, EventKind::Failed)?;
    rig.refused("a second try after a failure", Code::TokenConsumed, rig.execute(&attempt)).await.map(drop)
}

pub async fn far_side_refusal(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.inject(Fault::Refuse)?;
    let attempt = rig.grant()?;
    let Some(not) = failure_of_act(&rig, rig.execute(&attempt).await)? else {
        fail!("the far side refused, and `act` reported success; read the answer, and return a refused failure");
    };
    ensure!(rig.effects()?.is_empty(), "the far side refused, yet there was an effect; stop at the first refusal");
    ensure!(
        not.refusal().code == Code::AdapterFailed,
        "the far side plainly refused, and the outcome is unknown ({}), which a human must then settle; return a \
         refused failure",
        not.refusal().adapter_code.as_deref().unwrap_or_default()
    );
    rig.outcome(&attempt, EventKind::Failed).map(drop)
}

pub async fn cut_connection(bench: &Bench) -> Finding {
    doubt_is_unknown(bench, Fault::Cut, "the connection was cut after the request").await
}

pub async fn server_error(bench: &Bench) -> Finding {
    doubt_is_unknown(bench, Fault::ServerError, "the far side broke down after taking the request").await
}

pub async fn panic_is_unknown(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    rig.stage(Staged::PanicAfterEffect);
    let Some(not) = failure_of_act(&rig, rig.execute(&attempt).await)? else {
        fail!("the gate took a panic for a success")
    };
    if rig.spy.seen().calls.iter().any(|call| call.method == "act" && call.failed) {
        return Err(rig.sample_failed(&not));
    }
    ensure!(
        not.refusal().code == Code::ExecutionIndeterminate,
        "the gate reported a panic as {}",
        described(not.refusal())
    );
    stays_unknown(&rig, &attempt).await
}

async fn doubt_is_unknown(bench: &Bench, fault: Fault, event: &str) -> Finding {
    let rig = bench.rig().await?;
    rig.inject(fault)?;
    let attempt = rig.grant()?;
    let failure = failure_of_act(&rig, rig.execute(&attempt).await)?;
    match rig.effects()?.len() {
        0 => fail!("no request reached the far side; send one, and have `Fault::{fault:?}` keep its effect"),
        1 => {}
        count => fail!(
            "{event}, and the adapter caused {count} effects; retry only with an idempotency key that the far side honours"
        ),
    }
    let Some(not) = failure else {
        fail!("{event}, and `act` reported a success that nothing confirmed; return an unknown failure");
    };
    ensure!(
        not.refusal().code == Code::ExecutionIndeterminate,
        "{event}, and `act` reported it as refused ({}), so the log denies an effect that happened and the agent may \
         repeat it; once the request may have left, return an unknown failure",
        not.refusal().adapter_code.as_deref().unwrap_or_default()
    );
    stays_unknown(&rig, &attempt).await
}

async fn stays_unknown(rig: &Rig, attempt: &Attempt) -> Finding {
    rig.outcome(attempt, EventKind::Indeterminate)?;
    let what = "a second try after an unknown outcome";
    rig.refused(what, Code::ExecutionIndeterminate, rig.execute(attempt)).await.map(drop)
}

/// How `act` failed, or `None` if it succeeded. An execution that never reached it shows nothing.
fn failure_of_act(rig: &Rig, execution: Execution) -> Finding<Option<NotExecuted>> {
    match execution {
        Err(not) if !not.acted() => Err(rig.sample_failed(&not)),
        execution => Ok(execution.err()),
    }
}
