//! Writing a workspace into one tar archive, while it is in use.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Read, Write},
    path::Path,
};

use approval_core::{
    Code, Digest, Refusal, Timestamp,
    log::{Commit, Head, Ledger, StoreError},
};
use serde::{Deserialize, Serialize};
use tar::{Builder, EntryType, Header};

use crate::{Workspace, io_refusal, store_refusal};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const MANIFEST: &str = "backup.json";
pub(crate) const POLICY: &str = "APPROVAL.md";
pub(crate) const LOG: &str = ".approval/log/events.jsonl";
pub(crate) const PAYLOADS: &str = ".approval/payloads";
const EXPOSURES: &str = ".approval/exposures";
const VAULT: &str = ".approval/vault.enc";
const GITIGNORE: &str = ".approval/.gitignore";
/// The most that any file but the log may hold.
pub(crate) const MAX_FILE_BYTES: u64 = 128 << 20;
const PAGE: usize = 64;

/// The archive's last file, so that one which was cut short has none.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u32,
    pub made: Timestamp,
    /// The hash of the log's last record, which covers the others.
    pub head: Digest,
    pub files: Checksum,
}

/// Covers the name and bytes of each file but the log and the manifest, in order.
#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum(Option<Digest>);

impl Checksum {
    pub fn add(&mut self, name: &str, bytes: &[u8]) {
        let before = self.0.map(|hash| hash.to_string()).unwrap_or_default();
        self.0 = Some(Digest::of(format!("{before} {name} {}", Digest::of(bytes))));
    }
}

