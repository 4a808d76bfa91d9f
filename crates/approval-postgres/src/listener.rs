//! Waking waiters. A second connection listens for commits, from the first wait until the store is dropped.

use std::{future::poll_fn, sync::OnceLock, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_postgres::Client;

use crate::{Settings, url::Target};

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Listener(OnceLock<watch::Receiver<Heard>>);

#[derive(Default, Clone, Copy)]
struct Heard {
    records: u64,
    /// How often the log has been found shorter than before.
    cuts: u64,
}

impl Listener {
    pub async fn beyond(&self, seen: u64, settings: &Settings) {
        let start = || {
            let (sender, receiver) = watch::channel(Heard::default());
            settings.reactor.handle.spawn(keep_listening(settings.target.clone(), settings.patience / 2, sender));
            receiver
        };
        let mut heard = self.0.get_or_init(start).clone();
        let cuts = heard.borrow().cuts;
        // This fails only once the reactor has stopped, which the borrowed settings prevent.
        let _ = heard.wait_for(|heard| heard.records > seen || heard.cuts != cuts).await;
    }
}

async fn keep_listening(target: Target, limit: Duration, heard: watch::Sender<Heard>) {
    loop {
        if let Ok(Ok((client, mut connection))) =
            timeout(target.connect_limit(), target.config.connect(target.tls.clone())).await
        {
            let bell = Notify::new();
            let ring = async {
                while let Some(Ok(_)) = poll_fn(|context| connection.poll_message(context)).await {
                    bell.notify_one();
                }
            };
            tokio::select! {
                () = ring => {}
                _ = count_at_each_ring(&client, &bell, limit, &heard) => {}
            }
        }
        sleep(PAUSE).await;
    }
}

/// Anybody may send a notification, so one is only a reason to look. The first look comes after `LISTEN`, which
/// covers what was committed while there was no connection.
async fn count_at_each_ring(
    client: &Client,
    bell: &Notify,
    limit: Duration,
    heard: &watch::Sender<Heard>,
) -> Option<()> {
    timeout(limit, client.batch_execute("LISTEN approval")).await.ok()?.ok()?;
    let count = client.prepare("SELECT greatest(max(seq), 0) FROM approval.records");
    let count = timeout(limit, count).await.ok()?.ok()?;
    loop {
        let row = timeout(limit, client.query_one(&count, &[])).await.ok()?.ok()?;
        let records = row.try_get::<_, i64>(0).ok()?.unsigned_abs();
        heard.send_modify(|heard| *heard = Heard { records, cuts: heard.cuts + u64::from(records < heard.records) });
        // Looking now and then unasked is how a connection that died silently is noticed.
        let _ = timeout(limit, bell.notified()).await;
    }
}
