//! Names in rules and entries that are probably slips. Each could be meant, so they are only warned of.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Pattern, Policy, condition::Test, rules::Rule, vet::serves};
use crate::{
    Actor, Adapter, Class,
    document::{nearest, suggest},
    people::Roster,
};

impl Policy {
    /// `agents` are those that have a key, if any is known.
    pub(crate) fn misspelt_names(
        &self,
        adapters: &[Arc<dyn Adapter>],
        agents: &[Actor],
        roster: &Roster,
    ) -> Vec<String> {
        let holders: Vec<&dyn Adapter> =
            adapters.iter().map(Arc::as_ref).filter(|adapter| adapter.agent_side().is_none()).collect();
        let agents: Vec<_> = agents.iter().map(Actor::id).collect();
        let (approvers, unlisted): (Vec<_>, _) = match roster.is_in_use() {
            true => (
                roster.people.keys().map(String::as_str).filter(|name| roster.admits(name)).collect(),
                "is not on the roster",
            ),
            false => (self.approvers.iter().map(|it| it.id.as_str()).collect(), "is not listed under `approvers`"),
        };
        let listed = self.classes.iter().map(|entry| entry.pattern.as_str());
        let classes: Vec<_> = holders.iter().flat_map(|adapter| adapter.classes()).chain(listed).collect();
        let mut warnings = Vec::new();
        for (name, rule) in &self.extensions.rules {
            let serving: Vec<_> =
                holders.iter().copied().filter(|adapter| serves(*adapter, &rule.terms.pattern)).collect();
            let class = rule.terms.pattern.as_str();
            let meant =
                nearest(class, &classes).filter(|&meant| meant != class && serving.is_empty() && !class.contains('*'));
            let slips = (meant
                .map(|meant| format!("no adapter serves its class {class}; did you mean `{meant}`?"))
                .into_iter())
            .chain(unknown(&rule.agents, &agents, "is no agent that has a key"))
            .chain(unknown(&rule.terms.approvers, &approvers, unlisted))
            .chain(unknown_members(rule, &serving))
            .chain(rule.when.iter().filter(|condition| has_display_name(&condition.tests)).map(|condition| {
                format!("{} is compared with a name and an address; facts hold the bare address", condition.fact)
            }));
            warnings.extend(slips.map(|why| format!("line {}: rules.{name}: {why}", rule.line)));
        }
        for destination in self.destinations() {
            let slips = unknown(&destination.approvers, &approvers, unlisted);
            warnings.extend(slips.into_iter().map(|why| format!("notices.{}: {why}", destination.name)));
        }
        warnings.extend(self.misspelt_classes());
        warnings
    }

    /// An entry's class with a slip in it escapes the level and the limits that were meant for it.
    fn misspelt_classes(&self) -> Vec<String> {
        let of_rules = self.extensions.rules.values().map(|rule| &rule.terms.pattern);
        let patterns: Vec<_> = self.classes.iter().map(|entry| &entry.pattern).chain(of_rules).collect();
        let of_apis = self.http_entries().iter().map(|entry| (format!("http.{}", entry.name), &entry.class));
        let of_tools = (self.mcp_servers().iter())
            .flat_map(|server| server.tools.values().map(|class| (format!("mcp.{}", server.name), class)));
        let warning = |(key, class): (String, &Class)| {
            let closest = patterns.iter().filter(|pattern| pattern.matches(class)).map(|pattern| pattern.rank()).min();
            let mut closer = patterns.iter().filter(|pattern| closest.is_none_or(|rank| pattern.rank() < rank));
            let (pattern, meant) = closer.find_map(|pattern| Some((pattern, respelt(class, pattern)?)))?;
            Some(format!("{key}: its class {class} does not fall under {pattern}; did you mean `{meant}`?"))
        };
        of_apis.chain(of_tools).collect::<BTreeSet<_>>().into_iter().filter_map(warning).collect()
    }
}

/// The class that fits `pattern`, if `class` does but for slips within its words.
fn respelt(class: &Class, pattern: &Pattern) -> Option<String> {
    let mut segments = pattern.segments();
    let words = class.as_str().split('.').map(|word| match segments.next() {
        Some("*") | None => Some(word),
        Some(segment) => nearest(word, &[segment]),
    });
    Some(words.collect::<Option<Vec<_>>>()?.join(".")).filter(|meant| pattern.matches_text(meant))
}

fn unknown(named: &Option<Vec<String>>, known: &[&str], what: &str) -> Vec<String> {
    let strangers = named.iter().flatten().filter(|name| !known.is_empty() && !known.contains(&name.as_str()));
    strangers.map(|name| format!("{name} {what}; {}", suggest(name, known))).collect()
}

/// Only where every adapter of the class lists all the members that its payloads can have.
fn unknown_members(rule: &Rule, serving: &[&dyn Adapter]) -> Vec<String> {
    let schemas: Vec<_> = serving.iter().map(|adapter| adapter.schema()).collect();
    let known: Option<Vec<_>> = schemas.iter().map(closed_members).collect();
    let tested = rule.when.iter().filter_map(|condition| condition.fact.strip_prefix("payload.")?.split('.').next());
    unknown(
        &Some(tested.map(Into::into).collect()),
        &known.unwrap_or_default().concat(),
        "is no member of its payloads",
    )
}

fn closed_members(schema: &Value) -> Option<Vec<&str>> {
    if let Some(forms) =
        schema["oneOf"].as_array().or(schema["anyOf"].as_array()).filter(|_| schema["properties"].is_null())
    {
        return Some(forms.iter().map(closed_members).collect::<Option<Vec<_>>>()?.concat());
    }
    let members = schema["properties"].as_object().filter(|_| schema["additionalProperties"] == false)?;
    Some(members.keys().map(String::as_str).collect())
}

fn has_display_name(tests: &[Test]) -> bool {
    tests.iter().any(|test| match test {
        Test::Is(values) => {
            values.iter().filter_map(Value::as_str).any(|text| text.contains('@') && text.ends_with('>'))
        }
        Test::Not(inner) | Test::All(inner) | Test::Any(inner) => has_display_name(inner),
        _ => false,
    })
}
