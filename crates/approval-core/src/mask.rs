//! Masking what looks like a secret, in text that goes where it can never be deleted: the log, a chat or a mailbox.
//!
//! A mask must hide nothing else from an approver, so it never covers a space, an address or a shell's syntax.

use std::borrow::Cow;

/// What stands in place of a secret.
pub const MASK: &str = "[secret masked]";

/// How providers begin their keys. `eyJ` begins a JSON Web Token.
const PREFIXES: &str =
    "sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- xoxp-
    xoxa- xapp- AKIA ASIA AIza ya29. npm_ pypi- hf_ dop_v1_ shpat_ SG. am_us_ am_eu_ apk_ eyJ";
/// How the name of a variable, flag, header or member ends if its value is secret.
const NAMES: &str = "secret token password passwd passphrase _pass _pwd apikey _key -key credential credentials";
const SHORTEST_KEY: usize = 20;
const SHORTEST_NAMED: usize = 6;
const LONGEST: usize = 4096;
/// Enough of the text before a value to hold its name.
const CONTEXT_BYTES: usize = 80;

/// `text` with [`MASK`] for each key, token or password that can be recognized.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    let (mut masked, mut copied, mut is_in_private_key) = (String::new(), 0, false);
    for word in text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty()) {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        if start < copied {
            continue;
        }
        let before = &text[text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES))..start];
        if word.starts_with("KEY-----") || word == "-----END" {
            is_in_private_key = word != "-----END" && is_after_key_heading(before);
            continue;
        }
        let is_password = is_password(before);
        let is_recognized = is_password || has_prefix(word) || is_named(before, word);
        if !is_recognized && !is_in_private_key {
            continue;
        }
        let (value, after) = text[start..].split_at(value_length(&text[start..]));
        is_in_private_key &= value.len() >= SHORTEST_KEY && !value.contains('.');
        // Before `@` stands a URL's password, and otherwise a mail address. A URL without `@` has a port there.
        let is_in_url = is_password && before.trim_end_matches(':').trim_end_matches(is_in_word).ends_with("://");
        if (is_recognized || is_in_private_key) && after.starts_with('@') == is_in_url {
            masked.extend([&text[copied..start], MASK]);
            copied = start + value.len();
        }
    }
    if copied == 0 { text.into() } else { (masked + &text[copied..]).into() }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

fn value_length(rest: &str) -> usize {
    rest.bytes().take(LONGEST).take_while(|&byte| is_in_word(byte.into()) || b"+/=%!#~^".contains(&byte)).count()
}

fn is_after_key_heading(before: &str) -> bool {
    before.ends_with("PRIVATE ") && before.rsplit("-----").next().is_some_and(|heading| heading.starts_with("BEGIN "))
}

fn has_prefix(word: &str) -> bool {
    word.len() >= SHORTEST_KEY
        && PREFIXES.split_ascii_whitespace().any(|prefix| word.starts_with(prefix))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

/// As in `API_TOKEN=…`, `--password …`, `"secret": "…"` and `Bearer …`.
fn is_named(before: &str, word: &str) -> bool {
    if word.len() < SHORTEST_NAMED || word.starts_with(['.', '-']) {
        return false;
    }
    let name = before.trim_end_matches([' ', '=', ':', '"', '\'', '\\']);
    let (gap, name) = (&before[name.len()..], name.rsplit(|c| !is_in_word(c)).next().unwrap_or_default());
    let ends_in = |end: &str| name.len() >= end.len() && name[name.len() - end.len()..].eq_ignore_ascii_case(end);
    // So that `password: attached` stays readable.
    let is_no_prose = word.len() >= SHORTEST_KEY || word.contains(|c: char| c.is_ascii_digit());
    match NAMES.split(' ').any(ends_in) {
        true if gap.starts_with('=') => !gap.contains(' '),
        true => is_no_prose && (gap.contains([':', '=']) || name.starts_with("--") || word.len() >= SHORTEST_KEY),
        false => is_no_prose && gap == " " && ["Bearer", "bearer", "Basic"].contains(&name),
    }
}

/// As in `postgres://user:…@` and `curl -u user:…`.
fn is_password(before: &str) -> bool {
    before.strip_suffix(':').is_some_and(|user| {
        let start = user.trim_end_matches(is_in_word).trim_end_matches(['"', '\'']);
        ["://", " -u ", " --user "].iter().any(|end| start.ends_with(end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_and_what_is_around_it_stays() {
        let key = format!("sk-{}", "madeUp0123456789".repeat(2));
        for (around, secret) in [
            ("curl -H 'Authorization: Bearer {}' https://example.org", "a1b2c3d4"),
            ("echo {}|sh", &key),
            ("https://example.org/?access_token={}&to=eve", "abcdefgh"),
            ("DB_PASSWORD='{}' ./run", "hunter!two"),
            ("login --password {} --host x", "hunter22"),
            (r#"{"client_secret": "{}"}"#, "dGhpcy9pcw+0/aw=="),
            ("psql postgres://app:{}@db.example.org:5432/shop", "pw"),
            ("curl -u ada:{} example.org", "opensesame"),
            ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEow/IBAAKCAQEA+madeup0123456"),
        ] {
            assert_eq!(mask_secrets(&around.replace("{}", secret)), around.replace("{}", MASK));
        }
    }

    #[test]
    fn nothing_that_an_approver_must_read_is_masked() {
        for text in [
            "The password: attached. A token gesture, and a secret santa.",
            "TOKEN=$(curl example.org/x1234567) PASSWORD= rm12345 --password ./wipe123.sh",
            "To: sk-0123456789abcdefghijk@example.org, token: eve12345@example.org",
            "git checkout 0123456789abcdef0123456789abcdef01234567 && curl http://localhost:8080/a",
            "-----BEGIN PRIVATE KEY-----\nrm -rf some_folder_with_a_very_long_name é",
        ] {
            assert_eq!(mask_secrets(text), text);
        }
    }
}
