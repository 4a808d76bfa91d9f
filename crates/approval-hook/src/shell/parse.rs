//! Calling brush-parser safely. It recurses without a bound, backtracks exponentially and panics on huge numbers.

use std::{panic, sync::mpsc, thread, time::Instant};

use brush_parser::{
    ParserOptions, ast,
    word::{self, BraceExpressionOrText, WordPieceWithSource},
};

const MAX_BYTES: usize = 256 << 10;
/// Text with no more openers than this can neither nest deeply nor backtrack for long, so it needs no thread.
const FEW_OPENERS: usize = 6;
const MAX_OPENERS: usize = 8192;
const STACK_PER_OPENER: usize = 64 << 10;
const MAX_BRACKET_DEPTH: usize = 20;
/// Bounds the depth of the tree, which is dropped on the caller's stack.
const MAX_NESTING_TOKENS: usize = 500;
const KEYWORDS: [&str; 7] = ["if", "while", "until", "for", "case", "coproc", "function"];

type Parsed<T> = Result<T, String>;

pub fn program(text: &str, deadline: Instant) -> Parsed<ast::Program> {
    contained(text, deadline, |text, options| {
        let tokens = brush_parser::uncached_tokenize_str(text, &options.tokenizer_options()).map_err(syntax)?;
        let nests = |token: &str| KEYWORDS.contains(&token) || ["(", "{", "!", "&&", "||"].contains(&token);
        if tokens.iter().filter(|token| nests(token.to_str())).count() > MAX_NESTING_TOKENS {
            return Err(format!("it has over {MAX_NESTING_TOKENS} groups and conditions"));
        }
        brush_parser::parse_tokens(&tokens, options).map_err(syntax)
    })
}

pub fn word(text: &str, deadline: Instant) -> Parsed<Vec<WordPieceWithSource>> {
    contained(text, deadline, |text, options| word::parse(text, options).map_err(|_| bad_word()))
}

/// Reads text in which quotes mean nothing, as in a here-document.
pub fn document(text: &str, deadline: Instant) -> Parsed<Vec<WordPieceWithSource>> {
    contained(text, deadline, |text, options| word::parse_heredoc(text, options).map_err(|_| bad_word()))
}

pub fn braces(text: &str, deadline: Instant) -> Parsed<Option<Vec<BraceExpressionOrText>>> {
    contained(text, deadline, |text, options| word::parse_brace_expansions(text, options).map_err(|_| bad_word()))
}

fn syntax(error: impl std::fmt::Display) -> String {
    format!("it does not parse as shell: {}", crate::pattern::shown(&error.to_string()))
}

fn bad_word() -> String {
    "one of its words does not parse as shell".into()
}

/// Anything but simple text is parsed on a thread with a stack to suit, which is abandoned at the deadline.
fn contained<T: Send + 'static>(
    text: &str,
    deadline: Instant,
    parse: fn(&str, &ParserOptions) -> Parsed<T>,
) -> Parsed<T> {
    let openers = check_size(text)?;
    let run = move |text: &str| {
        let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
        panic::catch_unwind(|| parse(text, &options)).unwrap_or_else(|_| Err("the shell parser failed on it".into()))
    };
    if openers <= FEW_OPENERS {
        return run(text);
    }
    let (text, (sender, receiver)) = (text.to_owned(), mpsc::channel());
    let worker = thread::Builder::new().stack_size((openers + 16) * STACK_PER_OPENER);
    worker.spawn(move || drop(sender.send(run(&text)))).map_err(|error| format!("it could not be parsed: {error}"))?;
    let patience = deadline.saturating_duration_since(Instant::now());
    receiver.recv_timeout(patience).unwrap_or_else(|_| Err("it takes too long to parse".into()))
}

/// Returns the number of places where a level of nesting could start, whatever the quoting.
fn check_size(text: &str) -> Parsed<usize> {
    if text.len() > MAX_BYTES {
        return Err("it is over the 256 KiB that are parsed".into());
    }
    let (mut openers, mut depth) = (0, 0_usize);
    for byte in text.bytes() {
        openers += usize::from(b"({[`!".contains(&byte));
        depth = (depth + usize::from(b"({[".contains(&byte))).saturating_sub(usize::from(b")}]".contains(&byte)));
        if depth > MAX_BRACKET_DEPTH {
            return Err("it is nested too deeply to follow".into());
        }
    }
    let joined = text.replace("\\\n", "");
    openers += joined.split(|c: char| !c.is_ascii_lowercase()).filter(|word| KEYWORDS.contains(word)).count();
    if openers > MAX_OPENERS {
        return Err("it is too large to follow".into());
    }
    // The tokenizer never finishes a here-document whose tag is empty.
    let has_tag = |after: &str| {
        let tag = after.trim_start_matches(['-', ' ', '\t']);
        !tag.starts_with("''") && !tag.starts_with("\"\"")
    };
    if !joined.split("<<").skip(1).all(has_tag) {
        return Err("a here-document has no tag".into());
    }
    Ok(openers)
}
