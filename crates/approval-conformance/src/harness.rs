//! One check as one of `cargo test`'s tests.

use std::{
    env, fs,
    io::{self, Write},
    path::PathBuf,
    process::Command,
    sync::{Mutex, PoisonError},
};

use approval_core::{json, visible};

use crate::{Case, Checked, Run, SetupError, Verdict, report::NO_EFFECT_CHECKED};

/// The check that reads what the adapter prints, which only another process can collect.
const READS_OUTPUT: &str = "no_secret_printed";
/// Tells that process which file its output goes to.
const PRINTED: &str = "APPROVAL_CONFORMANCE_PRINTED";

impl Run {
    #[track_caller]
    #[expect(clippy::panic, reason = "a test fails by panicking")]
    pub fn test(&self, module: &str, name: &'static str, setup: impl AsyncFn() -> Result<Case, SetupError> + Sync) {
        if let Some(file) = env::var_os(PRINTED).map(PathBuf::from) {
            self.printed.get_or_init(|| file.clone());
            let checked = self.check(name, &setup);
            let found = json!([checked.verdict, checked.waived, self.stopped_by.get().is_some()]);
            let _ = fs::write(file.with_extension("json"), found.to_string());
            return;
        }
        let alone = (name == READS_OUTPUT && self.stopped_by.get().is_none()).then(|| checked_alone(module, name));
        let checked = match alone.and_then(Result::ok) {
            Some((checked, true)) => self.stopped(checked),
            Some((checked, false)) => checked,
            None => self.check(name, &setup),
        };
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

/// Runs one test again in a process of its own, and also says whether it ended the run.
fn checked_alone(module: &str, name: &'static str) -> io::Result<(Checked, bool)> {
    let folder = tempfile::tempdir()?;
    let printed = folder.path().join("printed");
    let output = fs::File::options().create(true).append(true).open(&printed)?;
    let test = module.split("::").skip(1).chain([name]).collect::<Vec<_>>().join("::");
    let mut again = Command::new(env::current_exe()?);
    again.args(["--exact", &test, "--nocapture"]).env(PRINTED, &printed);
    again.stdout(output.try_clone()?).stderr(output).status()?;
    let (verdict, waived, stopped) = serde_json::from_slice(&fs::read(printed.with_extension("json"))?)?;
    Ok((Checked { waived, ..Checked::new(name, verdict) }, stopped))
}

/// The test harness would swallow an `eprintln!`.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
