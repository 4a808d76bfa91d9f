//! The roster, passkeys and quorums, through the command and the inbox's forms.

use approval_core::{Digest, Value, json};

use crate::{
    authenticator::Authenticator,
    serve_rig::Served,
    support::{Output, POLICY, Scratch, eventually, mail},
    web_rig::{Form, Page, Visitor},
};

pub const TWO: &str =
    "rules: { two: { class: communicate.*, autonomy: manual, approvers: [ana, ben, cy], quorum: 2 } }";

pub struct Approver {
    pub visitor: Visitor,
    device: Authenticator,
}

impl Scratch {
    pub fn invite(&self, name: &str) -> String {
        self.ok(&["approver", "add", name, "--json"]).json()["link"].as_str().unwrap().into()
    }

    pub fn approver(&self, name: &str) -> Approver {
        let (link, device) = (self.invite(name), Authenticator::new(-7));
        let stranger = Visitor::stranger(&link);
        let made = device.create(challenge(&options(&stranger.get(&link))), &stranger.origin);
        Approver { visitor: entered(&stranger, stranger.post(&link, &[("credential", &made.to_string())])), device }
    }
}

impl Approver {
    /// The first card's form, as Approve sends it.
    pub fn signed_form(&self) -> Form {
        let page = self.visitor.get("");
        let mut form = page.form();
        form.fields.retain(|(name, _)| name != "credential");
        form.fields.extend([("credential".into(), self.sign(&options(&page))), ("verb".into(), "approve".into())]);
        form
    }

    pub fn approve(&self) -> Page {
        self.visitor.submit(&self.signed_form(), &[])
    }

    fn sign(&self, options: &Value) -> String {
        let mut answer = self.device.answer(challenge(options), &self.visitor.origin, |_| {});
        answer["nonce"] = options["nonce"].clone();
        answer.to_string()
    }

    fn login_answer(&self) -> String {
        self.sign(&serde_json::from_str(&self.visitor.get("/login/passkey").body).unwrap())
    }
}

fn options(page: &Page) -> Value {
    serde_json::from_str(&page.between("data-passkey=\"", "\"")[0].replace("&quot;", "\"")).unwrap()
}

fn challenge(options: &Value) -> Digest {
    options["challenge"].as_str().unwrap().parse().unwrap()
}

fn entered(visitor: &Visitor, page: Page) -> Visitor {
    let page = page.is(303);
    let cookie = page.header("set-cookie").split(';').next().unwrap().into();
    Visitor { cookie, home: page.header("location").into(), ..visitor.clone() }
}

fn team(rules: &str) -> (Scratch, Served, [Approver; 2]) {
    let scratch = Scratch::protected(POLICY);
    scratch.attest(POLICY, rules);
    let served = scratch.serve();
    let people = ["ana", "ben"].map(|name| scratch.approver(name));
    (scratch, served, people)
}

