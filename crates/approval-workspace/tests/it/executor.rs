//! The executor and the gateway in front of it, with a far side that fails on cue.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use approval_core::{
    Action, ActionKey, Adapter, Approved, Code, Credentials, Decision, Failure, Payload, Proposal, Receipt, Secret,
    State, Value, async_trait, json,
};
use approval_workspace::{Executor, Gateway, Job, LocalGateway, Registry, Stage};

use crate::scratch::{Scratch, alice, bot};

const LONG: Duration = Duration::from_secs(60);

#[derive(Default)]
struct FarSide {
    prechecks: Mutex<VecDeque<Failure>>,
    acts: Mutex<VecDeque<Failure>>,
    idempotency_keys: Mutex<Vec<String>>,
}

#[async_trait]
impl Adapter for FarSide {
    fn name(&self) -> &str {
        "far"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["public.post"]
    }

    async fn precheck(&self, _: &Value, _: &Credentials) -> Result<(), Failure> {
        self.prechecks.lock().unwrap().pop_front().map_or(Ok(()), Err)
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.idempotency_keys.lock().unwrap().push(action.idempotency_key());
        self.acts.lock().unwrap().pop_front().map_or(Ok(Receipt::default().with_detail(json!("posted"))), Err)
    }
}

struct Rig {
    scratch: Scratch,
    far: Arc<FarSide>,
    executor: Executor,
    gateway: LocalGateway,
}

impl Rig {
    fn new(prechecks: Vec<Failure>, acts: Vec<Failure>) -> Self {
        let (scratch, prechecks, acts) = (Scratch::attested(), Mutex::new(prechecks.into()), Mutex::new(acts.into()));
        let far = Arc::new(FarSide { prechecks, acts, ..FarSide::default() });
        let adapters =
            Arc::new(Registry::new(scratch.workspace.paths.root.clone()).unwrap().with(far.clone()).unwrap());
        let executor = Executor::new(
            scratch.workspace.create_vault(&Secret::new("a passphrase for tests")).unwrap(),
            adapters.clone(),
        );
        let gateway = LocalGateway::served(bot(), executor.clone(), adapters);
        Self { scratch, far, executor, gateway }
    }

    fn granted_to(&self, requester: &str) -> Action {
        let gate = &self.scratch.workspace.gate;
        gate.propose(&requester.parse().unwrap(), &*self.far, &proposal()).unwrap();
        gate.grant(&alice(), &Decision::on(key())).unwrap().action
    }

    async fn held_up(&self) -> Job {
        let job = self.executor.take_up(&self.granted_to("agent:bot")).unwrap();
        assert!(matches!(job.at_rest().await, Stage::HeldUp { .. }));
        job
    }

    fn action(&self) -> Action {
        self.scratch.workspace.gate.action(&key()).unwrap()
    }

    fn tries(&self) -> Vec<String> {
        self.far.idempotency_keys.lock().unwrap().clone()
    }
}

fn key() -> ActionKey {
    "k".parse().unwrap()
}

fn proposal() -> Proposal {
    let mut proposal = Proposal::new(Payload::new(&json!({})).unwrap());
    proposal.key = Some(key());
    proposal
}

fn busy() -> Failure {
    Failure::temporary("far-451", "try later")
}

#[tokio::test]
async fn an_outage_before_the_start_spends_nothing_and_the_agent_keeps_waiting() {
    let rig = Rig::new(vec![busy(), busy()], vec![]);
    rig.held_up().await;
    assert_eq!((rig.action().state, rig.action().cause_code()), (State::Granted, Some("far-451")));
    let told = rig.gateway.propose("far", proposal()).await.unwrap().verdict().unwrap_err();
    assert!(told.code == Code::Pending && told.message.contains("try later"), "{told}");
    let done = rig.gateway.wait(&key(), LONG).await.unwrap();
    assert_eq!((done.state, done.detail, done.problem, rig.tries().len()), (State::Executed, json!("posted"), None, 1));
}

