//! Signatures and checkpoints over a whole log.

use approval_core::inspect::{CheckpointVerdict, Checkpoints, KINDS, Signatures};

use crate::world::*;

fn signatures(world: &World, key: Option<PublicKey>) -> Signatures {
    let mut signatures = Signatures::new(key);
    let log: String = world.records().iter().flat_map(|record| [record.line(), "\n"]).collect();
    log::verify(log.as_bytes(), log::VerifyOptions::new().visit(KINDS, |record| signatures.see(record))).unwrap();
    signatures
}

fn verdict(world: &World) -> Value {
    let (records, standing) = (world.records(), world.gate.standing().unwrap());
    let mut checkpoints = Checkpoints::new(&standing.policy.unwrap());
    records.iter().for_each(|record| checkpoints.see(record));
    let verdict: CheckpointVerdict =
        checkpoints.finish(standing.now, |seq| Some(records[seq as usize - 1].head().hash));
    json!(verdict)
}

fn listing(key: &OwnerKey) -> World {
    World::new(&format!("audit: {{ checkpoint_keys: ['{}'], checkpoint_every: 1h }}", key.public()))
}

#[tokio::test]
async fn every_unsigned_claim_of_human_authority_is_listed() {
    let mut world = World::new("");
    world.granted("history");
    assert_eq!(signatures(&world, None).refusal(), None);
    let owner = OwnerKey::generate().unwrap();
    assert_eq!(signatures(&world, Some(owner.public())).refusal().unwrap().code, Code::ProtectionMissing);
    world.gate = world.gate.with_owner_key(owner.clone());
    world.attest("");
    world.spend("real", &world.granted("real")).await.unwrap();
    world.gate.checkpoint(&alice(), &owner).unwrap();
    world.forge("agent:bot", "a", event::Completed::default());
    assert_eq!(signatures(&world, Some(owner.public())).refusal(), None);

    let claims: [Event; 8] = [
        event::PolicyUpdated::default().into(),
        event::Granted::default().into(),
        event::Rejected::default().into(),
        event::Revoked::default().into(),
        event::Reconciled::default().into(),
        event::Reviewed::default().into(),
        event::Completed::default().attested_by_human(true).into(),
        event::Failed::default().attested_by_human(true).into(),
    ];
    let mut forged = claims.map(|claim| world.forge("human:alice", "a", claim)).to_vec();
    forged.push(world.stranger().with_owner_key(OwnerKey::generate().unwrap()).attest(&alice()).unwrap().seq());
    for found in [signatures(&world, Some(owner.public())), signatures(&world, None)] {
        assert_eq!(found.unsigned().iter().map(|unsigned| unsigned.seq).collect::<Vec<_>>(), forged);
        assert_eq!(found.refusal().unwrap().code, Code::SignatureInvalid);
    }
    (0..100).for_each(|_| _ = world.forge("human:alice", "a", event::Granted::default()));
    let flooded = signatures(&world, None);
    assert_eq!((flooded.unsigned().len(), flooded.unsigned_count()), (100, 109));
}

#[test]
fn no_key_is_a_skip_and_an_overdue_checkpoint_only_warns() {
    let (unlisted, key) = (World::new(""), OwnerKey::generate().unwrap());
    unlisted.gate.checkpoint(&alice(), &key).unwrap();
    assert_eq!(verdict(&unlisted), json!({"status": "skip"}));

    let world = listing(&key);
    assert_eq!(verdict(&world), json!({"status": "pass", "checkpoints": 0, "through": null, "overdue": null}));
    world.clock.advance(2 * HOUR);
    assert!(verdict(&world)["overdue"].as_str().unwrap().contains("a new checkpoint"));
    let made = world.gate.checkpoint(&alice(), &key).unwrap();
    assert_eq!(verdict(&world), json!({"status": "pass", "checkpoints": 1, "through": 1, "overdue": null}));
    world.clock.advance(2 * HOUR);
    world.forge("human:alice", "copy", made.event().clone());
    assert_eq!((&verdict(&world)["checkpoints"], verdict(&world)["overdue"].is_string()), (&json!(2), true));

    let other = OwnerKey::generate().unwrap();
    advised(world.gate.checkpoint(&alice(), &other), Code::CheckpointKeyUnknown, &other.public().to_string());
}

#[test]
fn each_bad_checkpoint_fails_for_its_own_reason() {
    let key = OwnerKey::generate().unwrap();
    let elsewhere = listing(&key);
    elsewhere.declare("rewritten", "mail");
    let Event::Checkpoint(real) = elsewhere.gate.checkpoint(&alice(), &key).unwrap().event().clone() else { panic!() };
    for (checkpoint, padding, code) in [
        (real.clone().signature(None), 1, "malformed"),
        (real.clone().alg("rsa".to_owned()), 1, "malformed"),
        (real.clone(), 0, "out-of-order"),
        (real.clone().key_sha256(Digest::of("")), 1, "key-unknown"),
        (real.clone().seq(1), 1, "signature-invalid"),
        (real.clone(), 1, "hash-mismatch"),
        (real.clone(), 3, "hash-mismatch"),
    ] {
        let world = listing(&key);
        (0..padding).for_each(|n| world.declare(&n.to_string(), "mail"));
        let seq = world.forge("human:alice", "x", checkpoint);
        world.gate.checkpoint(&alice(), &key).unwrap();
        let found = verdict(&world);
        assert_eq!((&found["seq"], &found["refusal"]["code"]), (&json!(seq), &json!(format!("checkpoint-{code}"))));
    }
}

#[test]
fn a_checkpoint_is_the_conventions_byte_for_byte() {
    let key: OwnerKey = "MC4CAQAwBQYDK2VwBCIEIAcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH".parse().unwrap();
    let world = World::unattested(false);
    world.attest_whole("version: '0.1'");
    // Made with `openssl pkeyutl -sign -rawin` and `openssl dgst`.
    let expected = json!({
        "alg": "ed25519",
        "seq": 1,
        "hash": "e3f8991566fe24d8748a0262d111661c65497726ec2824c6c832db7534b47bf7",
        "key_sha256": "324be2dea8bc44461b0233e51fa48902ed6b1cc671e7739af2551e0bfe68f54e",
        "signature": "WBcotuVulCta4EsTHQUCZsFuJvfTNLZMKK9xf0Kx1rrVkVof3CBfdT0aaGnvpBme1KKd9HLKKwroIOg+3JD2Bg==",
    });
    assert_eq!(json!(world.gate.checkpoint(&alice(), &key).unwrap())["payload"], expected);
}

#[test]
fn a_key_reads_back_as_saved_and_never_as_its_other_half() {
    let key = OwnerKey::generate().unwrap();
    let (private, public) = (format!("{}\r\n", key.to_secret().expose()), key.public().to_string());
    assert_eq!(private.parse::<OwnerKey>().unwrap().public(), public.parse().unwrap());
    refused(public.parse::<OwnerKey>(), Code::VaultRefused);
    refused(private.parse::<PublicKey>(), Code::InputUnreadable);
    assert!(!format!("{key:?}").contains(private.trim()));
}
