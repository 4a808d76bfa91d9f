//! Gating a closure, by lending it an adapter for the length of one call.

use std::{
    future::Ready,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;

use crate::{Actor, Adapter, Approved, Class, Code, Executed, Failure, Gate, NotExecuted, Proposal, Receipt, Refusal};

type Acted = Result<Receipt, Failure>;

impl Gate {
    /// [Proposes](Self::propose) an action, waits up to `timeout` for its [permit](Self::permit), and
    /// [executes](Self::execute) it by calling `act`, at most once. The log has `name` where it would have an
    /// [adapter's](Adapter::name). The proposal must name its class.
    ///
    /// `act` returns what [`Adapter::act`] does: a receipt, [`Failure::refused`] if there was certainly no effect, or
    /// [`Failure::unknown`]. If it panics or is dropped part-way, the outcome is unknown. It has no time limit.
    ///
    /// The approver sees the payload as JSON and nothing that `act` captures, so put all that matters in the payload.
    /// The action counts as irreversible and has no facts. The gate knows none of the closure's secrets and so redacts
    /// none: keep them out of what it returns.
    ///
    /// # Errors
    ///
    /// Those of the three steps. After `pending`, make the same call again; after `already-executed`, `act` was not
    /// called again. `usage` for a proposal with no class or with `hand_over`, and `payload-mismatch` if a human granted
    /// an edit in its place.
    ///
    #[doc = include_str!("../gate/example.md")]
    /// # gate.grant(&owner, &Decision::on(key))?;
    /// let proposal = Proposal::new(post).with_class("public.post".parse()?);
    /// let publish = async |action: Approved| {
    ///     println!("{}", action.payload()["text"]);
    ///     Ok(Receipt::default())
    /// };
    /// gate.propose_and_run(&agent, "blog", &proposal, Duration::from_secs(600), publish).await?;
    /// # Ok(()) }
    /// ```
    pub async fn propose_and_run<F, Acting>(
        &self,
        actor: &Actor,
        name: &str,
        proposal: &Proposal,
        timeout: Duration,
        act: F,
    ) -> Result<Executed, NotExecuted>
    where
        F: FnOnce(Approved) -> Acting + Send,
        Acting: Future<Output = Acted> + Send,
    {
        let unproposed = |refusal| NotExecuted::new(refusal, name, None);
        let misused = |message| unproposed(Refusal::new(Code::Usage, message));
        let class = proposal.class.clone().ok_or_else(|| misused("name its class (`Proposal::with_class`)"))?;
        if proposal.hand_over {
            return Err(misused("a closure runs in this process, so it cannot be handed over"));
        }
        // The closure may borrow from its caller, so it stays behind while another thread proposes.
        let stand_in = Closure::<fn(Approved) -> Ready<Acted>>::new(name, class.clone(), None);
        let (proposer, proposed) = (actor.clone(), proposal.clone());
        let key =
            self.off_thread(move |gate| gate.propose(&proposer, &stand_in, &proposed)).await.map_err(unproposed)?.key;
        let permit = self.permit(actor, &key, timeout).await.map_err(|why| NotExecuted::new(why, name, Some(key)))?;
        // A closure may act on what it captured, which an edit would not have changed.
        permit.only_for(proposal.payload.clone()).execute(&Closure::new(name, class, Some(act)), &()).await
    }
}

struct Closure<F> {
    name: String,
    class: Class,
    act: Mutex<Option<F>>,
}

impl<F> Closure<F> {
    fn new(name: &str, class: Class, act: Option<F>) -> Self {
        Self { name: name.into(), class, act: Mutex::new(act) }
    }
}

#[async_trait]
impl<F, Acting> Adapter for Closure<F>
where
    F: FnOnce(Approved) -> Acting + Send,
    Acting: Future<Output = Acted> + Send,
{
    fn name(&self) -> &str {
        &self.name
    }

    fn classes(&self) -> Vec<&str> {
        vec![self.class.as_str()]
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    async fn act(&self, action: &Approved) -> Acted {
        let act = self.act.lock().unwrap_or_else(PoisonError::into_inner).take();
        let act = act.ok_or_else(|| Failure::refused("closure-spent", "the closure was already called"))?;
        let (key, payload, credentials) = (action.key.clone(), action.payload.clone(), action.credentials.clone());
        act(Approved { key, payload, credentials, start: action.start }).await
    }
}
