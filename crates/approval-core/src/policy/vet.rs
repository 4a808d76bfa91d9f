//! What is wrong with rules that load: facts that no adapter states, and rules that can never take effect.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Autonomy, Pattern, Policy, Resolution,
    condition::{Condition, Test, Truth, all_hold},
    overlap::excludes,
    rules::Rule,
};
use crate::{
    Adapter, Class,
    document::{nearest, suggest},
};

type Adapters<'a> = [&'a Arc<dyn Adapter>];

impl Policy {
    /// Its warnings, or else the first mistake that bars attesting it. Each starts with its line.
    pub(crate) fn vet_rules(&self, adapters: &[Arc<dyn Adapter>]) -> Result<Vec<String>, String> {
        let (self_run, holders): (Vec<_>, Vec<_>) = adapters.iter().partition(|adapter| adapter.agent_side().is_some());
        let mut rules: Vec<_> = self.extensions.rules.iter().collect();
        rules.sort_by_key(|(_, rule)| rule.line);
        let mut warnings = Vec::new();
        for &(name, rule) in &rules {
            let serving: Vec<_> =
                holders.iter().copied().filter(|adapter| serves(adapter.as_ref(), &rule.terms.pattern)).collect();
            let classes = self.resolutions_under(&rule.terms.pattern);
            let of_rule = [
                irreversible(rule, &serving),
                under_human_only(rule, &classes),
                overruled(rule, &rules),
                nobody_may_grant(rule, &classes, &rules),
            ];
            warnings.extend(of_rule.into_iter().flatten().map(|why| format!("line {}: rules.{name} {why}", rule.line)));
            for condition in &rule.when {
                let place =
                    |why: String| format!("line {}: rules.{name}.when.{}: {why}", condition.line, condition.fact);
                warnings.extend(check_fact(rule, condition, &serving, &self_run).map_err(place)?.map(place));
                let never = "its tests exclude each other, so the rule never matches";
                warnings.extend(exclude_each_other(&condition.tests).then(|| place(never.into())));
            }
        }
        Ok(warnings)
    }

    /// One for each way in which `classes` treats what `pattern` matches.
    pub(super) fn resolutions_under(&self, pattern: &Pattern) -> Vec<Resolution> {
        let narrower = self.classes.overlapping(pattern.as_str()).into_iter().map(|entry| pattern.meet(&entry.pattern));
        let parts: BTreeSet<_> = narrower.chain([pattern.clone()]).collect();
        let longest = parts.iter().map(|part| part.segments().count()).max().unwrap_or(0);
        let specimens = parts.iter().flat_map(|part| {
            let shortest = part.segments().count();
            (shortest..=if part.is_open() { longest + 1 } else { shortest }).map(|length| part.specimen(length))
        });
        specimens.map(|class| self.resolve_text(&class)).collect()
    }
}

pub(super) fn serves(adapter: &dyn Adapter, pattern: &Pattern) -> bool {
    let fitting = pattern.as_str().replace('*', "any");
    let mut classes = adapter.classes().into_iter().chain([&*fitting]).filter_map(|class| class.parse::<Class>().ok());
    classes.any(|class| pattern.matches(&class) && adapter.serves(&class))
}

/// Self-run adapters serve every class, so their facts are allowed everywhere. Where no other adapter is known, one
/// may yet be pinned or be in a program that embeds the gate, so only a likely or a dangerous slip is refused.
fn check_fact(
    rule: &Rule,
    condition: &Condition,
    serving: &Adapters,
    self_run: &Adapters,
) -> Result<Option<String>, String> {
    let (fact, class) = (condition.fact.split('.').next().unwrap_or_default(), &rule.terms.pattern);
    let mut known: Vec<_> = serving.iter().flat_map(|adapter| adapter.fact_names()).collect();
    if fact == "payload" || known.contains(&fact) {
        return Ok(None);
    }
    known.extend(self_run.iter().flat_map(|adapter| adapter.fact_names()));
    if known.contains(&fact) {
        let is_for_self_run = serving.is_empty() || class.as_str().contains('*');
        return Ok((!is_for_self_run)
            .then(|| format!("only self-run actions have this fact, and {} does not", names(serving))));
    }
    known.push("payload");
    let known: Vec<_> = BTreeSet::from_iter(known).into_iter().collect();
    if !serving.is_empty() || nearest(fact, &known).is_some() {
        return Err(format!("no adapter of {class} states this fact; {}", suggest(fact, &known)));
    }
    let unchecked = format!("no adapter of {class} is known here, so this name cannot be checked");
    if rule.terms.autonomy > Autonomy::Manual && condition.tests.contains(&Test::Absent(true)) {
        return Err(format!(
            "{unchecked}, and a misspelt fact is always absent; add the adapter first, or test a member of `payload`"
        ));
    }
    Ok(Some(format!("{unchecked}; until one states it, the rule can only tighten")))
}

