//! The relay's reply to the message, which names the mail as the relay knows it.

use approval_core::visible;

const MAX_CHARS: usize = 512;

pub struct Acceptance {
    pub reply: String,
}

impl Acceptance {
    pub fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let reply = lines.collect::<Vec<_>>().join(" ");
        Self { reply: visible(reply.trim()).chars().take(MAX_CHARS).collect() }
    }

    /// No standard says where the id is, so the whole reply is kept too.
    pub fn id(&self) -> Option<&str> {
        let named =
            ["queued as ", "id="].into_iter().find_map(|label| self.reply.split_once(label)?.1.split(' ').next());
        let is_like_id = |word: &&str| word.len() >= 8 && word.contains(char::is_numeric) && !word.starts_with('[');
        named.or_else(|| self.reply.split(' ').filter(is_like_id).max_by_key(|word| word.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_found_where_common_relays_put_it() {
        for (reply, id) in [
            ("2.0.0 Ok: queued as 4BxYz", Some("4BxYz")),
            ("OK id=1tQx-00Ab-3c", Some("1tQx-00Ab-3c")),
            ("Ok 0100018c-aaaa-000000", Some("0100018c-aaaa-000000")),
            ("2.0.0 OK  1700000000 d9443c01a73-21a.12 - gsmtp", Some("d9443c01a73-21a.12")),
            ("2.0.0 OK <a1@example.org> [Hostname=AM0PR01.mail.example.org]", Some("<a1@example.org>")),
            ("2.0.0 Accepted", None),
        ] {
            assert_eq!(Acceptance::of([reply].into_iter()).id(), id);
        }
    }
}
