use std::{collections::BTreeSet, time::Duration};

use approval_adapters::{
    AgentMail,
    agentmail::{CredentialNames, Reply, Request, StandIn},
};
use approval_core::{Adapter, Timestamp, Value, Window, json, observe, probe};

use crate::{Granted, ending, is_alone, message, storing, with};

const SEND: &str = "POST /messages/send";

pub fn mail() -> Value {
    json!({"from": StandIn::INBOX.to_uppercase(), "to": "you@example.org", "subject": "Hello", "body": "Words"})
}

async fn send(api: &StandIn, payload: &Value) -> crate::Result {
    Granted::new(AgentMail::default(), payload).execute(&api.credentials()).await
}

pub fn posts(api: &StandIn) -> Vec<Request> {
    api.requests().into_iter().filter(|request| request.route.starts_with("POST")).collect()
}

fn status(status: u16) -> Reply {
    Reply::Json(status, json!({"code": "some_code", "message": "unapproved words"}))
}

#[tokio::test]
async fn every_approved_field_is_posted_in_the_terms_of_the_api() {
    let api = StandIn::start().unwrap();
    let changes = json!({
        "from": format!("Bot <{}>", StandIn::INBOX),
        "cc": "Doe, Jane <jane@example.org>",
        "bcc": ["boss@example.org"],
        "reply_to": "desk@example.org",
        "in_reply_to": "earlier@example.org",
        "content_type": "text/html",
        "attachments": [{"filename": "a.txt", "text": "a"}],
    });
    let done = send(&api, &with(mail(), changes)).await.unwrap();
    let posted = json!({
        "to": ["you@example.org"],
        "cc": ["\"Doe, Jane\" <jane@example.org>"],
        "bcc": ["boss@example.org"],
        "reply_to": ["desk@example.org"],
        "subject": "Hello",
        "html": "Words",
        "headers": {"In-Reply-To": "<earlier@example.org>", "References": "<earlier@example.org>"},
        "attachments": [{"filename": "a.txt", "content_type": "text/plain", "content": "YQ=="}],
    });
    assert_eq!(api.sent(), [posted]);
    assert_eq!(done.provider_ref.unwrap().id, "<m1@agentmail.example>");
    assert_eq!((&done.detail["mode"], &done.detail["recipients"]), (&json!("direct"), &json!(3)));
}

#[tokio::test]
async fn both_parts_a_thread_and_an_inline_file_are_posted_and_a_group_is_refused() {
    let api = StandIn::start().unwrap();
    let changes = json!({
        "to": "", "bcc": "a@bücher.example", "html": "<img src=cid:a>", "references": "<a@example.org> <b@example.org>",
        "attachments": [{"filename": "a", "text": "a", "content_type": "image/svg+xml;charset=utf-8", "content_id": "a"}],
    });
    send(&api, &with(mail(), changes)).await.unwrap();
    let posted = json!({
        "bcc": ["a@xn--bcher-kva.example"], "subject": "Hello", "text": "Words", "html": "<img src=cid:a>",
        "headers": {"References": "<a@example.org> <b@example.org>"},
        "attachments": [{
            "filename": "a", "content_type": "image/svg+xml; charset=utf-8", "content": "YQ==",
            "content_id": "a", "content_disposition": "inline",
        }],
    });
    assert_eq!(api.sent(), [posted]);
    let draft = json!({"inbox_id": "i", "draft_id": "d1", "to": ["a@straße.example"], "subject": "", "text": ""});
    for (payload, named) in [(with(mail(), json!({"cc": "Team: a@example.org;"})), "a group"), (draft, "xn--")] {
        assert!(AgentMail::default().validate(&payload).unwrap_err().message.contains(named));
    }
}

#[test]
fn a_bad_payload_is_refused() {
    for (payload, code) in [
        (with(mail(), json!({"draft_id": "d1"})), "ambiguous"),
        (with(mail(), json!({"text": null})), "ambiguous"),
        (json!({"to": "you@example.org"}), "invalid"),
        (json!("from"), "invalid"),
        (with(mail(), json!({"subject": "a\nb"})), "invalid"),
        (with(mail(), json!({"subject": "=?utf-8?q?other?="})), "invalid"),
        (with(mail(), json!({"cc": vec!["a@example.org"; 50]})), "invalid"),
        (with(mail(), json!({"body": "x".repeat(6_000_000)})), "invalid"),
        (json!({"inbox_id": "i", "draft_id": "..", "to": ["a@example.org"], "subject": "", "text": ""}), "invalid"),
    ] {
        assert_eq!(AgentMail::default().validate(&payload).unwrap_err().code, format!("agentmail-payload-{code}"));
    }
}

#[tokio::test]
async fn another_sender_is_refused_before_the_spend() {
    let api = StandIn::start().unwrap();
    for from in ["ceo@example.org".to_owned(), format!("The CEO <{}>", StandIn::INBOX)] {
        let result = send(&api, &with(mail(), json!({"from": from}))).await;
        assert_eq!(ending(&result), ("unspent", "agentmail-from-mismatch"));
        assert!(message(&result).contains("Bot <bot@agentmail.example>"));
    }
    assert!(posts(&api).is_empty());
}

