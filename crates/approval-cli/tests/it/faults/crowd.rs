//! Many processes at once.

use approval_core::json;

use crate::support::{Output, POLICY, Scratch, mail};

const ROUNDS: usize = 4;

#[test]
fn sixty_four_processes_with_mixed_verbs_lose_nothing() {
    for (scratch, reports_in_log) in [(Scratch::cooperative(POLICY), 0), (Scratch::protected(POLICY), ROUNDS)] {
        let mailbox = scratch.mailbox();
        scratch.write("m.json", mail().to_string());
        let commands: Vec<_> = (0..ROUNDS).flat_map(|round| prepare(&scratch, round)).collect();
        let before = scratch.records().len();
        assert_eq!(commands.len(), 64);

        // Held until all have been started, so that they really meet.
        let lock = std::fs::File::open(scratch.log().parent().unwrap()).unwrap();
        lock.lock().unwrap();
        let start = |(command, ..): &(String, _, _)| {
            let mut child = scratch.command(&command.split(' ').collect::<Vec<_>>()).spawn().unwrap();
            let _ = std::io::Write::write_all(&mut child.stdin.take().unwrap(), command.as_bytes());
            child
        };
        let children: Vec<_> = commands.iter().map(start).collect();
        lock.unlock().unwrap();
        for (child, (command, status, _)) in children.into_iter().zip(&commands) {
            let output = Output::of(child);
            // `status` may catch an execution between its start and its outcome.
            let saw_a_start = command == "status" && output.stdout.contains("has no outcome");
            assert!(output.status == *status || saw_a_start, "{command}: {output:#?}");
        }

        let records = reports_in_log + commands.iter().map(|(.., records)| records).sum::<usize>();
        assert_eq!(scratch.records().len(), before + records);
        assert_eq!(scratch.ok(&["status", "--json"]).json()["records"], before + records);
        scratch.ok(&["log", "verify"]);
        assert_eq!(mailbox.messages().len(), ROUNDS);
        assert_eq!(scratch.ok(&["vault", "list"]).stdout.matches("crowd.").count(), 2 * ROUNDS);
        assert_eq!(scratch.dir.join("ran").read_dir().unwrap().count(), ROUNDS);
        assert_eq!(
            scratch.dir.join(".approval/exposures").read_dir().into_iter().flatten().count(),
            ROUNDS - reports_in_log
        );
    }
}

/// Sixteen commands, each with its exit status and the number of records that it adds.
fn prepare(scratch: &Scratch, n: usize) -> [(String, i32, usize); 16] {
    for key in ["grant", "reject", "withdraw", "revoke", "send"] {
        scratch.propose(&mail(), &["--key", &format!("{key}{n}")]).exits(6);
    }
    for key in ["revoke", "send"] {
        scratch.ok(&["grant", &format!("{key}{n}")]);
    }
    scratch.declare(&format!("t{n}"), "ops.deploy", &json!(n));
    std::fs::create_dir_all(scratch.dir.join("ran")).unwrap();
    let send = format!("do email --payload m.json --key send{n} --wait 10m");
    [
        (format!("grant grant{n}"), 0, 1),
        (format!("reject reject{n}"), 0, 1),
        (format!("withdraw withdraw{n}"), 0, 1),
        (format!("revoke revoke{n}"), 0, 1),
        (format!("request t{n} --action t{n}:a --payload t{n}.json"), 0, 1),
        (format!("do email --payload m.json --key new{n}"), 6, 2),
        (send.clone(), 0, 2),
        (send, 0, 0),
        (format!("run --class read.file --key run{n} -- mktemp ran/XXXXXX"), 0, 3),
        (format!("vault set crowd.a{n}"), 0, 0),
        (format!("vault set crowd.b{n}"), 0, 0),
        (format!("exposure add --origin page{n}"), 0, 0),
        ("policy attest".into(), 0, 1),
        ("reindex".into(), 0, 0),
        ("log verify".into(), 0, 0),
        ("status".into(), 0, 0),
    ]
}
