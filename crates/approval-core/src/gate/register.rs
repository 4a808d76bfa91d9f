use std::collections::HashSet;

use approval_log::{Draft, Record, Topic, event};

use super::{Gate, Txn, gesture::require_caller};
use crate::{Actor, Code, Money, Refusal, Task, refusal::refuse};

impl Gate {
    /// Declares a task's actions ahead of time, to be [requested](Self::request) one by one. From then on their class,
    /// cost and payload hash come from the log alone. For a single action, [`propose`](Self::propose) does both steps.
    ///
    /// # Errors
    ///
    /// `task-already-registered` if the task's id or one of its keys is in use.
    ///
    #[doc = include_str!("example.md")]
    /// let mut declared = Declaration::new("public.post".parse()?, "launch:post".parse()?);
    /// declared.payload_hash = Some(post.hash());
    /// let task = Task::new("launch".parse()?, vec![declared]);
    /// gate.register(&agent, &task)?;
    /// assert_eq!(gate.task(&task.id)?[0].state, State::Registered);
    /// # Ok(()) }
    /// ```
    pub fn register(&self, actor: &Actor, task: &Task) -> Result<Record, Refusal> {
        let _span = tracing::debug_span!("register").entered();
        require_caller(actor)?;
        self.write(|txn| txn.register(actor, task, event::Registered::default()))
    }
}

impl Txn<'_> {
    /// `registered` holds what is to be recorded besides the task.
    pub fn register(&mut self, actor: &Actor, task: &Task, registered: event::Registered) -> Result<Record, Refusal> {
        if let Some(earlier) = self.all(&Topic::Task(task.id.clone()))?.first() {
            let (id, seq) = (&task.id, earlier.seq());
            refuse!(TaskAlreadyRegistered, "task {id} was registered at record {seq}; give a changed task a new id");
        }
        let mut keys = HashSet::new();
        for key in task.actions.iter().map(|declared| &declared.idempotency_key) {
            if !keys.insert(key) || !self.all(&Topic::Action(key.clone()))?.is_empty() {
                refuse!(TaskAlreadyRegistered, "the key {key} is already in use; every action needs a key of its own");
            }
        }
        // Any other amount would not be read back, and would leave the whole task without actions.
        let costs = task.actions.iter().map(|declared| declared.est_cost_usd);
        for amount in costs.chain(task.budget.iter().map(|budget| budget.max_cost_usd)).flatten() {
            amount.to_string().parse::<Money>().map_err(|error| Refusal::new(Code::Usage, error.to_string()))?;
        }
        let is_authenticated = registered.authenticated.is_some();
        let registered = registered.actions(task.actions.clone()).state(task.state.clone()).budget(task.budget.clone());
        self.append_proposed(Draft::new(actor.clone(), registered).task(task.id.clone()), is_authenticated)
    }
}