#[tokio::test]
async fn an_inbox_or_a_setting_that_cannot_send_costs_no_grant() {
    let (api, granted) = (StandIn::start().unwrap(), Granted::new(AgentMail::default(), &mail()));
    for (reply, code) in [
        (status(403), "agentmail-unauthorized"),
        (status(503), "agentmail-server-error"),
        (Reply::Cut, "agentmail-unreachable"),
        (Reply::Json(200, json!({"email": StandIn::INBOX, "status": "paused"})), "agentmail-rejected"),
        (Reply::Json(200, json!({"email": StandIn::INBOX, "more": "x".repeat(8 << 20)})), "agentmail-unreachable"),
    ] {
        api.script("GET ", [reply]);
        assert_eq!(ending(&granted.execute(&api.credentials()).await), ("unspent", code));
    }
    for change in [("agentmail.api_key", "a key"), ("agentmail.inbox_id", ".."), ("agentmail.draft_send", "yes")] {
        let result = granted.execute(&storing(api.credentials(), &[change])).await;
        assert_eq!(ending(&result), ("unspent", "agentmail-config-invalid"));
        assert!(message(&result).contains(change.0));
    }
    granted.execute(&api.credentials()).await.unwrap();
}

#[tokio::test]
async fn a_clear_refusal_is_a_failure_that_quotes_only_the_code() {
    for (number, code) in [(400, "rejected"), (401, "unauthorized"), (404, "not-found"), (429, "rate-limited")] {
        let api = StandIn::start().unwrap();
        api.script(SEND, [status(number)]);
        let result = send(&api, &mail()).await;
        assert_eq!((ending(&result), posts(&api).len()), (("failed", format!("agentmail-{code}").as_str()), 1));
        assert!(message(&result).contains("some_code") && !message(&result).contains("unapproved"));
    }
}

#[tokio::test]
async fn an_unclear_answer_stays_unknown_whatever_refusal_follows() {
    for (replies, code) in [
        (vec![status(503); 3], "agentmail-server-error"),
        (vec![status(408), status(400)], "agentmail-rejected"),
        (vec![status(409), status(429), status(403)], "agentmail-conflict"),
        (vec![status(200), status(401)], "agentmail-server-error"),
        (vec![Reply::Cut, status(404)], "agentmail-unreachable"),
        (vec![Reply::Header(503, "retry-after: 3600".into())], "agentmail-server-error"),
    ] {
        let api = StandIn::start().unwrap();
        api.script(SEND, replies.clone());
        assert_eq!(ending(&send(&api, &mail()).await), ("unknown", code));
        let keys: BTreeSet<_> = posts(&api).iter().map(|post| post.headers["idempotency-key"].clone()).collect();
        assert_eq!((posts(&api).len(), keys.len()), (replies.len(), 1), "{replies:?}");
    }
}

#[tokio::test]
async fn a_retry_settles_a_lost_answer_without_a_second_mail() {
    for reply in [Reply::Cut, Reply::Silence] {
        let api = StandIn::start().unwrap();
        api.script(SEND, [reply]);
        let adapter = AgentMail::default().with_timeout(Duration::from_secs(3));
        Granted::new(adapter, &mail()).execute(&api.credentials()).await.unwrap();
        assert_eq!((posts(&api).len(), api.sent().len()), (2, 1));
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (api, elsewhere) = (StandIn::start().unwrap(), StandIn::start().unwrap());
    api.script(SEND, vec![Reply::Header(307, format!("location: {}/", elsewhere.base())); 3]);
    assert_eq!(ending(&send(&api, &mail()).await), ("unknown", "agentmail-rejected"));
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_proxy_variable_does_not_get_the_key() {
    let proxy = StandIn::start().unwrap();
    let base = proxy.base();
    let names = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "AGENTMAIL_API_BASE"];
    if is_alone(&[&names.map(|name| (name, base.as_str()))[..], &[("no_proxy", ""), ("NO_PROXY", "")]].concat()) {
        send(&StandIn::start().unwrap(), &mail()).await.unwrap();
    }
    assert!(proxy.requests().is_empty());
}

#[tokio::test]
async fn the_probe_only_reads_and_takes_renamed_credentials() {
    let (api, mut names) = (StandIn::start().unwrap(), CredentialNames::default());
    names.api_key = "support.key".into();
    let vault = storing(api.credentials(), &[("agentmail.api_key", "not-this-one"), ("support.key", StandIn::KEY)]);
    let found = probe(&AgentMail::default().with_credential_names(names), &vault).await.unwrap().unwrap();
    assert!(found.contains("Bot <bot@agentmail.example>"), "{found}");
    assert_eq!(Vec::from_iter(api.requests().into_iter().map(|request| request.route)), ["GET "]);
}

#[tokio::test]
async fn a_listing_says_when_it_is_not_whole() {
    let (api, adapter) = (StandIn::start().unwrap(), AgentMail::default());
    let window = Window::new(Timestamp::from_millis(0), Timestamp::from_millis(1 << 42));
    let list = async || observe(&adapter, &api.credentials(), window).await.map(Option::unwrap);
    let entry = |id: usize, label| {
        let (id, to) = (format!("<{id}>"), ["a@example.org"]);
        json!({"message_id": id, "labels": [label], "timestamp": "2026-01-01T00:00:00Z", "to": to, "subject": "Hi"})
    };
    api.list(entry(0, "received"));
    (1..1000).for_each(|id| api.list(entry(id, "Sent")));
    let whole = list().await.unwrap();
    assert_eq!((whole.effects.len(), whole.truncated), (999, false));
    assert_eq!((whole.effects[0].id.as_str(), whole.effects[0].detail.as_str()), ("<1>", "\"Hi\" to 1 recipient"));
    let query = &api.requests()[0].query;
    assert_eq!(
        ["labels", "include_trash", "after"].map(|name| &query[name]),
        ["sent", "true", "1970-01-01T00:00:00.000Z"]
    );

    api.list(entry(1000, "sent"));
    assert!(list().await.unwrap().truncated);
    let undated = json!({"messages": [{"message_id": "<1>", "labels": ["sent"]}]});
    api.script("GET /messages", [Reply::Json(200, undated), Reply::Json(200, json!({})), status(500)]);
    assert!(list().await.unwrap().truncated);
    assert!(list().await.is_err() && list().await.is_err());
}
