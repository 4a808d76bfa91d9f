//! A mail as text with CRLF line ends, which no relay has cause to change. It is 7-bit, but for what may not be
//! encoded: an international address, and an attached mail.

use std::iter::once;

use approval_core::{ActionKey, Digest};
use approval_mail::{Address, Attachment, Entry, Mail, with_crlf};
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
        if !list.0.is_empty() {
            builder = builder.header(name, Header::new_list(list.0.iter().map(entry).collect()));
        }
    }
    // Filters take a mail that names nobody for spam.
    if heading.to.0.is_empty() && heading.cc.0.is_empty() {
        builder = builder.header("To", Raw::new("undisclosed-recipients:;"));
    }
    builder = if heading.subject.contains("=?") {
        builder.header("Subject", Raw::new(encoded_words(heading.subject)))
    } else {
        builder.subject(heading.subject)
    };
    if let Some(id) = mail.in_reply_to {
        builder = builder.in_reply_to(id);
    }
    if !mail.references.is_empty() {
        builder = builder.references(&mail.references[..]);
    }
    let mut message = Vec::new();
    builder.body(body(mail)).serialize(&mut message);
    message.shrink_to_fit();
    message
}

/// Whether a part of it needs a relay that takes 8-bit text.
pub fn has_eight_bit_part(mail: &Mail) -> bool {
    mail.attachments.iter().any(is_eight_bit)
}

fn is_eight_bit(attachment: &Attachment) -> bool {
    attachment.content_type.is_mail() && !attachment.bytes.is_ascii()
}

/// mixed(alternative(text, related(HTML, inline files)), other files), without any layer that has one part.
fn body<'a>(mail: &'a Mail) -> MimePart<'a> {
    let layer = |kind: ContentType<'a>, parts: Vec<MimePart<'a>>| match <[_; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) if has_eight_bit_part(mail) => MimePart::new(kind, parts).transfer_encoding("8bit"),
        Err(parts) => MimePart::new(kind, parts),
    };
    let files = |inline| mail.attachments.iter().filter(move |file| file.content_id.is_some() == inline).map(part);
    let text = mail.text.map(|text| MimePart::new("text/plain", with_crlf(text)));
    let html = mail.html.map(|html| {
        let parts = once(MimePart::new("text/html", with_crlf(html))).chain(files(true)).collect();
        layer(ContentType::new("multipart/related").attribute("type", "text/html"), parts)
    });
    let content = layer("multipart/alternative".into(), text.into_iter().chain(html).collect());
    layer("multipart/mixed".into(), once(content).chain(files(false)).collect())
}

fn entry(entry: &Entry) -> Header<'_> {
    match entry {
        Entry::One(one) => address(one),
        Entry::Group(name, members) => Header::new_group(Some(name.as_str()), members.iter().map(address).collect()),
    }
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

/// In base64, even for text, so that the file that arrives has the digest that the approver saw. A mail goes as it is.
fn part<'a>(attachment: &'a Attachment) -> MimePart<'a> {
    let Attachment { filename, content_type: stated, bytes, .. } = attachment;
    let mut content_type = ContentType::new(stated.essence);
    content_type.attributes.extend(stated.parameters.iter().map(|(name, value)| (name.into(), (*value).into())));
    if attachment.is_text && !stated.is_mail() && stated.parameter("charset").is_none() {
        content_type = content_type.attribute("charset", "utf-8");
    }
    let part = if stated.is_mail() {
        MimePart::new(content_type, &bytes[..]).transfer_encoding(if bytes.is_ascii() { "7bit" } else { "8bit" })
    } else {
        let mut lines = String::with_capacity(bytes.len().div_ceil(57) * 78);
        for line in bytes.chunks(57) {
            BASE64_STANDARD.encode_string(line, &mut lines);
            lines.push_str("\r\n");
        }
        MimePart::new(content_type, lines.into_bytes()).transfer_encoding("base64")
    };
    match attachment.content_id {
        Some(id) => {
            part.header("Content-Disposition", ContentType::new("inline").attribute("filename", *filename)).cid(id)
        }
        None => part.attachment(*filename),
    }
}
