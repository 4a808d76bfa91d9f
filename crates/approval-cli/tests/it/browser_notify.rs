//! The inbox's notifications, in a real browser.

use approval_core::json;

use crate::{
    browser_driver::Browser,
    support::{POLICY, Scratch},
    web::mail_with,
};

/// Notes what the browser has shown, and makes the page one that its reader has left.
const WATCH: &str = "window.shown = []; document.hasFocus = () => false;
    window.Notification = class extends Notification { constructor(...all) { super(...all); shown.push(this.title); } }";

#[test]
#[ignore = "needs Chromium"]
fn the_inbox_notifies_only_somebody_who_asked() {
    let scratch = Scratch::protected(POLICY);
    let (served, mut browser) = (scratch.serve(), Browser::start());
    let bot = scratch.enrol("bot", &served);
    browser.call("Browser.grantPermissions", json!({"permissions": ["notifications"]}));
    browser.open(&served.web_url);
    browser.click("button", 1);
    browser.sees(".notify", "Notify me");
    browser.eval(WATCH);
    let ask = |browser: &mut Browser, subject: &str| {
        bot.mail(mail_with(json!({"subject": subject})));
        browser.sees("main", subject);
    };
    ask(&mut browser, "Before asking");
    browser.click(".notify button", 1);
    browser.sees(".notify", "Stop notifying");
    ask(&mut browser, "While asking");
    browser.click(".notify button", 1);
    ask(&mut browser, "After asking");
    assert_eq!(browser.eval("shown.slice(1)"), json!(["2 requests wait for you"]));
}
