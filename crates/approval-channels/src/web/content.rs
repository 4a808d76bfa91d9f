//! A payload's reading in a page: its fields, its blocks and its files.

use approval_core::{BodyFormat, Enclosure, Field, Reading, RequestView, exposure::Finding};
use maud::{Markup, html};

use super::{text, visit::Visit};
use crate::{
    enclosure::{self, Preview},
    legible,
};

impl Visit {
    pub fn content(&self, view: &RequestView, reading: &Reading) -> Markup {
        let (url, findings) = (self.action_url(&view.action), &view.findings);
        html! {
            (fields(&reading.fields, findings))
            @for (place, block) in reading.bodies.iter().enumerate() {
                @if let Some(label) = &block.label { h3.part { (text::line(label)) } }
                @if block.format == BodyFormat::Html {
                    .preview {
                        h3.part { "Preview, without images or links" }
                        iframe sandbox="" loading="lazy" title="Preview" src={ (url) "/preview?body=" (place) } {}
                    }
                    h3.part { "Source, with all that a preview can hide" }
                }
                (body(block.format, &block.text, findings))
            }
            @if let Some(hash) = view.action.payload_hash {
                @for (place, enclosed) in reading.files.iter().enumerate() {
                    (file(enclosed, &format!("{url}/file?payload={hash}&file={place}"), findings))
                }
            }
        }
    }
}

/// How much text [`Visit::content`] shows.
pub fn bytes(reading: &Reading) -> usize {
    let fields = reading.fields.iter().map(|field| field.label.len() + field.value.len());
    let bodies = reading.bodies.iter().map(|body| body.label.as_ref().map_or(0, String::len) + body.text.len());
    let files = reading.files.iter().map(|file| match enclosure::preview(file) {
        Preview::Text { text, .. } => file.name.len() + text.len(),
        Preview::Absent(why) | Preview::Warning(why) => file.name.len() + why.len(),
    });
    fields.chain(bodies).chain(files).sum()
}

pub fn fields(fields: &[Field], findings: &[Finding]) -> Markup {
    html! {
        @if !fields.is_empty() {
            dl.fields {
                @for field in fields {
                    dt { (text::line(&field.label)) }
                    dd.subject[field.label == "Subject"].hashed[["Attachment", "Script"].contains(&&*field.label)] {
                        (text::set(&field.value, legible::format_of(field), findings))
                    }
                }
            }
        }
    }
}

pub fn body(format: BodyFormat, content: &str, findings: &[Finding]) -> Markup {
    html! {
        .body.code[format != BodyFormat::Text].diff[format == BodyFormat::Diff] { (text::set(content, format, findings)) }
    }
}

fn file(file: &Enclosure, url: &str, findings: &[Finding]) -> Markup {
    html! {
        section.file {
            h3.part {
                div { (text::marked(&approval_core::visible(&file.name), &[])) }
                @if file.content.is_ok() { a href=(url) { "Download" } }
            }
            @match enclosure::preview(file) {
                Preview::Text { format, text, caveat } => {
                    @if let Some(caveat) = caveat { p.warning { (caveat) } }
                    (body(format, &text, findings))
                },
                Preview::Absent(_) if enclosure::image_type(file).is_some() => {
                    .picture { img src=(url) loading="lazy" alt="The attached image"; }
                },
                Preview::Absent(why) => p.absent { (why) },
                Preview::Warning(why) => p.warning { (why) },
            }
        }
    }
}
