//! Requests and decisions as a stream. A record is reported only if the fold lets it move its action.

use std::{
    collections::HashSet,
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    vec,
};

use approval_log::{EventKind, Record};
use futures_core::Stream;

use super::{Action, Gate, Txn, lookup::PAGE, wait::PAUSE_AFTER_ERROR};
use crate::{Actor, Code, Refusal, refusal::refuse};

/// A request, or the decision or other end that it came to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Update {
    /// The number of its record. [Subscribe](Gate::subscribe) with it to go on from here.
    pub seq: u64,
    /// `Requested`, `Granted`, `Rejected`, `Revoked`, `Withdrawn` or `Expired`.
    pub kind: EventKind,
    /// The human who granted, rejected or revoked it. Anybody who can write the log can stop an action, so in a
    /// protected log a no without the owner's signature has no name here.
    pub decided_by: Option<Actor>,
    /// The action when this was read, which may be further on: an old request's is no longer pending.
    pub action: Arc<Action>,
}

/// The endless stream of [`Gate::subscribe`]. It holds one page of the log at most, and reads only while it is polled.
#[must_use]
pub struct Subscription {
    gate: Gate,
    /// The last record that was read.
    read: u64,
    unsent: vec::IntoIter<Update>,
    reading: Option<NextPage>,
    has_failed: bool,
}

type NextPage = Pin<Box<dyn Future<Output = Result<Page, Refusal>> + Send>>;

struct Page {
    last: u64,
    updates: Vec<Update>,
}

impl Gate {
    /// Follows the requests and decisions after record number `after`, in order, whichever process records them. Zero
    /// starts at the beginning, and the head in [`standing`](Self::standing) starts now.
    ///
    /// Only what the gate believes is reported, so a forged grant is not. A [standing approval](Self::allow) shows as a
    /// grant with no request. An expiry shows once it is [recorded](Self::expire_lapsed).
    ///
    #[doc = include_str!("example.md")]
    /// # use approval_core::log::EventKind;
    /// let asked = gate.subscribe(0).recv().await?;
    /// assert_eq!((asked.kind, &asked.action.key), (EventKind::Requested, &key));
    ///
    /// gate.grant(&owner, &Decision::on(key))?;
    /// let decided = gate.subscribe(asked.seq).recv().await?;
    /// assert_eq!((decided.kind, decided.decided_by.as_ref()), (EventKind::Granted, Some(owner.human())));
    /// # Ok(()) }
    /// ```
    pub fn subscribe(&self, after: u64) -> Subscription {
        Subscription {
            gate: self.clone(),
            read: after,
            unsent: Vec::new().into_iter(),
            reading: None,
            has_failed: false,
        }
    }

    /// Waits for records after `after`.
    async fn next_page(self, after: u64, pause_first: bool) -> Result<Page, Refusal> {
        if pause_first {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
        loop {
            let page = self.off_thread(move |gate| gate.read(|txn| txn.page(after))).await?;
            if page.last > after {
                return Ok(page);
            }
            self.store.changed(after).await;
        }
    }
}

impl Subscription {
    /// Waits for the next update, as the [`Stream`] does. Dropping the future loses none. [`Gate::subscribe`] has an
    /// example.
    ///
    /// # Errors
    ///
    /// The store's, `log-rolled-back` if the log ends before the record to go on from, and `policy-not-attested` if the
    /// gate has the wrong owner key. An error skips nothing: the next call pauses briefly and tries the same place.
    pub async fn recv(&mut self) -> Result<Update, Refusal> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Update, Refusal>> {
        loop {
            if let Some(update) = self.unsent.next() {
                return Poll::Ready(Ok(update));
            }
            let reading =
                self.reading.get_or_insert_with(|| Box::pin(self.gate.clone().next_page(self.read, self.has_failed)));
            let page = ready!(reading.as_mut().poll(context));
            (self.reading, self.has_failed) = (None, page.is_err());
            let Page { last, updates } = page?;
            (self.read, self.unsent) = (last, updates.into_iter());
        }
    }
}

impl Stream for Subscription {
    type Item = Result<Update, Refusal>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_recv(context).map(Some)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("read", &self.read).finish_non_exhaustive()
    }
}

impl Txn<'_> {
    fn page(&self, after: u64) -> Result<Page, Refusal> {
        // With the wrong key, every grant would be passed over as a forgery.
        self.refuse_wrong_key()?;
        let head = self.head().map_or(0, |head| head.seq);
        if head < after {
            refuse!(LogRolledBack, "the log ends at record {head}, so nothing can follow on from record {after}");
        }
        let records = self.ledger.range(after, PAGE)?;
        let last = records.last().map_or(after, Record::seq);
        let keys: HashSet<_> =
            records.iter().filter(|it| is_reported(it.kind())).filter_map(Record::action_key).collect();
        let mut updates = Vec::new();
        for key in keys {
            let mut moves = Vec::new();
            let folded = self.fold(key, |record, action| {
                if after < record.seq()
                    && record.seq() <= last
                    && is_reported(record.kind())
                    && action.asked().is_some()
                {
                    moves.push(record.clone());
                }
            });
            let action = match folded {
                Ok(Some(action)) => Arc::new(action),
                Err(refusal) if refusal.code != Code::ActionNotRegistered => return Err(refusal),
                _ => continue,
            };
            moves.retain(|record| record.kind() != EventKind::Requested || !action.is_standing_approval());
            updates.extend(moves.iter().map(|record| Update {
                seq: record.seq(),
                kind: record.kind(),
                decided_by:
                    (is_decision(record.kind()) && self.trust.believes_human(record)).then(|| record.actor().clone()),
                action: action.clone(),
            }));
        }
        updates.sort_unstable_by_key(|update| update.seq);
        Ok(Page { last, updates })
    }
}

fn is_decision(kind: EventKind) -> bool {
    matches!(kind, EventKind::Granted | EventKind::Rejected | EventKind::Revoked)
}

fn is_reported(kind: EventKind) -> bool {
    is_decision(kind) || matches!(kind, EventKind::Requested | EventKind::Withdrawn | EventKind::Expired)
}
