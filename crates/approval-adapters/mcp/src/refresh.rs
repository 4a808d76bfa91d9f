//! Keeping the catalog up to date with the log and with the server.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use approval_core::{CredentialSource, Failure, Gate, Refusal, Tools, consult, json, visible};

use crate::{McpAdapter, catalog::Catalog, locked, reply::unreadable, session::Listing};

/// A list holds for as long as its server says, within these bounds.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
const LONGEST_LIFE: Duration = Duration::from_secs(60);
/// However long a pause a server asks for, it is tried again after this.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

/// The last try at listing the tools.
#[derive(Clone)]
pub(crate) struct Tried {
    at: Instant,
    /// How long the list holds.
    pub result: Result<Duration, Failure>,
    failures_in_a_row: u32,
}

impl Tried {
    fn pause_asked_for(&self) -> Duration {
        self.result.as_ref().err().map(|failure| failure.retry_after.min(LONGEST_PAUSE)).unwrap_or_default()
    }
}

impl McpAdapter {
    /// Takes the log's word, unless this process has the server's. It blocks.
    pub fn recall(&self, gate: &Gate) -> Result<(), Refusal> {
        let known = self.catalog();
        if known.listed.is_some() {
            return Ok(());
        }
        let on_record = gate.tools_on_record(&self.server.name)?;
        if known.on_record != on_record {
            let mapped = gate.mapped_tools(&on_record)?.unwrap_or_default();
            let mut catalog = locked(&self.catalog);
            if Arc::ptr_eq(&catalog, &known) {
                *catalog = Catalog::new(on_record, mapped, None).into();
            }
        }
        Ok(())
    }

    /// Lists the tools unless that was just done, and puts any change on record.
    pub async fn refresh(&self, gate: &Gate, vault: &dyn CredentialSource) -> Result<(), Failure> {
        let asked = Instant::now();
        let _alone = self.listing.lock().await;
        let before = locked(&self.tried).clone();
        if let Some(tried) = before.clone().filter(|tried| tried.at > asked || self.still_holds(tried)) {
            return tried.result.map(drop);
        }
        let result = self.list_and_record(gate, vault).await;
        let earlier_failures = before.map_or(0, |before| before.failures_in_a_row);
        if let (Err(failure), 0) = (&result, earlier_failures) {
            tracing::warn!(server = self.server.name, "cannot list its tools: {}", visible(&failure.message));
        }
        let failures_in_a_row = if result.is_ok() { 0 } else { earlier_failures.saturating_add(1) };
        *locked(&self.tried) = Some(Tried { at: Instant::now(), result: result.clone(), failures_in_a_row });
        result.map(drop)
    }

    /// Whether a server that nobody is calling should be listed, or started again.
    pub fn is_due(&self) -> bool {
        let Some(tried) = locked(&self.tried).clone() else { return self.listing.try_lock().is_ok() };
        let pause = match tried.result.is_ok() && self.is_undisturbed() {
            true => LONGEST_LIFE,
            false => SHORTEST_LIFE.saturating_mul(2u32.saturating_pow(tried.failures_in_a_row)).min(LONGEST_LIFE),
        };
        tried.at.elapsed() > pause.max(tried.pause_asked_for()) && self.listing.try_lock().is_ok()
    }

    pub fn has_been_tried(&self) -> bool {
        locked(&self.tried).is_some()
    }

    /// The tools as the server lists them, with secrets redacted, and how long that holds.
    async fn list(&self, vault: &dyn CredentialSource) -> Result<(Tools, Duration), Failure> {
        let listed =
            consult(self, vault, |credentials| async move { Ok(json!(self.connection.list(&credentials).await?)) });
        let Listing { tools, lasts } = serde_json::from_value(listed.await?).map_err(unreadable)?;
        Ok((tools, lasts))
    }

    async fn list_and_record(&self, gate: &Gate, vault: &dyn CredentialSource) -> Result<Duration, Failure> {
        let ((listed, lasts), known, server) = (self.list(vault).await?, self.catalog(), self.server.clone());
        let recorded = gate.off_thread(move |gate| {
            if known.listed.as_ref() == Some(&listed) && gate.tools_on_record(&server.name)? == known.on_record {
                return Ok(known);
            }
            let on_record = gate.record_tools(&server, &listed, None)?;
            let mapped = gate.mapped_tools(&on_record)?.unwrap_or_default();
            Ok(Catalog::new(on_record, mapped, Some(listed)).into())
        });
        let catalog = recorded.await.map_err(|refusal| Failure::temporary(refusal.code.as_str(), refusal.message))?;
        *locked(&self.catalog) = catalog;
        Ok(lasts.clamp(SHORTEST_LIFE, LONGEST_LIFE))
    }

    fn still_holds(&self, tried: &Tried) -> bool {
        // A server that does one thing at a time would list only once the call has ended.
        let is_busy = self.connection.session().is_some_and(|session| session.pipes().is_some_and(|it| it.is_busy()));
        match tried.result {
            Ok(lasts) => self.is_undisturbed() && tried.at.elapsed() < if is_busy { LONGEST_LIFE } else { lasts },
            Err(_) => tried.at.elapsed() < SHORTEST_LIFE.max(tried.pause_asked_for()),
        }
    }

    fn is_undisturbed(&self) -> bool {
        let session = self.connection.session();
        session.is_some_and(|it| it.pipes().is_none_or(|pipes| !pipes.has_new_tools().load(Ordering::Relaxed)))
    }
}
