//! The one fold from an action's records to its state.

use std::{cell::RefCell, collections::HashMap};

use approval_log::{Declaration, Event, EventKind, Record, Topic, event, parse_duration};
use serde_json::Value;

use super::{Action, State, Txn, trust::Trust};
use crate::{
    ActionKey, Adviser, AgentSide, Code, Digest, Refusal, Remedy, TaskId, Timestamp, policy::Matches, refusal::refuse,
};

impl Txn<'_> {
    pub fn action(&self, key: &ActionKey) -> Result<Action, Refusal> {
        let unknown = || format!("no task declares {key}; {}", self.advice(Remedy::Register));
        self.find_action(key)?.ok_or_else(|| Refusal::new(Code::ActionNotRegistered, unknown()))
    }

    /// Like `find_action`, but passes over a key that is declared twice, which can never be decided or run.
    pub fn sound_action(&self, key: &ActionKey) -> Result<Option<Action>, Refusal> {
        match self.find_action(key) {
            Err(refusal) if refusal.code == Code::ActionNotRegistered => Ok(None),
            found => found,
        }
    }

    pub fn find_action(&self, key: &ActionKey) -> Result<Option<Action>, Refusal> {
        self.fold(key, |_, _| {})
    }

    /// Shows `moved` each record that moves or stops the action, with the action just after it.
    pub fn fold(&self, key: &ActionKey, mut moved: impl FnMut(&Record, &Action)) -> Result<Option<Action>, Refusal> {
        let mut records = self.all(&Topic::Action(key.clone()))?;
        let (mut declared, mut has_started) = (Vec::new(), false);
        for record in &mut records {
            has_started |= record.kind() == EventKind::Started;
            let found = self.registrations.declarations(record, key, self.gate.adviser);
            // Once it has started, declaring it again must not hide it from those who settle or review it.
            if declared.is_empty() || !has_started {
                declared.extend(found);
            }
        }
        let Some(mut action) = declared.pop() else { return Ok(None) };
        if !declared.is_empty() {
            refuse!(ActionNotRegistered, "{key} is declared twice, so neither declaration counts; use a new key");
        }
        for record in &records {
            let was_stopped = action.is_stopped;
            if !action.apply(record, &self.trust) {
                action.inert.push(record.seq());
            } else if action.seq == record.seq() || action.is_stopped != was_stopped {
                moved(record, &action);
            }
            if record.kind() == EventKind::Rejected && !self.edit_was_filed(&action)? {
                action.replaced_by = None;
            }
        }
        let proposed_by =
            action.request.as_ref().or(records.iter().find(|record| record.kind() == EventKind::Registered));
        action.is_authenticated = !self.trust.is_protected()
            || proposed_by.is_some_and(|record| says_authenticated(record) && self.trust.is_signed(record));
        action.records = records;
        action.state = action.recorded;
        if matches!(action.recorded, State::Queued | State::Requested | State::Granted | State::Expired) {
            action.expires_at = self.deadline(&action);
            if action.expires_at.is_some_and(|deadline| deadline <= self.now()) {
                action.state = State::Expired;
            }
            action.suspended_until = self.suspension(&action);
        }
        Ok(Some(action))
    }

    /// A crash can leave an edit's rejection without the request that follows it. That is a plain rejection.
    fn edit_was_filed(&self, original: &Action) -> Result<bool, Refusal> {
        let records = original.replaced_by.clone().map(|edit| self.all(&Topic::Action(edit))).transpose()?;
        Ok(records.iter().flatten().any(|record| {
            matches!(record.event(), Event::Requested(asked) if asked.edited_from.as_ref() == Some(&original.key))
        }))
    }

    /// Anybody can write a request, and one dated in the future would outlive its time.
    fn suspension(&self, action: &Action) -> Option<Timestamp> {
        let believable_from = action.request.as_ref()?.ts() - self.skew_tolerance();
        (self.trust.is_protected() && action.state.is_live() && believable_from > self.now()).then_some(believable_from)
    }

    /// The earliest of every limit on its life. A later policy can shorten that life, and never lengthen it.
    fn deadline(&self, action: &Action) -> Option<Timestamp> {
        if action.is_standing_approval() {
            return action.granted()?.expires_at;
        }
        let (request, policy) = (action.request.as_ref()?, self.last_attested.as_deref());
        let asked = request.ts();
        let recorded = match request.event() {
            Event::Requested(asked) => asked.expires_at,
            Event::RouteProposed(route) => route.expires_at,
            _ => None,
        };
        let ttl = policy.and_then(|policy| policy.approval_ttl()).map(|ttl| asked + ttl);
        let further = match &action.grant {
            Some(grant) => {
                let within = policy.and_then(|policy| policy.spend_within()).map(|within| grant.ts() + within);
                [within, action.granted().and_then(|granted| granted.expires_at)]
            }
            None => {
                let latency = action.task_budget.max_latency.as_deref().and_then(|text| parse_duration(text).ok());
                [latency.map(|latency| asked + latency), None]
            }
        };
        further.into_iter().chain([ttl, recorded]).flatten().min()
    }
}

