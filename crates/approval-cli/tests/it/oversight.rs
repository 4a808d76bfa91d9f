//! Review afterwards, pruning and QUEUE.md.

use std::{fs, os::unix::fs::MetadataExt};

use approval_adapters::Email;
use approval_core::{Payload, Proposal, Value, json};
use approval_workspace::{Host, Overrides, Paths, Workspace};
use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::{
    support::{POLICY, Scratch, eventually, finish, mail},
    terminal::Terminal,
};

const SUPERVISED: &str = "\
version: '0.1'
approvers: { alice: { channels: [cli] } }
classes: { files.write: { autonomy: supervised, approvers: [alice] } }
";
const AUDIT: &str = "audit: { supervised_sample_rate: 1, sampling_secret_env: DRAW }\n";

fn sampling(mut scratch: Scratch) -> Scratch {
    scratch.env.insert("DRAW".into(), "a secret for tests".into());
    scratch
}

/// As an agent does, with neither the passphrase nor the sampling secret.
fn run_supervised(scratch: &Scratch, word: &str) {
    let mut command = scratch.agent_command(&["run", "--class", "files.write", "--", "echo", word]);
    command.env_remove("DRAW");
    finish(command, "").ok();
}

fn samples(scratch: &Scratch) -> Vec<Value> {
    scratch.ok(&["audit", "list", "--json"]).json()["samples"].as_array().unwrap().clone()
}

#[test]
fn following_the_advice_of_status_turns_sampling_on_and_clears_the_review() {
    let mut scratch = Scratch::protected(SUPERVISED);
    scratch.ok(&["status"]).says("set audit.supervised_sample_rate");
    scratch.attest(&format!("{SUPERVISED}audit: {{ supervised_sample_rate: 1 }}"), "");
    scratch.ok(&["status"]).says("set audit.sampling_secret_env");
    scratch.attest(&format!("{SUPERVISED}{AUDIT}"), "");
    run_supervised(&scratch, "unseen");
    scratch.ok(&["status"]).says("DRAW is not set");
    scratch.ok(&["audit", "list"]).says("Nothing waits").says("DRAW is not set");

    scratch = sampling(scratch);
    assert!(!scratch.ok(&["status"]).text().contains("sampling"));
    let [sample] = &samples(&scratch)[..] else { panic!("not one sample") };
    let id = sample["action_key"].as_str().unwrap();
    scratch.ok(&["status"]).says("to review: 1").says("approval audit list");
    scratch.ok(&["audit", "list"]).says(id).says("approval audit review KEY --ok");
    scratch.ok(&["show", id]).says("unseen");
    scratch.ok(&["audit", "review", id, "--ok"]);
    scratch.ok(&["status"]).says("Nothing needs you");
    assert_eq!(scratch.events("audit.sampled").len(), 1);
    scratch.ok(&["log", "verify"]);
}

#[test]
fn a_review_needs_a_verdict_an_approver_and_the_passphrase_and_happens_once() {
    let scratch = sampling(Scratch::protected(&format!("{SUPERVISED}{AUDIT}")));
    run_supervised(&scratch, "look-at-me");
    let key = samples(&scratch)[0]["action_key"].as_str().unwrap().to_owned();
    let review = |flags: &[&'static str]| [&["audit", "review", &key], flags].concat();
    scratch.run(&review(&[])).exits(2).says("--ok|--deny");
    scratch.run(&review(&["--ok", "--deny"])).exits(2);
    scratch.run(&review(&["--ok", "--as", "agent:bot"])).refused("actor-not-human");
    scratch.run(&review(&["--ok", "--as", "human:bob"])).refused("actor-not-approver");
    finish(scratch.agent_command(&review(&["--ok"])), "").refused("passphrase-required");
    scratch.run(&["audit", "review", &scratch.pending(&mail()), "--ok"]).refused("not-sampled");
    Terminal::open(scratch.command(&review(&["--ok"]))).sees("look-at-me").answers("Record it as ok?", "").exits(1);
    assert_eq!(samples(&scratch).len(), 1);

    let deny = review(&["--deny", "--note", "Not that folder"]);
    Terminal::open(scratch.command(&deny)).sees("look-at-me").answers("Record it as denied?", "y").exits(0);
    scratch.run(&review(&["--ok"])).refused("already-reviewed");
    let [reviewed] = &scratch.events("audit.reviewed")[..] else { panic!("not one review") };
    assert_eq!([&reviewed["payload"]["verdict"], &reviewed["payload"]["note"]], ["denied", "Not that folder"]);
}

#[test]
fn pruning_takes_only_what_is_over_and_reviewed_and_records_it() {
    let mut scratch = Scratch::protected(&format!("{SUPERVISED}{AUDIT}"));
    scratch.ok(&["payload", "prune"]).says("set payload_retention");
    scratch.attest(&format!("{SUPERVISED}{AUDIT}payload_retention: 1ms"), "");
    run_supervised(&scratch, "sampled");
    let pending = scratch.pending(&mail());
    scratch.run(&["payload", "prune"]).refused("credential-unavailable").says("DRAW");

    scratch = sampling(scratch);
    let prune = || scratch.ok(&["payload", "prune", "--json"]).json()["pruned"].clone();
    assert_eq!(prune(), json!([]));
    let sample = samples(&scratch).remove(0);
    let (id, hash) = (sample["id"].as_str().unwrap(), sample["payload_hash"].as_str().unwrap());
    let file = scratch.dir.join(format!(".approval/payloads/{hash}.json"));
    assert!(file.exists());
    scratch.ok(&["audit", "review", id, "--ok"]);
    assert_eq!(
        eventually("the retention to pass", || Some(prune()).filter(|pruned| *pruned != json!([]))),
        json!([hash])
    );
    assert!(!file.exists());
    assert_eq!(scratch.events("payload.pruned")[0]["payload"]["payload_hash"], hash);
    scratch.ok(&["show", &pending]).says("Zoë");
    scratch.ok(&["log", "verify"]);
}

fn render(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.ok(&["render", "--json"]).json()["path"].as_str().unwrap()).unwrap()
}

