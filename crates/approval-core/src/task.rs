//! Task files: Markdown whose front matter declares actions under the key `approval`.

use std::collections::HashSet;

use approval_log::{Actor, ActorKind, Declaration, TaskBudget, TaskId, format_duration};

use crate::document::{self, Fault, Field, Node, Table};

const MISSING: &str = "envelope-missing";
const ENVELOPE: &str = "approval: { origin: { app: manual, created_by: agent:NAME }, state: proposed, \
                        actions: [{ class: CLASS, idempotency_key: KEY }] }";
const STATES: &[&str] = &["proposed", "awaiting", "approved", "executed", "rejected", "expired", "revoked"];

/// A group of actions that are declared together.
///
/// ```
/// # use approval_core::Task;
/// let task = Task::parse(b"---
/// id: task-7
/// approval:
///   origin: { app: backlog, created_by: agent:mailer }
///   state: proposed
///   actions:
///     - { class: communicate.email.external, idempotency_key: task-7:send, reversible: false }
/// ---
/// ")?;
/// assert_eq!(task.actions[0].idempotency_key.as_str(), "task-7:send");
/// # Ok::<(), approval_core::TaskError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Task {
    /// The task's name in the log.
    pub id: TaskId,
    /// What the agent means to do.
    pub actions: Vec<Declaration>,
    /// The state that the file claims. The log overrules it.
    pub state: Option<String>,
    /// What the whole task may cost.
    pub budget: Option<TaskBudget>,
}

/// Why a task file cannot be read. Its text names the line, the key and the fix; the caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TaskError(Fault);

impl TaskError {
    /// Whether the file has no front matter, or none with an `approval` key.
    pub fn is_missing_envelope(&self) -> bool {
        self.0.code == MISSING
    }

    /// The line of the file, from 1, if the fault has one.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }
}

impl Task {
    /// The size of the largest task file that is read.
    pub const MAX_BYTES: usize = document::MAX_BYTES;

    /// A task with no claimed state and no budget.
    pub fn new(id: TaskId, actions: Vec<Declaration>) -> Self {
        Self { id, actions, state: None, budget: None }
    }

    /// Reads a task file. Front-matter keys other than `id` and `approval` belong to other tools.
    pub fn parse(bytes: &[u8]) -> Result<Self, TaskError> {
        read_task(bytes).map_err(TaskError)
    }
}

fn read_task(bytes: &[u8]) -> document::Result<Task> {
    let text = document::normalize(document::decode(bytes)?);
    let root = Node::parse(front_matter(&text)?, 1)?;
    let front = Field::root(&root).open_table()?;
    let missing = || Fault::new(MISSING, 1, format!("the front matter has no `approval` key; add `{ENVELOPE}`"));
    let envelope = front.get("approval").ok_or_else(missing)?;
    let envelope = envelope.table(&["origin", "state", "route", "actions", "budget"])?;
    check_origin(envelope.required("origin", "{ app: manual, created_by: agent:NAME }")?)?;
    check_route(&envelope.section("route", &["assignee", "rationale", "confidence"])?)?;
    Ok(Task {
        id: front.required("id", "task-1")?.parse()?,
        state: Some(envelope.required("state", "proposed")?.one_of(STATES)?.into()),
        actions: envelope.optional("actions", read_actions)?.unwrap_or_default(),
        budget: envelope.optional("budget", read_budget)?,
    })
}

fn front_matter(text: &str) -> document::Result<&str> {
    let is_rule = |line: &str| line.trim_end() == "---";
    let Some((_, rest)) = text.split_once('\n').filter(|(first, _)| is_rule(first)) else {
        let advice = format!("no front matter; start the file with the lines `---`, `id: ID`, `{ENVELOPE}` and `---`");
        return Err(Fault::new(MISSING, 1, advice));
    };
    let end = rest.split_inclusive('\n').take_while(|line| !is_rule(line)).map(str::len).sum();
    if end == rest.len() {
        return Err(Fault::new("yaml-error", 1, "the front matter is never closed; end it with a line of `---`"));
    }
    Ok(&rest[..end])
}

fn check_origin(field: Field) -> document::Result<()> {
    let origin = field.table(&["app", "created_by"])?;
    origin.required("app", "manual")?.text_where("the name of a program", |app| !app.is_empty())?;
    let is_author = |text: &str| matches!(actor_kind(text), Some(ActorKind::Human | ActorKind::Agent));
    origin.required("created_by", "agent:NAME")?.text_where("human:NAME or agent:NAME", is_author).map(drop)
}

fn check_route(route: &Table) -> document::Result<()> {
    let is_assignee = |text: &str| text == "human" || actor_kind(text) == Some(ActorKind::Agent);
    route.optional("assignee", |field| field.text_where("human or agent:NAME", is_assignee))?;
    route.optional("rationale", Field::text)?;
    route.optional("confidence", Field::fraction).map(drop)
}

fn actor_kind(text: &str) -> Option<ActorKind> {
    text.parse::<Actor>().ok().map(|actor| actor.kind())
}

fn read_actions(field: Field) -> document::Result<Vec<Declaration>> {
    let mut keys = HashSet::new();
    field.list(|field| {
        let action =
            field.table(&["class", "idempotency_key", "summary", "reversible", "est_cost_usd", "payload_hash"])?;
        let key = action.required("idempotency_key", "task-1:send")?;
        if key.as_text().is_some_and(|text| !keys.insert(text)) {
            return Err(key.fault("an earlier action has the same key; give each action its own"));
        }
        let mut declared = Declaration::new(action.required("class", "exec.local")?.parse()?, key.parse()?);
        declared.summary = action.optional("summary", Field::text)?;
        declared.reversible = action.optional("reversible", Field::boolean)?;
        declared.est_cost_usd = action.optional("est_cost_usd", |field| field.amount())?;
        declared.payload_hash = action.optional("payload_hash", Field::parse)?;
        Ok(declared)
    })
}

