//! Asking a human about a declared action.

use approval_log::{Draft, event};

use super::{Action, Gate, State, Txn, assess::Known, gesture::require_caller};
use crate::{
    ActionKey, Actor, Code, Digest, Facts, Payload, Refusal, Remedy, TaskId, Timestamp,
    keys::seal,
    people::Needs,
    policy::{Autonomy, Concern, Policy, Verdict},
    refusal::refuse,
    trace::action_span,
};

pub(super) const HARNESS: &str = "harness";

/// The optional parts of a [`request`](Gate::request).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RequestOptions {
    /// The bytes behind the declared hash, stored so that the approver can read them.
    pub payload: Option<Payload>,
    /// Ask a human even where the policy would not.
    pub ask_human: bool,
    /// Seal the token to this gate's key folder, and show it to nobody. With no folder a restart loses the key, and the
    /// same request then asks anew.
    pub self_deliver: bool,
}

/// What became of a [`request`](Gate::request).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Routing {
    /// The action. If its state is [`State::Requested`], a human was asked; otherwise it may start.
    pub action: Action,
    /// The policy's level for it.
    pub autonomy: Autonomy,
}

/// How a request is filed.
#[derive(Default)]
pub(super) struct Ask<'a> {
    pub payload: Option<&'a Payload>,
    pub adapter: Option<&'a str>,
    pub raised_by: Option<&'a str>,
    pub self_deliver: bool,
    pub harness: bool,
    pub edited_from: Option<ActionKey>,
    pub retry_of: Option<ActionKey>,
    /// The request whose place it takes. That passed the limits on asking, and its requester holds its token's key.
    pub instead_of: Option<&'a event::Requested>,
    /// A deadline to keep.
    pub expires_at: Option<Timestamp>,
    /// What an edit keeps from its original, besides what its own rules need.
    pub also_needs: Needs,
    pub approvers: Option<Vec<String>>,
}

impl Gate {
    /// Asks a human about a [registered](Self::register) action if the policy says so. Otherwise it appends nothing.
    ///
    /// # Errors
    ///
    /// `not-registered` or `action-not-registered` if it was not declared, and `payload-hash-required` or
    /// `payload-mismatch` if the declaration names no payload or another. `duplicate-request` while an earlier request
    /// or grant is live, and `already-executed` once it has started. `policy-not-attested`, `class-human-only`,
    /// `budget-exceeded`, `queue-full`, `rate-limited` or `loop-escalated` from the policy.
    ///
    #[doc = include_str!("example.md")]
    /// # let mut declared = Declaration::new("public.post".parse()?, "launch:post".parse()?);
    /// # declared.payload_hash = Some(post.hash());
    /// # gate.register(&agent, &Task::new("launch".parse()?, vec![declared]))?;
    /// let mut options = RequestOptions::default();
    /// options.payload = Some(post); // So that the approver can read it.
    /// let routing = gate.request(&agent, &"launch".parse()?, &"launch:post".parse()?, &options)?;
    /// assert_eq!(routing.action.state, State::Requested);
    /// # Ok(()) }
    /// ```
    pub fn request(
        &self,
        actor: &Actor,
        task: &TaskId,
        key: &ActionKey,
        options: &RequestOptions,
    ) -> Result<Routing, Refusal> {
        let _span = action_span!("request", key).entered();
        require_caller(actor)?;
        let (stored, facts) = self.declared_facts(key, options.payload.as_ref()).unwrap_or_default();
        self.write(|txn| {
            let policy = txn.attested()?;
            let action = txn.find_action(key)?.filter(|action| action.task == *task);
            let Some(mut action) = action else {
                txn.task_actions(task)?;
                refuse!(
                    ActionNotRegistered,
                    "task {task} does not declare {key}; use an idempotency_key from its file"
                );
            };
            if options.self_deliver && action.requester == *actor && txn.has_lost_its_key(&action) {
                let withdrawn = event::Withdrawn::default()
                    .action_key(key.clone())
                    .reason("superseded".to_owned())
                    .note("the key to its token was lost with the process that asked".to_owned());
                action = txn.close(&action, Draft::new(actor.clone(), withdrawn))?;
            }
            let (payload, self_deliver) = (options.payload.as_ref(), options.self_deliver);
            (action.agent, action.is_authenticated) = (actor.clone(), !txn.trust.is_protected());
            let action = action.examined(&policy, stored.as_ref(), facts.as_ref());
            let known = Known { payload, ask_human: options.ask_human, ..Known::default() };
            let assessment = txn.assess_declared(&policy, &action, known)?;
            let autonomy = assessment.rule.autonomy;
            if assessment.verdict == Verdict::Ask {
                let ask = Ask { payload, self_deliver, raised_by: assessment.raised_by(), ..Ask::default() };
                return Ok(Routing { action: txn.file_request(&policy, &action, actor, ask)?, autonomy });
            }
            action.refuse_if_started()?;
            action.refuse_if_dequeued()?;
            if let Some(payload) = payload {
                action.check_payload(payload)?;
                txn.keep_payload(payload);
            }
            Ok(Routing { action, autonomy })
        })
    }

