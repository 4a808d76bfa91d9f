//! Approvals that must prove who gave them: by a passkey, or by a quorum of votes.

#![allow(missing_docs)]

use std::fmt;

use approval_log::{Record, event};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Action, Gate, OwnerGesture, State, Txn, decide::check_listed};
use crate::{
    Actor, Code, Digest, Refusal,
    people::{Evidence, Identified, Needs, Question, Roster},
    policy::Policy,
    refusal::refuse,
};

/// How far a request that needs a quorum or a passkey has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    /// The people whose votes count.
    pub by: Vec<String>,
    /// How many must approve in all.
    pub needed: u64,
    /// Whether each must use a passkey.
    pub passkey: bool,
    /// The numbers of the votes' records.
    #[serde(skip)]
    pub votes: Vec<u64>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.by.len(), self.needed)?;
        if !self.by.is_empty() {
            write!(f, " ({})", self.by.join(", "))?;
        }
        f.write_str(if self.passkey { ", by passkey" } else { "" })
    }
}

impl Gate {
    /// `None` unless it waits for a quorum or a passkey, or was granted by a quorum.
    #[doc(hidden)]
    pub fn tally(&self, action: &Action) -> Result<Option<Tally>, Refusal> {
        let tally = |needs: Needs, votes: Vec<&Record>| Tally {
            by: votes.iter().map(|vote| vote.actor().id().to_owned()).collect(),
            needed: needs.quorum.unwrap_or(1),
            passkey: needs.passkey,
            votes: votes.into_iter().map(Record::seq).collect(),
        };
        let recorded = action.recorded_needs();
        if let Some(votes) = action.named_votes() {
            return Ok(Some(tally(recorded, votes)));
        }
        if action.state != State::Requested || !recorded.is_any() && action.matches.rules.is_empty() {
            return Ok(None);
        }
        self.read(|txn| {
            let Some(policy) = &txn.last_attested else { return Ok(None) };
            let needs = action.needs(policy);
            needs.is_any().then(|| Ok(tally(needs, txn.counted_votes(policy, action, needs)?))).transpose()
        })
    }

    /// What `approver`'s passkey must sign to approve the action's request.
    #[doc(hidden)]
    pub fn challenge(&self, action: &Action, approver: &Actor, nonce: Digest) -> Result<Digest, Refusal> {
        self.read(|txn| Ok(txn.question(action)?.challenge(approver, nonce)))
    }
}

impl Action {
    /// An edit's request also records what its original needed.
    pub(super) fn needs(&self, policy: &Policy) -> Needs {
        policy.needs(&self.matches).and(self.recorded_needs())
    }

    /// Who may grant it, if not everybody. An edit's request also records its original's.
    pub(super) fn approvers(&self, policy: &Policy) -> Option<Vec<String>> {
        let kept = self.asked().and_then(|asked| asked.approvers.as_ref());
        let mut listed = policy.assess(&self.case()).rule.approvers.or_else(|| kept.cloned())?;
        listed.retain(|name| kept.is_none_or(|kept| kept.contains(name)));
        Some(listed)
    }

    /// The votes that its grant names, if a quorum gave it.
    pub(super) fn named_votes(&self) -> Option<Vec<&Record>> {
        let named = self.granted()?.votes.as_ref()?;
        Some(self.votes.iter().filter(|vote| named.contains(&vote.seq())).collect())
    }

    fn recorded_needs(&self) -> Needs {
        self.asked().map(Needs::of).unwrap_or_default()
    }
}

/// What a yes has come to.
pub(super) enum Count {
    /// It is a vote, and more are needed.
    Short,
    /// With what the grant records of it.
    Enough(Box<event::Granted>),
}

