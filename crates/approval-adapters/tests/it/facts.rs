//! What each adapter tells the policy.

use approval_adapters::{AgentMail, Email, Subprocess};
use approval_core::{Adapter, Value, json};

use crate::with;

fn mail() -> Value {
    json!({"from": "Bot <Bot@example.org>", "to": "a@example.org", "subject": "Hi", "body": "Hello"})
}

fn draft() -> Value {
    json!({"inbox_id": "bot@example.org", "draft_id": "d1", "to": ["a@example.org"], "subject": "Hi", "text": "Hello"})
}

fn facts(adapter: &dyn Adapter, payload: &Value) -> Value {
    json!(adapter.facts(payload).unwrap())
}

#[test]
fn a_mail_states_bare_sorted_addresses_and_its_target() {
    let changes = json!({
        "to": ["Zoë <Z@Example.org>", "a@example.org"], "cc": "z@example.org", "bcc": "m@example.net",
        "reply_to": "Desk <desk@example.org>", "attachments": [{"filename": "a.txt", "text": "a"}],
    });
    let expected = json!({
        "facts": {
            "from": "bot@example.org", "recipients": ["a@example.org", "m@example.net", "z@example.org"],
            "reply_to": ["desk@example.org"], "subject": "Hi", "attachments": 1, "has_attachments": true,
        },
        "target": ["recipients", "has_attachments", "from", "reply_to"],
    });
    assert_eq!(facts(&Email::default(), &with(mail(), changes.clone())), expected);
    assert_eq!(facts(&AgentMail::default(), &with(mail(), changes)), expected);
    assert_eq!(facts(&Email::default(), &with(mail(), json!({"reply_to": []})))["facts"].get("reply_to"), None);
}

#[test]
fn every_way_to_write_an_address_gives_its_one_spelling() {
    let changes = json!({
        "to": ["boss.example.org:;", "Team: \"Boss\"@example.org, Z <ZOË@example.net>;"],
        "cc": "a@ex\u{430}mple.org", "reply_to": "Desk: \"the desk\"@example.net;",
    });
    let stated = &facts(&Email::default(), &with(mail(), changes))["facts"];
    assert_eq!(stated["recipients"], json!(["a@xn--exmple-4nf.org", "boss@example.org", "zoë@example.net"]));
    assert_eq!(stated["reply_to"], json!(["\"the desk\"@example.net"]));
}

#[test]
fn a_draft_states_what_the_same_mail_would_but_no_sender_that_it_does_not_know() {
    let adapter = AgentMail::default();
    assert_eq!(facts(&adapter, &draft()), facts(&adapter, &mail()));
    assert_eq!(facts(&adapter, &with(draft(), json!({"inbox_id": "inbox_1"})))["facts"].get("from"), None);
}

/// A member that is added to a schema fails this until it is in the target, or is listed as reaching nobody.
#[test]
fn an_address_in_any_member_is_in_the_target_or_reaches_nobody() {
    let reach_nobody = ["subject", "body", "text", "html", "in_reply_to", "references", "draft_id"];
    let (email, agentmail) = (Email::default(), AgentMail::default());
    let kinds: [(&dyn Adapter, Value, Value); 3] = [
        (&email, mail(), email.schema()),
        (&agentmail, mail(), agentmail.schema()["oneOf"][0].clone()),
        (&agentmail, draft(), agentmail.schema()["oneOf"][1].clone()),
    ];
    for (adapter, payload, schema) in kinds {
        let members = schema["properties"].as_object().unwrap().keys().map(String::as_str);
        for member in members.chain(["headers", "sender", "resent_to"]).filter(|name| !reach_nobody.contains(name)) {
            for value in [json!("x@example.net"), json!(["x@example.net"]), json!("x@example.net <a@example.org>")] {
                let Ok(stated) = adapter.facts(&with(payload.clone(), json!({member: value}))) else { continue };
                let stated = json!(stated);
                let mut target =
                    stated["target"].as_array().unwrap().iter().map(|name| &stated["facts"][name.as_str().unwrap()]);
                assert!(target.any(|fact| fact.to_string().contains("x@example.net")), "{member}: {value}");
            }
        }
    }
}

#[test]
fn a_command_states_its_words_and_a_folder_that_is_what_it_seems() {
    let stated = |cwd| facts(&Subprocess::default(), &json!({"argv": ["git", "push"], "cwd": cwd}));
    assert_eq!(stated("/src"), json!({"facts": {"program": "git", "argv": ["git", "push"], "cwd": "/src"}}));
    assert_eq!(stated("/src/../etc")["facts"].get("cwd"), None);
}
