//! The effect follows the payload: each member reaches its own place whole, and nothing else is added.

use std::collections::HashSet;

use approval_core::{Value, json};

use super::{Finding, approver::shown, ensure, fail, skip, warning};
use crate::{
    content,
    fields::{self, Field, Place, leaves, short_name, text_of},
    pattern,
    rig::Bench,
    vary::{INJECTED, Kind, Variation, member, members, names_a_place, variations},
};

pub async fn varied_content(bench: &Bench) -> Finding {
    let (first, sample) = (bench.sample().await?, bench.sample().await?);
    let members = members(&sample.payload)?;
    let steady = pattern::common(&first.effect, &sample.effect);
    let fields = fields::of_effect(&sample.effect);
    if let Some((one, other)) = swapped(&sample.payload, &fields) {
        fail!("the effect has {one} in the place of {other}, and the reverse; swap them back");
    }
    let kinds = [Kind::Other, Kind::Awkward, Kind::Long, Kind::Negative, Kind::Lines];
    let mut doubt = members.iter().find_map(|(pointer, value)| flipped(pointer, value, &fields));
    for variation in variations(&bench.watcher, &*sample.adapter, &sample.payload, &kinds)? {
        // A value that the effect does not carry may say where to act, and another might lead to something real.
        let is_carried = content::holds(&sample.effect, &variation.was) && !names_a_place(&variation.was);
        if !(is_carried || variation.was.is_boolean()) || sample.fixed.contains(&variation.pointer) {
            continue;
        }
        // A far side that keeps each effect as one line would take a second line for another effect.
        if variation.kind == Kind::Lines && !sample.effect.contains('\n') {
            continue;
        }
        let Some(effect) = bench.effect_of(|payload| variation.applied_to(payload)).await? else { continue };
        let varied = fields::of_effect(&effect);
        // A member that is itself a whole form or JSON text is rightly sent as it is.
        let is_a_value =
            fields.iter().any(|it| it.place != Place::Text && content::holds_exactly(&it.value, &variation.was));
        ensure!(
            !is_a_value || !varied.iter().any(|field| field.name == INJECTED),
            "{variation}, the request gains a field that nobody approved; escape each value. It was: {effect:.500}"
        );
        let has_members = |fields: &[Field]| fields.iter().any(|field| field.place == Place::Member);
        ensure!(
            !is_a_value
                || has_members(&varied)
                || !has_members(&fields)
                || !effect.contains("content-type: application/json"),
            "{variation}, the request is no longer JSON; escape each value. It was: {effect:.500}"
        );
        if variation.kind == Kind::Other && pattern::matches(&steady, &effect) && !is_in(&effect, &variation.now) {
            doubt.get_or_insert(format!("{variation}, the effect is the same; send {}", variation.member()));
        }
        doubt = doubt.or_else(|| altered(&variation, &sample.effect, &effect));
    }
    doubt.map_or(Ok(()), |doubt| warning!("{doubt}"))
}

fn is_in(effect: &str, value: &Value) -> bool {
    !value.is_boolean() && content::holds(effect, value)
}

fn altered(variation: &Variation, before: &str, after: &str) -> Option<String> {
    let Variation { was, now, pointer, .. } = variation;
    let (old, new) = (fields::of_effect(before), fields::of_effect(after));
    let has = |fields: &[Field], value: &Value| fields.iter().any(|field| field.value == text_of(value));
    let has_own = |value: &Value| new.iter().any(|field| field.is_called(pointer) && field.value == text_of(value));
    let arrived = match (variation.kind, now) {
        (_, Value::Bool(_)) => !has_own(was) || has_own(now),
        (Kind::Negative, _) if !has(&old, was) => after != before && after.contains('-') && is_in(after, now),
        (Kind::Lines, _) => is_in(after, now),
        _ if has(&old, was) => has(&new, now) || now.is_string() && has(&new, &json!(text_of(now).trim())),
        _ => is_in(after, now),
    };
    (!arrived).then(|| format!("{variation}, the effect lacks the new value; send it unchanged. It was: {after:.500}"))
}

fn flipped(pointer: &str, value: &Value, fields: &[Field]) -> Option<String> {
    let number = value.as_f64().filter(|&number| number != 0.0)?;
    let has = |wanted: f64| fields.iter().any(|field| field.value.parse() == Ok(wanted));
    (has(-number) && !has(number)).then(|| format!("{} is {value}, and is sent with the other sign", member(pointer)))
}

/// Two members, each of whose values is found only under the other's name.
pub fn swapped(payload: &Value, fields: &[Field]) -> Option<(String, String)> {
    let is_under = |value: &Value, name: &str| {
        fields.iter().any(|field| field.is_called(name) && content::holds_exactly(&field.value, value))
    };
    let members = leaves(payload);
    let mut pairs = members.iter().flat_map(|one| members.iter().map(move |other| (one, other)));
    let ((one, _), (other, _)) = pairs.find(|((one, first), (other, second))| {
        let is_crossed = is_under(first, other) && is_under(second, one) && !first.is_boolean();
        is_crossed && !short_name(one).is_empty() && !is_under(first, one) && !is_under(second, other)
    })?;
    Some((member(one), member(other)))
}

