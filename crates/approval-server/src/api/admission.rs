//! What a call takes of its agent's shares: a place among the open calls, then a turn, then memory.

use std::sync::Arc;

use approval_core::{Actor, Code, Digest, JsonSize, Refusal, Secret};
use approval_workspace::shares::Shares;
use axum::extract::Request;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{Api, Caller, body::Upload};
use crate::{listen::MaxConnections, wire::SMALL_BODY};

/// One agent's open calls may take one in this many of the port's connections.
const AGENTS_TO_FILL_A_PORT: usize = 4;
/// How many of one agent's calls are worked on at once. A call that waits for a human or an outcome is not.
const TURNS: usize = 2;
/// One call in each pause.
const PAUSES: u32 = TURNS as u32;
/// Up to here, handing a body to another thread takes longer than parsing it.
const PARSED_IN_PLACE: usize = 4 << 10;

#[derive(Default)]
pub struct Admission {
    /// By the hash of the key, so that turning a call away reads no vault.
    open_calls: Shares<Digest>,
    turns: Shares<Actor>,
}

impl Api {
    /// The call is open until this is dropped.
    pub(super) fn open_call(&self, key: &Secret, request: &Request) -> Result<OwnedSemaphorePermit, Refusal> {
        let connections = request.extensions().get::<MaxConnections>().map_or(0, |most| most.0);
        let limit = (connections / AGENTS_TO_FILL_A_PORT).max(1);
        self.admission.open_calls.of(&Digest::of(key.expose()), limit).try_acquire_owned().map_err(|_| {
            let message = format!("this agent is at its limit of {limit} open calls; repeat this once one has ended");
            Refusal::new(Code::RateLimited, message)
        })
    }

    /// Parses the body once it is the call's turn and there is memory for it.
    pub(super) async fn admit<T: Send + 'static>(
        self: &Arc<Self>,
        agent: Actor,
        upload: Upload,
        parse: fn(&[u8]) -> T,
    ) -> Result<(T, Caller), Refusal> {
        let (arrived, length) = (Instant::now(), upload.bytes().len());
        let turn = self.executor.pace().take(&agent, self.admission.turns.of(&agent, TURNS), PAUSES).await;
        let (size, upload) = run(length <= SMALL_BODY, move || (JsonSize::of(upload.bytes()), upload)).await?;
        let memory = Arc::new(self.adapters.memory_to_read(size.check()?).await);
        // The thread keeps the memory, since it goes on if the client hangs up.
        let (parsed, memory) = run(length <= PARSED_IN_PLACE, move || (parse(upload.bytes()), memory)).await?;
        Ok((parsed, Caller::new(self.clone(), agent, turn, memory, arrived.elapsed())))
    }
}

async fn run<T: Send + 'static>(is_quick: bool, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    if is_quick {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(|error| Refusal::new(Code::Internal, error.to_string()))
}
