//! Every fault at every call of one command.

macro_rules! sweeps {
    ($module:ident on $stage:ident: $($scene:ident)*) => {
        mod $module {$(
            #[test]
            #[ignore = "needs ptrace"]
            fn $scene() {
                let stage = super::Stage::$stage();
                super::$scene(&stage.scratch).sweep(stage);
            }
        )*}
    };
    ($($scene:ident)*) => {
        sweeps!(cooperative on cooperative: $($scene)*);
        sweeps!(protected on protected: $($scene)*);
    };
}

mod completeness;
mod hook;
mod injector;
mod oversight;
mod stage;
mod verbs;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::{
    injector::{Fault, KILLED, Trace},
    stage::Stage,
};
use crate::support::{Output, finish};

/// A command, and how to tell that its work is done.
struct Scene {
    words: Vec<String>,
    stdin: String,
    /// Its exit status when nothing is in its way.
    status: i32,
    is_done: Box<dyn Fn(&Stage) -> bool>,
    /// Whether that status says that its work is done.
    is_acknowledged: bool,
    /// Whether the index gets every kind of fault too.
    is_about_index: bool,
    /// Uses what the command left, given what it said under the fault.
    then: fn(&mut Stage, &Output),
}

impl Scene {
    fn new(command: &str, is_done: impl Fn(&Stage) -> bool + 'static) -> Self {
        let words = command.split(' ').map(String::from).collect();
        Self {
            words,
            stdin: String::new(),
            status: 0,
            is_acknowledged: true,
            is_about_index: false,
            is_done: Box::new(is_done),
            then: |_, _| {},
        }
    }

    fn recording(command: &str, event: &'static str) -> Self {
        Self::new(command, move |stage| stage.has(event))
    }

    fn command(&self, stage: &Stage) -> std::process::Command {
        stage.scratch.command(&self.words.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn sweep(&self, mut stage: Stage) {
        stage.save();
        stage.restore();
        assert!(!(self.is_done)(&stage) || self.is_about_index, "the command has nothing to do");
        let (clean, trace) = self.play(&stage, Fault::None);
        clean.exits(self.status);
        let mut at_risk = trace.check_order();
        at_risk.retain(|file| file.extension().is_none_or(|extension| extension != "head"));
        assert!(at_risk.is_empty(), "acknowledged before it was synced: {at_risk:?}");
        assert_eq!(trace.0.iter().any(|call| call.is_effect()), stage.effects() > 0);
        for file in stage.changed().iter().filter(|file| !file.to_str().unwrap().contains("/ran.")) {
            assert!(trace.0.iter().any(|call| call.path == *file), "the injector did not see {file:?} change");
        }

        let faults = faults(&trace, &stage.record_ends(), self.is_about_index);
        let mut struck = 0;
        for (nth, fault) in faults {
            stage.restore();
            let (output, trace) = self.play(&stage, fault);
            if !trace.0.iter().any(|call| call.result < call.size as i64) {
                // The index may take fewer or other calls this time.
                assert!(nth < 0, "{fault:?} missed:\n{}", trace.text());
                continue;
            }
            struck += 1;
            let survived = catch_unwind(AssertUnwindSafe(|| self.recover(&mut stage, fault, &output, &trace)));
            assert!(survived.is_ok(), "after {fault:?}: {output:#?}\n{}", trace.text());
        }
        println!("{} calls, {struck} faults", trace.numbered().count());
    }

    fn play(&self, stage: &Stage, fault: Fault) -> (Output, Trace) {
        let output = finish(fault.wrap(&self.command(stage), stage.trace.path()), &self.stdin);
        (output, Trace::read(stage.trace.path()))
    }

    fn recover(&self, stage: &mut Stage, fault: Fault, output: &Output, trace: &Trace) {
        assert_eq!(output.status == KILLED, matches!(fault, Fault::Kill(_) | Fault::Tear(..)));
        assert!(!output.stderr.contains("panicked"));
        let at_risk = trace.check_order();
        stage.check_wreckage();
        if output.status == self.status && self.is_acknowledged {
            assert!((self.is_done)(stage) && !at_risk.contains(&*stage.scratch.log()), "acknowledged and not done");
        }
        stage.heal(self.words.iter().any(|word| word == "--accept-head"));
        if stage.has("execution.started") {
            let effects = stage.effects();
            finish(self.command(stage), &self.stdin);
            assert_eq!(stage.effects(), effects, "a spent key ran again");
        }
        if !(self.is_done)(stage) {
            finish(self.command(stage), &self.stdin).exits(self.status);
            assert!((self.is_done)(stage));
            stage.heal(false);
        }
        (self.then)(stage, output);
        stage.check_health();
    }
}

/// Every verb updates the index by the same code, so unless `thorough` its calls only fail or kill.
fn faults(trace: &Trace, record_ends: &[usize], thorough: bool) -> Vec<(i64, Fault)> {
    let (mut all, mut appended) = (Vec::new(), 0);
    for (nth, call) in trace.numbered() {
        let mut faults = vec![Fault::Kill(nth), Fault::Fail(nth)];
        if (nth > 0 || thorough) && call.path.is_absolute() && !matches!(&*call.kind, "remove" | "truncate") {
            faults.push(Fault::Full(nth));
        }
        if (nth > 0 || thorough) && call.size > 1 {
            faults.push(Fault::Tear(nth, call.size / 2));
            // After a short send, the program waits to hear that a buffer has drained which was never full.
            faults.extend((call.kind != "send").then_some(Fault::Short(nth, call.size / 2)));
        }
        if call.appends_records() {
            // After each record of a commit, with and without its newline.
            let ends = record_ends.iter().filter_map(|end| end.checked_sub(appended + 1));
            let cuts = ends.flat_map(|end| [end, end + 1]).filter(|cut| (1..call.size).contains(cut));
            faults.extend(cuts.map(|cut| Fault::Tear(nth, cut)));
            appended += call.size;
        }
        all.extend(faults.into_iter().map(|fault| (nth, fault)));
    }
    all
}
