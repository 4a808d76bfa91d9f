//! An approver's main flows, from logging in to logging out, in each browser and behind a TLS proxy.

use approval_core::json;

use crate::{
    browser::FIVE_LINES,
    browser_driver::Browser,
    caddy::Caddy,
    mailpit::Mailpit,
    serve_rig::Served,
    support::{Output, POLICY, Scratch},
    web::mail_with,
};

#[test]
#[ignore = "needs Chromium and Mailpit"]
fn the_main_flows_work_in_chromium() {
    let scratch = Scratch::protected(POLICY);
    main_flows(&scratch, &scratch.serve(), Browser::start(), |_| {});
}

#[test]
#[ignore = "needs Firefox and Mailpit"]
fn the_main_flows_work_in_firefox() {
    let scratch = Scratch::protected(POLICY);
    main_flows(&scratch, &scratch.serve(), Browser::firefox(), |_| {});
}

#[test]
#[ignore = "needs Caddy, Firefox and Mailpit"]
fn the_main_flows_work_behind_caddy_with_a_secure_cookie_and_an_unbuffered_stream() {
    let (scratch, caddy) = (Scratch::protected(POLICY), Caddy::start());
    let command = scratch.command(&["serve", "--agent-port", "0", "--web-url", &caddy.url]);
    let served = scratch.serve_with_inbox_on(&caddy.inbox_port, command);
    main_flows(&scratch, &served, Browser::firefox(), |browser| {
        assert_eq!(browser.eval("location.origin"), caddy.url);
        let cookies = browser.call("WebDriver:GetCookies", json!({}));
        assert!(cookies.as_array().unwrap().len() == 1 && cookies[0]["secure"] == true, "{cookies}");

        // The page also asks when its stream breaks, so a card's arrival would not show that the stream passes.
        browser.eval(
            "window.stream = new EventSource($('[data-home]').dataset.home + 'events');
             stream.onmessage = (event) => window.lastRecord = event.data; stream.onerror = () => stream.close()",
        );
        for policy in [POLICY.replace("1h", "2h"), POLICY.into()] {
            scratch.attest(&policy, "");
            browser.until(&format!("window.lastRecord == {}", scratch.records().len()));
        }
    });
}

/// One mail is approved, one edited and one rejected, while their agents wait.
fn main_flows(scratch: &Scratch, served: &Served, mut browser: Browser, once_logged_in: impl FnOnce(&mut Browser)) {
    let (mailpit, bot) = (Mailpit::start(), scratch.enrol("bot", served));
    scratch.store(mailpit.credentials());
    browser.open(&served.web_url);
    browser.click("button", 1);
    browser.until("$('[data-home]') && document.readyState === 'complete'");
    let home = browser.eval("location.href");
    once_logged_in(&mut browser);

    let [approved, edited, rejected] =
        [(1, FIVE_LINES), (2, "\nPay <now> &amp;\n"), (3, "Never.\n")].map(|(place, body)| {
            let mail = mail_with(json!({"subject": format!("Mail {place}"), "bcc": "file@example.org", "body": body}));
            let file = scratch.write(&format!("{place}.json"), mail.to_string());
            let args =
                ["do", "email", "--payload", file.to_str().unwrap(), "--summary", "Chase it", "--wait", "2m", "--json"];
            let agent = bot.command(scratch, &args).spawn().unwrap();
            browser.until(&format!("$('.card:nth-child({place})')"));
            agent
        });
    let fits = "scrollY === 0 && innerWidth === 390 && $('[value=approve]').getBoundingClientRect().bottom <= 844";
    assert_eq!(browser.eval(fits), true);

    browser.click("[value=approve]", 2);
    Output::of(approved).ok();
    browser.until("$('.status').innerText.includes('Done')");
    assert_eq!(browser.eval("[location.href, $('.problem')?.innerText ?? null]"), json!([home, null]));

    browser.click(".card:nth-child(2) [data-key=e]", 1);
    browser.click("[name=to]", 1);
    ["Tab", "n", "o"].into_iter().for_each(|key| browser.press(key));
    assert_eq!(browser.eval("$('[name=cc]').value"), "no");
    browser.eval("const body = $('[name=body]'); body.focus(); body.setSelectionRange(99, 99)");
    browser.write("Please.\nThanks.");
    browser.press("Enter");
    browser.click("[value=approve]", 1);
    browser.until("$('.problem')?.innerText");
    browser.eval("$('[name=cc]').value = ''");
    browser.click("[value=approve]", 1);
    let edit = "\nPay <now> &amp;\nPlease.\nThanks.\n";
    assert_eq!(Output::of(edited).ok().json()["edited"]["payload"]["body"], edit);

    // The bare address leads to this login's pages.
    browser.open(served.web_url.split("login/").next().unwrap());
    browser.click(".note", 1);
    browser.write("Not this week.");
    browser.click("[value=reject]", 1);
    Output::of(rejected).refused("rejected").says("Not this week.");
    browser.until("$('.status').innerText.includes('Rejected')");

    let sent = mailpit.messages().into_iter().map(|mail| mail["Text"].as_str().unwrap().replace("\r\n", "\n"));
    assert_eq!(sent.collect::<Vec<_>>(), [FIVE_LINES, edit]);

    browser.click("nav [href$=history]", 1);
    for (subject, outcome) in [("Mail 1", "Done"), ("Mail 2", "Done"), ("Mail 3", "Rejected")] {
        browser.until(&format!(
            "[...document.querySelectorAll('.row')].some((row) =>
                 row.innerText.includes('{subject}') && row.querySelector('.status').innerText.includes('{outcome}'))"
        ));
    }

    browser.click("[action$=logout] button", 1);
    browser.until("location.pathname === '/'");
    browser.open(home.as_str().unwrap());
    assert_eq!(browser.eval("!$('[data-home]') && document.body.innerText.includes('approval login')"), true);
}
