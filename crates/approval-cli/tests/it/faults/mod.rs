//! The real binary on a disk that fails, in a process that dies, and among many others. See `docs/testing.md`.

mod crowd;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod injected;
#[cfg(target_os = "linux")]
mod memory;
