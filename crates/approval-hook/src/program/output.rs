//! What a program prints, where that decides what the next one does: `git ls-files | xargs cat`.

use super::{scan::Scan, table::Role};
use crate::{
    classifier::Classifier,
    pattern::{ANY, DEEP, REVISION, UNKNOWN, glob, is_wild},
    place::{file_name, physical},
    shell::{State, TEMP_FOLDER, Value},
};

impl Classifier<'_> {
    pub(super) fn output(&self, scan: &Scan, argv: &[String], state: &State, input: &Value) -> Value {
        let operands = || scan.operands.iter().map(|item| item.value.as_str());
        let is_file = |role| matches!(role, Role::List | Role::File(_));
        let files: Vec<_> = scan.operands.iter().filter(|item| is_file(item.role)).map(|item| &*item.value).collect();
        let text = |text: &str| Value::Text(text.into());
        let each = |path: &dyn Fn(&str) -> String| Value::Paths(operands().map(path).collect());
        match scan.row.prints.unwrap_or("unknown") {
            _ if operands().any(|operand| operand.contains(UNKNOWN)) => Value::Unknown,
            // The agent's own note of a process that it started.
            "input" if matches!(files[..], [file] if self.is_own_pid_file(file, state)) => text("%%"),
            "input" if argv.len() == 1 => input.clone(),
            "lines" if files.is_empty() && matches!(input, Value::Paths(_)) => input.clone(),
            "names" => Value::Paths(files.iter().map(|&file| file.into()).chain([ANY.into()]).collect()),
            "operands" => each(&str::to_owned),
            "paths" if files.is_empty() => anything_below("."),
            "paths" => Value::Paths(files.iter().flat_map(|file| anything_below(file).items()).collect()),
            "tracked" => anything_below("."),
            "echo" if !argv[1..].iter().any(|arg| arg.starts_with('-') || arg.contains('\\')) => {
                text(&argv[1..].join(" "))
            }
            "name" if !operands().any(|operand| operand.starts_with(['.', '/', '-'])) => text(REVISION),
            "date" => operands().next().map_or(Value::Unknown, |format| text(&dated(format))),
            "number" => text("1"),
            "folder" => Value::Paths(state.folders.iter().cloned().collect()),
            "root" if state.folders.iter().all(|folder| folder.starts_with(&self.root)) => text(&self.root),
            "parent" => {
                each(&|path| path.trim_end_matches('/').rsplit_once('/').map_or(".", |(up, _)| up).to_owned() + "/")
            }
            "base" if scan.operands.len() == 1 => each(&|path| file_name(path).into()),
            "temp" if scan.operands.is_empty() => text(&format!("{TEMP_FOLDER}/tmp")),
            _ => Value::Unknown,
        }
    }

    fn is_own_pid_file(&self, file: &str, state: &State) -> bool {
        let is_own = |path: &String| self.in_checkout(path).or_else(|| self.in_scratch(path)).is_some();
        file.ends_with(".pid") && self.absolute(file, state).iter().all(|path| is_own(&physical(path)))
    }
}

/// The files in or below `path`. A quoted pattern, as `git ls-files` takes, matches at any depth.
fn anything_below(path: &str) -> Value {
    if path.contains('*') {
        return Value::Paths(vec![glob(path), format!("./{DEEP}/{}", glob(file_name(path)))]);
    }
    let is_one_file = is_wild(path) && file_name(path).contains('.');
    Value::Paths(vec![if is_one_file { path.into() } else { format!("{path}/{DEEP}/{ANY}") }])
}

/// `+%Y-%m` with a digit for each field.
fn dated(format: &str) -> String {
    let mut parts = format.trim_start_matches('+').split('%');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| format!("{text}0{}", part.get(1..).unwrap_or_default()))
}
