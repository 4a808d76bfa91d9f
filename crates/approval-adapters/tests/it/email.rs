use std::time::Duration;

use approval_adapters::{
    Email,
    email::{Fault, Mailbox},
};
use approval_core::{Adapter, BodyFormat, Digest, Payload, Value, json};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Granted, ending, fields, message, storing, with};

pub fn mail() -> Value {
    json!({"from": "me@example.org", "to": "you@example.org", "subject": "Deposit: £1,200", "body": "Hello,\n.\nZoë\n"})
}

fn full_mail() -> Value {
    let changes = json!({
        "from": "Zoë <me@example.org>",
        "to": ["Doe, Jane <you@example.org>", "two@example.org"],
        "cc": "you@example.org",
        "bcc": ["boss@example.org"],
        "reply_to": "desk@example.org",
        "in_reply_to": "<earlier@example.org>",
        "attachments": [
            {"filename": "reçu.bin", "content_base64": BASE64_STANDARD.encode(Vec::from_iter(0..=255))},
            {"filename": "notes.txt", "text": "a\rb\0"},
        ],
    });
    with(mail(), changes)
}

fn assert_seven_bit(raw: &[u8]) {
    let fits = |line: &str| line.len() <= 998 && line.is_ascii() && !line.contains(['\r', '\n', '\0']);
    assert!(String::from_utf8_lossy(raw).split("\r\n").all(fits), "{}", String::from_utf8_lossy(raw));
}

#[tokio::test]
async fn the_mail_arrives_as_approved_and_blind_copies_stay_blind() {
    let mailbox = Mailbox::start().unwrap();
    let done = Granted::new(Email::default(), &full_mail()).execute(&mailbox.credentials()).await.unwrap();
    let [mail] = &mailbox.messages()[..] else { panic!() };
    assert_eq!(mail.sender, "me@example.org");
    assert_eq!(mail.recipients, ["you@example.org", "two@example.org", "boss@example.org"]);
    assert_eq!((mail.subject.as_str(), mail.text.as_str()), ("Deposit: £1,200", "Hello,\n.\nZoë\n"));
    let files = [("reçu.bin".to_owned(), Vec::from_iter(0..=255)), ("notes.txt".to_owned(), b"a\rb\0".to_vec())];
    assert_eq!(mail.attachments, files);
    assert_seven_bit(&mail.raw);

    let digest = Digest::of(format!("approval.md/message-id\n{}\n{}", done.action_key, done.payload_hash));
    let id = format!("<{}@example.org>", &digest.to_string()[..40]);
    let raw = String::from_utf8_lossy(&mail.raw);
    for header in ["\"Doe, Jane\" <you@", "Reply-To: <desk@example.org>", "In-Reply-To: <earlier@", "\nDate: ", &id] {
        assert!(raw.contains(header), "{header} in {raw}");
    }
    assert!(!raw.contains("boss@"));
    assert_eq!(done.provider_ref.unwrap().id, id);
    assert_eq!(Email::default().reference(&done.action_key, &Payload::new(&full_mail()).unwrap()), Some(id));
}

#[tokio::test]
async fn awkward_text_reads_the_same_on_arrival() {
    let mailbox = Mailbox::start().unwrap();
    for text in
        ["=?utf-8?q?other?=", "é =?utf-8?q?other?= 😀😀😀😀😀😀😀😀😀😀", ".", &"x".repeat(998), &"é".repeat(998)]
    {
        let body = format!("{text}{text}\n.\n..\n{text} \n");
        let payload = with(mail(), json!({"subject": text, "body": body}));
        Granted::new(Email::default(), &payload).execute(&mailbox.credentials()).await.unwrap();
        let mail = mailbox.messages().pop().unwrap();
        assert_eq!((mail.subject.as_str(), mail.text), (text, body));
        assert_seven_bit(&mail.raw);
    }
}

#[test]
fn the_approver_sees_every_recipient_and_file() {
    let shown = fields(&Email::default(), &full_mail());
    let notes = format!("Attachment: notes.txt (text/plain, 4 bytes, SHA-256 {})", Digest::of("a\rb\0"));
    let heading = [
        "From: Zoë <me@example.org>",
        "To: \"Doe, Jane\" <you@example.org>, two@example.org",
        "Cc: you@example.org",
        "Bcc: boss@example.org",
        "Reply-To: desk@example.org",
        "Subject: Deposit: £1,200",
        "In-Reply-To: <earlier@example.org>",
    ];
    assert_eq!(shown[..7], heading);
    assert_eq!((shown.len(), &shown[8]), (9, &notes));
    let files = Email::default().describe(&full_mail()).unwrap().files;
    assert_eq!((files.len(), &*files[1].name, &files[1].content), (2, "notes.txt", &Ok(b"a\rb\0".into())));
    let html = Email::default().describe(&with(mail(), json!({"content_type": "text/html", "body": "<b>"}))).unwrap();
    assert_eq!((html.bodies[0].format, html.bodies[0].text.as_str()), (BodyFormat::Html, "<b>"));
}

