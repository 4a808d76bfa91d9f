//! The commands that change the shell's own folder or variables.

use std::path::Path;

use super::{Outcome, State, Value};
use crate::{
    class,
    classifier::Classifier,
    pattern::{UNKNOWN, listed, shown},
    place::lexical,
};

impl Classifier<'_> {
    pub(crate) fn builtin(&mut self, name: &str, args: &[String], state: &State, input: &Value) -> Option<Outcome> {
        let mut after = state.clone();
        match name {
            "cd" | "pushd" => return Some(self.change_folder(name, args, state)),
            "popd" => after = state.moved([UNKNOWN.into()]),
            "export" => self.export_all(args, &mut after),
            "unset" => args.iter().for_each(|name| self.assign(name, Value::Unknown, &mut after)),
            "read" => self.read_line(args, &mut after, input),
            _ => return None,
        }
        Some(Outcome::unchanged(&after, Value::Unknown))
    }

    fn change_folder(&mut self, name: &str, args: &[String], state: &State) -> Outcome {
        let folders = match args.strip_prefix(&["--".to_owned()]).unwrap_or(args) {
            [] if name == "cd" => vec![self.home_or_unknown()],
            [folder] if !folder.starts_with(['-', '+']) => self.absolute(folder, state),
            _ => vec![UNKNOWN.into()],
        };
        let succeeded = state.moved(folders.iter().map(|folder| lexical(folder)));
        let exists = succeeded.folders.iter().all(|folder| Path::new(folder).is_dir());
        Outcome { failed: if exists { succeeded.clone() } else { state.clone() }, succeeded, output: Value::Unknown }
    }

    fn export_all(&mut self, args: &[String], state: &mut State) {
        if args.iter().all(|arg| arg.starts_with('-')) {
            self.note(class::SECRET, "`export` prints the environment, which may hold credentials");
        }
        for arg in args {
            let (name, value) = match arg.split_once('=') {
                Some((name, value)) => (name, Value::Text(value.into())),
                None => (arg.as_str(), state.variables.get(arg).cloned().unwrap_or_default()),
            };
            if !is_name(name) {
                self.unreadable(format_args!("what `export` does with {} cannot be told", shown(arg)));
            }
            self.export(name, &value.items().join(" "), state);
            self.assign(name, value, state);
        }
    }

    fn read_line(&mut self, args: &[String], state: &mut State, input: &Value) {
        let is_plain = |arg: &&String| arg.is_empty() || listed("-r -d -rd", arg);
        let names: Vec<_> = args.iter().filter(|arg| !is_plain(arg)).collect();
        let line = if names.len() == 1 && matches!(input, Value::Paths(_)) { input.clone() } else { Value::Unknown };
        state.variables.remove("REPLY");
        for name in names {
            if !is_name(name) {
                self.unreadable(format_args!("what `read` does with {} cannot be told", shown(name)));
            }
            self.assign(name, line.clone(), state);
        }
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
