//! Entries under `http`, from the set-up to the agent's answer.

use std::fs;

use approval_conformance::HttpStandIn;
use approval_core::{Value, json};

use crate::{
    serve_rig::Caller,
    support::{Output, POLICY, Scratch, finish},
    terminal::Terminal,
};

const KEY: &str = "a-made-up-key";

fn refund(url: &str) -> String {
    format!(
        "http:
  refund:
    class: financial.refund
    request: POST {url}/charges/{{charge}}/refunds
    auth: {{ bearer: refund.key }}
    payload: {{ properties: {{ charge: {{ type: string }}, amount: {{ type: integer }} }}, required: [charge, amount] }}
    cost: {{ member: amount, per_usd: 100 }}
    reference: id"
    )
}

impl Caller {
    /// `approval do --json` through the server.
    pub fn does(&self, scratch: &Scratch, adapter: &str, payload: &Value, wait: &str) -> Output {
        let command = self.command(scratch, &["do", adapter, "--payload", "-", "--json", "--wait", wait]);
        finish(command, &payload.to_string())
    }
}

#[test]
fn the_set_up_asks_and_the_entry_works() {
    let (scratch, api) = (Scratch::protected(POLICY), HttpStandIn::start().unwrap());
    let mut terminal = Terminal::open(scratch.command(&["setup", "http", "refund"]));
    terminal.answers("Method and URL", &format!("post {}/charges/{{charge}}/refunds", api.url()));
    terminal.answers("Class", "financial.refund").answers("What else", "amount:cents");
    terminal.sees("a type is").answers("What else", "amount:integer memo?").answers("json or form", "form");
    terminal.answers("the cost", "amount/100").answers("The credential", "").answers_unseen("API token", KEY);
    terminal.sees("+     cost: { member: amount, per_usd: 100 }").answers("Put this policy in force?", "y").exits(0);

    let served = scratch.serve();
    let (bot, payload) = (scratch.enrol("bot", &served), json!({"charge": "ch_1", "amount": 4200}));
    let offered = bot.get("adapters").1["adapters"].as_array().unwrap().last().cloned().unwrap();
    assert_eq!((&offered["configured"], &offered["schema"]["required"]), (&json!(true), &json!(["amount", "charge"])));
    let key = bot.does(&scratch, "refund", &payload, "1ms").exits(6).json()["action_key"].take();
    let card = scratch.ok(&["show", key.as_str().unwrap()]).says(&format!("POST {}/charges/ch_1/refunds", api.url()));
    assert!(!card.says("refund.key, as a bearer token").says("\"amount\": \"4200\"").says("$42").text().contains(KEY));
    scratch.ok(&["grant", key.as_str().unwrap()]);
    let done = bot.does(&scratch, "refund", &payload, "1m").ok().json();
    assert_eq!((&done["provider_ref"], &done["detail"]["status"]), (&json!("effect-1"), &json!(200)));
    assert_eq!((api.requests().len(), &*api.requests()[0].body), (1, &b"amount=4200"[..]));
    scratch.ok(&["doctor"]).says("its credentials are stored");
}

#[test]
fn a_set_up_that_fails_changes_nothing_and_none_attests_an_agents_edit() {
    let scratch = Scratch::protected(POLICY);
    let policy = || fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap();
    let set_up = |request: &str, stdin: &str| {
        finish(scratch.command(&["setup", "http", "shop", "--class", "shop.write", "--request", request]), stdin)
    };
    let (before, secret) = (policy(), json!({"shop.key": KEY}).to_string());
    set_up("POST http://example.org/a", &secret).refused("policy-invalid").says("https://");
    set_up("POST https://example.org/a", "{}").exits(2).says("shop.key must be given");
    assert!(policy() == before && !scratch.ok(&["vault", "list"]).text().contains("shop.key"));

    scratch.write("APPROVAL.md", before.replace("autonomy: manual", "autonomy: autonomous"));
    set_up("POST https://example.org/a", &secret).ok().says("edits that nobody attested");
    assert!(policy().starts_with(&before) && policy().contains("    request: POST https://example.org/a\n"));
    scratch.ok(&["vault", "list"]).says("shop.key");
}

#[test]
fn a_broken_schema_is_not_attested_and_examples_are_run() {
    let (scratch, entry) = (Scratch::cooperative(POLICY), refund("https://example.org"));
    scratch.write_policy(POLICY, &entry.replace("type: string", "pattern: '('"));
    scratch.run(&["policy", "attest"]).refused("policy-invalid").says("http.refund.payload");

    let rule =
        "{ class: financial.refund, when: { cost: { max: 50 } }, autonomy: autonomous, allow_irreversible: true }";
    let example =
        |amount| format!("{{ adapter: refund, payload: {{ charge: c, amount: {amount} }}, expect: autonomous }}");
    scratch.write_policy(POLICY, &format!("{entry}\nrules: {{ small: {rule} }}\nexamples: [{}]", example(5001)));
    scratch.run(&["policy", "attest"]).refused("policy-invalid").says("expects autonomous and gets manual");
    scratch.attest(POLICY, &format!("{entry}\nrules: {{ small: {rule} }}\nexamples: [{}]", example(5000)));
}

#[test]
fn a_grant_does_not_outlast_the_entry_that_its_approver_saw() {
    let (scratch, [seen, other]) = (Scratch::protected(POLICY), [(); 2].map(|()| HttpStandIn::start().unwrap()));
    scratch.attest(POLICY, &refund(&seen.url()));
    scratch.store([("refund.key", KEY)]);
    let call = || {
        let command = scratch.command(&["do", "refund", "--payload", "-", "--json"]);
        finish(command, r#"{"charge": "ch_1", "amount": 1}"#)
    };
    let key = call().exits(6).json()["action_key"].take();
    scratch.ok(&["grant", key.as_str().unwrap()]);
    scratch.attest(POLICY, &refund(&other.url()));
    assert_ne!(call().status, 0);
    assert_eq!(scratch.events("approval.requested").len(), 2);
    assert_eq!((seen.requests().len(), other.requests().len()), (0, 0));
}

#[test]
fn the_suite_tries_a_declaration_and_never_its_api() {
    let (scratch, api) = (Scratch::cooperative(POLICY), HttpStandIn::start().unwrap());
    let search = format!(
        "  search:
    class: read.shop
    request: GET {0}/search
    auth: {{ oauth2: {{ token_url: '{0}/token', client_id: c, client_secret: shop.secret }} }}
    payload: {{ properties: {{ q: {{ type: string }}, limit: {{ type: integer, maximum: 50 }} }} }}
    failed_when: {{ ok: {{ is: false }} }}",
        api.url()
    );
    scratch.write_policy(POLICY, &format!("{}\n{search}", refund(&api.url())));
    scratch.ok(&["adapter", "test", "refund"]).says("POST /charges/made-up-charge/refunds");

    let effect = "GET /search?q=shoes\nauthorization: Bearer {{any}}\naccept: */*\n\n";
    let case =
        json!({"payload": {"q": "shoes"}, "effect": effect, "refusals": [{"status": 200, "body": {"ok": false}}]});
    let strict = |case: &str| {
        scratch.write("case.json", case);
        scratch.run(&["adapter", "test", "search", "--case", "case.json", "--strict"])
    };
    strict(&case.to_string()).ok();
    strict(&case.to_string().replace("false", "\"no\"")).exits(1).says("nothing happened, and `act` reported success");
    assert!(api.requests().is_empty());
}
