use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use approval_adapter_http::Http;
use approval_conformance::{Case, HttpStandIn};
use approval_core::{
    Adapter, Attempt, Decision, OwnerGesture, Payload, Proposal, Refusal, Value, json, policy::Policy,
};

use crate::{Granted, Result, ending, fields, message};

const KEY: &str = "sk/a-made-up-key";
const VAULT: [(&str, &str); 1] = [("shop.key", KEY)];
const REFUND: &str = "\
class: financial.refund
request: POST URL/v1/charges/{charge}/refunds
auth: { bearer: shop.key }
body: form
payload:
  properties:
    charge: { type: string }
    amount: { type: integer, minimum: 1 }
    lines: { type: array, items: { properties: { note: { type: string } } } }
    metadata: { type: object, additionalProperties: { type: string } }
  required: [charge, amount]
cost: { member: amount, per_usd: 100 }
idempotency_header: Idempotency-Key
reference: id
failed_when: { ok: { is: false } }
unknown_when: { error: { is: internal } }
timeout: 3s";
const POST: &str = "class: shop.write\nrequest: POST URL/a\nauth: { bearer: shop.key }\nreference: id";
const READ: &str = "class: read.shop\nrequest: GET URL/a\nauth: { bearer: shop.key }";

fn declared(entry: &str, url: &str) -> std::result::Result<Http, Refusal> {
    let entry = entry.replace("URL", url).replace('\n', "\n    ");
    let blocks = "```yaml approval-policy\nversion: '0.1'\n```\n```yaml approval-extensions";
    let policy = Policy::parse(format!("{blocks}\nhttp:\n  shop:\n    {entry}\n```\n").as_bytes()).unwrap();
    Http::new(policy.http_entries()[0].clone())
}

fn offline(entry: &str) -> Http {
    declared(entry, "https://example.org").unwrap()
}

mod passes_the_suite {
    use super::*;

    approval_conformance::tests!(strict: {
        let server = HttpStandIn::start()?
            .refusal(200, json!({"ok": false}))
            .refusal(402, json!({"error": "declined"}))
            .doubt(200, json!({"ok": false, "error": "internal"}))
            .doubt(409, json!({"error": "under way"}));
        let payload = json!({"charge": "ch_1", "amount": 1250, "lines": [{"note": "late again"}]});
        Case::new(declared(REFUND, &server.url())?, payload)
            .credentials(VAULT)
            .far_side(server)
            .effect(
                "POST /v1/charges/ch_1/refunds\ncontent-type: application/x-www-form-urlencoded\n\
                 idempotency-key: {{any}}\nauthorization: Bearer sk/a-made-up-key\naccept: */*\n\n\
                 amount=1250&lines%5B0%5D%5Bnote%5D=late+again",
            )
            .waive("probe_is_read_only", "no request to the API is known to have no effect")
            .waive("observe_is_read_only", "an entry cannot list effects")
    });
}

/// Gives these answers in turn to requests whose body is empty or `{}`, and counts its connections.
fn scripted(answers: Vec<String>) -> (String, Arc<AtomicUsize>) {
    let (listener, connections) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let started = (format!("http://{}", listener.local_addr().unwrap()), connections.clone());
    let mut answers = answers.into_iter();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            connections.fetch_add(1, Ordering::SeqCst);
            let mut reader = BufReader::new(&stream);
            while let Some(Ok(head)) = (&mut reader).lines().next() {
                (&mut reader).lines().map_while(std::io::Result::ok).take_while(|line| !line.is_empty()).count();
                if head.starts_with("POST") {
                    reader.skip_until(b'}').unwrap();
                }
                let _ = (&stream).write_all(answers.next().unwrap().as_bytes());
                if answers.len() == 0 {
                    return;
                }
            }
        }
    });
    started
}

