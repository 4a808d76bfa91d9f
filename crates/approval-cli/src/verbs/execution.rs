//! `approval execution`.

use approval_core::Settlement;
use clap::{Subcommand, ValueEnum};

use super::request::state_reply;
use crate::{context::Context, reply::Answer};

#[derive(Subcommand)]
pub enum Execution {
    /// Close an execution that a crash left without an outcome
    Resolve {
        /// The action's key or short id
        key: String,
        /// What happened
        #[arg(long, value_enum)]
        outcome: Outcome,
        /// How you know
        #[arg(long, value_name = "TEXT")]
        note: String,
    },
    /// Settle an execution whose outcome is unknown
    Reconcile {
        /// The action's key or short id
        key: String,
        /// Whether the effect happened. The key stays spent either way
        #[arg(long, value_enum)]
        resolution: Found,
        /// How you know
        #[arg(long, value_name = "TEXT")]
        note: String,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Outcome {
    Completed,
    Failed,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Found {
    Executed,
    NotExecuted,
}

impl Execution {
    pub fn run(self, context: &Context) -> Answer {
        let owner = context.owner(&context.workspace()?)?;
        let (gate, gesture) = (&owner.gate, &owner.gesture);
        let found = |happened| if happened { Settlement::Executed } else { Settlement::NotExecuted };
        let action = match self {
            Self::Resolve { key, outcome, note } => {
                gate.resolve(gesture, &gate.resolve_key(&key)?, found(outcome == Outcome::Completed), &note)
            }
            Self::Reconcile { key, resolution, note } => {
                gate.reconcile(gesture, &gate.resolve_key(&key)?, found(resolution == Found::Executed), &note)
            }
        }?;
        Ok(state_reply(format!("Recorded {} as {}.", action.key, action.state), &action))
    }
}
