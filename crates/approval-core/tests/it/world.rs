//! A gate on a manual clock, an adapter that does as its payload says, and short ways to drive both.

pub use std::time::Duration;
use std::{
    fmt::Debug,
    fs,
    sync::{Arc, Mutex},
};

pub use approval_core::{
    log::{Declaration, Draft, Event, EventKind, Record, Store, TaskBudget, event},
    *,
};
use log::{Commit, FileStore, ManualClock, MemoryStore};
use tempfile::TempDir;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const SECRET: &str = "hunter2-api-key";
pub const POLICY: &str = "\
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 1h }
classes:
  kept: { autonomy: human-only }
  listed: { autonomy: manual, approvers: [alice] }
  live: { autonomy: supervised-live, live_rate: 0.5, retro_rate: 1 }
  watched: { autonomy: supervised, retro_rate: 1, approvers: [alice] }
  free: { autonomy: autonomous }
  bold: { autonomy: autonomous, allow_irreversible: true }
  read.*: { autonomy: autonomous }
";
pub const AUDIT: &str = "audit: { sampling_secret_env: DRAW }\n";

pub struct World {
    pub gate: Gate,
    pub tool: Arc<Tool>,
    pub clock: Arc<ManualClock>,
    pub dir: TempDir,
}

impl World {
    /// In memory, under [`POLICY`] followed by `more`.
    pub fn new(more: &str) -> Self {
        let world = Self::unattested(false);
        world.attest(more);
        world
    }

    pub fn protected(more: &str) -> (Self, OwnerKey) {
        let (mut world, key) = (Self::unattested(true), OwnerKey::generate().unwrap());
        world.gate = world.gate.with_owner_key(key.clone());
        world.attest(more);
        (world, key)
    }

