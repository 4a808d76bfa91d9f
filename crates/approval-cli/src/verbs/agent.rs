//! `approval agent`.

use approval_core::{Actor, Refusal, json};
use approval_server::agents;
use approval_workspace::{Unlocked, Workspace};
use clap::Subcommand;

use crate::{
    context::{Context, unlock},
    reply::{Answer, Reply},
};

#[derive(Subcommand)]
pub enum AgentVerb {
    /// Make a key with which an agent reaches `approval serve`. It is shown once
    Add {
        /// Such as mailer, which the log shows as agent:mailer
        #[arg(value_parser = agents::actor)]
        name: Actor,
        /// End the key that it has, and keep its requests
        #[arg(long)]
        replace: bool,
    },
    /// List the agents that have a key
    List,
    /// End an agent's key, and everything that it asked for which has not started
    Remove {
        /// Such as mailer
        #[arg(value_parser = agents::actor)]
        name: Actor,
    },
}

impl AgentVerb {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let workspace = context.workspace()?;
        match self {
            Self::Add { name, replace } => {
                let key = agents::add(&unlock_protected(&workspace)?, &name, replace)?;
                let key = key.expose();
                let text =
                    format!("Give {name} this, with APPROVAL_URL. It is not shown again.\nAPPROVAL_AGENT_KEY={key}");
                Ok(Reply::new(text, json!({"agent": name, "key": key})))
            }
            Self::List => {
                let agents = agents::list(&unlock_protected(&workspace)?.vault)?;
                let names: Vec<_> = agents.iter().map(Actor::as_str).collect();
                let text = if names.is_empty() { "No agent has a key.".into() } else { names.join("\n") };
                Ok(Reply::new(text, json!({"agents": agents})))
            }
            Self::Remove { name } => {
                let gesture = context.gesture(&workspace)?;
                let closed = agents::remove(&unlock_protected(&workspace)?, &gesture, &name)?;
                let text = format!("Removed {name}. Open actions that ended with it: {}.", closed.len());
                Ok(Reply::new(text, json!({"agent": name, "closed": closed})))
            }
        }
    }
}

/// It says that protection is missing before it asks for a passphrase.
pub fn unlock_protected(workspace: &Workspace) -> Result<Unlocked, Refusal> {
    workspace.public_key()?.ok_or_else(agents::not_protected)?;
    unlock(workspace)
}