    /// A declared action's payload and its facts, if any rule could read them.
    fn declared_facts(&self, key: &ActionKey, given: Option<&Payload>) -> Option<(Option<Payload>, Option<Facts>)> {
        let look = |txn: &Txn| {
            let policy = Some(txn.attested()?).filter(|policy| policy.has_rules());
            policy.map(|policy| Ok((policy, txn.action(key)?))).transpose()
        };
        let (policy, action) = self.read(look).ok()??;
        let payload = given.cloned().or_else(|| self.payload(action.payload_hash?).ok()?)?;
        let facts = self.facts(&policy, &action, &payload);
        Some((Some(payload), facts))
    }
}

impl Txn<'_> {
    pub fn file_request(
        &mut self,
        policy: &Policy,
        action: &Action,
        actor: &Actor,
        ask: Ask,
    ) -> Result<Action, Refusal> {
        let payload_hash = action.bound_hash()?;
        ask.payload.map(|payload| action.check_payload(payload)).transpose()?;
        action.refuse_if_started()?;
        if matches!(action.state, State::Requested | State::Granted) {
            refuse!(
                DuplicateRequest,
                "{} is already {}; {}",
                action.key,
                action.state,
                self.advice(Remedy::Wait(&action.key))
            );
        }
        if let Some(edited) = &action.replaced_by {
            refuse!(AlreadyDecided, "a human replaced {} with the edited {edited}, so it can never run", action.key);
        }
        if ask.instead_of.is_none() {
            // An edit or a retry is a human's doing, and is no sign of a flood.
            if ask.edited_from.is_none() && ask.retry_of.is_none() {
                self.check_volume(policy, action, actor)?;
            }
            self.check_budgets(policy, action, actor, "request")?;
        }
        self.record_lapse(action)?;
        ask.payload.inspect(|payload| self.keep_payload(payload));
        // Before any other reason, since a grant holds for a changed tool only if its request says so.
        let raised_by =
            action.concern.filter(|&it| it == Concern::ToolChanged).and_then(Concern::name).or(ask.raised_by);
        let needs = policy.needs(&action.matches).and(ask.also_needs);
        let requested = event::Requested::default()
            .class(action.class.clone())
            .est_cost_usd(action.cost)
            .payload_hash(payload_hash)
            .summary(action.summary.clone())
            .reversible(action.reversible)
            .policy_sha256(policy.sha256())
            .execution(ask.harness.then(|| HARNESS.to_owned()))
            .token_recipient_key(self.recipient_key(policy, &action.key, &ask)?)
            .token_delivery_self((ask.self_deliver && !ask.harness).then(|| "self".to_owned()))
            .adapter(ask.adapter.map(str::to_owned))
            .raised_by(raised_by.map(str::to_owned))
            .edited_from(ask.edited_from)
            .retry_of(ask.retry_of)
            .expires_at(ask.expires_at.or(policy.approval_ttl().map(|ttl| self.now() + ttl)))
            .asked_again(ask.instead_of.map(|_| true))
            .authenticated(self.authenticated(action.is_authenticated))
            .on_behalf_of(Some(action.agent.clone()).filter(|agent| agent != actor))
            .adapter_cost_usd(action.adapter_cost)
            .rule(policy.assess(&action.case()).decided_by)
            .rules(listed(&action.matches.rules))
            .undecided_rules(listed(&action.matches.undecided))
            .approvers(ask.approvers)
            .quorum(needs.quorum)
            .passkey(needs.passkey.then_some(true));
        self.append_proposed(action.about(Draft::new(actor.clone(), requested)), action.is_authenticated)?;
        self.action(&action.key)
    }

    /// Whether its token is sealed to a key that this gate would hold in memory, and does not.
    fn has_lost_its_key(&self, action: &Action) -> bool {
        let keyring = &self.gate.keyring;
        matches!(action.state, State::Requested | State::Granted)
            && action.is_self_delivered()
            && action.is_sealed()
            && !keyring.outlives_process()
            && keyring.find(&action.key).is_none()
    }

    fn recipient_key(&mut self, policy: &Policy, key: &ActionKey, ask: &Ask) -> Result<Option<String>, Refusal> {
        if let Some(kept) = ask.instead_of.and_then(|earlier| earlier.token_recipient_key.clone()) {
            self.dead_keys.retain(|dead| dead != key);
            return Ok(Some(kept));
        }
        // A signed grant that names its adapter is authority enough. So is an unsigned one where a restart would lose
        // the key: whoever can record a start in such a log could record a grant too.
        let stays_unsealed = ask.instead_of.is_some() || !self.gate.keyring.outlives_process();
        let needs_no_token = ask.harness || (ask.adapter.is_some() && (self.trust.is_protected() || stays_unsealed));
        if needs_no_token || !(ask.self_deliver || policy.seals_tokens()) {
            return Ok(None);
        }
        let (private, public) = seal::recipient()?;
        self.dead_keys.retain(|dead| dead != key);
        match self.gate.keyring.keep(key, private) {
            Ok(()) => Ok(Some(public)),
            Err(error) if ask.self_deliver => {
                refuse!(TokenDeliveryUnavailable, "cannot keep the key for its token: {error}")
            }
            Err(_) => Ok(None),
        }
    }
}

