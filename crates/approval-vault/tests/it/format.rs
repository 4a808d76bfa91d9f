use std::fs;

use aes_gcm::aead::{Aead as _, Payload};
use aes_gcm::{Aes256Gcm, KeyInit as _};
use approval_vault::{Error, Vault};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::{Fixture, PASSPHRASE};

const HEADER: &str = r#"{"kdf":{"N":16,"alg":"scrypt","p":2,"r":3,"salt_b64":"AQEBAQEBAQEBAQEBAQEBAQ=="},"nonce_b64":"AgICAgICAgICAgIC","version":1}"#;

/// A cheap vault with `HEADER`, built from the format's description and none of the crate's code.
fn by_hand(plaintext: &str, associated_data: &str) -> Value {
    let mut key = [0; 32];
    scrypt::scrypt(PASSPHRASE.as_bytes(), &[1; 16], &scrypt::Params::new(4, 3, 2).unwrap(), &mut key).unwrap();
    let payload = Payload { msg: plaintext.as_bytes(), aad: associated_data.as_bytes() };
    let sealed = Aes256Gcm::new(&key.into()).encrypt(&[2; 12].into(), payload).unwrap();
    let (ciphertext, tag) = sealed.split_at(plaintext.len());
    let mut file: Value = serde_json::from_str(HEADER).unwrap();
    file["ciphertext_b64"] = BASE64.encode(ciphertext).into();
    file["tag_b64"] = BASE64.encode(tag).into();
    file
}

fn open(text: impl ToString) -> Result<Vault, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text.to_string()).unwrap();
    Vault::open(&file, PASSPHRASE)
}

