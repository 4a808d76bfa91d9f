//! Where an action stands. It reads no payload, so a list can afford one for every row.

use approval_core::{
    Action, Gate, Refusal, ReviewVerdict, Sample, Standing, StandingApproval, State,
    log::{Event, EventKind, Record},
    people::Tally,
};

use super::{Choice, Step, content};

#[derive(Clone)]
pub struct Status {
    pub duty: Duty,
    /// The edit or the retry that a human approved in its place.
    pub successor: Option<Action>,
    pub label: &'static str,
    pub tone: Tone,
    /// The human's last word on its latest request.
    pub decision: Option<Record>,
    /// A human's or the gate's, and never the agent's.
    pub note: Option<String>,
    /// Who answered for it, oldest first.
    pub answers: Vec<Step>,
    /// It was drawn for review and has had none, whatever its duty is.
    pub needs_review: bool,
    pub verdict: Option<ReviewVerdict>,
    /// Its executor is still at work, so nobody is asked what happened.
    pub is_running: bool,
    /// Its use, if it is a standing approval.
    pub standing: Option<StandingApproval>,
    pub tally: Option<Tally>,
}

/// What a human can do about an action now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// The request in the record with this number.
    Decide(u64),
    /// A request that can no longer be granted.
    Stale,
    Revoke,
    /// A standing approval that is in force.
    Standing,
    Resolve,
    Reconcile,
    Review,
    Retry,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Open,
    Good,
    Bad,
    Doubt,
    Over,
}

impl Status {
    /// `samples` are those that wait for review.
    pub fn of(gate: &Gate, action: &Action, samples: &[Sample]) -> Result<Self, Refusal> {
        let asked = action.request.as_ref().map_or(0, Record::seq);
        let is_running = gate.is_running(action);
        let standing = gate.as_standing_approval(action)?;
        let is_used_up = standing.as_ref().is_some_and(|it| it.times.is_some_and(|times| it.used >= times));
        let needs_review = samples.iter().any(|sample| sample.action.key == action.key);
        let duty = match action.state {
            State::Granted if is_used_up => Duty::Nothing,
            State::Granted if standing.is_some() => Duty::Standing,
            State::Requested if is_stale(action, &gate.standing()?) => Duty::Stale,
            State::Requested => Duty::Decide(asked),
            State::Granted => Duty::Revoke,
            State::Started if is_running && action.is_between_tries() => Duty::Revoke,
            State::Indeterminate => Duty::Reconcile,
            State::Started if !is_running => Duty::Resolve,
            _ if action.can_be_retried() => Duty::Retry,
            _ if needs_review => Duty::Review,
            _ => Duty::Nothing,
        };
        let (successor, tally) = (action.successor().map(|key| gate.action(key)).transpose()?, gate.tally(action)?);
        let votes = tally.as_ref().map_or(&[][..], |tally| &tally.votes);
        let (tone, label) = match (duty, action.state) {
            (Duty::Stale, _) => (Tone::Open, "Stale"),
            (Duty::Decide(_), _) if !votes.is_empty() => (Tone::Open, "Partly approved"),
            (Duty::Standing, _) if action.suspended_until.is_none() => (Tone::Open, "In force"),
            (_, State::Revoked) if standing.is_some() => (Tone::Over, "Revoked"),
            _ if is_used_up => (Tone::Over, "Used up"),
            _ => label(action, is_running),
        };
        let answers = Step::answers(gate, action, votes)?;
        let latest =
            |kinds: &[EventKind]| answers.iter().map(|step| &step.record).rfind(|it| kinds.contains(&it.kind()));
        let verdict = latest(&[EventKind::Reviewed]).filter(|_| !needs_review).map(|review| match review.event() {
            Event::Reviewed(it) if it.verdict.as_deref() == Some("denied") => ReviewVerdict::Denied,
            _ => ReviewVerdict::Ok,
        });
        let tone = match tone {
            _ if verdict == Some(ReviewVerdict::Denied) => Tone::Bad,
            Tone::Good if needs_review => Tone::Doubt,
            _ => tone,
        };
        let decision = latest(&[EventKind::Granted, EventKind::Rejected, EventKind::Revoked]).cloned();
        let note = action.note.clone().filter(|_| !content::note_is_a_claim(action));

        Ok(Self {
            duty,
            successor,
            label,
            tone,
            decision,
            note,
            answers,
            needs_review,
            verdict,
            is_running,
            standing,
            tally,
        })
    }