pub(super) fn listed(names: &[String]) -> Option<Vec<String>> {
    (!names.is_empty()).then(|| names.to_vec())
}

impl Action {
    pub(super) fn bound_hash(&self) -> Result<Digest, Refusal> {
        let missing = || {
            let message = format!("{} declares no payload_hash; {}", self.key, self.advice(Remedy::DeclareHash));
            Refusal::new(Code::PayloadHashRequired, message)
        };
        self.payload_hash.ok_or_else(missing)
    }

    pub(super) fn check_payload(&self, payload: &Payload) -> Result<(), Refusal> {
        if self.payload_hash != Some(payload.hash()) {
            let bound = self.payload_hash.map_or("no payload".into(), |hash| format!("the payload {hash}"));
            let (key, given) = (&self.key, payload.hash());
            refuse!(
                PayloadMismatch,
                "{key} is bound to {bound}, and this one is {given}; use the original, or a new key for new content"
            );
        }
        Ok(())
    }

    /// For an action that no human was asked about.
    pub(super) fn refuse_if_dequeued(&self) -> Result<(), Refusal> {
        match self.state {
            State::Expired => refuse!(Expired, "{} ran out of time in the queue; {}", self.key, self.how_to_ask()),
            State::Withdrawn => refuse!(RequestWithdrawn, "{} was withdrawn; {}", self.key, self.how_to_ask()),
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_if_started(&self) -> Result<(), Refusal> {
        let Some(start) = &self.start else { return Ok(()) };
        let (key, seq) = (&self.key, start.seq());
        refuse!(AlreadyExecuted, "{key} started at record {seq} and never starts again; {}", self.after_start())
    }

    /// What somebody who wants a spent action should do. While its outcome is open, a repeat could do it twice.
    pub(crate) fn after_start(&self) -> String {
        match (&self.retried_as, self.state) {
            (Some(retry), _) => format!("a human retried it as {retry}, so use that key"),
            (None, State::Started | State::Indeterminate) => "its outcome is not known, so do not repeat it".into(),
            _ => "use a new key to repeat it".into(),
        }
    }
}
