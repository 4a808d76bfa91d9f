use std::{fs, path::PathBuf};

use approval_vault::{Error, Vault};

use crate::Fixture;

fn holders(fixture: &Fixture) -> Vec<PathBuf> {
    fixture.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_dir()).collect()
}

#[test]
fn a_holder_follows_any_number_of_new_keys_and_another_handle_none() {
    let mut fixture = Fixture::new();
    let (mut holder, mut other) = (fixture.open(), fixture.open());
    holder.accept_new_keys().unwrap();
    assert_eq!(fixture.vault.rekey_and_hand_over("second").unwrap(), 1);
    assert_eq!(Vault::open(&fixture.path, "second").unwrap().rekey_and_hand_over("third").unwrap(), 1);
    holder.update(|entries| entries.set("later", "1")).unwrap();
    let mut newest = Vault::open(&fixture.path, "third").unwrap();
    assert_eq!(newest.get("later"), Some("1"));
    assert!(matches!(other.reload(), Err(Error::Rekeyed { .. })));

    newest.rekey("fourth").unwrap();
    assert!(matches!(holder.reload(), Err(Error::Rekeyed { .. })));
    drop(holder);
    assert!(holders(&fixture).is_empty());
}

#[test]
fn a_holder_that_never_had_the_key_is_given_nothing() {
    let mut fixture = Fixture::new();
    let real = fs::read(&fixture.path).unwrap();
    // The same salt, so that its card has the right name.
    let salt =
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, fixture.json()["kdf"]["salt_b64"].as_str().unwrap());
    fs::remove_file(&fixture.path).unwrap();
    let mut own = Vault::create(&fixture.path, "the agent's own").unwrap();
    own.accept_new_keys().unwrap();
    let folder = holders(&fixture).remove(0);
    let card = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    fs::rename(card, folder.join(hex::encode(salt.unwrap()))).unwrap();
    fs::write(&fixture.path, real).unwrap();
    assert_eq!(fixture.vault.rekey_and_hand_over("second").unwrap(), 0);
    assert!(matches!(own.reload(), Err(Error::Rekeyed { .. })));
}

#[test]
fn what_a_dead_holder_left_is_given_nothing_and_cleared() {
    let mut fixture = Fixture::new();
    let mut holder = fixture.open();
    holder.accept_new_keys().unwrap();
    let card = holders(&fixture)[0].read_dir().unwrap().next().unwrap().unwrap().path();
    let bytes = fs::read(&card).unwrap();
    drop(holder);
    fs::create_dir(card.parent().unwrap()).unwrap();
    fs::write(card, bytes).unwrap();
    assert_eq!((fixture.vault.rekey_and_hand_over("second").unwrap(), holders(&fixture).len()), (0, 0));
}
