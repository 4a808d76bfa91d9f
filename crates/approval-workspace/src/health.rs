//! What is wrong with a workspace or waits for a human, and the command that sees to it.

use std::{io::ErrorKind, os::unix::fs::FileExt, time::Duration};

use approval_core::{
    Action, ActionKey, BudgetVerdict, Code, Gate, Refusal, Sampling, Standing, State, Waiting,
    log::{Event, Record},
    policy::McpServer,
    shell_word,
};
use serde::Serialize;

use crate::{Unlocked, Workspace};

/// A disk with less room than this counts as full.
const ROOM: usize = 64 << 10;

pub struct Health {
    pub standing: Standing,
    pub budgets: Vec<BudgetVerdict>,
    /// How many are in force.
    pub standing_approvals: usize,
    /// How many requests wait for a decision.
    pub pending: usize,
    /// The actions that an executor is at work on.
    pub running: Vec<ActionKey>,
    pub needs: Vec<Need>,
    /// Settings that have no effect.
    pub notes: Vec<String>,
}

impl Health {
    /// Requests may wait all the same.
    pub fn is_healthy(&self) -> bool {
        !self.needs.iter().any(|need| need.wrong)
    }
}

impl Workspace {
    /// A refusal means that the gate is stopped, and [`Need::stopped`] says what to do about it.
    pub fn health(&self) -> Result<Health, Refusal> {
        let (standing, Waiting { requests, others: open }) = (self.gate.standing()?, self.gate.waiting()?);
        let pending = requests.len();
        let (needs, notes) = (needs(self, &standing, &open, pending)?, notes(self, &standing)?);
        let running = open.iter().filter(|action| self.gate.is_running(action)).map(|it| it.key.clone()).collect();
        let standing_approvals = self.gate.standing_approvals()?.len();
        Ok(Health { standing, budgets: self.gate.budgets()?, standing_approvals, pending, running, needs, notes })
    }

    /// Why every proposal would be refused although the log can be read, if it would. It reads no action.
    pub fn stoppage(&self) -> Result<Option<Refusal>, Refusal> {
        Ok(stoppages(self, &self.gate.standing()?).into_iter().next().map(|(refusal, _)| refusal))
    }

    /// How many requests wait for a decision, and how long the oldest has.
    pub fn backlog(&self) -> Result<(usize, Duration), Refusal> {
        let (requests, now) = (self.gate.waiting()?.requests, self.gate.standing()?.now);
        Ok((requests.len(), requests.first().map(|&(_, asked)| now.since(asked)).unwrap_or_default()))
    }
}

/// Something that a human should do.
#[derive(Debug, Serialize)]
pub struct Need {
    pub code: String,
    pub message: String,
    pub command: String,
    /// False for the ordinary work of deciding, reviewing and retrying.
    pub wrong: bool,
    /// The action on whose card it is seen to.
    #[serde(skip)]
    pub action: Option<Action>,
}

impl Need {
    pub fn stopped(stopped: &Refusal) -> Self {
        let command = match stopped.code {
            Code::LogTornTail => "approval log repair",
            Code::LogRolledBack => "approval log repair --accept-head",
            Code::WorkspaceCopy => "approval log repair --accept-copy",
            Code::StoreUnreachable => "see to the database or to APPROVAL_STORE, then: approval status",
            _ => "approval log verify",
        };
        Self::wrong(stopped.code, &stopped.message, command)
    }

