//! Only `act` may have an effect.

use approval_core::{Adapter, Observation, Refusal, Timestamp, Window};

use super::{Finding, ensure, fail, skip};
use crate::{
    rig::{Bench, Rig, described},
    spy::Staged,
};

/// The start of the year 2999.
const FAR_FUTURE_MILLIS: i64 = 32_472_144_000_000;

pub async fn precheck_is_read_only(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let _ = rig.spy.validate(rig.payload.value());
    had_no_effect(&rig, "validate", 0)?;
    let _ = rig.spy.facts(rig.payload.value());
    had_no_effect(&rig, "facts", 0)?;
    rig.spy.describe(rig.payload.value());
    had_no_effect(&rig, "describe", 0)?;
    rig.stage(Staged::RefusePrecheck);
    let result = rig.execute(&rig.grant()?).await;
    had_no_effect(&rig, "precheck", 0)?;
    match result {
        Err(not) if rig.spy.seen().calls.is_empty() => fail!("`precheck` did not finish: {}", described(not.refusal())),
        _ => Ok(()),
    }
}

pub async fn probe_is_read_only(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    let found = probe(&rig).await;
    had_no_effect(&rig, "probe", 0)?;
    answered("probe", found).map(drop)
}

pub async fn observe_is_read_only(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    rig.succeed(&rig.grant()?).await?;
    let (effects, records) = (rig.effects()?.len(), rig.records()?.len());
    let found = observe(&rig).await;
    had_no_effect(&rig, "observe", effects)?;
    ensure!(rig.records()?.len() == records, "the log grew during `observe`");
    for effect in answered("observe", found)?.effects {
        ensure!(!effect.id.is_empty(), "`observe` lists an effect with no id; give the id that its receipt would have");
        ensure!(
            effect.class.parse().is_ok_and(|class| rig.spy.serves(&class)),
            "`observe` lists an effect of the class {:?}, which the adapter does not serve; use one of its `classes`",
            effect.class
        );
    }
    Ok(())
}

pub async fn probe(rig: &Rig) -> Result<Option<String>, Refusal> {
    approval_core::probe(&*rig.spy, &rig.credentials).await
}

pub async fn observe(rig: &Rig) -> Result<Option<Observation>, Refusal> {
    let window = Window::new(Timestamp::from_millis(0), Timestamp::from_millis(FAR_FUTURE_MILLIS));
    approval_core::observe(&*rig.spy, &rig.credentials, window).await
}

fn had_no_effect(rig: &Rig, method: &str, before: usize) -> Finding {
    ensure!(
        rig.effects()?.len() == before,
        "`{method}` caused an effect, and it runs without anybody's approval; make it read and nothing more or, if the \
         request only reads, mark it `read_only` at the stand-in"
    );
    Ok(())
}

fn answered<T>(method: &str, found: Result<Option<T>, Refusal>) -> Finding<T> {
    match found {
        Ok(Some(found)) => Ok(found),
        Ok(None) => skip!("the adapter has no `{method}`"),
        Err(refusal) => fail!("`{method}` ended in {}; fix it, or make the far side answer it", described(&refusal)),
    }
}
