//! An action's content, whole or in part, and its details.

use approval_core::RequestView;
use maud::{Markup, html};

pub use super::content::fields;
use super::{content, status, text, visit::Visit};
use crate::{
    card::{Card, NO_CONTENT},
    legible,
};

/// What a list shows of one action. One with more is decided on its own page.
const MAX_LISTED_BYTES: usize = 24 << 10;
const EXCERPT_CHARS: usize = 400;
const EXCERPT_FIELDS: usize = 8;

impl Visit {
    pub fn whole(&self, card: &Card) -> Markup {
        let view = &card.view;
        html! {
            @if let Some(reading) = &view.reading {
                .content { (self.content(view, reading)) }
            } @else {
                p.warning { (NO_CONTENT) }
            }
        }
    }
}

pub fn fits_a_list(view: &RequestView) -> bool {
    view.reading.as_ref().map_or(0, content::bytes) + view.action.summary.as_ref().map_or(0, String::len)
        <= MAX_LISTED_BYTES
}

pub fn fits_a_page(view: &RequestView) -> bool {
    view.reading.as_ref().is_none_or(legible::is_drawable)
}

/// The beginning of what does not fit a list.
pub fn excerpt(card: &Card) -> Markup {
    let view = &card.view;
    let short = view.reading.iter().flat_map(|reading| &reading.fields).take(EXCERPT_FIELDS).map(|field| {
        let mut short = field.clone();
        short.label = text::clipped(&field.label, 40).into();
        short.value = text::clipped(&field.value, EXCERPT_CHARS).into();
        short
    });
    html! {
        .content.excerpt {
            (fields(&short.collect::<Vec<_>>(), &view.findings))
            @if let Some(first) = view.reading.as_ref().and_then(|reading| reading.bodies.first()) {
                (content::body(first.format, &text::clipped(&first.text, EXCERPT_CHARS), &view.findings))
            }
            @if !fits_a_page(view) {
                p.warning {
                    "Its escapes and invisible characters would add more than the limit of 24 MiB to a page. "
                    "Read and approve it with " code { "approval inbox" } "."
                }
            }
        }
    }
}

/// The names, hashes and records behind an action.
pub fn details(card: &Card) -> Markup {
    html! {
        section.details {
            h2 { "Details" }
            dl { @for (label, value) in card.details() { dt { (label) } dd { code { (text::line(&value)) } } } }
            h2 { "Timeline" }
            (status::timeline(&card.view.action))
        }
    }
}
