//! `approval approver`.

use approval_channels::web::{DEFAULT_PORT, ENROLMENT_LIFE, Logins};
use approval_core::{
    Actor, Code, Gate, Refusal, json,
    people::{Person, Roster, RosterChange},
    policy::Policy,
    visible,
};
use clap::Subcommand;

use super::{login::approver, show::time_text};
use crate::{
    context::{Context, Owner},
    reply::{Answer, Reply, say},
};

#[derive(Subcommand)]
pub enum ApproverVerb {
    /// Put a person on the roster, and print a link that enrols one passkey. Run it again for another key
    Add {
        /// Such as ana, which the log shows as human:ana
        #[arg(value_parser = approver)]
        name: Actor,
        /// The inbox's address [default: where `approval serve` last served it]
        #[arg(long)]
        url: Option<String>,
    },
    /// List the roster, with each passkey and who invited it
    List,
    /// End a person's logins, links, passkeys, votes and standing approvals, and let them decide no more
    Remove {
        /// Such as ana
        #[arg(value_parser = approver)]
        name: Actor,
        /// End only this passkey, by the id that `list` shows, and the person's logins
        #[arg(long, value_name = "ID")]
        key: Option<String>,
    },
}

impl ApproverVerb {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let workspace = context.workspace()?;
        match self {
            Self::Add { name, url } => add(&context.owner(&workspace)?, &name, url),
            Self::List => Ok(list(&workspace.gate.roster()?, workspace.gate.standing()?.last_attested.as_deref())),
            Self::Remove { name, key: None } => remove(&context.owner(&workspace)?, &name),
            Self::Remove { name, key: Some(id) } => remove_key(&context.owner(&workspace)?, &name, &id),
        }
    }
}

fn add(Owner { gate, gesture, unlocked }: &Owner, name: &Actor, url: Option<String>) -> Answer {
    if name.id().contains(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit() && !"-_".contains(c)) {
        let message = format!("a policy could not list {:?}; use the letters a to z, digits, - and _", name.id());
        return Err(Refusal::new(Code::Usage, message));
    }
    let (before, policy) = (gate.roster()?, gate.standing()?.last_attested);
    let port = policy.as_ref().and_then(|policy| policy.web_port()).unwrap_or(DEFAULT_PORT);
    let link = |logins: Logins| {
        let url = url.or(logins.announced()?).unwrap_or_else(|| format!("http://localhost:{port}"));
        logins.enrolment_link(&url, name)
    };
    // First, so that a mistyped address adds nobody.
    let link = unlocked.clone().map(Logins::new).map(link).transpose()?;
    gate.change_roster(gesture, name, &RosterChange::Added)?;
    let listed = policy.iter().flat_map(|policy| policy.approvers()).map(|it| it.id.as_str());
    let (after, mut left_out) = (gate.roster()?, listed.chain([gesture.human().id()]).collect::<Vec<_>>());
    left_out.retain(|other| before.admits(other) && !after.admits(other));
    left_out.sort_unstable();
    left_out.dedup();
    if !left_out.is_empty() {
        say(&visible(&format!(
            "From now on only the roster decides. These are not on it yet: {}.",
            left_out.join(", ")
        )));
    }
    let hours = ENROLMENT_LIFE.as_secs() / 3600;
    let text = match &link {
        Some(link) => format!(
            "Send {} this link. It enrols one passkey within {hours} hours, while `approval serve` runs:\n{link}",
            name.id()
        ),
        None => format!("{} is on the roster. For a passkey, run `approval protect`, and then this again.", name.id()),
    };
    Ok(Reply::new(text, json!({"approver": name, "link": link})))
}

pub fn list(roster: &Roster, policy: Option<&Policy>) -> Reply {
    let (mut lines, mut listed) = (Vec::new(), Vec::new());
    for (name, Person { added_by, keys, .. }) in roster.people.iter().filter(|(_, it)| it.added_by.is_some()) {
        let account = policy.and_then(|policy| policy.approvers().iter().find(|it| it.id == *name)?.telegram_id);
        lines.push(name.clone());
        lines.extend(keys.iter().map(|key| {
            let (id, host, time) = (key.passkey.short_id(), &key.passkey.host, time_text(key.ts));
            format!("  passkey {id} for {host}, enrolled {time} (record {}) from a link by {}", key.seq, key.invited_by)
        }));
        lines.extend(keys.is_empty().then(|| "  no passkey yet".into()));
        lines.extend(account.map(|account| format!("  Telegram account {account}")));
        let keys = keys.iter().map(|key| {
            json!({"id": key.passkey.short_id(), "host": key.passkey.host, "ts": key.ts, "seq": key.seq, "invited_by": key.invited_by})
        });
        listed.push(json!({"name": name, "added_by": added_by, "keys": keys.collect::<Vec<_>>(), "telegram": account}));
    }
    let removed: Vec<_> = roster.people.keys().filter(|name| roster.has_removed(name)).cloned().collect();
    lines.extend(
        listed
            .is_empty()
            .then(|| "The roster is empty, so any name decides. `approval approver add NAME` starts it.".into()),
    );
    lines.extend((!removed.is_empty()).then(|| format!("Removed: {}", removed.join(", "))));
    let lines: Vec<_> = lines.iter().map(|line| visible(line)).collect();
    Reply::new(lines.join("\n"), json!({"approvers": listed, "removed": removed}))
}

fn remove(Owner { gate, gesture, .. }: &Owner, name: &Actor) -> Answer {
    let (before, id) = (gate.roster()?, name.id());
    // A typo must not read as a removal. With no roster, any name may have been deciding.
    if !before.admits(id) && !before.has_removed(id) {
        let message = format!("{name} is not on the roster, and so decides nothing; see `approval approver list`");
        return Err(Refusal::new(Code::ActorNotApprover, message));
    }
    let is_known = super::login::is_known(gate, name)?;
    let ended = gate.change_roster(gesture, name, &RosterChange::Removed)?;
    let mut text = format!(
        "Removed {}, whose logins, passkeys and votes count no more. Standing approvals that ended: {}.",
        visible(id),
        ended.len()
    );
    if !is_known {
        text += "\nNeither the roster nor the policy had that name, so check its spelling.";
    }
    if before.is_in_use() && !gate.roster()?.is_in_use() {
        text += "\nThe roster is now empty, so any name that was not removed decides again.";
    }
    Ok(Reply::new(text + &shortages(gate)?, json!({"approver": name, "closed": ended})))
}

fn remove_key(Owner { gate, gesture, .. }: &Owner, name: &Actor, id: &str) -> Answer {
    let key = gate.roster()?.keys_of(name.id()).find(|key| key.short_id() == id).cloned();
    let unknown = || Refusal::new(Code::Usage, format!("{name} has no passkey {id:?}; see `approval approver list`"));
    gate.change_roster(gesture, name, &RosterChange::KeyRemoved(key.ok_or_else(unknown)?))?;
    let text = format!("The passkey {id} no longer counts, and {} is logged out.", visible(name.id()));
    Ok(Reply::new(text + &shortages(gate)?, json!({"approver": name, "key": id})))
}

fn shortages(gate: &Gate) -> Result<String, Refusal> {
    let (policy, roster) = (gate.standing()?.last_attested, gate.roster()?);
    Ok(policy
        .iter()
        .flat_map(|policy| policy.short_of_people(&roster))
        .map(|why| format!("\nWarning: {why}"))
        .collect())
}
