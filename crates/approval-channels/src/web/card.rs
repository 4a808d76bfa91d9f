//! An action's content, whole or in part, and its details.

use approval_core::{Body, BodyFormat, Field, Reading, RequestView, exposure::Finding};
use maud::{Markup, html};

use super::{status, text, visit::Visit};
use crate::card::{Card, NO_CONTENT};

/// What a list shows of one action. One with more is decided on its own page.
const MAX_LISTED_BYTES: usize = 24 << 10;
const EXCERPT_CHARS: usize = 400;
const EXCERPT_FIELDS: usize = 8;

impl Visit {
    pub fn whole(&self, card: &Card) -> Markup {
        let view = &card.view;
        let preview = format!("{}/preview", self.action_url(&view.action));
        html! {
            @if let Some(reading) = &view.reading {
                .content {
                    (fields(&reading.fields, &view.findings))
                    @for (place, Body { format, text, .. }) in reading.bodies.iter().enumerate() {
                        (body(*format, text, &view.findings))
                        @if *format == BodyFormat::Html {
                            details.preview {
                                summary { "Preview, without images or links" }
                                iframe sandbox="" loading="lazy" title="Preview" src={ (preview) "?body=" (place) } {}
                            }
                        }
                    }
                }
            } @else {
                p.warning { (NO_CONTENT) }
            }

        }
    }
}

pub fn fits_a_list(view: &RequestView) -> bool {
    let read = |reading: &Reading| {
        let fields = reading.fields.iter().map(|field| field.label.len() + field.value.len());
        fields.chain(reading.bodies.iter().map(|body| body.text.len())).sum::<usize>()
    };
    view.reading.as_ref().map_or(0, read) + view.action.summary.as_ref().map_or(0, String::len) <= MAX_LISTED_BYTES
}

/// The beginning of what does not fit a list.
pub fn excerpt(card: &Card) -> Markup {
    let (view, mut short) = (&card.view, Reading::new(""));
    for field in view.reading.iter().flat_map(|reading| &reading.fields).take(EXCERPT_FIELDS) {
        short = short.field(text::clipped(&field.label, 40), text::clipped(&field.value, EXCERPT_CHARS));
    }
    html! {
    .content.excerpt {
        (fields(&short.fields, &view.findings))
        @if let Some(first) = view.reading.as_ref().and_then(|reading| reading.bodies.first()) {
            (body(first.format, &text::clipped(&first.text, EXCERPT_CHARS), &view.findings))
        }
    }
    }
}

pub fn fields(fields: &[Field], findings: &[Finding]) -> Markup {
    html! {
        @if !fields.is_empty() {
            dl.fields {
                @for Field { label, value, .. } in fields {
                    dt { (text::line(label)) }
                    dd.subject[label == "Subject"] { (text::marked(value, findings)) }
                }
            }
        }
    }
}

fn body(format: BodyFormat, content: &str, findings: &[Finding]) -> Markup {
    html! { .body.code[format != BodyFormat::Text] { (text::marked(content, findings)) } }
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
