//! `approval login`: a one-time link to the web inbox.

use approval_channels::web::{LINK_LIFE, Logins};
use approval_core::{Actor, Code, Gate, Refusal, json, people::RosterChange, visible};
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
    /// Make no link; end this one person's sessions and void their links
    #[arg(long, requires = "name", conflicts_with_all = ["url", "revoke_all"])]
    revoke: bool,
}

impl Login {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let workspace = context.workspace()?;
        if self.revoke_all {
            Logins::new(unlock_protected(&workspace)?).end_all()?;
            return Ok(Reply::new("Everybody is logged out, and no link works any more.", json!({})));
        }
        let human = self.name.clone().map_or_else(|| context.gesture(&workspace).map(|you| you.human().clone()), Ok)?;
        let unlocked = unlock_protected(&workspace)?;
        let (gate, logins) = (unlocked.gate.clone(), Logins::new(unlocked));
        let roster = gate.roster()?;
        let warning = match roster.check(&human) {
            Err(removed) if roster.has_removed(human.id()) && !self.revoke => return Err(removed),
            Err(outside) => Some(format!("{}. A login of theirs reads, and decides nothing.", outside.message)),
            Ok(()) => (self.name.is_some() && !is_known(&gate, &human)?).then(|| {
                format!("{human} is unknown: neither the roster nor the policy has that name. Check its spelling.")
            }),
        };
        warning.iter().for_each(|warning| say(&format!("Warning: {}", visible(warning))));
        if self.revoke {
            gate.change_roster(&context.gesture(&workspace)?, &human, &RosterChange::LoggedOut)?;
            let text = format!("{} is logged out, and no link of theirs works any more.", visible(human.id()));
            return Ok(Reply::new(text, json!({"approver": human, "warning": warning})));
        }
        let Some(url) = self.url.or(logins.announced()?) else {
            let message = "no server has noted its address in this vault; start `approval serve`, or give --url";
            return Err(Refusal::new(Code::Usage, message));
        };
        let (link, seconds) = (logins.link(&url, &human)?, LINK_LIFE.as_secs());
        if !context.global.json {
            say(&format!("This logs {human} in once, within {} minutes:", seconds / 60));
        }
        Ok(Reply::new(&link, json!({"link": link, "approver": human, "seconds_left": seconds, "warning": warning})))
    }
}

/// Whether the roster or the policy has the name, or it is the one that attested the policy.
pub fn is_known(gate: &Gate, human: &Actor) -> Result<bool, Refusal> {
    let standing = gate.standing()?;
    let attestation = standing.attestation_seq.map(|seq| gate.records(seq - 1, 1)).transpose()?;
    Ok(gate.roster()?.people.get(human.id()).is_some_and(|person| person.added_by.is_some() || person.is_removed)
        || standing.last_attested.is_some_and(|policy| policy.names_approver(human.id()))
        || attestation.iter().flatten().any(|record| record.actor() == human))
}

pub fn approver(name: &str) -> Result<Actor, approval_core::log::InvalidValue> {
    if name.contains(':') { name.parse() } else { format!("human:{name}").parse() }
}