#[test]
fn two_people_send_one_mail_and_an_auditor_needs_only_the_log_and_the_key() {
    let (scratch, served, [ana, ben]) = team(TWO);
    let (mailbox, bot) = (scratch.mailbox(), scratch.enrol("bot", &served));
    let asked = bot.mail(mail());
    let key = asked["action_key"].as_str().unwrap();
    assert_eq!(asked["approvals"], json!({"by": [], "needed": 2, "passkey": false}));
    scratch.run(&["grant", key, "--as", "human:ana", "--json"]).refused("passkey-required");
    ana.visitor.submit(&ana.signed_form(), &[("credential", "")]).is(403).says("passkey-required");
    ana.approve().is(200).says("Your vote is counted. Approvals: 1 of 2 (ana).");
    ana.visitor.get("").says("Partly approved").says("Voted for by ana").lacks("Approve with passkey");
    scratch.ok(&["queue"]).says("approvals: 1 of 2 (ana)");
    assert_eq!(bot.mail(mail())["approvals"]["by"], json!(["ana"]));
    ben.approve().is(200).says("Approved.");
    assert_eq!((&bot.wait(&asked)["state"], mailbox.messages().len()), (&json!("executed"), 1));
    scratch.ok(&["history", "--approver", "ana"]).says("approved by human:ana and human:ben");
    scratch.ok(&["history", "--export", "csv"]).says("human:ana human:ben");

    let (status, log) = (scratch.ok(&["status", "--json"]).json(), scratch.ok(&["log", "export"]).stdout);
    let (auditor, [public_key, head]) = (Scratch::empty(), [&status["public_key"], &status["head"]["hash"]]);
    let verify = |log: &str, key: &str, more: &[&str]| {
        let file = auditor.write("export.jsonl", log);
        auditor.run(&[&["log", "verify", "--log", file.to_str().unwrap(), "--public-key", key], more].concat())
    };
    let (public_key, head) = (public_key.as_str().unwrap(), ["--head", head.as_str().unwrap()]);
    let report = verify(&log, public_key, &head).ok().says("Quorums that hold: 1").says("ben enrolled (key");
    report.says("ana: 1 by a passkey that signed the decision");
    let cut = &log[..=log.trim_end().rfind('\n').unwrap()];
    verify(cut, public_key, &[]).ok();
    verify(cut, public_key, &head).exits(1).says("cut short");
    verify(log.trim_end(), public_key, &head).exits(1).says("the last line has no line end");
    verify(&log, &approval_core::OwnerKey::generate().unwrap().public().to_string(), &[]).exits(1);
    verify(&log, public_key, &["--checkpoints"]).exits(1).says("could not be checked");
}

#[test]
fn an_edit_under_a_quorum_is_a_new_request_that_the_agent_follows() {
    let (scratch, served, [ana, ben]) = team(TWO);
    let (mailbox, bot) = (scratch.mailbox(), scratch.enrol("bot", &served));
    let asked = bot.mail(mail());
    let stale = ana.signed_form();
    ana.approve().is(200);
    let editor = ben.visitor.get(&format!("{}/edit", ben.signed_form().action)).says("Ask with this edit").form();
    ben.visitor.submit(&editor, &[("subject", "Edited")]).is(200).says("Not approved yet");
    ana.visitor.submit(&stale, &[]).is(409);
    ana.visitor.get("").says("Edited from").says("0 of 2");
    [ben.approve(), ana.approve()].into_iter().for_each(|page| drop(page.is(200)));
    assert_eq!(bot.wait(&asked)["state"], "executed");
    assert_eq!(mailbox.messages()[0].subject, "Edited");
}

#[test]
fn an_enrolment_link_works_once_and_so_does_the_answer_that_logs_in() {
    let (scratch, _served, [ana, _]) = team("");
    let (link, device) = (scratch.invite("ana"), Authenticator::new(-8));
    assert!(link.starts_with("http://localhost:"), "{link}");
    let made = device.create(challenge(&options(&ana.visitor.get(&link))), &ana.visitor.origin).to_string();
    ana.visitor.post(&link.replace("/enrol/", "/"), &[]).is(401);
    ana.visitor.post(&link, &[("credential", &made)]).is(303);
    ana.visitor.post(&link, &[("credential", &made)]).is(401);
    let listed = scratch.ok(&["approver", "list", "--json"]).json()["approvers"][0]["keys"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[1]["invited_by"]), (2, &json!("human:alice")));

    let log_in = |answer: &str| ana.visitor.post("/login/passkey", &[("credential", answer), ("card", "7")]);
    let answer = ana.login_answer();
    assert!(log_in(&answer).is(303).header("location").ends_with("/action/7"));
    log_in(&answer).is(401).says("used before");
    let mut relabelled: Value = serde_json::from_str(&ana.login_answer()).unwrap();
    relabelled["id"] = serde_json::from_str::<Value>(&made).unwrap()["id"].take();
    log_in(&relabelled.to_string()).is(401).says("signature");
    scratch.ok(&["approver", "remove", "ana", "--key", listed[0]["id"].as_str().unwrap()]);
    log_in(&ana.login_answer()).is(401).says("not enrolled here");
    ana.visitor.get("").is(401);
}

