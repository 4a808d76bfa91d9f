//! A program that runs only with the bytes that a human pinned, and with nothing of this process's surroundings.

#![allow(missing_docs)]

use std::{
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command},
};

use super::copy::PrivateCopy;
use crate::Digest;

/// Homebrew is in `/opt/homebrew` on Apple silicon, and in `/usr/local` on Intel.
const PATH: &str = match cfg!(target_os = "macos") {
    true => "/opt/homebrew/bin:/opt/homebrew/sbin:/usr/local/bin:/usr/local/sbin:/usr/bin:/bin",
    false => "/usr/local/bin:/usr/bin:/bin",
};

#[doc(hidden)]
#[derive(Debug)]
pub struct PinnedProgram {
    copy: PrivateCopy,
    pub sha256: Digest,
}

impl PinnedProgram {
    /// `key` is where the policy has the hash. The error says why the program cannot be used.
    pub fn load(program: &Path, sha256: Digest, key: &str, forbidden_dir: &Path) -> Result<Self, String> {
        Self::check_place(program, forbidden_dir)?;
        let pinned = Self::as_it_is(program)?;
        if pinned.sha256 != sha256 {
            return Err(format!(
                "its SHA-256 is {}, not the pinned {sha256}; restore the program, or have a human review it, \
                 change `{key}.sha256` in the policy and attest that",
                pinned.sha256
            ));
        }
        Ok(pinned)
    }

    pub fn as_it_is(program: &Path) -> Result<Self, String> {
        let (copy, sha256) = PrivateCopy::of(program).map_err(|error| error.to_string())?;
        Ok(Self { copy, sha256 })
    }

    /// Starts it in `/`, in a process group of its own, with a fixed `PATH` and what `prepare` adds.
    pub fn spawn(&self, prepare: impl Fn(&mut Command) -> io::Result<()>) -> io::Result<Child> {
        self.copy.run(|path| {
            let mut command = Command::new(path);
            prepare(command.env_clear().env("PATH", PATH).current_dir("/").process_group(0))?;
            command.spawn()
        })
    }

    fn check_place(program: &Path, forbidden_dir: &Path) -> Result<(), String> {
        if !program.is_absolute() {
            return Err("the pin must give an absolute path".into());
        }
        let resolved = |path: &Path| path.canonicalize().map_err(|error| format!("{}: {error}", path.display()));
        let forbidden = resolved(forbidden_dir)?;
        for step in program.ancestors() {
            if resolved(step)?.starts_with(&forbidden) {
                return Err(
                    "it is inside the workspace, where the agent writes; install it elsewhere and pin that".into()
                );
            }
        }
        Ok(())
    }
}
