//! A mail as 7-bit text with CRLF line ends, which no relay has cause to change.

use approval_core::{ActionKey, Digest};
use approval_mail::{Address, Attachment, Mail};
use base64::{Engine, prelude::BASE64_STANDARD};
use mail_builder::{
    MessageBuilder,
    headers::{address::Address as Header, content_type::ContentType, raw::Raw},
    mime::MimePart,
};

/// The convention's Message-ID, without angle brackets. It can be worked out from the log alone.
pub fn message_id(key: &ActionKey, payload_hash: Digest, from: &Address) -> String {
    let digest = Digest::of(format!("approval.md/message-id\n{key}\n{payload_hash}"));
    format!("{digest:.40}@{}", from.domain())
}

/// Blind copies are in the envelope only.
pub fn message(mail: &Mail, id: &str) -> Vec<u8> {
    let heading = &mail.heading;
    let mut builder = MessageBuilder::new().message_id(id).from(address(&mail.from));
    for (name, list) in [("To", &heading.to), ("Cc", &heading.cc), ("Reply-To", &heading.reply_to)] {
        if !list.is_empty() {
            builder = builder.header(name, Header::new_list(list.iter().map(address).collect()));
        }
    }
    builder = if heading.subject.contains("=?") {
        builder.header("Subject", Raw::new(encoded_words(heading.subject)))
    } else {
        builder.subject(heading.subject)
    };
    if let Some(id) = mail.in_reply_to {
        builder = builder.in_reply_to(id).references(id);
    }
    let body = mail.body.replace("\r\n", "\n").replace('\n', "\r\n");
    builder = if mail.is_html { builder.html_body(body) } else { builder.text_body(body) };
    if !mail.attachments.is_empty() {
        builder.attachments = Some(mail.attachments.iter().map(part).collect());
    }
    let mut message = Vec::new();
    builder.serialize(&mut message);
    message
}

fn address(address: &Address) -> Header<'_> {
    Header::new_address(address.name.as_deref(), address.email.as_str())
}

/// The builder lets `=?` through, and the recipient's reader would decode it into words that nobody approved.
fn encoded_words(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let word = |chars: &[char]| format!("=?utf-8?B?{}?=", BASE64_STANDARD.encode(String::from_iter(chars)));
    // Nine characters are at most 36 bytes, which keeps a word and the header's name within one line.
    chars.chunks(9).map(word).collect::<Vec<_>>().join(" ")
}

/// Always base64, even for text, so that the file that arrives has the digest that the approver saw.
fn part<'a>(attachment: &Attachment<'a>) -> MimePart<'a> {
    let mut content_type = ContentType::new(attachment.content_type);
    if attachment.is_text {
        content_type = content_type.attribute("charset", "utf-8");
    }
    let mut lines = String::new();
    for line in attachment.bytes.chunks(57) {
        BASE64_STANDARD.encode_string(line, &mut lines);
        lines.push_str("\r\n");
    }
    MimePart::new(content_type, lines.into_bytes()).attachment(attachment.filename).transfer_encoding("base64")
}
