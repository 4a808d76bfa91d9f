//! `approval log` and `approval reindex`.

use std::io::{self, BufWriter, IsTerminal, Write};

use approval_channels::words::counted;
use approval_core::{
    Code, Digest, Gate, Refusal, json,
    log::{Record, Repair},
    visible,
};
use approval_workspace::{Workspace, store_refusal};
use clap::{Args, Subcommand};

use super::verify::{Checkpoint, Verify};
use crate::{
    context::{Context, Owner},
    process::{self, block_on},
    reply::{Answer, Reply, json_text, say, written},
};

const PAGE: usize = 4096;

#[derive(Subcommand)]
pub enum Log {
    /// Check every record, the witness and any signatures
    Verify(Verify),
    /// Print the last records
    Tail {
        /// How many
        #[arg(short = 'n', long, default_value = "10")]
        lines: u64,
    },
    /// Print every record exactly as it is stored
    Export,
    /// Print records as they are written, one a line
    Follow {
        /// Start after this record
        #[arg(long, value_name = "SEQ", default_value = "0")]
        from: u64,
        /// Refuse unless that record has this hash
        #[arg(long, value_name = "HASH")]
        cursor_hash: Option<Digest>,
    },
    /// Sign the current head
    Checkpoint(Checkpoint),
    /// Move an unfinished last line to a file beside the log
    Repair {
        /// Also accept a log that was restored from an older copy. Grants spent since then come back to life, until --accept-copy voids them
        #[arg(long)]
        accept_head: bool,
        /// Instead, say that the clock is right now, so that daily budgets leave out what is dated later
        #[arg(long, conflicts_with = "accept_head")]
        accept_clock: bool,
        /// Instead, make this copy a workspace of its own, and void the grants, requests and logins that it inherited
        #[arg(long, conflicts_with_all = ["accept_head", "accept_clock"])]
        accept_copy: bool,
    },
    /// Copy the workspace's log and payloads into the empty database that $APPROVAL_STORE names
    Import,
}

