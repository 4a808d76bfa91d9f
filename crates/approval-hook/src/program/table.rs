//! Reading the table of rules. `rules/README.md` gives its syntax.
//!
//! The table stays text, and only the rows of the program at hand are parsed, so that start-up costs nothing.

use std::sync::LazyLock;

use crate::{
    class,
    pattern::{like, listed},
    place::Access,
};

const TABLE: &str = concat!(
    include_str!("../../rules/shell.txt"),
    include_str!("../../rules/git.txt"),
    include_str!("../../rules/languages.txt"),
    include_str!("../../rules/services.txt"),
);

/// What a value means to the program that is given it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Text,
    /// Two arguments of text, as after `jq --arg`.
    Pair,
    /// A path of which only the name or size is looked at.
    List,
    File(Access),
    /// The last operand, into which the others are copied or moved.
    Into,
    Folder,
    Task,
    Url,
    /// A request's method.
    Method,
    Body,
    /// A search's filter on the names of files.
    Glob,
    /// What `docker inspect` prints.
    Template,
    Image,
    /// A folder that a container is given.
    Mount,
    /// A variable that a container is given.
    Setting,
    /// A file or a folder that declares what to install.
    Declared,
    /// One of the project's own programs.
    Program,
    /// An argument of such a program.
    Argument,
    /// A branch to switch to, unless it is a file to overwrite.
    Branch,
    /// What `git push` sends, and where to.
    Refspec,
    /// A file, perhaps after `REVISION:`.
    Object,
    Variable,
    Patch,
    Code(Language),
    /// The start of another command, which takes all that follows.
    Rest(Rest),
    Raise(&'static str),
    /// Gives a class if the value's presence in a list is as `when` says.
    Check {
        list: &'static str,
        when: bool,
        class: &'static str,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Shell,
    Sed,
    Awk,
    Jq,
    Sql,
    Python,
    JavaScript,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rest {
    Command,
    /// Joined with spaces and given to a shell.
    Line,
    /// A command to which the names on standard input are added.
    PerInput,
    Script,
    /// After `python -m`.
    Module,
    /// A program that is downloaded if the project does not have it.
    Package,
    /// A script of `package.json`, or one of the project's tools.
    PackageScript,
}

/// A row as it is written.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    words: &'static str,
    rest: &'static str,
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// `None` if only the operands say what it does.
    pub class: Option<&'static str>,
    /// The role of each operand. The last repeats.
    pub roles: Vec<Role>,
    pub flags: Vec<Flag>,
    /// A class that it has with fewer than so many operands.
    pub too_few: Option<(usize, &'static str)>,
    /// The role of standard input, when there is no operand.
    pub input: Option<Role>,
    pub prints: Option<&'static str>,
    pub traits: Vec<&'static str>,
}

#[derive(Debug, Clone, Default)]
pub struct Flag {
    pub names: &'static str,
    pub value: Option<Role>,
    pub raises: Option<&'static str>,
    pub lowers: Option<&'static str>,
    pub roles: Option<Vec<Role>>,
    pub replaces_first_operand: bool,
    pub prints: Option<&'static str>,
}

/// The rows of a program and its subcommands.
pub fn entries(program: &str) -> Vec<Entry> {
    static ALL: LazyLock<Vec<(u128, Entry)>> =
        LazyLock::new(|| all_entries().map(|it| (it.first_letters(), it)).collect());
    // Most rows are ruled out by their first letters, which is much cheaper than matching each name.
    let first = program.bytes().next().map_or(0, letter_bit);
    ALL.iter().filter(|(firsts, entry)| firsts & first != 0 && entry.word_is(0, program)).map(|it| it.1).collect()
}

fn letter_bit(letter: u8) -> u128 {
    1 << (letter & 127)
}

fn all_entries() -> impl Iterator<Item = Entry> {
    let mut ahead = TABLE;
    let next = move || {
        let mut ends = ahead.match_indices('\n').map(|(at, _)| at + 1);
        let text;
        (text, ahead) = ahead.split_at(ends.find(|&end| !ahead[end..].starts_with(' '))?);
        Some(text)
    };
    let rows = std::iter::from_fn(next).filter(|text| !text.starts_with('#'));
    rows.filter_map(|text| text.split_once('|')).map(|(words, rest)| Entry { words, rest })
}

impl Entry {
    /// No program's name starts with a wildcard.
    fn first_letters(&self) -> u128 {
        let programs = self.words.as_bytes().split(|&byte| byte == b' ').next().unwrap_or_default();
        programs.split(|&byte| byte == b',').filter_map(<[u8]>::first).fold(0, |all, &first| all | letter_bit(first))
    }

    pub fn is_for(&self, words: &[String]) -> bool {
        self.words.split_ascii_whitespace().count() == words.len()
            && words.iter().enumerate().all(|(n, word)| self.word_is(n, word))
    }

    fn word_is(&self, n: usize, word: &str) -> bool {
        // As bytes, since searching text for a comma costs more than matching names this short.
        let names = self.words.split_ascii_whitespace().nth(n);
        names.is_some_and(|names| names.as_bytes().split(|&byte| byte == b',').any(|name| like(name, word)))
    }

    /// `None` if the row is miswritten, which a test rules out.
    pub fn row(&self) -> Option<Row> {
        let (class, terms) = self.rest.split_once('|')?;
        let mut row = Row { class: Some(class_named(class.trim())?).filter(|class| *class != "-"), ..Row::default() };
        for term in terms.split_ascii_whitespace() {
            if term.starts_with(['-', '+']) {
                row.flags.push(flag(term)?);
            } else if let Some((count, class)) = term.strip_prefix('<').and_then(|term| term.split_once('>')) {
                row.too_few = Some((count.parse().ok()?, class_named(class)?));
            } else if let Some(name) = term.strip_prefix('@') {
                row.input = Some(role(name)?);
            } else if let Some(name) = term.strip_prefix('!') {
                row.prints = Some(output(name)?);
            } else if listed("strict long own dashless inline find assignments scripts migrates", term) {
                row.traits.push(term);
            } else {
                row.roles.push(role(term)?);
            }
        }
        Some(row)
    }
}

impl Row {
    pub fn is(&self, name: &str) -> bool {
        self.traits.contains(&name)
    }

    /// Takes over the flags of the command that this is a subcommand of.
    pub fn inherit(mut self, parent: Self) -> Self {
        if !parent.is("own") {
            self.flags.extend(parent.flags);
            self.traits.extend(parent.traits);
        }
        self
    }

    pub fn flag(&self, name: &str) -> Option<&Flag> {
        self.flags.iter().find(|flag| flag.names.split(',').any(|own| like(own, name)))
    }

    /// The flags that `--forc` may stand for, of those that can only make the verdict stricter.
    pub fn abbreviated(&self, name: &str) -> impl Iterator<Item = &Flag> {
        let starts = move |flag: &&Flag| name.len() > 2 && flag.names.split(',').any(|own| own.starts_with(name));
        self.flags.iter().filter(starts).filter(|flag| flag.is_consequential() && flag.lowers.is_none())
    }
}

impl Flag {
    /// Whether missing this flag could hide an effect.
    pub fn is_consequential(&self) -> bool {
        let changes_files = |role: &Role| matches!(role, Role::File(access) if *access != Access::Read);
        self.raises.is_some()
            || self
                .value
                .is_some_and(|role| !matches!(role, Role::Text | Role::Pair | Role::List | Role::File(Access::Read)))
            || self.roles.iter().flatten().any(changes_files)
    }
}

fn flag(term: &'static str) -> Option<Flag> {
    let mut in_list = false;
    let mut is_mark = |c: char| {
        in_list = c == '(' || (in_list && c != ')');
        !in_list && "=>:~^!".contains(c)
    };
    let marks: Vec<_> =
        term.char_indices().filter(|&(_, c)| is_mark(c)).map(|(at, _)| at).chain([term.len()]).collect();
    let mut flag = Flag { names: &term[..*marks.first()?], ..Flag::default() };
    for bounds in marks.windows(2) {
        match term[bounds[0]..bounds[1]].split_at(1) {
            ("=", name) => flag.value = Some(role(name)?),
            (">", name) => flag.raises = Some(class_named(name)?),
            (":", name) => flag.lowers = Some(class_named(name)?),
            ("~", names) => flag.roles = Some(names.split(',').map(role).collect::<Option<_>>()?),
            ("!", name) => flag.prints = Some(output(name)?),
            ("^", "") => flag.replaces_first_operand = true,
            _ => return None,
        }
    }
    Some(flag)
}

fn role(name: &'static str) -> Option<Role> {
    if let Some((test, rest)) = name.split_once('(') {
        let (list, class) = rest.split_once(')')?;
        let when = ["is", "not"].iter().position(|known| *known == test)? == 1;
        return Some(Role::Check { list, when, class: class_named(class)? });
    }
    Some(match name {
        "text" => Role::Text,
        "pair" => Role::Pair,
        "list" => Role::List,
        "read" => Role::File(Access::Read),
        "path" => Role::File(Access::Mention),
        "write" => Role::File(Access::Write),
        "tree" => Role::File(Access::Tree),
        "delete" => Role::File(Access::Delete),
        "purge" => Role::File(Access::Purge),
        "into" => Role::Into,
        "cd" => Role::Folder,
        "task" => Role::Task,
        "url" => Role::Url,
        "method" => Role::Method,
        "body" => Role::Body,
        "glob" => Role::Glob,
        "template" => Role::Template,
        "image" => Role::Image,
        "mount" => Role::Mount,
        "setting" => Role::Setting,
        "declared" => Role::Declared,
        "program" => Role::Program,
        "argument" => Role::Argument,
        "module" => Role::Rest(Rest::Module),
        "branch" => Role::Branch,
        "refspec" => Role::Refspec,
        "object" => Role::Object,
        "variable" => Role::Variable,
        "patch" => Role::Patch,
        "shell" => Role::Code(Language::Shell),
        "sed" => Role::Code(Language::Sed),
        "awk" => Role::Code(Language::Awk),
        "jq" => Role::Code(Language::Jq),
        "sql" => Role::Code(Language::Sql),
        "python" => Role::Code(Language::Python),
        "javascript" => Role::Code(Language::JavaScript),
        "command" => Role::Rest(Rest::Command),
        "line" => Role::Rest(Rest::Line),
        "per-input" => Role::Rest(Rest::PerInput),
        "script" => Role::Rest(Rest::Script),
        "package" => Role::Rest(Rest::Package),
        "package-script" => Role::Rest(Rest::PackageScript),
        _ => Role::Raise(class_named(name.strip_prefix('>')?)?),
    })
}

fn output(name: &'static str) -> Option<&'static str> {
    let known = "unknown input lines names paths tracked operands echo name number folder root parent base temp date";
    known.split(' ').find(|known| *known == name)
}

fn class_named(name: &'static str) -> Option<&'static str> {
    match name {
        "read" => Some(class::READ),
        "run" => Some(class::RUN),
        "write" => Some(class::WRITE),
        "ask" => Some(class::UNKNOWN),
        "secret" => Some(class::SECRET),
        "net" => Some(class::NETWORK),
        _ => (name == "-" || name.contains('.')).then_some(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_well_formed_and_reachable() {
        let starts_a_row = |line: &&str| !line.is_empty() && !line.starts_with([' ', '#']);
        assert_eq!(all_entries().count(), TABLE.lines().filter(starts_a_row).count());
        for entry in all_entries() {
            let row = entry.row().unwrap_or_else(|| panic!("{entry:?} is miswritten"));
            assert!(row.class.is_none_or(|class| class.parse::<approval_core::Class>().is_ok()), "{entry:?}");
            let words: Vec<_> = entry.words.split_whitespace().collect();
            let (last, parents) = words.split_last().unwrap();
            let parents: Vec<_> = parents.iter().map(|names| names.split(',').next().unwrap().to_owned()).collect();
            assert!(parents.is_empty() || all_entries().any(|other| other.is_for(&parents)), "{entry:?} has no parent");
            for name in last.split(',') {
                let words = [&parents[..], &[name.to_owned()]].concat();
                let first = entries(&words[0]).into_iter().find(|other| other.is_for(&words)).unwrap();
                assert_eq!(first.words, entry.words, "an earlier row hides {name}");
            }
        }
    }
}
