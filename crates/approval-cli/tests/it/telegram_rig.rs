//! A protected workspace whose Telegram channel runs in this process, on a fast clock.

use std::{
    fmt::Write,
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::Duration,
};

use approval_adapters::Email;
use approval_channels::telegram::{self, TimeScale};
use approval_core::{Action, ActionKey, OwnerGesture, Payload, Proposal, Secret, State, Value};
use approval_workspace::{Host, Overrides, Paths, Unlocked, Workspace};
use tokio::sync::oneshot;
use tracing::{Event, Metadata, field::Field, span};

use crate::{
    support::{PASSPHRASE, Scratch, mail},
    telegram_stand_in::{SECRET, StandIn, TOKEN},
};

pub const ALICE: u64 = 1001;
pub const BOB: u64 = 1002;
pub const CAROL: u64 = 1003;
pub const POLICY: &str = "\
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 1h }
approvers:
  alice: { channels: [cli, telegram], senders: { telegram: '1001' } }
  bob: { channels: [telegram], senders: { telegram: '1002' } }
  carol: { channels: [cli], senders: { telegram: '1003' } }
classes:
  communicate.*: { autonomy: manual, approvers: [alice, carol] }
";

pub struct Rig {
    pub scratch: Scratch,
    pub telegram: StandIn,
    pub workspace: Workspace,
    pub unlocked: Unlocked,
    pub second: Duration,
    log: Log,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(POLICY, "1001", Duration::from_millis(20))
    }

    pub fn with(policy: &str, chat: &str, second: Duration) -> Self {
        let (scratch, telegram) = (Scratch::protected(policy), StandIn::start(second));
        let host = Host::isolated(scratch.home.path().join(".local/state/approval"));
        let workspace = Workspace::open(Paths::find(&scratch.dir, &Overrides::default()), host).unwrap();
        let unlocked = workspace.unlock(&Secret::new(PASSPHRASE)).unwrap();
        let settings = [(telegram::API_BASE, &*telegram.url), (telegram::TOKEN, TOKEN), (telegram::CHAT_ID, chat)];
        unlocked
            .vault
            .update(|entries| settings.iter().try_for_each(|(name, value)| entries.set(name, value)))
            .unwrap();
        Self { scratch, telegram, workspace, unlocked, second, log: Log::default() }
    }

    /// Runs the channel as a server would, until the result is dropped.
    pub fn serve(&self) -> Serving {
        let channel = telegram::run_at(TimeScale(self.second), self.workspace.clone(), self.unlocked.clone());
        let ((stop, stopped), log) = (oneshot::channel::<()>(), self.log.clone());
        let thread = std::thread::spawn(move || {
            let _logging = tracing::subscriber::set_default(log);
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                tokio::select! {
                    ended = tokio::spawn(channel) => ended.unwrap(),
                    _ = stopped => {}
                }
            });
        });
        Serving(Some((stop, thread)))
    }

    /// Files a mail with this body.
    pub fn ask(&self, body: &str) -> ActionKey {
        let mut payload = mail();
        payload["body"] = body.into();
        self.propose(&payload, None).key
    }

    pub fn propose(&self, payload: &Value, summary: Option<&str>) -> Action {
        let mut proposal = Proposal::new(Payload::new(payload).unwrap());
        proposal.summary = summary.map(Into::into);
        self.unlocked.gate.propose(&"agent:bot".parse().unwrap(), &Email::default(), &proposal).unwrap()
    }

    pub fn state(&self, key: &ActionKey) -> State {
        self.unlocked.gate.action(key).unwrap().state
    }

    pub fn log(&self) -> String {
        let log = self.log.0.lock().unwrap().clone();
        assert!(!log.contains(SECRET), "{log}");
        log
    }
}

pub fn alice_on_the_web() -> OwnerGesture {
    OwnerGesture::assert_the_owner_is_present("human:alice".parse().unwrap(), "web").unwrap()
}

pub struct Serving(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for Serving {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        assert!(thread.join().is_ok() || std::thread::panicking());
    }
}

/// Every event at every level, the libraries' included.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl tracing::Subscriber for Log {
    fn event(&self, event: &Event) {
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| {
            writeln!(self.0.lock().unwrap(), "{value:?}").unwrap()
        });
    }
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