fn names(adapters: &Adapters) -> String {
    adapters.iter().map(|adapter| adapter.name()).collect::<Vec<_>>().join(" or ")
}

fn irreversible(rule: &Rule, serving: &Adapters) -> Option<String> {
    let adapters: Vec<_> = serving.iter().copied().filter(|adapter| adapter.reversible() == Some(false)).collect();
    (rule.terms.autonomy > Autonomy::Manual && !rule.terms.allow_irreversible && !adapters.is_empty()).then(|| {
        let adapters = names(&adapters);
        format!("lets no action of {adapters} go unasked, since those cannot be undone; add `allow_irreversible: true`")
    })
}

fn under_human_only(rule: &Rule, classes: &[Resolution]) -> Option<String> {
    (rule.terms.autonomy != Autonomy::HumanOnly && classes.iter().all(|class| class.autonomy == Autonomy::HumanOnly))
        .then(|| format!("has no effect, since {} is human-only and no rule lifts that", rule.terms.pattern))
}

fn overruled(rule: &Rule, rules: &[(&String, &Rule)]) -> Option<String> {
    let (name, _) = rules.iter().find(|(_, other)| {
        other.terms.autonomy < rule.terms.autonomy
            && rule.is_within(other)
            && rule.terms.pattern.is_within(&other.terms.pattern)
    })?;
    Some(format!("never gives the level, since the stricter rules.{name} matches whenever it does"))
}

fn nobody_may_grant(rule: &Rule, classes: &[Resolution], rules: &[(&String, &Rule)]) -> Option<String> {
    let ours = rule.terms.approvers.as_ref()?;
    let is_apart = |theirs: &Option<Vec<String>>| theirs.as_ref().is_some_and(|ids| !share(ours, ids));
    let class = classes.iter().find(|class| is_apart(&class.approvers)).and_then(|class| class.pattern.as_ref());
    let other = class.map(|pattern| format!("classes.\"{pattern}\"")).or_else(|| {
        let mut earlier = rules.iter().take_while(|(_, other)| !std::ptr::eq(*other, rule));
        let (name, _) = earlier.find(|(_, other)| is_apart(&other.terms.approvers) && can_both_match(rule, other))?;
        Some(format!("rules.{name}"))
    })?;
    Some(format!("has no approver in common with {other}, so nobody can grant what both cover"))
}

fn share(ours: &[String], theirs: &[String]) -> bool {
    ours.iter().any(|id| theirs.contains(id))
}

/// False unless that is certain, since tiers with a roster each are no mistake.
fn can_both_match(one: &Rule, other: &Rule) -> bool {
    let agree = |ours: &Condition, theirs: &Condition| {
        let both = [&ours.tests[..], &theirs.tests[..]].concat();
        let are_bounds = both.iter().all(|test| matches!(test, Test::Min(_) | Test::Max(_) | Test::Over(_)));
        ours.fact != theirs.fact || ours.tests == theirs.tests || (are_bounds && !exclude_each_other(&both))
    };
    one.terms.pattern.overlaps(&other.terms.pattern)
        && one.agents.as_ref().zip(other.agents.as_ref()).is_none_or(|(ours, theirs)| share(ours, theirs))
        && one.when.iter().all(|ours| other.when.iter().all(|theirs| agree(ours, theirs)))
}

fn exclude_each_other(tests: &[Test]) -> bool {
    tests.iter().any(|test| match test {
        Test::Absent(true) => tests.len() > 1,
        Test::Is(values) => values.iter().all(|value| all_hold(tests, Some(value)) == Truth::No),
        Test::All(inner) | Test::Any(inner) => exclude_each_other(inner),
        _ => tests.iter().any(|other| excludes(test, other)),
    })
}
