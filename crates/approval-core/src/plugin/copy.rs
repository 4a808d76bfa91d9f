//! The private copy of a program: the only bytes that are hashed, and the only ones that run.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use rustix::fs::OFlags;
use sha2::{Digest as _, Sha256};

use crate::Digest;

const MAX_PROGRAM_BYTES: u64 = 512 << 20;

#[cfg(target_os = "linux")]
pub(super) type PrivateCopy = sealed::Sealed;
#[cfg(not(target_os = "linux"))]
pub(super) type PrivateCopy = on_disk::OnDisk;

fn copy_program(program: &Path, copy: &mut impl Write) -> io::Result<()> {
    // Without this flag, opening a pipe would wait for a writer.
    let source = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(program)?;
    let metadata = source.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_PROGRAM_BYTES {
        return Err(io::Error::other("it is not a regular file of at most 512 MiB"));
    }
    io::copy(&mut source.take(metadata.len()), copy).map(drop)
}

fn digest(copy: &File) -> io::Result<Digest> {
    let (mut hasher, mut block, mut offset) = (Sha256::new(), vec![0; 1 << 16], 0);
    loop {
        let read = copy.read_at(&mut block, offset)?;
        if read == 0 {
            return Ok(<[u8; 32]>::from(hasher.finalize()).into());
        }
        hasher.update(&block[..read]);
        offset += read as u64;
    }
}

#[cfg(target_os = "linux")]
mod sealed {
    use std::{fs::File, io, os::fd::AsRawFd, path::Path};

    use rustix::{
        fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
        io::Errno,
    };

    use crate::Digest;

    /// A file in memory that has no name to swap, and that the kernel lets nobody change.
    #[derive(Debug)]
    pub struct Sealed(File);

    impl Sealed {
        pub fn of(program: &Path) -> io::Result<(Self, Digest)> {
            let create =
                |flags| memfd_create("approval-plugin", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | flags);
            let mut file = File::from(match create(MemfdFlags::EXEC) {
                // Before Linux 6.3 there is no such flag, and every such file can run.
                Err(Errno::INVAL) => create(MemfdFlags::empty())?,
                created => created?,
            });
            super::copy_program(program, &mut file)?;
            // Until it is sealed, the same user can write it through /proc. So the hash comes after.
            fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
            let digest = super::digest(&file)?;
            Ok((Self(file), digest))
        }

        /// Calls `spawn` with a path that a child process can run.
        pub fn run<T>(&self, spawn: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
            // A script's interpreter opens the path after the exec, so this descriptor has to outlive it.
            let inherited = rustix::io::dup(&self.0)?;
            spawn(format!("/proc/self/fd/{}", inherited.as_raw_fd()).as_ref())
        }
    }
}

#[cfg(any(test, not(target_os = "linux")))]
pub(super) mod on_disk {
    use std::{
        fs::{File, Permissions},
        io,
        os::unix::fs::{OpenOptionsExt, PermissionsExt},
        path::Path,
        thread,
        time::Duration,
    };

    use backon::{BlockingRetryable, ConstantBuilder};

    use crate::Digest;

    /// A read-only file in a folder of its own, which keeps out other users only.
    #[derive(Debug)]
    pub struct OnDisk {
        folder: tempfile::TempDir,
        digest: Digest,
    }

    impl OnDisk {
        pub fn of(program: &Path) -> io::Result<(Self, Digest)> {
            // Not TMPDIR, which the agent may have set.
            let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
            let path = folder.path().join("program");
            let mut file = File::options().read(true).write(true).create_new(true).mode(0o500).open(path)?;
            super::copy_program(program, &mut file)?;
            let digest = super::digest(&file)?;
            Ok((Self { folder, digest }, digest))
        }

        /// Calls `spawn` with a path that a child process can run.
        pub fn run<T>(&self, spawn: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
            let path = self.folder.path().join("program");
            if super::digest(&File::open(&path)?)? != self.digest {
                return Err(io::Error::other("its private copy was changed"));
            }
            // A child that another thread forked during the copy holds the file open for writing until its exec.
            let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(10)).with_max_times(100);
            let is_busy = |error: &io::Error| error.kind() == io::ErrorKind::ExecutableFileBusy;
            (|| spawn(&path)).retry(pauses).sleep(thread::sleep).when(is_busy).call()
        }
    }
}
