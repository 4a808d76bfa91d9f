//! Declaring and routing an action in one step that is always safe to repeat.

use approval_log::{Declaration, Draft, event};
use serde_json::json;

use super::{Action, Gate, State, Txn, assess::Known, gesture::require_caller, request::Ask};
use crate::{
    ActionKey, Actor, ActorKind, Adapter, AgentSide, Class, Code, Facts, Money, Payload, Refusal, Task, facts_of,
    policy::{Policy, Verdict},
    refusal::refuse,
};

pub(super) const MAX_SUMMARY_BYTES: usize = 4096;

/// An action that an agent wants taken.
///
/// ```
/// use approval_core::{Payload, Proposal, json};
///
/// let proposal = Proposal::new(Payload::new(&json!({"order": 1042}))?)
///     .with_key("refund-1042".parse()?)
///     .with_class("financial.refund".parse()?)
///     .with_summary("The parcel never came.")
///     .with_ask_human(true);
/// assert!(proposal.ask_human);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Proposal {
    /// Its exact content.
    pub payload: Payload,
    /// Its key. The default derives from the actor, the adapter and the payload, so a repeat is the same action.
    pub key: Option<ActionKey>,
    /// Its class. The default is the adapter's first.
    pub class: Option<Class>,
    /// The agent's own words for it, up to 4 KiB. The log keeps them for ever, with what looks like a secret masked.
    pub summary: Option<String>,
    /// The agent's estimate of its cost. Zero means that it gave none, unless [`with_cost`](Self::with_cost) set it.
    pub cost: Money,
    states_cost: bool,
    /// Your program has checked that the proposer is who it says. In a protected log, only then does a rule's `agents`
    /// or a standing approval let it go ahead.
    pub authenticated: bool,
    /// Ask a human even where the policy would not.
    pub ask_human: bool,
    /// Without a key, treat it as a new action once an identical one has started or been refused.
    pub repeatable: bool,
    /// The proposer has no credentials: if the policy allows it, queue it for whoever has.
    pub hand_over: bool,
    /// An agent's host runs it and reports no outcome.
    #[doc(hidden)]
    pub harness: bool,
    /// It repeats an equal proposal that had no key, so its key must be the one that the last such action offers.
    #[doc(hidden)]
    pub is_repeat: bool,
    /// It goes into the default key, so that equal proposals in different scopes are different actions.
    #[doc(hidden)]
    pub scope: Option<String>,
}

impl Proposal {
    /// A proposal with every default.
    pub fn new(payload: Payload) -> Self {
        let (key, class, summary, cost) = (None, None, None, Money::ZERO);
        Self {
            payload,
            key,
            class,
            summary,
            cost,
            states_cost: false,
            authenticated: false,
            ask_human: false,
            repeatable: false,
            hand_over: false,
            harness: false,
            is_repeat: false,
            scope: None,
        }
    }

    /// Sets its [`key`](Self::key).
    #[must_use]
    pub fn with_key(self, key: ActionKey) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Sets its [`class`](Self::class).
    #[must_use]
    pub fn with_class(self, class: Class) -> Self {
        Self { class: Some(class), ..self }
    }

    /// Adds a [`summary`](Self::summary), unless it is blank.
    #[must_use]
    pub fn with_summary(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()).filter(|summary| !summary.trim().is_empty()), ..self }
    }

    /// Sets [`authenticated`](Self::authenticated).
    #[must_use]
    pub fn with_authenticated(self, authenticated: bool) -> Self {
        Self { authenticated, ..self }
    }

    /// Sets [`ask_human`](Self::ask_human).
    #[must_use]
    pub fn with_ask_human(self, ask_human: bool) -> Self {
        Self { ask_human, ..self }
    }

    /// Sets [`repeatable`](Self::repeatable).
    #[must_use]
    pub fn with_repeatable(self, repeatable: bool) -> Self {
        Self { repeatable, ..self }
    }

    /// Sets [`hand_over`](Self::hand_over).
    #[must_use]
    pub fn with_hand_over(self, hand_over: bool) -> Self {
        Self { hand_over, ..self }
    }

    /// Sets the agent's estimate, which may be zero.
    #[must_use]
    pub fn with_cost(self, cost: impl Into<Option<Money>>) -> Self {
        let cost = cost.into();
        Self { cost: cost.unwrap_or_default(), states_cost: cost.is_some(), ..self }
    }

    /// The agent's estimate, if it gave one.
    pub fn stated_cost(&self) -> Option<Money> {
        Some(self.cost).filter(|&cost| self.states_cost || cost != Money::ZERO)
    }
}

/// A proposal with what its adapter says about it, gathered before the store is locked.
struct Intake<'a> {
    actor: &'a Actor,
    proposal: &'a Proposal,
    adapter: &'a str,
    class: Class,
    reversible: Option<bool>,
    facts: Facts,
}