    /// What is amiss with one action, if anything.
    pub fn of(gate: &Gate, action: &Action) -> Result<Option<Self>, Refusal> {
        let (key, word) = (&action.key, shell_word(action.key.as_str()));
        if let Some(suspended) = action.refuse_if_suspended().err().filter(|_| action.state.is_live()) {
            return Ok(Some(Self::wrong(suspended.code, suspended.message, format!("approval show {word}"))));
        }
        let cause = gate.cause(action)?;
        let said = cause.as_ref().zip(action.cause_code());
        let why = said.map(|(cause, code)| format!(" ({code}: {})", cause.message)).unwrap_or_default();
        let need = match (action.state, cause) {
            (State::Started, _) if !gate.is_running(action) => {
                let doubt =
                    if gate.is_abandoned(action) { "its process has ended, so" } else { "if it is not still running," };
                Self::wrong(
                    Code::Pending,
                    format!("{key} started and has no outcome; {doubt} find out what happened"),
                    format!("approval execution resolve {word} --outcome completed|failed --note TEXT"),
                )
            }
            (State::Queued | State::Granted | State::Started, Some(cause)) if !action.is_stopped() => {
                let message = format!("{key} is allowed, and held up{why}; a server or an open inbox keeps trying");
                Self::wrong(cause.code, message, "approval doctor --probe")
            }
            (State::Indeterminate, _) => Self::wrong(
                Code::ExecutionIndeterminate,
                format!("{key} may or may not have happened{why}; find out which"),
                format!("approval execution reconcile {word} --resolution executed|not-executed --note TEXT"),
            ),
            // Leaving it failed is a fair choice, so the gate is healthy all the same.
            _ if action.can_be_retried() => Self {
                wrong: false,
                ..Self::wrong(Code::AdapterFailed, format!("{key} failed{why}"), format!("approval retry {word}"))
            },
            (State::Expired, _) if action.records.last().is_some_and(expired_though_allowed) => Self {
                wrong: false,
                ..Self::wrong(
                    Code::Expired,
                    format!("{key} was allowed, and expired before it could be carried out{why}"),
                    "have its requester propose it again",
                )
            },
            _ => return Ok(None),
        };
        Ok(Some(Self { action: Some(action.clone()), ..need }))
    }

    fn wrong(code: Code, message: impl Into<String>, command: impl Into<String>) -> Self {
        Self { code: code.to_string(), message: message.into(), command: command.into(), wrong: true, action: None }
    }

    fn chore(code: &str, count: usize, what: &str, command: &str) -> Option<Self> {
        let (code, message) = (code.into(), format!("{what}: {count}"));
        (count > 0).then(|| Self { code, message, command: command.into(), wrong: false, action: None })
    }
}

fn expired_though_allowed(record: &Record) -> bool {
    matches!(record.event(), Event::Expired(expired) if expired.was_allowed == Some(true))
}

/// What stops a gate whose log can be read, each with the command that mends it.
fn stoppages(workspace: &Workspace, standing: &Standing) -> Vec<(Refusal, &'static str)> {
    // Attesting the policy instead would begin a second log, in which every spent key is free again.
    let files_hold_records = || workspace.paths.log.metadata().is_ok_and(|file| file.len() > 0);
    let policy = match (&standing.policy, &standing.unattested) {
        _ if workspace.database.is_some() && standing.head.is_none() && files_hold_records() => {
            let message = "the database is empty, and this workspace's records are still in its files";
            Some((Refusal::new(Code::PolicyNotAttested, message), "approval log import"))
        }
        _ if workspace.database.is_none() && standing.head.is_none() && workspace.pinned_key().is_some() => {
            let message = "this workspace is protected, and its log is empty. If it had records, set APPROVAL_STORE or put \
                           the log back, since a new log has every key unspent. Attest only if it never had any";
            Some((Refusal::new(Code::PolicyNotAttested, message), "approval policy attest"))
        }
        (Err(missing), _) if standing.head.is_none() && !workspace.paths.policy.exists() => {
            Some((missing.clone(), "approval init"))
        }
        (Err(invalid), Some(_)) => Some((invalid.clone(), "correct it, then: approval policy attest")),
        (_, unattested) => unattested.clone().map(|unattested| (unattested, "approval policy attest")),
    };
    let disk = lack_of_room(workspace).map(|full| (full, "make room for the log, then: approval status"));
    disk.into_iter().chain(policy).collect()
}

/// Writes a nameless file at the offset where the log ends, so that a quota and a limit on a file's size show too.
fn lack_of_room(workspace: &Workspace) -> Option<Refusal> {
    let log = Some(&workspace.paths.log).filter(|_| workspace.database.is_none())?;
    let (folder, end) = (log.parent()?, log.metadata().map_or(0, |file| file.len()));
    let error = tempfile::tempfile_in(folder).and_then(|probe| probe.write_all_at(&vec![0; ROOM], end)).err()?;
    // Somebody who may only read the workspace learns nothing of those who write it.
    let is_full = matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge | ErrorKind::ReadOnlyFilesystem
    );
    is_full.then(|| Refusal::new(Code::AppendFailed, format!("{} cannot grow: {error}", log.display())))
}

