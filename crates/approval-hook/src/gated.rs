//! Taking a call through the gate: propose, wait, and record the start that the host then makes.

use std::{
    fs::File,
    io::Read,
    path::Path,
    time::{Duration, Instant},
};

use approval_core::{Code, Digest, Payload, Proposal, Refusal, State, WithdrawReason, json, shell_word};
use approval_workspace::{Gateway, Progress};

use crate::{Call, Findings, Proposed, Reply, dialect::Kind};

const ADAPTER: &str = "hook";
/// A retry of a command may describe itself in other words, or have another time limit.
const MAY_DIFFER: [&str; 4] = ["description", "timeout", "initial_wait", "shellId"];
const MAX_HASHED_BYTES: u64 = 64 << 20;

/// The reply to a call that [`Route::Deny`](crate::Route::Deny) stops.
pub fn denial(class: &str, findings: &Findings) -> Reply {
    let reasons = findings.classes.get(class).map(|reasons| reasons.join("; ")).unwrap_or_default();
    Reply::Deny(format!(
        "approval: only a human may do this ({class}: {reasons}). Ask the user to do it; do not work around it."
    ))
}

/// Proposes `actions`, waits up to `wait` for those that need a human, and starts them once all may.
///
/// A request that is still open stays so, and its grant then covers one identical call.
pub async fn ask(
    gateway: &dyn Gateway,
    call: &Call,
    findings: &Findings,
    actions: &[Proposed],
    wait: Duration,
) -> Result<Reply, Refusal> {
    let (began, payload) = (Instant::now(), payload(call, findings)?);
    let mut lost = None;
    loop {
        let mut filed = Vec::new();
        for action in actions {
            match gateway.propose(ADAPTER, proposal(action, &payload)).await {
                Ok(progress) => filed.push(progress),
                Err(refusal) => return Err(withdraw_all(gateway, &filed, refusal).await),
            }
        }
        for progress in &mut filed {
            if progress.state == State::Requested {
                *progress = gateway.wait(&progress.action_key, wait.saturating_sub(began.elapsed())).await?;
            }
            if let Some(reason) = objection(progress, findings) {
                return Ok(Reply::Deny(format!("approval: {reason}")));
            }
        }
        if self::payload(call, findings)?.hash() != payload.hash() {
            return Ok(Reply::Deny(
                "approval: a file that this call runs changed while it waited; run it again to ask again".into(),
            ));
        }
        let places: Vec<_> = filed.iter().map(|progress| (progress.action_key.clone(), progress.seq)).collect();
        match start(gateway, &filed, &payload).await {
            // An identical call took the key, or the start was drawn for a human: see where it stands now.
            Err(refusal)
                if matches!(refusal.code, Code::AlreadyExecuted | Code::TokenRequired)
                    && lost.as_ref() != Some(&places) =>
            {
                lost = Some(places);
            }
            started => return started,
        }
    }
}

/// A rule forbids one part of the call, so no human should be left deciding another.
async fn withdraw_all(gateway: &dyn Gateway, filed: &[Progress], refusal: Refusal) -> Refusal {
    for progress in filed.iter().filter(|it| it.state == State::Requested && refusal.code == Code::ClassHumanOnly) {
        let _ = gateway.withdraw(&progress.action_key, WithdrawReason::Cancelled, "a rule forbids this call").await;
    }
    refusal
}

/// What a grant binds.
fn payload(call: &Call, findings: &Findings) -> Result<Payload, Refusal> {
    let mut input = call.input.clone();
    input.retain(|member, _| !matches!(Kind::of(call), Kind::Shell) || !MAY_DIFFER.contains(&member.as_str()));
    let mut payload = json!({ "host": call.host.name(), "tool": call.tool, "input": input, "cwd": call.cwd, "classes": findings.classes });
    if !findings.undescribed.is_empty() {
        payload["undescribed"] = json!(findings.undescribed);
    }
    for (path, hash) in findings.scripts.iter().filter_map(|path| Some((path, hash_of(Path::new(path))?))) {
        payload["files"][path] = json!(hash);
    }
    Payload::new(&payload)
}

fn hash_of(path: &Path) -> Option<Digest> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_HASHED_BYTES)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_HASHED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(Digest::of(bytes))
}

/// It has no summary, since the log keeps one for ever, and any part of a call may be a secret.
fn proposal(action: &Proposed, payload: &Payload) -> Proposal {
    let mut proposal = Proposal::new(payload.clone());
    proposal.class = Some(action.class.clone());
    proposal.ask_human = action.insists;
    proposal.repeatable = true;
    proposal
}

fn objection(progress: &Progress, findings: &Findings) -> Option<String> {
    if progress.edited.is_some() {
        return Some(
            "a human edited this call, and the host can only run the original; ask them what they want".into(),
        );
    }
    match progress.state {
        // Where an identical call has spent it, the start fails and this one is proposed anew.
        State::Registered | State::Granted | State::Delegated => None,
        State::Requested => {
            let (class, id) = (&progress.class, shell_word(progress.action_key.as_str()));
            let reasons = findings.classes.get(class.as_str()).map(|reasons| reasons.join("; ")).unwrap_or_default();
            let inbox = progress
                .approvals
                .as_ref()
                .map_or("`approval inbox`".into(), |tally| format!("the web inbox (approvals: {tally})"));
            Some(format!(
                "this needs a human ({class}: {reasons}), and request {id} is not yet decided. Tell the user, who can decide it \
                 in {inbox}. Once it is granted, repeat exactly the same call."
            ))
        }
        _ => Some(progress.verdict().err().map_or("it has already run".into(), |refusal| refusal.message)),
    }
}

/// What the policy allows starts first, so that a full budget does not waste a grant.
async fn start(gateway: &dyn Gateway, filed: &[Progress], payload: &Payload) -> Result<Reply, Refusal> {
    let (granted, allowed): (Vec<_>, Vec<_>) = filed.iter().partition(|progress| progress.state == State::Granted);
    for progress in allowed.iter().chain(&granted) {
        gateway.start(ADAPTER, &progress.action_key, payload.clone()).await?;
    }
    Ok(granted.first().map_or(Reply::NoOpinion, |grant| {
        Reply::Granted(format!("approval: a human granted request {}", grant.action_key))
    }))
}
