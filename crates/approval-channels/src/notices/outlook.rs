//! What there is to tell now, and where.
//!
//! What cannot be read again stays as it was last read. So an agent that damages the log, the policy or the vault stops
//! the gate, and not the notice of that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use approval_core::{
    ActionKey, Adviser, Code, CredentialError, CredentialSource, CredentialStore, Digest, Gate, Refusal, Secret,
    Timestamp,
    log::{Clock, EventKind, Head, SystemClock, Topic},
    policy::Destination,
};
use approval_workspace::{PinnedVault, Unlocked};

use super::notice::{Event, Notice, Subject};
use crate::web::Logins;

/// A process that dies in the middle of an action writes no record.
const SWEEP_EVERY: Duration = Duration::from_secs(20);
const FAILURE_IS_NEWS_FOR: Duration = Duration::from_secs(24 * 3600);
/// How many failures, and how many expiries, one look goes back over.
const MAX_ENDINGS: u64 = 4096;

#[derive(Clone)]
pub struct Outlook {
    pub destinations: Vec<Destination>,
    pub credentials: Remembered,
    /// The web inbox's address.
    pub inbox: Option<String>,
    pub is_log_readable: bool,
    stop: Option<Notice>,
    /// The log's head at the latest stop, and how many began there.
    stops: (Option<Head>, u64),
    /// What the last sweep found, the log's head then, and when the next is due although the head has not moved.
    of_actions: Arc<[Notice]>,
    head: Option<Head>,
    next_sweep: Option<Timestamp>,
}

