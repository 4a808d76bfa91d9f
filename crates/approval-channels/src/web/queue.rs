//! The lists of cards, oldest first, and the page of one action.

use approval_core::{ActionKey, Refusal, Sample, Sampling};
use maud::{Markup, html};

use super::{
    card, text,
    visit::{Answer, Visit},
};
use crate::card::{Card, Status, Viewer};

pub const PAGE_CARDS: usize = 20;
/// One answer stops reading payloads once it has read this much.
pub const PAGE_PAYLOAD_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Pending,
    Sampled,
    Standing,
}

pub fn pending(visit: &Visit) -> Answer {
    let empty = html! { h1 { "Nothing is waiting" } p { "New requests appear here as they arrive." } };
    visit.page("Inbox", Queue::Pending.list(visit, empty)?)
}

pub fn sampled(visit: &Visit) -> Answer {
    let sampling = visit.gate().sampling()?;
    let empty = html! { h1 { "Nothing to review" } p { "Supervised actions that are drawn for review appear here." } };
    let main = html! {
        @if sampling != Sampling::On { p.warning.alone { "Sampling is off: " (text::line(&sampling.to_string())) "." } }
        (Queue::Sampled.list(visit, empty)?)
    };
    visit.page("Review", main)
}

pub fn standing(visit: &Visit) -> Answer {
    let empty = html! {
        h1 { "No standing approvals" }
        p { "When you approve a request and allow more like it, that is listed here until it runs out." }
    };
    visit.page("Standing", Queue::Standing.list(visit, empty)?)
}

pub fn one(visit: &Visit) -> Answer {
    let card = visit.named_card()?;
    let drawn = visit.card(&card, visit.whole(&card), visit.controls(&card, true));
    visit.page(&card.name(), html! { (drawn) (card::details(&card)) })
}

impl Queue {
    fn list(self, visit: &Visit, empty: Markup) -> Result<Markup, Refusal> {
        let (cards, rest) = self.cards(visit, &visit.gate().samples()?, PAGE_CARDS)?;
        Ok(html! {
            .cards data-queue=(self.name()) data-space=(PAGE_CARDS) { (cards) }
            .empty { (empty) }
            (rest)
            @if self != Self::Standing {
                p.keys hidden {
                    kbd { "j" } kbd { "k" } " move " kbd { "a" } " to Approve " kbd { "e" } " edit " kbd { "r" } " note"
                }
            }
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Sampled => "sampled",
            Self::Standing => "standing",
        }
    }

    /// Up to `space` cards from beyond the visit's `after`, and the line that leads on from them.
    pub fn cards(self, visit: &Visit, samples: &[Sample], space: usize) -> Result<(Markup, Markup), Refusal> {
        let mut after = visit.optional("after")?.unwrap_or(0);
        let mut entries = self.entries(visit, samples)?;
        entries.retain(|(place, _)| *place > after);
        let (mut cards, mut read) = (Vec::new(), 0);
        for (place, key) in entries.iter().take(space) {
            let (gate, view) = (visit.gate(), visit.view(key)?);
            let card = Card::new(gate, Status::of(gate, &view.action, samples)?, view, Viewer::Web(visit.human()))?;
            let is_whole = card::fits_a_list(&card.view);
            let content = if is_whole { visit.whole(&card) } else { card::excerpt(&card) };
            cards.push(visit.card(&card, content, visit.controls(&card, is_whole)));
            (after, read) = (*place, read + card.view.payload.map_or(0, |payload| payload.canonical().len()));
            if read > PAGE_PAYLOAD_BYTES {
                break;
            }
        }
        let left = entries.len() - cards.len();
        let page = visit.url(match self {
            Self::Pending => "",
            Self::Sampled => "review",
            Self::Standing => "standing",
        });
        let rest = html! {
            p.rest data-slot="rest" data-after=(after) {
                @if left > 0 { a.button href={ (page) "?after=" (after) } { (left) " more" } }
            }
        };
        Ok((html! { @for card in cards { (card) } }, rest))
    }

    /// Each with the number of the record that queued it, so that newcomers always come last.
    fn entries(self, visit: &Visit, samples: &[Sample]) -> Result<Vec<(u64, ActionKey)>, Refusal> {
        let mut entries: Vec<_> = match self {
            Self::Pending => visit.gate().pending()?.into_iter().map(|action| (action.seq, action.key)).collect(),
            Self::Sampled => samples.iter().map(|sample| (sample.record.seq(), sample.action.key.clone())).collect(),
            Self::Standing => {
                visit.gate().standing_approvals()?.into_iter().map(|it| (it.action.seq, it.action.key)).collect()
            }
        };
        entries.sort();
        Ok(entries)
    }
}
