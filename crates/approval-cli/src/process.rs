//! This process and its surroundings.

use std::{
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex, PoisonError},
};

use approval_core::{Code, Refusal, Secret};
use approval_workspace::{Host, STORE_VARIABLE};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};

/// Less than this is read before a bar could be seen.
const WORTH_A_BAR: u64 = 32 << 20;

pub fn host() -> Result<Host, Refusal> {
    // Taken for unset, it would send the gate back to a log that has fallen behind.
    if std::env::var_os(STORE_VARIABLE).is_some_and(|url| url.to_str().is_none()) {
        return Err(Refusal::new(Code::Usage, format!("{STORE_VARIABLE} is not UTF-8; percent-encode the URL")));
    }
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let homeless =
        || Refusal::new(Code::Io, "there is no home folder to keep the log's witness in; set XDG_STATE_HOME");
    Ok(Host { state: state.ok_or_else(homeless)?.join("approval"), variable, progress })
}

/// An empty variable is an unset one.
pub fn variable(name: &str) -> Option<Secret> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(Secret::new)
}

/// In bytes.
pub fn progress(done: u64, total: u64) {
    draw_bar("Verifying the log", done, total, WORTH_A_BAR);
}

/// In records.
pub fn replay_progress(done: u64, total: u64) {
    draw_bar("Replaying the log", done, total, 1);
}

/// Draws on stderr if that is a terminal, and clears itself at the end.
fn draw_bar(work: &'static str, done: u64, total: u64, least_total: u64) {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let mut bar = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    if done >= total {
        bar.take().inspect(|bar| bar.finish_and_clear());
    } else if total >= least_total {
        let style =
            || ProgressStyle::with_template("{msg} {wide_bar} {percent}%").unwrap_or(ProgressStyle::default_bar());
        bar.get_or_insert_with(|| ProgressBar::new(total).with_style(style()).with_message(work)).set_position(done);
    }
}

pub fn block_on<T>(work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Refusal::new(Code::Io, format!("cannot start: {error}")))?.block_on(work)
}

/// Lets `finish` run before Ctrl-C or SIGTERM ends the process, unless a second one comes. It needs a runtime.
pub fn finish_before_signal(finish: impl Future<Output = ()> + Send + 'static) {
    let (Ok(mut interrupt), Ok(mut terminate)) = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
    else {
        return;
    };
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = interrupt.recv() => SIGINT, _ = terminate.recv() => SIGTERM };
        let first = next().await;
        tokio::select! { () = finish => {}, _ = next() => {} }
        let _ = signal_hook::low_level::emulate_default_handler(first);
    });
}

/// Starts this command afresh with settings for glibc's allocator, which reads them only at a start.
///
/// By default it keeps a heap for each thread and leaves large blocks there, so that one payload's memory is held many
/// times over. If the new start fails, the command goes on as it is.
pub fn restart_with_one_heap() {
    const DONE: &str = "APPROVAL_MALLOC_SET";
    const SETTINGS: [(&str, &str); 3] =
        [("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "1048576"), ("MALLOC_TRIM_THRESHOLD_", "8388608")];
    let is_unset = |name: &str| std::env::var_os(name).is_none();
    let mut words = std::env::args_os();
    if cfg!(all(target_os = "linux", target_env = "gnu"))
        && is_unset(DONE)
        && let (Ok(program), Some(name)) = (std::env::current_exe(), words.next())
    {
        let settings = SETTINGS.into_iter().filter(|(name, _)| is_unset(name));
        let _ = Command::new(program).arg0(name).args(words).envs(settings).env(DONE, "1").exec();
    }
}

/// With the signal handled, a write past the limit fails and is rolled back, instead of killing the process halfway.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
}

/// Keeps this process's memory and environment from core dumps and from the same user's other processes.
pub fn keep_secrets_private() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    #[cfg(not(target_os = "linux"))]
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Core,
        rustix::process::Rlimit { current: Some(0), maximum: Some(0) },
    );
}
