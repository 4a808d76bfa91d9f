//! What the terminal inbox carries out. It goes on in the background while the human reads the next request.

use std::time::Duration;

use approval_core::{Action, ActionKey, Code, Gate, Refusal, State, visible};
use approval_workspace::{Executor, Job, Stage};
use tokio::runtime::{Builder, Runtime};

use crate::{
    process::{block_on, finish_before_signal},
    reply::say,
};

/// How long the inbox waits to say how another process's first try went.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Deliveries {
    executor: Executor,
    runtime: Runtime,
    held_up: Vec<(ActionKey, Job)>,
}

impl Deliveries {
    pub fn new(executor: Executor) -> Result<Self, Refusal> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Refusal::new(Code::Io, format!("cannot start: {error}")))?;
        let stopping = executor.clone();
        runtime.block_on(async { finish_before_signal(async move { stopping.stop().await }) });
        Ok(Self { executor, runtime, held_up: Vec::new() })
    }

    /// Waits for the first try, and says how it went.
    pub fn begin(&mut self, action: &Action) -> Result<(), Refusal> {
        let job = self.runtime.block_on(async { self.executor.take_up(action) });
        let stage = job.as_ref().map_or(Stage::Left, |job| self.runtime.block_on(job.at_rest()));
        if matches!(stage, Stage::Trying | Stage::Left) {
            return follow(&self.executor.unlocked().gate, &action.key);
        }
        self.held_up.extend(job.filter(|_| matches!(stage, Stage::HeldUp { .. })).map(|job| (action.key.clone(), job)));
        say(&told(&action.key, &stage));
        Ok(())
    }

    /// Says what has ended since.
    pub fn report(&mut self) {
        for (key, job) in self.held_up.extract_if(.., |(_, job)| matches!(job.stage(), Stage::Ended(_) | Stage::Left)) {
            say(&told(&key, &job.stage()));
        }
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        self.report();
        // Leaving would turn what has started, and is only waiting for its provider, into a failure.
        let gate = &self.executor.unlocked().gate;
        for (key, job) in
            self.held_up.iter().filter(|(key, _)| gate.action(key).is_ok_and(|action| action.has_started()))
        {
            say(&format!("Still trying {key}, for up to 15 minutes. Ctrl-C gives up."));
            self.runtime.block_on(job.ended());
        }
        self.runtime.block_on(self.executor.stop());
        for (key, job) in &self.held_up {
            say(&match job.stage() {
                Stage::Left => format!("{key} is still allowed, and waits for `approval serve` or `approval inbox`."),
                stage => told(key, &stage),
            });
        }
    }
}

/// Says how an action fares that another process, such as a server, carries out.
pub fn follow(gate: &Gate, key: &ActionKey) -> Result<(), Refusal> {
    let has_news = |action: &Action| !action.state.is_live() || action.cause_code().is_some();
    let action = block_on(gate.wait_while_attended(key, PATIENCE, has_news))?;
    let cause = gate.cause(&action)?.map_or(String::new(), |cause| format!(": {}", visible(&cause.message)));
    say(&match action.state {
        State::Executed => format!("Carried out {key}, by another process."),
        State::Indeterminate => format!("Nobody knows whether {key} happened{cause}. See `approval status`."),
        state if state.is_live() => format!("Not done yet: {key}{cause}. See `approval show`."),
        state => format!("Not done: {key} is {state}{cause}"),
    });
    Ok(())
}

fn told(key: &ActionKey, stage: &Stage) -> String {
    match stage {
        Stage::Ended(Ok(executed)) => {
            let reference = executed.provider_ref.as_ref().map_or(String::new(), |found| format!(" as {}", found.id));
            format!("Carried out {key} with {}{reference}.", executed.adapter)
        }
        Stage::Ended(Err(refusal)) => format!("Not done: {key}: {}", visible(&refusal.message)),
        Stage::HeldUp { obstacle, .. } => {
            format!("Not done yet: {key}: {}. It is tried again while this inbox is open.", visible(&obstacle.message))
        }
        Stage::Trying | Stage::Left => format!("{key} has moved on without this inbox; see `approval show`."),
    }
}
