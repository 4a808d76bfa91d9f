//! Telling an execution that is running from one that its process abandoned.

use super::{Action, Gate, State};

impl Gate {
    /// Whether the process that started the action is still at work on it. Until it has gone, nobody can
    /// [resolve](Self::resolve) the action.
    ///
    /// It errs towards yes: when the store cannot tell, and when the action has ended since `action` was read.
    pub fn is_running(&self, action: &Action) -> bool {
        let Some(executor) = action.executor.as_deref().filter(|_| action.state == State::Started) else {
            return false;
        };
        self.store.is_present(executor).unwrap_or(true)
            || !self.action(&action.key).is_ok_and(|now| now.seq == action.seq)
    }

    /// Whether it started and will get no outcome unless a human gives one. Of what an agent runs on the far side of
    /// a server, nobody here can tell.
    #[doc(hidden)]
    pub fn is_abandoned(&self, action: &Action) -> bool {
        let is_out_of_sight = action.executor.is_none() && action.runs_on_agent_side();
        action.state == State::Started && !is_out_of_sight && !self.is_running(action)
    }
}