impl Gate {
    /// Validates and declares an action, and asks a human if one is needed.
    ///
    /// Proposing it again returns the same action as it now stands, or asks again if it expired or was withdrawn. If
    /// its state is [`State::Registered`], the policy allows it and it can be executed at once.
    ///
    /// # Errors
    ///
    /// `payload-invalid` or `adapter-class-mismatch` if the adapter cannot carry it out, and `adapter-unknown` if the
    /// adapter's name is malformed or reserved. `policy-not-attested`, `class-human-only`, `budget-exceeded`,
    /// `queue-full` or `rate-limited` from the policy. `not-requester`, `payload-mismatch` or `key-class-mismatch` if
    /// its key belongs to another action.
    ///
    #[doc = include_str!("example.md")]
    /// let proposal = Proposal::new(Payload::new(&json!({"text": "Hello."}))?);
    /// let action = gate.propose(&agent, &blog, &proposal)?;
    /// assert_eq!(action.state, State::Requested);
    /// assert_eq!(gate.propose(&agent, &blog, &proposal)?.key, action.key);
    /// # Ok(()) }
    /// ```
    pub fn propose(&self, actor: &Actor, adapter: &dyn Adapter, proposal: &Proposal) -> Result<Action, Refusal> {
        let span = tracing::debug_span!("propose", id = tracing::field::Empty, adapter = adapter.name()).entered();
        require_caller(actor)?;
        if proposal.summary.as_ref().is_some_and(|summary| summary.len() > MAX_SUMMARY_BYTES) {
            refuse!(Usage, "the summary is over the limit of 4 KiB; put the content in the payload");
        }
        if proposal.scope.as_ref().is_some_and(|scope| scope.len() > MAX_SUMMARY_BYTES) {
            refuse!(Usage, "the scope is over the limit of 4 KiB; use an id");
        }
        let (class, facts) = class_and_facts(adapter, proposal.class.as_ref(), &proposal.payload)?;
        let intake =
            Intake { actor, proposal, adapter: checked_name(adapter)?, class, reversible: adapter.reversible(), facts };
        if proposal.is_repeat {
            if intake.facts.handling().repeats {
                refuse!(Usage, "a read is made afresh each time; make it as usual");
            }
            // Outside the write, which need not wait for a long series. An action that offers a key has ended.
            self.read(|txn| txn.check_repeat(actor, &intake.nth_key(1)?, proposal.key.as_ref()))?;
        }
        self.write(|txn| {
            let key = txn.key_for(&intake)?;
            if !span.is_disabled() {
                span.record("id", tracing::field::display(key.short_id()));
            }
            let existing = txn.find_action(&key)?;
            if let Some(action) = &existing {
                intake.check_same(action)?;
                if intake.joins(action) && !txn.withdraw_if_drifted(action)? {
                    if action.state.is_live() && !txn.holds_payload(action)? {
                        txn.keep_payload(&proposal.payload);
                    }
                    return Ok(action.clone());
                }
            }
            let policy = txn.attested()?;
            if existing.is_none() {
                let more = event::Registered::default()
                    .authenticated(txn.authenticated(proposal.authenticated))
                    .ask_human(proposal.ask_human.then_some(true));
                txn.register(actor, &Task::new(key.clone().into(), vec![intake.declaration(&key)]), more)?;
            }
            txn.route(&policy, txn.action(&key)?, &intake)
        })
    }

    /// Records that the agent has heard how the action ended, so that the same call may be made anew.
    #[doc(hidden)]
    pub fn deliver_answer(&self, key: &ActionKey, current: &Action) -> Result<(), Refusal> {
        self.write(|txn| {
            let action = txn.action(key)?;
            if action.has_undelivered_answer(current) {
                let remark = event::RouteAccepted::default().answer_seq(action.seq);
                txn.append(action.about(Draft::new(action.requester.clone(), remark)))?;
            }
            Ok(())
        })
    }
}

impl Txn<'_> {
    fn key_for(&self, intake: &Intake) -> Result<ActionKey, Refusal> {
        if let Some(key) = &intake.proposal.key {
            return Ok(key.clone());
        }
        let is_read = intake.facts.handling().repeats;
        if !intake.proposal.repeatable && !is_read {
            return intake.nth_key(1);
        }
        // Keys of a series start in order, so the first unspent one is found by doubling and then halving.
        let is_over = |action: Action| match is_read && action.asked().is_some() {
            true => action.is_answer_delivered,
            false => action.has_started() || action.replaced_by.is_some(),
        };
        let is_spent = |n| Ok::<_, Refusal>(self.find_action(&intake.nth_key(n)?)?.is_some_and(is_over));
        let (mut spent, mut free) = (0, 1);
        while free < u64::MAX / 2 && is_spent(free)? {
            (spent, free) = (free, free * 2);
        }
        while free - spent > 1 {
            let middle = spent.midpoint(free);
            *(if is_spent(middle)? { &mut spent } else { &mut free }) = middle;
        }
        intake.nth_key(free)
    }

    fn route(&mut self, policy: &Policy, mut action: Action, intake: &Intake) -> Result<Action, Refusal> {
        let Intake { actor, proposal, adapter, reversible, .. } = *intake;
        let payload = Some(&proposal.payload);
        (action.agent, action.is_authenticated) = (actor.clone(), proposal.authenticated || !self.trust.is_protected());
        let action = &action.examined(policy, payload, Some(&intake.facts));
        let known = Known {
            payload,
            adapter: Some((adapter, &intake.facts)),
            reversible,
            ask_human: proposal.ask_human,
            proposer: Some(actor),
        };
        let assessment = self.assess(policy, action, known)?;
        if assessment.verdict == Verdict::Ask {
            let (adapter, raised_by, harness) = (Some(adapter), assessment.raised_by(), proposal.harness);
            let ask = Ask { payload, adapter, raised_by, harness, self_deliver: true, ..Ask::default() };
            return self.file_request(policy, action, actor, ask);
        }
        self.check_budgets(policy, action, actor, "request")?;
        self.keep_payload(&proposal.payload);
        if proposal.hand_over || action.request.is_some() {
            let route = event::RouteProposed::default()
                .payload_hash(action.payload_hash)
                .adapter(adapter.to_owned())
                .expires_at(policy.approval_ttl().map(|ttl| self.now() + ttl));
            let route =
                route.authenticated(self.authenticated(action.is_authenticated)).adapter_cost_usd(action.adapter_cost);
            self.append_proposed(action.about(Draft::new(actor.clone(), route)), action.is_authenticated)?;
        }
        self.action(&action.key)
    }
}

