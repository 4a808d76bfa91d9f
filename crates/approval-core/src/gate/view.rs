//! What an approver is shown. The terminal, the web inbox and the chat all draw this.

use std::time::Duration;

use approval_log::format_duration;

use super::{Action, BudgetVerdict, Gate, Scope, State, Txn, successor::check_edit};
use crate::{ActionKey, Adapter, Code, Facts, Payload, Reading, Refusal, adapter::caught, exposure::Finding, facts_of};

const JSON_TITLE: &str = "Payload";

/// One action, with everything that a human needs to decide it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RequestView {
    /// The action. Its summary and its claimed cost are the agent's words.
    pub action: Action,
    /// The bytes that it is bound to, unless they were never stored, were pruned or were tampered with.
    pub payload: Option<Payload>,
    /// Those bytes as a person reads them.
    pub reading: Option<Reading>,
    /// Why `reading` is only the JSON, when that was not an adapter's choice: `adapter-unknown` if none was at hand,
    /// `payload-invalid` if it refused the payload, and `adapter-failed` if it panicked.
    pub undescribed: Option<Refusal>,
    /// What its adapter says that they mean.
    pub facts: Option<Facts>,
    /// Whether it waits under a policy that has since changed, so that it can no longer be granted.
    pub is_stale: bool,
    /// The parts of them that derive from untrusted text.
    pub findings: Vec<Finding>,
    /// Why a human is asked.
    pub reason: String,
    /// Who may grant it, if not everybody.
    pub approvers: Option<Vec<String>>,
    /// What granting it would do to each budget.
    pub budgets: Vec<BudgetVerdict>,
    /// How long until it lapses.
    pub time_left: Option<Duration>,
    /// Why it failed, or what holds it up; see [`Gate::cause`].
    pub cause: Option<Refusal>,
}

impl RequestView {
    /// Whether a human can grant other bytes in its place.
    pub fn is_editable(&self) -> bool {
        self.action.state == State::Requested
            && self.action.editable_as(self.facts.as_ref()).is_some()
            && self.reading.as_ref().is_some_and(|reading| !reading.frozen)
    }

    /// Refuses an edit of a part that must stay, as [`Gate::grant_edited`] would.
    #[doc(hidden)]
    pub fn check_edit(&self, edited: &Payload) -> Result<(), Refusal> {
        self.facts.as_ref().map_or(Ok(()), |facts| check_edit(facts, self.payload.as_ref(), edited))
    }

    /// The time left in words, such as `14m`.
    #[doc(hidden)]
    pub fn time_left_text(&self) -> Option<String> {
        self.time_left.map(Self::roughly)
    }

    /// Rounded down to one unit.
    #[doc(hidden)]
    pub fn roughly(time: Duration) -> String {
        let seconds = time.as_secs();
        let unit = [86_400, 3600, 60].into_iter().find(|unit| seconds >= 2 * unit).unwrap_or(1);
        format_duration(Duration::from_secs(seconds / unit * unit))
    }
}

impl Gate {
    /// Prepares an action for showing. The adapter that it names says how its payload reads; if it names none, the
    /// first of `adapters` that could execute it does. Those of [`with_adapters`](Self::with_adapters) come after them.
    ///
    /// If none can, the reading is the payload's JSON and [`RequestView::undescribed`] says why. Where the action names
    /// an adapter, a field of the reading tells the approver too.
    ///
    /// # Errors
    ///
    /// `action-not-registered` if no action has this key. A payload that is missing is no error: the view has none.
    ///
    #[doc = include_str!("example.md")]
    /// let view = gate.view(&key, &[&blog])?;
    /// println!("Asked because {}", visible(&view.reason));
    /// assert_eq!(view.payload.map(|shown| shown.hash()), Some(post.hash()));
    /// # Ok(()) }
    /// ```
    pub fn view(&self, key: &ActionKey, adapters: &[&dyn Adapter]) -> Result<RequestView, Refusal> {
        self.view_within(key, adapters, |_| ())
    }

    /// Calls `reserve` before the payload's value is built, and keeps what that returns until the view is made.
    #[doc(hidden)]
    pub fn view_within<Reserved>(
        &self,
        key: &ActionKey,
        adapters: &[&dyn Adapter],
        reserve: impl FnOnce(&Payload) -> Reserved,
    ) -> Result<RequestView, Refusal> {
        let (action, payload) = self.read(|txn| {
            let action = txn.action(key)?;
            match action.payload_hash.map(|hash| txn.payload(hash)) {
                Some(Err(tampered)) if tampered.code == Code::PayloadMismatch => Ok((action, None)),
                stored => Ok((action, stored.transpose()?.flatten())),
            }
        })?;
        let _reserved = payload.as_ref().map(reserve);
        self.view_with(action, payload, adapters)
    }

