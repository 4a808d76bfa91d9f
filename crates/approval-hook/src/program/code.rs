//! Small programs given on the command line. Each reader accepts only what it can tell is harmless.

use super::{is_loopback, table::Language};
use crate::{
    names::{is_grave, is_secret, is_secret_variable},
    pattern::{UNKNOWN, listed},
    place::is_steering,
};

const PYTHON_MODULES: &str = "json sys re math datetime time collections itertools functools statistics string textwrap
    decimal fractions csv tomllib pprint hashlib base64 uuid random ast platform dataclasses enum zoneinfo copy heapq bisect
    struct unicodedata calendar difflib";
const PYTHON_ESCAPES: &str = "os subprocess system popen* modules builtins codecs io exec* eval compile getattr setattr
    globals locals vars breakpoint help f_* gi_* tb_* *_path* path* importlib bltns Formatter";
const JAVASCRIPT_ESCAPES: &str =
    "import eval Function constructor global* fetch WebSocket XMLHttpRequest module this Reflect
    fs child_process net http* os vm dgram tls cluster worker_threads inspector repl v8 sqlite dns Bun Deno __*";
const SQL_ESCAPES: &str =
    "insert update delete drop alter create replace attach vacuum into writefile readfile edit load_extension";

/// What a script calls in order to run a command, delete, send, or reach an account.
const OUTWARD_NAMES: &str = "subprocess system popen* Popen pty exec execv* execSync execFile* eval __import__ spawn* child_process
    execa shelljs shell_exec rmtree unlink* rmdir* rm rmSync rm_rf rimraf delete delete_* deleteMany destroy* drop_all purge*
    wipe* smtplib nodemailer send_*mail* send*Mail send*Email* send_message* send_sms* send_all* boto3 aws stripe twilio sendgrid
    slack* octokit paramiko ftplib kubernetes docker expanduser homedir home keyring dotenv_values charge*
    refund_* notify* PROD_* PRODUCTION_*";
const OUTWARD_PHRASES: [&str; 4] = ["os.remove", "shutil.move", "environ)", "process.env)"];

/// Whether it holds SQL that deletes or overwrites.
pub fn destroys_data(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let words: Vec<_> = lower.split([' ', '\n', '"', '\'', '`', ';']).filter(|word| !word.is_empty()).collect();
    words
        .windows(2)
        .any(|pair| matches!(pair, ["drop", "table" | "database" | "schema"] | ["delete", "from"] | ["truncate", _]))
        || words.windows(3).any(|three| matches!(three, ["update", _, "set"]))
}

/// The first part of a script's text that acts outside the project, as far as names and quoted words show it.
pub fn outward_part(text: &str) -> Option<&str> {
    let is_outward_path = |path: &str| {
        is_secret(path, None)
            || is_steering(&path.to_ascii_lowercase())
            || listed("~/* ../../* /etc/* /usr/* /home/* /Users/*", path)
    };
    let is_outward_word = |word: &&str| {
        let is_word = word.contains(['.', '/']) && !word.contains(char::is_whitespace);
        is_word && if word.contains("://") { !is_loopback(word) } else { is_outward_path(word) }
    };
    let mut quoted = text.lines().flat_map(|line| line.split(['"', '\'', '`']).skip(1));
    let name = names(text).find(|(_, name)| listed(OUTWARD_NAMES, name) || is_secret_variable(name));
    name.map(|(_, name)| name)
        .or_else(|| quoted.find(is_outward_word))
        .or_else(|| OUTWARD_PHRASES.into_iter().find(|it| text.contains(it)))
        .or_else(|| destroys_data(text).then_some("SQL that deletes or overwrites"))
}

/// The files that a program reads by itself, or `None` if it may do more than read, print and call the project's code.
pub fn files_read(language: Language, text: &str, is_own_module: &dyn Fn(&str) -> bool) -> Option<Vec<String>> {
    if text.contains(UNKNOWN) {
        return None;
    }
    let is_harmless = match language {
        Language::Python => return python(text, is_own_module),
        Language::JavaScript => return javascript(text),
        Language::Sed => sed(text).is_some(),
        Language::Awk => awk(text),
        Language::Jq => !names(text)
            .any(|(before, name)| listed("env ENV strenv load* import include", name) && !before.ends_with('.')),
        Language::Sql => sql(&text.to_ascii_lowercase()),
        Language::Shell => false,
    };
    is_harmless.then(Vec::new)
}

/// Each identifier, with the text before it.
fn names(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.map(|word| (&text[..word.as_ptr().addr() - text.as_ptr().addr()], word))
}

/// The file in `('name')`, which is all that the call is given.
fn only_argument(after: &str) -> Option<&str> {
    let quoted = after.strip_prefix('(')?;
    let quote = quoted.chars().next().filter(|c| ['"', '\''].contains(c))?;
    let (name, rest) = quoted[1..].split_once(quote)?;
    let is_all = [")", ",'r')", ", 'r')", ",'rb')", ", 'rb')"].iter().any(|end| rest.starts_with(end));
    (is_all && !name.contains('\\')).then_some(name)
}