impl Intake<'_> {
    /// The key of the `n`th equal proposal that brings none.
    fn nth_key(&self, n: u64) -> Result<ActionKey, Refusal> {
        let parts = [json!(self.actor), json!(self.adapter), json!(self.class), json!(self.proposal.payload.hash())];
        let identity =
            Payload::new(&parts.into_iter().chain(self.proposal.scope.as_deref().map(Into::into)).collect())?;
        let base = format!("{}-{:.16}", self.adapter, identity.hash());
        let key = if n == 1 { base } else { format!("{base}.{n}") };
        key.parse::<ActionKey>().map_err(|error| Refusal::new(Code::Usage, error.to_string()))
    }

    fn declaration(&self, key: &ActionKey) -> Declaration {
        let mut declared = Declaration::new(self.class.clone(), key.clone());
        declared.summary = self.proposal.summary.as_deref().map(|summary| crate::mask_secrets(summary).into());
        declared.reversible = self.reversible;
        declared.est_cost_usd = self.proposal.stated_cost();
        declared.payload_hash = Some(self.proposal.payload.hash());
        declared
    }

    fn check_same(&self, action: &Action) -> Result<(), Refusal> {
        let declared_by_a_human = action.request.is_none() && action.requester.kind() == ActorKind::Human;
        if action.requester != *self.actor && !declared_by_a_human {
            refuse!(NotRequester, "the key {} belongs to another actor; use a new key", action.key);
        }
        action.check_payload(&self.proposal.payload)?;
        if action.class != self.class || action.adapter.as_deref().is_some_and(|named| named != self.adapter) {
            refuse!(KeyClassMismatch, "the key {} was used for another class or adapter; use a new key", action.key);
        }
        Ok(())
    }

    fn joins(&self, action: &Action) -> bool {
        match action.state {
            State::Registered | State::Expired | State::Withdrawn => false,
            State::Rejected | State::Revoked => {
                !self.proposal.repeatable || self.proposal.key.is_some() || action.has_undelivered_answer(action)
            }
            State::Queued => !self.proposal.ask_human,
            _ => true,
        }
    }
}

pub(super) fn class_and_facts(
    adapter: &dyn Adapter,
    wanted: Option<&Class>,
    payload: &Payload,
) -> Result<(Class, Facts), Refusal> {
    let class = class_for(adapter, wanted)?;
    let facts = facts_of(adapter, payload.value(), Code::PayloadInvalid)?;
    let class = facts.handling().class.clone().filter(|_| wanted.is_none()).unwrap_or(class);
    facts.check_class(&class).map(|()| (class, facts))
}

fn class_for(adapter: &dyn Adapter, wanted: Option<&Class>) -> Result<Class, Refusal> {
    let (name, classes) = (adapter.name(), adapter.classes());
    match wanted.cloned().or_else(|| classes.first()?.parse().ok()) {
        Some(class) if adapter.serves(&class) => Ok(class),
        Some(class) => refuse!(AdapterClassMismatch, "{name} does not serve {class}; it serves {}", classes.join(", ")),
        None => refuse!(AdapterClassMismatch, "{name} has no valid class of its own, so the proposal must name one"),
    }
}

/// The name goes into keys, records and advice.
pub(super) fn checked_name(adapter: &dyn Adapter) -> Result<&str, Refusal> {
    let name = adapter.name();
    if name.len() > 64 || name.contains('.') || name.parse::<Class>().is_err() {
        refuse!(AdapterUnknown, "{name:?} is not an adapter's name: use 1 to 64 characters of a-z, 0-9, _ and -");
    }
    if AgentSide::NAMES.contains(&name) != adapter.agent_side().is_some() {
        refuse!(AdapterUnknown, "the name {name} is reserved for actions that an agent runs itself; choose another");
    }
    Ok(name)
}
