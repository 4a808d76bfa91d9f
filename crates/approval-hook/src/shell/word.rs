//! Expanding a word as far as it can be known, and classifying the commands inside it.

use brush_parser::word::{
    BraceExpressionMember, BraceExpressionOrText, Parameter, ParameterExpr, ParameterTransformOp, SpecialParameter,
    TildeExpr, WordPiece, WordPieceWithSource,
};

use super::{State, Value, is_name, parse};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{UNKNOWN, glob, shown},
};

const MAX_FIELDS: usize = 256;
const MAX_WORD_BYTES: usize = 256 << 10;
/// Marks where an unquoted expansion splits a word.
const SPLIT: char = '\0';

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Quoted,
}

impl Classifier<'_> {
    /// The arguments that a word becomes.
    pub(super) fn expand(&mut self, word: &str, state: &State) -> Vec<String> {
        let mut fields = Vec::new();
        for word in self.expand_braces(word) {
            for text in self.expand_to(&word, Quoting::Bare, state) {
                let is_quoted = word.contains(['"', '\'']);
                fields.extend(text.split(SPLIT).filter(|field| is_quoted || !field.is_empty()).map(str::to_owned));
            }
        }
        fields
    }

    /// A word that is neither split nor globbed, as on the right of `=`.
    pub(super) fn expand_value(&mut self, word: &str, state: &State) -> Value {
        match &mut self.expand_to(word, Quoting::Quoted, state)[..] {
            [text] => Value::Text(std::mem::take(text)),
            several => Value::Paths(several.into()),
        }
    }

    pub(super) fn expand_whole(&mut self, word: &str, state: &State) -> String {
        only(self.expand_to(word, Quoting::Quoted, state))
    }

    pub(super) fn expand_document(&mut self, text: &str, state: &State) -> String {
        if !text.contains(['$', '`', '\\']) {
            return text.to_owned();
        }
        let pieces = parse::document(text, self.deadline);
        only(self.parsed(text, pieces, Quoting::Quoted, state))
    }

    /// Arithmetic leaves a number in any variable that it names.
    pub(super) fn arithmetic(&mut self, text: &str, state: &mut State) {
        let expanded = self.expand_document(text, state);
        state.variables.retain(|name, _| !expanded.contains(name.as_str()));
    }

    fn expand_braces(&mut self, word: &str) -> Vec<String> {
        if !word.contains('{') || !(word.contains(',') || word.contains("..")) || whole_substitution(word).is_some() {
            return vec![word.to_owned()];
        }
        let expanded = parse::braces(word, self.deadline).and_then(|parts| match parts {
            Some(parts) => alternatives(&parts).ok_or_else(|| format!("its braces make over {MAX_FIELDS} words")),
            None => Ok(vec![word.to_owned()]),
        });
        expanded.unwrap_or_else(|reason| {
            self.unreadable(reason);
            vec![word.to_owned()]
        })
    }

    /// Each text that a word may become.
    fn expand_to(&mut self, word: &str, quoting: Quoting, state: &State) -> Vec<String> {
        if !word.contains(['$', '`', '\\', '"', '\'', '~']) {
            return vec![if quoting == Quoting::Bare { glob(word) } else { word.to_owned() }];
        }
        if let Some(command) = whole_substitution(word).filter(|command| parse::program(command, self.deadline).is_ok())
        {
            return spread(self.substitute(command, state), Quoting::Quoted);
        }
        let pieces = parse::word(word, self.deadline);
        let texts = self.parsed(word, pieces, quoting, state);
        // Bash runs the subscript in `a[$(...)]` wherever it takes the text for a variable or a number.
        if texts.iter().any(|text| text.split_once('[').is_some_and(|(name, rest)| is_subscript(name, rest))) {
            self.unreadable(format_args!("the shell may run the subscript in {}", shown(word)));
        }
        texts
    }

    fn parsed(
        &mut self,
        source: &str,
        pieces: Result<Vec<WordPieceWithSource>, String>,
        quoting: Quoting,
        state: &State,
    ) -> Vec<String> {
        let texts = pieces.map(|pieces| self.nested(|this| this.pieces(source, &pieces, quoting, state)).flatten());
        let texts = texts.and_then(|texts| texts.ok_or_else(|| "one of its words is too large to follow".into()));
        texts.unwrap_or_else(|reason| {
            self.unreadable(reason);
            vec![UNKNOWN.into()]
        })
    }

    fn pieces(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        quoting: Quoting,
        state: &State,
    ) -> Option<Vec<String>> {
        let mut texts = vec![String::new()];
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let (spelt, after) = (source.get(*start_index..*end_index)?, source.get(*end_index..)?);
            let endings = match piece {
                WordPiece::Text(text) if text == "$" && after.starts_with(['{', '(', '[']) => self.opaque(source),
                // A class of a glob that goes on in the next piece.
                WordPiece::Text(text)
                    if quoting == Quoting::Bare && text.rfind('[') > text.rfind(']') && !after.is_empty() =>
                {
                    vec![UNKNOWN.into()]
                }
                WordPiece::Text(text) if quoting == Quoting::Bare => vec![glob(text)],
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => vec![text.clone()],
                WordPiece::EscapeSequence(text) => vec![text.chars().skip(1).collect()],
                WordPiece::AnsiCQuotedText(text) => {
                    let plain = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r");
                    vec![if plain.contains('\\') { UNKNOWN.into() } else { plain }]
                }
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner, Quoting::Quoted, state)?
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => vec![self.home_or_unknown()],
                WordPiece::TildeExpansion(_) => vec![UNKNOWN.into()],
                WordPiece::ParameterExpansion(expression) => spread(self.parameter(expression, spelt, state), quoting),
                WordPiece::BackquotedCommandSubstitution(_) if spelt.contains('\\') => self.opaque(spelt),
                WordPiece::CommandSubstitution(command) | WordPiece::BackquotedCommandSubstitution(command) => {
                    spread(self.substitute(command, state), quoting)
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.expand_document(&expression.value, state);
                    vec!["0".into()]
                }
            };
            texts = product(texts, &endings)?;
        }
        Some(texts)
    }

    fn opaque(&mut self, text: &str) -> Vec<String> {
        self.unreadable(format_args!("what {} expands to cannot be told", shown(text)));
        vec![UNKNOWN.into()]
    }

    fn substitute(&mut self, command: &str, state: &State) -> Value {
        match self.shell(command, state, &Value::Unknown).output {
            Value::Text(text) => Value::Text(text.trim_end_matches('\n').into()),
            other => other,
        }
    }

    fn parameter(&mut self, expression: &ParameterExpr, spelt: &str, state: &State) -> Value {
        let inner = spelt.trim_start_matches(['$', '{']);
        let is_prompt = matches!(expression, ParameterExpr::Transform { op: ParameterTransformOp::PromptExpand, .. });
        let assigns = matches!(expression, ParameterExpr::AssignDefaultValues { .. });
        if is_prompt
            || assigns
            || (inner.starts_with('!') && inner.len() > 1)
            || inner.contains("<(")
            || inner.contains(">(")
        {
            self.opaque(spelt);
        }
        self.expand_document(inner, state);
        let name = inner.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
        if self.is_secret_variable(name) && !state.variables.contains_key(name) {
            self.note(class::SECRET, format_args!("the variable {} may hold a credential", shown(name)));
        }
        match expression {
            ParameterExpr::Parameter { parameter: Parameter::Named(name), .. } => self.variable(name, state),
            ParameterExpr::Parameter { parameter: Parameter::Special(special), .. } => match special {
                // The last background process is the shell's own job.
                SpecialParameter::LastBackgroundProcessId => Value::Text("%%".into()),
                SpecialParameter::LastExitStatus | SpecialParameter::ProcessId => Value::Text("0".into()),
                _ => Value::Unknown,
            },
            _ if spelt == "${TMPDIR:-/tmp}" && !state.variables.contains_key(name) => {
                Value::Text((self.variable)(name).unwrap_or("/tmp".into()))
            }
            ParameterExpr::RemoveSmallestSuffixPattern {
                parameter: Parameter::Named(name),
                pattern: Some(suffix),
                ..
            } => without_extension(&self.variable(name, state), suffix).unwrap_or_default(),
            _ => Value::Unknown,
        }
    }

    pub(crate) fn is_secret_variable(&self, name: &str) -> bool {
        let policy = self.policy;
        let own = [Some(policy.passphrase_env()), Some(policy.telegram_token_env()), policy.sampling_secret_env()];
        names::is_secret_variable(name) || own.contains(&Some(name))
    }

    fn variable(&self, name: &str, state: &State) -> Value {
        match name {
            "HOME" => Value::Text(self.home_or_unknown()),
            // Whatever it holds is as trusted as this.
            "PATH" => Value::Text("/usr/bin".into()),
            "PWD" => Value::Paths(state.folders.iter().cloned().collect()),
            "TMPDIR" if !state.variables.contains_key(name) => {
                (self.variable)(name).map(Value::Text).unwrap_or_default()
            }
            // The shell sets these by itself.
            "_" | "RANDOM" | "SECONDS" | "LINENO" => Value::Unknown,
            _ => state.variables.get(name).cloned().unwrap_or_default(),
        }
    }
}

