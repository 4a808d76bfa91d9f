//! What an argument does, by its role.

use std::{fs::File, io::Read, path::Path};

use super::{
    code,
    scan::{Item, Scan},
    table::{Language, Rest, Role},
};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{REVISION, UNKNOWN, is_literal, like, listed, shown},
    place::{Access, file_name},
    shell::{Outcome, State, Value, is_name},
};

const MAX_PATCH_BYTES: u64 = 16 << 20;

impl Classifier<'_> {
    /// `is_vouched` says that an operator's rule names this argument, which then needs no other reason to be there.
    pub(super) fn item_of(
        &mut self,
        program: &str,
        scan: &Scan,
        item: &Item,
        state: &State,
        input: &Value,
        is_vouched: bool,
    ) {
        let value = item.value.as_str();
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
            Role::Check { when: true, class, .. } if value.contains(UNKNOWN) => {
                raise(if class::is_denied(class) { class::UNKNOWN } else { class });
            }
            Role::Url if !is_loopback(value) || names::is_outward(value) => raise(class::NETWORK),
            Role::Refspec => pushes(value).for_each(raise),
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
        match code::files_read(language, text) {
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

    pub(crate) fn mention_url(&mut self, value: &str) {
        if value.contains("://") && !is_loopback(value) {
            self.note(class::NETWORK, format_args!("it is pointed at {}", shown(value)));
        }
    }

    fn destination(&mut self, scan: &Scan, folder: &str, state: &State) {
        self.touch(Access::Write, folder, state);
        for source in scan.operands.iter().filter(|item| item.role != Role::Into) {
            let is_contents = listed(". .. */. */..", source.value.trim_end_matches('/'));
            let is_workspace = |path: &String| crate::place::physical(path) == self.root;
            if is_contents && self.absolute(folder, state).iter().any(is_workspace) {
                self.note(class::POLICY_EDIT, format_args!("{} may hold protected files", shown(&source.value)));
            } else {
                let name = if is_contents { "" } else { file_name(&source.value) };
                self.touch(Access::Tree, &format!("{folder}/{name}"), state);
            }
        }
    }

    fn task(&mut self, program: &str, name: &str, state: &State) {
        match name.split_once('=') {
            Some((variable, value)) if is_name(variable) && !value.contains(['$', ';', '`', '|', '&', '>']) => {
                self.export(variable, value, state);
            }
            // The number after `make -j`.
            None if name.bytes().all(|byte| byte.is_ascii_digit()) => {}
            None if is_literal(name) && names::is_local_task(name) => {}
            _ => self.unreadable(format_args!("what {} does in {} is up to the project", shown(name), shown(program))),
        }
    }

    pub(super) fn rest(
        &mut self,
        rest: Rest,
        mut argv: Vec<String>,
        scan: &Scan,
        state: &State,
        input: &Value,
        vouched: usize,
    ) -> Outcome {
        let is_tool = listed(names::DEV_PACKAGES, &argv[0]);
        match rest {
            Rest::Line => return self.shell(&argv.join(" "), state, input),
            Rest::PerInput => return self.per_input(&argv, scan, state, input),
            Rest::Script if argv[0] == "-" => {
                self.standard_input(&scan.words[0], scan.row.input.unwrap_or(Role::Text), state, input);
                argv.clear();
            }
            Rest::Script if !argv[0].contains('/') => argv[0].insert_str(0, "./"),
            Rest::Command if scan.row.is("scripts") && like("*.py", &argv[0]) && !argv[0].contains('/') => {
                argv[0].insert_str(0, "./")
            }
            Rest::Package if !is_tool && vouched == 0 => {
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
        self.run(&argv[count..], state, input, vouched.saturating_sub(count))
    }

    fn package_script(&mut self, program: &str, argv: &[String], state: &State, vouched: usize) {
        if vouched == 0 {
            self.note(class::RUN, format_args!("{} with {}", shown(program), shown(&argv[0])));
            self.task(program, &argv[0], state);
            self.refuse_live_flags(argv);
        }
        self.touch(Access::Mention, ".", state);
        for (n, arg) in argv.iter().enumerate().skip(1) {
            if n >= vouched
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
            None => drop(self.run(&[argv, &items].concat(), state, &Value::Unknown, 0)),
        }
        Outcome::unchanged(state, Value::Unknown)
    }

    pub(super) fn run_for_each(&mut self, argv: &[String], marker: &str, items: &[String], state: &State) {
        let unknown = Value::Unknown.items();
        let size = |item: &String| argv.iter().map(|arg| arg.matches(marker).count()).sum::<usize>() * item.len();
        let is_followable = !items.is_empty() && items.iter().map(size).sum::<usize>() < 1 << 20;
        for item in if is_followable { items } else { &unknown } {
            let argv: Vec<_> = argv.iter().map(|arg| arg.replace(marker, item)).collect();
            self.run(&argv, state, &Value::Unknown, 0);
        }
    }

    fn patch_file(&mut self, path: &str, state: &State) {
        for path in self.absolute(path, state) {
            let mut text = String::new();
            let file = Path::new(&path).is_file().then(|| File::open(&path).ok()).flatten();
            match file.and_then(|file| file.take(MAX_PATCH_BYTES).read_to_string(&mut text).ok()) {
                Some(bytes) if (bytes as u64) < MAX_PATCH_BYTES => self.unified_diff(&text, state),
                _ => self.unreadable(format_args!("the patch {} cannot be read", shown(&path))),
            }
            self.findings.scripts.insert(path);
        }
    }

    /// The files that a patch in Codex's format changes. A name is the whole rest of its line.
    pub(crate) fn codex_patch(&mut self, text: &str, state: &State) {
        const HEADERS: [(&str, Access); 4] = [
            ("*** Add File:", Access::Write),
            ("*** Update File:", Access::Write),
            ("*** Move to:", Access::Write),
            ("*** Delete File:", Access::Delete),
        ];
        let mut found = false;
        for line in text.lines().map(str::trim) {
            for (access, path) in
                HEADERS.iter().filter_map(|(start, access)| Some((*access, line.strip_prefix(start)?.trim())))
            {
                found = true;
                self.touch(access, if path == "-" { "./-" } else { path }, state);
            }
        }
        if !found || !text.trim_start().starts_with("*** Begin Patch") {
            self.unified_diff(text, state);
        }
    }

    /// The files that a unified diff may change. Programs differ in what they take for a header, so each likely one counts.
    fn unified_diff(&mut self, text: &str, state: &State) {
        const HEADERS: [&str; 6] = ["+++ ", "Index: ", "rename from ", "rename to ", "copy to ", "diff --git "];
        let (mut found, mut lines) = (false, text.lines().map(str::trim).peekable());
        while let Some(line) = lines.next() {
            let next = lines.peek().copied().unwrap_or_default();
            if line.starts_with("********") && next.starts_with("*** ") {
                self.unreadable("the patch is a context diff");
            }
            // A file that is deleted is named only here.
            let old = line.strip_prefix("--- ").filter(|path| path.starts_with("a/") || next.starts_with("+++ "));
            let Some(path) = old.or_else(|| HEADERS.iter().find_map(|start| line.strip_prefix(start))) else {
                continue;
            };
            found = true;
            let path = if line.starts_with("diff") { path.rsplit(' ').next() } else { path.split('\t').next() };
            let path = path.unwrap_or_default().trim();
            if path.starts_with('"') {
                self.unreadable(format_args!("the patch quotes the name {}", shown(path)));
            }
            self.touch(Access::Write, path, state);
            // `patch -p1` and `git apply` drop the first folder.
            if let Some((_, below)) = path.split_once('/').filter(|_| !path.starts_with('/')) {
                self.touch(Access::Write, below, state);
            }
        }
        if !found {
            self.unreadable("the patch names no file");
        }
    }
}

/// What a refspec adds to a push. One that may mean the main branch counts as that.
fn pushes(refspec: &str) -> impl Iterator<Item = &'static str> {
    let target = refspec.rsplit(':').next().unwrap_or(refspec).trim_start_matches('+');
    let target = target.trim_start_matches("refs/").trim_start_matches("heads/");
    let rewrites = refspec.starts_with(['+', ':']) || !is_literal(refspec);
    let is_open = target.contains('*') || target.contains(REVISION) || !is_literal(refspec);
    let is_main = is_open || listed("main master trunk HEAD @ tags/*", target);
    rewrites.then_some("vcs.history.rewrite").into_iter().chain(is_main.then_some("vcs.push.main"))
}

fn is_like_a_file(name: &str) -> bool {
    let extension = file_name(name).rsplit_once('.').map(|(_, extension)| extension);
    !is_literal(name)
        || name.contains(['*', ':'])
        || name.ends_with('/')
        || extension.is_some_and(|extension| extension != "x" && !extension.starts_with(|c: char| c.is_ascii_digit()))
}

fn is_loopback(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(scheme, rest)| if scheme.ends_with("file") { "" } else { rest });
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let host = authority.rsplit_once('@').filter(|_| !url.starts_with("http")).map_or(authority, |(_, host)| host);
    let is_port =
        |rest: &str| rest.is_empty() || rest.strip_prefix(':').is_some_and(|port| port.parse::<u16>().is_ok());
    url.starts_with("sqlite:")
        || ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"]
            .iter()
            .any(|name| host.strip_prefix(name).is_some_and(is_port))
}
