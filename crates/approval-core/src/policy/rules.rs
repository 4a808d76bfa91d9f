//! The named rules, which read an action's facts and its agent.

#![allow(missing_docs)]

use std::collections::BTreeMap;

use approval_log::{Actor, ActorKind, Class};
use serde_json::Value;

use super::{
    Case, Limits, Pattern, Policy, Verdict,
    classes::Entry,
    condition::{Condition, Truth},
    quorum,
};
use crate::{
    Facts,
    document::{Field, Result},
    people::Needs,
};

#[derive(Debug, Clone)]
pub(super) struct Rule {
    pub line: usize,
    /// Its pattern, and what it says of the actions that it matches.
    pub terms: Entry,
    pub agents: Option<Vec<String>>,
    pub when: Vec<Condition>,
    pub needs: Needs,
}

pub(super) type Rules = BTreeMap<String, Rule>;

/// What the rules read of an action. Whatever is `None` is not known, and a test of it is undecided.
#[derive(Debug, Clone, Copy, Default)]
pub struct Subject<'a> {
    /// `None` unless it is authenticated, or nobody is.
    pub agent: Option<&'a Actor>,
    pub facts: Option<&'a Facts>,
    pub payload: Option<&'a Value>,
}

/// The rules that match an action or may.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Matches {
    pub rules: Vec<String>,
    /// Those of `rules` that could not be decided. They never loosen, and all else in them holds.
    pub undecided: Vec<String>,
}

impl Rule {
    pub fn read(name: &str, field: Field) -> Result<(String, Self)> {
        let line = field.line();
        let table = field.table(&[&["class", "agents", "when"], Entry::KEYS, &quorum::KEYS].concat())?;
        let class = table.required("class", "communicate.email.external")?;
        let terms = Entry::read_terms(Pattern::read(class.as_text().unwrap_or_default(), &class)?, &table)?;
        let read_when =
            |field: Field| field.open_table()?.entries().map(|(fact, field)| Condition::read(fact, field)).collect();
        let agents = table.optional("agents", |field| field.one_or_more(read_agent))?;
        let (when, needs) = (table.optional("when", read_when)?.unwrap_or_default(), quorum::read(&table, &terms)?);
        Ok((name.into(), Self { line, terms, agents, when, needs }))
    }

    fn holds(&self, subject: &Subject) -> Truth {
        let is_listed = |agents: &Vec<String>| {
            subject
                .agent
                .map(|agent| agent.kind() == ActorKind::Agent && agents.iter().any(|id| id == agent.id()))
                .into()
        };
        let conditions = self.when.iter().map(|condition| condition.holds(subject.facts, subject.payload));
        self.agents.iter().map(is_listed).chain(conditions).min().unwrap_or(Truth::Yes)
    }
}

/// With or without `agent:` before it.
pub(super) fn read_agent(field: Field) -> Result<String> {
    let name = field.as_text().map(|text| text.strip_prefix("agent:").unwrap_or(text));
    let is_name =
        |name: &&str| !name.contains(['*', ':', ',', ' ']) && format!("agent:{name}").parse::<Actor>().is_ok();
    name.filter(is_name).map(Into::into).ok_or_else(|| field.expected("an agent's name, such as billing"))
}

impl Policy {
    #[doc(hidden)]
    pub fn matches(&self, class: &Class, subject: &Subject) -> Matches {
        let mut matches = Matches::default();
        for (name, rule) in self.extensions.rules.iter().filter(|(_, rule)| rule.terms.pattern.matches(class)) {
            let truth = rule.holds(subject);
            matches.rules.extend((truth != Truth::No).then(|| name.clone()));
            matches.undecided.extend((truth == Truth::Undecided).then(|| name.clone()));
        }
        matches
    }

    /// Whether every action of `class` by this [agent](Subject::agent) is refused, whatever its payload.
    #[doc(hidden)]
    pub fn keeps_for_humans(&self, class: &Class, agent: Option<&Actor>) -> bool {
        let mut matches = self.matches(class, &Subject { agent, ..Subject::default() });
        matches.rules.retain(|name| self.extensions.rules.get(name).is_some_and(|rule| rule.when.is_empty()));
        self.assess(&Case::new(class, None, &matches)).verdict == Verdict::Refuse
    }

    /// Why each rule for `class` that does not match does not.
    pub(crate) fn misses(&self, class: &Class, subject: &Subject) -> Vec<String> {
        let rules = self.extensions.rules.iter().filter(|(_, rule)| rule.terms.pattern.matches(class));
        let why = |(name, rule): (&String, &Rule)| match rule
            .when
            .iter()
            .find(|condition| condition.holds(subject.facts, subject.payload) == Truth::No)
        {
            Some(condition) => format!("rules.{name} does not match, since {} fails its test", condition.fact),
            None => format!("rules.{name} is for other agents"),
        };
        rules.filter(|(_, rule)| rule.holds(subject) == Truth::No).map(why).collect()
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.extensions.rules.is_empty()
    }

    /// Whether anything but its class can matter to an action of `class`.
    #[doc(hidden)]
    pub fn has_rules_for(&self, class: &Class) -> bool {
        self.extensions.rules.values().any(|rule| rule.terms.pattern.matches(class))
    }

    pub(super) fn matched<'a>(&'a self, matches: &'a Matches) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        matches.rules.iter().filter_map(|name| Some((name.as_str(), &self.extensions.rules.get(name)?.terms)))
    }

    /// The limits of the rules that match, or with `None` of every rule.
    pub(crate) fn rule_limits<'a>(&'a self, matches: Option<&'a Matches>) -> Vec<(&'a str, &'a Limits)> {
        match matches {
            Some(matches) => self.matched(matches).map(|(name, terms)| (name, &terms.limits)).collect(),
            None => self.extensions.rules.iter().map(|(name, rule)| (name.as_str(), &rule.terms.limits)).collect(),
        }
    }

    /// The share of starts that is drawn for review, for each rule with a supervised level.
    pub(crate) fn rule_sample_rates(&self) -> impl Iterator<Item = Option<f64>> {
        let supervised = self.extensions.rules.values().filter(|rule| rule.terms.autonomy.mode().is_some());
        supervised.map(|rule| rule.terms.retro_rate.or(self.audit.sample_rate))
    }

    /// The payload's members that a standing approval of `class` lets differ.
    pub(crate) fn may_vary(&self, class: &Class) -> Vec<String> {
        let listed = self.extensions.may_vary.iter().filter(|(pattern, _)| pattern.matches(class));
        listed.flat_map(|(_, members)| members.clone()).collect()
    }
}
