//! An approver's work and login are kept.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use approval_core::json;

use crate::{
    browser::{log_in, logged_in},
    support::{POLICY, Scratch, mail},
    web::mail_with,
};

#[test]
#[ignore = "needs Chromium"]
fn an_edit_and_a_note_outlive_a_network_cut_a_reload_and_a_mistake() {
    let scratch = Scratch::protected(POLICY);
    for subject in ["One", "Two", "Three"] {
        scratch.pending(&mail_with(json!({"subject": subject})));
    }
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let mut browser = logged_in(&served);
    let open_editor = ".card:nth-child(3) [data-key=e]";
    browser.click(".card:nth-child(3) .note", 1);
    browser.write("Shorter now.");
    browser.click(open_editor, 1);
    browser.click("[name=body]", 1);
    browser.write("Dropped.");
    browser.click("[data-cancel]", 1);
    browser.until("$('.cards') && scrollY > 0 && $('.card:nth-child(3) .note').value === 'Shorter now.'");

    browser.click(open_editor, 1);
    for (field, text) in [("subject", "Three\n"), ("cc", "ann@example.org, nobody"), ("body", "Short.")] {
        browser.click(&format!("[name={field}]"), 1);
        browser.eval("document.activeElement.select()");
        browser.write(text);
    }
    let network = |offline| json!({"offline": offline, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1});
    browser.call("Network.enable", json!({}));
    browser.call("Network.emulateNetworkConditions", network(true));
    browser.click("[value=approve]", 1);
    browser.sees(".toast", "does not answer");
    assert_eq!(browser.eval("[$('.toast').href, getComputedStyle($('.toast')).pointerEvents]"), json!(["", "none"]));
    browser.call("Network.emulateNetworkConditions", network(false));
    browser.reload();

    browser.click("[value=approve]", 1);
    browser.sees("[name=cc] + .problem", "“nobody” is not an address");
    assert_eq!(browser.eval("document.activeElement.name"), "cc");
    browser.eval("document.activeElement.select()");
    browser.write("ann@example.org");
    browser.click("[value=approve]", 1);
    browser.sees(".successor", "Done");
    let sent = mailbox.messages().remove(0);
    assert_eq!((sent.subject.as_str(), sent.text.trim()), ("Three", "Short."));
    assert_eq!(scratch.events("approval.granted")[0]["payload"]["note"], "Shorter now.");
}

#[test]
#[ignore = "needs Chromium"]
fn logging_out_leaves_no_earlier_login_in_the_browser() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    let first = browser.eval("location.href");
    log_in(&mut browser, &scratch.link(&["bob"]));
    browser.open(first.as_str().unwrap());
    browser.sees(".who", "bob");
    browser.click("[action$=logout] button", 1);
    browser.sees("h1", "not logged in");
    browser.open(first.as_str().unwrap());
    assert_eq!(browser.eval("[$('.card'), $('h1').innerText]"), json!([null, "You are not logged in"]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_link_from_another_site_arrives_logged_in() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    let links = browser.eval("[location.href, `${location.origin}/action/${$('.card').dataset.id}`, location.origin]");
    let links: String = links.as_array().unwrap().iter().map(|link| format!("<p><a href={link}>Open</a>")).collect();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let other_site = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{links}");
        }
    });
    for place in 1..=3 {
        browser.open(&other_site);
        browser.click(&format!("p:nth-child({place}) a"), 1);
        browser.until("$('[value=approve]')");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn an_unfinished_edit_is_named_on_its_card_and_outlives_a_withdrawal() {
    let scratch = Scratch::protected(POLICY);
    let key = scratch.pending(&mail());
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    browser.click("[data-key=e]", 1);
    browser.click("[name=cc]", 1);
    browser.write("ann@");
    scratch.ok(&["withdraw", &key]);
    browser.sees(".status", "Withdrawn");
    browser.write("example.org");
    scratch.pending(&mail());
    browser.sees("form .unsent", "You began an edit");
    browser.click("[data-key=e]", 1);
    browser.until("$('[name=cc]')?.value === 'ann@example.org'");
}
