use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use approval_log::Clock;

use super::{Approval, Clearing, Content, GestureSurface, Mismatch, check};
use crate::Timestamp;

/// Holds approvals between the owner's answer and the action, and gives each out once. Threads can share it.
#[derive(Debug)]
pub struct Approvals {
    clock: Arc<dyn Clock>,
    held: Mutex<VecDeque<Approval>>,
}

impl Approvals {
    /// The most that are held. The oldest gives way to a new one.
    pub const MAX_PENDING: usize = 64;

    /// An empty store.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, held: Mutex::default() }
    }

    /// Holds an approval for five minutes, and says when it expires. Any surface but owner-direct gets `None`.
    pub fn grant(&self, surface: GestureSurface, action: &str, content: Option<&Content>) -> Option<Timestamp> {
        self.grant_for(surface, action, content, Approval::DEFAULT_LIFETIME)
    }

    /// Like [`grant`](Self::grant), with another lifetime.
    pub fn grant_for(
        &self,
        surface: GestureSurface,
        action: &str,
        content: Option<&Content>,
        lifetime: Duration,
    ) -> Option<Timestamp> {
        let approval = Approval::grant(surface, action, content, lifetime, &*self.clock);
        let mut held = self.swept();
        let expires_at = approval.as_ref()?.expires_at;
        held.extend(approval);
        if held.len() > Self::MAX_PENDING {
            held.pop_front();
        }
        Some(expires_at)
    }

    /// [`take`](Self::take), then [`check`]. Act only on `Ok`.
    pub fn spend(&self, action: &str, content: Option<&Content>, clearing: Clearing) -> Result<(), Mismatch> {
        check(self.take(action, content).as_ref(), action, content, clearing, &*self.clock)
    }

    /// Removes and returns the action's approval that is bound to `content`, or else a weak one. One that is bound to
    /// other content stays.
    #[must_use = "it may be the weak form, so `check` it"]
    pub fn take(&self, action: &str, content: Option<&Content>) -> Option<Approval> {
        let fingerprint = content.and_then(Content::fingerprint);
        let mut held = self.swept();
        let find = |wanted| held.iter().position(|held| held.action == action && held.fingerprint == wanted);
        let index = find(fingerprint).or_else(|| find(None))?;
        held.remove(index)
    }

    /// How many can be spent now.
    pub fn pending_count(&self) -> usize {
        self.swept().len()
    }

    fn swept(&self) -> MutexGuard<'_, VecDeque<Approval>> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now();
        held.retain(|approval| approval.is_live(now));
        held
    }
}
