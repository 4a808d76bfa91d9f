//! Runs each check on a thread and a runtime of its own, so that nothing an adapter leaves behind reaches the next.

use std::{
    any::Any,
    io::{self, Write},
    thread,
    time::Duration,
};

use approval_core::visible;

use crate::{
    Case, Checked, Report, SetupError, Verdict,
    checks::{self, Finding, Stop},
    rig::Bench,
};

const CHECK_LIMIT: Duration = Duration::from_secs(60);

/// Runs every check, each on a fresh [`Case`] from `setup`. It blocks, and needs no runtime of the caller's.
///
/// ```
/// # use approval_core::{Adapter, Approved, Failure, Receipt, async_trait, json};
/// use approval_conformance::{Case, HttpStandIn};
///
/// struct DoesNothing;
///
/// #[async_trait]
/// impl Adapter for DoesNothing {
///     fn name(&self) -> &str { "chat" }
///     fn classes(&self) -> Vec<&str> { vec!["public.post"] }
///     async fn act(&self, _: &Approved) -> Result<Receipt, Failure> { Ok(Receipt::default()) }
/// }
///
/// let report = approval_conformance::run(async || {
///     Ok(Case::new(DoesNothing, json!({"text": "We shipped."})).far_side(HttpStandIn::start()?))
/// });
/// assert!(report.failed().contains(&"one_effect"), "{report}");
/// ```
pub fn run(setup: impl AsyncFn() -> Result<Case, SetupError> + Sync) -> Report {
    Report::new(checks::NAMES.iter().map(|name| run_one(name, &setup)).collect(), None)
}

#[doc(hidden)]
#[track_caller]
#[expect(clippy::panic, reason = "a test fails by panicking")]
pub fn run_as_test(module: &str, name: &'static str, setup: impl AsyncFn() -> Result<Case, SetupError> + Sync) {
    match run_one(name, &setup).verdict {
        Verdict::Passed => {}
        Verdict::Failed(reason) => panic!("{}", visible(&reason)),
        // The test harness would swallow an `eprintln!`.
        Verdict::Skipped(reason) => {
            let line = format!("SKIPPED {module}::{name}: {}\n", visible(&reason));
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

fn run_one(name: &'static str, setup: &(impl AsyncFn() -> Result<Case, SetupError> + Sync)) -> Checked {
    let finding = thread::scope(|scope| {
        let check = thread::Builder::new().name(name.into()).spawn_scoped(scope, || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let finding = runtime.block_on(checked(name, &Bench::new(&|| Box::pin(setup()))));
            runtime.shutdown_background();
            finding
        });
        check?.join().unwrap_or_else(|panic| Err(panicked(&*panic)))
    });
    Checked::new(name, finding)
}

async fn checked(name: &str, bench: &Bench<'_>) -> Finding {
    let finding = tokio::time::timeout(CHECK_LIMIT, checks::by_name(name, bench)).await.unwrap_or_else(|_| {
        let advice = "give the adapter's requests a time limit, and shorten its retries for this case";
        Err(Stop::Failed(format!("the check did not end in {CHECK_LIMIT:?}; {advice}")))
    });
    bench.verify_chains().and(finding)
}

fn panicked(panic: &(dyn Any + Send)) -> Stop {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    Stop::Failed(format!("the case, its far side or the adapter panicked: {}", text.unwrap_or("no message")))
}

impl Checked {
    pub(crate) fn new(name: &'static str, finding: Finding) -> Self {
        let verdict = match finding {
            Ok(()) => Verdict::Passed,
            Err(Stop::Failed(reason)) => Verdict::Failed(reason),
            Err(Stop::Skipped(reason)) => Verdict::Skipped(reason),
        };
        Self { name, verdict }
    }
}
