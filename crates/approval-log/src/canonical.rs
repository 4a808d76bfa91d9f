//! The fast path: a line that is canonical already is checked in one pass and hashed around its `hash` member.
//!
//! It only ever accepts. Whatever it is unsure of goes to the general path, which names the flaw.

use std::sync::Arc;

use crate::{
    ActionKey, Actor, Digest, EventKind, Flaw, Head, MAX_LINE_BYTES, Record, TaskId, Timestamp, frame, record::Fields,
};

/// A line whose frame is well formed and whose hash is right.
pub(crate) enum Checked<'a> {
    Canonical(Canonical<'a>),
    General(Box<Fields>),
}

/// What a verifier needs of every record.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub head: Head,
    pub prev: Option<Digest>,
    pub ts: Timestamp,
    pub kind: EventKind,
}

pub(crate) struct Canonical<'a> {
    line: &'a str,
    link: Link,
    actor: &'a str,
    task: Option<&'a str>,
    action_key: Option<&'a str>,
    channel: Option<&'a str>,
    payload: &'a str,
}

impl<'a> Checked<'a> {
    pub fn new(line: &'a [u8]) -> Result<Self, Flaw> {
        match Canonical::read(line) {
            Some(canonical) => Ok(Self::Canonical(canonical)),
            None => frame::check(line).map(|fields| Self::General(fields.into())),
        }
    }

    pub fn link(&self) -> Link {
        match self {
            Self::Canonical(canonical) => canonical.link,
            Self::General(fields) => {
                Link { head: fields.head, prev: fields.prev, ts: fields.ts, kind: fields.event.kind() }
            }
        }
    }

    pub fn record(&self) -> Result<Record, Flaw> {
        match self {
            Self::Canonical(canonical) => canonical.record().map_or_else(|| frame::read(canonical.line.as_bytes()), Ok),
            Self::General(fields) => frame::complete(Fields::clone(fields)),
        }
    }
}