fn needs(workspace: &Workspace, standing: &Standing, open: &[Action], pending: usize) -> Result<Vec<Need>, Refusal> {
    if let Err(copy) = workspace.refuse_if_copy() {
        return Ok(vec![Need::stopped(&copy)]);
    }
    let stoppages = stoppages(workspace, standing).into_iter();
    let mut needs: Vec<_> = stoppages.map(|(why, command)| Need::wrong(why.code, why.message, command)).collect();
    if workspace.pinned_key().is_some() && !workspace.paths.vault.exists() {
        let message = format!("the vault {} is missing, so nobody can approve", workspace.paths.vault.display());
        needs.push(Need::wrong(Code::VaultRefused, message, "put it back, or start a new one: approval protect"));
    }
    for server in standing.last_attested.iter().flat_map(|policy| policy.mcp_servers()) {
        needs.extend(tool_needs(&workspace.gate, server)?);
    }
    if let Some(policy) = &standing.last_attested {
        let short = policy.short_of_people(&workspace.gate.roster()?).into_iter();
        needs.extend(short.map(|why| Need::wrong(Code::QuorumUnsatisfiable, why, "approval approver list")));
    }
    let forged = |seq: &u64, command: String| {
        Need::wrong(
            Code::SignatureInvalid,
            format!("record {seq} lacks a valid signature and counts for nothing; find out who wrote it"),
            command,
        )
    };
    // One that a later attestation has overtaken is history, which `log verify` tells.
    let latest_signed = standing.attestation_seq.unwrap_or_default();
    needs.extend(
        standing
            .inert_attestations
            .iter()
            .filter(|&&seq| seq > latest_signed)
            .map(|seq| forged(seq, "approval log verify".into())),
    );
    let ahead: u64 = workspace.gate.future_use()?.iter().map(|used| used.actions).sum();
    if ahead > 0 {
        let message = format!(
            "actions dated in the future that count against daily budgets: {ahead}; check that the clock is right now"
        );
        needs.push(Need::wrong(Code::DatedInFuture, message, "approval log repair --accept-clock"));
    }
    for action in open {
        let word = shell_word(action.key.as_str());
        needs.extend(action.inert.iter().map(|seq| forged(seq, format!("approval show {word} --details"))));
        needs.extend(Need::of(&workspace.gate, action)?);
    }
    // One that is held up has had the vault, and is listed above with its cause.
    let ready = count(open, |action| Unlocked::awaited_adapter(action).is_some() && action.cause_code().is_none());
    needs.extend(Need::chore("undecided", pending, "requests to decide", "approval inbox"));
    needs.extend(Need::chore("ready", ready, "allowed actions that wait for the vault", "approval inbox"));
    needs.extend(Need::chore(
        "unreviewed",
        workspace.gate.samples()?.len(),
        "supervised actions to review",
        "approval audit list",
    ));
    for failed in workspace.gate.recent_failures()? {
        needs.extend(Need::of(&workspace.gate, &failed)?);
    }
    Ok(needs)
}

fn tool_needs(gate: &Gate, server: &McpServer) -> Result<Vec<Need>, Refusal> {
    let (name, on_record) = (&server.name, gate.tools_on_record(&server.name)?);
    let named = server.named_tools();
    let need = |code: &str, mut tools: Vec<String>, what: &str| {
        tools.retain(|tool| server.reach.is_some() && named.contains(tool));
        let (message, command) =
            (format!("mcp.{name}: {what}: {}", tools.join(", ")), format!("approval setup mcp {name}"));
        (!tools.is_empty()).then(|| Need { code: code.into(), message, command, wrong: true, action: None })
    };
    let changed = "these tools ask a human, since their description or schema has changed after they were mapped";
    let missing = "the policy names tools that the server lacks";
    let needs = [need("tool-changed", on_record.changed, changed), need("tool-missing", on_record.missing, missing)];
    Ok(needs.into_iter().flatten().collect())
}

fn notes(workspace: &Workspace, standing: &Standing) -> Result<Vec<String>, Refusal> {
    let mut notes = Vec::new();
    if standing.unattested.is_none() && !standing.is_file_in_force() {
        notes.push(
            "this checkout lacks the attested policy or has an earlier one; the attested one stays in force".into(),
        );
    }
    let sampling = workspace.gate.sampling()?;
    if !matches!(sampling, Sampling::On | Sampling::NothingSupervised | Sampling::NoPolicy) {
        notes.push(format!("sampling for review is off: {sampling}"));
    }
    if let Some(policy) = standing.policy.as_ref().ok().filter(|policy| !policy.unsupported().is_empty()) {
        notes.push(format!("these policy keys are not enforced here: {}", policy.unsupported().join(", ")));
    }
    Ok(notes)
}

fn count(actions: &[Action], which: impl Fn(&Action) -> bool) -> usize {
    actions.iter().filter(|action| which(action)).count()
}
