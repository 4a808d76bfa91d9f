//! A script, or a program that the table does not describe. The project's own code passes as its tests do, and so does
//! a scratch script, unless a name, an argument or its text says that it acts outside the project.

use std::path::Path;

use super::{Vouched, code};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{is_literal, listed, shown},
    place::{file_name, physical},
    saved,
    shell::{State, Value},
};

const BUILT: &str = "target/* build/* dist/* out/* bin/*";
/// The application itself, whose text says no more than that of any other part.
const APPLICATION: &str =
    "src/* app/* lib/* cmd/* examples/* target/* build/* dist/* out/* main.* app.* server.* index.* cli.*";
const NOT_SHELL: &str = "*.py *.js *.mjs *.cjs *.ts *.mts *.tsx *.rb *.php";

impl Classifier<'_> {
    /// It may do anything with the paths that it is given.
    pub(super) fn stranger(&mut self, argv: &[String], state: &State, vouched: Vouched) {
        let (program, args) = (&argv[0], &argv[1..]);
        let paths = if program.contains('/') { self.absolute(program, state) } else { Vec::new() };
        let paths: Vec<_> = paths.iter().map(|path| physical(path)).collect();
        self.findings.scripts.extend(paths.iter().cloned());
        if vouched.is_nothing() {
            let is_built = paths.iter().all(|path| self.in_checkout(path).is_some_and(|path| listed(BUILT, path)));
            let is_query = is_built && (args == ["--version"] || (args == ["--help"] && !paths.is_empty()));
            let objection = match paths.is_empty() {
                _ if is_query => None,
                true if self.is_declared_command(program, state) => None,
                true => Some(format!("no rule says what {} does", shown(program))),
                false => paths.iter().find_map(|path| self.objection_to(path, state)),
            };
            // Nothing says that it writes its arguments, so they are no ground for a denial.
            if let Some(objection) = objection {
                return self.unreadable(objection);
            }
            self.note(class::RUN, shown(program));
            self.refuse_live_flags(argv);
            args.iter().for_each(|arg| self.refuse_outward_argument(program, arg));
        }
        args.iter().for_each(|arg| self.mention(arg, state));
    }

    /// A file's name says nothing of what is done with it.
    pub(super) fn refuse_outward_argument(&mut self, program: &str, arg: &str) {
        let is_address = arg.contains('@') && arg.contains('.');
        let is_word = !arg.contains(['.', '/', ' ']) && !listed("--db* --database*", arg);
        if is_address || (is_word && names::is_outward(arg)) {
            self.unreadable(format_args!("{} is given {}", shown(program), shown(arg)));
        }
    }

    fn objection_to(&mut self, path: &str, state: &State) -> Option<String> {
        let (in_project, name) = (self.in_checkout(path), shown(self.in_checkout(path).unwrap_or(path)));
        let Some(relative) = in_project.or_else(|| self.in_scratch(path)).filter(|_| is_literal(path)) else {
            return Some(format!("no rule says what {name} does"));
        };
        if in_project.is_some() && names::is_local_script(relative) {
            return None;
        }
        if names::is_outward_program(relative) {
            return Some(format!("{name} is named for more than development work"));
        }
        let is_in_package = relative.split_once('/').is_some_and(|(top, _)| {
            !listed("scripts tools", top)
                && Path::new(&path[..path.len() - relative.len() + top.len()]).join("__init__.py").exists()
        });
        let is_there = Path::new(path).exists() || self.so_far.written.contains_key(path);
        match self.text_of(path) {
            Some(text) if is_shell(path, &text) => {
                self.nested(|this| this.shell(&text, &State::at(state.folders.clone()), &Value::Unknown));
                None
            }
            _ if in_project.is_some()
                && (listed(APPLICATION, relative) || is_in_package)
                && !relative.ends_with(".sh") =>
            {
                None
            }
            Some(text) => code::outward_part(&text).map(|part| format!("{name} holds {}", shown(part))),
            None if in_project.is_some() && listed(BUILT, relative) && !file_name(path).contains('.') => None,
            // Then it does nothing.
            None if in_project.is_none()
                && !is_there
                && listed(NOT_SHELL, path)
                && !self.findings.classes.contains_key(class::WRITE) =>
            {
                None
            }
            None => Some(format!("what {name} does cannot be read")),
        }
    }

    /// The file that `python -m MODULE` would run, if the module is the project's.
    pub(super) fn own_module(&self, module: &str, state: &State) -> Option<String> {
        let (folder, top) = (state.folders.first().filter(|_| state.folders.len() == 1)?, module.split('.').next()?);
        let exists = |path: String| Some(path).filter(|path| Path::new(path).exists());
        let base = [folder.clone(), format!("{folder}/src")].into_iter().find(|base| {
            let is_package = std::fs::read_dir(format!("{base}/{top}"))
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| entry.path().extension().is_some_and(|it| it == "py"));
            !top.is_empty() && (is_package || exists(format!("{base}/{top}.py")).is_some())
        })?;
        let path = format!("{base}/{}", module.replace('.', "/"));
        self.in_checkout(folder).map(|_| exists(format!("{path}/__main__.py")).unwrap_or(path + ".py"))
    }

    /// Whether `pyproject.toml` declares this command.
    fn is_declared_command(&self, program: &str, state: &State) -> bool {
        let declares = |folder: &String| {
            let manifest = saved::settings("pyproject.toml", &self.text_of(&format!("{folder}/pyproject.toml"))?)?;
            manifest["project"]["scripts"].get(program).or(manifest["tool"]["poetry"]["scripts"].get(program)).map(drop)
        };
        !names::is_outward(program)
            && state.folders.iter().all(|folder| self.in_checkout(folder).and_then(|_| declares(folder)).is_some())
    }
}

fn is_shell(path: &str, text: &str) -> bool {
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        _ if path.ends_with(".sh") => true,
        Some(interpreter) => interpreter.split_whitespace().any(|word| listed("sh bash zsh dash ksh", file_name(word))),
        None => !listed(NOT_SHELL, path),
    }
}

/// Whether a shell is told to run what the hook would read as another language, or the other way round.
pub fn is_misnamed(script: &str, is_run_by_shell: bool) -> bool {
    if is_run_by_shell { listed(NOT_SHELL, script) } else { script.ends_with(".sh") }
}
