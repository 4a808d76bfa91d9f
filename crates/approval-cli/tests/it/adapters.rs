//! AgentMail, coverage and pinned programs, through the command.

use std::{
    fs,
    path::{Path, PathBuf},
};

use approval_adapters::agentmail::{Reply, StandIn};
use approval_conformance::HttpStandIn;
use approval_core::{
    Digest, Value, json,
    log::{Clock, SystemClock},
};

use crate::{
    support::{Output, PASSPHRASE, PASSPHRASE_VARIABLE, POLICY, Scratch, finish},
    terminal::Terminal,
};

fn with_agentmail() -> (Scratch, StandIn) {
    let (scratch, api) = (Scratch::protected(POLICY), StandIn::start().unwrap());
    scratch.store(api.credentials());
    (scratch, api)
}

/// Proposes and grants, and returns a way to run `do` again.
fn approved<'a>(scratch: &'a Scratch, adapter: &'a str, payload: Value) -> impl Fn() -> Output + 'a {
    let again = move || finish(scratch.command(&["do", adapter, "--payload", "-", "--json"]), &payload.to_string());
    scratch.ok(&["grant", again().exits(6).json()["id"].as_str().unwrap()]);
    again
}

#[test]
fn a_draft_goes_out_only_as_it_was_approved() {
    let (mut scratch, api) = with_agentmail();
    let draft = |text: &str| {
        Some(
            json!({"inbox_id": StandIn::INBOX, "draft_id": "d1", "to": ["you@example.org"], "subject": "Hi", "text": text}),
        )
    };
    api.set_draft(draft("Approved"));
    let (base, snapshot) = (api.base(), ["payload", "agentmail-draft", StandIn::INBOX, "d1"]);
    scratch.run(&snapshot).exits(2).refused("agentmail-api-key-unset");
    // No variable of the agent's redirects the vault's key, so this one must stay harmless below.
    scratch.env.extend([
        ("AGENTMAIL_API_KEY".into(), StandIn::KEY.into()),
        ("AGENTMAIL_API_BASE".into(), HttpStandIn::start().unwrap().url()),
    ]);
    let send = approved(&scratch, "agentmail", scratch.ok(&[&snapshot[..], &["--api-base", &base]].concat()).json());
    api.set_draft(draft("Changed"));
    let changed = scratch.ok(&[&snapshot[..], &["--api-base", &base]].concat()).stdout;
    finish(scratch.command(&["do", "agentmail", "--payload", "-"]), &changed).exits(6);
    // An edit could only fail the drift check, so none is offered.
    Terminal::open(scratch.command(&["inbox"])).answers("[r]eject, [d]etails", "r").answers("note", "").exits(0);
    send().refused("adapter-precheck-refused").says("agentmail-draft-drifted");
    api.set_draft(draft("Approved"));
    send().ok();
    assert_eq!(api.sent().iter().map(|sent| sent["text"].clone()).collect::<Vec<_>>(), ["Approved"]);
}

#[test]
fn the_guided_set_up_probes_and_chooses_snapshots() {
    let (scratch, api) = with_agentmail();
    scratch.run(&["setup", "adapter", "agentmail"]).exits(2).says("agentmail.api_key");
    let mut setup = Terminal::open(scratch.command(&["setup", "adapter", "agentmail"]));
    setup.answers(StandIn::INBOX, "").answers_unseen("as before", "");
    setup.answers("[snapshot]:", "").answers("API address", "").sees("Stored.").exits(0);
    scratch.ok(&["vault", "list"]).says("agentmail.draft_send");
    let probes = api.requests().len();
    scratch.ok(&["doctor"]);
    assert_eq!(api.requests().len(), probes);
    scratch.ok(&["doctor", "--probe"]);
    assert!(probes > 0 && api.requests().len() > probes && api.sent().is_empty());
}