fn says_authenticated(record: &Record) -> bool {
    Some(true)
        == match record.event() {
            Event::Registered(registered) => registered.authenticated,
            Event::RouteProposed(route) => route.authenticated,
            Event::Requested(asked) => asked.authenticated,
            _ => None,
        }
}

/// The registrations that one verb has met, with the places of their keys. A task's actions share one copy and one
/// search, so listing them takes time and memory in proportion to their number.
#[derive(Default)]
pub(super) struct Registrations(RefCell<HashMap<Digest, (Record, Places)>>);

type Places = HashMap<ActionKey, Vec<usize>>;

impl Registrations {
    fn declarations(&self, record: &mut Record, key: &ActionKey, adviser: Adviser) -> Vec<Action> {
        let Event::Registered(registered) = record.event() else { return Vec::new() };
        let mut known = self.0.borrow_mut();
        let (shared, places) = known.entry(record.head().hash).or_insert_with(|| {
            let mut places = Places::new();
            for (place, declared) in registered.actions.iter().flatten().enumerate() {
                places.entry(declared.idempotency_key.clone()).or_default().push(place);
            }
            (record.clone(), places)
        });
        let declared = places.get(key).into_iter().flatten().filter_map(|&place| {
            Some(Action::declared(
                shared,
                shared.task()?,
                registered,
                registered.actions.as_ref()?.get(place)?,
                adviser,
            ))
        });
        let declared = declared.collect();
        *record = shared.clone();
        declared
    }
}

impl Action {
    fn declared(
        record: &Record,
        task: &TaskId,
        registered: &event::Registered,
        declared: &Declaration,
        adviser: Adviser,
    ) -> Self {
        Self {
            key: declared.idempotency_key.clone(),
            task: task.clone(),
            class: declared.class.clone(),
            payload_hash: declared.payload_hash,
            adapter: None,
            requester: record.actor().clone(),
            summary: declared.summary.clone(),
            cost: declared.est_cost_usd.unwrap_or_default(),
            claimed_cost: declared.est_cost_usd,
            adapter_cost: None,
            rule: None,
            standing_approval: None,
            agent: record.actor().clone(),
            is_authenticated: false,
            matches: Matches::default(),
            concern: None,
            wants_human: registered.ask_human == Some(true),
            reversible: declared.reversible,
            state: State::Registered,
            seq: record.seq(),
            note: None,
            expires_at: None,
            replaced_by: None,
            retried_as: None,
            suspended_until: None,
            provider_ref: None,
            exit_code: None,
            request: None,
            records: Vec::new(),
            inert: Vec::new(),
            grant: None,
            votes: Vec::new(),
            start: None,
            executor: None,
            cause: None,
            is_stopped: false,
            is_resolved_by_human: false,
            is_answer_delivered: false,
            task_budget: registered.budget.clone().unwrap_or_default(),
            recorded: State::Registered,
            adviser,
        }
    }

    /// False if the record claims something that it has no authority for. A record out of order is just passed over.
    fn apply(&mut self, record: &Record, trust: &Trust) -> bool {
        use State::*;
        let unspent = self.start.is_none() && self.replaced_by.is_none();
        let (next, note) = match (record.event(), self.recorded) {
            (Event::RouteProposed(route), _) if unspent && route.adapter.is_some() && self.asked().is_none() => {
                self.ask(record, &route.adapter);
                self.set_adapter_cost(route.adapter_cost_usd);
                (Queued, None)
            }
            (Event::Requested(asked), _) if unspent => {
                if !self.agrees_with(asked) {
                    return false;
                }
                self.payload_hash = asked.payload_hash;
                self.ask(record, &asked.adapter);
                self.agent = asked.on_behalf_of.clone().unwrap_or_else(|| record.actor().clone());
                self.set_adapter_cost(asked.adapter_cost_usd);
                self.note_rules(&asked.rule, &asked.rules, &asked.undecided_rules);
                (Requested, None)
            }
            (Event::Granted(_) | Event::Endorsed(_), _) if !trust.has_human_authority(record) => {
                return !trust.expects_signature(record);
            }
            (Event::Endorsed(vote), Requested) => {
                let is_for_it = vote.request_hash == self.request.as_ref().map(|request| request.head().hash);
                self.votes.extend(is_for_it.then(|| record.clone()));
                return is_for_it;
            }
            (Event::Granted(granted), Requested) => {
                self.grant = Some(record.clone());
                (Granted, granted.note.clone())
            }
            // Saying no needs no signature: it can only stop something.
            (Event::Rejected(rejected), Requested | Granted) => {
                self.replaced_by = rejected.replaced_by.clone().filter(|_| trust.believes(record));
                (Rejected, rejected.note.clone())
            }
            (Event::Revoked(revoked), Requested | Granted) => (Revoked, revoked.note.clone()),
            (Event::Revoked(revoked), Started) if revoked.after_start == Some(true) => {
                (self.is_stopped, self.note) = (true, revoked.note.clone());
                return true;
            }
            (Event::RouteAccepted(remark), _) => return self.apply_remark(record, remark, trust),
            (Event::Reviewed(_), _) => return trust.believes(record),
            (Event::Withdrawn(withdrawn), Queued | Requested | Granted) => (Withdrawn, withdrawn.note.clone()),
            (Event::Expired(_), Queued | Requested | Granted) => (Expired, None),
            (Event::Started(started), _) if self.start.is_none() => {
                (self.start, self.cause) = (Some(record.clone()), None);
                self.adapter = self.adapter.take().or(started.adapter.clone());
                self.set_adapter_cost(started.adapter_cost_usd);
                self.note_rules(&started.rule, &started.rules, &started.undecided_rules);
                self.standing_approval = started.standing_approval.clone();
                let is_believed = trust.believes(record) || self.runs_on_agent_side();
                self.executor = started.executor.clone().filter(|_| is_believed);
                (if is_believed && started.execution.is_some() { Delegated } else { Started }, self.note.take())
            }
            _ => return self.apply_outcome(record, trust),
        };
        self.advance(record, next, note)
    }

