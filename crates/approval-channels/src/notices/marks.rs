//! What one destination has been told, and whether a server is telling it more.
//!
//! Like a spent login's, a mark is a small payload in the log's store, which replicas share. Making one takes the vault's
//! key, so an agent can only delete one, which repeats a notice.

use approval_core::{
    Code, Digest, Gate, OwnerKey, Refusal, json,
    log::{Commit, Ledger},
};
use approval_workspace::Unlocked;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// A turn is the mark of the period in which it began. It outlasts any try, and ends by itself if its server dies.
const PERIOD_MILLIS: i64 = 10_000;
const PERIODS_PER_TURN: i64 = 7;
/// A decision waits for at most this many marks to be written.
const PER_COMMIT: usize = 8;

#[derive(Clone)]
pub struct Marks {
    gate: Gate,
    key: Hmac<Sha256>,
}

/// The sole right to send to the destination.
pub struct Turn(Digest);

impl Marks {
    pub fn new(unlocked: &Unlocked, destination: &str) -> Result<Self, Refusal> {
        let unprotected = || Refusal::new(Code::NotProtected, "they need a signing key; run `approval protect`");
        let owner = unlocked.owner_key.as_ref().map(OwnerKey::to_secret).ok_or_else(unprotected)?;
        let key = Hmac::<Sha256>::new_from_slice(owner.expose().as_bytes());
        let key = key.map_err(|error| Refusal::new(Code::Internal, error.to_string()))?;
        Ok(Self { gate: unlocked.gate.clone(), key: key.chain_update(format!("approval/notices/1\n{destination}\n")) })
    }

    /// `None` while it is another server's.
    pub fn take_turn(&self) -> Result<Option<Turn>, Refusal> {
        let mut taken = None;
        self.gate.store().commit(&mut |ledger| {
            let period = ledger.now().millis() / PERIOD_MILLIS;
            let begun = |ago: i64| self.mark(&format!("turn\n{}", period - ago));
            let is_free = !(0..PERIODS_PER_TURN).any(|ago| holds(ledger, &begun(ago)));
            taken = is_free.then(|| Turn(Digest::of(begun(0))));
            let mut commit = Commit::default();
            commit.payloads.extend(is_free.then(|| begun(0)));
            commit
        })?;
        Ok(taken)
    }

    pub fn is_told(&self, notice: Digest) -> Result<bool, Refusal> {
        let mut is_told = false;
        self.gate.store().read(&mut |ledger| is_told = holds(ledger, &self.told(&notice)))?;
        Ok(is_told)
    }

    /// Marks what was `told`, unmarks what is `over`, and only then gives the turn up.
    pub fn end_turn(&self, turn: Turn, told: &[Digest], over: &[Digest]) -> Result<(), Refusal> {
        for ids in told.chunks(PER_COMMIT) {
            self.write(ids.iter().map(|id| self.told(id)).collect(), Vec::new())?;
        }
        let unmarked: Vec<_> = over.iter().map(|id| Digest::of(self.told(id))).chain([turn.0]).collect();
        unmarked.chunks(PER_COMMIT).try_for_each(|hashes| self.write(Vec::new(), hashes.into()))
    }

    fn write(&self, payloads: Vec<Vec<u8>>, pruned: Vec<Digest>) -> Result<(), Refusal> {
        Ok(self.gate.store().commit(&mut |_| {
            let mut commit = Commit::default();
            (commit.payloads, commit.pruned) = (payloads.clone(), pruned.clone());
            commit
        })?)
    }

    fn told(&self, notice: &Digest) -> Vec<u8> {
        self.mark(&format!("told\n{notice}"))
    }

    fn mark(&self, text: &str) -> Vec<u8> {
        json!({"notice": hex::encode(self.key.clone().chain_update(text).finalize().into_bytes())}).to_string().into()
    }
}

/// One that is damaged counts as missing.
fn holds(ledger: &dyn Ledger, mark: &[u8]) -> bool {
    matches!(ledger.payload(&Digest::of(mark)), Ok(Some(_)))
}
