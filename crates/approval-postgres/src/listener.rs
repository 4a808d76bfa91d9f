//! The second connection, which wakes waiters and holds the store's presence, from the first need of either until the
//! store is dropped. It reconnects by itself, so an execution stays present while its store makes no call.
//!
//! With a session of its own it listens and holds a lock. Behind a pooler, where both would pass to other clients, it
//! polls and renews a lease.

use std::{
    future::poll_fn,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::{
    Settings,
    failure::Failure,
    io_thread::block_on,
    presence::{Presence, RENEWAL},
    url::Target,
};

const PAUSE: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(100);
/// How long a store that is dropped waits for its lease to be ended.
const LEAVE_LIMIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Listener(OnceLock<Arc<Shared>>);

struct Shared {
    status: watch::Sender<Status>,
    /// Anybody may send a notification, so one is only a reason to look.
    look: Notify,
    presence: Presence,
    limit: Duration,
}

#[derive(Default, Clone, Copy)]
struct Status {
    records: u64,
    /// How often the log has been found shorter than before.
    cuts: u64,
    wants_presence: bool,
    is_present: bool,
    is_pooled: bool,
}

impl Listener {
    pub async fn beyond(&self, seen: u64, settings: &Settings) {
        let mut status = self.started(settings).status.subscribe();
        let cuts = status.borrow().cuts;
        // This fails only without a sender, and the listener holds one.
        let _ = status.wait_for(|status| status.records > seen || status.cuts != cuts).await;
    }

    /// So that a store's own waiters need not wait for the next poll.
    pub fn committed(&self) {
        if let Some(shared) = self.0.get().filter(|shared| shared.status.borrow().is_pooled) {
            shared.look.notify_one();
        }
    }

    pub fn wait_until_present(&self, settings: &Settings) -> Result<(), Failure> {
        let is_present = self.started(settings).ask_for_presence(true, settings.patience);
        if is_present { Ok(()) } else { Err(Failure::Lost("a second connection could not be made".into())) }
    }

    fn started(&self, settings: &Settings) -> &Shared {
        self.0.get_or_init(|| {
            let (status, look) = (watch::Sender::new(Status::default()), Notify::new());
            let shared = Arc::new(Shared { status, look, presence: settings.presence, limit: settings.patience / 2 });
            settings.io_thread.handle.spawn(keep_connected(settings.target.clone(), shared.clone()));
            shared
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(shared) = self.0.get().filter(|shared| shared.status.borrow().is_pooled) {
            shared.ask_for_presence(false, LEAVE_LIMIT);
        }
    }
}

async fn keep_connected(mut target: Target, shared: Arc<Shared>) {
    // The database keeps 63 bytes of it.
    let name = target.config.get_application_name().unwrap_or_default();
    let name = format!("{} {}", &name[..name.floor_char_boundary(46)], shared.presence);
    target.config.application_name(name);
    loop {
        if let Ok(Ok((client, mut connection))) =
            timeout(target.connect_limit(), target.config.connect(target.tls.clone())).await
        {
            let forward = async {
                while let Some(Ok(_)) = poll_fn(|context| connection.poll_message(context)).await {
                    shared.look.notify_one();
                }
            };
            tokio::select! {
                () = forward => {}
                _ = shared.follow(&client) => {}
            }
            shared.status.send_modify(|status| status.is_present = false);
        }
        sleep(PAUSE).await;
    }
}

impl Shared {
    /// Returns whether it came about in time.
    fn ask_for_presence(&self, wanted: bool, limit: Duration) -> bool {
        if self.status.send_if_modified(|status| std::mem::replace(&mut status.wants_presence, wanted) != wanted) {
            self.look.notify_one();
        }
        let mut status = self.status.subscribe();
        block_on(limit, async { status.wait_for(|status| status.is_present == wanted).await.is_ok() }) == Some(true)
    }

    /// Returns once the connection has failed.
    async fn follow(&self, client: &Client) -> Option<()> {
        // Only a session that was started for this very connection has had its name from the beginning.
        let sessions = format!(
            "SELECT count(*) FROM pg_catalog.pg_settings WHERE name = 'application_name' AND reset_val LIKE '%{}'",
            self.presence
        );
        let is_pooled = self.number(client, &sessions).await? == 0;
        if !is_pooled {
            // The first look comes after this, which covers what was committed while there was no connection.
            self.run(client, &format!("{}; LISTEN approval", self.presence.lock())).await?;
        }
        self.status.send_modify(|status| (status.is_pooled, status.is_present) = (is_pooled, !is_pooled));
        let mut renewed = None;
        loop {
            if is_pooled {
                self.keep_lease(client, &mut renewed).await?;
            }
            let records = self.number(client, "SELECT greatest(max(seq), 0) FROM approval.records").await?;
            self.status.send_if_modified(|status| {
                status.cuts += u64::from(records < status.records);
                std::mem::replace(&mut status.records, records) != records
            });
            // Looking now and then unasked is also how a connection that died silently is noticed.
            let _ = timeout(if is_pooled { POLL } else { self.limit }, self.look.notified()).await;
        }
    }

    async fn keep_lease(&self, client: &Client, renewed: &mut Option<Instant>) -> Option<()> {
        let (wanted, now) = (self.status.borrow().wants_presence, Instant::now());
        match (wanted, *renewed) {
            (true, last) if last.is_none_or(|last| now - last >= RENEWAL) => {
                self.run(client, &self.presence.renew_lease()).await?
            }
            (false, Some(_)) => self.run(client, &self.presence.end_lease()).await?,
            _ => return Some(()),
        };
        *renewed = wanted.then_some(now);
        self.status.send_modify(|status| status.is_present = wanted);
        Some(())
    }

    async fn run(&self, client: &Client, sql: &str) -> Option<Vec<SimpleQueryMessage>> {
        timeout(self.limit, client.simple_query(sql)).await.ok()?.ok()
    }

    async fn number(&self, client: &Client, sql: &str) -> Option<u64> {
        self.run(client, sql).await?.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()??.parse().ok(),
            _ => None,
        })
    }
}