#[test]
fn a_bad_payload_is_refused_by_field() {
    let file = |changes| json!({"attachments": [with(json!({"filename": "a.txt", "text": "a"}), changes)]});
    for (changes, named) in [
        (json!({"subject": "Hi\r\nBcc: other@example.org"}), "`subject`"),
        (json!({"subject": "x".repeat(999)}), "`subject`"),
        (json!({"from": null}), "`from`"),
        (json!({"to": []}), "`to`"),
        (json!({"to": "a@example.org, b@example.org"}), "`to`"),
        (json!({"bcc": ["a@example.org", 7]}), "`bcc[1]`"),
        (json!({"cc": vec!["a@example.org"; 100]}), "limit of 100"),
        (json!({"body": "a\r\nb\r.\r"}), "line 2"),
        (json!({"headers": {}}), "`headers`"),
        (json!({"html": "<b>", "content_type": "text/html"}), "`html`"),
        (json!({"html": "a\r.\r"}), "`html`"),
        (json!({"to": "undisclosed-recipients:;"}), "`to`"),
        (json!({"references": ["a>\r\nBcc: <b"]}), "`references`"),
        (json!({"references": vec!["a"; 1001]}), "`references`"),
        (file(json!({"content_id": "logo"})), "needs HTML"),
        (file(json!({"content_type": "message/external-body; access-type=URL"})), "message/rfc822"),
        (file(json!({"content_type": "message/rfc822", "text": "a\r.\r"})), "application/octet-stream"),
        (file(json!({"content_type": "text/plain; name=a.exe"})), "another file"),
        (file(json!({"content_type": "text/plain; name*=utf-8''a.exe"})), "`attachments[0].content_type`"),
        (file(json!({"content_type": "text/plain; a=b\r\nA: b"})), "`attachments[0].content_type`"),
        (file(json!({"content_type": "text/plain; charset=utf-8; Charset=utf-16"})), "twice"),
        (file(json!({"content_type": "text/plain; charset=utf-16"})), "charset utf-8"),
        (file(json!({"content_type": "text/plain; charset=utf-7", "text": "", "content_base64": "YQ=="})), "charset"),
        (json!({"content_type": "text/rtf"}), "`content_type`"),
        (json!({"in_reply_to": "a>\r\nBcc: <b"}), "`in_reply_to`"),
        (file(json!({"filename": "../a"})), "`attachments[0].filename`"),
        (file(json!({"content_type": "Multipart/mixed"})), "`attachments[0].content_type`"),
        (file(json!({"content_type": "text/plain\r\nA: b"})), "`attachments[0].content_type`"),
        (file(json!({"content_base64": "YQ=="})), "exactly one"),
        (file(json!({"text": null, "content_base64": "!"})), "`attachments[0].content_base64`"),
        (file(json!({"path": "a.txt"})), "`path`"),
    ] {
        let failure = Email::default().validate(&with(mail(), changes)).unwrap_err();
        assert!(failure.code == "email-payload-invalid" && failure.message.contains(named), "{named}: {failure}");
    }
}

#[test]
fn the_schema_lists_the_fields_that_are_taken() {
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<std::collections::BTreeSet<_>>();
    let every_field = with(full_mail(), json!({"content_type": "text/plain", "html": "<b>", "references": []}));
    Email::default().validate(&every_field).unwrap();
    assert_eq!(names(&Email::default().schema()["properties"]), names(&every_field));
}

#[tokio::test]
async fn only_silence_after_the_dot_is_unknown() {
    for (fault, expected, kept) in [
        (Fault::RefuseRecipient, ("failed", "smtp-550"), 0),
        (Fault::DropAtRecipient, ("failed", "smtp-protocol-error"), 0),
        (Fault::RefuseMessage, ("failed", "smtp-554"), 0),
        (Fault::DropAfterDot, ("unknown", "smtp-protocol-error"), 1),
        (Fault::SilenceAfterDot, ("unknown", "smtp-timeout"), 1),
    ] {
        let mailbox = Mailbox::start().unwrap();
        mailbox.set_fault(Some(fault));
        let granted = Granted::new(Email::default().with_timeout(Duration::from_secs(3)), &mail());
        assert_eq!(ending(&granted.execute(&mailbox.credentials()).await), expected, "{fault:?}");
        assert_eq!(mailbox.messages().len(), kept, "{fault:?}");
    }
}

#[tokio::test]
async fn a_bad_setting_costs_no_grant() {
    let (mailbox, granted) = (Mailbox::start().unwrap(), Granted::new(Email::default(), &mail()));
    let vault = mailbox.credentials();
    for (changes, named) in [
        // Not loopback by name, yet on this machine, so that a broken check cannot make the test dial out.
        (&[("smtp.host", "0.0.0.0")][..], "only for this machine"),
        (&[("smtp.host", "smtp://localhost:25")], "smtp.host"),
        (&[("smtp.port", "0")], "smtp.port"),
        (&[("smtp.ehlo_name", "a\r\nRSET")], "smtp.ehlo_name"),
        (&[("smtp.oauth.client_id", "gate")], "OAuth needs"),
        (&[("smtp.oauth.token_url", "ftp://127.0.0.1/token")], "https://"),
        (&[("smtp.security", "ssl")], "smtp.security"),
        (&[("smtp.user", "me"), ("smtp.password", "hunter22")], "none takes no"),
        (&[("smtp.security", "starttls"), ("smtp.user", "me")], "both or neither"),
        (&[("smtp.security", "starttls"), ("smtp.ca_pem", "ca.pem")], "smtp.ca_pem"),
    ] {
        let result = granted.execute(&storing(vault.clone(), changes)).await;
        assert_eq!(ending(&result), ("unspent", "email-config-invalid"), "{changes:?}");
        assert!(message(&result).contains(named), "{}", message(&result));
    }
    let port = format!(" {}\r\n", vault["smtp.port"]);
    granted.execute(&storing(vault, &[("smtp.port", &port), ("smtp.user", "")])).await.unwrap();
}
