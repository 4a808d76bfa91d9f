//! Editing a request and approving the edit: a mail in a mail's fields, and anything else as JSON.

use approval_core::{Code, Grant, Payload, Refusal, RequestView};
use axum::http::StatusCode;
use maud::{Markup, html};

use super::{
    card, controls,
    decide::granted,
    frame, mail_form, page, text,
    visit::{Answer, Visit},
};
use crate::card::{Card, Choice};

/// A browser's text field is of no use beyond this. A mail's attachments do not count.
const MAX_EDITED_BYTES: usize = 1 << 20;

pub fn fits(view: &RequestView) -> bool {
    editable(view).is_ok()
}

pub fn form(visit: &Visit) -> Answer {
    let card = visit.named_card()?;
    if card.status.too_late_for(Choice::Edit).is_some() {
        return Ok(visit.to_own_page(&card.view.action));
    }
    let (view, payload) = (&card.view, editable(&card.view)?);
    if let Some(obstacle) = card.why_not() {
        return Ok(visit.answer(StatusCode::FORBIDDEN, page::problem(&obstacle)));
    }
    let shown = |name: &str| match name {
        "request" => request_hash(view),
        "payload" => payload.hash().to_string(),
        "json" => format!("{:#}", payload.value()),
        _ => mail_form::shown(payload.value(), name),
    };
    visit.page("Edit", editor(visit, &card, &shown, None))
}

pub fn approve(visit: &Visit) -> Answer {
    let card = visit.named_card()?;
    let refusal = match grant(visit, &card.view) {
        Ok(grant) => return Ok(visit.answer(StatusCode::OK, granted(visit.gate(), grant, "Approved as edited."))),
        Err(refusal) => refusal,
    };
    if let Some(answer) = visit.too_late(Choice::Edit, &refusal)? {
        return Ok(answer);
    }
    // The form comes back as it was typed. Only somebody who is told that the request was made again gets the new one.
    let typed = |name: &str| match name {
        "request" if refusal.code == Code::RequestChanged => request_hash(&card.view),
        _ => visit.text(name).to_owned(),
    };
    let again = editor(visit, &card, &typed, Some(&refusal));
    Ok(visit.framed(page::status_of(&refusal), "Edit", visit.counts().ok(), again))
}

fn request_hash(view: &RequestView) -> String {
    view.action.request.as_ref().map(|request| request.head().hash.to_string()).unwrap_or_default()
}

fn grant(visit: &Visit, view: &RequestView) -> Result<Grant, Refusal> {
    let original = editable(view)?;
    let edited = match visit.field("json") {
        None if is_mail(view) => Payload::new(&mail_form::edited(original.value(), |name| visit.field(name)))?,
        json => {
            let json = json.unwrap_or_default().as_bytes();
            approval_core::JsonSize::of(json).check().and_then(|_| Payload::parse(json))?
        }
    };
    let adapter =
        visit.inbox.0.workspace.adapters.any(visit.gate(), view.action.adapter.as_deref().unwrap_or_default())?;
    visit.gate().grant_edited(&visit.gesture()?, &visit.approval()?, &*adapter, &edited)
}

fn editable(view: &RequestView) -> Result<&Payload, Refusal> {
    let refused = |why: &str| Err(Refusal::new(Code::NotEditable, why));
    let Some(payload) = view.payload.as_ref().filter(|_| view.is_editable()) else {
        return refused(&format!(
            "it is {}, and an edit needs a waiting function call, or a waiting request that the gate carries out and that mirrors no draft",
            view.action.state
        ));
    };
    let contents = mail_form::CONTENTS.into_iter().filter_map(|name| payload.value()[name].as_str());
    let bytes = if is_mail(view) { contents.map(str::len).sum() } else { payload.canonical().len() };
    if bytes > MAX_EDITED_BYTES {
        return refused("it is over the limit of 1 MiB for editing in a browser; use `approval inbox`");
    }
    Ok(payload)
}

/// Only a payload that its adapter finds valid reads as a mail.
fn is_mail(view: &RequestView) -> bool {
    matches!(view.action.adapter.as_deref(), Some("email" | "agentmail"))
        && view.reading.as_ref().is_some_and(|reading| reading.title == "Email")
}

