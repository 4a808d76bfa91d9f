//! Passkeys in a real browser, with Chromium's virtual authenticator.

use approval_core::json;

use crate::{
    browser::log_in,
    browser_driver::Browser,
    people::TWO,
    support::{POLICY, Scratch, mail},
};

#[test]
#[ignore = "needs Chromium"]
fn a_passkey_is_made_logs_in_from_a_cards_link_and_signs_while_another_votes() {
    let scratch = Scratch::protected(POLICY);
    scratch.attest(POLICY, TWO);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let (mut browser, ben) = (Browser::start(), scratch.approver("ben"));
    browser.call("WebAuthn.enable", json!({}));
    let device = json!({
        "protocol": "ctap2", "transport": "internal", "hasResidentKey": true, "hasUserVerification": true,
        "isUserVerified": true,
    });
    let id = browser.call("WebAuthn.addVirtualAuthenticator", json!({"options": device}))["authenticatorId"].take();
    log_in(&mut browser, &scratch.invite("ana"));
    browser.open(&scratch.invite("ana"));
    browser.click("button", 1);
    browser.sees(".passing", "has your passkey already");

    scratch.ok(&["login", "ana", "--revoke"]);
    scratch.enrol("bot", &served).mail(mail());
    let card = scratch.events("approval.requested")[0]["seq"].take();
    browser.eval("localStorage.clear()");
    browser.open(&format!("{}/action/{card}", ben.visitor.origin));
    browser.click("button", 1);
    browser.sees(".facts", "0 of 2");

    browser.call("WebAuthn.setUserVerified", json!({"authenticatorId": id, "isUserVerified": false}));
    browser.click("[value=approve]", 1);
    browser.sees(".passing", "nothing was changed");
    browser.call("WebAuthn.setUserVerified", json!({"authenticatorId": id, "isUserVerified": true}));
    browser.eval(
        "const get = navigator.credentials.get.bind(navigator.credentials);
         navigator.credentials.get = (options) => new Promise((go) => (window.touch = go)).then(() => get(options))",
    );
    browser.click("[value=approve]", 1);
    ben.approve().is(200);
    browser.sees(".facts", "1 of 2 (ben)");
    browser.eval("touch()");
    browser.sees(".status", "Done");
    assert_eq!(mailbox.messages().len(), 1);
    scratch.ok(&["log", "verify"]).says("ana: 1 by a passkey that signed");
}
