use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use approval_adapters::Subprocess;
use approval_core::{Adapter, Digest, json};

use crate::{Granted, ending, fields, is_alone};

fn granted(argv: &[&str], cwd: &Path) -> Granted<Subprocess> {
    Granted::new(Subprocess::new(std::env::vars_os()), &Subprocess::payload(argv, cwd).unwrap())
}

fn write_program(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_file_that_runs_is_bound() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("go"), "true\n").unwrap();
    for (argv, index) in [
        (&["./go", "x"][..], Some(0)),
        (&["sh", "go"], Some(1)),
        (&["/bin/sh", "./go"], Some(1)),
        (&["python3.13", "-u", "go"], Some(2)),
        (&["deno", "run", "-A", "go"], Some(3)),
        (&["sh", "-c", "true", "go"], None),
        (&["sh", "."], None),
        (&["cat", "go"], None),
        (&["go"], None),
    ] {
        let (path, sha256) = (folder.path().join("go"), Digest::of("true\n"));
        let expected = index.map(|index| json!({"argv_index": index, "path": path, "bytes": 5, "sha256": sha256}));
        assert_eq!(Subprocess::payload(argv, folder.path()).unwrap().get("script"), expected.as_ref(), "{argv:?}");
    }
}

#[tokio::test]
async fn a_changed_script_does_not_run_and_costs_no_grant() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("go.sh");
    let before_it_existed = granted(&["sh", "go.sh"], folder.path());
    fs::write(&script, "touch one\n").unwrap();
    assert_eq!(ending(&before_it_existed.execute(&()).await), ("unspent", "run-script-changed"));

    let granted = granted(&["sh", "go.sh"], folder.path());
    fs::write(&script, "touch two\n").unwrap();
    assert_eq!(ending(&granted.execute(&()).await), ("unspent", "run-script-changed"));
    fs::write(&script, "touch one\n").unwrap();
    granted.execute(&()).await.unwrap();
    assert!(folder.path().join("one").exists() && !folder.path().join("two").exists());
}

#[tokio::test]
async fn what_cannot_start_costs_no_grant() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plain"), "true\n").unwrap();
    for program in ["no-such-program", "./plain", "./absent"] {
        let result = granted(&[program], folder.path()).execute(&()).await;
        assert_eq!(ending(&result), ("unspent", "run-program-not-found"), "{program}");
    }
    let result = granted(&["true"], &folder.path().join("gone")).execute(&()).await;
    assert_eq!(ending(&result), ("unspent", "run-folder-missing"));
    let elsewhere = Granted::new(Subprocess::default(), &Subprocess::payload(&["true"], folder.path()).unwrap());
    assert_eq!(ending(&elsewhere.execute(&()).await), ("unspent", "run-not-here"));
}

#[tokio::test]
async fn the_child_gets_the_given_environment_and_no_other() {
    if is_alone(&[("APPROVAL_VAULT_PASSPHRASE", "secret")]) {
        let folder = tempfile::tempdir().unwrap();
        write_program(&folder.path().join("show"), "#!/bin/sh\nexport -p > seen\n");
        let secrets = ["APPROVAL_X", "TELEGRAM_X", "VAULT_X", "AGENTMAIL_X", "BOT"].map(|name| (name, "secret"));
        let given = secrets.into_iter().chain([("PATH", "."), ("BOTANY", "kept")]);
        let environment = Subprocess::without_secrets(given.map(|(name, value)| (name.into(), value.into())), &["BOT"]);
        let payload = Subprocess::payload(&["show"], folder.path()).unwrap();
        Granted::new(Subprocess::new(environment), &payload).execute(&()).await.unwrap();
        let seen = fs::read_to_string(folder.path().join("seen")).unwrap();
        assert!(seen.contains("kept") && !seen.contains("secret"));
    }
}

#[tokio::test]
async fn the_status_of_the_child_is_recorded() {
    for (script, code, status) in [("exit 7", "run-exited", 7), ("kill -KILL $$", "run-killed", 137)] {
        let result = granted(&["sh", "-c", script], "/".as_ref()).execute(&()).await;
        assert_eq!(ending(&result), ("failed", code));
        assert_eq!(result.unwrap_err().exit_code(), Some(status));
    }
}

#[tokio::test]
async fn a_signal_to_the_parent_reaches_the_child_and_the_outcome_is_recorded() {
    if is_alone(&[]) {
        for (signal, status) in [("TERM", 143), ("INT", 130)] {
            let script = format!("kill -{signal} $PPID; exec sleep 10");
            let not = granted(&["sh", "-c", &script], "/".as_ref()).execute(&()).await.unwrap_err();
            assert_eq!((not.exit_code(), not.outcome_seq().is_some()), (Some(status), true));
        }
    }
}

#[test]
fn the_approver_sees_each_word_as_one_word() {
    let script = json!({"argv_index": 0, "path": "/srv/go", "bytes": 1, "sha256": Digest::of("x")});
    let payload = json!({"argv": ["A=/go", "a b", "", "it's; $x"], "cwd": "/srv", "script": script});
    assert_eq!(Subprocess::default().describe(&payload).unwrap().bodies[0].text, r"'A=/go' 'a b' '' 'it'\''s; $x'");
    let script = format!("Script: /srv/go (1 bytes, SHA-256 {})", Digest::of("x"));
    assert_eq!(fields(&Subprocess::default(), &payload), ["Folder: /srv", &script]);
}

#[test]
fn the_approver_reads_the_script_that_is_bound_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let write = |text| std::fs::write(folder.path().join("go.sh"), text).unwrap();
    write("ls");
    let payload = Subprocess::payload(&["sh", "go.sh"], folder.path()).unwrap();
    let shown = || Subprocess::default().describe(&payload).unwrap().files.remove(0).content;
    assert_eq!(shown(), Ok(b"ls".into()));
    write("rm");
    assert_eq!(shown(), Err(approval_core::Unavailable::Changed));
}

#[test]
fn a_bad_payload_is_refused() {
    for payload in [
        json!([["true"], "/"]),
        json!({"argv": [], "cwd": "/"}),
        json!({"argv": "true", "cwd": "/"}),
        json!({"argv": ["a\0"], "cwd": "/"}),
        json!({"argv": ["true"], "cwd": "here"}),
        json!({"argv": ["true"], "cwd": "/", "env": {}}),
    ] {
        assert_eq!(Subprocess::default().validate(&payload).unwrap_err().code, "run-payload-invalid", "{payload}");
    }
}
