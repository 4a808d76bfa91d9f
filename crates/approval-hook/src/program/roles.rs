//! What an argument does, by its role.

use std::path::Path;

use super::{
    Vouched, code, own_code,
    request::is_for_development,
    scan::{Item, Scan},
    table::{self, Language, Rest, Role},
};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{DEEP, UNKNOWN, globs, is_literal, like, listed, shown},
    place::{Access, file_name, physical},
    shell::{Outcome, State, Value},
};

impl Classifier<'_> {
    pub(super) fn item_of(
        &mut self,
        program: &str,
        scan: &Scan,
        item: &Item,
        state: &State,
        input: &Value,
        vouched: Vouched,
    ) {
        let (value, is_vouched) = (item.value.as_str(), vouched.has(item.at));
        let pushes = (item.role == Role::Refspec).then(|| self.pushes(value, state));
        let is_foreign = matches!(item.role, Role::Declared | Role::Program)
            && !self.is_in_project(value.split('[').next().unwrap_or(value), state);
        let is_new = item.role == Role::Declared
            && self.absolute(value, state).iter().any(|path| self.so_far.written.contains_key(&physical(path)));
        let mut raise = |class: &str| {
            if !is_vouched || class::is_denied(class) {
                self.note(class, format_args!("{} with {}", shown(program), shown(value)));
            }
        };
        match item.role {
            Role::Raise(class) => raise(class),
            Role::Check { list, when, class } if list.split(';').any(|pattern| like(pattern, value)) == when => {
                raise(class)
            }
            // What is not known now may turn out to be anything, but that is no ground for a denial.
            Role::Check { list, when: true, class } if list.split(';').any(|pattern| may_become(value, pattern)) => {
                raise(if class::is_denied(class) { class::UNKNOWN } else { class });
            }
            Role::Url if !is_for_development(value) => raise(class::NETWORK),
            Role::Method if listed("GET HEAD OPTIONS", value) => {}
            Role::Method if !listed("POST PUT PATCH", value) => raise(class::NETWORK),
            Role::Method if is_vouched => {}
            Role::Method => self.sends("", scan, state, vouched),
            Role::Body => self.sends(value, scan, state, vouched),
            Role::Refspec => pushes.into_iter().flatten().for_each(raise),
            Role::Template if prints_settings(value) => raise(class::SECRET),
            Role::Image if !is_own_image(value) => raise(class::UNKNOWN),
            Role::Declared if is_foreign || is_new || value.contains(':') => raise(class::DEPS_ADD),
            Role::Program if is_foreign || value.contains('@') || names::is_outward_program(value) => {
                raise(class::UNKNOWN)
            }
            Role::Argument => {
                if !is_vouched {
                    self.refuse_outward_argument(program, value);
                }
                self.mention(value, state);
            }
            Role::Setting => match value.split_once('=') {
                Some((name, value)) => self.export(name, value, state),
                None => self.item_of(
                    program,
                    scan,
                    &Item { role: Role::Variable, value: value.into(), ..*item },
                    state,
                    input,
                    vouched,
                ),
            },
            Role::Mount => self.touch(Access::Mention, value.split(':').next().unwrap_or(value), state),
            Role::Glob => self.searches(".", value, state),
            Role::Task if !is_vouched => self.task(program, value, state),
            Role::Branch => {
                let is_first = scan.operands.first().is_some_and(|first| first.at == item.at);
                let exists = || self.absolute(value, state).iter().any(|path| Path::new(path).exists());
                if !is_first || is_like_a_file(value) || exists() {
                    self.note(class::DATA_DELETE, format_args!("{} overwrites {}", shown(program), shown(value)));
                    self.touch(Access::Write, value, state);
                }
            }
            Role::Variable if !is_literal(value) || self.is_secret_variable(value) => {
                self.note(class::SECRET, format_args!("the variable {} may hold a credential", shown(value)));
            }
            Role::File(Access::Mention) => self.mention(value, state),
            Role::File(access) => self.touch(access, value, state),
            Role::Into => self.destination(scan, value, state),
            Role::Object => self.touch(Access::Read, value.split_once(':').map_or(value, |(_, path)| path), state),
            Role::Patch if value == "-" => self.standard_input(program, Role::Patch, state, input),
            Role::Patch => self.patch_file(value, state),
            Role::Code(Language::Shell) => drop(self.shell(value, &State::at(state.folders.clone()), input)),
            Role::Code(language) => self.code(language, value, state),
            _ => {}
        }
    }

    pub(super) fn standard_input(&mut self, program: &str, role: Role, state: &State, input: &Value) {
        match (role, input) {
            (Role::Patch, Value::Text(text)) if program == "apply_patch" => self.codex_patch(text, state),
            (Role::Patch, Value::Text(text)) => self.unified_diff(text, state),
            (Role::Code(Language::Shell), Value::Text(text)) => {
                self.shell(text, &State::at(state.folders.clone()), &Value::Unknown);
            }
            (Role::Code(language), Value::Text(text)) => self.code(language, text, state),
            _ => self.unreadable(format_args!("{} acts on input that is only known when it runs", shown(program))),
        }
    }

    fn code(&mut self, language: Language, text: &str, state: &State) {
        match code::files_read(language, text, &|module| self.own_module(module, state).is_some()) {
            Some(files) => files.iter().for_each(|file| self.touch(Access::Read, file, state)),
            None => self.unreadable(format_args!("the program {} may write, run or reveal something", shown(text))),
        }
    }

    /// An argument of a program that may read it, write it or connect to it.
    pub(super) fn mention(&mut self, value: &str, state: &State) {
        if value.contains("://") {
            return self.mention_url(value);
        }
        self.touch(Access::Mention, value, state);
        for path in value.split(['=', ':', ',']).skip(1).filter(|part| part.starts_with(['/', '.', '~'])) {
            self.touch(Access::Mention, path, state);
        }
    }

    /// A search of `folder` that a filter such as `*.{js,ts}` narrows.
    pub(crate) fn searches(&mut self, folder: &str, filter: &str, state: &State) {
        match globs(filter) {
            Some(all) => all.iter().for_each(|names| {
                let is_elsewhere = names.starts_with(['/', '~']) || names.starts_with("../");
                self.touch(
                    Access::Read,
                    &if is_elsewhere { names.clone() } else { format!("{folder}/{DEEP}/{names}") },
                    state,
                );
            }),
            None => self.unreadable(format_args!("{} makes too many patterns", shown(filter))),
        }
    }

    fn is_in_project(&self, path: &str, state: &State) -> bool {
        self.absolute(path, state).iter().all(|path| self.in_checkout(&physical(path)).is_some())
    }

    pub(super) fn rest(
        &mut self,
        rest: Rest,
        mut argv: Vec<String>,
        scan: &Scan,
        state: &State,
        input: &Value,
        vouched: Vouched,
    ) -> Outcome {
        let is_tool = listed(names::DEV_PACKAGES, &argv[0]);
        match rest {
            Rest::Line => return self.shell(&argv.join(" "), state, input),
            Rest::PerInput => return self.per_input(&argv, scan, state, input),
            Rest::Script if argv[0] == "-" => {
                self.standard_input(&scan.words[0], scan.row.input.unwrap_or(Role::Text), state, input);
                argv.clear();
            }
            Rest::Script if own_code::is_misnamed(&argv[0], scan.row.input == Some(Role::Code(Language::Shell))) => {
                self.unreadable(format_args!("{} is not in the language that its name says", shown(&argv[0])));
            }
            Rest::Script if !argv[0].contains('/') => argv[0].insert_str(0, "./"),
            Rest::Module if table::entries(&argv[0]).is_empty() => {
                self.own_module(&argv[0], state).inspect(|path| argv[0].clone_from(path));
            }
            Rest::Command if scan.row.is("scripts") && like("*.py", &argv[0]) && !argv[0].contains('/') => {
                argv[0].insert_str(0, "./")
            }
            Rest::Package if !is_tool && vouched.is_nothing() => {
                self.note(class::DEPS_ADD, format_args!("{} is downloaded if it is missing", shown(&argv[0])));
            }
            Rest::PackageScript if !is_tool => {
                self.package_script(&scan.words.join(" "), &argv, state, vouched);
                argv.clear();
            }
            _ => {}
        }
        let settings = argv.iter().map_while(|arg| arg.split_once('=').filter(|_| scan.row.is("assignments")));
        let count = settings.map(|(name, value)| self.export(name, value, state)).count();
        if let Some((_, class)) = scan.row.too_few.filter(|_| count > 0 && count == argv.len()) {
            self.note(class, shown(&scan.words[0]));
        }
        self.run(&argv[count..], state, input, vouched.from(count))
    }

    fn package_script(&mut self, program: &str, argv: &[String], state: &State, vouched: Vouched) {
        if vouched.is_nothing() {
            self.note(class::RUN, format_args!("{} with {}", shown(program), shown(&argv[0])));
            self.task(program, &argv[0], state);
            self.refuse_live_flags(argv);
        }
        self.touch(Access::Mention, ".", state);
        for (n, arg) in argv.iter().enumerate().skip(1) {
            if !vouched.has(n)
                && arg.starts_with('-')
                && (names::is_outward(arg) || listed("--script-shell* --node-options*", arg))
            {
                self.unreadable(format_args!("{} is given {}", shown(&argv[0]), shown(arg)));
            }
            self.mention(arg, state);
        }
    }

    /// `xargs`: the input goes where its `-I` says, or else at the end.
    fn per_input(&mut self, argv: &[String], scan: &Scan, state: &State, input: &Value) -> Outcome {
        let is_split_otherwise = scan.row.prints == Some("unknown");
        let items = if is_split_otherwise { Value::Unknown.items() } else { input.items() };
        match scan.flags.iter().rfind(|item| item.role == Role::List) {
            Some(marker) if !matches!(input, Value::Text(text) if text.trim().contains(' ')) => {
                self.run_for_each(argv, &marker.value, &items, state);
            }
            Some(marker) => self.run_for_each(argv, &marker.value, &Value::Unknown.items(), state),
            None => drop(self.run(&[argv, &items].concat(), state, &Value::Unknown, Vouched::NOTHING)),
        }
        Outcome::unchanged(state, Value::Unknown)
    }

    pub(super) fn run_for_each(&mut self, argv: &[String], marker: &str, items: &[String], state: &State) {
        let unknown = Value::Unknown.items();
        let size = |item: &String| argv.iter().map(|arg| arg.matches(marker).count()).sum::<usize>() * item.len();
        let is_followable = !items.is_empty() && items.iter().map(size).sum::<usize>() < 1 << 20;
        for item in if is_followable { items } else { &unknown } {
            let argv: Vec<_> = argv.iter().map(|arg| arg.replace(marker, item)).collect();
            self.run(&argv, state, &Value::Unknown, Vouched::NOTHING);
        }
    }
}

