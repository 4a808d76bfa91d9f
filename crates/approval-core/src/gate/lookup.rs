//! Reading actions and records.

use approval_log::{Event, Record, StoreError, Topic};

use super::{Action, Gate, State, Txn};
use crate::{ActionKey, Code, Digest, Payload, Refusal, Remedy, TaskId, refusal::refuse};

/// How many records a scan reads in one hold of the store.
pub(super) const PAGE: usize = 1024;

/// Between the pages of a long scan. The store's lock is not fair, so whoever takes it again at once keeps it.
pub(super) fn let_others_in() {
    std::thread::sleep(std::time::Duration::from_millis(1));
}

impl Gate {
    /// Where one action stands.
    pub fn action(&self, key: &ActionKey) -> Result<Action, Refusal> {
        self.read(|txn| txn.action(key))
    }

    /// The actions that a task declares.
    pub fn task(&self, task: &TaskId) -> Result<Vec<Action>, Refusal> {
        self.read(|txn| txn.task_actions(task))
    }

    /// The requests that wait for a human, oldest first.
    ///
    /// # Errors
    ///
    /// Only those of the store, such as `log-corrupt`.
    ///
    #[doc = include_str!("example.md")]
    /// assert_eq!(gate.pending()?[0].key, key);
    /// gate.reject(&owner, &Decision::on(key))?;
    /// assert!(gate.pending()?.is_empty());
    /// # Ok(()) }
    /// ```
    pub fn pending(&self) -> Result<Vec<Action>, Refusal> {
        self.read(|txn| txn.pending())
    }

    /// The actions that wait for anything: a decision, a spend, an outcome, a reconciliation or a record of expiry.
    pub fn open_actions(&self) -> Result<Vec<Action>, Refusal> {
        self.read(|txn| txn.open_actions())
    }

    /// Whether a record's actor can be taken at its word. In a protected log that takes a signature.
    #[doc(hidden)]
    pub fn believes(&self, record: &Record) -> Result<bool, Refusal> {
        self.read(|txn| Ok(txn.trust.believes(record)))
    }

    /// The key that a person means by `typed`, which is a key or a [short id](ActionKey::short_id).
    #[doc(hidden)]
    pub fn resolve_key(&self, typed: &str) -> Result<ActionKey, Refusal> {
        let key: ActionKey = typed.parse().map_err(|error| Refusal::new(Code::Usage, format!("{error}")))?;
        if typed.len() != 8 || !typed.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(key);
        }
        self.read(|txn| {
            let id = typed.to_ascii_lowercase();
            let registrations = txn.all(&Topic::ShortId(id.clone()))?;
            let mut meant: Vec<_> = registrations.iter().flat_map(declared_keys).filter(|key| key.short_id() == id).collect();
            // An agent could choose another action's short id as its key.
            meant.extend(txn.find_action(&key)?.map(|_| &key));
            meant.dedup();
            match meant[..] {
                [] => Ok(key.clone()),
                [only] => Ok(only.clone()),
                [one, other, ..] => {
                    let (one_id, other_id) = (one.short_id(), other.short_id());
                    refuse!(Usage, "{typed} could mean {one} (id {one_id}) or {other} (id {other_id}); type what only one of them has")
                }
            }
        })
    }

    /// The stored payload with this hash.
    pub fn payload(&self, hash: Digest) -> Result<Option<Payload>, Refusal> {
        self.read(|txn| txn.payload(hash))
    }

    /// Up to `limit` records whose numbers are above `after`, oldest first.
    pub fn records(&self, after: u64, limit: usize) -> Result<Vec<Record>, Refusal> {
        let mut found = Ok(Vec::new());
        self.store.read(&mut |ledger| found = ledger.range(after, limit)).map_err(|error| self.store_refusal(error))?;
        Ok(found?)
    }
}

impl Txn<'_> {
    pub fn task_actions(&self, task: &TaskId) -> Result<Vec<Action>, Refusal> {
        let registrations = self.all(&Topic::Task(task.clone()))?;
        let Some(registration) = registrations.first() else {
            refuse!(NotRegistered, "no task {task} is registered; {}", self.advice(Remedy::Register));
        };
        declared_keys(registration).map(|key| self.action(key)).collect()
    }

    pub fn holds_payload(&self, action: &Action) -> Result<bool, Refusal> {
        match self.ledger.payload(&action.bound_hash()?) {
            Err(StoreError::PayloadChanged(_)) => Ok(false),
            stored => Ok(stored?.is_some()),
        }
    }

    pub fn pending(&self) -> Result<Vec<Action>, Refusal> {
        Ok(self.open_actions()?.into_iter().filter(|action| action.state == State::Requested).collect())
    }

    pub fn open_actions(&self) -> Result<Vec<Action>, Refusal> {
        self.ledger.open_actions()?.iter().filter_map(|key| self.sound_action(key).transpose()).collect()
    }
}

pub(super) fn declared_keys(record: &Record) -> impl Iterator<Item = &ActionKey> {
    let actions = match record.event() {
        Event::Registered(registered) => registered.actions.as_deref(),
        _ => None,
    };
    actions.into_iter().flatten().map(|declared| &declared.idempotency_key)
}
