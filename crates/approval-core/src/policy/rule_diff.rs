//! Which way a change to the named rules goes.
//!
//! Changes to `classes` are reported by themselves, so both sets of rules are read over the newer classes. An action
//! then gets a looser level in only two ways: a rule takes it over from a stricter class, or the rule that held it no
//! longer does and something looser is left. Whatever is not shown to be impossible counts as possible.

use std::collections::BTreeSet;

use super::{
    Autonomy, Change, ChangeEffect, Pattern, Policy, Resolution,
    diff::policy_edit_children,
    rules::{Rule, Rules},
    settings::{Scale, Settings},
};

/// The work grows as the square of the rules, and the newer policy may be an agent's.
const MAX_COMPARISONS: usize = 5_000_000;

pub(super) fn changes(older: &Policy, newer: &Policy) -> Vec<Change> {
    let (old, new) = (&older.extensions.rules, &newer.extensions.rules);
    let entries = old.values().chain(new.values()).map(|rule| &rule.terms).chain(newer.classes.iter());
    let longest = entries.map(|entry| entry.pattern.segments().count()).max().unwrap_or(0);
    let mut comparison = Comparison { policy: newer, longest, comparisons: 0 };
    let mut changes = Vec::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (before, after, key) = (old.get(name), new.get(name), format!("rules.{name}"));
        let is_within = |a: Option<&Rule>, b| {
            a.zip(b).is_some_and(|(a, b): (_, &Rule)| a.is_within(b) && a.terms.pattern.is_within(&b.terms.pattern))
        };
        let (keeps_all, adds_none) = (is_within(before, after), is_within(after, before));
        if !keeps_all || !adds_none || before.map(level) != after.map(level) {
            let note = comparison.loosening(name, old, new);
            let effect = match note {
                Some(_) => ChangeEffect::Loosens,
                None if comparison.loosening(name, new, old).is_some() => ChangeEffect::Tightens,
                None => ChangeEffect::Changes,
            };
            changes.push(Change {
                effect,
                key: key.clone(),
                before: before.map(summary),
                after: after.map(summary),
                note,
            });
        }
        let [before, after] = [before, after].map(|rule| bounds(&key, rule));
        changes.extend(before.changes_to(&after));
        let (effect, note) = match (keeps_all, adds_none) {
            (true, true) => continue,
            (true, false) => (ChangeEffect::Tightens, "it holds for more actions"),
            (false, _) => (ChangeEffect::Loosens, "some actions are no longer held to it"),
        };
        changes.extend(before.values().filter_map(|(key, was)| {
            let (_, is) = after.values().find(|(other, _)| *other == key)?;
            Some(Change {
                effect,
                key: key.into(),
                before: Some(was.into()),
                after: Some(is.into()),
                note: Some(note.into()),
            })
        }));
    }
    changes
}

struct Comparison<'a> {
    policy: &'a Policy,
    /// The most segments of any pattern.
    longest: usize,
    comparisons: usize,
}

impl Comparison<'_> {
    /// How the change to this rule can give some action a looser level.
    fn loosening(&mut self, name: &str, old: &Rules, new: &Rules) -> Option<String> {
        let taken_over =
            new.get(name).and_then(|rule| self.in_any_class(rule, old, |class| class.taken_over(rule, old)));
        taken_over
            .or_else(|| old.get(name).and_then(|rule| self.in_any_class(rule, new, |class| class.let_go(rule, new))))
    }

    fn in_any_class(
        &mut self,
        rule: &Rule,
        others: &Rules,
        find: impl Fn(&Specimen) -> Option<String>,
    ) -> Option<String> {
        let (policy, pattern) = (self.policy, &rule.terms.pattern);
        let entries = policy.classes.overlapping(pattern.as_str()).into_iter().map(|entry| entry.pattern.clone());
        let parts = entries.chain(policy_edit_children().filter(|children| children.overlaps(pattern)));
        for region in parts.map(|part| pattern.meet(&part)).chain([pattern.clone()]) {
            let shortest = region.segments().count();
            for length in shortest..=if region.is_open() { shortest.max(self.longest + 1) } else { shortest } {
                self.comparisons += others.len() + length;
                if self.comparisons > MAX_COMPARISONS {
                    return Some("there are too many rules to tell".into());
                }
                let text = region.specimen(length);
                let class = policy.resolve_text(&text);
                let cases = [(None, class.clone()), (Some(false), class.irreversible())];
                let mut open = cases.into_iter().filter(|(_, class)| class.autonomy != Autonomy::HumanOnly);
                let found = open.find_map(|(reversible, class)| {
                    let how = find(&Specimen { policy, region: &region, text: &text, class, reversible })?;
                    Some(format!(
                        "some {}actions of {region} {how}",
                        if reversible.is_some() { "irreversible " } else { "" }
                    ))
                });
                if found.is_some() {
                    return found;
                }
            }
        }
        None
    }
}

