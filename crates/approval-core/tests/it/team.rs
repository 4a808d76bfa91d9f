//! A protected world with three approvers, each of whom has a passkey.

use approval_core::people::{Evidence, Passkey, RosterChange};

use crate::{
    authenticator::{Authenticator, Ceremony},
    world::*,
};

pub const ORIGIN: &str = "https://inbox.test";
pub const NAMES: [&str; 3] = ["ana", "ben", "cy"];
pub const RULES: &str = "\
rules:
  large: { class: mail, when: { cost: { over: 10 } }, autonomy: manual, approvers: [ana, ben, cy, dee], quorum: 2 }
  keyed: { class: mail, when: { to: { is: bank } }, autonomy: manual, passkey: true }
";
pub const APPROVERS: &str = "\
approvers:
  ana: { channels: [web, telegram], senders: { telegram: '1' } }
  ben: { channels: [web] }
  dee: { channels: [telegram], senders: { telegram: '4' } }
";

pub struct Team {
    pub world: World,
    pub owner_key: OwnerKey,
    devices: [Authenticator; 3],
}

impl Team {
    pub fn new() -> Self {
        let (world, owner_key) = World::protected("");
        let team = Self { world, owner_key, devices: [-7, -8, -7].map(Authenticator::new) };
        team.attest(APPROVERS, RULES);
        ["alice", "dee"].into_iter().chain(NAMES).for_each(|name| team.change(name, RosterChange::Added));
        NAMES.into_iter().for_each(|name| team.change(name, RosterChange::Enrolled(team.passkey(name))));
        team
    }

    pub fn attest(&self, approvers: &str, rules: &str) {
        self.world.attest(&format!("{approvers}```\n```yaml approval-extensions\n{rules}"));
    }

    pub fn change(&self, name: &str, change: RosterChange) {
        self.world.gate.change_roster(&alice(), &person(name), &change).unwrap();
    }

    pub fn device(&self, name: &str) -> &Authenticator {
        &self.devices[NAMES.iter().position(|other| *other == name).unwrap()]
    }

    pub fn passkey(&self, name: &str) -> Passkey {
        let made = self.device(name).create(Digest::of("link"), ORIGIN);
        Passkey::register(serde_json::from_value(made).unwrap(), Digest::of("link"), ORIGIN).unwrap()
    }

    /// Over ten dollars it needs two people, and to `bank` a passkey.
    pub fn ask(&self, id: &str, dollars: u64, to: &str) {
        let proposal = proposal_of(id, json!({"cents": dollars * 100, "to": to}));
        assert_eq!(self.world.offer("bot", &proposal), Ok(State::Requested));
    }

    pub fn evidence(&self, name: &str, id: &str, change: impl FnOnce(&mut Ceremony)) -> Evidence {
        let nonce = Digest::of(id);
        let challenge = self.world.gate.challenge(&self.world.action(id), &person(name), nonce).unwrap();
        let assertion = serde_json::from_value(self.device(name).answer(challenge, ORIGIN, change)).unwrap();
        Evidence::Passkey { origin: ORIGIN.into(), nonce, assertion }
    }

    pub fn approve_with(&self, name: &str, id: &str, evidence: Option<Evidence>) -> Result<State, Refusal> {
        let channel = if matches!(evidence, Some(Evidence::Telegram { .. })) { "telegram" } else { "web" };
        let gesture = gesture(person(name).as_str(), channel).with_evidence(evidence);
        Ok(self.world.gate.grant(&gesture, &on(id))?.action.state)
    }

    pub fn approve(&self, name: &str, id: &str) -> Result<State, Refusal> {
        self.approve_with(name, id, Some(self.evidence(name, id, |_| {})))
    }

    pub fn tally(&self, id: &str) -> String {
        self.world.gate.tally(&self.world.action(id)).unwrap().unwrap().to_string()
    }

    /// As somebody who has the passphrase and a program of their own.
    pub fn sign_by_hand(&self, name: &str, id: &str, event: impl Into<Event>) -> u64 {
        use base64::{Engine, prelude::BASE64_STANDARD};
        let der = BASE64_STANDARD.decode(self.owner_key.to_secret().expose()).unwrap();
        let pair = aws_lc_rs::signature::Ed25519KeyPair::from_seed_unchecked(&der[der.len() - 32..]).unwrap();
        let sign = |bytes: &[u8]| BASE64_STANDARD.encode(pair.sign(&[b"approval/signed-record/v1\n", bytes].concat()));
        let draft = about(person(name).as_str(), id, event).channel("web");
        self.world.append_by_hand(|head, now| draft.clone().chain_signed(head, now, sign).unwrap())
    }

    pub fn grant_of(&self, id: &str) -> event::Granted {
        let action = self.world.action(id);
        event::Granted::default().class(action.class).payload_hash(action.payload_hash).adapter(action.adapter)
    }
}

pub fn person(name: &str) -> Actor {
    format!("human:{name}").parse().unwrap()
}

pub fn telegram(account: &str) -> Option<Evidence> {
    Some(Evidence::Telegram { account: account.into() })
}
