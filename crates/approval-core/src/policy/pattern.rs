//! Patterns over classes, and an index that finds them without trying each.

use std::{cmp::Reverse, collections::BTreeMap, fmt, sync::Arc};

use approval_log::Class;
use serde::{Serialize, Serializer};

use crate::document::{self, Field, is_id};

const ANY: &str = "*";

/// A key under `classes`: dot-separated ids or `*`.
///
/// `*` stands for one segment, and a trailing `.*` for one or more.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Arc<str>);

impl Pattern {
    /// The pattern as the policy spells it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `class` fits this pattern.
    pub fn matches(&self, class: &Class) -> bool {
        self.matches_text(class.as_str())
    }

    pub(super) fn matches_text(&self, class: &str) -> bool {
        let mut words = class.split('.');
        let prefix_fits =
            self.segments().all(|segment| words.next().is_some_and(|word| [ANY, word].contains(&segment)));
        prefix_fits && (self.is_open() || words.next().is_none())
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        text.split('.').all(|segment| segment == ANY || is_id(segment)).then(|| Self(text.into()))
    }

    pub(super) fn read(text: &str, field: &Field) -> document::Result<Self> {
        Self::parse(text)
            .ok_or_else(|| field.fault("not a pattern; join lower-case ids or `*` with dots, as in `files.write.*`"))
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &str> {
        self.0.split('.')
    }

    /// Whether the pattern also matches classes longer than itself.
    pub(super) fn is_open(&self) -> bool {
        self.0.ends_with(".*")
    }

    /// Lower is more specific: more literal segments, then fewer wildcards.
    pub(super) fn rank(&self) -> (Reverse<usize>, usize) {
        let wildcards = self.segments().filter(|&segment| segment == ANY).count();
        (Reverse(self.segments().count() - wildcards), wildcards)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let both = self.meet(other);
        self.matches_text(both.as_str()) && other.matches_text(both.as_str())
    }

    pub(super) fn is_within(&self, wider: &Self) -> bool {
        self.overlaps(wider) && self.meet(wider) == *self
    }

    /// The classes that both of two overlapping patterns match.
    pub(super) fn meet(&self, other: &Self) -> Self {
        let (mut ours, mut theirs) = (self.segments(), other.segments());
        let narrower = std::iter::from_fn(|| match (ours.next(), theirs.next()) {
            (None | Some(ANY), Some(segment)) => Some(segment),
            (segment, _) => segment,
        });
        Self(narrower.collect::<Vec<_>>().join(".").into())
    }

    /// The most general class of so many segments that fits: `?` is a word that only a wildcard matches.
    pub(super) fn specimen(&self, length: usize) -> String {
        let words = self.segments().map(|segment| if segment == ANY { "?" } else { segment });
        words.chain(std::iter::repeat("?")).take(length).collect::<Vec<_>>().join(".")
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

/// A tree of pattern segments whose nodes hold positions in a list of rules.
#[derive(Debug, Clone, Default)]
pub(super) struct PatternIndex {
    children: BTreeMap<Box<str>, Self>,
    position: Option<usize>,
}

impl PatternIndex {
    pub fn insert(&mut self, pattern: &Pattern, position: usize) {
        let node = pattern.segments().fold(self, |node, segment| node.children.entry(segment.into()).or_default());
        node.position = Some(position);
    }

    /// The positions of the patterns that share a class with `query`, which is a class or another pattern.
    pub fn overlapping(&self, query: &str) -> Vec<usize> {
        let mut found = Vec::new();
        self.walk(&query.split('.').collect::<Vec<_>>(), true, &mut found);
        found
    }

    fn walk(&self, query: &[&str], is_root: bool, found: &mut Vec<usize>) {
        let [first, rest @ ..] = query else { return };
        let query_is_open = !is_root && query == [ANY];
        let mut visit = |(segment, child): (&str, &Self)| {
            if rest.is_empty() || (segment == ANY && !is_root) {
                found.extend(child.position);
            }
            child.walk(if query_is_open { query } else { rest }, false, found);
        };
        if *first == ANY {
            self.children.iter().for_each(|(segment, child)| visit((segment, child)));
        } else {
            [*first, ANY]
                .into_iter()
                .filter_map(|segment| Some((segment, self.children.get(segment)?)))
                .for_each(visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::tests::dotted;

    #[test]
    fn only_a_trailing_wildcard_after_a_dot_spans_segments() {
        for (pattern, class, expected) in [
            ("read.*", "read.web.page", true),
            ("read.*", "read", false),
            ("*", "read", true),
            ("*", "read.web", false),
            ("*.send", "mail.send", true),
            ("*.send", "mail.bulk.send", false),
            ("read", "reader", false),
        ] {
            assert_eq!(
                Pattern::parse(pattern).unwrap().matches(&class.parse().unwrap()),
                expected,
                "{pattern} {class}"
            );
        }
    }

    #[test]
    fn the_index_and_meet_agree_with_matching() {
        let patterns: Vec<_> = dotted(&["a", "b", "*"], 3).iter().map(|text| Pattern::parse(text).unwrap()).collect();
        let classes: Vec<Class> = dotted(&["a", "b", "c"], 4).iter().map(|text| text.parse().unwrap()).collect();
        let mut index = PatternIndex::default();
        patterns.iter().enumerate().for_each(|(position, pattern)| index.insert(pattern, position));
        for (position, pattern) in patterns.iter().enumerate() {
            for class in &classes {
                assert_eq!(index.overlapping(class.as_str()).contains(&position), pattern.matches(class));
            }
            for other in &patterns {
                let shared: Vec<_> = classes.iter().filter(|c| pattern.matches(c) && other.matches(c)).collect();
                assert_eq!(index.overlapping(other.as_str()).contains(&position), !shared.is_empty());
                assert_eq!(pattern.overlaps(other), !shared.is_empty());
                assert_eq!(pattern.is_within(other), classes.iter().all(|c| !pattern.matches(c) || other.matches(c)));
                let meet = pattern.meet(other);
                assert!(shared.is_empty() || classes.iter().filter(|class| meet.matches(class)).eq(shared));
            }
        }
    }
}
