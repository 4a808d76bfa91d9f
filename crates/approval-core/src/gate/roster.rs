//! Reading and changing the roster. It is in the log, so that a change is signed and holds on every replica at once.

use approval_log::{Event, Topic, event};

use super::{Gate, OwnerGesture, Txn};
use crate::{
    ActionKey, Actor, ActorKind, Code, Refusal,
    people::{Roster, RosterChange},
    policy::Policy,
    refusal::refuse,
};

/// Every remark belongs to a task.
const TASK: &str = "approvers";

impl Gate {
    #[doc(hidden)]
    pub fn roster(&self) -> Result<Roster, Refusal> {
        self.read(|txn| txn.roster())
    }

    /// Returns the standing approvals that ended with it.
    #[doc(hidden)]
    pub fn change_roster(
        &self,
        gesture: &OwnerGesture,
        person: &Actor,
        change: &RosterChange,
    ) -> Result<Vec<ActionKey>, Refusal> {
        if person.kind() != ActorKind::Human {
            refuse!(ActorNotHuman, "only a human can be an approver, and {person} is not one");
        }
        self.write(|txn| {
            txn.require_signer()?;
            if let RosterChange::Enrolled(new) = change {
                let roster = txn.roster()?;
                if roster.people.get(person.id()).is_none_or(|it| it.added_by.is_none()) {
                    refuse!(ActorNotApprover, "{person} is not on the roster of approvers");
                }
                // Or one person could vote twice.
                if let Some((owner, _)) =
                    roster.keys().find(|(_, key)| key.id == new.id || key.public_key == new.public_key)
                {
                    refuse!(PasskeyInvalid, "this passkey is already enrolled, for {owner}");
                }
            }
            txn.change_roster(gesture, person.id(), change)
        })
    }
}

impl Txn<'_> {
    pub fn roster(&self) -> Result<Roster, Refusal> {
        let mut roster = Roster::default();
        for record in self.all(&Topic::Roster)?.iter().filter(|record| self.trust.believes_human(record)) {
            roster.see(record, self.trust.is_signed(record));
        }
        Ok(roster)
    }

    /// For every verb with which a human decides about an action.
    pub fn require_decider(&self, gesture: &OwnerGesture) -> Result<(), Refusal> {
        self.require_signer()?;
        self.roster()?.check(gesture.human())
    }

    /// Removes whom `newer` no longer lists under `approvers`, and restores whom it lists anew.
    pub fn follow_approvers(&mut self, gesture: &OwnerGesture, newer: &Policy) -> Result<(), Refusal> {
        let recorded = self.attestation.as_ref().and_then(|record| match record.event() {
            Event::PolicyUpdated(attested) => attested.approvers.clone(),
            _ => None,
        });
        let before = recorded.or_else(|| Some(self.last_attested.as_ref()?.approver_names())).unwrap_or_default();
        let (after, roster) = (newer.approver_names(), self.roster()?);
        // Whoever drops the whole list means that any name may decide, and not to lock themselves out.
        let stays = |name: &String| after.contains(name) || (after.is_empty() && name == gesture.human().id());
        for name in before.iter().filter(|name| !stays(name) && !roster.has_removed(name)) {
            self.change_roster(gesture, name, &RosterChange::Removed)?;
        }
        // Without an earlier attestation, nobody is listed anew.
        let is_new = |name: &&String| self.attestation.is_some() && !before.contains(name);
        for name in after.iter().filter(is_new).filter(|name| roster.has_removed(name)).collect::<Vec<_>>() {
            self.change_roster(gesture, name, &RosterChange::Restored)?;
        }
        Ok(())
    }

    fn change_roster(
        &mut self,
        gesture: &OwnerGesture,
        name: &str,
        change: &RosterChange,
    ) -> Result<Vec<ActionKey>, Refusal> {
        let task = TASK.parse().map_err(|error| Refusal::new(Code::Internal, format!("{error}")))?;
        self.append_signed(gesture.draft(change.remark(name)).task(task))?;
        let mut given = if matches!(change, RosterChange::Removed) { self.standing_approvals()? } else { Vec::new() };
        given.retain(|standing| standing.requester.id() == name);
        let revoked = event::Revoked::default().note(format!("{name}, who gave it, was removed"));
        given.iter().map(|standing| Ok(self.close(standing, gesture.draft(revoked.clone()))?.key)).collect()
    }
}
