use std::fmt;

use encoding_rs::Encoding;

use crate::has_encoded_word;

const MAX_BYTES: usize = 900;
const NOT_A_TYPE: &str = "must be a type such as application/pdf or `text/calendar; method=REQUEST`";

/// An attachment's media type.
#[derive(Debug)]
pub struct MediaType<'a> {
    /// Such as `text/calendar`.
    pub essence: &'a str,
    /// Each name in lower case, and its value without quotes.
    pub parameters: Vec<(String, &'a str)>,
}

impl<'a> MediaType<'a> {
    /// The error continues a sentence that names the field.
    pub(crate) fn parse(text: &'a str, filename: &str) -> Result<Self, &'static str> {
        let mut parts = text.split(';').map(|part| part.trim_matches(' '));
        let mut parsed = Self { essence: parts.next().unwrap_or_default(), parameters: Vec::new() };
        let (kind, subtype) = parsed.essence.split_once('/').ok_or(NOT_A_TYPE)?;
        if text.len() > MAX_BYTES || !is_token(kind) || !is_token(subtype) {
            return Err(NOT_A_TYPE);
        }
        // A reader would take their bytes for further parts of this very mail, or fetch them from elsewhere.
        if ["multipart", "message"].contains(&kind.to_ascii_lowercase().as_str()) && !parsed.is_mail() {
            return Err("may not be multipart, or any message type but message/rfc822");
        }
        for part in parts.filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=').ok_or(NOT_A_TYPE)?;
            let (name, value) = (name.trim_end_matches(' ').to_ascii_lowercase(), value.trim_start_matches(' '));
            let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
            let is_plain = value.chars().all(|c| matches!(c, ' '..='~') && !"\"\\".contains(c));
            match name.as_str() {
                "name" | "filename" if value == filename => {}
                "name" | "filename" => return Err("names another file than `filename` does; remove that parameter"),
                "charset" if Encoding::for_label_no_replacement(value.as_bytes()).is_none() => {
                    return Err("has a charset in which the approver cannot be shown the file; use utf-8");
                }
                _ if !is_token(&name) || !is_plain || has_encoded_word(value) => return Err(NOT_A_TYPE),
                _ if parsed.parameter(&name).is_some() => return Err("has the same parameter twice"),
                _ => parsed.parameters.push((name, value)),
            }
        }
        Ok(parsed)
    }

    /// Whether it is a whole mail, as when one is forwarded.
    pub fn is_mail(&self) -> bool {
        self.essence.eq_ignore_ascii_case("message/rfc822")
    }

    /// The value of the parameter `name`.
    pub fn parameter(&self, name: &str) -> Option<&'a str> {
        self.parameters.iter().find(|(known, _)| known == name).map(|(_, value)| *value)
    }
}

/// RFC 6838's characters. They lack the `*` by which a parameter is continued or encoded.
fn is_token(text: &str) -> bool {
    (1..=127).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$&^+-._".contains(c))
}

impl fmt::Display for MediaType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.essence)?;
        self.parameters.iter().try_for_each(|(name, value)| match is_token(value) {
            true => write!(f, "; {name}={value}"),
            false => write!(f, "; {name}=\"{value}\""),
        })
    }
}