#[test]
fn a_script_sets_up_an_adapter_through_stdin() {
    let (scratch, api) = (Scratch::protected(POLICY), StandIn::start().unwrap());
    let set_up = |input: &str| finish(scratch.command(&["setup", "adapter", "agentmail", "--json"]), input);
    let with = |name: &str, value: Value| {
        let mut answers: Value = api.credentials().into_iter().collect();
        answers[name] = value;
        answers.to_string()
    };
    let before = scratch.ok(&["vault", "list"]).stdout;
    for (input, words) in [
        (StandIn::KEY.into(), "not one JSON object"),
        (with(StandIn::KEY, json!("x")), "does not read"),
        (with("agentmail.inbox_id", json!(7)), "must be a string"),
        (with("agentmail.inbox_id", Value::Null), "agentmail.inbox_id must be given"),
        (with("agentmail.draft_send", json!(StandIn::KEY)), "one of snapshot, by-id"),
        (with("agentmail.api_key", json!("a-wrong-key")), "AgentMail answered 40"),
    ] {
        let refused = set_up(&input).says(words);
        assert!(refused.status != 0 && !refused.text().contains(StandIn::KEY), "{refused:?}");
    }
    assert_eq!(scratch.ok(&["vault", "list"]).stdout, before);

    set_up(&with("agentmail.api_base", api.base().into())).ok().says("the key opens the inbox").says("draft_send");
    let cleared = set_up(r#"{"agentmail.draft_send": null}"#).ok().json();
    assert_eq!(cleared["names"], json!(["agentmail.api_base", "agentmail.api_key", "agentmail.inbox_id"]));
    assert!(!scratch.ok(&["vault", "list"]).stdout.contains("draft_send") && api.sent().is_empty());
}

#[test]
fn coverage_shows_mail_that_went_round_the_gate() {
    let (scratch, api) = with_agentmail();
    approved(
        &scratch,
        "agentmail",
        json!({"from": StandIn::INBOX, "to": "you@example.org", "subject": "Hi", "body": "Words"}),
    )()
    .ok();
    api.list(json!({"message_id": "<stray@x>", "labels": ["sent"], "timestamp": SystemClock.now(), "subject": "Stray", "to": ["x@example.org"]}));
    // A record that claims the stray mail, from somebody without the key.
    let mut claim = scratch.events("execution.completed").remove(0);
    claim["payload"]["provider_ref"]["id"] = "<stray@x>".into();
    scratch.append_by_hand(claim);
    let source = scratch.ok(&["coverage", "--json"]).json()["sources"][0].clone();
    assert_eq!((&source["observed"], &source["covered"]), (&json!(2), &json!(1)), "{source:#}");
    assert!(scratch.ok(&["coverage"]).stdout.lines().any(|line| line.contains("NO RECORD") && line.contains("Stray")));

    api.script(
        "GET /messages",
        (0..10).map(|page| Reply::Json(200, json!({"messages": [], "next_page_token": format!("p{page}")}))),
    );
    scratch.ok(&["coverage"]).says("Incomplete");
    api.script("GET /messages", [Reply::Json(403, json!({"message": "no"}))]);
    scratch.ok(&["coverage", "--source", "agentmail,email"]).says("agentmail: unavailable").says("email: unavailable");
}

fn example(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(path)
}

fn built_refund() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_approval")).with_file_name("refund")
}

#[test]
#[ignore = "needs the refund example built"]
fn the_tutorials_pin_works_in_the_policy_that_init_writes() {
    let (mut scratch, site) = (Scratch::empty(), HttpStandIn::start().unwrap());
    scratch.env.insert(PASSPHRASE_VARIABLE.into(), PASSPHRASE.into());
    scratch.ok(&["init"]);
    scratch.ok(&["protect"]);
    let (program, bytes) = (scratch.home.path().join("refund"), fs::read(built_refund()).unwrap());
    fs::copy(built_refund(), &program).unwrap();

    let tutorial = fs::read_to_string(example("../docs/adapters.md")).unwrap();
    let block = |start: &str| tutorial.split("```").find(|block| block.starts_with(start)).unwrap();
    let pin = block("yaml\nadapters:")["yaml".len()..]
        .replace("/usr/local/lib/approval/refund", program.to_str().unwrap())
        .replace("THE_HASH", &Digest::of(&bytes).to_string());
    let policy = fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap();
    let opening = "```yaml approval-extensions";
    scratch.write("APPROVAL.md", policy.replace(opening, &format!("{opening}{pin}")));
    let propose = |payload: Value| finish(scratch.command(&["do", "refund", "--payload", "-"]), &payload.to_string());
    propose(json!({})).refused("adapter-unknown");
    scratch.ok(&["policy", "attest"]);
    let credentials = json!({"refund.url": site.url(), "refund.key": "a-made-up-key"});
    finish(scratch.command(&["setup", "adapter", "refund"]), &credentials.to_string()).ok();

    propose(json!({"charge": "ch_1", "amount": 1, "to": "me"})).refused("payload-invalid").says("`to` is unknown");
    propose(json!({"charge": "ch_1", "amount": 10_001})).refused("budget-exceeded");
    let send = approved(&scratch, "refund", json!({"charge": "ch_1", "amount": 1250}));
    fs::write(&program, [&bytes[..], b"\n"].concat()).unwrap();
    send().refused("plugin-refused");
    assert!(scratch.events("execution.started").is_empty());
    fs::write(&program, bytes).unwrap();
    send().ok();
    send().ok();
    assert_eq!(site.requests().len(), 1);
}

#[test]
#[ignore = "needs Python and the refund example built"]
fn adapter_test_runs_the_suite_on_a_program_in_any_language() {
    let (scratch, text) = (Scratch::empty(), |path: PathBuf| path.display().to_string());
    scratch.ok(&["adapter", "test", "--strict", &text(example("python-adapter/notify.py"))]);
    scratch.ok(&["adapter", "test", &text(built_refund()), "--case", &text(example("refund/refund.case.json"))]);
    scratch.run(&["adapter", "test", &text(built_refund())]).exits(1).says("payload");
}
