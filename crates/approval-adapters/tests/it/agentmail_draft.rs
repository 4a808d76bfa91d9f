use approval_adapters::{
    AgentMail,
    agentmail::{Reply, StandIn},
};
use approval_core::{Failure, Secret, Value, json};

use crate::{Granted, agentmail::posts, ending, fields, message, storing, with};

const READ: &str = "GET /drafts/d1";
const SEND: &str = "POST /drafts/d1/send";

pub fn payload() -> Value {
    json!({
        "inbox_id": StandIn::INBOX,
        "draft_id": "d1",
        "to": ["a@example.org", "b@example.org"],
        "reply_to": ["desk@example.org"],
        "subject": "Hello",
        "text": "Approved words",
    })
}

pub fn draft(changes: Value) -> Value {
    with(with(payload(), json!({"labels": ["mine"], "cc": [], "html": null, "preview": "Approved"})), changes)
}

pub fn api_with_draft() -> StandIn {
    let api = StandIn::start().unwrap();
    api.set_draft(Some(draft(json!({}))));
    api
}

async fn snapshot(api: &StandIn) -> Result<Value, Failure> {
    AgentMail::default().snapshot_draft(&Secret::new(StandIn::KEY), Some(&api.base()), StandIn::INBOX, "d1").await
}

/// Fields that no snapshot binds.
fn unbound() -> [(&'static str, Value); 10] {
    [
        ("html", json!("<p>unapproved</p>")),
        ("attachments", json!([{"filename": "unapproved"}])),
        ("send_at", json!("2026-01-01T00:00:00Z")),
        ("send_status", json!("scheduled")),
        ("labels", json!(["Scheduled"])),
        ("forward_of", json!("<unapproved>")),
        ("in_reply_to", json!("<unapproved>")),
        ("references", json!(["<unapproved>"])),
        ("draft_id", json!("unapproved")),
        ("invented_next_year", json!(true)),
    ]
}

#[tokio::test]
async fn a_snapshot_binds_and_shows_what_a_recipient_gets() {
    let api = api_with_draft();
    assert_eq!(snapshot(&api).await.unwrap(), payload());
    let shown = fields(&AgentMail::default(), &payload()).join("; ");
    let expected = "To: a@example.org, b@example.org; Reply-To: desk@example.org; Subject: Hello; Draft: d1";
    assert_eq!(shown, format!("From: {}; {expected}", StandIn::INBOX));

    api.set_draft(Some(draft(json!({"subject": null}))));
    Granted::new(AgentMail::default(), &snapshot(&api).await.unwrap()).execute(&api.credentials()).await.unwrap();
    assert_eq!(snapshot(&api).await.unwrap_err().code, "agentmail-draft-missing");
}

#[tokio::test]
async fn a_draft_that_cannot_be_bound_is_refused_at_the_snapshot() {
    let api = StandIn::start().unwrap();
    for (name, value) in unbound().into_iter().chain([("to", json!([])), ("text", json!(7))]) {
        api.set_draft(Some(draft(json!({name: value}))));
        let Failure { code, message, .. } = snapshot(&api).await.unwrap_err();
        assert!(code == "agentmail-draft-unusable" && message.contains(&format!("`{name}`")), "{name}: {message}");
    }
}

#[tokio::test]
async fn drift_is_named_not_quoted_and_costs_no_grant() {
    let (api, granted) = (StandIn::start().unwrap(), Granted::new(AgentMail::default(), &payload()));
    let bound = [
        ("to", json!(["b@example.org", "a@example.org"])),
        ("cc", json!(["unapproved@example.org"])),
        ("bcc", json!(["unapproved@example.org"])),
        ("reply_to", json!(null)),
        ("subject", json!("unapproved")),
        ("text", json!("unapproved")),
    ];
    for (name, value) in bound.into_iter().chain(unbound()) {
        api.set_draft(Some(draft(json!({name: value}))));
        let result = granted.execute(&api.credentials()).await;
        assert_eq!(ending(&result), ("unspent", "agentmail-draft-drifted"), "{name}");
        assert!(message(&result).contains(&format!("`{name}`")) && !message(&result).contains("unapproved"));
    }
    api.set_draft(Some(json!([])));
    assert_eq!(ending(&granted.execute(&api.credentials()).await), ("unspent", "agentmail-draft-drifted"));
    api.set_draft(None);
    assert_eq!(ending(&granted.execute(&api.credentials()).await), ("unspent", "agentmail-draft-missing"));

    api.set_draft(Some(draft(json!({"bcc": null, "updated_at": "2026-02-02T00:00:00Z", "attachments": []}))));
    granted.execute(&api.credentials()).await.unwrap();
    assert_eq!(Vec::from_iter(posts(&api).into_iter().map(|post| post.route)), [SEND]);
}

#[tokio::test]
async fn a_draft_is_sent_only_from_the_inbox_that_was_shown() {
    let api = api_with_draft();
    let other = Granted::new(AgentMail::default(), &with(payload(), json!({"inbox_id": "ceo@example.org"})));
    assert_eq!(ending(&other.execute(&api.credentials()).await), ("unspent", "agentmail-inbox-mismatch"));
    api.script("GET ", [Reply::Json(200, json!({"email": "ceo@example.org"}))]);
    let result = Granted::new(AgentMail::default(), &payload()).execute(&api.credentials()).await;
    assert_eq!(ending(&result), ("unspent", "agentmail-from-mismatch"));
}

#[tokio::test]
async fn drift_after_the_spend_stops_the_send() {
    let api = api_with_draft();
    api.script(READ, [Reply::Usual, Reply::Json(200, draft(json!({"text": "unapproved"})))]);
    let result = Granted::new(AgentMail::default(), &payload()).execute(&api.credentials()).await;
    assert_eq!((ending(&result), posts(&api).len()), (("failed", "agentmail-draft-drifted"), 0));
}

#[tokio::test]
async fn drift_between_attempts_stops_the_retry() {
    let api = api_with_draft();
    api.script(SEND, [Reply::EditDraft(503, draft(json!({"text": "unapproved"})))]);
    let result = Granted::new(AgentMail::default(), &payload()).execute(&api.credentials()).await;
    assert_eq!((ending(&result), api.sent().len()), (("unknown", "agentmail-server-error"), 0));
}

#[tokio::test]
async fn a_draft_that_left_unanswered_is_confirmed_by_its_key() {
    let api = api_with_draft();
    api.script(SEND, [Reply::Cut]);
    Granted::new(AgentMail::default(), &payload()).execute(&api.credentials()).await.unwrap();
    assert_eq!(api.sent().len(), 1);
}

#[tokio::test]
async fn snapshot_mode_posts_the_approved_words_and_deletes_the_draft() {
    for (deletion, remains) in [(Reply::Usual, false), (Reply::Json(403, json!({})), true)] {
        let api = api_with_draft();
        api.script("POST /messages/send", [Reply::EditDraft(503, draft(json!({"text": "unapproved"})))]);
        api.script("DELETE /drafts/d1", [deletion]);
        let vault = storing(api.credentials(), &[("agentmail.draft_send", "snapshot")]);
        let done = Granted::new(AgentMail::default(), &payload()).execute(&vault).await.unwrap();
        let mut approved = payload();
        approved.as_object_mut().unwrap().retain(|name, _| !name.ends_with("_id"));
        assert_eq!(api.sent(), [approved]);
        assert_eq!((done.detail["warning"].is_string(), snapshot(&api).await.is_ok()), (remains, remains));
    }
}
