//! Compares a payload with what was read, in a fixed number of passes over each.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use serde_json::Value;

use super::{
    Exposure, Exposures, Finding, FindingKind, merge,
    reading::{addresses, folded, windows},
};

/// How many sites must carry a text before it is boilerplate.
const BOILERPLATE_SITES: usize = 3;
const RECIPIENT_KEYS: [&str; 6] = ["to", "cc", "bcc", "replyto", "recipient", "recipients"];

pub(crate) fn findings(payload: &Value, exposures: &[Arc<Exposure>]) -> Vec<Finding> {
    if exposures.is_empty() {
        return Vec::new();
    }
    let mut found = Findings(Vec::new());
    for exposure in exposures.iter().filter(|exposure| exposure.text.is_none()) {
        found.add(exposure, FindingKind::Unchecked, "", "");
    }
    find_addresses(payload, exposures, &mut found);
    let shared = shared_windows(payload, exposures);
    if !shared.is_empty() {
        each_string(payload, &mut |place, text| {
            for (span, exposure) in runs(text, &shared) {
                found.add(&exposures[exposure], FindingKind::Run, &place.pointer, text[span].trim());
            }
        });
    }
    found.0
}

struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, exposure: &Exposure, kind: FindingKind, pointer: &str, text: &str) {
        if self.0.len() < Exposures::MAX_FINDINGS {
            self.0.push(Finding { origin: exposure.origin.clone(), kind, pointer: pointer.into(), text: text.into() });
        }
    }
}

fn find_addresses(payload: &Value, exposures: &[Arc<Exposure>], found: &mut Findings) {
    let mut read: HashMap<&str, &Exposure> = HashMap::new();
    for exposure in exposures {
        read.extend(exposure.addresses.iter().map(|address| (address.as_str(), &**exposure)));
    }
    // An address is reported once for each spelling, so that repeating one cannot crowd out another.
    let mut reported = HashSet::new();
    each_string(payload, &mut |place, text| {
        let text = if place.is_recipient { text } else { "" };
        // `"eve"@example.org` is `eve@example.org`.
        let unquoted = if text.contains("\"@") { text.replace("\"@", "@") } else { String::new() };
        for address in addresses(text).chain(addresses(&unquoted)) {
            if let Some(exposure) = read.get(folded(address).as_str())
                && reported.insert(address.to_owned())
            {
                found.add(exposure, FindingKind::Address, &place.pointer, address);
            }
        }
    });
}

/// The first exposures of different sites in which a window occurs.
struct Sources {
    exposures: [u16; BOILERPLATE_SITES],
    count: u8,
}

/// The windows of the exposures that the payload may share. A sieve of the payload's keeps the rest out of the table.
fn shared_windows(payload: &Value, exposures: &[Arc<Exposure>]) -> HashMap<u64, Sources> {
    let (mut bytes, mut shared) = (0, HashMap::new());
    each_string(payload, &mut |_, text| bytes += text.len());
    let mut sieve = Sieve::for_bytes(bytes);
    each_string(payload, &mut |_, text| windows(text, |hash, _| sieve.insert(hash)));
    for (index, exposure) in (0..=u16::MAX).zip(exposures) {
        windows(exposure.text.as_deref().unwrap_or_default(), |hash, _| {
            if !sieve.may_hold(hash) {
                return;
            }
            let sources = shared.entry(hash).or_insert(Sources { exposures: [index; _], count: 1 });
            let (seen, free) = sources.exposures.split_at_mut(sources.count.into());
            if let Some(slot) = free.first_mut()
                && seen.iter().all(|&other| exposures[usize::from(other)].site != exposure.site)
            {
                *slot = index;
                sources.count += 1;
            }
        });
    }
    shared
}

/// The stretches of `text` that are shared and not boilerplate, each with the index of an exposure that has it.
fn runs(text: &str, shared: &HashMap<u64, Sources>) -> Vec<(Range<usize>, usize)> {
    let (mut runs, mut boilerplate) = (Vec::<(Range<usize>, usize)>::new(), Vec::new());
    windows(text, |hash, span| {
        let Some(sources) = shared.get(&hash) else { return };
        if usize::from(sources.count) == BOILERPLATE_SITES {
            return merge(&mut boilerplate, span);
        }
        let exposures = sources.exposures.map(usize::from);
        match runs.last_mut() {
            Some((run, exposure)) if run.end >= span.start && exposures.contains(exposure) => {
                *run = run.start.min(span.start)..run.end.max(span.end);
            }
            _ => runs.push((span, exposures[0])),
        }
    });
    runs.retain(|(run, _)| !is_boilerplate(text, run, &boilerplate));
    runs
}

/// One origin may share the space or full stop beside boilerplate too, and that makes it no less boilerplate.
fn is_boilerplate(text: &str, run: &Range<usize>, boilerplate: &[Range<usize>]) -> bool {
    let next = boilerplate.get(boilerplate.partition_point(|span| span.end <= run.start));
    next.filter(|span| span.start < run.end).is_some_and(|span| {
        let margins = [text.get(run.start..span.start), text.get(span.end..run.end)];
        !margins.into_iter().flatten().any(|margin| margin.contains(char::is_alphanumeric))
    })
}

/// One bit for each hash, at about 32 bits a byte of payload.
struct Sieve {
    bits: Vec<u64>,
    shift: u32,
}

impl Sieve {
    fn for_bytes(bytes: usize) -> Self {
        let words = (bytes / 2).clamp(1 << 12, 1 << 22).next_power_of_two();
        Self { bits: vec![0; words], shift: u64::BITS - words.ilog2() }
    }

    fn insert(&mut self, hash: u64) {
        self.bits[(hash >> self.shift) as usize] |= 1 << (hash % 64);
    }

    fn may_hold(&self, hash: u64) -> bool {
        self.bits[(hash >> self.shift) as usize] & 1 << (hash % 64) != 0
    }
}

#[derive(Default)]
struct Place {
    pointer: String,
    is_recipient: bool,
}

fn each_string<'a>(payload: &'a Value, each: &mut impl FnMut(&Place, &'a str)) {
    walk(payload, &mut Place::default(), each);
}

fn walk<'a>(value: &'a Value, place: &mut Place, each: &mut impl FnMut(&Place, &'a str)) {
    let (length, is_recipient) = (place.pointer.len(), place.is_recipient);
    match value {
        Value::String(text) => each(place, text),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                place.pointer.extend(["/", &index.to_string()]);
                walk(item, place, each);
                place.pointer.truncate(length);
            }
        }
        Value::Object(members) => {
            for (key, item) in members {
                place.pointer.extend(["/", &key.replace('~', "~0").replace('/', "~1")]);
                each(place, key);
                place.is_recipient |= RECIPIENT_KEYS.contains(&key.to_lowercase().replace(['_', '-'], "").as_str());
                walk(item, place, each);
                place.pointer.truncate(length);
                place.is_recipient = is_recipient;
            }
        }
        _ => {}
    }
}
