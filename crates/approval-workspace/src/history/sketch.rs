//! What the index keeps of one action: Bloom filters, which can say "certainly not" and hold no text.

use std::hash::{DefaultHasher, Hash, Hasher};

use approval_core::{Content, Digest, PastAction, State, Timestamp};

use super::{
    Filter,
    filter::{lowered, with_parents},
    row,
    text::{ids, searched},
    word::mailboxes,
};

const TEXT_WORDS: usize = 9;
pub(super) const WORDS: usize = 6 + TEXT_WORDS;
/// A longer text would set nearly every bit anyway.
const MAX_TEXT_BYTES: usize = 4 << 10;
const BITS_PER_LABEL: u8 = 3;
/// Addresses at one domain have few runs of letters to tell them apart.
const BITS_PER_MAILBOX: u8 = 8;
/// Every search for text reads the actions whose ids it may be.
const BITS_PER_ID: u8 = 14;
const RUN_LENGTHS: [usize; 2] = [3, 6];
/// The clock and the policy move an action between these with no record.
const UNSPENT: [State; 4] = [State::Queued, State::Requested, State::Granted, State::Expired];

type Text = [u64; TEXT_WORDS];
const ANY_TEXT: Text = [u64::MAX; TEXT_WORDS];
const NO_TEXT: Text = [0; TEXT_WORDS];

#[derive(Clone, Copy)]
pub(super) struct Sketch {
    pub position: u64,
    time: Timestamp,
    /// Its payload's [`fingerprint`], or zero if that is not stored.
    pub payload: u64,
    labels: [u64; 1],
    /// Apart from the text, since they outlast the payload.
    ids: [u64; 2],
    text: Text,
}

/// The bits that a filter needs.
pub(super) struct Wanted<'a> {
    filter: &'a Filter,
    labels: [u64; 1],
    ids: [u64; 2],
    text: Text,
}

impl Sketch {
    pub fn of(past: &PastAction, content: Option<&Content>) -> Self {
        let (action, mut labels) = (&past.action, [0]);
        let mut label = |name: &str, value: &str| set(&mut labels, (name, value), BITS_PER_LABEL);
        label("agent", &lowered(&past.agent));
        past.deciders().for_each(|decider| label("approver", &lowered(decider)));
        with_parents(&action.class).for_each(|class| label("class", class));
        label("state", state_label(&row::state(action)));
        row::verdict(past).iter().for_each(|verdict| label("verdict", verdict));
        // What is out of reach just now may come back, and must be found then.
        let is_out_of_reach = action.adapter.is_some() && content.is_none_or(|it| it.facts.is_none());
        let (text, hash) = match content.map(searched) {
            _ if is_out_of_reach => (ANY_TEXT, action.payload_hash),
            Some(text) if text.len() > MAX_TEXT_BYTES => (ANY_TEXT, action.payload_hash),
            Some(text) => (text_bits(text.split_whitespace()), action.payload_hash),
            None => (NO_TEXT, None),
        };
        let (payload, ids) = (hash.map_or(0, fingerprint), id_bits(ids(past)));
        Self { position: past.position, time: row::time(action), payload, labels, ids, text }
    }

    pub fn without_payload(self) -> Self {
        Self { payload: 0, text: NO_TEXT, ..self }
    }

    pub fn to_words(self) -> [u64; WORDS] {
        let mut words = [0; WORDS];
        let [position, time, payload, labels, id, more_id, text @ ..] = &mut words;
        (*position, *time, *payload) = (self.position, self.time.millis().cast_unsigned(), self.payload);
        ([*labels], [*id, *more_id], *text) = (self.labels, self.ids, self.text);
        words
    }

    pub fn from_words([position, time, payload, labels, id, more_id, text @ ..]: [u64; WORDS]) -> Self {
        let time = Timestamp::from_millis(time.cast_signed());
        Self { position, time, payload, labels: [labels], ids: [id, more_id], text }
    }
}

impl<'a> Wanted<'a> {
    pub fn by(filter: &'a Filter) -> Self {
        let named = [
            ("agent", filter.agent.as_ref().map(|agent| agent.as_str())),
            ("approver", filter.approver.as_ref().map(|approver| approver.as_str())),
            ("class", filter.class.as_ref().map(|class| class.as_str())),
            ("state", filter.state.map(state_label)),
            ("verdict", filter.verdict),
        ];
        let mut labels = [0];
        for label in named.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            set(&mut labels, label, BITS_PER_LABEL);
        }
        let text = text_bits(filter.words.iter().map(String::as_str));
        Self { filter, labels, ids: id_bits([filter.words.clone()]), text }
    }

    /// Whether all but the text may hold.
    pub fn may_admit(&self, sketch: &Sketch) -> bool {
        has_all(&sketch.labels, &self.labels) && self.filter.covers(sketch.time)
    }

    pub fn may_be_in(&self, sketch: &Sketch) -> bool {
        has_all(&sketch.text, &self.text) || has_all(&sketch.ids, &self.ids)
    }
}

/// Never zero.
pub(super) fn fingerprint(payload: Digest) -> u64 {
    hash(payload.as_bytes()).max(1)
}

/// The same in every process of one build.
pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn state_label(state: &str) -> &str {
    if UNSPENT.iter().any(|unspent| unspent.to_string() == state) { "unspent" } else { state }
}

/// Whatever a word matches has all of that word's bits.
fn text_bits<'a>(words: impl Iterator<Item = &'a str>) -> Text {
    let mut bits = NO_TEXT;
    for word in words {
        let runs = RUN_LENGTHS.iter().flat_map(|&length| word.as_bytes().windows(length));
        runs.for_each(|run| set(&mut bits, run, 1));
        mailboxes(word).for_each(|mailbox| set(&mut bits, mailbox, BITS_PER_MAILBOX));
    }
    bits
}

fn id_bits(ids: impl IntoIterator<Item = Vec<String>>) -> [u64; 2] {
    let mut bits = [0; 2];
    ids.into_iter().for_each(|id| set(&mut bits, &id, BITS_PER_ID));
    bits
}

fn set(bits: &mut [u64], value: impl Hash + Copy, count: u8) {
    for round in 0..count {
        let bit = hash((round, value)) % (64 * bits.len() as u64);
        bits[bit as usize / 64] |= 1 << (bit % 64);
    }
}

fn has_all(bits: &[u64], wanted: &[u64]) -> bool {
    bits.iter().zip(wanted).all(|(bits, wanted)| bits & wanted == *wanted)
}
