//! One check as one of `cargo test`'s tests.

use std::{
    io::{self, Write},
    sync::{Mutex, PoisonError},
};

use approval_core::visible;

use crate::{Case, Run, SetupError, Verdict, report::NO_EFFECT_CHECKED};

impl Run {
    #[track_caller]
    #[expect(clippy::panic, reason = "a test fails by panicking")]
    pub fn test(&self, module: &str, name: &'static str, setup: impl AsyncFn() -> Result<Case, SetupError> + Sync) {
        let checked = self.check(name, &setup);
        self.caution_once(module);
        match (&checked.verdict, self.stopped_by.get()) {
            (Verdict::Failed(reason), _) => panic!("{}", visible(reason)),
            // Another test has said why. Unlike `panic!`, this prints nothing.
            (Verdict::Skipped(_), Some(_)) => std::panic::resume_unwind(Box::new(())),
            _ => checked.remark().into_iter().for_each(|(mark, text)| say(&format!("{mark} {module}::{name}: {text}"))),
        }
    }

    fn caution_once(&self, module: &str) {
        static CAUTIONED: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let mut cautioned = CAUTIONED.lock().unwrap_or_else(PoisonError::into_inner);
        if self.lacks_far_side.get().is_some() && !cautioned.iter().any(|earlier| earlier == module) {
            cautioned.push(module.into());
            say(&format!("{NO_EFFECT_CHECKED} The case in {module} has no far side."));
        }
    }
}

/// The test harness would swallow an `eprintln!`.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
