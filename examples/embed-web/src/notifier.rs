//! Telling the approver that something waits.

use approval_core::{Gate, State, log::EventKind, visible};

/// Calls `send`, which could be a chat or a pager, for each request that waits and each decision. It never returns.
///
/// A message holds none of the agent's text, and its link grants nothing. A service with a log on disk would store each
/// update's `seq`, and subscribe from there when it starts again.
pub async fn notify(gate: Gate, url: String, send: impl Fn(String)) {
    let mut updates = gate.subscribe(0);
    loop {
        match updates.recv().await {
            Ok(update) => {
                let link = format!("{url}/requests/{}", update.action.key);
                match (update.kind, update.decided_by) {
                    (EventKind::Requested, _) if update.action.state == State::Requested => {
                        send(format!("A post waits for you: {link}"));
                    }
                    (_, Some(human)) => send(format!("{human} has answered {link}")),
                    _ => {}
                }
            }
            Err(refusal) => eprintln!("The log cannot be followed for now: {}", visible(&refusal.message)),
        }
    }
}
