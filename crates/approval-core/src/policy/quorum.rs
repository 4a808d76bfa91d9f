//! A rule's `quorum` and `passkey`.

use std::collections::BTreeSet;

use super::{Autonomy, Matches, Policy, classes::Entry, rules::Rule};
use crate::{
    document::{Fault, Field, Result, Table},
    people::{Needs, Roster},
};

pub(super) const KEYS: [&str; 2] = ["quorum", "passkey"];

pub(super) fn read(table: &Table, terms: &Entry) -> Result<Needs> {
    let people = |field: Field| {
        field
            .clone()
            .count()
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| field.expected("a number of people, such as 2"))
    };
    let needs = Needs {
        quorum: table.optional("quorum", people)?,
        passkey: table.optional("passkey", Field::boolean)?.unwrap_or(false),
    };
    match KEYS.iter().find_map(|key| table.get(key)).filter(|_| needs.is_any() && terms.autonomy != Autonomy::Manual) {
        Some(field) => Err(Fault {
            code: "quorum-not-manual",
            ..field.fault("this needs `autonomy: manual`, since it is about who is asked")
        }),
        None => Ok(needs),
    }
}

impl Policy {
    /// Of every rule that matches or may.
    pub(crate) fn needs(&self, matches: &Matches) -> Needs {
        let rules = matches.rules.iter().filter_map(|name| self.extensions.rules.get(name));
        rules.fold(Needs::default(), |needs, rule| needs.and(rule.needs))
    }

    pub(super) fn check_quorums(&self) -> Result<()> {
        for (name, rule) in &self.extensions.rules {
            let Some(quorum) = rule.needs.quorum else { continue };
            if let Some(few) = self.lists_under(rule).into_iter().flatten().find(|names| (names.len() as u64) < quorum)
            {
                let count = few.len();
                let message = format!(
                    "rules.{name}.quorum: it needs {quorum} people, and the `approvers` of the rule and its class allow {count}; list more, or lower it"
                );
                return Err(Fault::new("quorum-unsatisfiable", rule.line, message));
            }
        }
        Ok(())
    }

    /// A warning for each rule that too few people could meet today.
    #[doc(hidden)]
    pub fn short_of_people(&self, roster: &Roster) -> Vec<String> {
        let warning = |(name, rule): (&String, &Rule)| {
            let by_telegram = self.approvers.iter().filter(|it| {
                !rule.needs.passkey
                    && it.telegram_id.is_some()
                    && self.allows_channel(&it.id, "telegram")
                    && roster.admits(&it.id)
            });
            let able: BTreeSet<_> = roster.keys().map(|(name, _)| name).chain(by_telegram.map(|it| &*it.id)).collect();
            let count = |listed: Option<BTreeSet<String>>| {
                able.iter().filter(|&&name| listed.as_ref().is_none_or(|listed| listed.contains(name))).count() as u64
            };
            let (fewest, needed) =
                (self.lists_under(rule).into_iter().map(count).min()?, rule.needs.quorum.unwrap_or(1));
            let or = if rule.needs.passkey { "" } else { " or a Telegram account" };
            (fewest < needed).then(|| {
                format!(
                    "line {}: rules.{name} needs {needed} of its approvers to have a passkey{or}, and {fewest} do; `approval approver add NAME` enrols one",
                    rule.line
                )
            })
        };
        self.extensions.rules.iter().filter(|(_, rule)| rule.needs.is_any()).filter_map(warning).collect()
    }

    /// Who may approve under the rule, for each way in which `classes` treats its actions. `None` is anybody.
    fn lists_under(&self, rule: &Rule) -> Vec<Option<BTreeSet<String>>> {
        let set = |names: &Option<Vec<String>>| names.as_ref().map(|names| BTreeSet::from_iter(names.clone()));
        let classes = self.resolutions_under(&rule.terms.pattern).into_iter();
        let both = |class: super::Resolution| match (set(&class.approvers), set(&rule.terms.approvers)) {
            (Some(theirs), Some(ours)) => Some(&theirs & &ours),
            (theirs, ours) => theirs.or(ours),
        };
        classes.filter(|class| class.autonomy != Autonomy::HumanOnly).map(both).collect()
    }
}
