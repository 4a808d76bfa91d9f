//! `approval run`.

use std::ffi::OsString;

use approval_adapters::Subprocess;
use approval_core::{
    Attempt, Class, Code, Digest, Executed, NotExecuted, Payload, Refusal, State, Token, json, policy::Policy,
};
use approval_workspace::{Ran, run_here};
use clap::Args;

use super::act::{Asking, UNNAMED_AGENT, announce, progress_reply};
use crate::{
    context::{Context, Credentials},
    process::{block_on, keep_secrets_private},
    reply::{Answer, Reply},
};

#[derive(Args)]
#[command(after_help = "The command's output and exit status are passed on. The gate's own result goes to stderr.")]
pub struct Run {
    /// A declared action. Leave it out and give --class to declare, ask and run in one step
    #[arg(value_name = "KEY", required_unless_present = "class", conflicts_with_all = ["class", "asking"])]
    action: Option<String>,
    /// The token of KEY's grant
    #[arg(long, conflicts_with = "class")]
    token: Option<String>,
    /// Refuse unless the command and folder have this hash
    #[arg(long, value_name = "HASH")]
    payload_hash: Option<Digest>,
    /// The kind of side effect, such as ops.deploy
    #[arg(long)]
    class: Option<Class>,
    #[command(flatten)]
    asking: Asking,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, context: &Context) -> Answer {
        // The child is this user's too, and could otherwise read here what is kept out of its environment.
        keep_secrets_private();
        let payload = command_payload(&self.command, context)?;
        if let Some(stated) = self.payload_hash.filter(|&stated| stated != payload.hash()) {
            let message = format!(
                "this command's payload has the hash {}, not {stated}; see `approval payload run`",
                payload.hash()
            );
            return Err(Refusal::new(Code::PayloadMismatch, message));
        }
        if let Some(typed) = &self.action {
            let workspace = context.agents_workspace()?;
            let attempt = Attempt::new(context.agent()?, workspace.gate.resolve_key(typed)?);
            let attempt = attempt.with_token(self.token.map(Token::new)).with_payload(payload);
            let adapter = subprocess(workspace.verified_policy()?.as_deref());
            return block_on(async { ended(workspace.gate.execute(attempt, &adapter, &()).await) });
        }
        let (mut proposal, wait) = self.asking.proposal(payload.clone(), self.class);
        proposal.repeatable = true;
        let gateway = context.gateway(UNNAMED_AGENT, Credentials::Never)?;
        block_on(async {
            let adapter = subprocess(Some(&*gateway.policy().await?));
            match run_here(&*gateway, &adapter, proposal, wait, &announce(context)).await? {
                Ran::Here(result) => ended(result),
                Ran::Not(progress) => {
                    let reply = progress_reply(context, &payload, &progress).on_stderr();
                    Ok(match progress.exit_code.filter(|_| progress.state == State::Failed) {
                        Some(code) => reply.status(exit_status(code)),
                        None => reply,
                    })
                }
            }
        })
    }
}

pub fn command_payload(command: &[OsString], context: &Context) -> Result<Payload, Refusal> {
    Payload::new(
        &Subprocess::payload(command, &context.cwd).map_err(|failure| Refusal::new(Code::Usage, failure.message))?,
    )
}

/// This process's environment without anything that the gate keeps secret.
pub fn child_environment(policy: Option<&Policy>) -> Vec<(OsString, OsString)> {
    let named = policy.map(|policy| {
        [policy.passphrase_env(), policy.telegram_token_env(), policy.telegram_chat_id_env()]
            .into_iter()
            .chain(policy.sampling_secret_env())
    });
    Subprocess::without_secrets(std::env::vars_os(), &named.into_iter().flatten().collect::<Vec<_>>())
}

fn subprocess(policy: Option<&Policy>) -> Subprocess {
    Subprocess::new(child_environment(policy))
}

/// A command that ran speaks for itself, so there is no text.
fn ended(result: Result<Executed, NotExecuted>) -> Answer {
    let reply = match result {
        Ok(executed) => Reply::new("", json!(executed)),
        Err(not) => match not.exit_code() {
            Some(code) => Reply::new("", json!(not)).status(exit_status(code)),
            None if not.acted() => Reply::from(not.refusal().clone()).with(json!(not)),
            None => return Err(not.into()),
        },
    };
    Ok(reply.on_stderr())
}

fn exit_status(code: i32) -> u8 {
    u8::try_from(code).ok().filter(|&status| status != 0).unwrap_or(1)
}
