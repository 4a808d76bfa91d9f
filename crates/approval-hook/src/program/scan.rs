//! Sorting a program's arguments into subcommands, flags and operands, as its rows describe them.

use super::table::{Entry, Flag, Rest, Role, Row};
use crate::{class, pattern::UNKNOWN, place::Access};

/// An argument, or part of one, with its meaning.
#[derive(Debug)]
pub struct Item {
    /// Its place in the command, in which the program is 0.
    pub at: usize,
    pub role: Role,
    pub value: String,
}

#[derive(Debug, Default)]
pub struct Scan {
    /// The program and its subcommands.
    pub words: Vec<String>,
    /// The place after the last subcommand.
    pub after_words: usize,
    /// The last subcommand's row, as the flags have changed it.
    pub row: Row,
    pub flags: Vec<Item>,
    pub operands: Vec<Item>,
    /// Another command, and where it starts.
    pub rest: Option<(Rest, usize, Vec<String>)>,
    /// The names of each flag that was given.
    given: Vec<&'static str>,
    skips_first_role: bool,
    unknown_flag: Option<(usize, String)>,
}

/// `None` if the table has no row for the program.
pub fn scan(program: &str, argv: &[String], entries: &[Entry]) -> Option<Scan> {
    let row_for = |words: &[String]| entries.iter().find(|entry| entry.is_for(words))?.row();
    let words = vec![program.to_owned()];
    let mut scan = Scan { row: row_for(&words)?, words, after_words: 1, ..Scan::default() };
    let (mut at, mut only_operands) = (1, false);
    while let Some(arg) = argv.get(at).filter(|_| scan.rest.is_none()) {
        if at == scan.after_words && at + 1 == argv.len() && ["--help", "--version"].contains(&arg.as_str()) {
            scan.row = Row { class: Some(class::READ).filter(|_| scan.row.class.is_some()), ..Row::default() };
        } else if arg == "--" && !only_operands {
            only_operands = true;
            scan.row.flag(arg).cloned().inspect(|flag| _ = scan.apply(flag, arg, None, at, argv));
        } else if at == 1 && scan.row.is("dashless") && !arg.starts_with('-') {
            at = scan.letters(arg, at, argv, true);
        } else if !only_operands && scan.is_flag(arg) {
            at = scan.flag(arg, at, argv);
        } else if let Some(row) = scan.operands.is_empty().then(|| row_for(&scan.words_with(arg))).flatten() {
            scan.descend(row, arg, at);
        } else {
            scan.operand(arg, at, argv, only_operands);
        }
        at += 1;
    }
    scan.finish();
    Some(scan)
}

impl Scan {
    /// Whether this flag, or one that its row lists with it, was given.
    pub fn has(&self, flag: &str) -> bool {
        self.given.iter().any(|names| names.split(',').any(|name| name == flag))
    }

    fn words_with(&self, arg: &str) -> Vec<String> {
        self.words.iter().cloned().chain([arg.to_owned()]).collect()
    }

    fn descend(&mut self, row: Row, word: &str, at: usize) {
        self.refuse_unknown_flag();
        self.row = row.inherit(std::mem::take(&mut self.row));
        self.words.push(word.to_owned());
        self.after_words = at + 1;
    }

    /// An unknown flag may take a value, and then what follows it is not what it seems.
    fn refuse_unknown_flag(&mut self) {
        if let Some((at, value)) = self.unknown_flag.take() {
            self.flags.push(Item { at, role: Role::Raise(class::UNKNOWN), value });
        }
    }

    fn operand(&mut self, arg: &str, at: usize, argv: &[String], only_operands: bool) {
        if let Role::Rest(rest) = self.role_of(self.operands.len()) {
            self.refuse_unknown_flag();
            self.rest = Some((rest, at, argv[at..].to_vec()));
            return;
        }
        if arg.starts_with(UNKNOWN) && !only_operands && self.row.flags.iter().any(Flag::is_consequential) {
            self.flags.push(Item { at, role: Role::Raise(class::UNKNOWN), value: arg.into() });
        }
        // BSD's `sed -i ''` has an empty argument that is no operand.
        if !arg.is_empty() || !matches!(self.role_of(self.operands.len()), Role::Code(_)) {
            self.operands.push(Item { at, role: Role::Text, value: arg.into() });
        }
    }

    pub fn role_of(&self, operand: usize) -> Role {
        let roles = &self.row.roles;
        roles.get(operand + usize::from(self.skips_first_role)).or(roles.last()).copied().unwrap_or(Role::Text)
    }

