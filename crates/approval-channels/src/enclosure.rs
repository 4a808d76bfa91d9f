//! What a card shows of a file that goes with a payload.

use approval_core::{BodyFormat, Enclosure, Unavailable};

const MAX_TEXT_BYTES: usize = 1 << 20;
const TOO_LARGE: &str = "Not shown: it is over the limit of 1 MiB.";
/// None of these can hold a script, as SVG can.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Debug, PartialEq, Eq)]
pub enum Preview<'a> {
    Text(BodyFormat, &'a str),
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
        Err(Unavailable::TooLarge) => return Preview::Absent(TOO_LARGE),
    };
    // A script is as likely as a letter to be called `text/plain`.
    let is_prose = file.media_type.is_some() && [".txt", ".md"].iter().any(|ending| file.name.ends_with(ending));
    match str::from_utf8(bytes) {
        Ok("") => Preview::Absent("It is empty."),
        Ok(text) if text.len() > MAX_TEXT_BYTES => Preview::Absent(TOO_LARGE),
        Ok(text) => Preview::Text(if is_prose { BodyFormat::Text } else { BodyFormat::Code }, text),
        Err(_) => Preview::Absent("Not shown: it is not UTF-8 text."),
    }
}

/// Its type, if a page may draw it as an image.
pub fn image_type(file: &Enclosure) -> Option<&'static str> {
    let stated = file.media_type.as_deref()?;
    IMAGE_TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(stated))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_shown_whatever_its_type_says_and_only_a_plain_image_is_drawn() {
        let file = |name: &str, kind: &str, bytes: &[u8]| Enclosure {
            name: name.into(),
            media_type: Some(kind.into()),
            content: Ok(bytes.into()),
        };
        assert_eq!(preview(&file("a.txt", "text/plain", b"Hi")), Preview::Text(BodyFormat::Text, "Hi"));
        assert_eq!(preview(&file("a.png", "image/png", b"rm")), Preview::Text(BodyFormat::Code, "rm"));
        for bytes in [vec![0xff], vec![b'a'; MAX_TEXT_BYTES + 1]] {
            assert!(matches!(preview(&file("a.txt", "text/plain", &bytes)), Preview::Absent(_)));
        }
        let drawn = ["Image/PNG", "image/svg+xml", "text/html"].map(|kind| image_type(&file("a.png", kind, b"")));
        assert_eq!(drawn, [Some("image/png"), None, None]);
    }
}