fn answer(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

async fn answered(entry: &str, answer: String) -> Result {
    Granted::new(declared(entry, &scripted(vec![answer]).0).unwrap(), &json!({})).execute(&VAULT).await
}

#[test]
fn a_value_cannot_change_the_shape_of_the_path() {
    let refund = offline(REFUND);
    for charge in ["", " ", ".", "..", "../x", "a..b", "a/b", "a\\b", "a?b", "a#b", "%2e", "a;b", "a\nb", "a\u{202e}"] {
        let refused = refund.validate(&json!({"charge": charge, "amount": 1})).unwrap_err();
        assert!(refused.message.starts_with("`charge` goes in the URL's path"), "{charge:?}: {refused}");
    }
    let refused = refund.validate(&json!({"charge": "a".repeat(20_000), "amount": 1})).unwrap_err();
    assert!(refused.message.contains("over the limit of 16 KiB"), "{refused}");
}

#[test]
fn a_member_that_is_not_listed_is_refused_at_any_depth() {
    let refund = offline(REFUND);
    let with = |name: &str, value: Value| refund.validate(&json!({"charge": "c", "amount": 1, name: value}));
    assert_eq!(with("metadata", json!({"any": "name"})), Ok(()));
    for (name, value, says) in [
        ("destination", json!("x"), "does not list: destination"),
        ("lines", json!([{"to": "x"}]), "`lines.0`: leave out"),
        ("lines", json!([["x"]]), "`lines.0`: it is not of type"),
        ("metadata", json!({"a][b": "x"}), "has a bracket"),
    ] {
        assert!(with(name, value).unwrap_err().message.contains(says), "{says}");
    }
}

#[test]
fn a_broken_schema_names_its_entry() {
    for rule in ["pattern: '('", "format: emial", "minLength: -1"] {
        let entry = format!("{POST}\npayload: {{ properties: {{ a: {{ {rule} }} }} }}");
        let refusal = declared(&entry, "https://example.org").err().unwrap();
        assert!(refusal.message.starts_with("line 6: http.shop.payload: "), "{refusal}");
    }
}

#[test]
fn the_cost_is_exact_or_rounded_up_and_never_negative() {
    let entry =
        format!("{POST}\npayload: {{ properties: {{ n: {{}} }}, required: [n] }}\ncost: {{ member: n, per_usd: 100 }}");
    let cost = |n: Value| offline(&entry).facts(&json!({"n": n})).ok().map(|facts| facts.cost().unwrap().to_string());
    for (n, dollars) in [(json!(5001), "50.01"), (json!("12.5"), "0.125"), (json!(0.000_001), "0.000001")] {
        assert_eq!(cost(n).as_deref(), Some(dollars));
    }
    for n in [json!(-1), json!("-1"), json!("1e3"), json!(true), json!(null)] {
        assert_eq!(cost(n), None);
    }
}

#[tokio::test]
async fn the_card_shows_the_request_that_is_sent() {
    let entry = "\
class: shop.write
request: METHOD URL/a%2Fb/{id}.json:cancel?v=1&q=is:{word}
query: { by: 'me and {word}' }
headers: { X-Version: '7' }
auth: { header: { name: X-Key, value: shop.key } }
fixed: { dry: false }
payload: { properties: { id: {}, word: {}, tags: {} }, required: [id, word] }";
    let payload = json!({"id": "é:1", "word": "a&b=c", "tags": ["x y"]});
    let target = "/a%2Fb/%C3%A9%3A1.json:cancel?v=1&q=is:a%26b%3Dc&by=me%20and%20a%26b%3Dc";
    for (method, more, body, shown) in [
        ("PATCH", "", r#"{"dry":false,"tags":["x y"]}"#, json!({"dry": false, "tags": ["x y"]})),
        ("DELETE", "&dry=false&tags%5B0%5D=x%20y", "", json!({"dry": "false", "tags[0]": "x y"})),
    ] {
        let server = HttpStandIn::start().unwrap();
        let granted = Granted::new(declared(&entry.replace("METHOD", method), &server.url()).unwrap(), &payload);
        granted.execute(&VAULT).await.unwrap();
        let sent = server.requests().remove(0);
        assert_eq!((&*sent.method, &sent.target, &*sent.body), (method, &format!("{target}{more}"), body.as_bytes()));
        assert_eq!((sent.header("x-version"), sent.header("x-key")), (Some("7"), Some(KEY)));

        let card = fields(&granted.adapter, &payload);
        assert_eq!(card[0], format!("Request: {method} {}{}", server.url(), sent.target));
        assert!(card.ends_with(&["Header: x-version: 7", "Login: shop.key, in the header X-Key"].map(String::from)));
        assert_eq!(granted.adapter.describe(&payload).unwrap().bodies[0].text, format!("{shown:#}"));
    }
}

#[tokio::test]
async fn a_success_stays_one_whatever_its_body() {
    let big_id = answered(POST, answer(201, r#"{"id": 18446744073709551615}"#)).await.unwrap();
    assert_eq!(big_id.detail, json!({"status": 201, "body": {"id": u64::MAX}}));
    assert_eq!(big_id.provider_ref.unwrap().id, u64::MAX.to_string());
    for (answer, body, is_incomplete) in [
        (answer(204, ""), Value::Null, false),
        (answer(200, "ok"), json!("ok"), false),
        (answer(200, "{}"), json!({}), false),
        (answer(200, &"x".repeat(9 << 20)), Value::Null, true),
        (answer(200, "cut short").replace("short", ""), Value::Null, true),
    ] {
        let done = answered(POST, answer).await.unwrap();
        assert_eq!((&done.detail["body"], done.detail["incomplete"].is_string()), (&body, is_incomplete));
        assert_eq!(done.provider_ref, None);
    }
}

#[tokio::test]
async fn each_answer_has_the_outcome_that_is_true_of_it() {
    let checked = format!("{POST}\nfailed_when: {{ errors.0: {{ absent: false }} }}");
    for (entry, status, body, expected) in [
        (POST, 422, r#"{"error": "title is too long"}"#, ("failed", "shop-422")),
        (POST, 409, "exists", ("failed", "shop-409")),
        (POST, 502, "gateway", ("unknown", "shop-502")),
        (&checked, 200, r#"{"errors": ["title is too long"]}"#, ("failed", "shop-error-answer")),
        (&checked, 200, r#"{"errors": []}"#, ("done", "")),
        (&checked, 204, "", ("done", "")),
        (&checked, 200, "<html>", ("unknown", "shop-bad-answer")),
        (READ, 502, "gateway", ("failed", "shop-502")),
        (READ, 302, "moved", ("failed", "shop-302")),
        (&checked.replace("shop.write", "read.shop"), 200, "<html>", ("failed", "shop-bad-answer")),
    ] {
        let result = answered(entry, answer(status, body)).await;
        assert_eq!(ending(&result), expected, "{status} {body}");
        assert!(result.is_ok() || message(&result).contains(body.split('"').nth(3).unwrap_or(body)));
    }
    assert_eq!([POST, READ].map(|entry| offline(entry).reversible()), [Some(false), Some(true)]);
}

#[tokio::test]
async fn a_cut_leaves_no_part_of_a_secret() {
    for (status, limit) in [(200, 256 << 10), (400, 3 << 10)] {
        let body = format!(r#"["{}{}{}"]"#, "x".repeat(limit - 14), KEY.replace('/', "\\/"), "x".repeat(99));
        let result = answered(POST, answer(status, &body)).await;
        let told = result.as_ref().map_or_else(|_| message(&result).into(), |done| done.detail.to_string());
        assert!(told.contains("x[redacted]") && !told.contains("a-made") && told.len() < limit + 200, "{status}");
    }
}

#[tokio::test]
async fn a_credential_that_no_header_can_hold_costs_no_grant() {
    let granted = Granted::new(declared(POST, "http://127.0.0.1:1").unwrap(), &json!({}));
    assert_eq!(ending(&granted.execute(&[("shop.key", "two\nlines")]).await), ("unspent", "shop-config-invalid"));
}

#[tokio::test]
async fn a_refused_access_token_is_replaced_once() {
    let tokens = HttpStandIn::start().unwrap().answer("POST /token", 200, json!({"access_token": "an-access-token"}));
    let oauth2 = format!("oauth2: {{ token_url: '{}/token', client_id: c, client_secret: shop.key }}", tokens.url());
    let entry = POST.replace("bearer: shop.key", &oauth2);
    for (second, expected) in [(200, ("done", "")), (401, ("failed", "shop-401"))] {
        let (url, _) = scripted(vec![answer(401, ""), answer(second, "an-access-token")]);
        let result = Granted::new(declared(&entry, &url).unwrap(), &json!({})).execute(&VAULT).await;
        assert_eq!(ending(&result), expected);
        assert!(format!("{result:?}").contains("[redacted]"));
    }
    assert_eq!(tokens.requests().len(), 4);
}

#[tokio::test]
async fn a_connection_is_used_again() {
    let (url, connections) = scripted(vec![answer(200, "1"), answer(200, "2")]);
    let Granted { gate, adapter, key } = Granted::new(declared(POST, &url).unwrap(), &json!({}));
    let (agent, mut again) = ("agent:test".parse().unwrap(), Proposal::new(Payload::new(&json!({})).unwrap()));
    again.key = Some("again".parse().unwrap());
    let again = gate.propose(&agent, &adapter, &again).unwrap().key;
    let owner = OwnerGesture::assert_the_owner_is_present("human:owner".parse().unwrap(), "cli").unwrap();
    gate.grant(&owner, &Decision::on(again.clone())).unwrap();
    for key in [key, again] {
        gate.execute(Attempt::new(agent.clone(), key), &adapter, &VAULT).await.unwrap();
    }
    assert_eq!(connections.load(Ordering::SeqCst), 1);
}
