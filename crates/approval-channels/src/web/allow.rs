//! Approving a request and allowing more like it, in two steps: choosing the terms, and confirming their scope.

use approval_core::{Code, Digest, Refusal, Scope, Terms, json, log::parse_duration};
use axum::http::StatusCode;
use maud::{Markup, html};

use super::{
    controls,
    frame::Frame,
    page, text,
    visit::{Answer, Visit, malformed},
};
use crate::card::{Card, Choice};

const LIFETIMES: [(&str, &str); 6] =
    [("15m", "15 minutes"), ("1h", "1 hour"), ("8h", "8 hours"), ("1d", "1 day"), ("7d", "7 days"), ("30d", "30 days")];
const TERMS: [&str; 3] = ["for", "times", "covers"];

pub fn form(visit: &Visit) -> Answer {
    let frame = Frame::new(visit, false)?;
    let card = frame.read(&visit.key()?)?;
    if card.status.too_late_for(Choice::AllowMore).is_some() {
        return Ok(visit.to_own_page(&card.view.action));
    }
    if !card.offers(Choice::AllowMore) {
        let why = "no standing approval could cover this; go back to the inbox";
        return Err(card.obstacle.unwrap_or_else(|| Refusal::new(Code::NotRequested, why)));
    }
    let foot = match visit.field("for") {
        None => choose(visit, &card),
        Some(_) => confirm(visit, &card, &scope(visit)?),
    };
    visit.page("Allow more", frame.card_with(&card, foot)?)
}

pub fn approve(visit: &Visit) -> Answer {
    grant_and_allow(visit).or_else(|refusal| visit.too_late(Choice::AllowMore, &refusal)?.ok_or(refusal))
}

/// The grant comes first, so that a request that has changed or ended leaves no standing approval behind.
fn grant_and_allow(visit: &Visit) -> Answer {
    let (gate, gesture, scope) = (visit.gate(), visit.gesture()?, scope(visit)?);
    if fingerprint(&scope) != visit.required("scope")? {
        return Err(Refusal::new(
            Code::RequestChanged,
            "this would allow something else than was shown; reload the page",
        ));
    }
    gate.grant(&gesture, &visit.approval()?)?;
    let notice = match gate.allow(&gesture, &scope) {
        Ok(_) => page::done("Approved, and more allowed."),
        Err(refusal) => {
            page::problem(&format!("Approved, but no more are allowed: {} [{}]", refusal.message, refusal.code))
        }
    };
    Ok(visit.answer(StatusCode::OK, notice))
}

fn scope(visit: &Visit) -> Result<Scope, Refusal> {
    let lifetime = parse_duration(visit.text("for")).map_err(|_| malformed("for"))?;
    let times = if visit.field("times") == Some("") { None } else { Some(visit.required("times")?) };
    let mut terms = Terms::new(lifetime, times);
    terms.whole_class = match visit.text("covers") {
        "class" => true,
        "" => false,
        _ => return Err(malformed("covers")),
    };
    visit.gate().scope_like(&visit.key()?, terms)
}

fn fingerprint(scope: &Scope) -> Digest {
    Digest::of(json!(scope).to_string())
}

fn choose(visit: &Visit, card: &Card) -> Markup {
    let action = &card.view.action;
    html! {
        form.decide.allow #allow method="get" action={ (visit.action_url(action)) "/allow#allow" } {
            h3 { "Approve, and allow more like this" }
            .terms {
                label for="for" { "For" }
                select #for name="for" {
                    @for (value, words) in LIFETIMES { option value=(value) selected[value == "1h"] { (words) } }
                }
                label for="times" { "How many" }
                input #times name="times" type="number" min="1" max="10000" value="10" placeholder="No limit";
                @if card.can_widen() {
                    label for="covers" { "Of" }
                    select #covers name="covers" {
                        option value="" { "This same call" }
                        option value="class" { "Every call of " (action.class) }
                    }
                }
            }
            .buttons {
                (visit.cancel(card))
                button.primary data-key="a" { "See what that allows" }
                (visit.status(action, &card.status))
            }
        }
    }
}

fn confirm(visit: &Visit, card: &Card, scope: &Scope) -> Markup {
    let (action, (sentences, target)) = (&card.view.action, scope.words());
    let url = format!("{}/allow", visit.action_url(action));
    html! {
        form.decide.allow #allow method="post" action=(url) {
            (visit.form_token())
            (controls::shown_hashes(&card.view, true))
            input type="hidden" name="scope" value=(fingerprint(scope));
            @for name in TERMS { input type="hidden" name=(name) value=(visit.text(name)); }
            h3 { "Besides approving this, you allow:" }
            .scope {
                @for sentence in sentences.lines() { p { (text::line(sentence)) } }
                @if let Some(target) = target { .body.code { (text::marked(&target, &[])) } }
            }
            .buttons {
                a.button href={ (url) "#allow" } { "Change" }
                (controls::button("allow", "Approve and allow", true))
                (visit.status(action, &card.status))
            }
        }
    }
}
