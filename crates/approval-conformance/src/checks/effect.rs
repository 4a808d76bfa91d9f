//! Success means one effect, the approved one, between a start and an outcome that say so.

use std::time::Duration;

use approval_core::{
    json,
    log::{Event, EventKind},
};

use super::{Finding, ensure, fail, skip};
use crate::{
    content,
    rig::{Bench, Rig},
    spy::Act,
};

/// How long work that `act` left running gets to show itself.
const SETTLE: Duration = Duration::from_millis(100);
/// A shorter part of a reference turns up in any effect.
const MIN_ID: usize = 3;

pub async fn one_effect(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    rig.succeed(&rig.grant()?).await?;
    tokio::time::sleep(SETTLE).await;
    exactly_one_effect(&rig)?;
    ensure!(
        only_act(&rig)?.effects_on_return == Some(rig.earlier_effects + 1),
        "`act` reported success before the effect had happened; await the far side's answer, and leave nothing running"
    );
    Ok(())
}

pub async fn approved_content(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    if rig.content.is_empty() {
        skip!("the sample has no string or number to look for; name some with the case's `content`");
    }
    rig.succeed(&rig.grant()?).await?;
    let effects = rig.effects()?;
    ensure!(!effects.is_empty(), "`act` reported success and sent nothing; send the payload that it is given");
    for effect in effects {
        let readings = content::readings(&effect);
        if let Some(lost) = rig.content.iter().find(|wanted| !content::carries(&readings, wanted)) {
            fail!(
                "the effect lacks the approved {lost:?}; send what was approved unchanged or, if the far side takes it \
                 in another form, say what to look for with the case's `content`. The effect was: {effect:.500}"
            );
        }
    }
    Ok(())
}

pub async fn start_before_effect(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    let executed = rig.succeed(&attempt).await?;
    let act = only_act(&rig)?;
    ensure!(
        act.key == attempt.key && act.payload == *rig.payload.value(),
        "the gate gave `act` another key or payload"
    );
    ensure!(
        act.effects_on_entry.is_none_or(|count| count == rig.earlier_effects),
        "there was an effect before the start was on record; move it out of `validate` and `precheck`, into `act`"
    );
    let start = act.last_record.filter(|last| last.kind() == EventKind::Started && last.action_key() == Some(&act.key));
    let Some(start) = start else { fail!("the gate called `act` before the start was on record") };
    let outcome = rig.outcome(&attempt, EventKind::Completed)?;
    ensure!(
        (executed.started_seq, executed.outcome_seq) == (start.seq(), outcome.seq()),
        "the gate's result does not name the records of the start and the outcome"
    );
    Ok(())
}

pub async fn provider_reference(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    let executed = rig.succeed(&attempt).await?;
    let outcome = rig.outcome(&attempt, EventKind::Completed)?;
    let Event::Completed(completed) = outcome.event() else { fail!("the outcome's record cannot be read") };
    ensure!(completed.provider_ref == executed.provider_ref, "the gate's result and its log give different references");
    let logged = executed.provider_ref.map(|reference| reference.id);
    match (only_act(&rig)?.provider_ref, logged) {
        (None, None) => skip!("the receipt has no provider reference; set one if the far side gives an id"),
        (named, logged) if named == logged => Ok(()),
        (Some(named), None) => fail!(
            "the provider reference {named:?} cannot be logged, so the effect could not be traced; use 1 to 256 \
             printable ASCII characters, with no space and no secret"
        ),
        (named, logged) => fail!("the receipt's provider reference is {named:?}, and the gate logged {logged:?}"),
    }
}

pub async fn real_reference(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    rig.succeed(&rig.grant()?).await?;
    reference_is_real(&rig)
}

/// A reference may join several ids, or add a prefix to one.
pub fn reference_is_real(rig: &Rig) -> Finding {
    let Some(reference) = only_act(rig)?.provider_ref else { return Ok(()) };
    let answers = rig.answered();
    let seen = [rig.effects()?, answers.clone().unwrap_or_default()].concat().join("\n");
    let mut parts = reference.split([':', '/', '#', '<', '>', '|', ',']).filter(|part| part.len() >= MIN_ID);
    if seen.contains(&reference) || parts.any(|part| content::holds_exactly(&seen, &json!(part))) {
        return Ok(());
    }
    if answers.is_none() {
        skip!("the effect does not carry the receipt's reference, and the far side does not list its answers");
    }
    fail!(
        "the receipt's reference is {reference:?}, which the far side never gave and the effect did not carry, so \
         nobody could trace it; give the provider's id, or none"
    )
}

pub fn only_act(rig: &Rig) -> Finding<Act> {
    match rig.spy.seen().acts.as_slice() {
        [act] => Ok(act.clone()),
        acts => fail!("the gate called `act` {} times for one action", acts.len()),
    }
}

pub fn exactly_one_effect(rig: &Rig) -> Finding {
    match rig.effect_count()? {
        None | Some(1) => Ok(()),
        Some(0) => fail!(
            "`act` reported success, and the far side saw no effect; have the effect, and check that the case's \
             credentials lead to its far side"
        ),
        Some(count) => fail!("one action caused {count} effects; send once, and only from `act`"),
    }
}
