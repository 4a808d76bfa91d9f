//! Runs the checks of one case, and turns what each found into a verdict.

use std::{
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use crate::{
    Case, Checked, Report, SetupError, Verdict,
    checks::{NAMES, Stop},
    report::NOT_CHECKED,
    watch::{self, Watched},
};

/// The checks that run alone even when others run at once, so that a sample that fails is tried once.
const LEADING_CHECKS: usize = 2;
/// See [`Report::skipped`].
const LAST_LISTED: &str = "facts";

/// Runs every check, each on a fresh [`Case`] from `setup`. It blocks, and needs no runtime of the caller's.
///
/// A check that is skipped or warns leaves the report [`ok`](Report::ok), so prefer [`run_strict`].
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
    Run::new(false).all(1, &setup)
}

/// Like [`run`], but a check that is skipped or warns fails, unless the case [waives](Case::waive) it.
pub fn run_strict(setup: impl AsyncFn() -> Result<Case, SetupError> + Sync) -> Report {
    Run::new(true).all(1, &setup)
}

/// What the checks of one case share.
#[doc(hidden)]
#[derive(Debug)]
pub struct Run {
    strict: bool,
    /// The check that met a problem which every other would meet too.
    pub(crate) stopped_by: OnceLock<&'static str>,
    pub(crate) lacks_far_side: OnceLock<()>,
    /// The file that receives what the adapter prints.
    pub(crate) printed: OnceLock<PathBuf>,
}

impl Run {
    pub const fn new(strict: bool) -> Self {
        Self { strict, stopped_by: OnceLock::new(), lacks_far_side: OnceLock::new(), printed: OnceLock::new() }
    }

    pub(crate) fn all(&self, at_once: usize, setup: &(impl AsyncFn() -> Result<Case, SetupError> + Sync)) -> Report {
        let results: Vec<OnceLock<Checked>> = NAMES.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let take_next = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some(results.get(index)?.get_or_init(|| self.check(NAMES[index], setup)))
        };
        (0..LEADING_CHECKS).for_each(|_| _ = take_next());
        thread::scope(|scope| (0..at_once).for_each(|_| _ = scope.spawn(|| while take_next().is_some() {})));
        Report::new(results.into_iter().filter_map(OnceLock::into_inner).collect(), None)
    }

    /// Ends the run. Only the first check to do so keeps its message.
    pub(crate) fn stopped(&self, checked: Checked) -> Checked {
        match *self.stopped_by.get_or_init(|| checked.name) {
            first if first == checked.name => checked,
            first => Checked::not_run(checked.name, first),
        }
    }

    pub fn check(&self, name: &'static str, setup: &(impl AsyncFn() -> Result<Case, SetupError> + Sync)) -> Checked {
        if let Some(first) = self.stopped_by.get() {
            return Checked::not_run(name, first);
        }
        let Watched { finding, waiver, lacks_far_side } = watch::check(name, self.printed.get().cloned(), setup);
        if lacks_far_side {
            self.lacks_far_side.get_or_init(|| ());
        }
        let unwaived = |reason| {
            let advice = format!("If that is as it should be, waive `{name}` in the case, with the reason");
            Checked::new(name, Verdict::Failed(format!("{reason}. {advice}")))
        };
        let is_later = NAMES.iter().skip_while(|&&name| name != LAST_LISTED).skip(1).any(|&later| later == name);
        match finding {
            Ok(()) => Checked::new(name, Verdict::Passed),
            Err(Stop::Failed(reason)) => Checked::new(name, Verdict::Failed(reason)),
            Err(Stop::Fatal(reason)) => self.stopped(Checked::new(name, Verdict::Failed(reason))),
            Err(Stop::Skipped(reason) | Stop::Warned(reason)) if waiver.is_some() => Checked {
                waived: waiver,
                unlisted: is_later && !self.strict,
                ..Checked::new(name, Verdict::Skipped(reason))
            },
            Err(Stop::Skipped(reason)) if self.strict => unwaived(format!("{NOT_CHECKED}{reason}")),
            Err(Stop::Warned(reason)) if self.strict => unwaived(reason),
            Err(Stop::Skipped(reason)) => {
                Checked { unlisted: is_later, ..Checked::new(name, Verdict::Skipped(reason)) }
            }
            Err(Stop::Warned(reason)) => Checked { warning: Some(reason), ..Checked::new(name, Verdict::Passed) },
        }
    }
}
