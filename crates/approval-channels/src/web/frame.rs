//! What is around an action's content on its card. The parts that can go out of date are slots, which the script
//! swaps for fresh ones.

use approval_core::{Action, Digest, Refusal, Sample, State, log::Record};
use maud::{Markup, html};

use super::{
    card, status, text,
    visit::{Visit, id},
};
use crate::card::{Card, Duty, Status, Viewer, trouble};

/// Draws the cards of one answer.
pub struct Frame<'a> {
    visit: &'a Visit,
    pub samples: Vec<Sample>,
    /// A list shows only the beginning of a long content.
    is_list: bool,
    /// The policy, the budgets and the roster. They are read before any card, so that no card is older than its stamp says.
    surroundings: String,
}

impl<'a> Frame<'a> {
    pub fn new(visit: &'a Visit, is_list: bool) -> Result<Self, Refusal> {
        let (gate, standing) = (visit.gate(), visit.gate().standing()?);
        let surroundings = format!(
            "{:?}",
            (standing.attestation_seq, standing.unattested.is_some(), gate.budgets()?, gate.roster()?.seq)
        );
        Ok(Self { visit, samples: gate.samples()?, is_list, surroundings })
    }

    pub fn status(&self, action: &Action) -> Result<Status, Refusal> {
        Status::of(self.visit.gate(), action, &self.samples)
    }

    pub fn read(&self, key: &approval_core::ActionKey) -> Result<Card, Refusal> {
        let view = self.visit.view(key)?;
        Card::new(self.visit.gate(), self.status(&view.action)?, view, Viewer::Web(self.visit.human()))
    }

    /// A card with the buttons that it has now.
    pub fn card(&self, card: &Card) -> Result<Markup, Refusal> {
        let [banner, context, foot] = self.slots(card)?;
        Ok(self.visit.article(card, html! { (banner) (self.content(card)) (context) (foot) }))
    }

    /// A card with a step of its own in place of the buttons.
    pub fn card_with(&self, card: &Card, foot: Markup) -> Result<Markup, Refusal> {
        Ok(self.visit.article(card, html! { (self.content(card)) (self.context(card)?) (foot) }))
    }

    pub fn slots(&self, card: &Card) -> Result<[Markup; 3], Refusal> {
        let (visit, action) = (self.visit, &card.view.action);
        let successor = card.status.successor.clone().map(|next| visit.gate().latest_successor(next)).transpose()?;
        let followed = successor.map(|next| self.followed(action, &next)).transpose()?.unwrap_or_default();
        let banner = html! {
            .banner data-slot={ "banner-" (id(action)) } {
                @if let Some(edit) = &action.replaced_by {
                    h3 { "The edit that " @if card.status.successor.as_ref().is_some_and(Action::was_granted) { "was approved instead" } @else { "took its place" } }
                    .instead { (self.content(&self.read(edit)?)) }
                    h3.replaced { "The original, which did not run" }
                }
            }
        };
        Ok([
            banner,
            self.context(card)?,
            visit.controls(card, self.is_whole(card), self.offers_buttons(card), followed)?,
        ])
    }

    /// How the edit or the retry that took an action's place is faring.
    fn followed(&self, action: &Action, next: &Action) -> Result<Markup, Refusal> {
        let (status, url) = (self.status(next)?, self.visit.action_url(next));
        let trouble = trouble(next, self.visit.gate().cause(next)?.as_ref());
        let needs_a_human = status.duty != Duty::Nothing && !status.is_running && !trouble.is_empty();
        Ok(html! {
            p.followed {
                @if action.replaced_by.is_some() { "The edit: " } @else { "The new try: " }
                a class={ "successor " (status::tone_name(status.tone)) } href=(url) { (status.words()) }
            }
            @if needs_a_human {
                dl.answer { @for (label, fact) in trouble { dt { (label) } dd.cause[label == "Cause"] { (text::line(&fact)) } } }
                a.button href=(url) { "See to it" }
            }
        })
    }

    /// It differs whenever an action's slots would, and is worked out without reading its payload.
    pub fn stamp(&self, action: &Action, status: &Status) -> Result<String, Refusal> {
        let (gate, last) = (self.visit.gate(), |action: &Action| action.records.last().map(Record::seq));
        let successor = status.successor.clone().map(|next| gate.latest_successor(next)).transpose()?;
        let own = (last(action), status.duty, status.words(), status.standing.as_ref().map(|standing| standing.used));
        let surroundings = (status.duty != Duty::Nothing).then_some(&self.surroundings);
        // The actions of one task can share a budget that is not among the policy's.
        let shares_task = action.state == State::Requested && action.task.as_str() != action.key.as_str();
        let obstacle = shares_task.then(|| gate.can_grant(self.visit.human(), "web", &action.key).is_err());
        Ok(format!(
            "{:.12}",
            Digest::of(format!(
                "{:?}",
                (own, successor.as_ref().map(|next| (last(next), gate.is_running(next))), surroundings, obstacle)
            ))
        ))
    }

    fn is_whole(&self, card: &Card) -> bool {
        if self.is_list { card::fits_a_list(&card.view) } else { card::fits_a_page(&card.view) }
    }

    /// In a list, a button to take an approval back would appear under the finger that has just given it.
    fn offers_buttons(&self, card: &Card) -> bool {
        let is_on_its_way = card.status.duty == Duty::Revoke && card.view.cause.is_none();
        card.status.duty != Duty::Nothing && !(is_on_its_way && self.visit.text("queue") == "pending")
    }

    fn content(&self, card: &Card) -> Markup {
        if self.is_whole(card) { self.visit.whole(card) } else { card::excerpt(card) }
    }

    /// The agent's claims, then what the gate worked out.
    fn context(&self, card: &Card) -> Result<Markup, Refusal> {
        let Card { view, claims, facts, status, .. } = card;
        let left = view.time_left.map(|left| left.as_secs());
        Ok(html! {
            .context data-slot={ "context-" (id(&view.action)) } data-stamp=(self.stamp(&view.action, status)?) {
                (warnings(card))
                @if self.is_whole(card) && !claims.is_empty() {
                    section.claims {
                        h3 { "The agent claims " span { "(not checked)" } }
                        dl { @for (label, claim) in claims { dt { (label) } dd { (text::prose(claim, &[])) } } }
                    }
                }
                dl.facts {
                    @for (label, fact) in facts {
                        dt { (label) }
                        dd.cause[*label == "Cause"] data-left=[left.filter(|_| *label == "Time left")] { (text::line(fact)) }
                    }
                    dt { "Class" }
                    dd { (view.action.class) }
                }
            }
        })
    }
}

impl Visit {
    /// A card's outline and heading. `data-first` names what is typed in it, even across logins.
    pub fn article(&self, card: &Card, inside: Markup) -> Markup {
        let action = &card.view.action;
        let first = action.records.first().map(|record| format!("{:.16}", record.head().hash));
        html! {
            article.card id={ "card-" (id(action)) } data-id=(id(action)) data-first=[first] data-duty=(status::duty_name(card.status.duty))
                tabindex="-1" {
                header {
                    h2 {
                        (text::line(&text::clipped(card.title(), 60)))
                        span { " from " (text::line(action.requester.as_str())) }
                    }
                    a.id href=(self.action_url(action)) title="Details" { (card.name()) }
                }
                (inside)
            }
        }
    }
}

pub fn warnings(card: &Card) -> Markup {
    html! { @for warning in &card.warnings { p.warning { (text::line(warning)) } } }
}
