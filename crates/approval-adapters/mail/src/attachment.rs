use approval_core::Digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Fields, MediaType, fields::bare_id, has_encoded_word};

const MEMBERS: [&str; 5] = ["filename", "content_type", "content_id", "text", "content_base64"];
/// RFC 5322, without the line's end.
const MAX_LINE_BYTES: usize = 998;

/// A file that the payload carries inline, so that its hash binds the bytes.
#[derive(Debug)]
pub struct Attachment<'a> {
    /// Its name, without a folder.
    pub filename: &'a str,
    /// Its media type.
    pub content_type: MediaType<'a>,
    /// The id by which the HTML shows it inline, without angle brackets.
    pub content_id: Option<&'a str>,
    /// Whether it was given as text, and so is known to be UTF-8.
    pub is_text: bool,
    /// Its content.
    pub bytes: Vec<u8>,
}

impl<'a> Attachment<'a> {
    pub(crate) fn parse(value: &'a Value, path: &str) -> Result<Self, String> {
        let fields = Fields::of(value, path, &MEMBERS)?;
        let filename = fields.line("filename", 255)?;
        if matches!(filename.trim(), "" | "." | "..") || filename.contains(['/', '\\']) || has_encoded_word(filename) {
            return Err(fields.problem("filename", "must be a plain name with no folder, such as report.pdf"));
        }
        let (mut bytes, is_text) = match (fields.optional_text("text")?, fields.optional_text("content_base64")?) {
            (Some(text), None) => (text.as_bytes().to_vec(), true),
            (None, Some(encoded)) => {
                // The `base64` command wraps its lines.
                let decoded = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], ""));
                (decoded.map_err(|_| fields.problem("content_base64", "must be standard, padded base64"))?, false)
            }
            (None, None) if fields.text("text").is_ok() => (Vec::new(), true),
            (None, None) if fields.text("content_base64").is_ok() => (Vec::new(), false),
            _ => return Err(format!("`{path}` needs exactly one of `text` and `content_base64`")),
        };
        let fallback = if is_text { "text/plain" } else { "application/octet-stream" };
        let content_type = fields.optional_text("content_type")?.unwrap_or(fallback);
        let content_type =
            MediaType::parse(content_type, filename).map_err(|problem| fields.problem("content_type", problem))?;
        let misreads = |charset: &str| {
            !(charset.eq_ignore_ascii_case("utf-8") || charset.eq_ignore_ascii_case("us-ascii") && bytes.is_ascii())
        };
        if is_text && content_type.parameter("charset").is_some_and(misreads) {
            return Err(fields.problem("content_type", "must have the charset utf-8, in which `text` is sent"));
        }
        if content_type.is_mail() {
            let problem = "has a NUL, a lone carriage return or a line of over 998 bytes, which no message/rfc822 may";
            bytes =
                as_mail(&bytes).ok_or_else(|| format!("`{path}` {problem}; send it as application/octet-stream"))?;
        }
        let id = |text| bare_id(text).ok_or_else(|| fields.problem("content_id", "must be one word, such as logo"));
        let content_id = fields.optional_text("content_id")?.map(id).transpose()?;
        Ok(Self { filename, content_type, content_id, is_text, bytes })
    }

    pub(crate) fn summary(&self) -> String {
        let Self { filename, content_type, bytes, .. } = self;
        let inline = self.content_id.map(|id| format!("inline as cid:{id}, ")).unwrap_or_default();
        format!("{filename} ({content_type}, {inline}{} bytes, SHA-256 {})", bytes.len(), Digest::of(bytes))
    }

    pub(crate) fn schema() -> Value {
        json!({
            "type": "object",
            "description": "A file. Give exactly one of text and content_base64.",
            "properties": {
                "filename": {"type": "string"},
                "content_type": {"type": "string", "description": "Such as application/pdf or message/rfc822. It may have parameters"},
                "content_id": {"type": "string", "description": "Shows the file inside the HTML, where that says cid:THIS_ID"},
                "text": {"type": "string", "description": "The content of a text file"},
                "content_base64": {"type": "string", "description": "The content of any file, in base64"},
            },
            "required": ["filename"],
            "additionalProperties": false,
        })
    }
}

/// An attached mail may not be encoded (RFC 2046), so it gets its CRLF line ends before the approver sees its digest.
fn as_mail(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut mail = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        if line.len() > MAX_LINE_BYTES || line.contains(&0) || line.contains(&b'\r') {
            return None;
        }
        mail.extend_from_slice(line);
        mail.extend_from_slice(b"\r\n");
    }
    Some(mail)
}
