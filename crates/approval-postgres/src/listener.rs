//! The second connection, which wakes waiters and holds the store's presence, from the first need of either until the
//! store is dropped. It reconnects by itself, so an execution stays present while its store makes no call.

use std::{future::poll_fn, sync::OnceLock, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_postgres::Client;

use crate::{Settings, failure::Failure, presence::Presence, reactor::block_on, url::Target};

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Listener(OnceLock<watch::Receiver<Heard>>);

#[derive(Default, Clone, Copy)]
struct Heard {
    records: u64,
    /// How often the log has been found shorter than before.
    cuts: u64,
    is_present: bool,
}

impl Listener {
    pub async fn beyond(&self, seen: u64, settings: &Settings) {
        let mut heard = self.started(settings);
        let cuts = heard.borrow().cuts;
        // This fails only once the reactor has stopped, which the borrowed settings prevent.
        let _ = heard.wait_for(|heard| heard.records > seen || heard.cuts != cuts).await;
    }

    pub fn wait_until_present(&self, settings: &Settings) -> Result<(), Failure> {
        let mut heard = self.started(settings);
        let present = block_on(settings.patience, async { heard.wait_for(|heard| heard.is_present).await.is_ok() });
        if present == Some(true) { Ok(()) } else { Err(Failure::Lost("a second connection could not be made".into())) }
    }

    fn started(&self, settings: &Settings) -> watch::Receiver<Heard> {
        let start = || {
            let (sender, receiver) = watch::channel(Heard::default());
            let (target, limit) = (settings.target.clone(), settings.patience / 2);
            settings.reactor.handle.spawn(keep_listening(target, settings.presence, limit, sender));
            receiver
        };
        self.0.get_or_init(start).clone()
    }
}

async fn keep_listening(target: Target, presence: Presence, limit: Duration, heard: watch::Sender<Heard>) {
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
                _ = count_at_each_ring(&client, presence, &bell, limit, &heard) => {}
            }
            heard.send_modify(|heard| heard.is_present = false);
        }
        sleep(PAUSE).await;
    }
}

/// Anybody may send a notification, so one is only a reason to look. The first look comes after `LISTEN`, which
/// covers what was committed while there was no connection.
async fn count_at_each_ring(
    client: &Client,
    presence: Presence,
    bell: &Notify,
    limit: Duration,
    heard: &watch::Sender<Heard>,
) -> Option<()> {
    timeout(limit, client.batch_execute(&format!("{}; LISTEN approval", presence.lock()))).await.ok()?.ok()?;
    heard.send_modify(|heard| heard.is_present = true);
    let count = client.prepare("SELECT greatest(max(seq), 0) FROM approval.records");
    let count = timeout(limit, count).await.ok()?.ok()?;
    loop {
        let row = timeout(limit, client.query_one(&count, &[])).await.ok()?.ok()?;
        let records = row.try_get::<_, i64>(0).ok()?.unsigned_abs();
        heard.send_modify(|heard| {
            (heard.records, heard.cuts) = (records, heard.cuts + u64::from(records < heard.records))
        });
        // Looking now and then unasked is how a connection that died silently is noticed.
        let _ = timeout(limit, bell.notified()).await;
    }
}
