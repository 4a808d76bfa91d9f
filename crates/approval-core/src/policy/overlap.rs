//! How the actions that two rules match relate, apart from their classes. `false` always means "not shown".

use std::mem::discriminant;

use serde_json::Value;

use super::{
    condition::{Test, is_in},
    rules::Rule,
};

impl Rule {
    /// Whether `wider` matches wherever this matches, and is at least undecided wherever this is.
    pub(super) fn is_within(&self, wider: &Self) -> bool {
        let has_agents =
            |theirs: &Vec<String>| self.agents.as_ref().is_some_and(|ours| each_fits(ours, theirs, String::eq));
        wider.agents.as_ref().is_none_or(has_agents)
            && each_fits(&wider.when, &self.when, |theirs, ours| {
                ours.fact == theirs.fact && all_imply(&ours.tests, &theirs.tests)
            })
    }

    /// Whether `other` certainly fails wherever this certainly matches.
    pub(super) fn excludes(&self, other: &Self) -> bool {
        let agents = self.agents.as_ref().zip(other.agents.as_ref());
        agents.is_some_and(|(ours, theirs)| !any_pair(ours, theirs, String::eq))
            || any_pair(&self.when, &other.when, |ours, theirs| {
                ours.fact == theirs.fact && any_pair(&ours.tests, &theirs.tests, excludes)
            })
    }
}

fn all_imply(narrow: &[Test], wide: &[Test]) -> bool {
    each_fits(wide, narrow, |wide, narrow| implies(narrow, wide))
}

fn implies(narrow: &Test, wide: &Test) -> bool {
    use Test::*;
    match (narrow, wide) {
        _ if narrow == wide => true,
        // A value of a new type turns a fact of that type from undecided to failing.
        (Is(narrow), Is(wide)) => {
            each_fits(narrow, wide, Value::eq) && each_fits(wide, narrow, |a, b| discriminant(a) == discriminant(b))
        }
        (Prefix(narrow), Prefix(wide)) => each_fits(narrow, wide, |narrow, wide| narrow.starts_with(wide)),
        (Domain(narrow), Domain(wide)) => each_fits(narrow, wide, |narrow, wide| is_in(narrow, wide)),
        (Max(narrow), Max(wide)) => narrow <= wide,
        (Min(narrow) | Over(narrow), Min(wide)) | (Over(narrow), Over(wide)) => narrow >= wide,
        (Min(narrow), Over(wide)) => narrow > wide,
        (All(narrow), All(wide)) | (Any(narrow), Any(wide)) | (Not(wide), Not(narrow)) => all_imply(narrow, wide),
        _ => false,
    }
}

pub(super) fn excludes(holding: &Test, other: &Test) -> bool {
    use Test::*;
    let differ = |a: &Value, b: &Value| a.as_str().zip(b.as_str()).is_some_and(|(a, b)| !a.eq_ignore_ascii_case(b));
    match (holding, other) {
        (Max(most), Over(bound)) | (Over(bound), Max(most)) => most <= bound,
        (Max(most), Min(least)) | (Min(least), Max(most)) => most < least,
        (Is(ours), Is(theirs)) => !any_pair(ours, theirs, |a, b| !differ(a, b)),
        (Absent(ours), Absent(theirs)) => ours != theirs,
        _ => false,
    }
}

fn each_fits<T>(items: &[T], others: &[T], fits: impl Fn(&T, &T) -> bool) -> bool {
    items.iter().all(|item| others.iter().any(|other| fits(item, other)))
}

fn any_pair<T>(items: &[T], others: &[T], holds: impl Fn(&T, &T) -> bool) -> bool {
    items.iter().any(|item| others.iter().any(|other| holds(item, other)))
}