/// The command in `"$(cat <<EOF ...)"`. The parser of words would end it at the first `)` in the document.
fn whole_substitution(word: &str) -> Option<&str> {
    word.strip_prefix("\"$(")?.strip_suffix(")\"").filter(|command| command.starts_with("cat <<"))
}

fn is_subscript(name: &str, rest: &str) -> bool {
    let index = rest.split(']').next().unwrap_or_default();
    name.rsplit([' ', '+', '=']).next().is_some_and(is_name) && (index.contains("$(") || index.contains('`'))
}

/// `${file%.txt}`, where every value ends in that extension.
fn without_extension(value: &Value, suffix: &str) -> Option<Value> {
    let Value::Paths(paths) = value else { return None };
    let stem = |path: &String| {
        let (stem, extension) = path.rsplit_once('.').filter(|(_, extension)| is_name(extension))?;
        [extension, "*"].contains(&suffix.strip_prefix('.')?).then(|| stem.to_owned())
    };
    paths.iter().map(stem).collect::<Option<_>>().map(Value::Paths)
}

/// The texts that a value may put into a word. Unquoted, it is split and globbed.
fn spread(value: Value, quoting: Quoting) -> Vec<String> {
    let texts = match value {
        Value::Paths(paths) if !paths.is_empty() => paths,
        Value::Text(text) => vec![text],
        _ => vec![UNKNOWN.into()],
    };
    let split = |text: String| glob(&text).replace([' ', '\t', '\n'], "\0").replace(UNKNOWN, "\u{1}\0\u{1}");
    if quoting == Quoting::Bare { texts.into_iter().map(split).collect() } else { texts }
}

