//! Agents' keys. The vault holds their hashes, so only the passphrase makes one.

use approval_core::{
    ActionKey, Actor, Code, Decision, Digest, Gate, OwnerGesture, Refusal, Secret, State, WithdrawReason,
};
use approval_workspace::{PinnedVault, Unlocked};
use subtle::ConstantTimeEq;

const ENTRY_PREFIX: &str = "approval.agent.";
/// Lets a secret scanner know a key when it sees one.
const KEY_PREFIX: &str = "apk_";
const KEY_BYTES: usize = 32;

/// The identity of the agent that a person calls `bot` or `agent:bot`.
pub fn actor(name: &str) -> Result<Actor, Refusal> {
    let id = name.strip_prefix("agent:").unwrap_or(name);
    let is_plain = id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let invalid = || format!("{name:?} is not an agent's name; use 1 to 64 letters, digits, dots, - and _");
    format!("agent:{id}").parse().ok().filter(|_| is_plain).ok_or_else(|| Refusal::new(Code::Usage, invalid()))
}

/// Makes a key for `agent`. Unless `replace` is set, it must have none yet.
pub fn add(unlocked: &Unlocked, agent: &Actor, replace: bool) -> Result<Secret, Refusal> {
    require_protection(unlocked)?;
    if agent.id() == approval_workspace::EXECUTOR_NAME {
        return Err(Refusal::new(Code::Usage, format!("{agent} is the server's own name; choose another")));
    }
    let mut random = [0; KEY_BYTES];
    getrandom::fill(&mut random).map_err(|error| Refusal::new(Code::Internal, format!("no random bytes: {error}")))?;
    let (key, entry) = (Secret::new(format!("{KEY_PREFIX}{}", hex::encode(random))), entry(agent));
    let stored = unlocked.vault.update(|entries| match entries.get(&entry) {
        Some(_) if !replace => Ok(false),
        _ => entries.set(&entry, &Digest::of(key.expose()).to_string()).map(|()| true),
    })?;
    let taken = || format!("{agent} has a key already; add --replace to make a new one and end the old");
    stored.then_some(key).ok_or_else(|| Refusal::new(Code::Usage, taken()))
}

pub fn list(vault: &PinnedVault) -> Result<Vec<Actor>, Refusal> {
    vault.read(|entries| entries.iter().filter_map(|(entry, _)| owner_of(entry)).collect())
}

/// Ends the key of `agent`, then everything of its own that has not started, and returns those actions.
pub fn remove(unlocked: &Unlocked, gesture: &OwnerGesture, agent: &Actor) -> Result<Vec<ActionKey>, Refusal> {
    let had_key = unlocked.vault.update(|entries| Ok(entries.remove(&entry(agent))))?;
    let unfinished = |refusal: Refusal| {
        let message =
            format!("{agent} has no key now, but what it asked for is still open: {refusal}; then run this again");
        Refusal::new(refusal.code, message)
    };
    let closed = close_actions(&unlocked.gate, gesture, agent).map_err(unfinished)?;
    if !had_key && closed.is_empty() {
        return Err(Refusal::new(Code::AgentKeyInvalid, format!("{agent} has no key; see `approval agent list`")));
    }
    Ok(closed)
}

fn close_actions(gate: &Gate, gesture: &OwnerGesture, agent: &Actor) -> Result<Vec<ActionKey>, Refusal> {
    let mut closed = Vec::new();
    let open = gate.open_actions()?.into_iter().filter(|action| action.agent() == agent || action.requester == *agent);
    // Another agent could later be given the same name.
    let standing = gate
        .standing_approvals()?
        .into_iter()
        .filter(|it| it.scope.as_ref().is_some_and(|scope| scope.agent() == agent));
    for mut action in standing.map(|it| it.action).chain(open) {
        let decision = Decision::on(action.key.clone()).with_note("the key of its requester was removed").as_upkeep();
        loop {
            let result = match action.state {
                State::Requested => gate.reject(gesture, &decision),
                State::Granted => gate.revoke(gesture, &decision),
                State::Started if action.is_between_tries() => gate.revoke(gesture, &decision),
                State::Queued => gate.withdraw(agent, &action.key, WithdrawReason::Cancelled),
                _ => break,
            };
            let Err(refusal) = result else {
                closed.push(action.key);
                break;
            };
            // It may have been granted, started or expired meanwhile.
            let now = gate.action(&action.key)?;
            if now.state == action.state {
                return Err(refusal);
            }
            action = now;
        }
    }
    Ok(closed)
}

/// The agent whose key this is. It reads the vault, so a removal counts at once.
pub(crate) fn identify(vault: &PinnedVault, key: &Secret) -> Result<Actor, Refusal> {
    let unknown = || {
        let message = "the agent key is missing, unknown or removed; a human makes one with `approval agent add NAME`";
        Refusal::new(Code::AgentKeyInvalid, message)
    };
    if key.expose().strip_prefix(KEY_PREFIX).is_none_or(|hex| hex.len() != 2 * KEY_BYTES) {
        return Err(unknown());
    }
    let hash = Digest::of(key.expose()).to_string();
    let found = vault.read(|entries| {
        let agents = entries.iter().filter(|(entry, _)| entry.starts_with(ENTRY_PREFIX));
        let matching: Vec<_> = agents.filter(|(_, stored)| stored.as_bytes().ct_eq(hash.as_bytes()).into()).collect();
        owner_of(matching.first()?.0)
    });
    found?.ok_or_else(unknown)
}

pub(crate) fn require_protection(unlocked: &Unlocked) -> Result<(), Refusal> {
    unlocked.owner_key.as_ref().map(drop).ok_or_else(not_protected)
}

pub fn not_protected() -> Refusal {
    let message = "this workspace is not protected, so an agent could approve itself; run `approval protect` first";
    Refusal::new(Code::NotProtected, message)
}

fn entry(agent: &Actor) -> String {
    format!("{ENTRY_PREFIX}{}", agent.id())
}

fn owner_of(entry: &str) -> Option<Actor> {
    actor(entry.strip_prefix(ENTRY_PREFIX)?).ok()
}
