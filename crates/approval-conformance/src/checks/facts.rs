//! Facts and cost decide what goes unasked, so they must follow the payload.

use approval_core::{Adapter, Code, Facts, Value, facts_of, json};

use super::{Finding, approver::shown, ensure, fail, warning};
use crate::{
    content,
    fields::{leaves, short_name, text_of},
    rig::{Bench, Rig, described},
    vary::{Kind, Variation, member, variations},
};

const MONEY_WORDS: [&str; 6] = ["amount", "cents", "cost", "price", "usd", "dollars"];

/// The gate asks when an action is proposed and again at its start, perhaps in another process.
pub async fn facts(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let (first, second) = (of_sample(&rig)?, of_sample(&rig)?);
    let (stated, again) = (json!(first), json!(second));
    ensure!(first == second, "`facts` gave {stated} and then {again}; work them out from the payload alone");
    if let Some(wanted) = &rig.stated_facts {
        let same = |facts: &Facts| (json!(facts)["facts"].clone(), facts.marked_target(), facts.cost());
        ensure!(same(wanted) == same(&first), "the case states the facts {}, and they are {stated}", json!(wanted));
    }
    first.check_declared(&rig.spy.fact_names()).or_else(|failure| fail!("{}", failure.message))
}

pub async fn varied_facts(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let (facts, names) = (of_sample(&rig)?, rig.spy.fact_names());
    if names.is_empty() {
        return Ok(());
    }
    let varied = varied(&rig, &[Kind::Other])?;
    for (variation, after) in &varied {
        let own = names.iter().filter(|&&name| name != "cost" && variation.is_called(name));
        for name in own {
            let Some(fact) = facts.get(name) else {
                warning!(
                    "the sample has {}, and `facts` leaves out `{name}`, so no rule on it holds",
                    variation.member()
                );
            };
            // A count or a flag says nothing of the values in a list.
            let is_summary = (fact.is_number() || fact.is_boolean()) && !variation.pointer.ends_with(*name);
            if after.get(name) == Some(fact) && !is_summary {
                warning!("{variation}, the fact `{name}` is still {fact}, so a rule on it is misled");
            }
        }
    }
    let members = leaves(rig.payload.value());
    for (name, fact) in facts.iter() {
        let is_listed = |value: &Value| content::holds(&fact.to_string(), &json!(text_of(value).to_lowercase()));
        let list_of = |pointer: &str| pointer.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        for (variation, _) in varied.iter().filter(|(_, after)| *after == facts) {
            let is_sibling = |pointer: &str| list_of(pointer) == list_of(&variation.pointer);
            let has_sibling = members.iter().any(|(pointer, value)| is_sibling(pointer) && is_listed(value));
            if has_sibling && variation.was.is_string() && !is_listed(&variation.was) {
                warning!("the fact `{name}` is {fact}, which leaves out {}; state the whole list", variation.member());
            }
        }
    }
    let target = facts.marked_target();
    if target.is_some() && !varied.is_empty() && varied.iter().all(|(_, after)| after.marked_target() == target) {
        warning!("no change to the payload changes the target, so one standing approval covers every action");
    }
    Ok(())
}

pub async fn cost(bench: &Bench) -> Finding {
    let rig = bench.rig().await?;
    let payload = rig.payload.value();
    let is_money = |pointer: &str| MONEY_WORDS.iter().any(|word| short_name(pointer).to_lowercase().contains(word));
    let amount = leaves(payload).into_iter().find(|(pointer, value)| value.is_number() && is_money(pointer));
    let Some(cost) = dollars(&of_sample(&rig)?) else {
        if rig.spy.fact_names().contains(&"cost") || amount.is_some() && rig.class.as_str().starts_with("financial.") {
            warning!(
                "`facts` states no cost for the sample, so budgets and rules have only the agent's word; state one"
            );
        }
        return Ok(());
    };
    let reading = rig.spy.describe(payload).map(|reading| shown(&reading)).unwrap_or_default();
    let prices = content::prices(&reading);
    let is_shown = prices.iter().any(|&price| content::is_near(price, cost));
    if !prices.is_empty() && !is_shown {
        warning!("the cost is ${cost}, and the approver is shown ${}; make them agree", prices[0]);
    }
    let mut follows_a_number = false;
    for (variation, after) in varied(&rig, &[Kind::Other, Kind::Negative])? {
        let Some(new_cost) = dollars(&after) else {
            if variation.was.is_number() {
                warning!("{variation}, there is no cost, so no budget counts it; refuse such a payload in `validate`");
            }
            continue;
        };
        if variation.is_called("currency") && new_cost == cost {
            warning!("{variation}, the cost is still ${cost}; a cost is in US dollars, so convert it or state none");
        }
        let (Some(was), Some(now)) = (variation.was.as_f64(), variation.now.as_f64()) else { continue };
        follows_a_number |= new_cost != cost;
        let is_only_amount = is_money(&variation.pointer) && !is_shown && variation.kind == Kind::Other;
        let is_cents = variation.pointer.contains("cents");
        let fits = |number: f64, cost: f64| match is_cents {
            true => content::is_near(number / 100.0, cost),
            false => content::is_scaled(number, cost),
        };
        if is_only_amount && new_cost != cost && !(fits(was, cost) && fits(now, new_cost)) {
            warning!("{variation}, the cost goes from ${cost} to ${new_cost}; check its unit, and do not round it");
        }
    }
    match amount {
        Some((pointer, _)) if !follows_a_number => warning!("the cost is ${cost} whatever {} is", member(&pointer)),
        _ => Ok(()),
    }
}

fn dollars(facts: &Facts) -> Option<f64> {
    facts.cost().map(|cost| cost.micros() as f64 / 1e6)
}

fn of_sample(rig: &Rig) -> Finding<Facts> {
    facts_of(&*rig.spy, rig.payload.value(), Code::PayloadInvalid)
        .or_else(|refusal| fail!("the sample has no facts: {}", described(&refusal)))
}

/// An error from `facts` refuses a payload, so that variation is left out.
fn varied(rig: &Rig, kinds: &[Kind]) -> Finding<Vec<(Variation, Facts)>> {
    let payload = rig.payload.value();
    let with_facts = |it: Variation| {
        rig.watcher.allow_a_call();
        rig.spy.facts(&it.applied_to(payload)).ok().map(|facts| (it, facts))
    };
    Ok(variations(&rig.watcher, &*rig.spy, payload, kinds)?.into_iter().filter_map(with_facts).collect())
}