#[test]
fn removal_ends_one_persons_logins_and_links_and_nobody_elses() {
    let (scratch, _served, [ana, ben]) = team("");
    let links = [scratch.link(&["ana"]), scratch.invite("ana")];
    scratch.ok(&["approver", "remove", "ana"]);
    scratch.run(&["login", "ana", "--json"]).refused("actor-not-approver");
    scratch.invite("ana");
    ana.visitor.get("").is(401);
    links.iter().for_each(|link| drop(ana.visitor.get(link).is(401)));
    ben.visitor.get("").is(200);
    scratch.ok(&["login", "ben", "--revoke"]);
    ben.visitor.get("").is(401);
    scratch.run(&["approver", "remove", "bne", "--json"]).refused("actor-not-approver");
}

#[test]
fn deleting_an_approver_from_the_policy_ends_their_login_and_an_unknown_name_is_warned_of() {
    let scratch = Scratch::protected(&POLICY.replace("alice:", "bob:"));
    let _served = scratch.serve();
    let warning = |name| scratch.ok(&["login", name, "--json"]).json()["warning"].take();
    assert!(warning("bob").is_null() && warning("bbo").as_str().unwrap().contains("spelling"));
    let link = scratch.link(&["bob"]);
    let bob = Visitor::stranger(&link).log_in(&link);
    scratch.attest(POLICY, "");
    bob.get("").is(401);
}

#[test]
fn the_inbox_answers_under_its_old_address_and_holds_both_of_localhosts() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let old = served.web_url.replace("localhost", "127.0.0.1");
    let visitor = Visitor::stranger(&old).log_in(&old);
    visitor.get("").is(200);
    if std::net::TcpListener::bind("[::1]:0").is_ok() {
        assert!(std::net::TcpListener::bind(visitor.host.replace("127.0.0.1", "[::1]")).is_err());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn votes_that_race_on_two_replicas_give_one_grant_and_a_removal_holds_on_both() {
    let (cluster, mut first) = (approval_postgres::testing::Cluster::start(), Scratch::protected(POLICY));
    first.attest(POLICY, TWO);
    let mailbox = first.mailbox();
    first.env.insert("APPROVAL_STORE".into(), cluster.url());
    first.ok(&["log", "import"]);
    let second = crate::replicas::another_machine(&first);
    let (served, _other) = (first.serve(), second.serve());
    let (bot, people) =
        (first.enrol("bot", &served), [first.approver("ana"), second.approver("ben"), second.approver("cy")]);
    let asked = bot.mail(mail());
    let forms = people.each_ref().map(Approver::signed_form);
    std::thread::scope(|scope| {
        people.iter().zip(&forms).for_each(|(person, form)| drop(scope.spawn(|| person.visitor.submit(form, &[]))));
    });
    eventually("the mail", || (bot.wait(&asked)["state"] == "executed").then_some(()));
    let log = first.ok(&["log", "export"]).stdout;
    assert_eq!(["approval.endorsed", "approval.granted"].map(|kind| log.matches(kind).count()), [2, 1]);
    assert_eq!(mailbox.messages().len(), 1);
    first.ok(&["approver", "remove", "ben"]);
    people[1].visitor.get("").is(401);
}

#[test]
fn a_waiting_agent_hears_of_each_vote_and_a_quorum_that_is_out_of_reach_is_reported() {
    let (scratch, served, [ana, ben]) = team(TWO);
    let (_mailbox, bot) = (scratch.mailbox(), scratch.enrol("bot", &served));
    let (payload, said) = (scratch.write("mail.json", mail().to_string()), scratch.home.path().join("said"));
    let mut command = bot.command(&scratch, &["do", "email", "--payload", payload.to_str().unwrap(), "--wait", "2m"]);
    let waiting = command.stderr(std::fs::File::create(&said).unwrap()).spawn().unwrap();
    for (heard, next) in [("0 of 2", &ana), ("1 of 2 (ana)", &ben)] {
        eventually(heard, || std::fs::read_to_string(&said).unwrap().contains(heard).then_some(()));
        next.approve().is(200);
    }
    Output::of(waiting).ok().says("Approved by: ana, ben");
    scratch.ok(&["approver", "remove", "ben"]).says("needs 2 of its approvers");
    scratch.run(&["status"]).exits(1).says("and 1 do");
}
