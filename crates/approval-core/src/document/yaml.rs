//! A strict subset of YAML 1.2, as a tree that keeps lines and the spelling of scalars.
//!
//! The spelling matters: an unquoted hash of only digits, or the id `007`, must not pass through a number.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use granit_parser::{Event, Parser, StrInput};

use super::{Fault, MAX_BYTES, Result, quote};

const MAX_DEPTH: usize = 32;
const MAX_KEY_BYTES: usize = 512;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub line: usize,
    pub(super) value: Value,
}

#[derive(Debug, Clone)]
pub(super) enum Value {
    Null,
    Scalar { text: Rc<str>, plain: bool },
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Debug)]
pub(super) struct Entry {
    pub key: Rc<str>,
    pub line: usize,
    pub node: Node,
}

impl Node {
    /// Parses one document whose first line follows line `opening_line` of its file.
    pub fn parse(yaml: &str, opening_line: usize) -> Result<Self> {
        let events = Parser::new_from_str(yaml);
        let mut builder = Builder { events, opening_line, anchors: HashMap::new(), alias_budget: MAX_BYTES };
        let root = builder.node(0)?;
        if let Some(second) = builder.node(0)? {
            return Err(fault(second.line, "a second YAML document starts here; remove the `---` before it"));
        }
        Ok(root.unwrap_or(Self { line: opening_line, value: Value::Map(Rc::new([])) }))
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    opening_line: usize,
    anchors: HashMap<usize, Node>,
    alias_budget: usize,
}

impl<'a> Builder<'a> {
    /// The next node, or `None` where its collection or the input ends.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some((event, line)) = self.event()? else { return Ok(None) };
        check_depth(depth, line)?;
        if event.tag().is_some() {
            return Err(fault(line, "YAML tags are not allowed; remove the tag, or quote text that starts with `!`"));
        }
        let value = match &event {
            Event::Scalar { value, style, .. } => scalar(value, style.is_plain()),
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, depth, line)?,
            _ => return Ok(None),
        };
        let node = Node { line, value };
        if let Some(anchor) = event.anchor_id() {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    /// The next event that starts a node or ends a collection, with its line in the file.
    fn event(&mut self) -> Result<Option<(Event<'a>, usize)>> {
        for next in &mut self.events {
            let (event, span) = next.map_err(|error| {
                let message = format!(
                    "not valid YAML ({}); indent with spaces, close every bracket, and quote text that \
                     starts with `*` or `@` or contains `: `",
                    error.info().replace(char::is_control, " ")
                );
                fault(self.opening_line + error.marker().line(), message)
            })?;
            if event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                return Ok(Some((event, self.opening_line + span.start.line())));
            }
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_>>().map(Value::List)
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(Node { line, value }) = self.node(depth + 1)? {
            let key = match value {
                Value::Scalar { text, .. } if &*text == "<<" => {
                    return Err(fault(line, "merge keys (`<<`) are not allowed; write the keys out"));
                }
                Value::Scalar { text, .. } if text.len() <= MAX_KEY_BYTES => text,
                _ => return Err(fault(line, "a key must be text of at most 512 bytes; quote or shorten it")),
            };
            if !seen.insert(key.clone()) {
                return Err(fault(line, format!("the key {} appears twice; keep one", quote(&key))));
            }
            let node = self.node(depth + 1)?.unwrap_or(Node { line, value: Value::Null });
            entries.push(Entry { key, line, node });
        }
        Ok(Value::Map(entries.into()))
    }

    fn alias(&mut self, anchor: usize, depth: usize, line: usize) -> Result<Value> {
        let target = self.anchors.get(&anchor).map(|node| node.value.clone());
        let value =
            target.ok_or_else(|| fault(line, "an alias cannot be inside its own anchor; write the value out"))?;
        self.charge(&value, depth, line)?;
        Ok(value)
    }

    /// Counts an alias as if it were written out, since whoever reads the tree pays for it in full.
    fn charge(&mut self, value: &Value, depth: usize, line: usize) -> Result<()> {
        check_depth(depth, line)?;
        let text_bytes = match value {
            Value::Null => 0,
            Value::Scalar { text, .. } => text.len(),
            Value::List(nodes) => {
                nodes.iter().try_for_each(|node| self.charge(&node.value, depth + 1, line))?;
                0
            }
            Value::Map(entries) => {
                entries.iter().try_for_each(|entry| self.charge(&entry.node.value, depth + 1, line))?;
                entries.iter().map(|entry| entry.key.len()).sum()
            }
        };
        let left = self.alias_budget.checked_sub(text_bytes + 1);
        self.alias_budget = left.ok_or_else(|| fault(line, "aliases expand past the limit of 1 MiB; use fewer"))?;
        Ok(())
    }
}

fn scalar(text: &str, plain: bool) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" if plain => Value::Null,
        _ => Value::Scalar { text: text.into(), plain },
    }
}

fn check_depth(depth: usize, line: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(fault(line, format!("nested past the limit of {MAX_DEPTH} levels; flatten it")));
    }
    Ok(())
}

fn fault(line: usize, message: impl Into<String>) -> Fault {
    Fault::new("yaml-error", line, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(yaml: &str) -> String {
        Node::parse(yaml, 10).unwrap_err().to_string()
    }

    #[test]
    fn yaml_that_readers_disagree_on_is_refused() {
        for (yaml, expected) in [
            ("a: 1\n'a': 2", "line 12: the key \"a\" appears twice; keep one"),
            ("a: !!str 1", "line 11: YAML tags are not allowed"),
            ("a: !x {b: 1}", "line 11: YAML tags are not allowed"),
            ("a: &x {b: 1}\nc: {<<: *x}", "line 12: merge keys (`<<`) are not allowed"),
            ("a: 1\n---\na: 2", "line 13: a second YAML document starts here"),
            ("[a]: 1", "line 11: a key must be text"),
            ("a: &x [*x]", "line 11: an alias cannot be inside its own anchor"),
            ("a:\n  *.send: 1", "line 12: not valid YAML"),
        ] {
            assert!(refusal(yaml).starts_with(expected), "{}", refusal(yaml));
        }
    }

    #[test]
    fn aliases_cannot_multiply_the_work() {
        let layers = (1..8).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
        assert!(refusal(&format!("a0: &a0 x\n{}", layers.collect::<String>())).contains("limit of 1 MiB"));
    }

    #[test]
    fn nesting_is_bounded_with_and_without_aliases() {
        assert!(refusal(&format!("{}{}", "[".repeat(40), "]".repeat(40))).contains("limit of 32 levels"));
        let chain: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        assert!(refusal(&format!("a0: &a0 x\n{chain}")).contains("limit of 32 levels"));
    }
}
