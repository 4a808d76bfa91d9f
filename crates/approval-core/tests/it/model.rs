//! Random sequences of verbs against a model of three manual actions.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::world::*;

const IDS: [&str; 3] = ["a", "b", "c"];
const TTL: u32 = 60;

#[derive(Debug, Clone, Copy)]
enum Verb {
    Request,
    Grant,
    Reject,
    Revoke,
    Withdraw,
    Expire,
    /// With the nth newest token of any action, and the payload of this action or another.
    Spend {
        nth_token: usize,
        right_bytes: bool,
    },
    SpendWithoutToken,
    Pass {
        minutes: u32,
    },
    EditPolicy,
    Attest,
}

fn verb() -> impl Strategy<Value = Verb> {
    use Verb::*;
    prop_oneof![
        6 => Just(Request),
        6 => Just(Grant),
        5 => prop::sample::select(&[Reject, Revoke, Withdraw, Expire, SpendWithoutToken, EditPolicy, Attest, Attest][..]),
        5 => (0..3usize, prop::bool::weighted(0.8)).prop_map(|(nth_token, right_bytes)| Spend { nth_token, right_bytes }),
        2 => (1..=4u32).prop_map(|quarters| Pass { minutes: 15 * quarters }),
    ]
}

#[derive(Clone, Copy)]
struct Modelled {
    state: State,
    asked_at: u32,
    asked_under: u32,
    token: usize,
}

struct Model {
    actions: [Modelled; 3],
    tokens: Vec<Token>,
    now: u32,
    written: u32,
    attested: u32,
}

impl Model {
    /// Applies the verb to the gate and to the model, which says beforehand whether it must succeed.
    fn step(&mut self, world: &World, at: usize, verb: Verb) {
        use State::*;
        let (id, in_force, action) = (IDS[at], self.written == self.attested, &mut self.actions[at]);
        let (gate, state) = (&world.gate, action.state);
        let (allowed, next, succeeded) = match verb {
            Verb::Request => {
                let allowed = in_force && !matches!(state, Requested | Granted | Started);
                if allowed {
                    (action.asked_at, action.asked_under) = (self.now, self.attested);
                }
                (allowed, Requested, world.request(id).is_ok())
            }
            Verb::Grant => {
                let (decidable, drifted) = (in_force && state == Requested, action.asked_under != self.attested);
                action.state = if decidable && drifted { Withdrawn } else { state };
                let token = world.grant(id).map(|grant| grant.token.unwrap());
                let minted = token.map(|token| {
                    action.token = self.tokens.len();
                    self.tokens.push(token);
                });
                (decidable && !drifted, Granted, minted.is_ok())
            }
            Verb::Reject => (state == Requested, Rejected, gate.reject(&alice(), &on(id)).is_ok()),
            Verb::Revoke => (state == Granted, Revoked, gate.revoke(&alice(), &on(id)).is_ok()),
            Verb::Withdraw => {
                (state == Requested, Withdrawn, gate.withdraw(&bot(), &key(id), WithdrawReason::Cancelled).is_ok())
            }
            Verb::Spend { nth_token, right_bytes } => {
                let token = self.tokens.len().checked_sub(nth_token + 1);
                let attempt = attempt(id)
                    .with_token(token.map(|token| self.tokens[token].clone()))
                    .with_payload(note(if right_bytes { id } else { IDS[(at + 1) % 3] }));
                let allowed = in_force && state == Granted && token == Some(action.token) && right_bytes;
                (allowed, Started, gate.start(attempt, &*world.tool).is_ok())
            }
            Verb::SpendWithoutToken => (false, Started, gate.start(attempt(id), &*world.tool).is_ok()),
            other => return self.change_the_world(world, other),
        };
        assert_eq!(succeeded, allowed, "{verb:?} of {id}, which was {state}");
        action.state = if allowed { next } else { action.state };
    }

    fn change_the_world(&mut self, world: &World, verb: Verb) {
        match verb {
            Verb::Pass { minutes } => {
                self.now += minutes;
                world.clock.advance(minutes * MINUTE);
                for action in self.actions.iter_mut().filter(|action| action.asked_at + TTL <= self.now) {
                    if matches!(action.state, State::Requested | State::Granted) {
                        action.state = State::Expired;
                    }
                }
            }
            Verb::EditPolicy => {
                self.written += 1;
                world.write_policy(&format!("{POLICY}# {}", self.written));
            }
            Verb::Attest => {
                self.attested = self.written;
                world.gate.attest(&alice()).unwrap();
            }
            _ => drop(world.gate.expire_lapsed().unwrap()),
        }
    }
}

/// Judged from the records alone, without the gate's fold or the model.
fn check_starts(world: &World, id: &str) {
    let records = world.records().into_iter().filter(|record| record.action_key() == Some(&key(id)));
    let records: Vec<_> = records.map(|record| json!(record)).collect();
    let starts: Vec<_> = (0..records.len()).filter(|&at| records[at]["event"] == "execution.started").collect();
    assert!(starts.len() <= 1);
    for [request, grant, start] in starts.iter().filter_map(|&at| records[..=at].last_chunk()) {
        assert_eq!((&request["event"], &grant["event"]), (&json!("approval.requested"), &json!("approval.granted")));
        assert_eq!(
            [&grant["payload"]["payload_hash"], &start["payload"]["payload_hash"]],
            [&json!(note(id).hash()); 2]
        );
        let time = |record: &Value| record["ts"].as_str().unwrap().parse::<Timestamp>().unwrap();
        assert!(time(start).since(time(request)) < TTL * MINUTE);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_sequence_of_verbs_starts_a_key_twice_or_without_a_live_grant(
        steps in prop::collection::vec((0..3usize, verb()), 20..80),
        is_protected: bool,
    ) {
        let mut world = World::unattested(false);
        if is_protected {
            world.gate = world.gate.with_owner_key(OwnerKey::generate().unwrap());
        }
        world.attest("");
        IDS.iter().for_each(|id| world.declare(id, "mail"));
        let actions = [Modelled { state: State::Registered, asked_at: 0, asked_under: 0, token: 0 }; 3];
        let mut model = Model { actions, tokens: Vec::new(), now: 0, written: 0, attested: 0 };
        for (at, verb) in steps {
            model.step(&world, at, verb);
            prop_assert_eq!(IDS.map(|id| world.state(id)), model.actions.map(|action| action.state));
        }
        IDS.iter().for_each(|id| check_starts(&world, id));
    }
}
