mod diff;
mod http;
mod load;
mod mcp;
mod notices;
mod resolve;
mod rule_diff;
mod rules;

use super::Policy;

/// A policy file in which `yaml` starts on line 5.
fn file(yaml: &str) -> String {
    format!("# Policy\n\n```yaml approval-policy\nversion: \"0.1\"\n{yaml}\n```\n")
}

/// Text for [`file`] that puts `yaml` in the extension block, from line 7.
fn extension(yaml: &str) -> String {
    format!("```\n```yaml approval-extensions\n{yaml}")
}

fn policy(yaml: &str) -> Policy {
    Policy::parse(file(yaml).as_bytes()).unwrap_or_else(|error| panic!("{error}\n{yaml}"))
}

pub fn refusal_of(markdown: &str, code: &str) -> String {
    let error = Policy::parse(markdown.as_bytes()).map(drop).expect_err(markdown);
    assert_eq!(error.code(), code, "{error}");
    error.to_string()
}

/// Every way to join up to `longest` of `words` with dots.
pub fn dotted(words: &[&str], longest: usize) -> Vec<String> {
    let shorter = if longest > 1 { dotted(words, longest - 1) } else { Vec::new() };
    let longer = shorter.iter().flat_map(|prefix| words.iter().map(move |word| format!("{prefix}.{word}")));
    words.iter().map(|word| word.to_string()).chain(longer).collect()
}

const KEY: &str = "MCowBQYDK2VwAyEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
const HASH: &str = "0000000000000000000000000000000000000000000000000000000000000001";
