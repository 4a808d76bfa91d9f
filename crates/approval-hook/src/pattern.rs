//! Text that is only partly known. Control characters, which no readable command holds, stand for the gaps.

/// Any text at all.
pub const UNKNOWN: char = '\u{1}';
/// Any part of one file name, as `*` in a glob.
pub const ANY: char = '\u{2}';
/// One character of a file name, as `?` in a glob.
pub const ONE: char = '\u{3}';
/// A whole segment that stands for any number of folders.
pub const DEEP: &str = "\u{4}";

/// Stands for the name of a commit or a branch, which is no flag and no file that matters.
pub const REVISION: &str = "<revision>";

pub fn is_wild(text: &str) -> bool {
    text.contains([ANY, ONE]) || text.contains(DEEP)
}

pub fn is_literal(text: &str) -> bool {
    !is_wild(text) && !text.contains(UNKNOWN)
}

/// Turns the wildcards of a glob into gaps.
pub fn glob(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    let last_bracket = text.rfind(']').unwrap_or(0);
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        pattern.push(match c {
            '*' => ANY,
            '?' => ONE,
            '[' if at + 1 < last_bracket => {
                // A class never spans a slash, so what holds one is not a single character.
                let mut members = chars.by_ref().map(|(_, c)| c).enumerate().take_while(|&(n, c)| n == 0 || c != ']');
                if members.any(|(_, c)| c == '/' || c == '[') { UNKNOWN } else { ONE }
            }
            c => c,
        });
    }
    pattern.replace("\u{2}\u{2}/", "\u{2}\u{4}/").replace("/\u{2}\u{4}/", "/\u{4}/").replace("\u{2}\u{4}/", "\u{4}/")
}

/// The patterns in a search's filter such as `*.{js,ts} .env,docs/*`, less those that exclude. `None` if they are many.
pub fn globs(filter: &str) -> Option<Vec<String>> {
    const MOST: usize = 256;
    let (mut ahead, mut found) = (vec![filter.to_owned()], Vec::new());
    while let Some(text) = ahead.pop() {
        let braces = text.find('}').and_then(|end| Some((text[..end].rfind('{')?, end)));
        match braces {
            Some((start, end)) => {
                let members = text[start + 1..end].split(',').take(MOST + 1);
                ahead.extend(members.map(|member| [&text[..start], member, &text[end + 1..]].concat()));
            }
            None => found.extend(
                text.split([' ', '\t', '\n', ',']).filter(|it| !it.is_empty() && !it.starts_with('!')).map(glob),
            ),
        }
        if ahead.len() + found.len() > MOST || text.len() > 16 * MOST {
            return None;
        }
    }
    Some(found)
}

/// Whether the shell would match the file `name` with `segment`, on a file system that ignores letter case.
pub fn matches_name(segment: &str, name: &str) -> bool {
    let hidden = name.starts_with('.') && segment.starts_with([ANY, ONE]);
    !hidden && matches(segment.as_bytes(), name.as_bytes(), [ANY as u8, ONE as u8], u8::eq_ignore_ascii_case)
}

/// Whether `text` is `pattern`, in which `*` stands for anything.
pub fn like(pattern: impl AsRef<[u8]>, text: &str) -> bool {
    matches(pattern.as_ref(), text.as_bytes(), [b'*', 0], u8::eq)
}

/// Whether `text` is [`like`] one of the patterns that white space separates in `list`.
pub fn listed(list: &str, text: &str) -> bool {
    list.split_ascii_whitespace().any(|pattern| like(pattern, text))
}

fn matches(pattern: &[u8], text: &[u8], [any, one]: [u8; 2], same: fn(&u8, &u8) -> bool) -> bool {
    let (mut p, mut t, mut retry) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), retry) {
            (Some(&c), _) if c == any => (p, retry) = (p + 1, Some((p + 1, t + 1))),
            (Some(c), _) if *c == one || same(c, &text[t]) => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, next))) => (p, t, retry) = (after_star, next, Some((after_star, next + 1))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&c| c == any)
}

/// A short form for a message.
pub fn shown(text: &str) -> String {
    const MAX_CHARS: usize = 120;
    let short: String = text.chars().take(MAX_CHARS).collect();
    let more = if short.len() < text.len() { "..." } else { "" };
    let spelt = short.replace(UNKNOWN, "<unknown>").replace(ANY, "*").replace(ONE, "?").replace(DEEP, "**");
    format!("`{}{more}`", approval_core::visible(&spelt))
}
