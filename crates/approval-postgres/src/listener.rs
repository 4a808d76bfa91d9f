//! The second connection, which wakes waiters and holds the store's presence, from the first need of either until the
//! store is dropped. It reconnects by itself, so an execution stays present while its store makes no call.

use std::{future::poll_fn, sync::OnceLock, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_postgres::Client;

use crate::{Settings, failure::Failure, io_thread::block_on, presence::Presence, url::Target};

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Listener(OnceLock<watch::Receiver<Status>>);

#[derive(Default, Clone, Copy)]
struct Status {
    records: u64,
    /// How often the log has been found shorter than before.
    cuts: u64,
    is_present: bool,
}

impl Listener {
    pub async fn beyond(&self, seen: u64, settings: &Settings) {
        let mut status = self.started(settings);
        let cuts = status.borrow().cuts;
        // This fails only once the I/O thread has stopped, which the borrowed settings prevent.
        let _ = status.wait_for(|status| status.records > seen || status.cuts != cuts).await;
    }

    pub fn wait_until_present(&self, settings: &Settings) -> Result<(), Failure> {
        let mut status = self.started(settings);
        let present = block_on(settings.patience, async { status.wait_for(|status| status.is_present).await.is_ok() });
        if present == Some(true) { Ok(()) } else { Err(Failure::Lost("a second connection could not be made".into())) }
    }

    fn started(&self, settings: &Settings) -> watch::Receiver<Status> {
        let start = || {
            let (sender, receiver) = watch::channel(Status::default());
            let (target, limit) = (settings.target.clone(), settings.patience / 2);
            settings.io_thread.handle.spawn(keep_listening(target, settings.presence, limit, sender));
            receiver
        };
        self.0.get_or_init(start).clone()
    }
}

async fn keep_listening(target: Target, presence: Presence, limit: Duration, status: watch::Sender<Status>) {
    loop {
        if let Ok(Ok((client, mut connection))) =
            timeout(target.connect_limit(), target.config.connect(target.tls.clone())).await
        {
            let notifications = Notify::new();
            let forward = async {
                while let Some(Ok(_)) = poll_fn(|context| connection.poll_message(context)).await {
                    notifications.notify_one();
                }
            };
            tokio::select! {
                () = forward => {}
                _ = count_when_notified(&client, presence, &notifications, limit, &status) => {}
            }
            status.send_modify(|status| status.is_present = false);
        }
        sleep(PAUSE).await;
    }
}

/// Anybody may send a notification, so one is only a reason to look. The first look comes after `LISTEN`, which
/// covers what was committed while there was no connection.
async fn count_when_notified(
    client: &Client,
    presence: Presence,
    notifications: &Notify,
    limit: Duration,
    status: &watch::Sender<Status>,
) -> Option<()> {
    timeout(limit, client.batch_execute(&format!("{}; LISTEN approval", presence.lock()))).await.ok()?.ok()?;
    status.send_modify(|status| status.is_present = true);
    let count = client.prepare("SELECT greatest(max(seq), 0) FROM approval.records");
    let count = timeout(limit, count).await.ok()?.ok()?;
    loop {
        let row = timeout(limit, client.query_one(&count, &[])).await.ok()?.ok()?;
        let records = row.try_get::<_, i64>(0).ok()?.unsigned_abs();
        status.send_modify(|status| {
            (status.records, status.cuts) = (records, status.cuts + u64::from(records < status.records))
        });
        // Looking now and then unasked is how a connection that died silently is noticed.
        let _ = timeout(limit, notifications.notified()).await;
    }
}