    /// A pending request as it would be with another payload. It records nothing.
    #[doc(hidden)]
    pub fn view_edited(
        &self,
        key: &ActionKey,
        adapter: &dyn Adapter,
        edited: &Payload,
    ) -> Result<RequestView, Refusal> {
        self.view_with(self.action(key)?, Some(edited.clone()), &[adapter])
    }

    fn view_with(
        &self,
        action: Action,
        payload: Option<Payload>,
        adapters: &[&dyn Adapter],
    ) -> Result<RequestView, Refusal> {
        let own = self.adapters.at_hand().iter().map(|adapter| &**adapter);
        let adapters: Vec<&dyn Adapter> = adapters.iter().copied().chain(own).collect();
        let (reading, facts, undescribed) = match &payload {
            Some(payload) => {
                let (described, facts) = read(&action, payload, &adapters);
                let undescribed = described.as_ref().err().cloned();
                (Some(described.unwrap_or_else(|_| as_json(&action, payload))), facts, undescribed)
            }
            None => (None, None, None),
        };
        let view = self.read(|txn| txn.view(action.clone(), payload.as_ref(), facts.as_ref()))?;
        Ok(RequestView { payload, reading, undescribed, facts, ..view })
    }
}

impl Txn<'_> {
    fn view(&self, action: Action, payload: Option<&Payload>, facts: Option<&Facts>) -> Result<RequestView, Refusal> {
        let policy = self.last_attested.as_deref();
        let undecided = policy.filter(|_| action.state == State::Requested);
        let action = match undecided.filter(|_| facts.is_some()) {
            Some(policy) => action.examined(policy, payload, facts),
            None => action,
        };
        let assessment = policy.map(|policy| policy.assess(&action.case()));
        Ok(RequestView {
            is_stale: undecided.is_some_and(|policy| action.has_drifted(policy)),
            findings: payload.map(|payload| self.findings(payload)).transpose()?.unwrap_or_default(),
            reason: match (&action.standing_approval, &assessment) {
                (Some(key), _) => format!("the standing approval {key} covered it"),
                (None, Some(assessment)) => assessment.to_string(),
                (None, None) => {
                    self.refuse_wrong_key().err().map_or("no policy is attested".into(), |wrong| wrong.message)
                }
            },
            approvers: policy.and_then(|policy| action.approvers(policy)),
            budgets: undecided.map(|policy| self.budget_verdicts(policy, &action)).transpose()?.unwrap_or_default(),
            time_left: action.expires_at.filter(|_| action.state.is_live()).map(|at| at.since(self.now())),
            cause: self.cause(&action),
            reading: None,
            undescribed: None,
            facts: None,
            payload: None,
            action,
        })
    }
}

fn read(action: &Action, payload: &Payload, adapters: &[&dyn Adapter]) -> (Result<Reading, Refusal>, Option<Facts>) {
    if let Some(scope) = Scope::of(action, payload) {
        return (Ok(scope.reading()), None);
    }
    let (value, named) = (payload.value(), action.adapter.as_deref());
    let meant =
        |adapter: &&&dyn Adapter| named.is_none_or(|named| named == adapter.name()) && adapter.serves(&action.class);
    let mut objection = None;
    for &adapter in adapters.iter().filter(meant) {
        match facts_of(adapter, value, Code::PayloadInvalid)
            .and_then(|facts| facts.check_class(&action.class).map(|()| facts))
        {
            Ok(facts) => {
                let described = caught(|| adapter.describe(value))
                    .map(|reading| reading.unwrap_or_else(|| Reading::new(JSON_TITLE).data(value)))
                    .ok_or_else(|| Refusal::new(Code::AdapterFailed, "the adapter panicked while describing it"));
                return (described, Some(facts));
            }
            Err(refusal) => objection = objection.or(Some(refusal)),
        }
    }
    let wanted = named.map_or_else(|| format!("for {}", action.class), |name| format!("named {name:?}"));
    (
        Err(objection.unwrap_or_else(|| Refusal::new(Code::AdapterUnknown, format!("no adapter {wanted} is at hand")))),
        None,
    )
}

fn as_json(action: &Action, payload: &Payload) -> Reading {
    let reading = match action.adapter {
        Some(_) => Reading::new(JSON_TITLE).field("Shown as", "raw JSON, since no adapter here could describe it"),
        None => Reading::new(JSON_TITLE),
    };
    reading.data(payload.value())
}
