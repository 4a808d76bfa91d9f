//! `approval do`.

use std::{path::PathBuf, sync::Arc, time::Duration};

use approval_core::{ActionKey, Class, Code, Money, Payload, Proposal, State, json, shell_word, visible};
use approval_workspace::{Gateway, Progress, carry_out};
use clap::Args;

use crate::{
    args::wait_time,
    context::{Context, Credentials},
    edited, input,
    process::{block_on, finish_before_signal},
    reply::{Answer, Reply, say},
};

/// The identity of an agent that gives none.
pub const UNNAMED_AGENT: &str = "agent:cli";

#[derive(Args)]
#[command(after_help = "Running it again is always safe: it joins the same request, and never repeats the effect.")]
pub struct Do {
    /// Such as email, agentmail, or a program that the policy pins
    adapter: String,
    /// The JSON to act on, or - for stdin
    #[arg(long, value_name = "FILE")]
    payload: PathBuf,
    /// One of the adapter's classes [default: its first]
    #[arg(long)]
    class: Option<Class>,
    #[command(flatten)]
    asking: Asking,
}

// What `do` and `run --class` both take.
#[derive(Args)]
#[group(id = "asking")]
pub struct Asking {
    /// The action's key [default: derived from who asks for what]
    #[arg(long)]
    key: Option<ActionKey>,
    /// Your own words for the approver, who sees them marked as a claim
    #[arg(long, value_name = "TEXT")]
    summary: Option<String>,
    /// What you expect it to cost
    #[arg(long, value_name = "USD")]
    cost: Option<Money>,
    /// Ask a human even if the policy would not
    #[arg(long)]
    ask_human: bool,
    /// How long to wait for a human, such as 10m [default: not at all]
    #[arg(long, value_name = "DURATION", value_parser = wait_time)]
    wait: Option<Duration>,
}

impl Asking {
    pub fn proposal(self, payload: Payload, class: Option<Class>) -> (Proposal, Duration) {
        let mut proposal = Proposal::new(payload).with_cost(self.cost);
        (proposal.key, proposal.class, proposal.summary) = (self.key, class, self.summary);
        proposal.ask_human = self.ask_human;
        (proposal, self.wait.unwrap_or_default())
    }
}

impl Do {
    pub fn run(self, context: &Context) -> Answer {
        let payload = input::payload(&self.payload)?;
        let (proposal, wait) = self.asking.proposal(payload.clone(), self.class);
        let gateway = context.gateway(UNNAMED_AGENT, Credentials::IfAtHand)?;
        let ended = block_on(async {
            close_on_signal(gateway.clone());
            let progress = carry_out(&*gateway, &self.adapter, proposal, wait, &announce(context)).await;
            gateway.close().await;
            match progress {
                // Closing ended the tries that this process was making.
                Ok(progress) if progress.retrying && progress.state == State::Started => {
                    gateway.wait(&progress.action_key, Duration::ZERO).await
                }
                progress => progress,
            }
        });
        let named = |refusal: approval_core::Refusal| match refusal.code {
            Code::PayloadInvalid => input::in_file(&self.payload)(refusal),
            _ => refusal,
        };
        Ok(progress_reply(context, &payload, &ended.map_err(named)?))
    }
}

/// So that a send which this process has started gets its outcome.
pub fn close_on_signal(gateway: Arc<dyn Gateway>) {
    finish_before_signal(async move { gateway.close().await });
}

pub fn announce(context: &Context) -> impl Fn(&Progress) + Sync + use<> {
    let json = context.global.json;
    move |progress| {
        if !json {
            say(&match &progress.approvals {
                Some(tally) => format!("Waiting for the approvals of {}: {tally}...", progress.current_key()),
                None => format!("Waiting for a human to decide {} in `approval inbox`...", progress.action_key),
            });
        }
    }
}

pub fn progress_reply(context: &Context, proposed: &Payload, progress: &Progress) -> Reply {
    if context.global.actor.as_ref().is_some_and(|named| *named != progress.requester) {
        say(&format!(
            "The server knows this agent's key as {}, whatever --as says.",
            visible(progress.requester.as_str())
        ));
    }
    let reply = match progress.verdict() {
        Ok(()) => Reply::new(done(proposed, progress), json!({"repeat_key": progress.next_key()})),
        Err(pending) if pending.code == Code::Pending => {
            let text = format!("Pending: {}.", visible(&pending.message));
            Reply::new(text, json!({"message": pending.message})).status(pending.code.exit_status())
        }
        Err(refusal) => refusal.into(),
    };
    reply.with(json!(progress))
}

fn done(proposed: &Payload, progress: &Progress) -> String {
    let mut text = format!("Done: {} is {}.\n", progress.action_key, progress.state);
    if let Some(id) = &progress.provider_ref {
        text += &format!("Provider's id: {}\n", visible(id));
    }
    if let Some(tally) = &progress.approvals {
        text += &format!("Approved by: {}\n", visible(&tally.by.join(", ")));
    }
    if let Some(note) = &progress.note {
        text += &format!("Note: {}\n", visible(note));
    }
    if let Some(edit) = &progress.edited {
        text += &edited::report(proposed.value(), &edit.payload);
    }
    // A mail's detail holds nothing that the lines above do not.
    if !progress.detail.is_null() && !matches!(progress.adapter.as_deref(), Some("email" | "agentmail")) {
        text += &format!("Answer: {:#}\n", progress.detail);
    }
    // A read may be made afresh each time.
    if progress.class.as_str().starts_with("read.") {
        return text;
    }
    text + &format!(
        "Running this again changes nothing. To repeat it on purpose, add --key {}",
        shell_word(&progress.next_key())
    )
}
