//! `approval wait`.

use std::time::{Duration, Instant};

use approval_core::{Action, ActionKey, Code, Gate, Refusal, State, WithdrawReason, json, people::Tally, visible};
use clap::Args;
use serde::Serialize;

use super::{act::UNNAMED_AGENT, request::parse_key};
use crate::{
    args::wait_time,
    context::{Context, Credentials},
    process::block_on,
    reply::{Answer, Reply},
};

#[derive(Args)]
#[command(after_help = "Exit status: 0 granted; 1 rejected, revoked or withdrawn; 3 expired; 6 timed out.")]
pub struct Wait {
    /// A task, to wait for all its requests, or one action
    #[arg(value_name = "TASK|KEY")]
    target: String,
    /// How long to wait
    #[arg(long, value_name = "DURATION", value_parser = wait_time, default_value = "10m")]
    timeout: Duration,
    /// Take back what is still undecided then
    #[arg(long)]
    withdraw_on_timeout: bool,
}

#[derive(Serialize)]
struct Row {
    action_key: ActionKey,
    state: State,
    seq: u64,
    note: Option<String>,
    /// The edited action, whose state this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced_by: Option<ActionKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approvals: Option<Tally>,
}

impl Wait {
    pub fn run(self, context: &Context) -> Answer {
        let (task, rows, timed_out) = match context.server_url() {
            Some(_) => self.on_server(context)?,
            None => block_on(self.in_workspace(context))?,
        };
        let worst = [State::Rejected, State::Revoked, State::Withdrawn, State::Expired]
            .into_iter()
            .find(|&state| rows.iter().any(|row| row.state == state));
        let (status, exit) = match worst {
            _ if timed_out => ("timeout".into(), 6),
            Some(state) => (state.to_string(), if state == State::Expired { 3 } else { 1 }),
            None => ("granted".into(), 0),
        };
        let mut text = String::new();
        for Row { action_key, state, note, replaced_by, approvals, .. } in &rows {
            let edited = replaced_by.as_ref().map_or(String::new(), |edit| format!(" as the edited {edit}"));
            let note = note.as_ref().map_or(String::new(), |note| format!(": {}", visible(note)));
            let approvals =
                approvals.as_ref().map_or(String::new(), |tally| visible(&format!(", with approvals {tally}")).into());
            text += &format!("{action_key} is {state}{edited}{approvals}{note}\n");
        }
        text += if timed_out { "Nobody decided in time." } else { "" };
        Ok(Reply::new(text, json!({"task": task, "status": status, "actions": rows})).status(exit))
    }

    async fn in_workspace(&self, context: &Context) -> Result<(String, Vec<Row>, bool), Refusal> {
        let (gate, began) = (context.workspace()?.gate, Instant::now());
        let withdrawer = self.withdraw_on_timeout.then(|| context.agent_or(UNNAMED_AGENT)).transpose()?;
        let actions = self.actions(&gate)?;
        let left = || self.timeout.saturating_sub(began.elapsed());
        for action in &actions {
            // An edit that needs a quorum waits as a request of its own.
            let mut current = gate.latest_successor(action.clone())?;
            while current.state == State::Requested && !left().is_zero() {
                current = gate.latest_successor(gate.wait(&current.key, left()).await?)?;
            }
        }
        let (mut rows, mut timed_out) = (Vec::new(), false);
        // Read again, since a grant may have been revoked while a later request was awaited.
        for action in self.actions(&gate)? {
            let (action_key, replaced_by) = (action.key.clone(), action.replaced_by.clone());
            let mut action = gate.latest_successor(action)?;
            if let Some(actor) = withdrawer.as_ref().filter(|_| action.state == State::Requested) {
                match gate.withdraw(actor, &action.key, WithdrawReason::Timeout) {
                    Err(refusal) if matches!(refusal.code, Code::AlreadyDecided | Code::Expired) => {}
                    withdrawn => timed_out |= withdrawn.map(|_| true)?,
                }
                action = gate.action(&action.key)?;
            }
            timed_out |= action.state == State::Requested;
            let (approvals, Action { state, seq, note, .. }) = (gate.tally(&action)?, action);
            rows.push(Row { action_key, state, seq, note, replaced_by, approvals });
        }
        Ok((actions.first().map_or(self.target.clone(), |action| action.task.to_string()), rows, timed_out))
    }

    fn actions(&self, gate: &Gate) -> Result<Vec<Action>, Refusal> {
        let actions = match gate.task(&parse_key(&self.target)?.into()) {
            Err(unknown) if unknown.code == Code::NotRegistered => {
                vec![gate.action(&gate.resolve_key(&self.target)?).map_err(|_| unknown)?]
            }
            found => found?,
        };
        if actions.iter().any(|action| action.state != State::Registered) {
            return Ok(actions);
        }
        // With nothing asked, "granted" is true only if the policy needs no grant.
        for action in &actions {
            if !gate.needs_no_grant(action)? {
                let message = format!("nobody was asked about {}; {}", action.key, action.how_to_ask());
                return Err(Refusal::new(Code::NotRequested, message));
            }
        }
        Ok(actions)
    }

    fn on_server(&self, context: &Context) -> Result<(String, Vec<Row>, bool), Refusal> {
        let (gateway, key) = (context.gateway(UNNAMED_AGENT, Credentials::Never)?, parse_key(&self.target)?);
        block_on(async {
            let mut progress = gateway.wait(&key, self.timeout).await?;
            let timed_out = progress.state == State::Requested;
            if timed_out && self.withdraw_on_timeout {
                progress = gateway.withdraw(&key, WithdrawReason::Timeout, "").await?;
            }
            let (state, seq, note, replaced_by) =
                (progress.state, progress.seq, progress.note, progress.edited.map(|edit| edit.action_key));
            Ok((
                key.to_string(),
                vec![Row { action_key: key, state, seq, note, replaced_by, approvals: progress.approvals }],
                timed_out,
            ))
        })
    }
}