impl Outlook {
    pub fn new(vault: Arc<PinnedVault>) -> Self {
        Self {
            destinations: Vec::new(),
            credentials: Remembered { values: BTreeMap::new(), vault },
            inbox: None,
            is_log_readable: true,
            stop: None,
            stops: (None, 0),
            of_actions: Arc::default(),
            head: None,
            next_sweep: None,
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.stop.iter().chain(self.of_actions.iter().filter(|_| self.is_log_readable))
    }

    pub fn renewed(mut self, unlocked: &Unlocked) -> Self {
        let (unattested, vault) = (self.read_log(&unlocked.gate), self.read_vault(unlocked));
        match unattested {
            Ok(unattested) => {
                self.is_log_readable = true;
                self.set_stop(unattested.or(vault.err()).map(|refusal| refusal.code));
            }
            Err(refusal) => self.lose_log(refusal.code),
        }
        self
    }

    pub fn lose_log(&mut self, code: Code) {
        self.is_log_readable = false;
        self.set_stop(Some(code));
    }

    /// Each stop has an id of its own, so that putting back the mark of the last one does not hide it.
    fn set_stop(&mut self, code: Option<Code>) {
        if self.stop.as_ref().map(|stop| &stop.subject) == code.map(Subject::Gate).as_ref() {
            return;
        }
        self.stop = code.map(|code| {
            self.stops = (self.head, if self.stops.0 == self.head { self.stops.1 + 1 } else { 1 });
            let id = Digest::of(format!("{code}\n{:?}", self.stops));
            Notice { id, event: Event::Stopped, at: SystemClock.now(), subject: Subject::Gate(code), until: None }
        });
    }

    /// Returns why the policy is not in force, if it is not.
    fn read_log(&mut self, gate: &Gate) -> Result<Option<Refusal>, Refusal> {
        let standing = gate.standing()?;
        if let Some(policy) = &standing.last_attested {
            self.destinations = policy.destinations().to_vec();
            if self.destinations.iter().any(|destination| destination.approvers.is_some()) {
                let roster = gate.roster()?;
                let owners = self.destinations.iter_mut().filter_map(|destination| destination.approvers.as_mut());
                owners.for_each(|names| names.retain(|name| roster.admits(name)));
                self.destinations.retain(|destination| destination.approvers.as_ref().is_none_or(|it| !it.is_empty()));
            }
        }
        let is_due = standing.head != self.head || self.next_sweep.is_none_or(|at| at <= standing.now);
        if is_due && !self.destinations.is_empty() {
            self.sweep(gate, standing.head, standing.now)?;
        }
        Ok(standing.unattested)
    }

    fn sweep(&mut self, gate: &Gate, head: Option<Head>, now: Timestamp) -> Result<(), Refusal> {
        let [seen, last] = [self.head, head].map(|head| head.map_or(0, |head| head.seq));
        let mut keys = worth_a_look(gate, seen, last, now)?;
        let mut notices = self.of_actions.to_vec();
        let is_near = (seen..=seen + MAX_ENDINGS).contains(&last);
        // A request stays as it is until a record names it or its time comes, and there may be thousands.
        notices.retain(|notice| match &notice.subject {
            Subject::Action(key) => {
                let is_request = matches!(notice.event, Event::Requested | Event::Lapsing);
                let stays =
                    is_near && is_request && notice.until.is_none_or(|until| now < until) && !keys.contains(key);
                keys.extend((!stays).then(|| key.clone()));
                stays
            }
            Subject::Gate(_) => false,
        });
        // One at a time, so that a decision never waits for the whole queue to be read.
        for key in &keys {
            let action = match gate.action(key) {
                Err(unsound) if unsound.code == Code::ActionNotRegistered => continue,
                action => action?,
            };
            notices.extend(Notice::of(gate, &action, now)?);
        }
        notices.retain(|notice| notice.event != Event::Failed || now < notice.at + FAILURE_IS_NEWS_FOR);
        let next_sweep = notices.iter().filter_map(|notice| notice.until).fold(now + SWEEP_EVERY, Timestamp::min);
        notices.sort_by_key(|notice| (notice.event, notice.at));
        (self.of_actions, self.head, self.next_sweep) = (notices.into(), head, Some(next_sweep));
        Ok(())
    }

    fn read_vault(&mut self, unlocked: &Unlocked) -> Result<(), Refusal> {
        if self.destinations.is_empty() {
            return Ok(());
        }
        self.credentials.values = unlocked.vault.read(|entries| {
            let needed = entries.iter().filter(|(name, _)| name.starts_with("notices.") || name.starts_with("smtp."));
            needed.map(|(name, value)| (name.into(), Secret::new(value))).collect()
        })?;
        self.inbox = Logins::new(unlocked.clone()).announced()?;
        Ok(())
    }
}

/// The open actions that may have changed, and those that failed or expired lately, after the record `seen`.
fn worth_a_look(gate: &Gate, seen: u64, last: u64, now: Timestamp) -> Result<BTreeSet<ActionKey>, Refusal> {
    let is_near = seen > 0 && (seen..=seen + MAX_ENDINGS).contains(&last);
    let news = if is_near { gate.records(seen, (last - seen) as usize)? } else { Vec::new() };
    let mut keys: BTreeSet<_> = news.iter().filter_map(|record| record.action_key().cloned()).collect();
    if is_near && news.iter().all(|record| record.kind() != EventKind::PolicyUpdated) {
        keys.extend(gate.waiting()?.others.into_iter().map(|action| action.key));
    } else {
        let mut open = Ok(Vec::new());
        gate.store().read(&mut |ledger| open = ledger.open_actions())?;
        keys.extend(open?);
    }
    for kind in [EventKind::Failed, EventKind::Expired] {
        let (limit, mut ended) = (last.saturating_sub(seen).min(MAX_ENDINGS) as usize, Ok(Vec::new()));
        gate.store().read(&mut |ledger| ended = ledger.find(&Topic::Kind(kind), last + 1, limit))?;
        let new = ended?.into_iter().filter(|record| record.seq() > seen && now < record.ts() + FAILURE_IS_NEWS_FOR);
        keys.extend(new.filter_map(|record| record.action_key().cloned()));
    }
    Ok(keys)
}

/// The vault's entries for notices, as they were last read.
#[derive(Clone)]
pub struct Remembered {
    values: BTreeMap<String, Secret>,
    vault: Arc<PinnedVault>,
}

impl CredentialSource for Remembered {
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        Ok(self.values.get(name).cloned())
    }

    fn adviser(&self) -> Adviser {
        |_| "run `approval setup channel` for this destination".into()
    }

    fn store(&self) -> Option<Arc<dyn CredentialStore>> {
        self.vault.store()
    }
}
