//! The convention's steps before a decision: `register`, `request`, `withdraw`, `expire` and `token`.

use std::path::PathBuf;

use approval_channels::words::counted;
use approval_core::{
    Action, ActionKey, Code, Refusal, RequestOptions, State, Task, TaskId, WithdrawReason, json, shell_word,
};
use clap::{Args, ValueEnum};

use super::act::UNNAMED_AGENT;
use crate::{
    context::{Context, Credentials},
    input,
    process::block_on,
    reply::{Answer, Reply},
};

#[derive(Args)]
pub struct Register {
    /// Markdown with an `approval` envelope in its front matter
    file: PathBuf,
}

impl Register {
    pub fn run(self, context: &Context) -> Answer {
        let bytes = input::bytes(&self.file, Task::MAX_BYTES)
            .map_err(|unread| Refusal::new(Code::TaskFileUnreadable, unread.message))?;
        let task = Task::parse(&bytes).map_err(|error| {
            let code = if error.is_missing_envelope() { Code::EnvelopeMissing } else { Code::EnvelopeInvalid };
            input::in_file(&self.file)(Refusal::new(code, error.to_string()))
        })?;
        let seq = context.agents_workspace()?.gate.register(&context.agent()?, &task)?.seq();
        let (id, actions) = (&task.id, task.actions.len());
        let text = format!("Registered {id} with {} (record {seq}).", counted(actions as u64, "action"));
        Ok(Reply::new(text, json!({"seq": seq, "task": id, "actions": actions})))
    }
}

#[derive(Args)]
pub struct Request {
    /// The task's id
    task: TaskId,
    /// The action's key
    #[arg(long, value_name = "KEY")]
    action: ActionKey,
    /// The JSON behind the declared hash, so that the approver can read it, or - for stdin
    #[arg(long, value_name = "FILE")]
    payload: Option<PathBuf>,
    /// Ask a human even if the policy would not
    #[arg(long)]
    ask_human: bool,
    /// Seal the token to this workspace, so that nobody has to carry it
    #[arg(long)]
    self_deliver: bool,
}

impl Request {
    pub fn run(self, context: &Context) -> Answer {
        let mut options = RequestOptions::default();
        options.payload = self.payload.as_deref().map(input::payload).transpose()?;
        (options.ask_human, options.self_deliver) = (self.ask_human, self.self_deliver);
        let routing =
            context.agents_workspace()?.gate.request(&context.agent()?, &self.task, &self.action, &options)?;
        let (action, autonomy) = (routing.action, routing.autonomy);
        let requested = action.state == State::Requested;
        let text = match requested {
            true => format!(
                "Asked a human about {}. Wait with `approval wait {}`.",
                action.key,
                shell_word(action.task.as_str())
            ),
            false => format!("{} is {autonomy}, so nobody was asked. Go ahead.", action.key),
        };
        let result = json!({
            "task": action.task, "action_key": action.key, "class": action.class, "autonomy": autonomy,
            "proceed": !requested, "requested": requested, "seq": requested.then_some(action.seq),
        });
        Ok(Reply::new(text, result))
    }
}

#[derive(Args)]
pub struct Withdraw {
    /// The task's id, or without --action the action's key
    #[arg(value_name = "TASK|KEY")]
    target: String,
    /// The action's key
    #[arg(long, value_name = "KEY")]
    action: Option<ActionKey>,
    /// Why
    #[arg(long, value_enum, default_value = "cancelled")]
    reason: Reason,
    /// Words for the log
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reason {
    Cancelled,
    Timeout,
    Superseded,
}

impl Withdraw {
    pub fn run(self, context: &Context) -> Answer {
        let reason = match self.reason {
            Reason::Cancelled => WithdrawReason::Cancelled,
            Reason::Timeout => WithdrawReason::Timeout,
            Reason::Superseded => WithdrawReason::Superseded,
        };
        let typed = self.action.as_ref().map_or(self.target.as_str(), ActionKey::as_str);
        let note = self.note.as_deref().unwrap_or_default();
        let (key, state, seq) = if context.server_url().is_some() {
            if typed != self.target {
                let message = format!("a server knows no tasks; run `approval withdraw {}`", shell_word(typed));
                return Err(Refusal::new(Code::Usage, message));
            }
            let gateway = context.gateway(UNNAMED_AGENT, Credentials::Never)?;
            let progress = block_on(gateway.withdraw(&parse_key(typed)?, reason, note))?;
            (progress.action_key, progress.state, progress.seq)
        } else {
            let gate = context.workspace()?.gate;
            let action = gate.action(&gate.resolve_key(typed)?)?;
            if self.action.is_some() && action.task.as_str() != self.target {
                return Err(Refusal::new(
                    Code::ActionNotRegistered,
                    format!("{} belongs to task {}", action.key, action.task),
                ));
            }
            let action = gate.withdraw_with_note(&context.agent_or(UNNAMED_AGENT)?, &action.key, reason, note)?;
            (action.key, action.state, action.seq)
        };
        Ok(Reply::new(format!("Withdrew {key}."), json!({"action_key": key, "state": state, "seq": seq})))
    }
}

pub fn parse_key(text: &str) -> Result<ActionKey, Refusal> {
    text.parse().map_err(|error| Refusal::new(Code::Usage, format!("{error}")))
}

#[derive(Args)]
pub struct Expire {
    /// The action
    key: String,
}

impl Expire {
    pub fn run(self, context: &Context) -> Answer {
        let gate = context.workspace()?.gate;
        let action = gate.expire(&gate.resolve_key(&self.key)?)?;
        Ok(state_reply(format!("Recorded that {} expired.", action.key), &action))
    }
}

#[derive(Args)]
pub struct Token {
    /// The action
    key: String,
}

impl Token {
    pub fn run(self, context: &Context) -> Answer {
        let gate = context.agents_workspace()?.gate;
        let action = gate.action(&gate.resolve_key(&self.key)?)?;
        if let Err(dead) = action.spendable() {
            return Ok(Reply::from(dead).with(json!({"action_key": action.key, "state": action.state})));
        }
        let until = action.expires_at.map_or(String::new(), |at| format!(" until {at}"));
        Ok(state_reply(format!("The grant of {} can be spent{until}.", action.key), &action))
    }
}

pub fn state_reply(text: String, action: &Action) -> Reply {
    Reply::new(text, json!({"action_key": action.key, "state": action.state, "seq": action.seq}))
}
