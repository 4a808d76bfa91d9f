//! The actions that were allowed and did not go through, which a human would otherwise take for done.

use std::time::Duration;

use approval_core::{
    Action, Gate, Refusal, State,
    log::{Clock, SystemClock},
};
use approval_workspace::Unlocked;

/// How long an action may show no progress and no cause before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(60);

/// Those of `open` that are held up or have no outcome, and the recent failures.
pub fn stuck(gate: &Gate, open: &[Action]) -> Result<Vec<Action>, Refusal> {
    let is_unattested = gate.standing()?.unattested.is_some();
    let is_overdue =
        |action: &Action| action.records.last().is_some_and(|last| last.ts() + PATIENCE < SystemClock.now());
    let is_stuck = |action: &&Action| match action.state {
        State::Queued | State::Granted => {
            action.cause_code().is_some()
                || (Unlocked::awaited_adapter(action).is_some() && (is_unattested || is_overdue(action)))
        }
        State::Started => {
            action.is_between_tries() || gate.is_abandoned(action) || (is_overdue(action) && !gate.is_running(action))
        }
        state => state == State::Indeterminate,
    };
    Ok(open.iter().filter(is_stuck).cloned().chain(gate.recent_failures()?).collect())
}
