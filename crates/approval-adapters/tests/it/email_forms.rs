//! The forms of mail that people send every day.

use approval_adapters::{
    AgentMail, Email,
    email::{Delivered, Mailbox},
};
use approval_core::{Adapter, BodyFormat, Digest, Value, json};
use mail_parser::{MessageParser, MimeHeaders};

use crate::{Granted, email::mail, ending, fields, message, with};

const FORWARDED: &str = "From: a@example.org\nSubject: Earlier\n\n.\nWords\n";

pub fn rich_mail() -> Value {
    let changes = json!({
        "to": ["Team: \"Doe, Jane\" <o'neil+x@example.org>, 山田 <b@bücher.example>;", "\"j doe\"@example.org"],
        "reply_to": ["one@example.org", "two@example.org"],
        "html": "<p>Zoë <img src=\"cid:logo\"></p>",
        "in_reply_to": "<m99@example.org>",
        "references": Vec::from_iter((0..100).map(|n| format!("<m{n}@example.org>"))),
        "attachments": [
            {"filename": "logo.png", "content_type": "image/png", "content_id": "logo", "content_base64": "iVBORw=="},
            {"filename": "a.ics", "content_type": "text/calendar; method=REQUEST; charset=\"UTF-8\"", "text": "é"},
            {"filename": "a.eml", "content_type": "message/rfc822", "text": FORWARDED},
            {
                "filename": format!("{}.pptx", "報告".repeat(100)),
                "content_type": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
                "content_base64": "UEs=",
            },
        ],
    });
    with(mail(), changes)
}

async fn delivered(payload: &Value) -> Delivered {
    let mailbox = Mailbox::start().unwrap();
    Granted::new(Email::default(), payload).execute(&mailbox.credentials()).await.unwrap();
    mailbox.messages().pop().unwrap()
}

#[tokio::test]
async fn a_rich_mail_arrives_with_the_structure_that_readers_expect() {
    let payload = rich_mail();
    let mail = delivered(&payload).await;
    assert_eq!(mail.recipients, ["o'neil+x@example.org", "b@xn--bcher-kva.example", "\"j doe\"@example.org"]);
    let raw = String::from_utf8_lossy(&mail.raw);
    assert!(raw.is_ascii() && raw.split("\r\n").all(|line| line.len() <= 998 && !line.contains('\n')), "{raw}");
    let read = MessageParser::default().parse(&mail.raw).unwrap();
    let kinds = read.parts.iter().map(|part| part.content_type().unwrap().subtype().unwrap());
    let expected = ["mixed", "alternative", "plain", "related", "html", "png", "calendar", "rfc822"];
    assert_eq!(kinds.take(8).collect::<Vec<_>>(), expected);
    assert_eq!(read.body_html(0).unwrap(), payload["html"].as_str().unwrap());
    assert_eq!(read.references().as_text_list().unwrap().len(), 100);
    assert_eq!(read.to().unwrap().as_group().unwrap()[0].name.as_deref(), Some("Team"));
    assert_eq!(read.reply_to().unwrap().iter().count(), 2);
    assert_eq!(read.parts[5].content_id(), Some("logo"));
    assert_eq!(read.parts[6].content_type().unwrap().attribute("method"), Some("REQUEST"));
    assert_eq!(read.parts[7].message().unwrap().subject(), Some("Earlier"));
    assert!(raw.contains(&FORWARDED.replace('\n', "\r\n")));
    assert_eq!(read.parts[8].attachment_name(), payload["attachments"][3]["filename"].as_str());
}

#[test]
fn the_approver_sees_all_of_a_rich_mail() {
    let shown = fields(&Email::default(), &rich_mail()).join("\n");
    for words in [
        "To: Team: \"Doe, Jane\" <o'neil+x@example.org>, 山田 <b@xn--bcher-kva.example>;, \"j doe\"@example.org\n",
        "References: <m0@example.org> <m1@example.org>",
        "image/png, inline as cid:logo",
        "text/calendar; method=REQUEST; charset=UTF-8",
        &Digest::of(FORWARDED.replace('\n', "\r\n")).to_string(),
    ] {
        assert!(shown.contains(words), "{words} in {shown}");
    }
    let bodies = Email::default().describe(&rich_mail()).unwrap().bodies;
    let parts: Vec<_> = bodies.iter().map(|body| (body.format, json!(body.text), body.label.is_some())).collect();
    let [html, text] = ["html", "body"].map(|name| rich_mail()[name].take());
    assert_eq!(parts, [(BodyFormat::Html, html, true), (BodyFormat::Text, text, true)]);
}

#[tokio::test]
async fn a_mail_with_only_blind_copies_names_nobody() {
    for to in [json!(null), json!("undisclosed-recipients:;")] {
        let mail = delivered(&with(mail(), json!({"to": to, "bcc": "boss@example.org"}))).await;
        let raw = String::from_utf8_lossy(&mail.raw);
        assert!(raw.replace('"', "").contains("\nTo: undisclosed-recipients:;\r\n") && !raw.contains("boss@"), "{raw}");
        assert_eq!(mail.recipients, ["boss@example.org"]);
    }
}

#[tokio::test]
async fn nothing_is_rewritten_for_a_relay_that_lacks_an_extension() {
    let attached = json!([{"filename": "a.eml", "content_type": "message/rfc822", "text": "Subject: a\n\né"}]);
    for (changes, named) in [
        (json!({"to": "zoë@example.org"}), "SMTPUTF8"),
        (json!({"reply_to": "zoë@example.org"}), "SMTPUTF8"),
        (json!({"attachments": attached}), "8BITMIME"),
    ] {
        let mailbox = Mailbox::start().unwrap();
        let result = Granted::new(Email::default(), &with(mail(), changes)).execute(&mailbox.credentials()).await;
        assert_eq!(ending(&result), ("failed", "smtp-unsupported"));
        assert!(message(&result).contains(named) && mailbox.messages().is_empty());
    }
}

#[test]
fn an_empty_string_in_an_optional_member_counts_as_absent() {
    let file = json!({"filename": "a", "content_base64": "YQ=="});
    let blanks = with(file.clone(), json!({"text": "", "content_type": "", "content_id": ""}));
    let describe = |changes| Email::default().describe(&with(mail(), changes)).unwrap();
    assert_eq!(describe(json!({"attachments": [blanks]})), describe(json!({"attachments": [file]})));
    for name in ["cc", "bcc", "reply_to", "content_type", "html", "in_reply_to", "references", "attachments"] {
        assert_eq!(describe(json!({name: ""})), describe(json!({})), "{name}");
    }
    let empty = describe(json!({"subject": "", "body": "", "attachments": [{"filename": "a", "text": ""}]}));
    assert_eq!(empty.files[0].content, Ok(Vec::new()));
}

#[test]
fn no_schema_holds_a_list_of_types() {
    for schema in [Email::default().schema(), AgentMail::default().schema()].map(|schema| schema.to_string()) {
        assert!(schema.contains(r#""type":""#) && !schema.contains(r#""type":["#), "{schema}");
    }
}