    pub fn unattested(on_files: bool) -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), Arc::new(ManualClock::new(Timestamp::from_millis(1 << 40))));
        let path = |name| dir.path().join(name);
        let store: Arc<dyn Store> = match on_files {
            true => Arc::new(FileStore::new(path("events.jsonl"), path("payloads")).with_clock(clock.clone())),
            false => Arc::new(MemoryStore::new().with_clock(clock.clone())),
        };
        let gate = Gate::new(store, PolicySource::File(path("APPROVAL.md")));
        let gate = gate.with_adapters(["tool", "hook"].map(|name| Arc::new(Tool::named(name)) as Arc<dyn Adapter>));
        let world = Self { gate, tool: Arc::new(Tool::named("tool")), clock, dir };
        world.write_policy(POLICY);
        world
    }

    /// Another process's gate over the same log, with no key and no secret.
    pub fn stranger(&self) -> Gate {
        Gate::new(self.gate.store().clone(), PolicySource::File(self.dir.path().join("APPROVAL.md")))
    }

    pub fn with_secret(self) -> Self {
        let lookup = |name: &str| (name == "DRAW").then(|| Secret::new("sampling secret"));
        Self { gate: self.gate.with_sampling_secret(lookup), ..self }
    }

    pub fn write_policy(&self, yaml: &str) {
        fs::write(self.dir.path().join("APPROVAL.md"), format!("```yaml approval-policy\n{yaml}\n```\n")).unwrap();
    }

    pub fn attest(&self, more: &str) {
        self.attest_whole(&format!("{POLICY}{more}"));
    }

    /// [`POLICY`], with `yaml` in the extensions' block.
    pub fn attest_extended(&self, yaml: &str) {
        self.attest(&format!("```\n```yaml approval-extensions\n{yaml}"));
    }

    pub fn attest_whole(&self, yaml: &str) {
        self.write_policy(yaml);
        self.gate.attest(&alice()).unwrap();
    }

    /// Registers the task `id`, whose one action has the key `id` and the payload [`note(id)`](note).
    pub fn declare(&self, id: &str, class: &str) {
        self.register(id, vec![declaration(id, class, "0")], None);
    }

    pub fn register(&self, id: &str, actions: Vec<Declaration>, budget: Option<TaskBudget>) {
        let mut task = Task::new(id.parse().unwrap(), actions);
        task.budget = budget;
        self.gate.register(&bot(), &task).unwrap();
    }

    pub fn request(&self, id: &str) -> Result<Routing, Refusal> {
        self.request_with(id, |_| {})
    }

    pub fn request_with(&self, id: &str, edit: impl FnOnce(&mut RequestOptions)) -> Result<Routing, Refusal> {
        let mut options = RequestOptions::default();
        options.payload = Some(note(id));
        edit(&mut options);
        self.gate.request(&bot(), &self.action(id).task, &key(id), &options)
    }

    pub fn pending(&self, id: &str) {
        self.declare(id, "mail");
        assert_eq!(self.request(id).unwrap().action.state, State::Requested);
    }

    pub fn granted(&self, id: &str) -> Token {
        self.pending(id);
        self.grant(id).unwrap().token.unwrap()
    }

    pub fn propose(&self, id: &str, class: &str) -> Result<Action, Refusal> {
        self.propose_with(id, class, |_| {})
    }

    pub fn propose_with(&self, id: &str, class: &str, edit: impl FnOnce(&mut Proposal)) -> Result<Action, Refusal> {
        let mut proposal = proposal(id, class);
        edit(&mut proposal);
        self.gate.propose(&bot(), &*self.tool, &proposal)
    }

    pub fn offer(&self, agent: &str, proposal: &Proposal) -> Result<State, Refusal> {
        Ok(self.gate.propose(&format!("agent:{agent}").parse().unwrap(), &*self.tool, proposal)?.state)
    }

    pub fn grant(&self, id: &str) -> Result<Grant, Refusal> {
        self.gate.grant(&alice(), &on(id))
    }

    pub async fn execute(&self, attempt: Attempt) -> Result<Executed, NotExecuted> {
        self.gate.execute(attempt, &*self.tool, &[("tool.key", SECRET)]).await
    }

    pub async fn run(&self, id: &str) -> Result<Executed, NotExecuted> {
        self.execute(attempt(id)).await
    }

    pub async fn spend(&self, id: &str, token: &Token) -> Result<Executed, NotExecuted> {
        self.execute(attempt(id).with_token(token.clone())).await
    }

    /// Proposes and executes something that needs no human.
    pub async fn carry_out(&self, id: &str, class: &str) -> Result<Executed, NotExecuted> {
        self.propose(id, class).unwrap();
        self.run(id).await
    }

    pub fn action(&self, id: &str) -> Action {
        self.gate.action(&key(id)).unwrap()
    }

    pub fn state(&self, id: &str) -> State {
        self.action(id).state
    }

    pub fn raised_by(&self, id: &str) -> Value {
        json!(self.action(id).request)["payload"]["raised_by"].clone()
    }

    pub fn records(&self) -> Vec<Record> {
        self.gate.records(0, usize::MAX).unwrap()
    }

    pub fn events(&self, kind: EventKind) -> Vec<Value> {
        self.records().iter().filter(|record| record.kind() == kind).map(|record| json!(record)).collect()
    }

    pub fn now(&self) -> Timestamp {
        self.gate.standing().unwrap().now
    }

    /// Appends a well-chained record without the gate, as anybody who can write the log can.
    pub fn append_by_hand(&self, chain: impl Fn(Option<log::Head>, Timestamp) -> Record) -> u64 {
        let mut decide = |ledger: &dyn log::Ledger| {
            let mut commit = Commit::default();
            commit.records.push(chain(ledger.head(), ledger.now()));
            commit
        };
        self.gate.store().commit(&mut decide).unwrap();
        self.records().len() as u64
    }

    pub fn forge(&self, actor: &str, id: &str, event: impl Into<Event>) -> u64 {
        let draft = about(actor, id, event);
        self.append_by_hand(|head, now| draft.clone().chain(head, now).unwrap())
    }
}

pub fn about(actor: &str, id: &str, event: impl Into<Event>) -> Draft {
    Draft::new(actor.parse().unwrap(), event).task(id.parse().unwrap()).action_key(key(id))
}

pub fn key(id: &str) -> ActionKey {
    id.parse().unwrap()
}

pub fn bot() -> Actor {
    "agent:bot".parse().unwrap()
}

pub fn alice() -> OwnerGesture {
    gesture("human:alice", "cli")
}

pub fn gesture(human: &str, channel: &str) -> OwnerGesture {
    OwnerGesture::assert_the_owner_is_present(human.parse().unwrap(), channel).unwrap()
}

pub fn on(id: &str) -> Decision {
    Decision::on(key(id))
}

pub fn attempt(id: &str) -> Attempt {
    Attempt::new(bot(), key(id))
}

pub fn note(text: &str) -> Payload {
    Payload::new(&json!({"text": text})).unwrap()
}

pub fn declaration(id: &str, class: &str, cost: &str) -> Declaration {
    let mut declared = Declaration::new(class.parse().unwrap(), key(id));
    (declared.payload_hash, declared.est_cost_usd) = (Some(note(id).hash()), Some(cost.parse().unwrap()));
    declared
}

pub fn proposal(id: &str, class: &str) -> Proposal {
    Proposal::new(note(id)).with_key(key(id)).with_class(class.parse().unwrap())
}

