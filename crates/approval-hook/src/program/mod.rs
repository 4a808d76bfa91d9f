//! Classifying one run of a program, by the table of rules and the operator's own.

mod code;
mod copy;
mod find;
mod git;
mod operator;
mod output;
mod own_code;
mod patch;
mod request;
mod roles;
mod scan;
mod table;
mod task;

pub(crate) use self::{operator::Vouched, request::is_loopback};
use self::{scan::Scan, table::Role};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{is_literal, listed, shown},
    place::{Access, below, file_name, lexical},
    shell::{Outcome, State, Value},
};

impl Classifier<'_> {
    pub(crate) fn run(&mut self, argv: &[String], state: &State, input: &Value, vouched: Vouched) -> Outcome {
        let unexplained = self.unexplained;
        let outcome = self.nested(|this| this.run_program(argv.first()?, argv, state, input, vouched));
        if self.unexplained > unexplained && !argv.is_empty() {
            self.propose_rule(argv, state);
            self.unexplained = unexplained;
        }
        outcome.flatten().unwrap_or_else(|| Outcome::unchanged(state, Value::Unknown))
    }

    fn run_program(
        &mut self,
        spelt: &str,
        argv: &[String],
        state: &State,
        input: &Value,
        vouched: Vouched,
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
        let scan = scan::scan(&name, argv, &table::entries(&name));
        let vouched = vouched.and(self.operators_rule(argv, is_genuine.then_some(&name), scan.as_ref(), state));
        if !is_genuine || scan.is_none() {
            self.stranger(argv, state, vouched);
        }
        let scan = scan?;
        if scan.row.is("find") {
            return Some(Outcome::unchanged(state, self.find(&argv[1..], state)));
        }
        // An operator's `git commit` also covers `git -C sub commit`, but lifts nothing from it.
        self.operators_rule(&[&scan.words, &argv[scan.after_words..]].concat(), Some(&name), None, state);
        Some(self.described(scan, argv, state, input, vouched))
    }

    /// Whether a program is the one that the table describes under its name.
    fn is_genuine(&self, spelt: &str, name: &str, state: &State) -> bool {
        let is_trusted = |path: &String| {
            let path = lexical(path);
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            let is_ours = self.in_checkout(&path).is_some();
            let is_users = self.home.as_ref().is_some_and(|home| below(&path, home).is_some());
            let is_system = names::PROGRAM_FOLDERS.split_ascii_whitespace().any(|system| system == folder);
            is_system
                || ((is_ours || is_users) && listed(names::PROGRAM_FOLDERS, folder))
                || (is_ours && listed(names::PROJECT_LAUNCHERS, name))
        };
        !spelt.contains('/') || self.absolute(spelt, state).iter().all(is_trusted)
    }

    fn refuse_live_flags(&mut self, argv: &[String]) {
        if names::has_live_flag(argv) {
            self.unreadable(format_args!("{} points at a live system", shown(&argv.join(" "))));
        }
    }

    fn described(
        &mut self,
        mut scan: Scan,
        argv: &[String],
        state: &State,
        input: &Value,
        vouched: Vouched,
    ) -> Outcome {
        let name = scan.words.join(" ");
        let mut inside = state.clone();
        for item in scan.flags.iter().chain(&scan.operands).filter(|item| item.role == Role::Folder) {
            inside = inside.moved(self.absolute(&item.value, &inside));
        }
        let too_few = scan.row.too_few.filter(|(count, _)| scan.operands.len() < *count && scan.rest.is_none());
        for class in scan.row.class.into_iter().chain(too_few.map(|(_, class)| class)) {
            if class == class::UNKNOWN && vouched.is_nothing() {
                self.unreadable(format_args!("no rule lets {} pass", shown(&argv.join(" "))));
            } else if vouched.is_nothing() || class::is_denied(class) {
                self.note(class, shown(&argv.join(" ")));
            }
            if class == class::RUN && vouched.is_nothing() {
                self.refuse_live_flags(argv);
            }
            if class::works_in_place(class) {
                self.touch(Access::Mention, ".", &inside);
            }
        }
        for item in scan.flags.iter().chain(&scan.operands) {
            self.item_of(&name, &scan, item, &inside, input, vouched);
        }
        if scan.words[0] == "git" {
            self.git(&scan, &inside, vouched);
        }
        if scan.row.is("migrates") && vouched.is_nothing() {
            self.migrates(&inside);
        }
        if let Some((rest, at, command)) = scan.rest.take() {
            let outcome = self.rest(rest, command, &scan, &inside, input, vouched.from(at));
            return if scan.row.is("inline") {
                outcome.or_unchanged(state)
            } else {
                Outcome::unchanged(state, outcome.output)
            };
        }
        if let Some(role) = scan.row.input.filter(|_| scan.operands.is_empty() && vouched.is_nothing()) {
            self.standard_input(&name, role, &inside, input);
        }
        Outcome::unchanged(state, self.output(&scan, argv, &inside, input))
    }
}