    fn finish(&mut self) {
        if self.row.is("strict") {
            self.refuse_unknown_flag();
        }
        let count = self.operands.len();
        let into = self.row.roles.pop_if(|role| *role == Role::Into);
        for n in 0..count {
            self.operands[n].role = into.filter(|_| n + 1 == count).unwrap_or_else(|| self.role_of(n));
        }
        if self.skips_first_role {
            self.row.input = None;
        }
    }

    fn is_flag(&self, arg: &str) -> bool {
        arg.len() > 1 && (arg.starts_with('-') || (arg.starts_with('+') && self.row.flag(arg).is_some()))
    }

    /// Returns the place of the last argument that the flag takes.
    fn flag(&mut self, arg: &str, at: usize, argv: &[String]) -> usize {
        if arg.split('=').next().is_some_and(|name| name.contains(UNKNOWN))
            && self.row.flags.iter().any(Flag::is_consequential)
        {
            self.flags.push(Item { at, role: Role::Raise(class::UNKNOWN), value: arg.into() });
        }
        let (name, attached) = arg.split_once('=').map_or((arg, None), |(name, value)| (name, Some(value)));
        let is_long = self.row.is("long");
        let single_dash = name.strip_prefix('-').filter(|name| is_long && name.starts_with('-'));
        if let Some(flag) = self.row.flag(name).or_else(|| self.row.flag(single_dash?)).cloned() {
            return self.apply(&flag, name, attached, at, argv);
        }
        if !is_long && !arg.starts_with("--") {
            return self.letters(&arg[1..], at, argv, false);
        }
        let meant: Vec<_> = self.row.abbreviated(name).filter(|_| !is_long).cloned().collect();
        self.unknown(arg, attached.or(arg.get(2..).filter(|_| !arg.starts_with("--") && arg.contains('/'))), at);
        // The next argument is also left to be an operand, since this may be no abbreviation.
        meant.iter().for_each(|flag| _ = self.apply(flag, name, attached, at, argv));
        at
    }

    /// A bundle such as `-xzf FILE`. In tar's old style, each value is an argument of its own.
    fn letters(&mut self, letters: &str, mut at: usize, argv: &[String], old_style: bool) -> usize {
        for (index, letter) in letters.char_indices() {
            let (name, rest) = (format!("-{letter}"), &letters[index + letter.len_utf8()..]);
            match self.row.flag(&name).cloned() {
                Some(flag) if flag.value.is_some() && !old_style => {
                    return self.apply(&flag, &name, Some(rest).filter(|rest| !rest.is_empty()), at, argv);
                }
                Some(flag) => at = self.apply(&flag, &name, None, at, argv),
                None if rest.starts_with(['/', '.', '~']) => {
                    self.unknown(&name, Some(rest), at);
                    break;
                }
                None => self.unknown(&name, None, at),
            }
        }
        at
    }

    fn unknown(&mut self, flag: &str, value: Option<&str>, at: usize) {
        self.unknown_flag.get_or_insert((at, flag.into()));
        let role = match self.row.roles.last() {
            Some(role @ Role::File(Access::Read)) => *role,
            Some(Role::File(_) | Role::Into | Role::Task | Role::Argument) => Role::File(Access::Mention),
            _ => return,
        };
        self.flags.extend(value.map(|value| Item { at, role, value: value.into() }));
    }

    fn apply(&mut self, flag: &Flag, name: &str, attached: Option<&str>, at: usize, argv: &[String]) -> usize {
        self.given.push(flag.names);
        self.flags.extend(flag.raises.map(|class| Item { at, role: Role::Raise(class), value: name.into() }));
        // `--dry-run=false` and `--no-dry-run` take it back.
        let is_meant = (attached.is_none() || flag.value.is_some()) && !argv.iter().any(|arg| is_negation(arg));
        if flag.lowers.is_none() || is_meant {
            self.row.class = flag.lowers.or(self.row.class);
            self.row.too_few = self.row.too_few.filter(|_| flag.lowers.is_none());
            flag.roles.iter().for_each(|roles| self.row.roles.clone_from(roles));
        }
        self.row.prints = flag.prints.or(self.row.prints);
        self.skips_first_role |= flag.replaces_first_operand;
        let Some(role) = flag.value else { return at };
        let last = at + usize::from(attached.is_none());
        let Some(value) = attached.or(argv.get(last).map(String::as_str)) else { return at };
        if let Role::Rest(rest) = role {
            self.refuse_unknown_flag();
            self.rest = Some((rest, last, [&[value.to_owned()], &argv[last + 1..]].concat()));
        } else {
            self.flags.push(Item { at: last, role, value: value.into() });
        }
        last + usize::from(role == Role::Pair)
    }
}

fn is_negation(arg: &str) -> bool {
    crate::pattern::listed("--no-d* --no-li* --no-sta* --no-cac* --no-check --no-get*", arg)
}
