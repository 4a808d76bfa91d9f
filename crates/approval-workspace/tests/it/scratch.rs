use std::{fs, io::Write, sync::Arc, time::Duration};

use approval_adapters::Email;
use approval_core::{
    ActionKey, Actor, Decision, Gate, OwnerGesture, OwnerKey, Payload, PolicySource, Proposal, json,
    log::{Clock, FileStore, ManualClock, SystemClock},
};
use approval_workspace::{Host, Overrides, Paths, Workspace};
use tempfile::TempDir;

pub struct Scratch {
    pub workspace: Workspace,
    folder: TempDir,
}

impl Scratch {
    /// It has no policy.
    pub fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let paths = Paths::find(folder.path(), &Overrides { dir: Some(folder.path().into()), ..Overrides::default() });
        fs::create_dir_all(paths.log.parent().unwrap()).unwrap();
        Self { workspace: Workspace::open(paths, Host::isolated(folder.path().join("state"))).unwrap(), folder }
    }

    /// Every action needs a human.
    pub fn attested() -> Self {
        let scratch = Self::empty();
        scratch.write_policy("defaults: { autonomy: manual }");
        scratch.workspace.gate.attest(&alice()).unwrap();
        scratch
    }

    /// As another process would find it.
    pub fn reopened(&self) -> Workspace {
        Workspace::open(self.workspace.paths.clone(), Host::isolated(self.folder.path().join("state"))).unwrap()
    }

    /// Whatever `act` records is dated a year ahead.
    pub fn with_a_fast_clock<T>(&mut self, owner: &OwnerKey, act: impl FnOnce(&Self) -> T) -> T {
        let paths = &self.workspace.paths;
        let clock = Arc::new(ManualClock::new(SystemClock.now() + Duration::from_secs(365 * 86_400)));
        let store = FileStore::new(&paths.log, paths.data.join("payloads")).with_clock(clock);
        self.workspace.gate =
            Gate::new(Arc::new(store), PolicySource::File(paths.policy.clone())).with_owner_key(owner.clone());
        let result = act(self);
        self.workspace.gate = self.reopened().gate.with_owner_key(owner.clone());
        result
    }

    pub fn write_policy(&self, yaml: &str) {
        let text = format!("```yaml approval-policy\nversion: '0.1'\n{yaml}\n```\n");
        fs::write(&self.workspace.paths.policy, text).unwrap();
    }

    pub fn propose(&self, key: &str) -> ActionKey {
        let mail = json!({"from": "a@example.org", "to": ["b@example.org"], "subject": key, "body": "Hello"});
        let mut proposal = Proposal::new(Payload::new(&mail).unwrap());
        proposal.key = Some(key.parse().unwrap());
        self.workspace.gate.propose(&bot(), &Email::default(), &proposal).unwrap().key
    }

    pub fn granted(&self, key: &str) -> ActionKey {
        self.workspace.gate.grant(&alice(), &Decision::on(self.propose(key))).unwrap().action.key
    }

    pub fn tear_the_log(&self) {
        fs::File::options().append(true).open(&self.workspace.paths.log).unwrap().write_all(b"{\"seq\":").unwrap();
    }
}

pub fn alice() -> OwnerGesture {
    OwnerGesture::assert_the_owner_is_present("human:alice".parse().unwrap(), "cli").unwrap()
}

pub fn bot() -> Actor {
    "agent:bot".parse().unwrap()
}