fn is_like_a_file(name: &str) -> bool {
    let extension = file_name(name).rsplit_once('.').map(|(_, extension)| extension);
    !is_literal(name)
        || name.contains(['*', ':'])
        || name.ends_with('/')
        || extension.is_some_and(|extension| extension != "x" && !extension.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether a template of `docker inspect` may print the environment or the command, where secrets are passed.
fn prints_settings(template: &str) -> bool {
    let mut fields = template.split(|c: char| !c.is_ascii_alphanumeric() && !".$".contains(c));
    !template.contains("{{")
        || fields.any(|field| listed(". $ *.Config *.ContainerConfig *Spec *Env* *Args* *Cmd* *Command*", field))
}

fn is_own_image(image: &str) -> bool {
    let name = image.split(':').next().unwrap_or(image);
    is_literal(image) && !image.contains(['/', '@']) && !listed(names::OFFICIAL_IMAGES, name) && !names::is_grave(image)
}

/// Whether text with an unknown part may turn out to match `pattern`, as far as its beginning tells.
fn may_become(text: &str, pattern: &str) -> bool {
    let start = pattern.split('*').next().unwrap_or_default();
    text.split_once(UNKNOWN).is_some_and(|(known, _)| known.starts_with(start) || start.starts_with(known))
}
