//! Propose, wait, execute: the one flow behind `do`, `run --class` and the MCP tools.

use std::time::{Duration, Instant};

use approval_core::{
    ActionKey, Adapter, Bookkeeper, Code, Executed, NotExecuted, Outcome, Payload, Proposal, Refusal, Start, State,
    async_trait, perform,
};

use crate::{Gateway, Progress};

const COUNT_VOTES_EVERY: Duration = Duration::from_secs(2);

/// For an adapter that runs where the credentials are. `pending` is told if there is waiting to do, and of each vote.
pub async fn carry_out(
    gateway: &dyn Gateway,
    adapter: &str,
    proposal: Proposal,
    wait: Duration,
    pending: &(dyn Fn(&Progress) + Sync),
) -> Result<Progress, Refusal> {
    let began = Instant::now();
    let progress = gateway.propose_patiently(adapter, proposal, wait).await?;
    if !progress.state.is_live() || (progress.problem.is_some() && (wait.is_zero() || !progress.retrying)) {
        return Ok(progress);
    }
    wait_and_tell(gateway, progress, wait.saturating_sub(began.elapsed()), pending).await
}

async fn wait_and_tell(
    gateway: &dyn Gateway,
    mut progress: Progress,
    time: Duration,
    pending: &(dyn Fn(&Progress) + Sync),
) -> Result<Progress, Refusal> {
    let (began, mut told) = (Instant::now(), None);
    loop {
        let (left, is_undecided) = (time.saturating_sub(began.elapsed()), progress.state == State::Requested);
        let news = Some((progress.current_key().clone(), progress.approvals.clone()));
        if is_undecided && !left.is_zero() && told != news {
            pending(&progress);
            told = news;
        }
        // A vote ends nobody's wait.
        let turn = if is_undecided && progress.approvals.is_some() { left.min(COUNT_VOTES_EVERY) } else { left };
        progress = gateway.wait(&progress.action_key, turn).await?;
        if turn == left || !progress.state.is_live() {
            return Ok(progress);
        }
    }
}

/// How [`run_here`] ended.
#[derive(Debug)]
pub enum Ran {
    /// It was allowed, and this process tried it.
    Here(Result<Executed, NotExecuted>),
    /// It is undecided, refused or already spent. [`Progress::verdict`] says which.
    Not(Progress),
}

/// For an adapter that runs in this process and needs no credentials.
pub async fn run_here(
    gateway: &dyn Gateway,
    adapter: &dyn Adapter,
    proposal: Proposal,
    wait: Duration,
    pending: &(dyn Fn(&Progress) + Sync),
) -> Result<Ran, Refusal> {
    let (began, name) = (Instant::now(), adapter.name());
    let mut lost: Option<(ActionKey, u64)> = None;
    loop {
        let mut progress = gateway.propose(name, proposal.clone()).await?;
        if matches!(progress.state, State::Requested | State::Started) && !wait.is_zero() {
            progress = wait_and_tell(gateway, progress, wait.saturating_sub(began.elapsed()), pending).await?;
        }
        if !matches!(progress.state, State::Registered | State::Granted) {
            return Ok(Ran::Not(progress));
        }
        let (key, payload) = (&progress.action_key, &proposal.payload);
        let ran = perform(&mut ThroughGateway { gateway, name, key, payload }, key, payload, adapter, &()).await;
        // An identical call took the key, or the spend sent it to a human: see where it stands now.
        let overtaken =
            matches!(&ran, Err(not) if matches!(not.refusal().code, Code::AlreadyExecuted | Code::TokenRequired));
        let place = Some((key.clone(), progress.seq));
        if !overtaken || lost == place {
            return Ok(Ran::Here(ran));
        }
        lost = place;
    }
}

struct ThroughGateway<'a> {
    gateway: &'a dyn Gateway,
    name: &'a str,
    key: &'a ActionKey,
    payload: &'a Payload,
}

#[async_trait]
impl Bookkeeper for ThroughGateway<'_> {
    fn adviser(&self) -> approval_core::Adviser {
        crate::advice
    }

    async fn start(&mut self) -> Result<Start, Refusal> {
        self.gateway.start(self.name, self.key, self.payload.clone()).await
    }

    async fn finish(&mut self, outcome: Outcome, _: Option<&approval_core::Failure>) -> Result<u64, Refusal> {
        self.gateway.finish(self.name, self.key, outcome).await
    }
}
