//! Walking a shell program, with what is known of its folder and variables at each point.

mod builtin;
mod flow;
mod parse;
mod simple;
mod word;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::builtin::is_name;
use crate::pattern::UNKNOWN;

/// Stands for the folder that holds what `mktemp` makes.
pub const TEMP_FOLDER: &str = "/<mktemp>";

const MAX_FOLDERS: usize = 8;

/// What a variable holds, or a command prints.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Unknown,
    Text(String),
    /// Names of files, each of which matches one of these patterns.
    Paths(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State {
    /// Every folder that the shell may be in.
    pub folders: BTreeSet<String>,
    /// A variable that is absent is unknown.
    variables: BTreeMap<String, Value>,
}

/// What is known after a command.
#[derive(Debug, Clone)]
pub struct Outcome {
    succeeded: State,
    failed: State,
    pub output: Value,
}

impl Value {
    /// The file names or words in it.
    pub fn items(&self) -> Vec<String> {
        match self {
            Self::Paths(paths) => paths.clone(),
            Self::Text(text) if !text.contains(['\'', '"', '\\']) => {
                text.split_whitespace().map(str::to_owned).collect()
            }
            _ => vec![UNKNOWN.into()],
        }
    }
}

impl State {
    pub fn at(folders: impl IntoIterator<Item = String>) -> Self {
        Self::default().moved(folders)
    }

    pub fn moved(&self, folders: impl IntoIterator<Item = String>) -> Self {
        let mut folders: BTreeSet<_> = folders.into_iter().collect();
        if folders.len() > MAX_FOLDERS {
            folders = [UNKNOWN.into()].into();
        }
        Self { folders, variables: self.variables.clone() }
    }

    /// What holds whichever of two ways was taken.
    fn or(&self, other: &Self) -> Self {
        let mut either = self.moved(self.folders.union(&other.folders).cloned());
        either.variables.retain(|name, value| other.variables.get(name) == Some(value));
        either
    }
}

impl Outcome {
    pub fn unchanged(state: &State, output: Value) -> Self {
        Self { succeeded: state.clone(), failed: state.clone(), output }
    }

    /// The outcome of a command that may have run in this shell, or in another.
    pub fn or_unchanged(self, before: &State) -> Self {
        Self::unchanged(&self.state().or(before), self.output)
    }

    fn state(&self) -> State {
        self.succeeded.or(&self.failed)
    }
}