#[tokio::test]
async fn an_obstacle_that_needs_somebody_ends_the_wait_and_keeps_the_grant() {
    let rig = Rig::new(vec![Failure::refused("far-535", "wrong password"); 9], vec![]);
    rig.held_up().await;
    let told = rig.gateway.wait(&key(), LONG).await.unwrap().verdict().unwrap_err();
    assert_eq!((told.code, told.adapter_code.as_deref()), (Code::AdapterPrecheckRefused, Some("far-535")));
    rig.far.prechecks.lock().unwrap().clear();
    assert_eq!(rig.gateway.propose("far", proposal()).await.unwrap().state, State::Executed);
}

#[tokio::test]
async fn a_temporary_failure_is_tried_again_inside_one_start_until_a_result_is_unknown() {
    let rig = Rig::new(vec![], vec![busy(), Failure::unknown("far-cut", "the line was cut"), busy()]);
    rig.held_up().await;
    assert!(rig.action().is_between_tries());
    let told = rig.gateway.wait(&key(), LONG).await.unwrap().verdict().unwrap_err();
    assert!(told.code == Code::ExecutionIndeterminate && told.message.contains("the line was cut"), "{told}");
    assert_eq!(rig.tries(), vec![rig.action().reference().unwrap(); 2]);
}

#[tokio::test]
async fn no_try_comes_before_the_pause_that_the_far_side_asked_for() {
    let asking = |seconds| vec![busy().with_retry_after(Some(Duration::from_secs(seconds)))];
    let ended = async |rig: Rig| {
        let (granted, began) = (rig.granted_to("agent:bot"), std::time::Instant::now());
        rig.executor.take_up(&granted).unwrap().ended().await;
        (rig.action().state, rig.tries().len(), began.elapsed())
    };
    let rigs = (Rig::new(asking(3), vec![]), Rig::new(vec![], asking(3)), Rig::new(vec![], asking(u64::MAX)));
    let (before, after, too_long) = tokio::join!(ended(rigs.0), ended(rigs.1), ended(rigs.2));
    for (state, _, took) in [before, after] {
        assert!(state == State::Executed && took >= Duration::from_secs(3), "{state} after {took:?}");
    }
    assert_eq!((too_long.0, too_long.1), (State::Failed, 1));
}

#[tokio::test]
async fn revoking_ends_the_tries() {
    let rig = Rig::new(vec![], vec![busy(); 9]);
    rig.held_up().await;
    rig.scratch.workspace.gate.revoke(&alice(), &Decision::on(key()).with_note("too late now")).unwrap();
    let ended = rig.gateway.wait(&key(), LONG).await.unwrap();
    let told = ended.verdict().unwrap_err();
    assert!(ended.state == State::Failed && told.code == Code::Rejected && told.message.contains("too late now"));
    assert!(!rig.action().can_be_retried());
}

#[tokio::test]
async fn no_try_is_made_under_a_policy_that_is_unattested_or_forbids_it() {
    let rig = Rig::new(vec![], vec![busy()]);
    let job = rig.executor.take_up(&rig.granted_to("agent:bot")).unwrap();
    job.at_rest().await;
    rig.scratch.write_policy("defaults: { autonomy: human-only }");
    job.try_now();
    assert!(matches!(job.at_rest().await, Stage::HeldUp { .. }));
    rig.scratch.workspace.gate.attest(&alice()).unwrap();
    job.try_now();
    assert!(matches!(job.at_rest().await, Stage::Ended(Err(why)) if why.message.contains("keeps it for humans")));
    assert_eq!((rig.action().state, rig.tries().len()), (State::Failed, 1));
}

#[tokio::test]
async fn stopping_leaves_a_certain_failure_and_no_open_start() {
    let rig = Rig::new(vec![], vec![busy(); 9]);
    rig.held_up().await;
    rig.executor.stop().await;
    assert!(rig.action().can_be_retried());
    let retry = rig.scratch.workspace.gate.retry(&alice(), &key()).unwrap().action;
    assert!(rig.executor.take_up(&retry).is_none());
    let told = rig.gateway.wait(&key(), Duration::ZERO).await.unwrap();
    assert_eq!((told.state, told.retried_as), (State::Granted, Some(retry.key)));
}

#[tokio::test]
async fn no_start_is_made_in_a_humans_name() {
    let rig = Rig::new(vec![], vec![]);
    rig.executor.take_up(&rig.granted_to("human:alice")).unwrap().at_rest().await;
    let action = rig.action();
    assert_eq!((action.state, action.records.last().unwrap().actor().as_str()), (State::Executed, "agent:serve"));
}