    fn apply_remark(&mut self, record: &Record, remark: &event::RouteAccepted, trust: &Trust) -> bool {
        self.is_answer_delivered |= remark.answer_seq == Some(self.seq);
        if remark.code.is_some() && self.recorded.is_live() && trust.believes(record) {
            self.cause = Some(record.clone());
        }
        if self.recorded == State::Failed && self.retried_as.is_none() && trust.believes_human(record) {
            self.retried_as = remark.retried_as.clone();
        }
        true
    }

    fn apply_outcome(&mut self, record: &Record, trust: &Trust) -> bool {
        use State::*;
        let is_executors = self.start.as_ref().is_some_and(|start| start.actor() == record.actor());
        let overrules = is_executors && self.can_be_overruled(trust);
        let (next, note, exit_code, by_human) = match (record.event(), if overrules { Started } else { self.recorded })
        {
            (Event::Completed(done), Started | Delegated) => {
                (Executed, &done.note, &done.exit_code, done.attested_by_human)
            }
            (Event::Failed(failed), Started | Delegated) => {
                (Failed, &failed.note, &failed.exit_code, failed.attested_by_human)
            }
            (Event::Indeterminate(_), Started) => (Indeterminate, &None, &None, None),
            (Event::Reconciled(settled), Indeterminate) => {
                let next = match settled.resolution.as_deref() {
                    Some("executed") => Executed,
                    Some("not-executed") => Failed,
                    _ => return false,
                };
                return trust.believes_human(record) && self.advance(record, next, settled.note.clone());
            }
            _ => return true,
        };
        if !trust.believes(record) && (by_human == Some(true) || !self.ran_on_agent_side(trust)) {
            return false;
        }
        if overrules {
            if by_human == Some(true) {
                return true;
            }
            self.note = None;
        }
        self.is_resolved_by_human = by_human == Some(true);
        if !self.is_resolved_by_human {
            self.cause = (next != Executed).then(|| record.clone());
        }
        if let Event::Completed(done) = record.event() {
            self.provider_ref = done.provider_ref.as_ref().map(|reference| reference.id.clone());
        }
        self.exit_code = exit_code.as_ref().and_then(Value::as_i64).and_then(|code| code.try_into().ok());
        let note = note.clone().or(self.note.take());
        self.advance(record, next, note)
    }

    /// Whether its executor's outcome would replace a human's word. In a protected log an agent's own never does.
    pub(super) fn can_be_overruled(&self, trust: &Trust) -> bool {
        self.is_resolved_by_human && !(trust.is_protected() && self.runs_on_agent_side())
    }

    /// Such an outcome is the agent's word in any case.
    fn ran_on_agent_side(&self, trust: &Trust) -> bool {
        self.runs_on_agent_side() && !self.start.as_ref().is_some_and(|start| trust.is_signed(start))
    }

    /// Whether the agent's own process carries it out, so that no holder of credentials ever does.
    #[doc(hidden)]
    pub fn runs_on_agent_side(&self) -> bool {
        self.adapter.as_deref().is_some_and(|name| AgentSide::NAMES.contains(&name))
    }

    fn agrees_with(&self, asked: &event::Requested) -> bool {
        asked.class.as_ref().is_none_or(|class| *class == self.class)
            && self.payload_hash.is_none_or(|declared| asked.payload_hash == Some(declared))
    }

    fn ask(&mut self, record: &Record, adapter: &Option<String>) {
        (self.request, self.grant, self.cause, self.is_answer_delivered) = (Some(record.clone()), None, None, false);
        (self.requester, self.agent, self.adapter) = (record.actor().clone(), record.actor().clone(), adapter.clone());
        self.votes.clear();
    }

    fn note_rules(&mut self, rule: &Option<String>, rules: &Option<Vec<String>>, undecided: &Option<Vec<String>>) {
        self.rule = rule.clone();
        self.matches =
            Matches { rules: rules.clone().unwrap_or_default(), undecided: undecided.clone().unwrap_or_default() };
    }

    fn advance(&mut self, record: &Record, next: State, note: Option<String>) -> bool {
        (self.recorded, self.seq, self.note) = (next, record.seq(), note);
        true
    }
}
