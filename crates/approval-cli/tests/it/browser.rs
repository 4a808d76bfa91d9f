//! The inbox in a real browser.

use std::{io::ErrorKind, net::TcpListener};

use approval_core::json;

use crate::{
    browser_driver::Browser,
    serve_rig::Served,
    support::{POLICY, Scratch},
    web::mail_with,
};

pub const FIVE_LINES: &str = "Dear Maria,\nI moved out on 30 September, and the\ndeposit of £1,200 has not come back.\n\
                          Could you return it by Friday?\nZoë\n";
const LAYOUT: &str = "[...document.querySelectorAll('.card')].map((it) => it.getBoundingClientRect().top + scrollY)";

pub fn logged_in(served: &Served) -> Browser {
    let mut browser = Browser::start();
    log_in(&mut browser, &served.web_url);
    browser
}

pub fn log_in(browser: &mut Browser, link: &str) {
    browser.open(link);
    browser.click("button", 1);
    browser.until("$('.keys:not([hidden])')");
}

#[test]
#[ignore = "needs Chromium"]
fn a_request_that_is_asked_again_is_approved_with_more_like_it_which_is_then_revoked() {
    let scratch = Scratch::protected(POLICY);
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let (bot, mut browser) = (scratch.enrol("bot", &served), logged_in(&served));
    bot.mail(mail_with(json!({"body": FIVE_LINES})));
    browser.until("$('.more')");
    scratch.attest(&POLICY.replace("1h", "2h"), "");
    browser.sees(".status", "Asked again");
    browser.click(".more", 1);
    browser.until("$('.terms')");
    browser.click(".allow .primary", 1);
    browser.until("$('.scope')?.innerText.includes('up to 10 times')");
    browser.click("[value=allow]", 1);
    browser.until("$('.status').innerText === 'Done'");
    assert_eq!(bot.mail(mail_with(json!({"subject": "Covered"})))["state"], "executed");
    browser.click("nav a:last-child", 1);
    browser.until("$('.facts')?.innerText.includes('1 of 10') && document.documentElement.scrollWidth <= 390");
    browser.click("[value=revoke]", 1);
    browser.until("$('.status').innerText === 'Revoked'");
    assert!(scratch.in_force().is_empty());
}

#[test]
#[ignore = "needs Chromium"]
fn a_live_update_moves_nothing_and_keeps_what_was_typed() {
    let scratch = Scratch::protected(POLICY);
    let propose = |subject: &str| scratch.pending(&mail_with(json!({"subject": subject})));
    let (first, second) = (propose("One"), propose("Two"));
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    browser.click(".card:nth-child(2) .note", 1);
    browser.write("Half a tho");
    let before = browser.eval(LAYOUT);
    let watch = "new MutationObserver(() => window.cover = \
                 getComputedStyle($('.card:last-child .buttons'), '::after').visibility)";
    browser.eval(&format!("{watch}.observe($('.cards'), {{childList: true}})"));

    scratch.ok(&["reject", &first]);
    propose("Three");
    browser.until("$('.status').innerText === 'Rejected' && $('.card:nth-child(3)')");
    assert_eq!(browser.eval("[document.activeElement.value, cover]"), json!(["Half a tho", "visible"]));
    scratch.ok(&["withdraw", &second]);
    browser.until("$('.card:nth-child(2) .closed') && document.title.startsWith('(1)')");
    assert_eq!(
        browser.eval("[document.activeElement.value, Boolean(document.activeElement.closest('.unsent'))]"),
        json!(["Half a tho", true])
    );
    assert_eq!(browser.eval(LAYOUT).as_array().unwrap()[..2], before.as_array().unwrap()[..]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_preview_is_drawn_and_reaches_nothing_and_another_port_gets_no_cookie() {
    let (scratch, neighbour) = (Scratch::protected(POLICY), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/", neighbour.local_addr().unwrap());
    let body = format!(
        "<link rel=preconnect href={url}><meta http-equiv=refresh content='0;{url}'><img src={url}>\
         <iframe src={url}></iframe><script>fetch('{url}')</script>\
         <style>@import '{url}'; p {{ background: url({url}) }}</style><p>Hello"
    );
    scratch.pending(&mail_with(json!({"body": body, "content_type": "text/html"})));
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    browser.eval("$('iframe').onload = () => window.isDrawn = true; $('iframe').src += ''");
    // The frame inside it shows that this is the mail, and not a refusal.
    browser.until("window.isDrawn && $('iframe').contentWindow.length === 1");
    neighbour.set_nonblocking(true).unwrap();
    assert_eq!(neighbour.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let own = browser.eval("location.href");
    let mut cookies =
        |url| browser.call("Network.getCookies", json!({"urls": [url]}))["cookies"].as_array().unwrap().len();
    assert_eq!((cookies(own), cookies(json!(url))), (1, 0));
}

/// Every control and label whose text is cut, or that reaches beyond the screen.
const CUT: &str = "[...document.querySelectorAll('button, a, label, dt, h2, .who')].filter((it) => {
    const box = it.getBoundingClientRect(), text = document.createRange();
    text.selectNodeContents(it);
    const words = text.getBoundingClientRect(), edge = it.closest('.card')?.getBoundingClientRect().right ?? 320;
    return it.checkVisibility() && (box.left < 0 || words.right > edge + 1 || words.right > box.right + 1);
}).map((it) => it.innerText)";

#[test]
#[ignore = "needs Chromium"]
fn nothing_is_cut_on_a_small_screen_with_large_text_and_it_says_who_is_logged_in() {
    let scratch = Scratch::protected(POLICY);
    scratch.unknown_outcome();
    scratch.pending(&mail_with(json!({"body": FIVE_LINES})));
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    let screen = json!({"width": 320, "height": 568, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", screen);
    let [home, editor, allow] =
        ["location", "$('[data-key=e]')", "$('.more')"].map(|it| browser.eval(&format!("{it}.href")));
    let [home, editor, allow] = [&home, &editor, &allow].map(|url| url.as_str().unwrap());
    for (page, shows) in [
        (home, "Approve"),
        (&format!("{home}stuck"), "It happened"),
        (editor, "as edited"),
        (allow, "How many"),
        (&format!("{home}history"), "Chain"),
    ] {
        browser.open(page);
        for size in ["100%", "200%"] {
            browser.eval(&format!("document.documentElement.style.fontSize = '{size}'"));
            browser.sees("main", shows);
            browser.sees(".top", "alice");
            assert_eq!(browser.eval(&format!("[innerWidth, {CUT}]")), json!([320, []]), "{page} at {size}");
        }
    }
}