impl Txn<'_> {
    /// Checks the gesture's evidence, and records it as a vote if the request needs a quorum.
    pub fn count_yes(
        &mut self,
        policy: &Policy,
        action: &Action,
        gesture: &OwnerGesture,
        note: Option<String>,
    ) -> Result<Count, Refusal> {
        let (needs, human, evidence) = (action.needs(policy), gesture.human(), gesture.evidence());
        if needs.is_any() || evidence.is_some() {
            let how = self.identify(policy, action, &self.roster()?, (human, gesture.channel()), evidence)?;
            needs.accepts(how).then_some(()).ok_or_else(|| needs_proof(action, needs))?;
        }
        let evidence = evidence.map(|evidence| json!(evidence));
        let Some(quorum) = needs.quorum else {
            return Ok(Count::Enough(event::Granted::default().evidence(evidence).into()));
        };
        let (mut votes, has_voted) = self.votes_before(policy, action, human, quorum)?;
        if !has_voted {
            let vote = event::Endorsed::default()
                .request_hash(self.question(action)?.request)
                .payload_hash(action.payload_hash)
                .evidence(evidence)
                .note(note);
            votes.push(self.append_signed(action.about(gesture.draft(vote)))?.seq());
        }
        Ok(match votes.len() as u64 >= quorum {
            true => Count::Enough(event::Granted::default().votes(votes).into()),
            false => Count::Short,
        })
    }

    /// What [`count_yes`](Self::count_yes) would say to the best evidence that `human` has on `channel`.
    pub fn check_could_prove(
        &self,
        policy: &Policy,
        action: &Action,
        human: &Actor,
        channel: &str,
    ) -> Result<(), Refusal> {
        let needs = action.needs(policy);
        if !needs.is_any() {
            return Ok(());
        }
        match channel {
            "telegram" if needs.accepts(Identified::Telegram) => {}
            "web" if self.roster()?.keys_of(human.id()).next().is_some() => {}
            "web" => {
                let name = human.id();
                refuse!(
                    PasskeyRequired,
                    "it needs a passkey, and {name} has none; ask for `approval approver add {name}`"
                )
            }
            _ => return Err(needs_proof(action, needs)),
        }
        needs.quorum.map_or(Ok(()), |quorum| self.votes_before(policy, action, human, quorum).map(drop))
    }

    /// Why `grant` lacks the proof that `policy` asks of an [examined](Action::examined) action.
    pub fn lacks_proof(&self, policy: &Policy, action: &Action, grant: &Record) -> Result<Option<String>, Refusal> {
        let needs = policy.needs(&action.matches);
        if !needs.is_any() {
            return Ok(None);
        }
        let is_own = action.grant.as_ref().is_some_and(|own| own.seq() == grant.seq());
        let proofs = match action.granted().filter(|_| is_own).map(|granted| granted.votes.is_some()) {
            Some(true) => self.counted_votes(policy, action, needs)?.len() as u64,
            Some(false) => self.proves(policy, action, &self.roster()?, needs, grant).into(),
            None => 0,
        };
        Ok(match needs.quorum {
            Some(quorum) if proofs < quorum => Some(format!("it needs {quorum} votes, and has {proofs} that count")),
            None if proofs == 0 => Some("it needs a passkey that is enrolled".into()),
            _ => None,
        })
    }

    /// The votes that count, and whether one of them is `human`'s. That is so only after a crash between the last vote
    /// and its grant.
    fn votes_before(
        &self,
        policy: &Policy,
        action: &Action,
        human: &Actor,
        quorum: u64,
    ) -> Result<(Vec<u64>, bool), Refusal> {
        if let Some(listed) = action.approvers(policy).filter(|it| (it.len() as u64) < quorum) {
            let listed = listed.join(" and ");
            refuse!(QuorumUnsatisfiable, "it needs {quorum} people, and the policy lets only {listed} approve it");
        }
        let votes = self.counted_votes(policy, action, action.needs(policy))?;
        let (count, has_voted) = (votes.len() as u64, votes.iter().any(|vote| vote.actor() == human));
        if has_voted && count < quorum {
            refuse!(AlreadyEndorsed, "the vote of {} is counted, and it needs {} more", human.id(), quorum - count);
        }
        Ok((votes.into_iter().map(Record::seq).collect(), has_voted))
    }

    /// One for each person who may still give it.
    fn counted_votes<'a>(&self, policy: &Policy, action: &'a Action, needs: Needs) -> Result<Vec<&'a Record>, Refusal> {
        let (roster, mut counted) = (self.roster()?, Vec::<&Record>::new());
        for vote in &action.votes {
            if counted.iter().all(|other| other.actor() != vote.actor())
                && self.proves(policy, action, &roster, needs, vote)
            {
                counted.push(vote);
            }
        }
        Ok(counted)
    }

    fn proves(&self, policy: &Policy, action: &Action, roster: &Roster, needs: Needs, record: &Record) -> bool {
        let (human, channel) = (record.actor(), record.channel().unwrap_or("cli"));
        let how = self.identify(policy, action, roster, (human, channel), Evidence::of(record).as_ref());
        roster.stands_behind(record)
            && check_listed(policy, action, human, channel).is_ok()
            && how.is_ok_and(|how| needs.accepts(how))
    }

    fn identify(
        &self,
        policy: &Policy,
        action: &Action,
        roster: &Roster,
        (human, channel): (&Actor, &str),
        evidence: Option<&Evidence>,
    ) -> Result<Identified, Refusal> {
        if let Some(Evidence::Telegram { account }) = evidence {
            let listed = policy.approvers().iter().find(|listed| listed.id == human.id());
            if listed.and_then(|listed| listed.telegram_id).is_none_or(|id| id.to_string() != *account) {
                refuse!(ActorNotApprover, "the policy does not give the Telegram account {account} to {human}");
            }
        }
        self.question(action)?.identify(human, channel, evidence, roster)
    }

    fn question(&self, action: &Action) -> Result<Question, Refusal> {
        let (Some(first), Some(request)) = (self.ledger.range(0, 1)?.pop(), &action.request) else {
            refuse!(NotRequested, "nobody was asked about {}", action.key);
        };
        Ok(Question { log: first.head().hash, request: request.head().hash, payload: action.bound_hash()? })
    }
}

fn needs_proof(action: &Action, needs: Needs) -> Refusal {
    let what = match needs.quorum.filter(|&quorum| quorum > 1) {
        Some(quorum) => format!("{quorum} people, each with a passkey"),
        None => "a passkey".into(),
    };
    let or = if needs.passkey { "" } else { " or a listed Telegram account" };
    Refusal::new(Code::PasskeyRequired, format!("{} needs {what}{or}; approve it in the web inbox", action.key))
}
