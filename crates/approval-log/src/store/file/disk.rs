//! Every write and sync that the file store makes.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use tempfile::Builder;

/// Opens the log for appending, creating it if need be.
pub(super) fn open_log(path: &Path) -> io::Result<File> {
    step("open")?;
    File::options().read(true).append(true).create(true).open(path)
}

/// Adds `bytes` to the end of a file and syncs it. After a failure the caller [truncates](truncate).
pub(super) fn append(file: &File, bytes: &[u8]) -> io::Result<()> {
    write(file, bytes)?;
    sync(file)
}

pub(super) fn truncate(file: &File, len: u64) -> io::Result<()> {
    step("truncate")?;
    file.set_len(len)?;
    sync(file)
}

/// Writes over the start of an existing file, which needs no new space.
pub(super) fn overwrite(path: &Path, bytes: &[u8], durably: bool) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    write(&file, bytes)?;
    if durably { sync(&file) } else { Ok(()) }
}

/// Puts an owner-only file in place, whole and durably, creating its folder if need be. It needs no lock.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_through(&Builder::new(), path, bytes)
}

/// [`replace_file`] under the log's lock. One name for the draft is enough, so the next writer clears a killed one's.
pub(super) fn install(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("tmp");
    remove(&draft)?;
    replace_through(Builder::new().prefix(draft.file_name().unwrap_or_default()).rand_bytes(0), path, bytes)
}

fn replace_through(draft: &Builder, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = folder_of(path);
    create_folder(folder)?;
    let draft = draft.tempfile_in(folder)?;
    append(draft.as_file(), bytes)?;
    step("rename")?;
    draft.persist(path)?;
    sync_folder(&File::open(folder)?)
}

/// Creates an owner-only folder and those above it, durably.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.try_exists()? {
        return Ok(());
    }
    let parent = folder_of(folder);
    create_folder(parent)?;
    step("mkdir")?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    sync_folder(&File::open(parent)?)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Syncs what a writer that died may have left unsynced. A medium that cannot be synced holds no such thing.
pub(super) fn settle(file: &File) -> io::Result<()> {
    match sync(file) {
        Err(error) if matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput) => Ok(()),
        synced => synced,
    }
}

pub(super) fn sync_folder(folder: &File) -> io::Result<()> {
    step("sync-folder")?;
    folder.sync_all()
}

fn sync(file: &File) -> io::Result<()> {
    step("sync")?;
    file.sync_data()
}

/// One call only. A file takes fewer bytes only when it has no room, and at a size limit a second call is fatal.
fn write(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    #[cfg(test)]
    let allowed = &bytes[..super::faults::room_for(bytes.len())?];
    #[cfg(not(test))]
    let allowed = bytes;
    match file.write(allowed)? {
        written if written == bytes.len() => Ok(()),
        written => {
            let message = format!("only {written} of {} bytes fitted; free some space and try again", bytes.len());
            Err(io::Error::new(ErrorKind::StorageFull, message))
        }
    }
}

/// Where the tests make a step fail.
fn step(_name: &'static str) -> io::Result<()> {
    #[cfg(test)]
    super::faults::step(_name)?;
    Ok(())
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