impl Log {
    pub fn run(self, context: &Context) -> Answer {
        let json = context.global.json;
        match self {
            Self::Verify(verify) => verify.run(context),
            Self::Checkpoint(checkpoint) => checkpoint.run(context),
            Self::Tail { lines } => list(&context.workspace()?, lines, if json { Form::Array } else { Form::Text }),
            Self::Export => list(&context.workspace()?, u64::MAX, if json { Form::Array } else { Form::Lines }),
            Self::Follow { from, cursor_hash } => {
                follow(&context.workspace()?.gate, from, cursor_hash, if json { Form::Lines } else { Form::Text })
            }
            Self::Repair { accept_clock: true, .. } => accept_clock(context),
            Self::Repair { accept_copy: true, .. } => super::backup::accept_copy(context),
            Self::Repair { accept_head, .. } => repair(context, accept_head),
            Self::Import => import(context),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Text,
    Lines,
    Array,
}

/// The finished records of a torn log are still worth reading.
fn list(workspace: &Workspace, last: u64, form: Form) -> Answer {
    let (gate, standing, status) = match workspace.gate.standing() {
        Err(torn) if torn.code == Code::LogTornTail => {
            say(&torn.message);
            let gate = workspace.tolerant()?.gate;
            (gate.clone(), gate.standing()?, torn.code.exit_status())
        }
        standing => (workspace.gate.clone(), standing?, 0),
    };
    let head = standing.head.map_or(0, |head| head.seq);
    let (open, close) = if form == Form::Array {
        (format!("{{\"ok\":{},\"records\":[", status == 0), "]}\n")
    } else {
        Default::default()
    };
    written(write!(io::stdout(), "{open}"))?;
    print(&gate, head.saturating_sub(last), head, form)?;
    written(write!(io::stdout(), "{close}"))?;
    Ok(Reply::printed().status(status))
}

/// Prints the records above `after` up to `until`, a page at a time, and returns the last one's number.
fn print(gate: &Gate, after: u64, until: u64, form: Form) -> Result<u64, Refusal> {
    let (exact, mut seen) = (!io::stdout().is_terminal(), after);
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        let page = gate.records(seen, PAGE.min((until - seen).try_into().unwrap_or(PAGE)))?;
        let Some(last) = page.last() else { return written(out.flush()).map(|()| seen) };
        for record in &page {
            written(match form {
                Form::Text => writeln!(out, "{}", visible(&describe(record))),
                Form::Lines if exact => writeln!(out, "{}", record.line()),
                Form::Lines => writeln!(out, "{}", json_text(&json!(record).to_string())),
                Form::Array => write!(
                    out,
                    "{}{}",
                    if record.seq() > after + 1 { "," } else { "" },
                    json_text(&json!(record).to_string())
                ),
            })?;
        }
        seen = last.seq();
    }
}

fn describe(record: &Record) -> String {
    let subject = record.action_key().map(|key| key.as_str()).or(record.task().map(|task| task.as_str()));
    let line = format!(
        "{:>6}  {}  {:<23}  {}  {}",
        record.seq(),
        record.ts(),
        record.kind(),
        record.actor(),
        subject.unwrap_or_default()
    );
    line.trim_end().into()
}

fn follow(gate: &Gate, from: u64, cursor_hash: Option<Digest>, form: Form) -> Answer {
    let cursor = from
        .checked_sub(1)
        .map(|before| gate.records(before, 1))
        .transpose()?
        .and_then(|found| found.first().map(Record::head));
    if (from > 0 && cursor.is_none()) || cursor_hash.is_some_and(|hash| cursor.is_none_or(|cursor| cursor.hash != hash))
    {
        let message = format!("the log holds no such record {from}; start again with --from 0");
        return Err(Refusal::new(Code::LogRolledBack, message));
    }
    block_on(async {
        let mut seen = from;
        loop {
            seen = print(gate, seen, u64::MAX, form)?;
            gate.store().changed(seen).await;
        }
    })
}

const GRANTS_ARE_LIVE: &str = "A grant that was spent in the lost records can be spent again: before you start an agent or a \
                               server, void every unspent one with `approval log repair --accept-copy`.";

fn repair(context: &Context, accept_head: bool) -> Answer {
    let workspace = context.workspace()?;
    context.owner(&workspace.tolerant()?)?;
    let repair = match &workspace.database {
        // A database has no unfinished lines, so a head to accept is all that can be mended.
        Some(database) => {
            let mut repair = Repair::default();
            repair.accepted_head = accept_head && database.accept_head().map_err(store_refusal)?;
            repair.head = workspace.gate.standing()?.head;
            repair
        }
        None => workspace.files().repair(accept_head).map_err(store_refusal)?,
    };
    let done = [
        repair
            .set_aside
            .as_ref()
            .map(|file| format!("Moved {} unfinished bytes to {}.", repair.torn_bytes, file.display())),
        repair.completed_line.then(|| "The last record was whole, and now has its newline.".into()),
        repair.accepted_head.then(|| format!("Accepted the log as it stands. {GRANTS_ARE_LIVE}")),
    ];
    let done: Vec<String> = done.into_iter().flatten().collect();
    Ok(Reply::new(if done.is_empty() { "The log needs no repair.".into() } else { done.join("\n") }, json!(repair)))
}

fn accept_clock(context: &Context) -> Answer {
    let Owner { gate, gesture, .. } = context.owner(&context.workspace()?)?;
    let actions: u64 = gate.future_use()?.iter().map(|used| used.actions).sum();
    let text = match actions {
        0 => "Nothing that counts against a budget is dated in the future.",
        _ => gate.accept_clock(&gesture).map(|_| "Daily budgets now leave out what is dated in the future.")?,
    };
    Ok(Reply::new(text, json!({"actions_left_out": actions})))
}

fn import(context: &Context) -> Answer {
    let workspace = Workspace::open_files(context.paths(), process::host()?)?;
    let database = workspace.empty_database()?;
    context.owner(&workspace)?;
    let head = workspace.import(&database)?;
    let records = head.map_or(0, |head| head.seq);
    let text = format!(
        "Imported {} and the payloads. From now on, set APPROVAL_STORE for everything that uses this workspace: its \
         files are left as they were, and fall behind.",
        counted(records, "record")
    );
    Ok(Reply::new(text, json!({"records": records, "head": head})))
}

#[derive(Args)]
pub struct Reindex {}

impl Reindex {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let unindexed = || Refusal::new(Code::Usage, "only a log at log/events.jsonl has an index");
        let head = match &workspace.database {
            Some(database) => database.reindex()?,
            None => approval_index::reindex(workspace.files(), workspace.paths.index().ok_or_else(unindexed)?)?,
        };
        workspace.history().discard_index()?;
        let records = head.map_or(0, |head| head.seq);
        Ok(Reply::new(format!("Indexed {}.", counted(records, "record")), json!({"records": records, "head": head})))
    }
}
