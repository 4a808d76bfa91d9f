//! An operator's own rules for commands, under the policy's `hook` key.

use super::{scan::Scan, table::Role};
use crate::{
    classifier::Classifier,
    pattern::{is_literal, like, shown},
    place::{below, lexical},
    shell::State,
};

/// A longer word may be a token, which has no place in a policy.
const LONGEST_WORD: usize = 20;

/// The words of a command that an operator's rule names, and that need no other reason to be there.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Vouched {
    places: u128,
    /// Whether the rule's class is more than a read.
    pub may_write: bool,
}

impl Vouched {
    pub const NOTHING: Self = Self { places: 0, may_write: false };

    pub fn is_nothing(self) -> bool {
        self.places == 0
    }

    pub fn has(self, at: usize) -> bool {
        self.from(at).places & 1 == 1
    }

    /// As the command that starts at this place sees it.
    pub fn from(self, at: usize) -> Self {
        Self { places: self.places.unbounded_shr(at.try_into().unwrap_or(u32::MAX)), ..self }
    }

    pub fn and(self, other: Self) -> Self {
        Self { places: self.places | other.places, may_write: self.may_write || other.may_write }
    }
}

impl Classifier<'_> {
    /// Gives the class of the longest matching rules. Flags that a rule does not name may stand between its words.
    pub(super) fn operators_rule(
        &mut self,
        argv: &[String],
        name: Option<&str>,
        scan: Option<&Scan>,
        state: &State,
    ) -> Vouched {
        let is_flag = |at: usize| {
            scan.is_some_and(|scan| {
                (scan.after_words..scan.rest.as_ref().map_or(argv.len(), |rest| rest.1)).contains(&at)
                    && !scan.operands.iter().any(|item| item.at == at)
                    && !scan.flags.iter().any(|item| item.at == at && item.role == Role::Folder)
            })
        };
        let covered = |pattern: &str| {
            let (mut words, mut ahead) = (pattern.split(' '), 1..argv.len().min(u128::BITS as usize));
            words.next().filter(|program| self.is_program(program, &argv[0], name, state))?;
            words.try_fold(1_u128, |places, word| {
                let is_word = |&at: &usize| is_literal(&argv[at]) && like(word, &argv[at]);
                ahead.find(|at| is_word(at) || !is_flag(*at)).filter(is_word).map(|at| places | 1 << at)
            })
        };
        let matching: Vec<_> = self.rules.commands.iter().filter_map(|rule| Some((covered(&rule.0)?, rule))).collect();
        let longest = matching.iter().map(|(places, _)| places.count_ones()).max();
        let mut vouched = Vouched::NOTHING;
        for (places, (pattern, class)) in
            matching.into_iter().filter(|(places, _)| Some(places.count_ones()) == longest)
        {
            self.note(class.as_str(), format_args!("the policy's rule for {}", shown(pattern)));
            vouched = vouched.and(Vouched { places, may_write: !class.is_read() });
        }
        vouched
    }

    fn is_program(&self, ruled: &str, spelt: &str, name: Option<&str>, state: &State) -> bool {
        if !ruled.contains('/') {
            return name.is_some_and(|name| name.eq_ignore_ascii_case(ruled));
        }
        let meant: Vec<_> =
            self.absolute(ruled, &State::at([self.root.clone()])).iter().map(|it| lexical(it)).collect();
        let is_meant = |path: &String| {
            let path = lexical(path);
            let in_worktree = self.in_checkout(&path).map(|relative| format!("{}/{relative}", self.root));
            meant.contains(&in_worktree.unwrap_or(path))
        };
        spelt.contains('/') && self.absolute(spelt, state).iter().all(is_meant)
    }

    /// Notes the first words of a command, as a rule would name them.
    pub(super) fn propose_rule(&mut self, argv: &[String], state: &State) {
        let is_plain = |word: &str, more: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let path = self.absolute(&argv[0], state).first().filter(|_| argv[0].contains('/')).map(|path| lexical(path));
        let program =
            path.map(|path| below(&path, &self.root).map_or(path.clone(), |relative| format!("./{relative}")));
        let program = program.unwrap_or(argv[0].clone());
        let words = argv[1..]
            .iter()
            .take_while(|word| is_plain(word, "_-:") && !word.starts_with('-') && word.len() < LONGEST_WORD)
            .take(2);
        if is_plain(&program, "_-./") {
            self.findings.undescribed.insert(words.fold(program, |rule, word| format!("{rule} {word}")));
        }
    }
}
