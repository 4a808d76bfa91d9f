//! `approval login`: a one-time link to the web inbox.

use approval_channels::web::{LINK_LIFE, Logins};
use approval_core::{Actor, Code, Refusal, json};
use clap::Args;

use super::agent::unlock_protected;
use crate::{
    context::Context,
    reply::{Answer, Reply, say},
};

#[derive(Args)]
pub struct Login {
    /// The approver that it is for, such as bob [default: you]
    #[arg(value_parser = approver)]
    name: Option<Actor>,
    /// The inbox's address [default: where `approval serve` last served it]
    #[arg(long)]
    url: Option<String>,
    /// Make no link; end every session and void every link
    #[arg(long, conflicts_with_all = ["name", "url"])]
    revoke_all: bool,
}

impl Login {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let workspace = context.workspace()?;
        if self.revoke_all {
            Logins::new(unlock_protected(&workspace)?).end_all()?;
            return Ok(Reply::new("Everybody is logged out, and no link works any more.", json!({})));
        }
        let human = self.name.map_or_else(|| context.gesture(&workspace).map(|you| you.human().clone()), Ok)?;
        let logins = Logins::new(unlock_protected(&workspace)?);
        let Some(url) = self.url.or(logins.announced()?) else {
            let message = "no server has noted its address in this vault; start `approval serve`, or give --url";
            return Err(Refusal::new(Code::Usage, message));
        };
        let (link, seconds) = (logins.link(&url, &human)?, LINK_LIFE.as_secs());
        if !context.global.json {
            say(&format!("This logs {human} in once, within {} minutes:", seconds / 60));
        }
        Ok(Reply::new(&link, json!({"link": link, "approver": human, "seconds_left": seconds})))
    }
}

fn approver(name: &str) -> Result<Actor, approval_core::log::InvalidValue> {
    if name.contains(':') { name.parse() } else { format!("human:{name}").parse() }
}