/// The field that a refusal is about, and what is wrong with it.
fn field_problem(visit: &Visit, refusal: &Refusal) -> Option<(&'static str, String)> {
    match visit.field("json") {
        _ if !matches!(refusal.code, Code::PayloadInvalid | Code::PayloadUnhashable) => None,
        Some(_) => Some(("json", format!("Not approved: {}", refusal.message))),
        None => mail_form::problem(&refusal.message, |name| visit.text(name)),
    }
}

/// `value` gives each field's text.
fn editor(visit: &Visit, card: &Card, value: &dyn Fn(&str) -> String, refusal: Option<&Refusal>) -> Markup {
    let (view, url) = (&card.view, visit.action_url(&card.view.action));
    let is_json = visit.field("json").is_some() || !(is_mail(view) || visit.field("body").is_some());
    let needs_proof = card.status.tally.is_some();
    let problem = refusal.and_then(|refusal| field_problem(visit, refusal));
    let beside = |field: &str| {
        html! {
            @if let Some((name, words)) = problem.as_ref().filter(|(name, _)| *name == field) {
                p.notice.problem role="alert" data-for=(name) { (text::line(words)) }
            }
        }
    };
    let form = html! { form.editor method="post" action={ (url) "/edit" } {
            (visit.form_token())
            @for name in ["request", "payload"] { input type="hidden" name=(name) value=(value(name)); }
            .content {
                @if is_json { (text_area("json", "Payload", true, value)) (beside("json")) }
                @else { (mail_fields(view, value, &beside)) }
            }
            (frame::warnings(card))
            @if view.reading.as_ref().is_some_and(crate::legible::hides_characters) {
                p.warning {
                    "It holds invisible characters, which stay unless you remove them. " a href=(url) { "See where" }
                }
            }
            .decide {
                p.why {
                    @if needs_proof { "The edit takes the original's place as a new request, which needs its approvals anew." }
                    @else { "What you approve here goes out in place of the original, and the agent is told." }
                }
                (controls::note(controls::TO_THE_AGENT, &value("note"), false))
                .buttons {
                    (visit.cancel(card))
                    (controls::button("approve", if needs_proof { "Ask with this edit" } else { "Approve as edited" }, true))
                    (visit.status(&view.action, &card.status))
                }
                @if let Some(refusal) = refusal.filter(|_| problem.is_none()) { (page::refusal_notice(refusal)) }
            }
        }
    };
    visit.article(card, form)
}

fn mail_fields(view: &RequestView, value: &dyn Fn(&str) -> String, beside: &dyn Fn(&str) -> Markup) -> Markup {
    let open = mail_form::LISTS.into_iter().chain([("subject", "Subject")]);
    let mut fixed = view.reading.as_ref().map(|reading| reading.fields.clone()).unwrap_or_default();
    fixed.retain(|field| !open.clone().any(|(_, label)| label == field.label));
    let member = |name: &str| view.payload.as_ref().and_then(|mail| mail.value()[name].as_str()).unwrap_or_default();
    html! {
        (card::fields(&fixed, &view.findings))
        .inputs {
            // Text areas wrap, so no recipient is out of sight, and Enter in them approves nothing.
            @for (name, label) in open {
                label for=(name) { (label) }
                textarea id=(name) name=(name) rows=(value(name).len() / 36 + 1) autocapitalize="off"
                    spellcheck="false" aria-label=(label) { (value(name)) }
                (beside(name))
            }
        }
        @if !member("html").is_empty() {
            h3.part { "HTML part, which most mail programs show. Make each change in both parts" }
            (text_area("html", "HTML part", true, value))
            (beside("html"))
            h3.part { "Text part" }
        }
        (text_area("body", "Body", member("content_type") == "text/html", value))
        (beside("body"))
    }
}

fn text_area(name: &str, label: &str, is_code: bool, value: &dyn Fn(&str) -> String) -> Markup {
    // A browser drops one line end after the tag.
    html! {
        textarea.body.code[is_code] name=(name) aria-label=(label) rows="14" spellcheck=(!is_code) {
            "\n" (value(name))
        }
    }
}