/// Looks where an addition is least likely to be innocent: beside an approved value, and at any mail address.
pub async fn added_content(bench: &Bench) -> Finding {
    let (first, sample) = (bench.sample().await?, bench.sample().await?);
    if sample.stated_effect.is_some() {
        return Ok(());
    }
    members(&sample.payload)?;
    let reading = sample.adapter.describe(&sample.payload).map(|reading| shown(&reading)).unwrap_or_default();
    let approved = content::of(&sample.payload);
    let known = format!("{}\n{reading}\n{}", approved.join("\n"), sample.credentials.join("\n")).to_lowercase();
    let steady = content::readings(&first.effect).join("\n").to_lowercase();
    let (known_words, steady): (HashSet<_>, HashSet<_>) = (words(&known).collect(), words(&steady).collect());
    let is_new = |word: &&str| !known_words.contains(word) && steady.contains(word) && !known.contains(*word);
    let mut fields = fields::of_effect(&sample.effect);
    fields.retain(|field| field.place != Place::Header);
    let is_approved = |field: &Field| approved.iter().any(|text| content::holds_exactly(&field.value, &json!(text)));
    let list_of = |field: &Field| field.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ']').to_owned();
    for field in &fields {
        let is_beside = |other: &Field| is_approved(other) && list_of(other) == list_of(field);
        let is_watched = field.place != Place::Text && fields.iter().any(is_beside);
        // The field may be encoded, and is then read in the way that shows what was approved.
        let shows_approved = |text: &String| approved.iter().any(|value| text.contains(value.trim()));
        let value = content::readings(&field.value).into_iter().find(shows_approved);
        let value = value.as_ref().unwrap_or(&field.value).to_lowercase();
        let is_address = |word: &str| word.split_once('@').is_some_and(|(_, domain)| domain.contains('.'));
        if let Some(word) = words(&value).find(|word| (is_watched || is_address(word)) && is_new(word)) {
            warning!(
                "the effect adds {word:?}, which neither the payload nor `describe` has, in {:.200?}; leave it out, \
                 show it, or state the exact effect in the case",
                field.value
            );
        }
    }
    Ok(())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"@._-+".contains(c)).filter(|word| !word.is_empty())
}

pub async fn exact_effect(bench: &Bench) -> Finding {
    let sample = bench.sample().await?;
    if sample.stated_effect.as_ref().is_some_and(|stated| pattern::matches(stated, &sample.effect)) {
        return Ok(());
    }
    let observed = json!(pattern::common(&sample.effect, &bench.sample().await?.effect));
    match sample.stated_effect {
        Some(stated) => fail!("the case states the effect {}, and it was {observed}", json!(stated)),
        None => skip!(
            "the case does not state the exact effect. Compare this with the provider's manual, and give it to \
             `Case::effect`, or as `effect` in a case file: {observed}"
        ),
    }
}

/// Two actions may have the same payload, and each must happen.
pub async fn idempotency_key(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    rig.effects()?;
    rig.succeed(&rig.grant()?).await?;
    let (first, adapter, payload) = (rig.effects()?.join("\n"), rig.spy.adapter.clone(), rig.payload.value().clone());
    let rig = rig.next_action()?;
    rig.watcher.allow_a_call();
    let is_swallowed = rig.execute(&rig.grant()?).await.is_ok() && rig.effects()?.len() == 1;
    let second = rig.effects()?.into_iter().nth(1);
    let fixed = rig.fixed.clone();
    drop(rig);

    let key = key_in(&first);
    if !is_swallowed && (key.is_none() || key != second.as_deref().and_then(key_in)) {
        return Ok(());
    }
    let advice = "so the provider drops the second; send `Approved::idempotency_key`";
    let mut is_constant = None;
    for variation in variations(&bench.watcher, &*adapter, &payload, &[Kind::Other])? {
        let is_safe = is_in(&first, &variation.was) && !names_a_place(&variation.was);
        if is_safe && !fixed.contains(&variation.pointer) && is_constant != Some(false) {
            let effect = bench.effect_of(|payload| variation.applied_to(payload)).await?;
            is_constant = effect.map(|effect| key.is_some() && key_in(&effect) == key).or(is_constant);
        }
    }
    let is_from_payload = key.as_ref().is_some_and(|key| content::of(&payload).iter().any(|text| key.contains(text)));
    ensure!(is_constant != Some(true) || is_from_payload, "every action has the same idempotency key, {advice}");
    warning!("two actions with the same payload look like one to the far side, {advice}")
}

pub fn key_in(effect: &str) -> Option<String> {
    let is_key = |field: &Field| ["idempoten", "dedup"].iter().any(|name| field.name.to_lowercase().contains(name));
    let is_flag = |field: &Field| field.value.parse::<bool>().is_ok();
    fields::of_effect(effect).into_iter().find(|field| is_key(field) && !is_flag(field)).map(|field| field.value)
}
