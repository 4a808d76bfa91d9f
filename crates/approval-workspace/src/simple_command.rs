//! The words of a shell line that bash and zsh both read as one program with literal arguments.

/// As a first word, these make the shell do something else with the rest.
const KEYWORDS: &str = "case coproc do done elif else end esac fi for foreach function if in nocorrect noglob repeat \
                        select then time until while";

/// `None` for anything that could be compound, expanded or redirected. It lists what is known to be plain, and so
/// also turns down some lines that are.
pub fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in line.trim_matches([' ', '\t', '\n']).chars() {
        match (quote, c) {
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '\'' | '"') => (quote, word) = (Some(c), word.or(Some(String::new()))),
            (Some(open), _) if c == open => quote = None,
            (Some('"'), '$' | '`' | '\\' | '!') | (_, '\0') => return None,
            (None, _) if !is_literal(c, word.as_deref().unwrap_or_default()) => return None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    let program = words.first()?;
    let is_program = !program.is_empty() && !program.contains('=') && !KEYWORDS.split(' ').any(|it| it == program);
    (quote.is_none() && is_program).then_some(words)
}

fn is_literal(c: char, after: &str) -> bool {
    match c {
        '~' => after.ends_with(char::is_alphanumeric),
        '=' => !after.is_empty(),
        _ => c.is_alphanumeric() || "-_./:@%+,".contains(c),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_words_are_those_that_a_shell_passes() {
        for line in ["git  push\n", r#"git commit -m "it's; fine" --author='A $B' '' x"y"z"#, "git diff HEAD~1 é"] {
            let printed = std::process::Command::new("sh").args(["-c", &format!("printf '%s|' {line}")]).output();
            assert_eq!(words(line).unwrap().join("|") + "|", String::from_utf8(printed.unwrap().stdout).unwrap());
        }
    }

    #[test]
    fn anything_else_has_no_words() {
        let lines = r#"a; b¦a && b¦a | b¦a &¦(a)¦{ a; }¦a > f¦a < f¦a $x¦a "$x"¦a `b`¦a "`b`"¦a *¦a ?¦a [x]¦a {x,y}¦a ~
            ¦a x=~¦a =b¦X=1 a¦time a¦! a¦a 'b¦a \b¦a "\"" ¦a # b¦''¦"#;
        for line in lines.split('¦').chain(["a\nb", "a\rb", "a\u{a0}b", "a '\0'"]) {
            assert_eq!(words(line), None, "{line:?}");
        }
    }
}
