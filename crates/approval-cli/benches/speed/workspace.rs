//! A generated workspace, and the command in it.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
    process::Command,
};

use approval_adapters::Subprocess;
use approval_core::Payload;
use approval_log::{Clock, Digest, Draft, SystemClock, Timestamp, event::PolicyUpdated};

use crate::{
    Result,
    history::{self, AGENT, HUMAN},
};

/// The tasks `ready-N`, which are registered to run `true` and not yet requested.
const READY: Range<usize> = 0..59;
/// The records that are not of finished actions.
pub const OTHER_RECORDS: u64 = 1 + READY.end as u64;
const MILLIS_APART: i64 = 2000;
const POLICY: &str = "\
```yaml approval-policy
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 24h }
approvers: { alice: { channels: [cli] } }
classes:
  read.*: { autonomy: autonomous }
  ops.deploy: { autonomy: manual, approvers: [alice] }
  communicate.*: { autonomy: autonomous, allow_irreversible: true }
budgets:
  global: { daily_usd: 1000000, daily_actions: 1000000 }
```
";

pub struct Workspace {
    pub dir: PathBuf,
    pub log: PathBuf,
    pub state: PathBuf,
}

impl Workspace {
    /// An attestation, finished actions and the ready tasks, up to now. `records` is a multiple of five.
    pub fn generate(folder: &Path, records: u64) -> Result<Self> {
        Self::generate_with(folder, records, |_, number| history::mail(number))
    }

    /// The same with the records that `finished` makes of the workspace's folder and an action's number.
    pub fn generate_with(
        folder: &Path,
        records: u64,
        finished: impl Fn(&Path, u64) -> Result<[Draft; 5]>,
    ) -> Result<Self> {
        let (dir, state) = (folder.join("work"), folder.join("state"));
        let log = dir.join(".approval/log/events.jsonl");
        fs::create_dir_all(dir.join(".approval/log"))?;
        fs::create_dir_all(dir.join(".approval/payloads"))?;
        fs::write(dir.join("APPROVAL.md"), POLICY)?;
        let payload = Payload::new(&Subprocess::payload(&["true"], &dir).map_err(|failure| failure.message)?)?;
        fs::write(dir.join("payload.json"), payload.canonical())?;

        let (mut out, mut head) = (BufWriter::new(File::create(&log)?), None);
        let mut millis = SystemClock.now().millis() - MILLIS_APART * records as i64;
        let mut append = |draft: Draft| -> Result {
            millis += MILLIS_APART;
            let record = draft.chain(head, Timestamp::from_millis(millis))?;
            head = Some(record.head());
            Ok(writeln!(out, "{}", record.line())?)
        };
        append(Draft::new(HUMAN.parse()?, PolicyUpdated::default().sha256(Digest::of(POLICY))))?;
        for number in 0..(records - OTHER_RECORDS) / 5 {
            finished(&dir, number)?.into_iter().try_for_each(&mut append)?;
        }
        for number in READY {
            let [registered, ..] = history::action(&format!("ready-{number}"), "ops.deploy", payload.hash())?;
            append(registered)?;
        }
        out.into_inner()?.sync_all()?;
        Ok(Self { dir, log, state })
    }

    /// The binary with these arguments, which hold no spaces.
    pub fn approval(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_approval"));
        command.args(arguments.split(' '));
        command
    }

    /// The same with the vault's passphrase.
    pub fn owner(&self, arguments: &str) -> Command {
        let mut command = self.approval(arguments);
        command.env("APPROVAL_VAULT_PASSPHRASE", "a passphrase for benchmarks");
        command
    }

    /// The baseline for a short command. By its path, so that no search is counted.
    pub fn nothing(&self) -> Command {
        self.program("/bin/true")
    }

    pub fn request(&self, number: usize) -> Command {
        self.approval(&format!("request ready-{number} --action ready-{number}:a --payload payload.json"))
    }

    fn program(&self, path: &str) -> Command {
        let mut command = Command::new(path);
        command.current_dir(&self.dir).stdin(std::process::Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("XDG_STATE_HOME", &self.state);
        command.env("APPROVAL_HUMAN", HUMAN).env("APPROVAL_AGENT", AGENT);
        command
    }
}