/// Whether a backup can hold a file of this name. No such name leads out of the workspace.
pub(crate) fn is_backed_up(name: &str) -> bool {
    let is_plain = |stem: &str| {
        (1..=95).contains(&stem.len()) && stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    let is_in = |folder: &str| name.strip_prefix(folder)?.strip_prefix('/')?.strip_suffix(".json").map(is_plain);
    [POLICY, LOG, VAULT, GITIGNORE].contains(&name) || is_in(PAYLOADS).or(is_in(EXPOSURES)) == Some(true)
}

pub struct BackedUp {
    pub head: Head,
    pub payloads: usize,
    /// Payloads that no longer have their hash, and were left out.
    pub damaged: Vec<Digest>,
}

impl Workspace {
    /// Writes a new, owner-only file, whole or not at all. Writers wait for no more than a page or a payload.
    pub fn backup(&self, file: &Path) -> Result<BackedUp, Refusal> {
        if file.symlink_metadata().is_ok() {
            return Err(Refusal::new(Code::Usage, format!("{} exists already; name a new file", file.display())));
        }
        let (folder, failed) = (file.parent().unwrap_or(file), || io_refusal("write", file));
        let draft = tempfile::Builder::new().prefix(".approval-backup-").tempfile_in(folder).map_err(failed())?;
        let Snapshot { head, made, files } = self.snapshot()?;
        let tar = Builder::new(BufWriter::new(draft.as_file()));
        let mut archive = Archive { tar, made, checksum: Checksum::default(), path: file };
        files.iter().try_for_each(|(name, bytes)| archive.add(name, bytes))?;
        self.add_log(&mut archive, head)?;
        let backed_up = self.add_payloads(&mut archive, head)?;
        self.add_exposures(&mut archive)?;
        archive.finish(head)?;
        draft.as_file().sync_all().map_err(failed())?;
        draft.persist_noclobber(file).map_err(io::Error::from).and_then(|_| sync_folder(folder)).map_err(failed())?;
        Ok(backed_up)
    }

    /// Under the writers' lock, so that the policy is not caught between its file and its attestation.
    fn snapshot(&self) -> Result<Snapshot, Refusal> {
        let (paths, is_protected) = (&self.paths, self.public_key()?.is_some());
        let in_force = self.gate.standing()?.in_force().ok();
        let take = |ledger: &dyn Ledger| -> Result<Snapshot, Refusal> {
            let empty = || Refusal::new(Code::Usage, "the log is empty, so there is nothing to back up");
            let (head, mut files) = (ledger.head().ok_or_else(empty)?, Vec::new());
            for (name, path, is_needed) in [
                (POLICY, &paths.policy, true),
                (VAULT, &paths.vault, is_protected),
                (GITIGNORE, &paths.data.join(".gitignore"), false),
            ] {
                match read(path) {
                    Err(error) if error.kind() == ErrorKind::NotFound && !is_needed => {}
                    // A checkout may lack the file of a policy that outlasts it.
                    Err(_) if let (POLICY, Some(policy)) = (name, &in_force) => {
                        files.push((name, policy.text().into()))
                    }
                    bytes => files.push((name, bytes.map_err(io_refusal("read", path))?)),
                }
            }
            Ok(Snapshot { head, made: ledger.now(), files })
        };
        let (store, mut taken) = (self.gate.store(), Err(Refusal::new(Code::Internal, "the store showed no log")));
        let locked = store.commit(&mut |ledger| {
            taken = take(ledger);
            Commit::default()
        });
        match locked {
            // It has no writers.
            Err(StoreError::Copy { .. }) => store.read(&mut |ledger| taken = take(ledger)),
            other => other,
        }
        .map_err(store_refusal)?;
        taken
    }

    fn add_log(&self, archive: &mut Archive<'_>, head: Head) -> Result<(), Refusal> {
        let (mut header, path) = (archive.header(), archive.path);
        let mut lines = archive.tar.append_writer(&mut header, LOG).map_err(io_refusal("write", path))?;
        let mut last = None;
        for after in (0..head.seq).step_by(PAGE) {
            for record in self.gate.records(after, (head.seq - after).min(PAGE as u64) as usize)? {
                writeln!(lines, "{}", record.line()).map_err(io_refusal("write", path))?;
                last = Some(record.head());
            }
        }
        if last != Some(head) {
            return Err(StoreError::Disturbed.into());
        }
        lines.finish().map_err(io_refusal("write", path))
    }

    /// A payload is stored before its record, so a list made now has all that the log names and still keeps.
    fn add_payloads(&self, archive: &mut Archive<'_>, head: Head) -> Result<BackedUp, Refusal> {
        let mut backed_up = BackedUp { head, payloads: 0, damaged: Vec::new() };
        for hash in self.payload_hashes()? {
            let mut stored = Ok(None);
            self.gate.store().read(&mut |ledger| stored = ledger.payload(&hash)).map_err(store_refusal)?;
            match stored {
                Ok(Some(bytes)) => {
                    archive.add(&format!("{PAYLOADS}/{hash}.json"), &bytes)?;
                    backed_up.payloads += 1;
                }
                Ok(None) => {}
                Err(StoreError::PayloadChanged(_)) => backed_up.damaged.push(hash),
                Err(error) => return Err(store_refusal(error)),
            }
        }
        Ok(backed_up)
    }

    fn add_exposures(&self, archive: &mut Archive<'_>) -> Result<(), Refusal> {
        let folder = self.paths.data.join("exposures");
        let entries = match fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(io_refusal("read", &folder))?,
        };
        for entry in entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())) {
            let (name, path) = (format!("{EXPOSURES}/{}", entry.file_name().display()), entry.path());
            match is_backed_up(&name).then(|| read(&path)) {
                None => {}
                Some(Err(error)) if error.kind() == ErrorKind::NotFound => {}
                Some(bytes) => archive.add(&name, &bytes.map_err(io_refusal("read", &path))?)?,
            }
        }
        Ok(())
    }
}

struct Snapshot {
    head: Head,
    made: Timestamp,
    files: Vec<(&'static str, Vec<u8>)>,
}

struct Archive<'a> {
    tar: Builder<BufWriter<&'a File>>,
    made: Timestamp,
    checksum: Checksum,
    path: &'a Path,
}

impl Archive<'_> {
    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), Refusal> {
        let mut header = self.header();
        header.set_size(bytes.len() as u64);
        self.checksum.add(name, bytes);
        self.tar.append_data(&mut header, name, bytes).map_err(io_refusal("write", self.path))
    }

    fn finish(mut self, head: Head) -> Result<(), Refusal> {
        let manifest = Manifest { format: FORMAT, made: self.made, head: head.hash, files: self.checksum };
        self.add(MANIFEST, serde_json::json!(manifest).to_string().as_bytes())?;
        self.tar.into_inner().and_then(|mut buffer| buffer.flush()).map_err(io_refusal("write", self.path))
    }

    fn header(&self) -> Header {
        let mut header = Header::new_ustar();
        header.set_entry_type(EntryType::Regular);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime((self.made.millis() / 1000).try_into().unwrap_or(0));
        header
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over the limit of 128 MiB"));
    }
    Ok(bytes)
}

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
