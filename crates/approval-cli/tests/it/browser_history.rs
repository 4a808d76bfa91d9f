//! History in a real browser.

use approval_core::json;

use crate::{
    browser_driver::Browser,
    support::{POLICY, Scratch},
    web::mail_with,
};

const ROWS: &str = "document.querySelectorAll('.row').length";

#[test]
#[ignore = "needs Chromium"]
fn an_approver_finds_a_customers_mail_on_a_small_phone_and_pages_through_it() {
    let scratch = Scratch::protected(POLICY);
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    let send = |to: &str, subject: String| bot.mail(mail_with(json!({"to": [to], "subject": subject})));
    for number in 0..27 {
        send("maria@example.org", format!("Invoice {number}"));
    }
    let sent = send("maria@example.org", "The deposit".into());
    scratch.ok(&["grant", sent["action_key"].as_str().unwrap()]);
    scratch.await_events("execution.completed", 1);
    send("annamaria@example.org", "تأكيد موعد تسليم الشحنة ".repeat(4) + "غدا");

    let mut browser = Browser::start();
    let screen = json!({"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", screen);
    browser.call("Emulation.setTimezoneOverride", json!({"timezoneId": "America/Los_Angeles"}));
    browser.open(&served.web_url);
    browser.click("button", 1);
    browser.click("nav a[href$=history]", 1);
    browser.until("$('.rows') && document.readyState === 'complete'");
    browser.until("$('.what [dir=rtl]')?.getBoundingClientRect().right <= $('.what')?.getBoundingClientRect().right");
    browser.until("$('.when time').innerText === $('.when time').dateTime.slice(0, 16).replace('T', ' ') + ' UTC'");
    browser.click("[name=text]", 1);
    browser.write("maria@example.org");
    send("new@example.org", "It comes while they type".into());
    browser.until("$('.history').innerText.includes('new@example.org') || !$('.toast').hidden");
    browser.press("Enter");
    browser.until(&format!("location.search.includes('text=maria%40example.org') && {ROWS} === 25"));
    let first = browser.eval("$('.row summary').innerText");
    for words in ["The deposit", "maria@example.org", "Done", "approved by human:alice"] {
        assert!(first.as_str().unwrap().contains(words), "{first}");
    }

    browser.click("[rel=next]", 1);
    browser.until(&format!("{ROWS} === 3 && !$('[rel=next]') && $('[name=text]').value === 'maria@example.org'"));
    browser.eval("fetch($('.exports a').href).then((it) => it.text()).then((text) => (window.file = text))");
    browser.until("window.file?.trim().split('\\n').length === 29");
    browser.click("[rel=prev]", 1);
    browser.until(&format!("{ROWS} === 25 && !$('[rel=prev]')"));

    browser.click(".search summary", 1);
    browser.click("[name=approver]", 1);
    browser.write("alice");
    browser.press("Enter");
    browser.until(&format!("{ROWS} === 1 && $('.search details').open && document.documentElement.scrollWidth <= 320"));
}
