//! Lists, pipelines, conditions and loops. Every branch is walked, whether or not it could be taken.

use brush_parser::ast::{
    AndOr, AndOrList, ArithmeticCommand, Command, CompoundCommand, CompoundList, CompoundListItem, ExtendedTestExpr,
    ForClauseCommand, IfClauseCommand, Pipeline, RedirectList, SeparatorOperator, WhileOrUntilClauseCommand,
};

use super::{Outcome, State, Value, parse};
use crate::{
    classifier::Classifier,
    pattern::{UNKNOWN, is_literal, shown},
};

impl Classifier<'_> {
    pub(crate) fn shell(&mut self, source: &str, state: &State, input: &Value) -> Outcome {
        let gave_up = Outcome::unchanged(state, Value::Unknown);
        if !is_literal(source) || source.contains('\0') {
            self.unreadable(format_args!("the command {} is only known when it runs", shown(source)));
        }
        // zsh reads `>! file` as a write to that file, and bash as one to `!`. Either may run it.
        if source.contains(">!") || source.contains(">&!") {
            self.nested(|this| this.shell(&source.replace(">!", "> ").replace(">&!", "&> "), state, input));
        }
        match parse::program(source, self.deadline) {
            Ok(program) => {
                let items: Vec<_> = program.complete_commands.into_iter().flat_map(|list| list.0).collect();
                self.list(&CompoundList(items), state, input)
            }
            Err(reason) => {
                self.unreadable(reason);
                gave_up
            }
        }
    }

    pub(super) fn list(&mut self, list: &CompoundList, state: &State, input: &Value) -> Outcome {
        let mut last = Outcome::unchanged(state, Value::Unknown);
        for CompoundListItem(chain, separator) in &list.0 {
            let before = last.state();
            last = self.chain(chain, &before, input);
            if matches!(separator, SeparatorOperator::Async) {
                last = Outcome::unchanged(&before, Value::Unknown);
            }
        }
        if list.0.len() > 1 {
            last.output = Value::Unknown;
        }
        last
    }

    fn chain(&mut self, chain: &AndOrList, state: &State, input: &Value) -> Outcome {
        let mut so_far = self.pipeline(&chain.first, state, input);
        for link in &chain.additional {
            let Outcome { succeeded, failed, .. } = so_far;
            let output = Value::Unknown;
            so_far = match link {
                AndOr::And(pipeline) => {
                    let next = self.pipeline(pipeline, &succeeded, input);
                    Outcome { succeeded: next.succeeded, failed: next.failed.or(&failed), output }
                }
                AndOr::Or(pipeline) => match self.pipeline(pipeline, &failed, input) {
                    _ if is_exit(pipeline) => Outcome::unchanged(&succeeded, output),
                    next => Outcome { succeeded: next.succeeded.or(&succeeded), failed: next.failed, output },
                },
            };
        }
        so_far
    }

    fn pipeline(&mut self, pipeline: &Pipeline, state: &State, input: &Value) -> Outcome {
        let mut last = Outcome::unchanged(state, input.clone());
        for command in &pipeline.seq {
            let walked = self.nested(|this| this.command(command, state, &last.output));
            last = walked.unwrap_or_else(|| Outcome::unchanged(state, Value::Unknown));
        }
        // The last command of a pipeline runs in this shell under zsh, and in another under bash.
        if pipeline.seq.len() > 1 || pipeline.bang { last.or_unchanged(state) } else { last }
    }

    fn command(&mut self, command: &Command, state: &State, input: &Value) -> Outcome {
        match command {
            Command::Simple(simple) => self.simple(simple, state, input),
            Command::Compound(compound, redirects) => {
                let input = self.redirects(redirects.as_ref(), state, input);
                self.compound(compound, state, &input)
            }
            Command::Function(function) => {
                self.unreadable(format_args!("it defines the function {}", shown(&function.fname.value)));
                self.redirects(function.body.1.as_ref(), state, input);
                self.compound(&function.body.0, state, input).or_unchanged(state)
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects.as_ref(), state, input);
                self.condition(&test.expr, state);
                Outcome::unchanged(state, Value::Unknown)
            }
        }
    }

    fn redirects(&mut self, redirects: Option<&RedirectList>, state: &State, input: &Value) -> Value {
        let redirects = redirects.iter().flat_map(|list| &list.0);
        redirects.fold(input.clone(), |input, redirect| self.redirect(redirect, state).unwrap_or(input))
    }

    fn compound(&mut self, compound: &CompoundCommand, state: &State, input: &Value) -> Outcome {
        let after = match compound {
            CompoundCommand::BraceGroup(group) => return self.list(&group.list, state, input),
            CompoundCommand::Subshell(shell) => {
                return Outcome::unchanged(state, self.list(&shell.list, state, input).output);
            }
            CompoundCommand::IfClause(clause) => self.branches(clause, state, input),
            CompoundCommand::ForClause(clause) => self.for_each(clause, state, input),
            CompoundCommand::WhileClause(WhileOrUntilClauseCommand(test, body, _))
            | CompoundCommand::UntilClause(WhileOrUntilClauseCommand(test, body, _)) => {
                self.repeat(state, |this, state| {
                    let tested = this.list(test, state, input).state();
                    this.list(&body.list, &tested, input).state().or(&tested)
                })
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                let mut state = state.clone();
                for part in [&clause.initializer, &clause.condition, &clause.updater].into_iter().flatten() {
                    self.arithmetic(&part.value, &mut state);
                }
                self.repeat(&state, |this, state| this.list(&clause.body.list, state, input).state())
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand(&clause.value.value, state);
                clause.cases.iter().fold(state.clone(), |state, case| {
                    case.patterns.iter().for_each(|pattern| drop(self.expand(&pattern.value, &state)));
                    case.cmd.iter().fold(state, |state, list| self.list(list, &state, input).state().or(&state))
                })
            }
            CompoundCommand::Arithmetic(command) => self.double_parentheses(command, state, input),
            CompoundCommand::Coprocess(coprocess) => {
                self.nested(|this| this.command(&coprocess.body, state, &Value::Unknown));
                state.clone()
            }
        };
        Outcome::unchanged(&after, Value::Unknown)
    }

    fn branches(&mut self, clause: &IfClauseCommand, state: &State, input: &Value) -> State {
        let mut tested = self.list(&clause.condition, state, input);
        let mut after = self.list(&clause.then, &tested.succeeded, input).state();
        for branch in clause.elses.iter().flatten() {
            tested = match &branch.condition {
                Some(condition) => self.list(condition, &tested.failed, input),
                None => Outcome::unchanged(&tested.failed, Value::Unknown),
            };
            after = after.or(&self.list(&branch.body, &tested.succeeded, input).state());
        }
        after.or(&tested.failed)
    }

    fn for_each(&mut self, clause: &ForClauseCommand, state: &State, input: &Value) -> State {
        let values = match &clause.values {
            Some(words) => words.iter().flat_map(|word| self.expand(&word.value, state)).collect(),
            None => vec![UNKNOWN.into()],
        };
        self.repeat(state, |this, state| {
            let rounds = values.iter().cloned().chain(values.is_empty().then(|| UNKNOWN.into()));
            rounds.fold(state.clone(), |mut state, value| {
                this.assign(&clause.variable_name, Value::Paths(vec![value]), &mut state);
                this.list(&clause.body.list, &state, input).state().or(&state)
            })
        })
    }

    /// Walks a loop's body until nothing more is forgotten, so that the last walk stands for every round.
    fn repeat(&mut self, state: &State, mut body: impl FnMut(&mut Self, &State) -> State) -> State {
        let mut state = state.clone();
        loop {
            let mut next = body(self, &state).or(&state);
            if next.folders != state.folders {
                next = next.moved([UNKNOWN.into()]);
            }
            if next == state || !self.step() {
                return next;
            }
            state = next;
        }
    }

    /// The parser takes the two subshells of `( (a) )` for arithmetic. Only their length tells them apart.
    fn double_parentheses(&mut self, command: &ArithmeticCommand, state: &State, input: &Value) -> State {
        let text = &command.expr.value;
        let is_tight = command.loc.end.index.saturating_sub(command.loc.start.index) == text.chars().count() + 4;
        let mut state = state.clone();
        if !is_tight && !is_sum(text) {
            self.shell(text, &state, input);
        }
        self.arithmetic(text, &mut state);
        state
    }

    fn condition(&mut self, expression: &ExtendedTestExpr, state: &State) {
        let mut ahead = vec![expression];
        while let Some(expression) = ahead.pop() {
            match expression {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    ahead.extend([&**left, right])
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => ahead.push(inner),
                ExtendedTestExpr::UnaryTest(_, word) => drop(self.expand(&word.value, state)),
                ExtendedTestExpr::BinaryTest(_, left, right) => {
                    self.expand(&left.value, state);
                    self.expand(&right.value, state);
                }
            }
        }
    }
}

/// Whether text such as `i++` or `n > 3` could not be a command that does anything.
fn is_sum(text: &str) -> bool {
    let is_operand = |word: &str| word.len() < 2 || word.bytes().all(|byte| byte.is_ascii_digit());
    let mut words = text.split(|c: char| c.is_whitespace() || "+-=<>!".contains(c));
    words.all(is_operand) && !text.contains(['/', '.', '~', '*', '$'])
}

fn is_exit(pipeline: &Pipeline) -> bool {
    let [Command::Simple(command)] = &pipeline.seq[..] else { return false };
    let is_plain = command.prefix.is_none()
        && command.suffix.as_ref().is_none_or(|suffix| suffix.to_string().parse::<u8>().is_ok());
    is_plain && command.word_or_name.as_ref().is_some_and(|name| name.value == "exit")
}
