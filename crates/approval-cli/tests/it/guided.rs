//! A new user at a terminal.

use approval_adapters::email::Mailbox;
use approval_core::{Value, json};

use crate::{
    mailpit::{self, Mailpit},
    support::{PASSPHRASE, POLICY, Scratch, finish, mail},
    terminal::Terminal,
};

const DECIDE: &str = "[q]uit?";

/// No identity and no passphrase in the environment.
fn newcomer() -> Scratch {
    let (scratch, mut init) = init_as("Ada Lovelace");
    init.sees("approval setup adapter email").exits(0);
    scratch
}

fn init_as(name: &str) -> (Scratch, Terminal) {
    let mut scratch = Scratch::empty();
    scratch.env.retain(|name, _| !name.starts_with("APPROVAL_"));
    let mut init = Terminal::open(scratch.command(&["init"]));
    init.answers("Your name", name).answers("Put this policy in force?", "y");
    init.answers_unseen("New vault passphrase:", PASSPHRASE).answers_unseen("Once more:", PASSPHRASE);
    (scratch, init)
}

#[test]
fn the_first_mail_takes_eight_prompts() {
    let mailbox = Mailbox::start().unwrap();
    let (scratch, mut init) = init_as("Ada.Lovelace+gate@example.org");
    init.answers("SMTP server", &format!("127.0.0.1:{}", mailbox.credentials()["smtp.port"]));
    init.answers("Encryption", "none").sees("Stored.").exits(0);
    scratch.propose(&mail(), &[]).exits(6);
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.answers_unseen("Vault passphrase:", PASSPHRASE).answers(DECIDE, "a").sees("Carried out").exits(0);
    assert_eq!((init.answered + inbox.answered, mailbox.messages().len()), (8, 1));
    assert_eq!(scratch.records()[0]["actor"], "human:ada-lovelace");
}

/// The last question stays unanswered, since the provider would be dialled next.
#[test]
fn a_known_provider_is_asked_only_for_its_secret() {
    init_as("ada@GMail.com").1.sees("App password");
    let (_scratch, mut init) = init_as("ada@example.org");
    init.answers("Provider", "sendgird").sees("Type one of").answers("Provider", "sendgrid").sees("API key");
}

#[test]
fn set_up_asks_only_what_applies_and_says_why_tls_failed() {
    let (scratch, mailbox) = (Scratch::cooperative(POLICY), Mailbox::start().unwrap());
    let mut setup = Terminal::open(scratch.command(&["setup", "adapter", "email"]));
    setup.answers("SMTP server", &format!("127.0.0.1:{}", mailbox.credentials()["smtp.port"]));
    setup.answers("Encryption", "").answers("User name", "").sees("does not offer STARTTLS").answers(DECIDE, "c");
    setup.answers("SMTP server", "").answers("Encryption", "implicit").answers("User name", "");
    setup.answers("private CA", "").answers("greet", "").sees("does not speak TLS").answers(DECIDE, "c");
    setup.answers("SMTP server", "").answers("Encryption", "none").answers("greet", "").sees("Stored.").exits(0);
    let screen = setup.screen();
    assert!(!screen.contains("Password") && !screen.contains("internal"), "{screen}");
}

#[test]
fn the_demo_sends_one_mail_unasked_and_one_once_and_shows_both_refusals() {
    let scratch = Scratch::empty();
    let told = scratch.ok(&["demo", "--yes", "--json"]).json();
    assert_eq!((&told["delivered"], &told["refusals"]), (&json!(1), &json!(["payload-mismatch", "already-executed"])));
    assert_eq!(told["delivered_unasked"], 1);
    Terminal::open(scratch.command(&["demo"])).answers("Approve it?", "n").sees("Mails delivered: 0").exits(0);
}

#[test]
fn doctor_is_green_after_a_guided_init() {
    let scratch = newcomer();
    let checks = scratch.ok(&["doctor", "--json"]).json()["checks"].clone();
    assert!(
        checks.as_array().unwrap().iter().all(|check| check["status"] == "pass" || check["status"] == "skip"),
        "{checks:#}"
    );
    assert_eq!(scratch.ok(&["status", "--json"]).json()["mode"], "protected");
    assert_eq!(scratch.records()[0]["actor"], "human:ada-lovelace");
    Terminal::open(scratch.command(&["log", "checkpoint"])).answers_unseen("passphrase:", PASSPHRASE).exits(0);
    assert_eq!(scratch.ok(&["log", "verify", "--checkpoints", "--json"]).json()["checkpoints"]["checkpoints"], 1);
}

#[test]
#[ignore = "needs Mailpit"]
fn from_an_empty_folder_to_a_delivered_mail() {
    let (scratch, relay) = (newcomer(), Mailpit::start());
    let mut setup = Terminal::open(scratch.command(&["setup", "adapter", "email"]));
    setup.answers_unseen("Vault passphrase:", "a slip").answers_unseen("Vault passphrase:", PASSPHRASE);
    setup.answers("SMTP server", &format!("127.0.0.1:{}", relay.smtp_port)).answers("Encryption", "");
    setup.answers("User name", mailpit::USER).answers_unseen("Password", "a wrong one");
    setup.sees("issuer that is not trusted");
    for (password, ca_file) in [("", relay.ca_file.to_str().unwrap()), (mailpit::PASSWORD, "")] {
        setup.answers(DECIDE, "c").answers("SMTP server", "").answers("Encryption", "").answers("User name", "");
        setup.answers_unseen("Password", password).answers("private CA", ca_file).answers("greet", "");
    }
    setup.sees("Stored.").exits(0);
    assert!(!setup.screen().contains(mailpit::PASSWORD) && relay.messages().is_empty());

    let mut message = mail();
    message["attachments"] = json!([{"filename": "reçu.bin", "content_base64": "AAEC/w=="}]);
    scratch.propose(&message, &[]).exits(6);
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.answers_unseen("Vault passphrase:", PASSPHRASE).sees("£1,200").sees("reçu.bin").answers(DECIDE, "a");
    inbox.sees("Carried out").exits(0);

    scratch.propose(&message, &[]).ok();
    let [delivered]: [Value; 1] = relay.messages().try_into().unwrap();
    assert_eq!(
        (&delivered["Subject"], &delivered["Attachments"][0]["FileName"]),
        (&message["subject"], &json!("reçu.bin"))
    );
    let part = format!(
        "message/{}/part/{}",
        delivered["ID"].as_str().unwrap(),
        delivered["Attachments"][0]["PartID"].as_str().unwrap()
    );
    assert_eq!(relay.get(&part), [0, 1, 2, 255]);
}

