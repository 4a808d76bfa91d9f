//! What an answer says about the effect, and how much of it the agent gets.

use approval_core::{Credentials, Failure, Receipt, Value, json, policy::HttpEntry};
use approval_http::Answer;

const MAX_BODY_BYTES: usize = 256 << 10;
/// The gate keeps 4 KiB of a failure's message.
const MAX_QUOTED_BYTES: usize = 3 << 10;

pub fn of(entry: &HttpEntry, answer: &Answer, credentials: &Credentials) -> Result<Receipt, Failure> {
    let parsed = serde_json::from_slice::<Value>(answer.bytes()).ok();
    let judged = judge(entry, answer, parsed.as_ref());
    let reference = parsed.as_ref().and_then(|parsed| entry.reference_in(parsed));
    let body = parsed.unwrap_or_else(|| match answer.bytes() {
        [] => Value::Null,
        bytes => String::from_utf8_lossy(bytes).into(),
    });
    match judged {
        Ok(()) => {
            let receipt = Receipt::default().with_detail(detail(answer, body, credentials));
            Ok(reference.into_iter().fold(receipt, Receipt::with_provider_ref))
        }
        Err(mut failure) if !body.is_null() => {
            failure.message += &format!(": {}", start_of(body, MAX_QUOTED_BYTES, credentials));
            Err(failure)
        }
        Err(failure) => Err(failure),
    }
}

fn judge(entry: &HttpEntry, answer: &Answer, parsed: Option<&Value>) -> Result<(), Failure> {
    let (name, status) = (&entry.name, answer.status());
    let refused =
        |code: &str, with: &str| Failure::refused(format!("{name}-{code}"), format!("{name} answered {status} {with}"));
    let in_doubt = |code: &str, with: &str| match refused(code, with) {
        failure if entry.is_read => failure,
        Failure { code, message, .. } => Failure::unknown(code, format!("{message}, so the effect may have happened")),
    };
    // With no idempotency key, it cannot mean that an earlier try is still under way.
    if status == 409 && entry.request.idempotency_header.is_none() {
        return Err(refused("409", "Conflict"));
    }
    answer.check_status()?;
    let may_hide_an_error = !entry.failed_when.is_empty() || !entry.unknown_when.is_empty();
    let is_empty = answer.bytes().is_empty() && answer.lost_body().is_none();
    match parsed {
        Some(body) if entry.unknown_when.hold(body) => Err(in_doubt("doubtful-answer", "with an error")),
        Some(body) if entry.failed_when.hold(body) => Err(refused("error-answer", "with an error")),
        None if may_hide_an_error && !is_empty => Err(in_doubt("bad-answer", "with a body that cannot be checked")),
        _ => Ok(()),
    }
}

fn detail(answer: &Answer, body: Value, credentials: &Credentials) -> Value {
    let status = answer.status();
    match answer.lost_body() {
        Some(why) => json!({"status": status, "body": null, "incomplete": why.to_string()}),
        None if answer.bytes().len() > MAX_BODY_BYTES => {
            let why = format!("the body has {} bytes, of which this is the start as text", answer.bytes().len());
            json!({"status": status, "body": start_of(body, MAX_BODY_BYTES, credentials), "incomplete": why})
        }
        None => json!({"status": status, "body": body}),
    }
}

/// Secrets go first, since the gate would not know one that the cut had split.
fn start_of(body: Value, max_bytes: usize, credentials: &Credentials) -> String {
    let mut text = match credentials.redacted(body) {
        Value::String(text) => text,
        other => other.to_string(),
    };
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push('…');
    }
    text
}
