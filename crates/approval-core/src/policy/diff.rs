//! What changed in meaning between two policies.
//!
//! Rules shadow one another, so they are compared by their outcomes. If a class changes hands from one rule to another,
//! so does the most general class of the same length that fits both. Resolving those specimens under both policies,
//! for each edited rule and each rule that it overlaps, therefore finds every change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;

use super::{ChangeEffect, Pattern, Policy, Provenance, Resolution, resolve::POLICY_EDIT, rule_diff};

/// Overlaps can grow as the square of the rules, and the newer policy may be an agent's work.
const MAX_SPECIMENS: usize = 200_000;

/// One difference in meaning between two policies.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Which way it goes.
    pub effect: ChangeEffect,
    /// The key path. Under `classes`, the pattern names the classes affected, which need not be a rule's.
    pub key: String,
    /// The value that applied, if any.
    pub before: Option<String>,
    /// The value that will apply, if any.
    pub after: Option<String>,
    /// Which rule gave way to which if the classes changed hands, or how a named rule loosens.
    pub note: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = match self.effect {
            ChangeEffect::Loosens => "loosens",
            ChangeEffect::Tightens => "tightens",
            ChangeEffect::Changes => "changes",
        };
        let [before, after] = [&self.before, &self.after].map(|value| value.as_deref().unwrap_or("unset"));
        write!(f, "{effect:8} {}: {before} -> {after}", self.key)?;
        self.note.iter().try_for_each(|note| write!(f, " ({note})"))
    }
}

impl Policy {
    /// What `newer` changes in meaning, with whatever loosens first. Prose, order and spelling change nothing.
    pub fn diff(&self, newer: &Self) -> Vec<Change> {
        let mut changes: BTreeSet<_> =
            self.settings().changes_to(&newer.settings()).into_iter().map(explained).collect();
        changes.extend(rule_diff::changes(self, newer));
        let mut specimens = specimens([self, newer]);
        for (region, class) in specimens.by_ref().take(MAX_SPECIMENS) {
            changes.extend(class_changes(&region, &self.resolve_text(&class), &newer.resolve_text(&class)));
        }
        if specimens.next().is_some() {
            let note = Some(format!("over {MAX_SPECIMENS} overlaps between rules, so this list is incomplete"));
            let [before, after] = [self, newer].map(|policy| Some(format!("{} rules", policy.classes.iter().count())));
            changes.insert(Change { effect: ChangeEffect::Loosens, key: "classes".into(), before, after, note });
        }
        changes.into_iter().collect()
    }
}

/// A person's `channels` come and go with their whole entry.
fn explained(mut change: Change) -> Change {
    if let Some(name) = change.key.strip_prefix("approvers.").and_then(|rest| rest.strip_suffix(".channels")) {
        change.note = match (&change.before, &change.after) {
            (_, None) => {
                Some(format!("{name} is removed, and their logins, passkeys, votes and standing approvals end"))
            }
            (None, _) => Some(format!("{name} is listed, which also undoes an earlier removal")),
            _ => None,
        };
    }
    change
}

/// Classes that may resolve differently, each with the pattern that it stands for.
fn specimens(policies: [&Policy; 2]) -> impl Iterator<Item = (Pattern, String)> {
    let [old, new] =
        policies.map(|policy| policy.classes.iter().map(|rule| (&rule.pattern, rule)).collect::<BTreeMap<_, _>>());
    let patterns = || old.keys().chain(new.keys()).copied();
    let mut edited: BTreeSet<_> = patterns().filter(|p| old.get(p) != new.get(p)).cloned().collect();
    // These can change through inheritance, with no edit to a rule that matches them.
    edited.extend(policy_edit_children());
    let longest = patterns().chain(&edited).map(|pattern| pattern.segments().count()).max().unwrap_or(0);

    let regions = edited.into_iter().flat_map(move |pattern| {
        let overlapping = policies.into_iter().flat_map(|policy| policy.classes.overlapping(pattern.as_str()));
        overlapping.map(|rule| pattern.meet(&rule.pattern)).chain([pattern.clone()]).collect::<BTreeSet<_>>()
    });
    regions.flat_map(move |region| {
        let shortest = region.segments().count();
        let lengths = shortest..=if region.is_open() { longest + 1 } else { shortest };
        lengths.map(move |length| (region.clone(), region.specimen(length)))
    })
}

pub(super) fn policy_edit_children() -> Option<Pattern> {
    Pattern::parse(&format!("{POLICY_EDIT}.*"))
}

fn class_changes(region: &Pattern, old: &Resolution, new: &Resolution) -> Vec<Change> {
    let (old_reach, new_reach) = (reach(old), reach(new));
    let contested = match (&old_reach, &new_reach) {
        (Some(old), Some(new)) => old.meet(new),
        (Some(only), None) | (None, Some(only)) => only.clone(),
        // Reported once, as `defaults.autonomy`.
        (None, None) => return Vec::new(),
    };
    let mut changes = old.settings().changes_to(&new.settings());
    // A sample that starts or stops with the level is no loosening or tightening of its own.
    if old.autonomy.mode().is_some() != new.autonomy.mode().is_some() {
        let effect = if new.autonomy > old.autonomy { ChangeEffect::Loosens } else { ChangeEffect::Tightens };
        changes.iter_mut().filter(|change| change.key == "retro_rate").for_each(|change| change.effect = effect);
    }
    changes.extend(pool_change(old, new));
    let same_rule = old.pattern == new.pattern && old_reach == new_reach;
    for change in &mut changes {
        // A tied rule can switch the floor for only a part of the winner's classes.
        let is_tie_break = same_rule && change.key == "allow_irreversible" && (old.is_tied() || new.is_tied());
        change.key = format!("classes.\"{}\".{}", if is_tie_break { region } else { &contested }, change.key);
        change.note = (!same_rule).then(|| format!("was by {}, now by {}", source(old), source(new)));
    }
    changes
}

/// The classes that the winning rule could have been asked about.
fn reach(resolution: &Resolution) -> Option<Pattern> {
    if resolution.provenance == Provenance::Inherited { policy_edit_children() } else { resolution.pattern.clone() }
}

/// Equal limits still mean more in total when they are counted over fewer classes.
fn pool_change(old: &Resolution, new: &Resolution) -> Option<Change> {
    let (before, after) = reach(old).zip(reach(new)).filter(|(before, after)| before != after)?;
    (old.limits.are_pooled() && new.limits.are_pooled()).then(|| Change {
        effect: if before.meet(&after) == before { ChangeEffect::Tightens } else { ChangeEffect::Loosens },
        key: "limits".into(),
        before: Some(format!("counted over {before}")),
        after: Some(format!("counted over {after}")),
        note: None,
    })
}

fn source(resolution: &Resolution) -> String {
    resolution.pattern.as_ref().map_or_else(|| "the default".into(), |pattern| format!("the rule {pattern}"))
}
