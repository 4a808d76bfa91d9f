//! The lists of cards, oldest first, and the page of one action.

use std::collections::HashSet;

use approval_core::{Action, ActionKey, Refusal};
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};

use super::{
    card,
    frame::Frame,
    text,
    visit::{Answer, Visit},
};
use crate::card::stuck;

pub const PAGE_CARDS: usize = 20;
/// One answer stops reading payloads once it has read this much.
pub const PAGE_PAYLOAD_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Pending,
    Stuck,
    Sampled,
    Standing,
}

pub fn one(visit: &Visit) -> Answer {
    let frame = Frame::new(visit, false)?;
    let card = frame.read(&visit.key()?)?;
    visit.page(&card.name(), html! { (frame.card(&card)?) (visit.way_back()) (card::details(&card)) })
}

impl Queue {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Stuck, Self::Sampled, Self::Standing];

    pub fn page(self, visit: &Visit) -> Answer {
        let (frame, after) = (Frame::new(visit, true)?, visit.optional("after")?.unwrap_or(0));
        let (cards, rest) = self.cards(visit, &frame, PAGE_CARDS, &[])?;
        if after > 0 && cards.is_empty() {
            return Ok(Redirect::to(&visit.url(self.path())).into_response());
        }
        let sampling = visit.gate().sampling()?;
        let main = html! {
            @if self == Self::Sampled && sampling != approval_core::Sampling::On {
                p.warning.alone { "Sampling is off: " (text::line(&sampling.to_string())) "." }
            }
            .cards data-queue=(self.name()) data-after=(after) data-space=(PAGE_CARDS) { @for card in cards { (card) } }
            (rest)
        };
        visit.page(self.title(), main)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Stuck => "stuck",
            Self::Sampled => "sampled",
            Self::Standing => "standing",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Pending => "",
            Self::Sampled => "review",
            other => other.name(),
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Pending => "Inbox",
            Self::Stuck => "Stuck",
            Self::Sampled => "Review",
            Self::Standing => "Standing",
        }
    }

    /// Up to `space` cards from beyond the visit's `after` that are not `shown`, and what the list says at its end.
    pub fn cards(
        self,
        visit: &Visit,
        frame: &Frame,
        space: usize,
        shown: &[Action],
    ) -> Result<(Vec<Markup>, Markup), Refusal> {
        let (mut entries, mut after) = (self.entries(visit, frame)?, visit.optional("after")?.unwrap_or(0));
        let is_empty = entries.is_empty();
        let requests: HashSet<_> = shown.iter().map(|action| action.seq).collect();
        entries.retain(|(place, key)| match key {
            Some(key) => shown.iter().all(|action| action.key != *key),
            None => !requests.contains(place),
        });
        let earlier = entries.partition_point(|(place, _)| *place <= after);
        let (mut cards, mut read) = (Vec::new(), 0);
        for (place, key) in entries.iter().skip(earlier).take(space) {
            let card = frame.read(&key.clone().map_or_else(|| visit.key_of(*place), Ok)?)?;
            cards.push(frame.card(&card)?);
            read += card.view.payload.map_or(0, |payload| payload.canonical().len());
            if read > PAGE_PAYLOAD_BYTES {
                break;
            }
        }
        let later = &entries[earlier + cards.len()..];
        after = later.first().map_or(after, |(place, _)| place.saturating_sub(1));
        let page = visit.url(self.path());
        let rest = html! {
            .rest data-slot="rest" {
                @if earlier > 0 { a.button href=(page) { (earlier) " earlier" } }
                @if !later.is_empty() { a.button href={ (page) "?after=" (after) } { (later.len()) " more" } }
                @if is_empty { .empty { (self.empty(visit)?) } }
            }
        };
        Ok((cards, rest))
    }

    fn empty(self, visit: &Visit) -> Result<Markup, Refusal> {
        let (heading, words) = match self {
            Self::Pending => match Self::stuck_actions(visit)?.len() {
                0 => ("Nothing is waiting", "New requests appear here as they arrive."),
                count => {
                    return Ok(html! {
                        h1 { "Not everything went through" }
                        a.button.primary href=(visit.url("stuck")) { "See what is stuck (" (count) ")" }
                    });
                }
            },
            Self::Stuck => ("Nothing is stuck", "What is allowed and does not go through appears here."),
            Self::Sampled => ("Nothing to review", "Supervised actions that are drawn for review appear here."),
            Self::Standing => (
                "No standing approvals",
                "When you approve a request and allow more like it, that is listed here until it runs out.",
            ),
        };
        Ok(html! { h1 { (heading) } p { (words) } })
    }

    fn stuck_actions(visit: &Visit) -> Result<Vec<Action>, Refusal> {
        stuck(visit.gate(), &visit.gate().waiting()?.others)
    }

    /// The number of the record that queued each, and its key unless that is the record's.
    fn entries(self, visit: &Visit, frame: &Frame) -> Result<Vec<(u64, Option<ActionKey>)>, Refusal> {
        let (gate, placed) = (visit.gate(), |action: Action| (action.seq, Some(action.key)));
        let mut entries: Vec<_> = match self {
            Self::Pending => gate.waiting()?.requests.into_iter().map(|(seq, _)| (seq, None)).collect(),
            Self::Stuck => Self::stuck_actions(visit)?.into_iter().map(placed).collect(),
            Self::Sampled => {
                frame.samples.iter().map(|sample| (sample.record.seq(), Some(sample.action.key.clone()))).collect()
            }
            Self::Standing => gate.standing_approvals()?.into_iter().map(|it| placed(it.action)).collect(),
        };
        entries.sort_by_key(|(place, _)| *place);
        Ok(entries)
    }
}