#[test]
fn the_inbox_approves_edits_and_rejects() {
    let mut scratch = Scratch::protected(POLICY);
    scratch.env.insert("EDITOR".into(), "sed -i s/second/edited/".into());
    let mailbox = scratch.mailbox();
    let [first, second, third] = ["first", "second", "third"].map(|body| {
        let mut message = mail();
        message["body"] = body.into();
        scratch.pending(&message);
        message
    });
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.sees("first").answers(DECIDE, "d").sees("Payload hash").answers(DECIDE, "a");
    inbox.sees("second").answers(DECIDE, "e").sees("edited").sees("in its place?");
    scratch.attest(&POLICY.replace("1h", "2h"), "");
    inbox.types("y").sees("asked for again").sees("edited").answers("in its place?", "y");
    inbox.sees("third").answers(DECIDE, "r").answers("note", "too blunt").exits(0);

    let sent: Vec<_> = mailbox.messages().iter().map(|sent| sent.text.trim().to_owned()).collect();
    assert_eq!(sent, ["first", "edited"]);
    scratch.propose(&first, &[]).ok();
    assert_eq!(scratch.propose(&second, &[]).ok().json()["edited"]["payload"]["body"], "edited");
    scratch.propose(&third, &[]).refused("rejected").says("too blunt");

    // As after pruning.
    let sent = scratch.events("execution.started").pop().unwrap()["payload"]["payload_hash"].take();
    std::fs::remove_file(scratch.dir.join(format!(".approval/payloads/{}.json", sent.as_str().unwrap()))).unwrap();
    scratch.write("second.json", second.to_string());
    scratch.ok(&["do", "email", "--payload", "second.json"]).says("What went out is no longer stored");
}

#[test]
fn an_answer_counts_only_for_the_request_that_was_on_the_screen() {
    let scratch = Scratch::cooperative(POLICY);
    for verb in ["inbox", "grant"] {
        scratch.propose(&mail(), &["--key", verb]).exits(6);
        let mut human = Terminal::open(scratch.command(if verb == "grant" { &["grant", "grant"] } else { &["inbox"] }));
        human.sees("£1,200").sees("?");
        scratch.ok(&["withdraw", verb]);
        scratch.propose(&mail(), &["--key", verb]).exits(6);
        human.types(if verb == "grant" { "y" } else { "a" }).sees("asked for again after it was shown");
        scratch.ok(&["withdraw", verb]);
    }
    assert!(scratch.events("approval.granted").is_empty());
}

#[test]
fn neither_a_sentence_nor_a_key_pressed_early_answers_a_request() {
    let scratch = Scratch::cooperative(POLICY);
    for key in ["one", "two"] {
        scratch.propose(&mail(), &["--key", key]).exits(6);
    }
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.types("a").answers(DECIDE, "s\na");
    for prose in ["not a good idea\na", "yes", "no", "y", "just a draft\napprove"] {
        inbox.answers(DECIDE, prose).sees("nothing was decided");
    }
    inbox.answers(DECIDE, "q").exits(0);
    assert!(scratch.events("approval.granted").is_empty() && scratch.events("approval.rejected").is_empty());
}

#[test]
fn an_answer_that_comes_second_is_told_who_was_first() {
    let scratch = Scratch::cooperative(POLICY);
    let key = scratch.pending(&mail());
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.sees(DECIDE);
    scratch.ok(&["reject", &key, "--as", "human:bob"]);
    inbox.types("a").sees("That did not count").sees("already rejected by bob (cli)").exits(0);
}

#[test]
fn attesting_shows_the_change_and_binds_what_was_shown() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.write_policy(&POLICY.replace("1h", "2h"), "");
    let mut human = Terminal::open(scratch.command(&["policy", "attest"]));
    human.sees("Since it was attested").sees("approval_ttl").sees("in force?");
    scratch.write_policy(&POLICY.replace("manual", "autonomous"), "");
    human.types("y").sees("policy-drift").exits(1);
    assert_eq!(scratch.events("policy.updated").len(), 1);
}

#[test]
fn protecting_a_vault_that_agents_have_held_changes_its_passphrase() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.store([("smtp.host", "127.0.0.1")]);
    let mut human = Terminal::open(scratch.command(&["protect"]));
    human
        .answers("in force?", "y")
        .answers_unseen("New vault", "another passphrase")
        .answers_unseen("Once more", "another passphrase");
    human.exits(0);
    scratch.run(&["vault", "list"]).refused("passphrase-wrong");
    let mut list = scratch.command(&["vault", "list"]);
    list.env(crate::support::PASSPHRASE_VARIABLE, "another passphrase");
    finish(list, "").ok().says("smtp.host");
}