fn open_with(pointer: &str, value: Value) -> Error {
    let mut file = by_hand(r#"{"a":"b"}"#, HEADER);
    *file.pointer_mut(pointer).unwrap() = value;
    open(file).unwrap_err()
}

#[test]
fn opens_a_vault_written_elsewhere_however_it_was_saved() {
    let text = format!("{:#}", by_hand(r#"{ "odd name": "é\n" }"#, HEADER));
    for text in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
        assert_eq!(open(text).unwrap().get("odd name"), Some("é\n"));
    }
}

#[test]
fn new_vaults_have_the_conventions_header_and_their_own_salt() {
    let (mut first, mut second) = (Fixture::new().json(), Fixture::new().json());
    assert_ne!(first["kdf"]["salt_b64"].take(), second["kdf"]["salt_b64"].take());
    assert_eq!(first["kdf"], json!({ "alg": "scrypt", "N": 16384, "r": 8, "p": 1, "salt_b64": null }));
}

#[test]
fn changing_any_field_fails_authentication() {
    for (pointer, value) in [
        ("/kdf/N", json!(32)),
        ("/kdf/r", json!(4)),
        ("/kdf/p", json!(1)),
        ("/kdf/salt_b64", json!(BASE64.encode([9; 16]))),
        ("/nonce_b64", json!(BASE64.encode([9; 12]))),
        ("/tag_b64", json!(BASE64.encode([9; 16]))),
        ("/ciphertext_b64", json!(BASE64.encode([9; 9]))),
    ] {
        assert!(matches!(open_with(pointer, value), Error::WrongPassphraseOrTampered { .. }), "{pointer}");
    }
}

/// Here the key and nonce are right, so only the associated data can tell.
#[test]
fn every_header_field_is_in_the_associated_data() {
    for (field, other) in [
        (HEADER, ""),
        (r#""version":1"#, r#""version":2"#),
        ("scrypt", "argon2"),
        (r#""N":16"#, r#""N":32"#),
        (r#""r":3"#, r#""r":4"#),
        (r#""p":2"#, r#""p":1"#),
        ("AQ==", "Ag=="),
        ("AgIC", "AwMD"),
    ] {
        let error = open(by_hand("{}", &HEADER.replace(field, other))).unwrap_err();
        assert!(matches!(error, Error::WrongPassphraseOrTampered { .. }), "{field}");
    }
}

#[test]
fn a_malformed_field_is_named() {
    for (pointer, value, complaint) in [
        ("", json!([]), "must hold a JSON object"),
        ("", json!({}), "`version` is missing"),
        ("/version", json!(2), "`version` must be 1"),
        ("/kdf", json!("scrypt"), "`kdf` must be an object"),
        ("/kdf/alg", json!("argon2"), "`kdf.alg`"),
        ("/kdf/N", json!(17), "`kdf.N` must be a power of two"),
        ("/kdf/N", json!(1), "`kdf.N`"),
        ("/kdf/N", json!(0), "`kdf.N`"),
        ("/kdf/r", json!(0), "`kdf.r`"),
        ("/kdf/p", json!(-1), "`kdf.p`"),
        ("/kdf/salt_b64", json!("AQEBAQEBAQEBAQEBAQEBAR=="), "`kdf.salt_b64`"),
        ("/nonce_b64", json!("AgIC"), "`nonce_b64` must be 12 bytes"),
        ("/tag_b64", json!(BASE64.encode([0; 4])), "`tag_b64` must be 16 bytes"),
        ("/ciphertext_b64", json!("not base64"), "`ciphertext_b64`"),
    ] {
        let error = open_with(pointer, value);
        assert!(matches!(error, Error::Malformed { .. }) && error.to_string().contains(complaint), "{error}");
    }
    assert!(open("").unwrap_err().to_string().contains("empty"));
}

#[test]
fn an_unknown_field_is_refused() {
    for (pointer, name) in [("", "`note`"), ("/kdf", "`kdf.note`")] {
        let mut file = by_hand("{}", HEADER);
        file.pointer_mut(pointer).unwrap()["note"] = json!(1);
        assert!(open(file).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn a_cost_over_the_limit_is_refused() {
    for (n, r, p) in [(2_u64, 2048_u64, 1_u64), (1 << 21, 8, 1), (1 << 14, 8, 100), (1 << 53, 1 << 53, 1 << 53)] {
        let kdf = json!({ "alg": "scrypt", "N": n, "r": r, "p": p, "salt_b64": BASE64.encode([1; 16]) });
        assert!(matches!(open_with("/kdf", kdf), Error::TooCostly { .. }), "{n} {r} {p}");
    }
}

#[test]
fn rekeying_raises_a_weak_cost() {
    let fixture = Fixture::new();
    fs::write(&fixture.path, by_hand("{}", HEADER).to_string()).unwrap();
    fixture.open().rekey("another").unwrap();
    assert_eq!(fixture.json()["kdf"]["N"], 16384);
}

#[test]
fn no_secret_appears_in_debug_output_errors_or_the_file() {
    let mut fixture = Fixture::new();
    let mut shown = vec![format!("{:?}", fixture.vault), fixture.json().to_string()];
    assert!(shown[0].contains("smtp.password"));
    let mut errors = vec![
        Vault::open(&fixture.path, "hunter2").unwrap_err(),
        fixture.vault.update(|entries| entries.set("smtp.password=hunter2", "")).unwrap_err(),
    ];
    for plaintext in [r#""hunter2""#, r#"{"a":["hunter2"]}"#, r#"{"hunter2":"","hunter2":""}"#] {
        errors.push(open(by_hand(plaintext, HEADER)).unwrap_err());
    }
    shown.extend(errors.iter().map(|error| format!("{error} {error:?}")));
    for text in shown {
        assert!(!text.contains("hunter2") && !text.contains(PASSPHRASE), "{text}");
    }
}

#[test]
fn a_missing_file_a_folder_and_a_wrong_passphrase_are_told_apart() {
    let fixture = Fixture::new();
    let missing = Vault::open(fixture.folder.path().join("other.enc"), PASSPHRASE).unwrap_err();
    assert!(matches!(missing, Error::Missing { .. }) && missing.to_string().contains("other.enc"));
    assert!(matches!(Vault::open(&fixture.folder, PASSPHRASE), Err(Error::Io { .. })));
    assert!(matches!(Vault::open(&fixture.path, "wrong"), Err(Error::WrongPassphraseOrTampered { .. })));
}

#[test]
fn an_oversized_file_is_refused() {
    let fixture = Fixture::new();
    fs::File::create(&fixture.path).unwrap().set_len(17 << 20).unwrap();
    assert!(matches!(Vault::open(&fixture.path, PASSPHRASE), Err(Error::TooLarge { .. })));
}
