//! Classifying one run of a program, by the table of rules and the operator's own.

mod code;
mod find;
mod output;
mod roles;
mod scan;
mod table;

use self::{scan::Scan, table::Role};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{is_literal, like, listed, shown},
    place::{Access, below, file_name, lexical, physical},
    shell::{Outcome, State, Value},
};

impl Classifier<'_> {
    /// An operator's rule has already named the first `vouched` words.
    pub(crate) fn run(&mut self, argv: &[String], state: &State, input: &Value, vouched: usize) -> Outcome {
        let outcome = self.nested(|this| this.run_program(argv.first()?, argv, state, input, vouched));
        outcome.flatten().unwrap_or_else(|| Outcome::unchanged(state, Value::Unknown))
    }

    fn run_program(
        &mut self,
        spelt: &str,
        argv: &[String],
        state: &State,
        input: &Value,
        vouched: usize,
    ) -> Option<Outcome> {
        if !is_literal(spelt) {
            self.unreadable(format_args!("the program {} is only known when it runs", shown(spelt)));
            return None;
        }
        if let Some(outcome) = self.builtin(spelt, &argv[1..], state, input) {
            return Some(outcome);
        }
        let name = file_name(spelt).to_ascii_lowercase();
        let is_genuine = self.is_genuine(spelt, &name, state);
        let vouched = vouched.max(self.operators_rule(argv, is_genuine.then_some(&name), state));
        let scan = scan::scan(&name, argv, &table::entries(&name));
        if !is_genuine || scan.is_none() {
            self.stranger(argv, state, vouched);
        }
        let scan = scan?;
        if scan.row.is("find") {
            return Some(Outcome::unchanged(state, self.find(&argv[1..], state)));
        }
        // An operator's `git commit` also covers `git -C sub commit`, but lifts nothing from it.
        self.operators_rule(&[&scan.words, &argv[scan.after_words..]].concat(), Some(&name), state);
        Some(self.described(scan, argv, state, input, vouched))
    }

    /// Whether a program is the one that the table describes under its name.
    fn is_genuine(&self, spelt: &str, name: &str, state: &State) -> bool {
        let is_trusted = |path: &String| {
            let path = lexical(path);
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let is_ours = below(&path, &self.root).is_some();
            let is_users = self.home.as_ref().is_some_and(|home| below(&path, home).is_some());
            let is_system = names::PROGRAM_FOLDERS.split_ascii_whitespace().any(|system| system == folder);
            is_system
                || ((is_ours || is_users) && listed(names::PROGRAM_FOLDERS, folder))
                || (is_ours && listed(names::PROJECT_LAUNCHERS, name))
        };
        !spelt.contains('/') || self.absolute(spelt, state).iter().all(is_trusted)
    }

    /// Gives the class of the operator's longest matching rules, and returns how many words they cover.
    fn operators_rule(&mut self, argv: &[String], name: Option<&String>, state: &State) -> usize {
        let covers = |pattern: &str| {
            let mut words = pattern.split(' ');
            let program = words.next()?;
            let is_program = if program.contains('/') {
                let meant = self.absolute(program, &State::at([self.root.clone()]));
                let is_meant = |path: &String| meant.iter().any(|meant| lexical(meant) == lexical(path));
                argv[0].contains('/') && self.absolute(&argv[0], state).iter().all(is_meant)
            } else {
                name.is_some_and(|name| name.eq_ignore_ascii_case(program))
            };
            let mut args = argv[1..].iter();
            let is_match = words.all(|word| args.next().is_some_and(|arg| is_literal(arg) && like(word, arg)));
            (is_program && is_match).then(|| argv.len() - args.len())
        };
        let rules = self.policy.hook_rules().commands.iter();
        let matching: Vec<_> = rules.filter_map(|rule| Some((covers(&rule.0)?, rule))).collect();
        let longest = matching.iter().map(|(covered, _)| *covered).max().unwrap_or(0);
        for (_, (pattern, class)) in matching.into_iter().filter(|(covered, _)| *covered == longest) {
            self.note(class.as_str(), format_args!("the policy's rule for {}", shown(pattern)));
        }
        longest
    }

    /// A script, or a program that the table does not describe. It may do anything with the paths that it is given.
    fn stranger(&mut self, argv: &[String], state: &State, vouched: usize) {
        let (program, args) = (&argv[0], &argv[1..]);
        let paths = if program.contains('/') { self.absolute(program, state) } else { Vec::new() };
        let paths: Vec<_> = paths.iter().map(|path| physical(path)).collect();
        let is_local = |path: &String| below(path, &self.root).is_some_and(names::is_local_script);
        let is_built =
            |path: &String| below(path, &self.root).is_some_and(|path| listed("target/* build/* bin/*", path));
        let asks_usage = args == ["--help"] && !paths.is_empty() && paths.iter().all(is_built);
        let is_step = !paths.is_empty() && paths.iter().all(is_local) && !args.iter().any(|arg| names::is_outward(arg));
        let is_query = asks_usage || (args == ["--version"] && paths.iter().all(is_built));
        self.findings.scripts.extend(paths);
        match vouched {
            0 if is_query => self.note(class::RUN, format_args!("it asks {} about itself", shown(program))),
            0 if is_step => {
                self.note(class::RUN, format_args!("{} is named as a test or a build step", shown(program)))
            }
            // Nothing says that it writes its arguments, so they are no ground for a denial.
            0 => return self.unreadable(format_args!("no rule says what {} does", shown(program))),
            _ => {}
        }
        args.iter().for_each(|arg| self.mention(arg, state));
    }

    fn refuse_live_flags(&mut self, argv: &[String]) {
        if names::has_live_flag(argv) {
            self.unreadable(format_args!("{} points at a live system", shown(&argv.join(" "))));
        }
    }

    fn described(&mut self, mut scan: Scan, argv: &[String], state: &State, input: &Value, vouched: usize) -> Outcome {
        let name = scan.words.join(" ");
        let mut inside = state.clone();
        for item in scan.flags.iter().chain(&scan.operands).filter(|item| item.role == Role::Folder) {
            inside = inside.moved(self.absolute(&item.value, &inside));
        }
        let too_few = scan.row.too_few.filter(|(count, _)| scan.operands.len() < *count && scan.rest.is_none());
        for class in scan.row.class.into_iter().chain(too_few.map(|(_, class)| class)) {
            if class == class::UNKNOWN && vouched == 0 {
                self.unreadable(format_args!("no rule lets {} pass", shown(&argv.join(" "))));
            } else if vouched == 0 || class::is_denied(class) {
                self.note(class, shown(&argv.join(" ")));
            }
            if class == class::RUN && vouched == 0 {
                self.refuse_live_flags(argv);
            }
            if class::works_in_place(class) {
                self.touch(Access::Mention, ".", &inside);
            }
        }
        for item in scan.flags.iter().chain(&scan.operands) {
            self.item_of(&name, &scan, item, &inside, input, item.at < vouched);
        }
        if let Some((rest, at, command)) = scan.rest.take() {
            let outcome = self.rest(rest, command, &scan, &inside, input, vouched.saturating_sub(at));
            return if scan.row.is("inline") {
                outcome.or_unchanged(state)
            } else {
                Outcome::unchanged(state, outcome.output)
            };
        }
        if let Some(role) = scan.row.input.filter(|_| scan.operands.is_empty() && vouched == 0) {
            self.standard_input(&name, role, &inside, input);
        }
        Outcome::unchanged(state, self.output(&scan, argv, &inside, input))
    }
}
