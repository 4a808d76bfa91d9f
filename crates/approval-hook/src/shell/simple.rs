//! One simple command: its assignments, words and redirections.

use brush_parser::ast::{
    Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind as Kind,
    IoFileRedirectTarget as Target, IoRedirect, SimpleCommand,
};

use super::{Outcome, State, Value};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{UNKNOWN, shown},
    place::{Access, physical},
    program::Vouched,
};

/// What a process substitution becomes.
const PIPE: &str = "/dev/fd/63";

impl Classifier<'_> {
    pub(super) fn simple(&mut self, command: &SimpleCommand, state: &State, input: &Value) -> Outcome {
        let (mut words, mut input, mut assigned) = (Vec::new(), input.clone(), state.clone());
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::AssignmentWord(assignment, _) => {
                    let (name, value) = self.assignment(assignment, &assigned);
                    if command.word_or_name.is_some() {
                        self.export(&name, &value.items().join(" "), state);
                    }
                    self.assign(&name, value, &mut assigned);
                }
                item => self.item(item, state, &mut words, &mut input),
            }
        }
        let Some(name) = &command.word_or_name else { return Outcome::unchanged(&assigned, Value::Unknown) };
        words.extend(self.expand(&name.value, state));
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            match item {
                Item::AssignmentWord(_, word) if name.value == "export" => {
                    words.push(self.expand_whole(&word.value, state))
                }
                item => self.item(item, state, &mut words, &mut input),
            }
        }
        let outcome = self.run(&words, state, &input, Vouched::NOTHING);
        self.remember_text(command, &outcome.output, state);
        outcome
    }

    /// After `cat > FILE <<EOF`, a later command may run that text.
    fn remember_text(&mut self, command: &SimpleCommand, output: &Value, state: &State) {
        let mut files = command.suffix.iter().flat_map(|suffix| &suffix.0).filter_map(|item| match item {
            Item::IoRedirect(IoRedirect::File(descriptor, kind, target)) => Some((descriptor, kind, target)),
            _ => None,
        });
        if let (Some((None, Kind::Write, Target::Filename(word))), None, Value::Text(text)) =
            (files.next(), files.next(), output)
            && let [path] = &self.expand(&word.value, state)[..]
            && let [path] = &self.absolute(path, state)[..]
        {
            self.so_far.written.insert(physical(path), Some(text.clone()));
        }
    }

    fn item(&mut self, item: &Item, state: &State, words: &mut Vec<String>, input: &mut Value) {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => words.extend(self.expand(&word.value, state)),
            Item::IoRedirect(redirect) => {
                if let Some(redirected) = self.redirect(redirect, state) {
                    *input = redirected;
                }
            }
            Item::ProcessSubstitution(_, shell) => {
                self.list(&shell.list, state, &Value::Unknown);
                words.push(PIPE.into());
            }
        }
    }

    fn assignment(&mut self, assignment: &Assignment, state: &State) -> (String, Value) {
        let value = match &assignment.value {
            AssignmentValue::Scalar(word) => self.expand_value(&word.value, state),
            AssignmentValue::Array(elements) => {
                let words = elements.iter().flat_map(|(key, value)| key.iter().chain([value]));
                words.for_each(|word| drop(self.expand(&word.value, state)));
                Value::Unknown
            }
        };
        match &assignment.name {
            AssignmentName::VariableName(name) => {
                (name.clone(), if assignment.append { Value::Unknown } else { value })
            }
            AssignmentName::ArrayElementName(name, index) => {
                self.expand_document(index, state);
                (name.clone(), Value::Unknown)
            }
        }
    }

    /// Sets a shell variable. One that is already exported reaches programs without `export`.
    pub(super) fn assign(&mut self, name: &str, value: Value, state: &mut State) {
        self.steer(name, &value.items().join(" "));
        state.variables.insert(name.to_owned(), value);
    }

    /// Hands a variable to a program.
    pub(crate) fn export(&mut self, name: &str, value: &str, state: &State) {
        self.steer(name, value);
        self.so_far.is_live |= names::is_live(value);
        if names::is_outward_setting(name, value) {
            self.unreadable(format_args!("{} points at a live system", shown(&format!("{name}={value}"))));
        }
        if value.contains(['/', UNKNOWN]) && name != "PATH" {
            value
                .split(':')
                .filter(|_| !value.contains("://"))
                .for_each(|path| self.touch(Access::Mention, path, state));
            self.mention_url(value);
        }
    }

    fn steer(&mut self, name: &str, value: &str) {
        if name == "APPROVAL_HUMAN" {
            self.note(class::HUMAN_VERB, "APPROVAL_HUMAN claims to be a human");
        } else if names::is_steering(name, value) {
            self.unreadable(format_args!("the variable {} changes what programs run or reach", shown(name)));
        }
    }

    /// Returns the command's new standard input, if the redirection sets it.
    pub(super) fn redirect(&mut self, redirect: &IoRedirect, state: &State) -> Option<Value> {
        let (descriptor, text) = match redirect {
            IoRedirect::File(_, kind, target) => return self.redirect_file(kind, target, state),
            IoRedirect::OutputAndError(word, _) => {
                self.expand(&word.value, state).iter().for_each(|path| self.touch(Access::Write, path, state));
                return None;
            }
            IoRedirect::HereString(descriptor, word) => (descriptor, self.expand_whole(&word.value, state)),
            IoRedirect::HereDocument(descriptor, document) if document.requires_expansion => {
                (descriptor, self.expand_document(&document.doc.value.replace("\\\n", ""), state))
            }
            IoRedirect::HereDocument(descriptor, document) => (descriptor, document.doc.value.clone()),
        };
        (descriptor.unwrap_or(0) == 0).then_some(Value::Text(text))
    }

    fn redirect_file(&mut self, kind: &Kind, target: &Target, state: &State) -> Option<Value> {
        let reads = matches!(kind, Kind::Read | Kind::DuplicateInput);
        let mut content = Value::Unknown;
        match target {
            Target::Fd(_) => {}
            Target::ProcessSubstitution(_, shell) => content = self.list(&shell.list, state, &Value::Unknown).output,
            Target::Filename(word) | Target::Duplicate(word) => {
                let is_descriptor = |path: &str| {
                    matches!(target, Target::Duplicate(_))
                        && path.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
                };
                for path in self.expand(&word.value, state).iter().filter(|path| !is_descriptor(path)) {
                    self.touch(if reads { Access::Read } else { Access::Write }, path, state);
                }
            }
        }
        (reads || matches!(kind, Kind::ReadAndWrite)).then_some(content)
    }
}