fn read_budget(field: Field) -> document::Result<TaskBudget> {
    let table = field.table(&["max_cost_usd", "max_latency"])?;
    let mut budget = TaskBudget::default();
    budget.max_cost_usd = table.optional("max_cost_usd", |field| field.amount())?;
    budget.max_latency = table.optional("max_latency", Field::duration)?.map(format_duration);
    Ok(budget)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
---
id: TASK-7
title: 'Mail: the report'
assignee: ['@bot']
created_date: '2026-01-31 09:30'
labels: []
approval:
  origin: { app: backlog, created_by: agent:bot }
  state: proposed
  route: { assignee: human, rationale: It leaves the company, confidence: 0.9 }
  actions:
    - class: communicate.email.external
      idempotency_key: t:a
      summary: Café
      reversible: false
      est_cost_usd: 0.50
    - { class: read.web, idempotency_key: t:b }
  budget: { max_cost_usd: '2', max_latency: 6h }
---

## Description
---
";

    fn edited(from: &str, to: &str) -> Result<Task, TaskError> {
        assert!(FILE.contains(from), "{from}");
        Task::parse(FILE.replacen(from, to, 1).as_bytes())
    }

    #[test]
    fn a_backlog_file_is_read_however_it_was_saved() {
        let task = Task::parse(FILE.as_bytes()).unwrap();
        let (mail, budget) = (&task.actions[0], task.budget.as_ref().unwrap());
        assert_eq!((task.id.as_str(), task.state.as_deref(), task.actions.len()), ("TASK-7", Some("proposed"), 2));
        assert_eq!((mail.summary.as_deref(), mail.reversible), (Some("Café"), Some(false)));
        assert_eq!((budget.max_cost_usd, budget.max_latency.as_deref()), ("2".parse().ok(), Some("6h")));
        let no_final_newline = &FILE[..FILE.find("\n\n").unwrap()];
        for saved in [&format!("\u{feff}{}", FILE.replace('\n', "\r\n")), no_final_newline] {
            assert_eq!(Task::parse(saved.as_bytes()).unwrap(), task);
        }
    }

    #[test]
    fn amounts_are_numbers_or_decimal_strings() {
        for spelling in ["0.50", "'0.50'", "\".5\"", "5e-1", "'0.50000001'"] {
            assert_eq!(edited("0.50", spelling).unwrap().actions[0].est_cost_usd.unwrap().to_string(), "0.5");
        }
        for bad in ["-1", ".nan", "'NaN'", "inf", "$5", "1e13", "[]", ""] {
            assert!(edited("0.50", bad).unwrap_err().to_string().contains("expected an amount of US dollars"), "{bad}");
        }
    }

    #[test]
    fn text_that_looks_like_a_number_keeps_its_spelling() {
        assert_eq!(edited("TASK-7", "007.10").unwrap().id.as_str(), "007.10");
        for hash in ["0".repeat(63) + "1", "1".repeat(60) + "e123"] {
            let task = edited("summary: Café", &format!("payload_hash: {hash}")).unwrap();
            assert_eq!(task.actions[0].payload_hash.unwrap().to_string(), hash);
        }
    }

    #[test]
    fn faults_name_the_line_the_key_and_the_fix() {
        for (from, to, expected) in [
            (
                "reversible",
                "reversable",
                "line 15: approval.actions[0].reversable: unknown key; did you mean `reversible`?",
            ),
            ("false", "no", "line 15: approval.actions[0].reversible: expected true or false, found \"no\""),
            ("t:b }", "t:a }", "line 17: approval.actions[1].idempotency_key: an earlier action has the same key"),
            ("read.web", "Read", "line 17: approval.actions[1].class: \"Read\" is not a class"),
            ("agent:bot", "system:x", "line 8: approval.origin.created_by: expected human:NAME or agent:NAME"),
            ("proposed", "Proposed", "line 9: approval.state: \"Proposed\" is not allowed; did you mean `proposed`?"),
            ("  state: proposed\n", "", "line 7: approval: `state` is missing; add it, as in `state: proposed`"),
            ("id: TASK-7\n", "", "line 2: `id` is missing"),
            ("0.9", "90", "line 10: approval.route.confidence: expected a number from 0 to 1"),
            ("human,", "bob,", "line 10: approval.route.assignee: expected human or agent:NAME"),
            ("6h", "6 hours", "line 18: approval.budget.max_latency: \"6 hours\" is not a duration"),
            ("---\n\n## Description\n---\n", "", "line 1: the front matter is never closed"),
        ] {
            let error = edited(from, to).unwrap_err();
            assert!(error.to_string().starts_with(expected) && !error.is_missing_envelope(), "{error}");
        }
        assert!(Task::parse(&vec![b' '; Task::MAX_BYTES + 1]).unwrap_err().to_string().contains("limit of 1 MiB"));
    }

    #[test]
    fn the_advice_for_a_missing_envelope_works() {
        for file in ["", "# Notes\n", "---\n---\n", "---\nid: t\n---\n"] {
            let error = Task::parse(file.as_bytes()).unwrap_err();
            assert!(error.is_missing_envelope() && error.to_string().contains(ENVELOPE), "{error}");
        }
        let followed = format!("---\nid: t\n{}\n---\n", ENVELOPE.replace("CLASS", "read.web"));
        assert_eq!(Task::parse(followed.as_bytes()).unwrap().actions.len(), 1);
    }
}
