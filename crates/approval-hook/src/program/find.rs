//! `find`, whose arguments are a language of their own.

use crate::{
    class,
    classifier::Classifier,
    pattern::{ANY, DEEP, UNKNOWN, glob, listed, shown},
    place::Access,
    shell::{State, Value},
};

const TAKES_A_VALUE: &str =
    "-type -xtype -maxdepth -mindepth -mtime -mmin -atime -amin -ctime -cmin -newer* -size -perm -user
    -group -links -inum -regextype -lname -samefile -fstype";

/// The names that the expression has let through so far, in the branches before an `-o` and in the present one.
#[derive(Default)]
struct Names {
    earlier: Vec<String>,
    present: Option<Vec<String>>,
    sought: Vec<String>,
    is_loose: bool,
}

impl Classifier<'_> {
    /// Returns what it prints.
    pub(super) fn find(&mut self, args: &[String], state: &State) -> Value {
        let args = &args[args.iter().take_while(|arg| listed("-H -L -P -E", arg)).count()..];
        let (starts, expression) =
            args.split_at(args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).count());
        let (mut names, mut prints_names, mut is_negated, mut is_pruned) = (Names::default(), true, false, false);
        if starts.iter().any(|start| start.starts_with(UNKNOWN)) {
            self.unreadable("an argument of `find` is only known when it runs");
        }
        let mut ahead = expression.iter();
        while let Some(arg) = ahead.next().filter(|_| self.step()) {
            let mut value = || ahead.next().map_or("", String::as_str);
            match arg.as_str() {
                "-name" | "-iname" if !is_negated => names.present = Some(vec![glob(value())]),
                "-path" | "-ipath" | "-wholename" | "-regex" | "-iregex" if !is_negated => {
                    names.sought.push(glob(
                        value().trim_start_matches(".*").replace('\\', "").trim_start_matches([ANY, '*', '/']),
                    ));
                }
                "-name" | "-iname" | "-path" | "-ipath" | "-wholename" | "-regex" | "-iregex" => _ = value(),
                "-prune" => is_pruned = true,
                "-o" | "-or" if std::mem::take(&mut is_pruned) => (names.present, names.sought) = (None, Vec::new()),
                "-o" | "-or" | "," => names.earlier.extend(names.present.take().unwrap_or_else(|| vec![ANY.into()])),
                "(" => names.is_loose |= is_negated,
                "-delete" => names.paths(starts).iter().for_each(|path| self.touch(Access::Purge, path, state)),
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => self.touch(Access::Write, value(), state),
                "-printf" => (prints_names, _) = (false, value()),
                "-exec" | "-ok" | "-execdir" | "-okdir" => {
                    let command: Vec<_> = ahead.by_ref().take_while(|arg| !listed("; +", arg)).cloned().collect();
                    let elsewhere = arg.ends_with("dir").then(|| state.moved([UNKNOWN.into()]));
                    self.run_for_each(&command, "{}", &names.paths(starts), elsewhere.as_ref().unwrap_or(state));
                    prints_names = false;
                }
                flag if listed(TAKES_A_VALUE, flag) => _ = value(),
                flag if flag.contains(UNKNOWN) || flag == "-files0-from" => {
                    self.unreadable(format_args!("what `find` does with {} cannot be told", shown(flag)));
                }
                _ => {}
            }
            is_negated = arg == "!" || arg == "-not";
        }
        self.note(class::READ, "`find`");
        if prints_names { Value::Paths(names.paths(starts)) } else { Value::Unknown }
    }
}

impl Names {
    fn paths(&self, starts: &[String]) -> Vec<String> {
        const MAX_PATHS: usize = 256;
        let anything = vec![ANY.to_string()];
        let present = self.present.as_ref().filter(|_| !self.is_loose).unwrap_or(&anything);
        let names = self.earlier.iter().chain(present).chain(&self.sought);
        let starts = starts.iter().map(String::as_str).chain(starts.is_empty().then_some("."));
        let paths = starts.flat_map(|start| names.clone().map(move |name| format!("{start}/{DEEP}/{name}")));
        let paths: Vec<_> = paths.take(MAX_PATHS).collect();
        if paths.len() < MAX_PATHS { paths } else { Value::Unknown.items() }
    }
}
