//! The files that go with a payload: those that it carries, and those on disk that it binds by their hash.

use std::{fs::File, io::Read, path::Path};

use super::Reading;
use crate::Digest;

/// For all the bound files of one payload together.
const MAX_BOUND_BYTES: u64 = 1 << 20;
const MAX_BOUND_FILES: usize = 100;

/// A file that an approver can open.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Enclosure {
    pub name: String,
    /// As the payload states it, if it does.
    pub media_type: Option<String>,
    /// Only ever the bytes that the payload binds.
    pub content: Result<Vec<u8>, Unavailable>,
}

/// Why a bound file cannot be shown.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unavailable {
    Changed,
    TooLarge,
    Unreadable,
}

impl Reading {
    /// Adds a file that the payload carries.
    #[doc(hidden)]
    #[must_use]
    pub fn attachment(mut self, name: &str, media_type: &str, bytes: Vec<u8>) -> Self {
        self.files.push(Enclosure { name: name.into(), media_type: Some(media_type.into()), content: Ok(bytes) });
        self
    }

    /// Adds files from this machine's disk. An agent chooses the paths, so no byte is kept unless it has the hash.
    #[doc(hidden)]
    #[must_use]
    pub fn bound_files<'a>(mut self, files: impl IntoIterator<Item = (&'a str, Digest)>) -> Self {
        let mut allowance = MAX_BOUND_BYTES;
        for (path, hash) in files.into_iter().take(MAX_BOUND_FILES) {
            let content = read(path.as_ref(), &mut allowance)
                .and_then(|bytes| if Digest::of(&bytes) == hash { Ok(bytes) } else { Err(Unavailable::Changed) });
            self.files.push(Enclosure { name: path.into(), media_type: None, content });
        }
        self
    }
}

fn read(path: &Path, allowance: &mut u64) -> Result<Vec<u8>, Unavailable> {
    // Merely opening a device can have an effect.
    let size =
        path.metadata().ok().filter(|it| it.is_file() && path.is_absolute()).ok_or(Unavailable::Unreadable)?.len();
    *allowance = allowance.checked_sub(size).ok_or(Unavailable::TooLarge)?;
    let (mut options, mut bytes) = (File::options(), Vec::new());
    // It may have become a FIFO since.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
    let read = options.read(true).open(path).and_then(|file| file.take(size).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|_| Unavailable::Unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_file_is_read_only_while_it_has_its_hash_and_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let half = "x".repeat(MAX_BOUND_BYTES as usize / 2);
        for (name, text) in [("same", "ls"), ("other", "rm"), ("half", &half)] {
            std::fs::write(path(name), text).unwrap();
        }
        let paths =
            [path("same"), path("other"), path("gone"), path(""), "Cargo.toml".into(), path("half"), path("half")];
        let reading = Reading::new("").bound_files(paths.iter().map(|path| (path.as_str(), Digest::of("ls"))));
        let contents: Vec<_> = reading.files.into_iter().map(|file| file.content).collect();
        use Unavailable::*;
        assert_eq!(contents[0], Ok(b"ls".into()));
        assert_eq!(contents[1..], [Changed, Unreadable, Unreadable, Unreadable, Changed, TooLarge].map(Err));
    }
}
