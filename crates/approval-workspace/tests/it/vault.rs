//! The vault as a store for credentials that their provider replaces.

use approval_core::{CredentialStore, Secret};

use crate::scratch::Scratch;

#[test]
fn one_holder_at_a_time_may_renew_a_credential() {
    let scratch = Scratch::attested();
    let vault = scratch.workspace.create_vault(&Secret::new("a passphrase for tests")).unwrap().vault;
    let held = vault.try_lock("shop.refresh").unwrap();
    assert!(vault.try_lock("shop.refresh").is_none());
    drop(held);
    assert!(vault.try_lock("shop.refresh").is_some());
}