impl<'a> Canonical<'a> {
    fn read(line: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok().filter(|line| line.len() <= MAX_LINE_BYTES)?;
        let mut rest = Rest(line.strip_prefix('{')?);
        let action_key = rest.optional(r#""action_key":""#)?;
        let actor = rest.text(r#""actor":""#)?;
        rest.text(r#""alg":""#).filter(|&alg| alg == frame::ALG)?;
        let channel = rest.optional(r#""channel":""#)?;
        rest.optional(r#""daemon":""#)?;
        let kind = rest.text(r#""event":""#)?.parse().ok()?;
        let before_hash = &line[..line.len() - rest.0.len()];
        let hash = rest.digest(r#""hash":""#)?;
        let after_hash = rest.0;
        let payload = if rest.eat(r#""payload":"#) { rest.object()? } else { "{}" };
        let prev = if rest.eat(r#""prev":null,"#) { None } else { Some(rest.digest(r#""prev":""#)?) };
        let seq = rest.seq()?;
        let task = rest.optional(r#""task":""#)?;
        let ts = rest.0.strip_prefix(r#""ts":""#)?.strip_suffix(r#""}"#).filter(|ts| is_plain(ts))?.parse().ok()?;

        frame::check_parties(kind, actor, task, action_key).ok()?;
        frame::check_payload(kind, payload).ok()?;
        let link = Link { head: Head { seq, hash }, prev, ts, kind };
        let canonical = Self { line, link, actor, task, action_key, channel, payload };
        (Digest::of_parts(&[before_hash.as_bytes(), after_hash.as_bytes()]) == hash).then_some(canonical)
    }

    fn record(&self) -> Option<Record> {
        Some(Record(Arc::new(Fields {
            line: self.line.to_owned(),
            head: self.link.head,
            prev: self.link.prev,
            ts: self.link.ts,
            actor: Actor(self.actor.into()),
            task: self.task.map(|task| TaskId(task.into())),
            action_key: self.action_key.map(|key| ActionKey(key.into())),
            channel: self.channel.map(str::to_owned),
            event: frame::event(self.link.kind, &approval_jcs::parse(self.payload.as_bytes()).ok()?),
        })))
    }
}

/// The members not read yet. Each method takes one, with the comma after it.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn eat(&mut self, expected: &str) -> bool {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest).is_some()
    }

    #[inline(always)]
    fn optional(&mut self, opening: &str) -> Option<Option<&'a str>> {
        if self.0.starts_with(opening) { self.text(opening).map(Some) } else { Some(None) }
    }

    /// A non-empty string without escapes.
    #[inline(always)]
    fn text(&mut self, opening: &str) -> Option<&'a str> {
        let inside = self.0.strip_prefix(opening)?;
        let (text, rest) = inside.split_at_checked(inside.bytes().position(is_special)?)?;
        self.0 = rest.strip_prefix("\",")?;
        (!text.is_empty()).then_some(text)
    }

    #[inline(always)]
    fn digest(&mut self, opening: &str) -> Option<Digest> {
        let (digits, rest) = self.0.strip_prefix(opening)?.split_at_checked(64)?;
        self.0 = rest.strip_prefix("\",")?;
        Digest::from_hex(digits.as_bytes())
    }

    fn object(&mut self) -> Option<&'a str> {
        let (object, rest) = self.0.split_at_checked(approval_jcs::canonical_len(self.0, 1)?)?;
        self.0 = rest.strip_prefix(',')?;
        object.starts_with('{').then_some(object)
    }

    fn seq(&mut self) -> Option<u64> {
        let number = self.0.strip_prefix(r#""seq":"#)?;
        let (digits, rest) = number.split_at_checked(number.bytes().take_while(u8::is_ascii_digit).count())?;
        self.0 = rest.strip_prefix(',')?;
        digits.parse().ok().filter(|_| digits.len() <= 15 && !digits.starts_with('0'))
    }
}

fn is_plain(text: &str) -> bool {
    !text.bytes().fold(false, |found, byte| found | is_special(byte))
}

fn is_special(byte: u8) -> bool {
    byte < 0x20 || byte == b'"' || byte == b'\\'
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    /// Records with `#` where their `hash` member goes.
    const TEMPLATES: [&str; 4] = [
        r#"{"actor":"human:a","alg":"sha256/jcs","event":"policy.updated",#"prev":null,"seq":1,"ts":"2026-01-01T00:00:00Z"}"#,
        r#"{"action_key":"k","actor":"human:é","alg":"sha256/jcs","channel":"c","daemon":"d","event":"approval.granted",#"payload":{"a":[1,-0.5,{"b":null}],"class":"a.b","est_cost_usd":10.25,"note":"x\n\"y"},"prev":"@","seq":20,"task":"t","ts":"2026-01-01T00:00:00.000+01:00"}"#,
        r#"{"action_key":"k","actor":"agent:a","alg":"sha256/jcs","event":"approval.withdrawn",#"payload":{"action_key":"k","reason":"r"},"prev":"@","seq":3,"task":"t","ts":"2026-01-01T00:00:00Z"}"#,
        r#"{"actor":"system:a","alg":"sha256/jcs","event":"payload.pruned",#"payload":{"payload_hash":"h"},"prev":"@","seq":999999999999999,"ts":"2026-01-01T00:00:00Z"}"#,
    ];
    const PIECES: [&str; 12] =
        ["", "", r"\u0061", r"\/", "null", "agent", ".0", "e0", r#""a":1,"#, r#""task":"t","#, "\u{0}", "[]"];

    /// Gives the text the hash that the fast path would compute, so that only its grammar stands in the way.
    fn sealed(template: &str) -> String {
        let text = template.replace('@', &"0a".repeat(32));
        text.replace('#', &format!(r#""hash":"{}","#, Digest::of(text.replace('#', ""))))
    }

    fn both_paths_agree(line: &[u8]) {
        let (fast, general) = (Checked::new(line).and_then(|checked| checked.record()), frame::read(line));
        assert_eq!(Checked::new(line).is_ok(), general.is_ok(), "{}", line.escape_ascii());
        assert_eq!(fast, general);
    }

    #[test]
    fn canonical_lines_take_the_fast_path() {
        for line in TEMPLATES.map(sealed) {
            assert!(Canonical::read(line.as_bytes()).is_some(), "{line}");
            both_paths_agree(line.as_bytes());
        }
    }

    #[test]
    fn both_paths_hold_the_same_rules_and_limits() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let long = format!("\"{}\"", "x".repeat(MAX_LINE_BYTES));
        for (from, to) in [("null", &*nested(96)), ("null", &nested(97)), ("null", &long), ("human", "agent")] {
            both_paths_agree(sealed(&TEMPLATES[1].replace(from, to)).as_bytes());
        }
        both_paths_agree(sealed(&TEMPLATES[1].replace(r#""task":"t","#, "")).as_bytes());
        both_paths_agree(sealed(&TEMPLATES[0].replace('#', r#"#"payload":[],"#)).as_bytes());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 30_000, rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn both_paths_give_one_verdict(
            template in prop::sample::select(&TEMPLATES[..]),
            at: Index,
            cut in 0..3_usize,
            put in prop_oneof![prop::sample::select(&PIECES[..]).prop_map(String::from), "[ -~]", "[09 \"\\\\]"],
            rehashed in prop::bool::weighted(0.9),
        ) {
            let mut text: Vec<char> = if rehashed { template.into() } else { sealed(template) }.chars().collect();
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + cut), put.chars());
            both_paths_agree(sealed(&String::from_iter(text)).as_bytes());
        }
    }
}
