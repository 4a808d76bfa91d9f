use approval_core::Digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Fields, has_encoded_word};

/// A file that the payload carries inline, so that its hash binds the bytes.
#[derive(Debug)]
pub struct Attachment<'a> {
    /// Its name, without a folder.
    pub filename: &'a str,
    /// Its media type, without parameters.
    pub content_type: &'a str,
    /// Whether it was given as text, and so is known to be UTF-8.
    pub is_text: bool,
    /// Its content.
    pub bytes: Vec<u8>,
}

impl<'a> Attachment<'a> {
    pub(crate) fn parse(value: &'a Value, path: &str) -> Result<Self, String> {
        let fields = Fields::of(value, path, &["filename", "content_type", "text", "content_base64"])?;
        let filename = fields.line("filename", 255)?;
        if matches!(filename.trim(), "" | "." | "..") || filename.contains(['/', '\\']) || has_encoded_word(filename) {
            return Err(fields.problem("filename", "must be a plain name with no folder, such as report.pdf"));
        }
        let (bytes, is_text) = match (fields.optional_text("text")?, fields.optional_text("content_base64")?) {
            (Some(text), None) => (text.as_bytes().to_vec(), true),
            (None, Some(encoded)) => {
                // The `base64` command wraps its lines.
                let decoded = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], ""));
                (decoded.map_err(|_| fields.problem("content_base64", "must be standard, padded base64"))?, false)
            }
            _ => return Err(format!("`{path}` needs exactly one of `text` and `content_base64`")),
        };
        let fallback = if is_text { "text/plain" } else { "application/octet-stream" };
        let content_type = fields.optional_text("content_type")?.unwrap_or(fallback);
        if !is_leaf_type(content_type) {
            let problem = "must be a type such as application/pdf, with no parameters, and not multipart or message";
            return Err(fields.problem("content_type", problem));
        }
        Ok(Self { filename, content_type, is_text, bytes })
    }

    pub(crate) fn summary(&self) -> String {
        let Self { filename, content_type, bytes, .. } = self;
        format!("{filename} ({content_type}, {} bytes, SHA-256 {})", bytes.len(), Digest::of(bytes))
    }

    pub(crate) fn schema() -> Value {
        json!({
            "type": "object",
            "description": "A file. Give exactly one of text and content_base64.",
            "properties": {
                "filename": {"type": "string"},
                "content_type": {"type": "string", "description": "Such as application/pdf"},
                "text": {"type": "string", "description": "The content of a text file"},
                "content_base64": {"type": "string", "description": "The content of any file, in base64"},
            },
            "required": ["filename"],
            "additionalProperties": false,
        })
    }
}

/// A multipart or message type would have its bytes read as further parts, which the approver was not shown.
fn is_leaf_type(content_type: &str) -> bool {
    let token = |text: &str| {
        (1..=127).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c))
    };
    content_type.split_once('/').is_some_and(|(kind, subtype)| {
        token(kind) && token(subtype) && !["multipart", "message"].contains(&kind.to_ascii_lowercase().as_str())
    })
}
