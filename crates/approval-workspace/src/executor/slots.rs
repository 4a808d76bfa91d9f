//! How many tries are under way at once, and whose.

use approval_core::Actor;

use crate::shares::{Pace, Part, Pool, Shares};

const IN_ALL: u32 = 64;
const FOR_AN_ADAPTER: u32 = 32;
const FOR_AN_AGENT: usize = 16;
const FOR_AN_AGENT_AND_ADAPTER: usize = 8;
/// One try in two pauses, since a try is about twice the work of a call.
const PAUSES: u32 = 2 * FOR_AN_AGENT_AND_ADAPTER as u32;

pub struct Slots {
    pairs: Shares<(Actor, String)>,
    agents: Shares<Actor>,
    adapters: Pool<String>,
}

impl Slots {
    pub fn new() -> Self {
        Self { pairs: Shares::default(), agents: Shares::default(), adapters: Pool::new(IN_ALL, FOR_AN_ADAPTER) }
    }

    /// The narrowest share comes first, so that a long queue holds nothing that others need.
    pub async fn take(&self, pace: &Pace, agent: &Actor, adapter: &str) -> Part {
        let pair = (agent.clone(), adapter.to_owned());
        let of_pair = pace.take(agent, self.pairs.of(&pair, FOR_AN_AGENT_AND_ADAPTER), PAUSES).await;
        let of_agent = self.agents.of(agent, FOR_AN_AGENT).acquire_owned().await.ok();
        self.adapters.take(&pair.1, 1).await.into_iter().chain(of_pair).chain(of_agent).collect()
    }
}