fn alternatives(parts: &[BraceExpressionOrText]) -> Option<Vec<String>> {
    parts.iter().try_fold(vec![String::new()], |texts, part| {
        let members = match part {
            BraceExpressionOrText::Text(text) => return product(texts, std::slice::from_ref(text)),
            BraceExpressionOrText::Expr(members) => members,
        };
        let mut endings = Vec::new();
        for member in members {
            match member {
                BraceExpressionMember::Child(parts) => endings.extend(alternatives(parts)?),
                // Numbers name nothing that matters, so the ends stand for the range.
                BraceExpressionMember::NumberSequence { start, end, .. } => {
                    endings.extend([start, end].map(i64::to_string))
                }
                BraceExpressionMember::CharSequence { start, end, .. } => {
                    endings.extend((*start.min(end)..=*start.max(end)).map(String::from));
                }
            }
        }
        product(texts, &endings)
    })
}

fn product(mut texts: Vec<String>, endings: &[String]) -> Option<Vec<String>> {
    let bytes = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();
    if texts.len() * endings.len() > MAX_FIELDS
        || bytes(&texts) * endings.len() + bytes(endings) * texts.len() > MAX_WORD_BYTES
    {
        return None;
    }
    if let [ending] = endings {
        texts.iter_mut().for_each(|text| text.push_str(ending));
        return Some(texts);
    }
    Some(texts.iter().flat_map(|text| endings.iter().map(move |ending| format!("{text}{ending}"))).collect())
}

fn only(texts: Vec<String>) -> String {
    <[String; 1]>::try_from(texts).map_or_else(|_| UNKNOWN.into(), |[text]| text)
}
