use std::{fs, thread};

use approval_vault::{Error, Vault, check_name};

use crate::{Fixture, PASSPHRASE};

#[test]
fn changes_are_read_back_and_each_write_has_a_new_nonce() {
    let mut fixture = Fixture::new();
    let before = fixture.json();
    let awkward = "é😀\"\\\r\n\0 ";
    let removed = fixture.vault.update(|entries| {
        entries.set("smtp.user", awkward)?;
        entries.set("smtp.host", "")?;
        Ok((entries.remove("smtp.password"), entries.remove("absent")))
    });
    assert_eq!(removed.unwrap(), (true, false));
    for vault in [&fixture.vault, &fixture.open()] {
        assert_eq!(vault.entries().iter().collect::<Vec<_>>(), [("smtp.host", ""), ("smtp.user", awkward)]);
    }
    assert_ne!(fixture.json()["nonce_b64"], before["nonce_b64"]);
}

#[test]
fn a_refused_or_empty_update_changes_nothing() {
    let mut fixture = Fixture::new();
    let before = fixture.json();
    let refused = fixture.vault.update(|entries| entries.set("good", "1").and(entries.set("not good", "2")));
    assert!(matches!(refused, Err(Error::InvalidName)));
    assert_eq!(fixture.vault.get("good"), None);
    assert!(!fixture.vault.update(|entries| Ok(entries.remove("absent"))).unwrap());
    assert_eq!(fixture.json(), before);
}

#[test]
fn a_vault_too_large_to_open_is_never_written() {
    let mut fixture = Fixture::new();
    let refused = fixture.vault.update(|entries| entries.set("big", &"\0".repeat(2 << 20)));
    assert!(matches!(refused, Err(Error::TooLarge { .. })));
    assert_eq!(fixture.open().get("big"), None);
}

#[test]
fn create_never_replaces_a_file() {
    let fixture = Fixture::new();
    assert!(matches!(Vault::create(&fixture.path, "other"), Err(Error::AlreadyExists { .. })));
    assert_eq!(fixture.open().get("smtp.password"), Some("hunter2"));
}

#[test]
fn an_empty_passphrase_is_refused() {
    let mut fixture = Fixture::new();
    assert!(matches!(Vault::create(fixture.folder.path().join("new.enc"), ""), Err(Error::EmptyPassphrase)));
    assert!(matches!(Vault::open(&fixture.path, ""), Err(Error::EmptyPassphrase)));
    assert!(matches!(fixture.vault.rekey(""), Err(Error::EmptyPassphrase)));
}

#[test]
fn names_are_checked() {
    for name in ["smtp.host", "agentmail.api_key", "A", "key.agent:my-bot", &"x".repeat(128)] {
        assert!(check_name(name).is_ok(), "{name}");
    }
    for name in ["", ".host", "-x", "a b", "a\n", "a=b", "a/b", "hôte", &"x".repeat(129)] {
        assert!(check_name(name).is_err(), "{name}");
    }
}

#[test]
fn concurrent_writers_lose_nothing() {
    let mut fixture = Fixture::new();
    let vaults: Vec<_> = (0..6).map(|_| fixture.open()).collect();
    thread::scope(|scope| {
        for (writer, mut vault) in vaults.into_iter().enumerate() {
            scope.spawn(move || {
                for round in 0..10 {
                    vault.update(|entries| entries.set(&format!("w{writer}.r{round}"), "x")).unwrap();
                }
            });
        }
    });
    assert_eq!(fixture.vault.names().count(), 1);
    fixture.vault.reload().unwrap();
    assert_eq!(fixture.vault.names().count(), 61);
}

#[test]
fn rekey_keeps_others_changes_and_stops_old_handles() {
    let mut fixture = Fixture::new();
    let salt = fixture.json()["kdf"]["salt_b64"].take();
    let mut other = fixture.open();
    other.update(|entries| entries.set("late", "1")).unwrap();
    fixture.vault.rekey("new").unwrap();
    fixture.vault.update(|entries| entries.set("later", "2")).unwrap();

    assert_ne!(fixture.json()["kdf"]["salt_b64"], salt);
    assert!(matches!(other.reload(), Err(Error::Rekeyed { .. })));
    assert!(matches!(other.update(|entries| entries.set("stale", "3")), Err(Error::Rekeyed { .. })));
    assert!(matches!(other.rekey("stale"), Err(Error::Rekeyed { .. })));
    assert!(matches!(Vault::open(&fixture.path, PASSPHRASE), Err(Error::WrongPassphraseOrTampered { .. })));
    assert!(Vault::open(&fixture.path, "new").unwrap().names().eq(["late", "later", "smtp.password"]));
}

#[test]
fn a_deleted_vault_is_not_brought_back() {
    let mut fixture = Fixture::new();
    fs::remove_file(&fixture.path).unwrap();
    assert!(matches!(fixture.vault.update(|entries| entries.set("a", "b")), Err(Error::Missing { .. })));
    assert!(!fixture.path.exists());
}

#[test]
fn a_failed_write_keeps_the_old_vault_and_a_crashed_one_is_cleared_away() {
    let mut fixture = Fixture::new();
    let staged = fixture.path.with_added_extension("tmp");
    fs::create_dir(&staged).unwrap();
    assert!(matches!(fixture.vault.rekey("new"), Err(Error::Io { .. })));
    assert_eq!(fixture.open().get("smtp.password"), Some("hunter2"));

    fs::remove_dir(&staged).unwrap();
    fs::write(&staged, "{ half a vau").unwrap();
    fixture.vault.update(|entries| entries.set("a", "b")).unwrap();
    assert!(!staged.exists());
}

#[cfg(unix)]
#[test]
fn a_write_leaves_an_owner_only_file() {
    use std::os::unix::fs::PermissionsExt as _;
    let mut fixture = Fixture::new();
    fs::set_permissions(&fixture.path, fs::Permissions::from_mode(0o644)).unwrap();
    fixture.vault.update(|entries| entries.set("a", "b")).unwrap();
    assert_eq!(fs::metadata(&fixture.path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(unix)]
#[test]
fn a_write_through_a_link_reaches_the_vault() {
    let fixture = Fixture::new();
    let link = fixture.folder.path().join("link.enc");
    std::os::unix::fs::symlink(&fixture.path, &link).unwrap();
    Vault::open(&link, PASSPHRASE).unwrap().update(|entries| entries.set("a", "b")).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fixture.open().get("a"), Some("b"));
}