fn python(text: &str, is_own_module: &dyn Fn(&str) -> bool) -> Option<Vec<String>> {
    let is_own_harmless = outward_part(text).is_none()
        && !names(text).any(|(_, name)| is_grave(name) || listed("refund pay commit save", name));
    let mut files = Vec::new();
    for (before, name) in names(text) {
        let after = &text[before.len() + name.len()..];
        let statement = || after.split([';', '\n']).next().unwrap_or_default();
        let is_from = || before.rsplit([';', '\n']).next().is_some_and(|start| start.trim_start().starts_with("from "));
        let is_known = |module: &str| {
            let module = module.split_whitespace().next().unwrap_or_default();
            listed(PYTHON_MODULES, module) || (is_own_module(module) && is_own_harmless)
        };
        match name {
            "open" => files.push(only_argument(after)?.to_owned()),
            "from" if !is_known(statement()) => return None,
            "import" if !is_from() && (statement().contains('\\') || !statement().split(',').all(is_known)) => {
                return None;
            }
            "__version__" | "__name__" => {}
            _ if (name.starts_with('_') && name.len() > 1) || listed(PYTHON_ESCAPES, name) || !name.is_ascii() => {
                return None;
            }
            _ => {}
        }
    }
    Some(files)
}

fn javascript(text: &str) -> Option<Vec<String>> {
    let mut files = Vec::new();
    for (before, name) in names(text) {
        let after = &text[before.len() + name.len()..];
        match name {
            "require" => files.push(only_argument(after).filter(|file| file.ends_with(".json"))?.to_owned()),
            "process" if [".version", ".platform", ".arch", ".cwd()"].iter().any(|known| after.starts_with(known)) => {}
            _ if name == "process"
                || listed(JAVASCRIPT_ESCAPES, name)
                || before.ends_with("\\") && name.starts_with('u') =>
            {
                return None;
            }
            _ => {}
        }
    }
    Some(files)
}

fn sql(text: &str) -> bool {
    let is_query = |statement: &str| match statement.trim_start().strip_prefix('.') {
        Some(command) => listed("tables* schema* indexes*", command) && !command.trim_end().contains('\n'),
        None => names(statement).next().is_none_or(|(_, first)| listed("select with explain", first)),
    };
    let has_later_command = text.lines().skip(1).any(|line| line.trim_start().starts_with('.'));
    text.split(';').all(is_query) && !has_later_command && !names(text).any(|(_, name)| listed(SQL_ESCAPES, name))
}

/// No command, no pipe, no environment, and no `>` in a `print`.
fn awk(text: &str) -> bool {
    if names(text).any(|(before, name)| listed("system getline ENVIRON ARGV SYMTAB", name) || before.ends_with('@')) {
        return false;
    }
    let (mut code, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        let starts_pattern =
            c == '/' && code.trim_end_matches(' ').chars().next_back().is_none_or(|last| "(,~!&|{};\n".contains(last));
        if c == '#'
            || (c == '"' && skip_to(&mut chars, c).is_none())
            || (starts_pattern && skip_pattern(&mut chars, c).is_none())
        {
            return false;
        }
        code.push(if starts_pattern { '"' } else { c });
    }
    let code = code.replace("||", " ").replace("\\\n", " ").replace(",\n", " ");
    let redirects = |after: &str| {
        let mut depth = 0;
        after.chars().take_while(|c| !";}".contains(*c)).any(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == '>' && depth <= 0
        })
    };
    !code.contains('|') && !code.split("print").skip(1).any(redirects)
}

/// `None` unless every command is known and is not `e`, `r` or `w`.
fn sed(text: &str) -> Option<()> {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '/' => skip_pattern(&mut chars, '/')?,
            '\\' => {
                let delimiter = chars.next()?;
                skip_pattern(&mut chars, delimiter)?;
            }
            's' | 'y' => {
                let delimiter = chars.next()?;
                (if c == 's' { skip_pattern } else { skip_to })(&mut chars, delimiter)?;
                skip_to(&mut chars, delimiter)?;
                chars
                    .by_ref()
                    .take_while(|c| !";}\n".contains(*c))
                    .all(|flag| "gpiImM0123456789 ".contains(flag))
                    .then_some(())?;
            }
            'a' | 'i' | 'c' => _ = skip_to(&mut chars, '\n'),
            '#' => _ = chars.find(|&c| c == '\n'),
            ':' | 'b' | 't' | 'T' => _ = chars.find(|c| ";\n".contains(*c)),
            c if c.is_whitespace() || c.is_ascii_digit() || "$,~+!;{}IM=dDgGhHlnNpPqQxzF".contains(c) => {}
            _ => return None,
        }
    }
    Some(())
}

/// Within `[...]`, the delimiter ends nothing.
fn skip_pattern(chars: &mut std::str::Chars, delimiter: char) -> Option<()> {
    loop {
        match chars.next()? {
            c if c == delimiter => return Some(()),
            '\\' => _ = chars.next(),
            '[' => {
                let members = chars.as_str().strip_prefix('^').unwrap_or(chars.as_str());
                *chars = members.strip_prefix(']').unwrap_or(members).chars();
                while let Some(c) = Some(chars.next()?).filter(|&c| c != ']') {
                    if c == '[' && chars.as_str().starts_with([':', '.', '=']) {
                        chars.find(|&c| c == ']')?;
                    }
                }
            }
            _ => {}
        }
    }
}

fn skip_to(chars: &mut std::str::Chars, delimiter: char) -> Option<()> {
    loop {
        match chars.next()? {
            c if c == delimiter => return Some(()),
            '\\' => _ = chars.next(),
            _ => {}
        }
    }
}
