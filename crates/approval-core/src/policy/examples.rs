//! The `examples`: actions with the level that the policy's author expects for each.

#![allow(missing_docs)]

use approval_log::{Actor, Class, Money};
use serde_json::Value;

use super::{Autonomy, rules::read_agent};
use crate::document::{Field, Result};

/// An action that is only assessed.
#[derive(Debug, Clone)]
pub struct Example {
    pub adapter: String,
    pub payload: Value,
    /// Without one, a rule's `agents` is undecided.
    pub agent: Option<Actor>,
    /// The default is the adapter's first.
    pub class: Option<Class>,
    /// The agent's claim.
    pub cost: Option<Money>,
}

#[derive(Debug, Clone)]
pub(crate) struct Expectation {
    pub line: usize,
    pub example: Example,
    pub level: Autonomy,
}

impl Expectation {
    pub(super) fn read(field: Field) -> Result<Self> {
        let line = field.line();
        let table = field.table(&["adapter", "agent", "class", "cost", "payload", "expect"])?;
        let agent =
            |field: Field| format!("agent:{}", read_agent(field.clone())?).parse().map_err(|error| field.fault(error));
        let example = Example {
            adapter: table.required("adapter", "email")?.id()?,
            payload: table.required("payload", "{ to: you@example.org }")?.json()?,
            agent: table.optional("agent", agent)?,
            class: table.optional("class", Field::parse)?,
            cost: table.optional("cost", |field| field.amount())?,
        };
        Ok(Self { line, example, level: Autonomy::read(table.required("expect", "manual")?)? })
    }
}
