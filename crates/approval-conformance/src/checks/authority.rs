//! An effect needs authority, and authority is spent once. A refusal costs nothing.

use std::sync::Arc;

use approval_core::{Adapter, Class, Code, Payload, Token, json, log::Event};
use tokio::{sync::Barrier, task::JoinSet};

use super::{
    Finding,
    effect::{exactly_one_effect, only_act},
    ensure, skip,
};
use crate::{
    rig::Bench,
    spy::{STAGED_CODE, Staged},
};

const RACERS: usize = 8;

pub async fn bad_token(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    let forged = attempt.clone().with_token(Token::new("0".repeat(64)));
    rig.refused("a wrong token", Code::TokenMismatch, rig.execute(&forged)).await?;
    let bare = attempt.clone().with_token(None);
    rig.refused("an attempt with no token", Code::TokenRequired, rig.execute(&bare)).await?;
    rig.succeed(&attempt).await.map(drop)
}

pub async fn wrong_bytes(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    let altered = attempt.clone().with_payload(Payload::new(&json!({"altered": rig.payload.value()}))?);
    rig.refused("an altered payload", Code::PayloadMismatch, rig.execute(&altered)).await?;
    rig.succeed(&attempt).await.map(drop)
}

pub async fn wrong_class(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let foreign: Class = "conformance.foreign".parse()?;
    if rig.spy.serves(&foreign) {
        ensure!(
            rig.spy.classes().is_empty(),
            "`serves` accepts the made-up class {foreign}, so an agent could pick whichever class the policy treats \
             most lightly; serve only what `classes` lists"
        );
        skip!("the adapter lists no class and serves any");
    }
    let attempt = rig.grant_as(&foreign)?;
    rig.refused("a grant for another class", Code::AdapterClassMismatch, rig.execute(&attempt)).await.map(drop)
}

pub async fn single_use(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    rig.succeed(&attempt).await?;
    rig.refused("a second use of the token", Code::TokenConsumed, rig.execute(&attempt)).await.map(drop)
}

pub async fn racing_spends(bench: &Bench) -> Finding {
    let rig = Arc::new(bench.rig().await?);
    let attempt = rig.grant()?;
    rig.stage(Staged::Race(Arc::new(Barrier::new(RACERS))));
    let racers = (0..RACERS).map(|_| (rig.clone(), attempt.clone()));
    let racers: JoinSet<_> = racers.map(|(rig, attempt)| async move { rig.execute(&attempt).await }).collect();
    let lost: Vec<_> = racers.join_all().await.into_iter().filter_map(Result::err).collect();
    if let Some(not) = lost.iter().find(|not| not.refusal().code != Code::TokenConsumed) {
        return Err(rig.sample_failed(not));
    }
    ensure!(lost.len() == RACERS - 1, "the gate let {} of {RACERS} racing spends through", RACERS - lost.len());
    only_act(&rig)?;
    exactly_one_effect(&rig)
}

pub async fn tokenless(bench: &Bench) -> Finding {
    let rig = bench.rig_under("{ autonomy: autonomous, allow_irreversible: true }").await?;
    let attempt = rig.declare(&rig.class)?;
    rig.succeed(&attempt).await?;
    exactly_one_effect(&rig)?;
    for record in rig.records()? {
        let claims_a_token = matches!(record.event(), Event::Started(started) if started.token_sha256.is_some());
        ensure!(
            !claims_a_token && !record.kind().as_str().starts_with("approval."),
            "nobody was asked, yet the gate wrote {}",
            record.line()
        );
    }
    rig.refused("a second run of the key", Code::AlreadyExecuted, rig.execute(&attempt)).await.map(drop)
}

pub async fn refused_precheck(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let attempt = rig.grant()?;
    rig.stage(Staged::RefusePrecheck);
    let what = "an action that failed its precheck";
    let refusal = rig.refused(what, Code::AdapterPrecheckRefused, rig.execute(&attempt)).await?;
    rig.stage(Staged::None);
    rig.succeed(&attempt).await?;
    ensure!(refusal.adapter_code.as_deref() == Some(STAGED_CODE), "the gate lost the code that `precheck` gave");
    Ok(())
}
