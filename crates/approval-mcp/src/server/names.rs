//! The name of each tool, and what a name stands for.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::Digest;
use approval_workspace::Offer;

pub const STATUS: &str = "status";
pub const WAIT: &str = "wait";
pub const WITHDRAW: &str = "withdraw";
/// With a capital, so that no adapter has to give up its name.
pub const REPEAT: &str = "Repeat";

const MAX_NAME_BYTES: usize = 64;
const SEPARATOR: &str = "__";
/// Comes before the hash in a name that had to be changed. No adapter's name has a capital.
const HASH_MARK: &str = "_H";
const HASH_DIGITS: usize = 12;
const MAX_SUGGESTED: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub adapter: String,
    /// Present if the adapter is an MCP server.
    pub tool: Option<String>,
}

/// What one agent was last offered, so that a call need not list everything anew. It allows nothing: the gate decides.
#[derive(Clone, Default)]
pub struct Names(Arc<Mutex<BTreeMap<String, Target>>>);

impl Names {
    pub(super) fn learn(&self, offers: &[Offer]) {
        let mut known = BTreeMap::new();
        for offer in offers {
            let target = |tool: Option<&str>| Target { adapter: offer.name.clone(), tool: tool.map(Into::into) };
            let Some(tools) = &offer.tools else {
                known.insert(of_adapter(&offer.name), target(None));
                continue;
            };
            for tool in tools.iter().filter_map(|tool| tool.definition["name"].as_str()) {
                known.entry(of_tool(&offer.name, tool, offers)).or_insert_with(|| target(Some(tool)));
            }
        }
        *self.known() = known;
    }

    pub(super) fn target(&self, name: &str) -> Option<Target> {
        self.known().get(name).cloned()
    }

    pub(super) fn is_server(&self, adapter: &str) -> Option<bool> {
        self.known().values().find(|target| target.adapter == adapter).map(|target| target.tool.is_some())
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, Target>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// No adapter's name has a capital, so the renamed one cannot collide in turn.
pub fn of_adapter(name: &str) -> String {
    if [STATUS, WAIT, WITHDRAW].contains(&name) { format!("Do_{name}") } else { name.into() }
}

/// `SERVER__TOOL`, unless a host would refuse that or it could stand for something else. No server's list of tools
/// has a say in it, so a name keeps its meaning when they change.
pub fn of_tool(server: &str, tool: &str, offers: &[Offer]) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let name = format!("{server}{SEPARATOR}{tool}");
    let is_plain = name.len() <= MAX_NAME_BYTES
        && name.chars().all(is_allowed)
        && name.find(SEPARATOR) == Some(server.len())
        && name
            .rsplit_once(HASH_MARK)
            .is_none_or(|(_, end)| end.len() != HASH_DIGITS || end.contains(|c: char| !c.is_ascii_hexdigit()))
        && offers.iter().all(|offer| offer.name != name);
    if is_plain {
        return name;
    }
    let room = MAX_NAME_BYTES - HASH_MARK.len() - HASH_DIGITS;
    let start: String = name.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(room).collect();
    format!("{start}{HASH_MARK}{:.HASH_DIGITS$}", Digest::of(format!("{server}/{tool}")).to_string())
}

/// Whether `name` could be the adapter's own tool, or one of its server's.
pub fn is_of_adapter(name: &str, adapter: &str) -> bool {
    name == of_adapter(adapter) || name.strip_prefix(adapter).is_some_and(|rest| rest.starts_with(SEPARATOR))
}

/// The likeliest first. A model may also have left out the server's part.
pub fn nearest<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let given: String = given.chars().take(MAX_NAME_BYTES).collect();
    let mut known: Vec<_> = known.collect();
    known.sort_by_cached_key(|name| {
        let own = name.split_once(SEPARATOR).map_or(*name, |(_, tool)| tool);
        strsim::osa_distance(&given, name).min(strsim::osa_distance(&given, own))
    });
    known.truncate(MAX_SUGGESTED);
    known
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use approval_core::json;

    use super::*;

    #[test]
    fn every_tool_has_a_name_of_its_own_that_hosts_accept() {
        let offers = [serde_json::from_value(json!({"name": "git__log", "classes": [], "schema": {}})).unwrap()];
        assert_eq!(of_tool("git", "get_Head-2", &offers), "git__get_Head-2");
        let (long, dotted) = ("x".repeat(70), of_tool("git", "a.b", &offers));
        let tools = [
            ("git", "log"),
            ("git", "a.b"),
            ("git", "a/b"),
            ("git", "a_b"),
            ("git", "aéb"),
            ("git", &dotted["git__".len()..]),
            ("git", "a__b"),
            ("git__a", "b"),
            ("git", "_b"),
            ("git_", "b"),
            ("git", &long),
            ("git", &long[1..]),
        ];
        let names = BTreeSet::from(tools.map(|(server, tool)| of_tool(server, tool, &offers)));
        assert!(names.len() == tools.len() && !names.contains("git__log"), "{names:?}");
        for name in names {
            assert!(
                name.len() <= 64 && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)),
                "{name}"
            );
        }
    }
}
