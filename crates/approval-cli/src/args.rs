//! The verbs, and the flags that they all take. Help, completions and man pages are made from these types.

use std::{path::PathBuf, time::Duration};

use approval_core::{
    Actor,
    log::{InvalidValue, parse_duration},
};
use clap::{Args, Command, CommandFactory, Parser, Subcommand};

use crate::{context::Context, reply::Answer, verbs::*};

/// A gate between an AI agent and the things it cannot take back
#[derive(Parser)]
#[command(name = "approval", version, after_help = "New here? Try `approval demo`, then `approval init`.")]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Who acts, such as human:alice or agent:mailer [default: $APPROVAL_HUMAN or $APPROVAL_AGENT]
    #[arg(long = "as", value_name = "IDENTITY", global = true)]
    pub actor: Option<Actor>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The workspace [default: the nearest folder upward that holds .approval]
    #[arg(long, value_name = "FOLDER", global = true)]
    pub dir: Option<PathBuf>,
    /// The log [default: .approval/log/events.jsonl]
    #[arg(long, value_name = "FILE", global = true)]
    pub log: Option<PathBuf>,
    /// The policy [default: APPROVAL.md]
    #[arg(long, value_name = "FILE", global = true)]
    pub policy: Option<PathBuf>,
    /// The vault [default: .approval/vault.enc]
    #[arg(long, value_name = "FILE", global = true)]
    pub vault: Option<PathBuf>,
}

macro_rules! verbs {
    ($($heading:literal: $($(#[$attribute:meta])* $name:ident($arguments:ty),)*)*) => {
        const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($name)),*])),*];

        // Only the verb that runs has its arguments built. A doc comment on them would replace the verb's own.
        #[derive(Subcommand)]
        #[command(defer = true)]
        pub enum Verb {
            $($($(#[$attribute])* $name($arguments),)*)*
        }

        impl Verb {
            pub fn run(self, context: &Context) -> Answer {
                match self {
                    $($(Self::$name(verb) => verb.run(context),)*)*
                }
            }
        }
    };
}

verbs! {
    "Setting up":
    /// See the whole story in a scratch folder
    Demo(demo::Demo),
    /// Start a workspace here
    Init(init::Init),
    /// Store and try the credentials of an adapter or a channel
    #[command(subcommand)]
    Setup(setup::Setup),
    /// Turn on signed decisions, so that only the passphrase approves
    Protect(protect::Protect),
    /// Hold the vault, carry out what is allowed, and serve the agents' API and your inbox
    Serve(serve::Serve),
    /// Print a one-time link to the web inbox
    Login(login::Login),
    /// Keep the roster of people who decide, and their passkeys
    #[command(subcommand)]
    Approver(approver::ApproverVerb),
    /// Make and end the keys with which agents reach the server
    #[command(subcommand)]
    Agent(agent::AgentVerb),
    /// Say what needs a human, and the next command
    Status(status::Status),
    /// Check the set-up
    Doctor(doctor::Doctor),

    "For agents":
    /// Propose an action, wait for the decision and have it carried out
    Do(act::Do),
    /// Run a command through the gate
    Run(run::Run),
    /// Wait until a request is decided
    Wait(wait::Wait),
    /// Take back your own request
    Withdraw(request::Withdraw),
    /// Report untrusted text that the agent has read
    #[command(subcommand)]
    Exposure(exposure::Exposure),
    /// Gate the tools of Claude Code, Codex, Gemini CLI or Copilot CLI
    #[command(subcommand)]
    Hook(hook::Hook),
    /// Offer the gate as an MCP server, or put it in front of another
    #[command(subcommand)]
    Mcp(mcp::Mcp),

    "For approvers":
    /// Read and decide pending requests, one by one
    Inbox(inbox::Inbox),
    /// List pending requests
    Queue(show::Queue),
    /// Print one request
    Show(show::Show),
    /// Search what was done, and who decided it
    History(history::History),
    /// Allow a request
    Grant(decide::Grant),
    /// Refuse a request
    Reject(decide::Reject),
    /// Let more actions like one go ahead unasked, for a time
    Allow(allow::Allow),
    /// Take back a grant or a standing approval, or stop further tries
    Revoke(decide::Revoke),
    /// Approve a failed action's exact content again
    Retry(decide::Retry),
    /// Settle an execution whose outcome is missing or unknown
    #[command(subcommand)]
    Execution(execution::Execution),
    /// Review supervised actions afterwards
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Write the pending requests to .approval/QUEUE.md
    Render(render::Render),

    "With task files":
    /// Declare the actions of a task file
    Register(request::Register),
    /// Ask for a declared action
    Request(request::Request),
    /// Execute a declared action with an adapter
    Adapter(adapter::Adapter),
    /// Say whether an action's grant can still be spent
    Token(request::Token),
    /// Record that a request has run out of time
    Expire(request::Expire),
    /// Hash or make a payload, or prune old ones
    #[command(subcommand)]
    Payload(payload::PayloadVerb),

    "Upkeep":
    /// Change, attest, try out or compare the policy
    #[command(subcommand)]
    Policy(policy::PolicyVerb),
    /// Change the stored credentials
    #[command(subcommand)]
    Vault(vault::VaultVerb),
    /// Verify, read or repair the log
    #[command(subcommand)]
    Log(log::Log),
    /// Write the workspace into one archive, while it is in use
    Backup(backup::Backup),
    /// Make a workspace here from a backup, and void what it still allowed
    Restore(backup::Restore),
    /// Compare what a provider says it sent with the log
    Coverage(coverage::Coverage),
    /// Rebuild the index from the log
    Reindex(log::Reindex),
    /// Print a completion script for a shell
    Completions(manual::Completions),
    /// Write the man pages
    Man(manual::Man),
}

/// The command with its verbs listed under headings. clap has one list, so each group is drawn as a command of its own.
pub fn with_grouped_help() -> Command {
    let command = Cli::command();
    let group = |&(heading, names): &(&'static str, &[&str])| {
        let verbs = names.iter().filter_map(|name| command.find_subcommand(name.to_lowercase()).cloned());
        let group = Command::new("").subcommands(verbs).subcommand_help_heading(heading).help_template("{all-args}");
        group.disable_help_flag(true).disable_help_subcommand(true).render_help().ansi().to_string()
    };
    let groups = GROUPS.iter().map(group).collect::<Vec<_>>().join("\n");
    let template =
        format!("{{about}}\n\n{{usage-heading}} approval [OPTIONS] <COMMAND>\n\n{groups}\n{{all-args}}{{after-help}}");
    command.mut_subcommands(|verb| verb.hide(true)).help_template(template)
}

/// The convention's durations, and zero for not waiting at all.
pub fn wait_time(text: &str) -> Result<Duration, InvalidValue> {
    if matches!(text, "0" | "0s" | "0ms") { Ok(Duration::ZERO) } else { parse_duration(text) }
}