    /// The label, with the reviewer's verdict.
    pub fn words(&self) -> String {
        let verdict = match self.verdict {
            None if self.needs_review => " · awaits review",
            None => "",
            Some(ReviewVerdict::Ok) => " · reviewed as fine",
            Some(_) => " · should not have run",
        };
        format!("{}{verdict}", self.label)
    }

    /// Its duty, and its review if that is owed as well.
    pub fn duties(&self) -> impl Iterator<Item = Duty> + use<> {
        [self.duty].into_iter().chain((self.needs_review && self.duty != Duty::Review).then_some(Duty::Review))
    }

    /// What to tell somebody whose `choice` came after the time for it had passed.
    pub fn too_late_for(&self, choice: Choice) -> Option<String> {
        if matches!(self.duty, Duty::Stale) || self.duties().any(|duty| duty.choices().contains(&choice)) {
            return None;
        }
        let lowered =
            |words: String| words.get(..1).unwrap_or_default().to_lowercase() + words.get(1..).unwrap_or_default();
        let answers = self.answers.iter().filter(|step| step.record.kind() != EventKind::Started);
        let answers: Vec<_> = answers.map(|step| lowered(step.words())).collect();
        let earlier =
            if answers.is_empty() { String::new() } else { format!(" It was already {}.", answers.join(", then ")) };
        Some(format!(
            "That did not count, and nothing was changed.{earlier} Where it stands: {}.",
            lowered(self.words())
        ))
    }
}

/// Whether it waits under a policy that has since been replaced.
pub fn is_stale(action: &Action, standing: &Standing) -> bool {
    action.state == State::Requested && standing.last_attested.as_ref().is_some_and(|policy| action.has_drifted(policy))
}

impl Duty {
    pub fn choices(self) -> &'static [Choice] {
        match self {
            Self::Decide(_) => &[Choice::Reject, Choice::Edit, Choice::Approve, Choice::AllowMore],
            Self::Stale => &[Choice::Reject],
            Self::Revoke | Self::Standing => &[Choice::Revoke],
            Self::Resolve | Self::Reconcile => &[Choice::DidNotHappen, Choice::Happened],
            Self::Review => &[Choice::ShouldNotHaveRun, Choice::Fine],
            Self::Retry => &[Choice::Retry],
            Self::Nothing => &[],
        }
    }

    /// Why a human is needed, unless that is plain.
    pub fn explanation(self) -> Option<&'static str> {
        match self {
            Self::Revoke => Some("It is approved, and has not been carried out yet."),
            Self::Resolve => Some("It started and has no outcome. If it is no longer running, find out what happened."),
            Self::Reconcile => Some("Nobody knows whether this happened. Find out, and say so here."),
            Self::Review => Some("This ran without asking, and was drawn for review."),
            Self::Retry => Some("It failed and had no effect. Trying again approves the same content once more."),
            Self::Decide(_) | Self::Stale | Self::Standing | Self::Nothing => None,
        }
    }
}

fn label(action: &Action, is_running: bool) -> (Tone, &'static str) {
    let is_held_up = action.cause_code().is_some();
    let is_asked_again = |request: &Record| matches!(request.event(), Event::Requested(it) if it.asked_again.is_some());
    match action.state {
        _ if action.replaced_by.is_some() => (Tone::Over, "Replaced by an edit"),
        _ if action.retried_as.is_some() => (Tone::Over, "Failed, and tried again"),
        state if state.is_live() && action.suspended_until.is_some() => (Tone::Open, "Suspended"),
        State::Queued | State::Granted if is_held_up => (Tone::Open, "Held up"),
        State::Started if is_running => (Tone::Open, if action.is_between_tries() { "Held up" } else { "Running" }),
        State::Requested if action.request.as_ref().is_some_and(is_asked_again) => (Tone::Open, "Asked again"),
        State::Requested => (Tone::Open, "Waiting"),
        State::Queued => (Tone::Open, "Allowed"),
        State::Granted => (Tone::Open, "Approved"),
        State::Started => (Tone::Doubt, "No outcome"),
        State::Executed => (Tone::Good, "Done"),
        State::Delegated => (Tone::Good, "Handed over"),
        State::Failed => (Tone::Bad, "Failed"),
        State::Indeterminate => (Tone::Doubt, "Outcome unknown"),
        State::Rejected => (Tone::Over, "Rejected"),
        State::Revoked => (Tone::Over, "Taken back"),
        State::Withdrawn => (Tone::Over, "Withdrawn"),
        State::Expired if is_held_up => (Tone::Bad, "Expired before it could go out"),
        State::Expired => (Tone::Over, "Expired"),
        _ => (Tone::Open, "Declared"),
    }
}
