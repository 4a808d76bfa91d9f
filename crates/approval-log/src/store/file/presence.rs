//! Showing other processes that a store exists: it holds a shared lock on one byte, whose offset is its id.
//!
//! The kernel keeps the lock, so nothing is written and a process that dies leaves nothing behind.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::Path,
    sync::{Mutex, PoisonError},
};

use libc::{c_int, c_short};

use crate::{StoreError, store::PresenceId};

/// Locked as well as the log, because an agent can swap the log for a copy. The log reaches other containers.
const ROOT: &str = "/";

/// The commands that set and test a lock of an open file description. Closing another handle leaves such a lock alone.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
const COMMANDS: Option<(c_int, c_int)> = Some((libc::F_OFD_SETLK, libc::F_OFD_GETLK));
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
const COMMANDS: Option<(c_int, c_int)> = None;

#[derive(Default)]
pub(super) struct Presence(Mutex<Option<Locks>>);

struct Locks {
    id: PresenceId,
    root: Option<ByteLock>,
    log: Option<ByteLock>,
}

impl Presence {
    pub fn hold(&self, log: &Path) -> Result<Option<String>, StoreError> {
        let Some((set, _)) = COMMANDS else { return Ok(None) };
        let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let locks = match &mut *locks {
            Some(locks) => locks,
            none => {
                let id = PresenceId::random()?;
                none.insert(Locks { id, root: ByteLock::take(Path::new(ROOT), set, id).ok(), log: None })
            }
        };
        // The log may have been created or replaced since the last call.
        if !locks.log.as_ref().is_some_and(|lock| lock.is_on(log)) {
            match ByteLock::take(log, set, locks.id) {
                Err(error) if cannot_have_locks(&error) => {}
                taken => locks.log = Some(taken.map_err(StoreError::reading(log))?),
            }
        }
        Ok((locks.root.is_some() || locks.log.is_some()).then(|| locks.id.to_string()))
    }
}

pub(super) fn is_held(log: &Path, id: &str) -> Result<bool, StoreError> {
    let Some(id) = PresenceId::parse(id) else { return Ok(false) };
    if is_locked(Path::new(ROOT), id).unwrap_or(false) {
        return Ok(true);
    }
    match is_locked(log, id) {
        Err(error) if cannot_have_locks(&error) => Ok(false),
        answer => answer.map_err(StoreError::reading(log)),
    }
}

/// The file does not exist, or its kernel or file system lacks these locks.
fn cannot_have_locks(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL | libc::ENOTSUP | libc::ENOSYS))
}

/// Any lock over the byte counts: the kernel names only one, so a wider one could hide the store's.
fn is_locked(path: &Path, id: PresenceId) -> io::Result<bool> {
    let Some((_, test)) = COMMANDS else { return Ok(false) };
    Ok(fcntl(&File::open(path)?, test, libc::F_WRLCK as c_short, id)? != libc::F_UNLCK as c_short)
}

struct ByteLock {
    file: File,
    set: c_int,
    id: PresenceId,
}

impl ByteLock {
    fn take(path: &Path, set: c_int, id: PresenceId) -> io::Result<Self> {
        let file = File::open(path)?;
        fcntl(&file, set, libc::F_RDLCK as c_short, id)?;
        Ok(Self { file, set, id })
    }

    fn is_on(&self, path: &Path) -> bool {
        let both = self.file.metadata().ok().zip(path.metadata().ok());
        both.is_some_and(|(held, named)| (held.dev(), held.ino()) == (named.dev(), named.ino()))
    }
}

impl Drop for ByteLock {
    /// Closing is not enough: a child that another thread is spawning shares the handle until it execs.
    fn drop(&mut self) {
        let _ = fcntl(&self.file, self.set, libc::F_UNLCK as c_short, self.id);
    }
}

/// Runs a lock command on the byte of `id`, and returns the kind of lock that the kernel reports.
#[allow(unsafe_code, reason = "neither std nor rustix locks a range of an open file description")]
fn fcntl(file: &File, command: c_int, kind: c_short, id: PresenceId) -> io::Result<c_short> {
    // SAFETY: `flock` holds only integers. Its fields differ between systems, and the others must be zero.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence, lock.l_len) = (kind, libc::SEEK_SET as c_short, 1);
    lock.l_start = id.number().try_into().map_err(io::Error::other)?;
    // SAFETY: the handle is open, and both commands take a pointer to one `flock`, which outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type),
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use super::is_locked;
    use crate::{FileStore, Store, store::PresenceId, suite, tests::Site};

    #[test]
    fn a_killed_process_is_absent_at_once() {
        if let Some(log) = env::var_os(suite::HOLDER) {
            return suite::stay_present(&FileStore::new(log, ""));
        }
        let (site, _) = Site::started();
        let holder = suite::Holder::start(site.log());
        let (id, store) = (holder.id.clone(), site.store());
        assert!(store.is_present(&id).unwrap() && store.tolerant().is_present(&id).unwrap());
        drop(holder);
        assert!(!store.is_present(&id).unwrap());
    }

    #[test]
    fn replacing_or_deleting_the_logs_folder_hides_nobody() {
        let (site, _) = Site::started();
        let (store, bytes) = (site.store(), site.bytes());
        let id = store.presence().unwrap().unwrap();
        fs::remove_dir_all(site.path("log")).unwrap();
        assert!(site.store().is_present(&id).unwrap());
        fs::create_dir(site.path("log")).unwrap();
        site.add(bytes);
        assert!(site.store().is_present(&id).unwrap());
    }

    /// A process in another container has another root, and sees only this lock.
    #[test]
    fn the_log_is_locked_once_it_exists_and_nothing_is_written() {
        let site = Site::new();
        let store = site.store();
        let id = store.presence().unwrap().unwrap();
        assert_eq!(fs::read_dir(site.path("log")).unwrap().count(), 0);
        assert_eq!(fs::read_dir(site.path("")).unwrap().count(), 1);
        for _ in ["created", "replaced"] {
            fs::write(site.path("copy"), "").unwrap();
            fs::rename(site.path("copy"), site.log()).unwrap();
            assert_eq!(store.presence().unwrap().unwrap(), id);
            assert!(is_locked(&site.log(), PresenceId::parse(&id).unwrap()).unwrap());
        }
    }
}
