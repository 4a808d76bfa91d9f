//! Checking a payload against a JSON Schema, in words that its author can act on.

use approval_core::visible;
use jsonschema::{PatternOptions, ValidationError, ValidationOptions, Validator, error::ValidationErrorKind};
use serde_json::Value;

/// Only a pattern with a look-around or a back-reference backtracks. Any other takes linear time.
const MAX_BACKTRACKS: usize = 100_000;
const MAX_PATH_CHARS: usize = 100;
const MAX_RULE_CHARS: usize = 400;

/// A compiled schema. A `$ref` can point only inside it.
#[derive(Debug, Clone)]
pub struct Schema(Validator);

impl Schema {
    /// For somebody else's schema, in which a `format` may be a mere note.
    pub fn new(schema: &Value) -> Result<Self, String> {
        Self::build(jsonschema::options(), schema)
    }

    /// Enforces every `format`, and refuses one that it does not know.
    pub fn with_formats(schema: &Value) -> Result<Self, String> {
        Self::build(jsonschema::options().should_validate_formats(true).should_ignore_unknown_formats(false), schema)
    }

    fn build(options: ValidationOptions<'_>, schema: &Value) -> Result<Self, String> {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        let built = options.offline().with_pattern_options(patterns).build(schema);
        built.map(Self).map_err(|error| explain(&error, "the schema"))
    }

    /// Says which member is the first to break which rule. It quotes no value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value).map_err(|error| explain(&error, "the payload"))
    }
}

fn explain(error: &ValidationError<'_>, whole: &str) -> String {
    let path: Vec<_> = error.instance_path().iter().map(|step| step.to_string()).collect();
    let place = if path.is_empty() { whole.into() } else { format!("`{}`", cut(&path.join("."), MAX_PATH_CHARS)) };
    format!("{place}: {}", cut(&rule(error), MAX_RULE_CHARS))
}

fn rule(error: &ValidationError<'_>) -> String {
    match error.kind() {
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            format!("leave out what the schema does not list: {}", unexpected.join(", "))
        }
        ValidationErrorKind::Required { property } => format!("the member {property} is missing"),
        ValidationErrorKind::Enum { options } => format!("it must be one of {options}"),
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let reasons = context.iter().filter_map(|errors| errors.first()).map(|inner| {
                if inner.instance_path() == error.instance_path() { rule(inner) } else { explain(inner, "it") }
            });
            format!("it fits none of the choices ({})", reasons.collect::<Vec<_>>().join("; "))
        }
        _ => error.masked_with("it").to_string(),
    }
}

fn cut(text: &str, max_chars: usize) -> String {
    let start: String = text.chars().take(max_chars).collect();
    format!("{}{}", visible(&start), if start.len() < text.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_names_the_member_and_the_rule_and_stays_short() {
        let line = json!({"properties": {"count": {"minimum": 1}, "unit": {"enum": ["kg", "g", "t", "lb"]}}});
        let members = json!({"lines": {"items": line}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}});
        let schema = json!({"properties": members, "required": ["lines"], "additionalProperties": false});
        let schema = Schema::new(&schema).unwrap();
        assert_eq!(schema.check(&json!({"lines": [{"count": 1}]})), Ok(()));
        for (payload, message) in [
            (json!({}), "the payload: the member \"lines\" is missing"),
            (json!({"lines": [{"count": 0}]}), "`lines.0.count`: it is less than the minimum of 1"),
            (json!({"lines": [{"unit": "x"}]}), r#"`lines.0.unit`: it must be one of ["kg","g","t","lb"]"#),
            (json!({"lines": [], "a\n": 1}), "the payload: leave out what the schema does not list: a<U+000A>"),
            (
                json!({"lines": [], "note": 1}),
                r#"`note`: it fits none of the choices (it is not of type "string"; it is not of type "null")"#,
            ),
        ] {
            assert_eq!(schema.check(&payload), Err(message.into()));
        }
        assert!(schema.check(&json!({"lines": [], "x".repeat(100_000): 1})).unwrap_err().len() < 500);
    }

    #[test]
    fn a_broken_schema_or_a_reference_outside_it_is_refused() {
        let outside = ["http://127.0.0.1:1/schema.json", "file:///schema.json"].map(|url| json!({"$ref": url}));
        for schema in outside.into_iter().chain([json!({"type": "text"}), json!({"pattern": "("})]) {
            assert!(Schema::new(&schema).is_err(), "{schema}");
        }
    }

    #[test]
    fn a_pattern_that_would_backtrack_for_ever_refuses() {
        for pattern in ["^(a+)+$", "^((?=a)a+)+$"] {
            let schema = Schema::new(&json!({"pattern": pattern})).unwrap();
            assert_eq!(schema.check(&json!("aaa")), Ok(()));
            assert!(schema.check(&json!("a".repeat(200) + "!")).is_err());
        }
    }

    #[test]
    fn formats_are_enforced_where_that_is_asked() {
        assert!(Schema::with_formats(&json!({"format": "date"})).unwrap().check(&json!("soon")).is_err());
        assert!(Schema::with_formats(&json!({"format": "dates"})).is_err());
        assert!(Schema::new(&json!({"format": "dates"})).is_ok());
    }
}
