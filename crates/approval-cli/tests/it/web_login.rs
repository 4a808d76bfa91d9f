//! Who gets into the inbox.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use approval_postgres::testing::Cluster;
use rustix::process::Signal;

use crate::{
    support::{POLICY, Scratch, finish, mail},
    web_rig::{PUBLIC_URL, Visitor},
};

#[test]
fn only_a_human_with_the_passphrase_makes_a_link() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.run(&["login", "--url", PUBLIC_URL]).exits(1).says("approval protect");
    scratch.ok(&["protect"]);
    scratch.run(&["login"]).refused("usage").says("--url");
    scratch.run(&["login", "--url", "https://inbox.test/path"]).refused("usage");
    let served = scratch.serve();
    finish(scratch.agent_command(&["login"]), "").refused("passphrase-required");
    scratch.run(&["login", "--as", "agent:bot", "bob"]).refused("actor-not-human");
    scratch.run(&["login", "agent:bot"]).refused("actor-not-human");

    let stranger = Visitor::stranger(&served.web_url);
    stranger.log_in(scratch.ok(&["login", "bob"]).stdout.trim()).get("").is(200).says("<bdi>bob</bdi>");
    stranger.post(&scratch.link(&["--url", PUBLIC_URL]), &[]).is(401);
}

#[test]
fn a_link_survives_a_preview_and_works_once_even_if_its_mark_is_deleted() {
    let scratch = Scratch::protected(POLICY);
    let (server, stranger, link) = scratch.serve_behind_proxy();
    let files = || fs::read_dir(scratch.dir.join(".approval/payloads")).unwrap().map(|file| file.unwrap().path());
    let before: Vec<_> = files().collect();
    assert_eq!(stranger.get(&link).is(200).says("Log in as").header("set-cookie"), "");

    let tries = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| stranger.post(&link, &[]))).map(|attempt| attempt.join().unwrap())
    });
    let entered: Vec<_> = tries.iter().filter(|page| page.status != 401).collect();
    assert_eq!(entered.len(), 1, "{tries:#?}");
    let (cookie, home) = (entered[0].header("set-cookie"), entered[0].header("location"));
    assert!(cookie.ends_with(&format!("Path={home}; Max-Age=604800; HttpOnly; SameSite=Lax; Secure")), "{cookie}");

    drop(server);
    let marks: Vec<_> = files().filter(|file| !before.contains(file)).collect();
    assert_eq!(marks.len(), 1);
    fs::remove_file(&marks[0]).unwrap();
    let (_server, stranger, _) = scratch.serve_behind_proxy();
    stranger.post(&link, &[]).is(401).says("approval login");
    Visitor { cookie: cookie.into(), ..stranger }.get(home).is(200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_with_copies_of_the_vault_share_sessions_and_spent_links() {
    let (cluster, mut first, mut second) = (Cluster::start(), Scratch::protected(POLICY), Scratch::empty());
    first.env.insert("APPROVAL_STORE".into(), cluster.url());
    first.ok(&["log", "import"]);
    second.env.extend(first.env.clone().into_iter().filter(|(name, _)| name != "HOME"));
    second.ok(&["init"]);
    for file in ["APPROVAL.md", ".approval/vault.enc"] {
        fs::copy(first.dir.join(file), second.dir.join(file)).unwrap();
    }
    let ((_one, at_first, link), (_two, at_second, _)) = (first.serve_behind_proxy(), second.serve_behind_proxy());
    let alice = at_second.log_in(&link);
    at_first.post(&link, &[]).is(401);
    let moved = Visitor { address: at_first.address, ..alice.clone() };
    let token = moved.get("").is(200).between(r#"name="token" value=""#, "\"")[0].to_owned();
    moved.post("logout", &[("token", &token)]).is(303);
    alice.get("").is(401);
}

#[test]
fn nothing_is_served_without_both_halves_of_a_login() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let served = scratch.serve();
    let (alice, link) = (served.operator(), scratch.link(&[]));
    let form = alice.get("").says("Deposit").form();
    let with = |cookie: &str| Visitor { cookie: cookie.into(), ..alice.clone() };
    let outsiders = [
        with(""),
        with(&format!("approval={}", scratch.enrol("bot", &served).key)),
        with(&format!("approval={}", link.rsplit('/').next().unwrap())),
        with(&alice.cookie.replace(".616c696365.", ".626f62.")),
        with(&alice.log_in(&link).cookie),
    ];
    let (edit, preview) = (format!("{}/edit", form.action), format!("{}/preview?body=0", form.action));
    for outsider in &outsiders {
        for place in ["/", "/action/2", "", "stuck", "review", "history", "live", &form.action, &edit, &preview] {
            outsider.get(place).is(401).lacks("Deposit");
        }
        outsider.get("events").is(401);
        outsider.submit(&form, &[("verb", "approve")]).is(401);
    }
    // All that another server on this host could be sent, and all that it could add.
    alice.get("/").is(401).lacks(&alice.home);
    with(&format!("approval=planted; other=é; {}", alice.cookie)).get("").is(200);
    assert!(scratch.events("approval.granted").is_empty());
}

#[test]
fn a_form_counts_only_from_the_inboxs_own_page() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let served = scratch.serve();
    let alice = served.operator();
    let page = alice.get("");
    let (form, policy) = (page.form(), page.header("content-security-policy"));
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{policy}");
    assert!(!policy.contains("unsafe") && page.header("cache-control") == "no-store");

    for origin in ["", "null", &format!("http://{}", served.address)] {
        Visitor { origin: origin.into(), ..alice.clone() }.submit(&form, &[("verb", "approve")]).is(403);
    }
    Visitor { host: "other.test".into(), ..alice.clone() }.get("").is(421).lacks("Deposit");
    alice.submit(&form, &[("verb", "approve"), ("token", "")]).is(403);
    assert!(scratch.events("approval.granted").is_empty());
    alice.submit(&form, &[("verb", "approve")]).is(200);
}

