//! Adding or replacing one entry under a key of the policy's extension block. The rest of the file stays as it is.

use std::{ops::Range, sync::Arc};

use approval_core::{Code, Refusal, policy::Policy, visible_lines};
use approval_workspace::Workspace;

use crate::{
    context::Owner,
    reply::{Answer, say},
    verbs::policy::change::put_in_force,
};

/// The attested policy with one more entry, or with another text for one.
pub struct Drafted {
    pub policy: Arc<Policy>,
    /// The lines that go, after `-`, and those that come, after `+`.
    diff: String,
}

impl Drafted {
    /// Sets `key.name` to `yaml`, which is a mapping written from the left margin.
    ///
    /// It starts from the attested text, since an agent may have edited the file.
    pub fn new(owner: &Owner, key: &str, name: &str, yaml: &str) -> Result<Self, Refusal> {
        let unattested = || Refusal::new(Code::PolicyNotAttested, "run `approval policy attest` first");
        Self::from(&owner.gate.standing()?.last_attested.ok_or_else(unattested)?, key, name, yaml)
    }

    fn from(earlier: &Arc<Policy>, key: &str, name: &str, yaml: &str) -> Result<Self, Refusal> {
        let invalid = |why: String| Refusal::new(Code::PolicyInvalid, format!("the drafted policy: {why}"));
        let by_hand = || invalid(format!("`{key}` is not laid out as one entry a line; use `approval policy edit`"));
        let lines: Vec<_> = earlier.text().split_inclusive('\n').collect();
        let (removed, added) = edit(&lines, earlier.extension_lines(), key, name, yaml).ok_or_else(by_hand)?;
        let line_end = if earlier.text().contains("\r\n") { "\r\n" } else { "\n" };
        let mut text = lines[..removed.start].concat();
        if !text.ends_with('\n') {
            text += line_end;
        }
        text.extend(added.iter().flat_map(|line| [line, line_end]).chain(lines[removed.end..].iter().copied()));
        let policy = Policy::parse(text.as_bytes()).map_err(|error| invalid(error.to_string()))?;
        let own = format!("{key}.{name}.");
        if earlier.diff(&policy).iter().any(|change| !change.key.starts_with(&own)) {
            return Err(by_hand());
        }
        let removed = lines[removed].iter().map(|line| format!("- {}\n", line.trim_end()));
        let diff = removed.chain(added.iter().map(|line| format!("+ {line}\n"))).collect();
        Ok(Self { policy: Arc::new(policy), diff })
    }

    /// As `policy apply` does. Where a human `is_asked`, they see the lines first.
    pub fn apply(&self, workspace: &Workspace, owner: &Owner, is_asked: bool) -> Answer {
        if is_asked {
            say(&visible_lines(&self.diff));
        }
        put_in_force(&workspace.paths, owner, &self.policy, is_asked)
    }
}

/// The lines to take out, and those to put in their place.
fn edit(
    lines: &[&str],
    block: Option<Range<usize>>,
    key: &str,
    name: &str,
    yaml: &str,
) -> Option<(Range<usize>, Vec<String>)> {
    let entry = |margin: usize| {
        let body = yaml.lines().map(move |line| format!("{:margin$}  {line}", ""));
        [format!("{:margin$}{name}:", "")].into_iter().chain(body)
    };
    let with_key = |margin: usize| [format!("{:margin$}{key}:", "")].into_iter().chain(entry(margin + 2));
    let Some(block) = block else {
        let opening = [String::new(), "```yaml approval-extensions".into()];
        return Some((
            lines.len()..lines.len(),
            opening.into_iter().chain(with_key(0)).chain(["```".into()]).collect(),
        ));
    };
    lines.get(block.clone())?;
    let margin = first_indent(lines, block.clone()).unwrap_or(0);
    let Some((section, value)) = find(lines, block.clone(), margin, key) else {
        return Some((block.end..block.end, with_key(margin).collect()));
    };
    let entries = section.start + 1..section.end;
    match (value, first_indent(lines, entries.clone())) {
        ("{}", _) => Some((section, with_key(margin).collect())),
        ("", Some(margin)) => {
            let old = find(lines, entries, margin, name).map_or(section.end..section.end, |(old, _)| old);
            Some((old, entry(margin).collect()))
        }
        _ => None,
    }
}

/// The lines of the mapping's entry `key`, less any comments after it, and what follows the key on its line.
fn find<'a>(lines: &[&'a str], within: Range<usize>, margin: usize, key: &str) -> Option<(Range<usize>, &'a str)> {
    let (start, value) = within.clone().filter(|&at| indent(lines[at]) == Some(margin)).find_map(|at| {
        let (found, value) = lines[at].split_once(':')?;
        (found.trim().trim_matches(['"', '\'']) == key).then_some((at, value))
    })?;
    let rest = (start + 1..within.end).filter_map(|at| Some((at, indent(lines[at])?)));
    let last = rest.take_while(|&(_, indent)| indent > margin).last().map_or(start, |(at, _)| at);
    Some((start..last + 1, value.split('#').next().unwrap_or_default().trim()))
}

fn first_indent(lines: &[&str], within: Range<usize>) -> Option<usize> {
    lines[within].iter().find_map(|line| indent(line))
}

/// A blank line and a comment have none.
fn indent(line: &str) -> Option<usize> {
    let text = line.trim_start();
    (!text.is_empty() && !text.starts_with('#')).then_some(line.len() - text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "# Ours\n\n```yaml approval-policy\nversion: \"0.1\"\n```\n";
    const NEW: &str = "mcp:\n  db:\n    command: [new]\n";

    fn file(block: &str) -> String {
        format!("{START}\n```yaml approval-extensions\n{block}```\n")
    }

    fn drafted(text: &str, yaml: &str) -> Result<String, Refusal> {
        let earlier = Arc::new(Policy::parse(text.as_bytes()).unwrap());
        Drafted::from(&earlier, "mcp", "db", yaml).map(|drafted| drafted.policy.text().into())
    }

    #[test]
    fn only_the_entry_changes() {
        let others = "mcp: # ours\n    a: { command: [a] }\n";
        let (db, rest) = ("    db:\n      command: [new]\n", "    # b\n    b: { command: [b] }\nspend_within: 5m\n");
        for (before, after) in [
            (START.trim_end().into(), file(NEW)),
            (file(""), file(NEW)),
            (file("mcp: {}\n"), file(NEW)),
            (file("spend_within: 5m # short\n# rules:\n"), file(&format!("spend_within: 5m # short\n# rules:\n{NEW}"))),
            (file(&format!("{others}# next\n")) + "Prose.", file(&format!("{others}{db}# next\n")) + "Prose."),
            (
                file(&format!("{others}    'db':\n\n      command:\n      - old\n{rest}")),
                file(&format!("{others}{db}{rest}")),
            ),
        ] {
            assert_eq!(drafted(&before, "command: [new]").unwrap(), after);
            let [before, after] = [before, after].map(|text| text.replace('\n', "\r\n"));
            assert_eq!(drafted(&before, "command: [new]").unwrap(), after);
        }
    }

    #[test]
    fn a_layout_that_it_cannot_edit_is_refused() {
        let shared = "mcp:\n  a: { command: &word [a] }\n  db: { command: [old], untrusted: &word [old] }\n  \
                      b: { command: [b], untrusted: *word }\n";
        for block in ["mcp: { a: { command: [a] } }\n", shared] {
            assert!(drafted(&file(block), "command: [new]").unwrap_err().message.contains("policy edit"));
        }
    }
}
