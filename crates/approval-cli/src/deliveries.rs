//! What the terminal inbox carries out. It goes on in the background while the human reads the next request.

use approval_core::{Action, ActionKey, Code, Refusal, visible};
use approval_workspace::{Executor, Job, Stage};
use tokio::runtime::{Builder, Runtime};

use crate::{process::finish_before_signal, reply::say};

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
    pub fn begin(&mut self, action: &Action) {
        let Some(job) = self.runtime.block_on(async { self.executor.take_up(action) }) else { return };
        let stage = self.runtime.block_on(job.at_rest());
        self.held_up.extend(matches!(stage, Stage::HeldUp { .. }).then(|| (action.key.clone(), job)));
        say(&told(&action.key, &stage));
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