#[test]
fn logging_out_revoking_and_stopping_end_sessions_and_their_streams() {
    let scratch = Scratch::protected(POLICY);
    let mut served = scratch.serve();
    let alice = served.operator();
    let (bob, unused) = (alice.log_in(&scratch.link(&["bob"])), scratch.link(&[]));
    let events = |visitor: &Visitor| {
        let lines = BufReader::new(visitor.open("GET", "events", "")).lines().map(Result::unwrap);
        let mut events = lines.filter(|line| line.starts_with("data:"));
        events.next().unwrap();
        events
    };
    let mut stream = events(&alice);
    alice.post("logout", &[("token", alice.get("").between(r#"name="token" value=""#, "\"")[0])]).is(303);
    alice.get("").is(401);
    scratch.pending(&mail());
    assert_eq!(stream.next(), None);

    bob.get("").is(200);
    scratch.ok(&["login", "--revoke-all"]);
    bob.get("").is(401);
    bob.post(&unused, &[]).is(401);

    // Only a stream that ended by itself has its last chunk; one that was cut off at the exit has not.
    let Visitor { address, host, cookie, home, .. } = bob.log_in(&scratch.link(&[]));
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let request = format!("GET {home}events HTTP/1.1\r\nHost: {host}\r\nCookie: {cookie}\r\n\r\n");
    std::io::Write::write_all(&mut stream, request.as_bytes()).unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    lines.find(|line| line.starts_with("data:")).unwrap();
    served.signal(Signal::TERM);
    assert!(lines.any(|line| line == "0"));
    assert_eq!(served.exit_status(), Some(0));
}

#[test]
fn a_new_login_ends_the_browsers_last_one_with_a_cookie_that_opens_nothing() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let stranger = Visitor::stranger(&served.web_url);
    let entered = stranger.post(&served.web_url, &[]).is(303);
    let cookies: Vec<_> =
        entered.head.lines().filter_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next()).collect();
    let with =
        |cookie: &str| Visitor { cookie: cookie.into(), home: entered.header("location").into(), ..stranger.clone() };
    with(&format!("approval={}", cookies[1].split_once('=').unwrap().1)).get("").is(401);
    with(cookies[1]).post("/login/spent", &[]).is(401);
    with(cookies[0]).get("").is(200);
    with(cookies[1]).log_in(&scratch.link(&[])).get("").is(200);
    with(cookies[0]).get("").is(401);
}
