//! Verifying with little memory.

use std::{fs, process::Command};

use approval_core::json;

use crate::support::Scratch;

#[test]
fn a_line_of_tiny_objects_verifies_in_64_mib_however_it_is_spelt() {
    let scratch = Scratch::empty();
    scratch.ok(&["init"]);
    let payload = json!({"action_key": "k", "reason": "r", "more": vec![json!({"": 0}); 140_000]});
    let event = "approval.withdrawn";
    scratch.append_by_hand(
        json!({"event": event, "actor": "agent:a", "task": "t", "action_key": "k", "payload": payload}),
    );
    let line = fs::read_to_string(scratch.log()).unwrap();
    for spelling in [format!(" {line}"), line] {
        fs::write(scratch.log(), spelling).unwrap();
        let mut limited = Command::new("sh");
        limited.args(["-c", "ulimit -d 65536 && exec \"$0\" log verify", env!("CARGO_BIN_EXE_approval")]);
        let ended = limited.current_dir(&scratch.dir).env_clear().envs(&scratch.env).output().unwrap();
        assert!(ended.status.success(), "{ended:?}");
    }
}
