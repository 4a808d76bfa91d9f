//! Making a workspace of a backup. It is unpacked, verified and voided out of sight, and only then put in place.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use approval_core::{
    Code, Refusal, Timestamp,
    log::{
        Head, Status,
        parts::{Home, create_folder},
    },
};
use tempfile::TempDir;

use crate::{
    Host, LogToVerify, Overrides, Paths, STORE_VARIABLE, Workspace,
    backup::{Checksum, FORMAT, LOG, MANIFEST, MAX_FILE_BYTES, Manifest, PAYLOADS, is_backed_up, sync_folder},
    io_refusal,
    pin::PinFile,
    replace_file,
};

/// A verified backup in a hidden folder, which goes when this is dropped.
pub struct Unpacked {
    /// It has a passing witness of its own.
    pub workspace: Workspace,
    pub made: Timestamp,
    /// What `log verify` finds besides the chain, such as a record that lacks its signature.
    pub warning: Option<Refusal>,
    target: Paths,
    host: Host,
    _folder: TempDir,
}

impl Unpacked {
    pub fn new(archive: &Path, target: Paths, host: Host) -> Result<Self, Refusal> {
        if target.data.symlink_metadata().is_ok() {
            let data = target.data.display();
            return Err(Refusal::new(Code::Usage, format!("{data} exists; move it aside, or name another --dir")));
        }
        let folder = tempfile::Builder::new().prefix(".approval-restore-").tempdir_in(&target.root);
        let folder = folder.map_err(io_refusal("write in", &target.root))?;
        let (root, state) = (folder.path().join("workspace"), folder.path().join("state"));
        let manifest = unpack(archive, &root)?;
        let paths = Paths::find(&root, &Overrides { dir: Some(root.clone()), ..Overrides::default() });
        let workspace = Workspace::open_files(paths.clone(), Host { state, ..host.clone() })?;
        let (progress, head) = (host.progress, None);
        let verified = LogToVerify { paths, workspace: None, progress, public_key: None, head }.verify(false)?;
        if verified.chain.status != Status::Clean || verified.chain.head.map(|head| head.hash) != Some(manifest.head) {
            return Err(invalid(archive, "its log is not the one that was backed up"));
        }
        let unpacked =
            Self { workspace, made: manifest.made, warning: verified.problem(), target, host, _folder: folder };
        unpacked.check_target().map(|()| unpacked)
    }

    fn check_target(&self) -> Result<(), Refusal> {
        let (target, policy) = (&self.target, &self.workspace.paths.policy);
        if target.policy.symlink_metadata().is_ok() && fs::read(&target.policy).ok() != fs::read(policy).ok() {
            let message = format!("{} is not the backup's policy; move it aside", target.policy.display());
            return Err(Refusal::new(Code::Usage, message));
        }
        let pinned = PinFile::new(&self.host.state, &target.root).read()?.map(|pin| pin.public_key);
        if pinned.is_some() && pinned != self.workspace.public_key()? {
            let message = "this folder was protected with a key that the backup lacks; name another --dir";
            return Err(Refusal::new(Code::VaultRefused, message));
        }
        if self.is_for_database() { self.workspace.empty_database().map(drop) } else { Ok(()) }
    }

    /// `accepted` is the record that voided what it inherited.
    pub fn install(self, accepted: Head) -> Result<Workspace, Refusal> {
        let (from, to) = (&self.workspace.paths, &self.target);
        let database = self.is_for_database().then(|| self.workspace.empty_database()).transpose()?;
        let identity = database.as_ref().map(|database| database.identity()).transpose()?;
        self.workspace.add_home(&self.host, &Home { log: to.log.clone(), database: identity }, accepted)?;
        if !to.policy.exists() {
            fs::rename(&from.policy, &to.policy).map_err(io_refusal("write", &to.policy))?;
        }
        fs::rename(&from.data, &to.data).and_then(|()| sync_folder(&to.root)).map_err(io_refusal("write", &to.data))?;
        let restored = Workspace::open_files(to.clone(), self.host.clone())?;
        if let Some(database) = database {
            restored.import(&database).map_err(|refusal| {
                Refusal::new(
                    refusal.code,
                    format!("{refusal}; the files are restored, so finish with `approval log import`"),
                )
            })?;
            // They would fall behind, and nothing would prune them.
            let _ = (fs::remove_file(&to.log), fs::remove_dir_all(to.root.join(PAYLOADS)));
        }
        Ok(restored)
    }

    fn is_for_database(&self) -> bool {
        (self.host.variable)(STORE_VARIABLE).is_some()
    }
}

fn unpack(archive: &Path, root: &Path) -> Result<Manifest, Refusal> {
    let unreadable = |error| Refusal::new(Code::InputUnreadable, format!("cannot read {}: {error}", archive.display()));
    let damaged = |_: io::Error| invalid(archive, "it is damaged, or is no tar archive");
    let mut tar = tar::Archive::new(BufReader::new(File::open(archive).map_err(unreadable)?));
    let (mut checksum, mut manifest, mut has_log) = (Checksum::default(), None, false);
    // Raw, so that a long name or an extended header is one more entry to refuse, and is never read into memory.
    for entry in tar.entries().map_err(damaged)?.raw(true) {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (path, is_known) = (root.join(&name), is_backed_up(&name) || name == MANIFEST);
        let is_oversized = name != LOG && entry.size() > MAX_FILE_BYTES;
        if !is_known || !entry.header().entry_type().is_file() || is_oversized || manifest.is_some() || path.exists() {
            return Err(invalid(archive, &format!("it holds an entry {name:?} that no backup has")));
        }
        if name == LOG {
            write_log(&mut entry, &path).map_err(io_refusal("write", &path))?;
            has_log = true;
            continue;
        }
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).map_err(damaged)?;
        if name == MANIFEST {
            manifest = Some(serde_json::from_slice::<Manifest>(&bytes).map_err(|error| damaged(error.into()))?);
        } else {
            checksum.add(&name, &bytes);
            replace_file(&path, &bytes)?;
        }
    }
    match manifest {
        None => Err(invalid(archive, "it was cut short")),
        Some(manifest) if manifest.format != FORMAT => Err(invalid(archive, "it needs a newer `approval`")),
        Some(manifest) if manifest.files != checksum || !has_log => {
            Err(invalid(archive, "a file is changed or missing"))
        }
        Some(manifest) => Ok(manifest),
    }
}

fn write_log(lines: &mut impl Read, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_folder(folder)?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    io::copy(lines, &mut file)?;
    file.sync_all().and_then(|()| sync_folder(folder))
}

fn invalid(archive: &Path, why: &str) -> Refusal {
    Refusal::new(Code::BackupInvalid, format!("{} cannot be restored: {why}; nothing was changed", archive.display()))
}