/// The most general class of one length in a region, with what `classes` says of it.
struct Specimen<'a> {
    policy: &'a Policy,
    region: &'a Pattern,
    text: &'a str,
    class: Resolution,
    reversible: Option<bool>,
}

impl Specimen<'_> {
    fn taken_over(&self, rule: &Rule, old: &Rules) -> Option<String> {
        let level = self.level(rule);
        if is_looser(&level, &self.class) && self.covering(rule, old).next().is_none() {
            return Some(format!("no longer get the class's {}", self.class.level()));
        }
        // The level that asks more often wins, and brings its own rate of review.
        let displaces = |other: &Resolution| level.strictness() > other.strictness() && reviews_less(&level, other);
        let is_new = !self.covering(rule, old).any(|other| self.level(other) == level);
        (is_new && (displaces(&self.class) || self.nearby(old).any(|(_, other)| displaces(&self.level(other)))))
            .then(|| "may be reviewed less often".into())
    }

    fn let_go(&self, rule: &Rule, new: &Rules) -> Option<String> {
        let level = self.level(rule);
        if self.covering(rule, new).any(|other| !is_looser(&self.level(other), &level)) {
            return None;
        }
        let by_rule = self.nearby(new).find_map(|(name, other)| {
            let left = self.level(other);
            (is_looser(&left, &level) && !other.excludes(rule)).then(|| format!("{} by the rule {name}", left.level()))
        });
        let by_class = || is_looser(&self.class, &level).then(|| format!("{} by the class", self.class.level()));
        Some(format!("may now be {}", by_rule.or_else(by_class)?))
    }

    fn level(&self, rule: &Rule) -> Resolution {
        self.class.at_level_of(&rule.terms, self.policy.audit.sample_rate, self.reversible)
    }

    /// Those of `rules` that match whatever `rule` matches here.
    fn covering<'r>(&self, rule: &Rule, rules: &'r Rules) -> impl Iterator<Item = &'r Rule> {
        rules.values().filter(|other| other.terms.pattern.matches_text(self.text) && rule.is_within(other))
    }

    fn nearby<'r>(&self, rules: &'r Rules) -> impl Iterator<Item = (&'r String, &'r Rule)> {
        rules.iter().filter(|(_, other)| other.terms.pattern.overlaps(self.region))
    }
}

fn is_looser(level: &Resolution, other: &Resolution) -> bool {
    level.strictness() < other.strictness() || reviews_less(level, other)
}

fn reviews_less(level: &Resolution, other: &Resolution) -> bool {
    level.autonomy.mode().is_some() && level.retro_rate < other.retro_rate
}

/// Who approves, and the limits, which hold whichever rule gives the level.
fn bounds(key: &str, rule: Option<&Rule>) -> Settings {
    let mut settings = Settings::default();
    if let Some(Rule { terms, needs, .. }) = rule {
        settings.only_these(format!("{key}.approvers"), terms.approvers.as_deref().unwrap_or_default());
        settings.add(format!("{key}.quorum"), needs.quorum, Scale::Scrutiny(needs.quorum.unwrap_or(0) as f64));
        settings.add(format!("{key}.passkey"), needs.passkey.then_some(true), Scale::Scrutiny(1.0));
        terms.limits.describe(&format!("{key}.limits"), &mut settings);
    }
    settings
}

fn level(Rule { terms, .. }: &Rule) -> String {
    let mut text = terms.autonomy.name().to_owned();
    text.extend(terms.live_rate.map(|rate| format!(" (live_rate {rate})")));
    text.extend(terms.retro_rate.map(|rate| format!(" (retro_rate {rate})")));
    text.extend(terms.allow_irreversible.then_some(" even if irreversible"));
    text
}

fn summary(rule: &Rule) -> String {
    let when: Vec<_> = rule.when.iter().map(ToString::to_string).collect();
    let mut text = format!("{} for {}", level(rule), rule.terms.pattern);
    text.extend(rule.agents.as_ref().map(|agents| format!(" by {}", agents.join(" or "))));
    text.extend((!when.is_empty()).then(|| format!(" when {}", when.join(" and "))));
    text
}
