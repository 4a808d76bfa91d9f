//! A workspace that can be put back as it was, and what must hold of it after any fault.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    path::{Path, PathBuf},
};

use approval_adapters::email::Mailbox;
use approval_core::{
    Value,
    log::{Status, VerifyOptions, verify},
};
use tempfile::NamedTempFile;

use crate::support::{PASSPHRASE, PASSPHRASE_VARIABLE, POLICY, Scratch};

/// An empty vault whose key costs nothing to derive, since the sweep opens it thousands of times.
const CHEAP_VAULT: &str = include_str!("cheap-vault.json");

/// Each file's permissions and, unless it is a folder, its bytes.
type Files = BTreeMap<PathBuf, (Permissions, Option<Vec<u8>>)>;

pub struct Stage {
    pub scratch: Scratch,
    pub trace: NamedTempFile,
    mailbox: Option<Mailbox>,
    earlier_mail: usize,
    saved: Files,
    saved_log: Vec<u8>,
}

impl Stage {
    pub fn empty() -> Self {
        let mut scratch = Scratch::empty();
        // Traces spell paths without links.
        scratch.env.insert("HOME".into(), scratch.dir.parent().unwrap().display().to_string());
        scratch.env.insert(PASSPHRASE_VARIABLE.into(), PASSPHRASE.into());
        let trace = NamedTempFile::new().unwrap();
        Self { scratch, trace, mailbox: None, earlier_mail: 0, saved: Files::new(), saved_log: Vec::new() }
    }

    pub fn cooperative() -> Self {
        let mut stage = Self::empty();
        stage.scratch.ok(&["init"]);
        stage.scratch.attest(POLICY, "");
        stage.scratch.write(".approval/vault.enc", CHEAP_VAULT);
        stage.mailbox = Some(stage.scratch.mailbox());
        stage
    }

    pub fn protected() -> Self {
        let stage = Self::cooperative();
        stage.scratch.ok(&["protect"]);
        stage
    }

    pub fn save(&mut self) {
        self.saved = files(self.home());
        self.saved_log = self.log();
        self.saved_log.truncate(self.saved_log.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
    }

    pub fn restore(&mut self) {
        for entry in fs::read_dir(self.home()).unwrap() {
            fs::remove_dir_all(entry.unwrap().path()).unwrap();
        }
        for (path, (permissions, bytes)) in &self.saved {
            bytes.as_ref().map_or_else(|| fs::create_dir(path), |bytes| fs::write(path, bytes)).unwrap();
            fs::set_permissions(path, permissions.clone()).unwrap();
        }
        self.earlier_mail = self.mail();
        self.scratch.env.insert(PASSPHRASE_VARIABLE.into(), PASSPHRASE.into());
        // The copy is another file to the index, and the verb should meet an index that is up to date.
        self.scratch.run(&["queue"]);
    }

    /// The files that differ from the saved ones. The index does so after any restoring.
    pub fn changed(&self) -> Vec<PathBuf> {
        let mut now = files(self.home());
        now.retain(|path, file| {
            self.saved.get(path) != Some(file)
                && !path.ends_with("index.sqlite")
                && path.extension() != Some("cache".as_ref())
        });
        now.into_keys().collect()
    }

    /// The mails delivered and the commands run.
    pub fn effects(&self) -> usize {
        let names = fs::read_dir(&self.scratch.dir).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_str().unwrap().starts_with("ran.")).count() + self.mail() - self.earlier_mail
    }

    pub fn has(&self, event: &str) -> bool {
        !self.scratch.events(event).is_empty()
    }

    /// What holds before anybody has looked at the workspace again.
    pub fn check_wreckage(&self) {
        let log = self.log();
        assert_ne!(verify(&log[..], VerifyOptions::new()).unwrap().status, Status::Corrupt);
        assert!(log.starts_with(&self.saved_log), "an acknowledged record is missing");
        assert!(self.effects() <= usize::from(self.has("execution.started")), "an effect has no start of its own");
        for lock in ["log", "vault.enc.lock", "exposures"] {
            File::open(self.scratch.dir.join(".approval").join(lock)).iter().for_each(|file| file.try_lock().unwrap());
        }
    }

    /// Runs what `status` names until it is content, telling the truth where it asks what happened.
    pub fn heal(&self, was_rolled_back: bool) {
        for _ in 0..4 {
            let status = self.scratch.run(&["status", "--json"]);
            if status.status == 0 {
                return assert_eq!(status.json()["records"], self.scratch.records().len());
            }
            // The action is held up and still allowed, so repeating the scene's command is what mends it.
            if status.json()["needs"][0]["code"] == "adapter-precheck-refused" {
                return drop(self.scratch.ok(&["doctor", "--probe"]));
            }
            let command = match status.json()["needs"][0]["command"].as_str() {
                Some(command) => command.to_owned(),
                None => {
                    status.refused("no-workspace").says("`approval init`");
                    "approval init".into()
                }
            };
            assert!(was_rolled_back || !command.contains("--accept-head"), "a fault passes for tampering");
            let words = command.strip_prefix("approval ").unwrap_or_else(|| panic!("not a command: {command}"));
            let truth = |word| str::split(word, '|').nth(1 - self.effects()).unwrap_or(word);
            self.scratch.ok(&words.split(' ').map(truth).collect::<Vec<_>>());
        }
        panic!("following `status` leads nowhere: {:#?}", self.scratch.run(&["status"]));
    }

    /// What holds once the work is finished.
    pub fn check_health(&self) {
        assert!(self.log().starts_with(&self.saved_log), "an acknowledged record is missing");
        let reconciled = self.scratch.events("execution.reconciled");
        let found = reconciled.iter().filter(|record| record["payload"]["resolution"] == "executed").count();
        assert_eq!(self.scratch.events("execution.completed").len() + found, self.effects(), "the log tells a lie");
        assert!(self.effects() <= 1, "an effect happened twice");
        self.scratch.ok(&["log", "verify"]);
        let indexed = self.status();
        let _ = fs::remove_file(self.scratch.dir.join(".approval/index.sqlite"));
        assert_eq!(indexed, self.status(), "the index changes an answer");
    }

    pub fn log(&self) -> Vec<u8> {
        fs::read(self.scratch.log()).unwrap_or_default()
    }

    /// The offsets at which the records since the saving end, from the start of the first.
    pub fn record_ends(&self) -> Vec<usize> {
        (1..).zip(&self.log()[self.saved_log.len()..]).filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end).collect()
    }

    fn status(&self) -> Value {
        self.scratch.ok(&["status", "--json"]).json()
    }

    fn mail(&self) -> usize {
        self.mailbox.as_ref().map_or(0, |mailbox| mailbox.messages().len())
    }

    fn home(&self) -> &Path {
        self.scratch.dir.parent().unwrap()
    }
}

fn files(folder: &Path) -> Files {
    let mut found = Files::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        }
        found.insert(path.clone(), (path.metadata().unwrap().permissions(), fs::read(path).ok()));
    }
    found
}
