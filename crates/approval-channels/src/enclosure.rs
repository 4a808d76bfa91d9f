//! What a card shows of a file that goes with a payload.

use std::borrow::Cow;

use approval_core::{BodyFormat, Enclosure, Unavailable};
use encoding_rs::{Encoding, UTF_8};

const MAX_TEXT_BYTES: usize = 1 << 20;
/// Set like code, except that CRLF ends a line.
const DATA: BodyFormat = BodyFormat::Html;
/// None of these can hold a script, as SVG can.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Debug, PartialEq, Eq)]
pub enum Preview<'a> {
    Text {
        format: BodyFormat,
        text: Cow<'a, str>,
        /// Says that it is not all of the file.
        caveat: Option<&'static str>,
    },
    /// Why there is nothing to read.
    Absent(&'static str),
    /// The same, where it bears on the decision.
    Warning(&'static str),
}

pub fn preview(file: &Enclosure) -> Preview<'_> {
    let bytes = match &file.content {
        Ok(bytes) => bytes,
        Err(Unavailable::Changed) => {
            return Preview::Warning("This file no longer matches the hash in the request, so it is not shown.");
        }
        Err(Unavailable::Unreadable) => return Preview::Warning("This file cannot be read on this machine."),
        Err(Unavailable::TooLarge) => return Preview::Absent("Not shown: it is over the limit of 1 MiB."),
    };
    // A shell heeds no byte order mark, so a bound script is shown as the bytes that it is.
    let is_bound = file.media_type.is_none();
    let (mut text, is_malformed) = if is_bound {
        UTF_8.decode_without_bom_handling(bytes)
    } else {
        let (text, _, is_malformed) = charset(file).unwrap_or(UTF_8).decode(bytes);
        (text, is_malformed)
    };
    if is_malformed {
        let other = "Not shown: it cannot be read as text.";
        return Preview::Absent(image_type(file).map_or(other, |_| "An image, which the web inbox shows."));
    } else if text.is_empty() {
        return Preview::Absent("It is empty.");
    }
    let is_long = text.len() > MAX_TEXT_BYTES;
    let caveat = match (is_long, essence(file).is_some_and(|kind| kind.eq_ignore_ascii_case("message/rfc822"))) {
        (true, _) => Some("Only its first 1 MiB is shown."),
        (_, true) => {
            Some("An attached mail, as source. The recipient reads its encoded parts decoded; open it to do so.")
        }
        _ => None,
    };
    if is_long {
        text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned().into();
    }
    // A script is as likely as a letter to be called `text/plain`.
    let format = match file.name.rsplit_once('.').map(|(_, ending)| ending) {
        ending if is_bound || ending == Some("sh") || text.starts_with("#!") => BodyFormat::Code,
        Some("txt" | "md") => BodyFormat::Text,
        _ => DATA,
    };
    Preview::Text { format, text, caveat }
}

/// Its type, if a page may draw it as an image.
pub fn image_type(file: &Enclosure) -> Option<&'static str> {
    let stated = essence(file)?;
    IMAGE_TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(stated))
}

fn essence(file: &Enclosure) -> Option<&str> {
    file.media_type.as_deref()?.split(';').next()
}

/// The one in which the recipient will read it.
fn charset(file: &Enclosure) -> Option<&'static Encoding> {
    let label = file.media_type.as_deref()?.split("; ").find_map(|parameter| parameter.strip_prefix("charset="))?;
    Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, kind: &str, bytes: &[u8]) -> Enclosure {
        Enclosure { name: name.into(), media_type: Some(kind.into()), content: Ok(bytes.into()) }
    }

    fn read(file: &Enclosure) -> String {
        match preview(file) {
            Preview::Text { format, text, caveat } => {
                caveat.unwrap_or_default().to_owned() + &crate::legible::shown(&text, format, &[])
            }
            Preview::Absent(why) | Preview::Warning(why) => why.into(),
        }
    }

    #[test]
    fn an_attachment_is_decoded_as_an_editor_would_and_a_script_is_not() {
        for (name, bytes, attached, bound) in [
            ("a.txt", &b"\xef\xbb\xbfa\r\n"[..], "a\n", "<U+FEFF>a<U+000D>\n"),
            ("a.csv", b"\xff\xfea\0\r\0\n\0", "a\n", "Not shown: it cannot be read as text."),
            ("a.sh", b"a\r\n", "a<U+000D>\n", "a<U+000D>\n"),
            ("a.txt", b"#!a\r\n", "#!a<U+000D>\n", "#!a<U+000D>\n"),
        ] {
            let file = file(name, "text/plain", bytes);
            assert_eq!([read(&file), read(&Enclosure { media_type: None, ..file })], [attached, bound]);
        }
    }

    #[test]
    fn a_file_is_read_in_the_charset_that_it_states_and_a_mail_says_that_it_is_source() {
        assert_eq!(read(&file("a.csv", "text/csv; charset=iso-8859-1", b"Zo\xeb")), "Zoë");
        assert_eq!(read(&file("a.txt", "text/plain; x=y; charset=iso-2022-jp", b"\x1b$B$\"\x1b(B")), "あ");
        assert!(read(&file("a.eml", "Message/RFC822", b"To: a")).starts_with("An attached mail"));
        assert_eq!(image_type(&file("a.png", "image/png; x=y", b"")), Some("image/png"));
    }

    #[test]
    fn a_long_text_shows_its_beginning_and_says_so() {
        let shown = read(&file("a.log", "text/plain", "€".repeat(MAX_TEXT_BYTES).as_bytes()));
        assert!(shown == format!("Only its first 1 MiB is shown.{}", "€".repeat(MAX_TEXT_BYTES / 3)));
    }

    #[test]
    fn text_is_shown_whatever_its_type_says_and_only_a_plain_image_is_drawn() {
        assert_eq!(read(&file("a.png", "image/png", b"rm")), "rm");
        assert_eq!(read(&file("a.png", "image/png", b"\x89PNG")), "An image, which the web inbox shows.");
        let drawn = ["Image/PNG", "image/svg+xml", "text/html"].map(|kind| image_type(&file("a.png", kind, b"")));
        assert_eq!(drawn, [Some("image/png"), None, None]);
    }
}
