//! The agent and the approver are told all that the adapter will act on.

use approval_core::{Reading, Value, json};

use super::{Finding, ensure, fail, varied::swapped, warning};
use crate::{
    content,
    fields::{self, leaves},
    rig::Bench,
    schema::contradiction,
    vary::{Kind, LAST_WORD, Variation, member, members, variations},
};

const UNKNOWN_MEMBER: &str = "conformance_extra";
const UNKNOWN_VALUE: &str = "unasked7";

pub async fn schema_fits(bench: &Bench) -> Finding {
    let case = bench.case().await?;
    let schema = case.adapter.schema();
    // An adapter that gives no schema has this one, whatever it takes.
    let is_given = schema != json!({"type": "object"});
    if let Some(how) = contradiction(&schema, &case.payload).filter(|_| is_given) {
        fail!("the schema, which agents follow, contradicts the sample: {how}; make them agree");
    }
    for example in schema["examples"].as_array().into_iter().flatten() {
        if let Err(failure) = case.adapter.validate(example) {
            warning!("`validate` refuses the schema's example {example} as {failure}; make them agree");
        }
    }
    Ok(())
}

/// Without a reading, the approver sees the JSON, which leaves nothing out.
pub async fn description(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let (adapter, payload) = (rig.spy.adapter.clone(), rig.payload.value().clone());
    let Some(reading) = adapter.describe(&payload) else { return Ok(()) };
    let variations = variations(&bench.watcher, &*adapter, &payload, &[Kind::Other, Kind::Long, Kind::Negative])?;
    rig.succeed(&rig.grant()?).await?;
    let effect = rig.effects().unwrap_or_default().join("\n");
    drop(rig);

    let mut doubt = None;
    for variation in &variations {
        bench.watcher.allow_a_call();
        let Some(varied) = adapter.describe(&variation.applied_to(&payload)) else { continue };
        let name = variation.member();
        if varied == reading && variation.kind == Kind::Other {
            // A value that is only rounded or shortened shows under some other change.
            let others = variation.alternatives(&*adapter, &payload);
            let is_hidden = others.iter().all(|other| adapter.describe(other).is_some_and(|it| it == reading));
            ensure!(
                !is_hidden || variation.was.is_boolean() || !content::holds_exactly(&effect, &variation.was),
                "{variation}, `describe` gives the same reading, so the approver does not see {name}, which is sent; \
                 show it"
            );
            doubt.get_or_insert(format!("{variation}, `describe` gives the same reading; show {name} to the approver"));
        }
        doubt = doubt.or_else(|| misread(variation, &shown(&reading), &shown(&varied)));
    }
    if let Some((one, other)) = swapped(&payload, &fields::of_reading(&reading)) {
        fail!("`describe` shows {one} under the label of {other}, and the reverse; swap them back");
    }
    let is_unseen = |(_, value): &(String, &Value)| value.is_number() && !content::holds(&shown(&reading), value);
    let unseen = leaves(&payload).into_iter().find(is_unseen).map(|(pointer, value)| {
        format!("{} is {value}, and `describe` shows no such number in {:.300?}", member(&pointer), shown(&reading))
    });
    doubt.or(unseen).map_or(Ok(()), |doubt| warning!("{doubt}"))
}

fn misread(variation: &Variation, before: &str, after: &str) -> Option<String> {
    let is_shown = match variation.kind {
        _ if variation.was.is_boolean() || !content::holds(before, &variation.was) => true,
        Kind::Long => after.contains(LAST_WORD),
        Kind::Negative => after != before,
        _ => variation.now.is_string() || content::holds(after, &variation.now),
    };
    (!is_shown).then(|| format!("{variation}, `describe` shows {after:.300?}; show the value whole and exact"))
}

pub fn shown(reading: &Reading) -> String {
    let lines = fields::of_reading(reading).into_iter().map(|field| format!("{} {}", field.name, field.value));
    lines.collect::<Vec<_>>().join("\n")
}

pub async fn unknown_members(bench: &Bench) -> Finding {
    let case = bench.case().await?;
    let (adapter, payload) = (case.adapter.clone(), case.payload.clone());
    drop(case);
    let mut objects: Vec<_> = members(&payload)?.into_iter().map(|(pointer, _)| pointer).collect();
    objects.iter_mut().for_each(|pointer| pointer.truncate(pointer.rfind('/').unwrap_or(0)));
    objects.push(String::new());
    objects.sort();
    objects.dedup();
    for pointer in objects {
        let widen = |payload: &Value| {
            let mut payload = payload.clone();
            let object = payload.pointer_mut(&pointer).and_then(Value::as_object_mut);
            object.map(|object| object.insert(UNKNOWN_MEMBER.into(), json!(UNKNOWN_VALUE)));
            payload
        };
        bench.watcher.allow_a_call();
        let widened = widen(&payload);
        if widened == payload || adapter.validate(&widened).is_err() {
            continue;
        }
        let Some(effect) = bench.effect_of(widen).await? else { continue };
        if !content::holds(&effect, &json!(UNKNOWN_VALUE)) {
            continue;
        }
        let sent = format!("`validate` accepts a made-up member in {}, and `act` sends it", member(&pointer));
        let is_shown = adapter.describe(&widened).is_none_or(|reading| shown(&reading).contains(UNKNOWN_VALUE));
        ensure!(is_shown, "{sent} though the approver never sees it; refuse unknown members");
        let schema = adapter.schema();
        if contradiction(&schema, &widened).is_some() || pointer.is_empty() && schema.get("properties").is_some() {
            warning!("{sent} though the schema does not list it; refuse unknown members");
        }
    }
    Ok(())
}
