//! `approval setup`.

mod adapter;
mod answers;
mod email;
mod entry;
mod http;
mod mcp;
mod notices;
mod providers;

use clap::Subcommand;

pub use self::adapter::first_mail;

use super::channel;
use crate::{context::Context, reply::Answer};

#[derive(Subcommand)]
pub enum Setup {
    /// Ask for an adapter's credentials, try them without sending anything, and store them
    #[command(after_help = "Without a terminal, it reads a JSON object of names and values from stdin.")]
    Adapter {
        /// Such as email, agentmail, or one that the policy declares
        name: String,
    },
    /// Draft the entry for an HTTP API, store its credential, and put it behind the wall
    Http(http::Http),
    /// List an MCP server's tools, map them to classes, and put the server behind the wall
    Mcp(mcp::Mcp),
    /// Have requests reach a chat, a webhook or a mailbox. The web inbox needs no set-up
    #[command(subcommand)]
    Channel(Channel),
}

#[derive(Subcommand)]
pub enum Channel {
    /// Requests with Approve and Reject buttons, from a bot of your own
    Telegram,
    /// Notices to Slack, to ntfy, or as a signed webhook
    Webhook(notices::Webhook),
    /// Notices by mail, through the email adapter's relay
    Email(notices::Email),
}

impl Setup {
    pub fn run(self, context: &Context) -> Answer {
        match self {
            Self::Adapter { name } => adapter::run(context, &name),
            Self::Http(http) => http.run(context),
            Self::Mcp(mcp) => mcp.run(context),
            Self::Channel(Channel::Telegram) => channel::telegram(context),
            Self::Channel(Channel::Webhook(webhook)) => webhook.run(context),
            Self::Channel(Channel::Email(email)) => email.run(context),
        }
    }
}
