//! Telling people that something needs them, by webhook, Slack, ntfy or mail. A notice decides nothing.
//!
//! `outlook` works out from the log what there is to tell, and each destination's `delivery` sends what `marks` does not
//! show as told. So there is no queue to lose, and what has been seen to meanwhile is never sent.

mod delivery;
mod marks;
mod message;
mod notice;
mod outlook;
mod sender;

use std::{collections::HashSet, pin::pin, time::Duration};

use approval_core::{Code, async_trait};
use approval_server::{Channel, Flag, Metrics};
use approval_workspace::{Unlocked, Workspace};
pub use sender::{Sender, new_secret, vault_name};
use tokio::{
    runtime::Builder,
    sync::{oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use self::{delivery::Delivery, outlook::Outlook};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A look takes longer the more is open, so it gets only this share of the time.
const PAUSE_PER_WORK: u32 = 20;
/// A gate that takes longer than this to answer counts as stopped.
const PATIENCE: Duration = Duration::from_secs(30);

/// It sends nothing unless the policy has `notices`.
pub struct Notices(pub Metrics);

#[async_trait]
impl Channel for Notices {
    /// On threads of its own, since the server's may all be waiting for a log that does not answer.
    async fn run(self: Box<Self>, workspace: Workspace, unlocked: Unlocked, closing: Flag) {
        let (running, ended) = oneshot::channel::<()>();
        let started = Builder::new_current_thread().enable_all().build().and_then(|runtime| {
            std::thread::Builder::new().spawn(move || {
                runtime.block_on(run(workspace, unlocked, self.0, closing));
                runtime.shutdown_background();
                drop(running);
            })
        });
        if let Err(error) = started {
            tracing::error!("notices are off: {error}");
        }
        let _ = ended.await;
    }
}

async fn run(workspace: Workspace, unlocked: Unlocked, metrics: Metrics, closing: Flag) {
    let outlook = watch::Sender::new(Outlook::new(unlocked.vault.clone()));
    let (mut names, mut deliveries) = (HashSet::<String>::new(), JoinSet::new());
    while let Some(work) = closing.or(look(&unlocked, &outlook)).await {
        for destination in outlook.borrow().destinations.iter().filter(|it| names.insert(it.name.clone())) {
            match Delivery::new(&destination.name, &workspace, &unlocked, outlook.subscribe()) {
                Ok(delivery) => _ = deliveries.spawn(delivery.run(metrics.clone(), closing.clone())),
                Err(refusal) => tracing::error!("notices to {} are off: {}", destination.name, refusal.message),
            }
        }
        let is_gone = |name: &&String| outlook.borrow().destinations.iter().all(|it| it.name != **name);
        names.iter().filter(is_gone).for_each(|name| metrics.note_destination(name, false));
        closing.or(sleep((work * PAUSE_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))).await;
    }
    deliveries.join_all().await;
}

/// Renews the outlook, and returns how long that took.
async fn look(unlocked: &Unlocked, outlook: &watch::Sender<Outlook>) -> Duration {
    let (began, earlier, open) = (Instant::now(), outlook.borrow().clone(), unlocked.clone());
    let mut renewed = pin!(unlocked.gate.off_thread(move |_| Ok(earlier.renewed(&open))));
    match timeout(PATIENCE, &mut renewed).await {
        Ok(Ok(renewed)) => _ = outlook.send_replace(renewed),
        Ok(Err(refusal)) => outlook.send_modify(|outlook| outlook.lose_log(refusal.code)),
        Err(_) => {
            outlook.send_modify(|outlook| outlook.lose_log(Code::StoreUnreachable));
            let _ = renewed.await;
        }
    }
    began.elapsed()
}
