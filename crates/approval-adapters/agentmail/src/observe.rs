//! What the inbox says it sent.

use std::collections::HashSet;

use approval_core::{Effect, Failure, Observation, Value, Window};

use crate::{
    api::{Api, SERVER_ERROR},
    draft::has_label,
};

const WHAT: &str = "listing sent mail";
const MAX_PAGES: usize = 10;
/// Without the four `include` flags, moving a mail to the trash would hide it.
const FILTER: [(&str, &str); 6] = [
    ("labels", "sent"),
    ("limit", "100"),
    ("include_spam", "true"),
    ("include_blocked", "true"),
    ("include_unauthenticated", "true"),
    ("include_trash", "true"),
];

pub async fn sent_mail(api: &Api, window: Window) -> Result<Observation, Failure> {
    let (after, before) = (window.since.to_string(), window.until.to_string());
    let (mut effects, mut seen, mut cursor) = (Vec::new(), HashSet::new(), None::<String>);
    let mut skipped = false;
    for _ in 0..MAX_PAGES {
        let mut query = [&FILTER[..], &[("after", &after), ("before", &before)]].concat();
        query.extend(cursor.as_deref().map(|token| ("page_token", token)));
        let page = api.get(WHAT, &["messages"], &query).await?;
        let no_list = || Failure::refused(SERVER_ERROR, format!("{WHAT}: AgentMail's answer has no `messages`"));
        for message in page.get("messages").and_then(Value::as_array).ok_or_else(no_list)? {
            if message["labels"].is_array() && !has_label(&message["labels"], "sent") {
                continue;
            }
            match effect(message) {
                Some(effect) => effects.extend(seen.insert(effect.id.clone()).then_some(effect)),
                None => skipped = true,
            }
        }
        cursor = page.get("next_page_token").and_then(Value::as_str).filter(|token| !token.is_empty()).map(Into::into);
        if cursor.is_none() {
            break;
        }
    }
    Ok(Observation::new(effects, skipped || cursor.is_some()))
}

fn effect(message: &Value) -> Option<Effect> {
    let id = message["message_id"].as_str().filter(|id| !id.is_empty() && has_label(&message["labels"], "sent"))?;
    let at = message["timestamp"].as_str()?.parse().ok()?;
    let recipients: usize = ["to", "cc", "bcc"].iter().filter_map(|name| message[name].as_array()).map(Vec::len).sum();
    let subject = message["subject"].as_str().unwrap_or_default();
    let detail = format!("\"{subject}\" to {recipients} recipient{}", if recipients == 1 { "" } else { "s" });
    Some(Effect::new(id, approval_mail::CLASS, at, detail))
}