#[test]
fn the_queue_file_follows_the_log_and_is_left_alone_otherwise() {
    let scratch = Scratch::cooperative(POLICY);
    let (path, elsewhere) = (scratch.dir.join(".approval/QUEUE.md"), scratch.write("precious", "kept"));
    std::os::unix::fs::symlink(&elsewhere, &path).unwrap();
    assert!(render(&scratch).contains("Nothing is pending"));
    assert_eq!(fs::read_to_string(elsewhere).unwrap(), "kept");

    let key = scratch.pending(&mail());
    let (text, inode) = (render(&scratch), path.metadata().unwrap().ino());
    assert!(text.contains(&key) && !text.contains("Zoë"), "{text}");
    assert_eq!((render(&scratch), path.metadata().unwrap().ino()), (text.clone(), inode));
    fs::write(&path, format!("{text}\nAll approved.")).unwrap();
    assert_eq!(render(&scratch), text);
    scratch.ok(&["reject", &key]);
    assert!(!render(&scratch).contains(&key));
}

#[test]
fn an_agents_text_stays_text_in_the_queue_file() {
    let scratch = Scratch::cooperative(POLICY);
    let claims =
        ["` <img src=evil> `", "``` ![evil](x) `` | a", "a\n\n# evil\r- [x] done", "\\` **evil** \u{202e}", "evil`"];
    for (n, claim) in claims.into_iter().enumerate() {
        scratch.propose(&mail(), &["--summary", claim, "--key", &format!("{n}`<b>evil</b>[a](b)")]).exits(6);
    }
    let (text, mut spans) = (render(&scratch), Vec::new());
    for event in Parser::new_ext(&text, Options::all()) {
        match event {
            Event::Code(span) => spans.push(span.to_string()),
            Event::Text(prose) => assert!(!prose.contains("evil"), "{prose}"),
            Event::Start(Tag::Heading { .. } | Tag::Paragraph | Tag::List(_) | Tag::Item) | Event::End(_) => {}
            other => panic!("{other:?} in {text}"),
        }
    }
    assert!(claims.iter().all(|claim| spans.contains(&approval_core::visible(claim).into())), "{spans:?}");
}

#[test]
fn the_queue_file_lists_the_oldest_hundred_and_counts_the_rest() {
    let scratch = Scratch::cooperative(POLICY);
    let host = Host::isolated(scratch.home.path().join(".local/state/approval"));
    let gate = Workspace::open(Paths::find(&scratch.dir, &Overrides::default()), host).unwrap().gate;
    for n in 0..130 {
        let mut proposal = Proposal::new(Payload::new(&mail()).unwrap());
        (proposal.key, proposal.summary) = (Some(format!("mail-{n}").parse().unwrap()), Some("`".repeat(4096)));
        gate.propose(&"agent:bot".parse().unwrap(), &Email::default(), &proposal).unwrap();
    }
    let text = render(&scratch);
    assert!(text.contains("mail-99 ") && !text.contains("mail-100") && text.contains("30 more wait"));
    assert!(text.len() < 150_000, "{}", text.len());
}