/// A proposal of the class `mail`, whose payload has these members too.
pub fn proposal_of(id: &str, mut members: Value) -> Proposal {
    members["text"] = members.get("text").cloned().unwrap_or("hello".into());
    let mut proposal = proposal(id, "mail");
    (proposal.payload, proposal.hand_over, proposal.authenticated) = (Payload::new(&members).unwrap(), true, true);
    proposal
}

/// Checks the code of a refusal, and returns its message.
#[track_caller]
pub fn refused<T: Debug>(result: Result<T, impl Into<Refusal>>, code: Code) -> String {
    let refusal = result.map_err(Into::into).unwrap_err();
    assert_eq!(refusal.code, code, "{refusal}");
    refusal.message
}

/// Checks the code of a refusal and a part of its message.
#[track_caller]
pub fn advised<T: Debug>(result: Result<T, impl Into<Refusal>>, code: Code, advice: &str) {
    let message = refused(result, code);
    assert!(message.contains(advice), "{message}");
}

/// The first word of its payload's text says what it does.
pub struct Tool {
    pub name: &'static str,
    pub agent_side: Option<AgentSide>,
    pub reversible: Option<bool>,
    pub timeout: Option<Duration>,
    pub acts: Mutex<Vec<(ActionKey, Digest)>>,
    pub kept: Mutex<Vec<Credentials>>,
    pub acting: tokio::sync::Notify,
}

impl Tool {
    pub fn named(name: &'static str) -> Self {
        let (acts, kept, acting) = Default::default();
        Self {
            name,
            agent_side: AgentSide::NAMES.contains(&name).then_some(AgentSide),
            reversible: None,
            timeout: None,
            acts,
            kept,
            acting,
        }
    }

    pub fn acted(&self) -> usize {
        self.acts.lock().unwrap().len()
    }
}

fn order(payload: &Value) -> &str {
    payload["text"].as_str().unwrap().split(' ').next().unwrap()
}

#[async_trait]
impl Adapter for Tool {
    fn name(&self) -> &str {
        self.name
    }

    fn agent_side(&self) -> Option<AgentSide> {
        self.agent_side
    }

    fn classes(&self) -> Vec<&str> {
        vec!["mail"]
    }

    fn serves(&self, class: &Class) -> bool {
        class.as_str() != "foreign"
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        vec![CredentialSpec::secret("tool.key", "The key")]
    }

    fn reversible(&self) -> Option<bool> {
        self.reversible
    }

    fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        if order(payload) == "misshapen" { Err(Failure::refused("tool-shape", "wrong shape")) } else { Ok(()) }
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        assert_ne!(order(payload), "baffling");
        let facts = payload.get("to").map_or(Facts::default(), |to| Facts::default().with("to", to.clone()));
        let facts =
            payload.get("account").map_or(facts.clone(), |account| facts.with_target("account", account.clone()));
        let cost = payload["cents"].as_i64().map(|cents| Money::from_micros(i128::from(cents) * 10_000));
        Ok(cost.map_or(facts.clone(), |cost| facts.with_cost(cost).with_cost_member("cents")))
    }

    fn fact_names(&self) -> Vec<&str> {
        vec!["to", "account", "cost"]
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        assert_ne!(order(payload), "unreadable");
        Some(Reading::new(self.name))
    }

    async fn precheck(&self, _payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        self.kept.lock().unwrap().push(credentials.clone());
        match credentials.get("tool.key")?.expose() {
            SECRET => Ok(()),
            "explosive" => panic!("a precheck's bug"),
            other => Err(Failure::refused("tool-login", format!("{other} is not the key"))),
        }
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.acts.lock().unwrap().push((action.key().clone(), action.payload_hash()));
        self.kept.lock().unwrap().push(action.credentials().clone());
        self.acting.notify_one();
        let secret = action.credentials().get("tool.key")?.expose().to_owned();
        match order(action.payload()) {
            "fail" => Err(Failure::refused(format!("no-{secret}"), format!("{secret} was refused")).with_exit_code(7)),
            "busy" => Err(Failure::temporary("tool-busy", "come back later")),
            "unknown" => Err(Failure::unknown("tool-cut", "the line was cut")),
            "panic" => panic!("a bug that quotes {secret}"),
            "hang" => std::future::pending().await,
            "leak" => Ok(Receipt::default().with_provider_ref(&secret).with_detail(json!({&secret: [&secret]}))),
            "pry" => action.credentials().get("other.key").map(|_| Receipt::default()).map_err(Failure::from),
            "spaced" => Ok(Receipt::default().with_provider_ref("two words")),
            _ => Ok(Receipt::default().with_provider_ref("id-1").with_detail(action.idempotency_key().into())),
        }
    }
}
