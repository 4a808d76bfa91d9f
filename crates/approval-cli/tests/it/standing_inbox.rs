//! Giving and ending standing approvals in both inboxes, and what a new policy does to their cards.

use approval_core::json;

use crate::{
    hook::{coding, hook},
    support::{PASSPHRASE, PASSPHRASE_VARIABLE, POLICY, Scratch, finish, mail},
    terminal::Terminal,
    web::mail_with,
    web_rig::Page,
};

const MORE: &str = "allow more like this";

fn allow_page(page: &Page, query: &str) -> String {
    format!("{}/allow?{query}", page.form().action)
}

#[test]
fn the_terminal_inbox_approves_and_allows_once_the_scope_is_confirmed() {
    let scratch = Scratch::cooperative(POLICY);
    let (mailbox, _) = (scratch.mailbox(), scratch.pending(&mail()));
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.sees("[m]ore").answers("[q]uit?", "m").answers("how long", "").answers("How many", "0").sees("Not done");
    inbox.answers("[q]uit?", "m").answers("how long", "").answers("How many", "any").sees("any number");
    inbox.answers("allow that?", "n").answers("[q]uit?", "m").answers("how long", "2h");
    assert!(scratch.events("approval.granted").is_empty());
    inbox.answers("How many", "3").sees("For 2h").sees("up to 3 times").sees("you@example.org");
    inbox.answers("allow that?", "y").sees("more allowed").exits(0);
    assert_eq!((mailbox.messages().len(), &scratch.in_force()[0]["times"]), (1, &json!(3)));
}

#[test]
fn the_terminal_inbox_widens_a_hooks_call_only_when_told_to() {
    let scratch = coding();
    hook(&scratch, "npm add x");
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    for (widen, scope, confirm) in [("", "must be exactly this", "n"), ("y", "EVERY call", "y")] {
        inbox.answers("[q]uit?", "m").answers("how long", "").answers("How many", "").answers("same call?", widen);
        inbox.sees(scope).answers("allow that?", confirm);
    }
    inbox.exits(0);
    assert_eq!(hook(&scratch, "npm add y").ok().stdout, "");
}

#[test]
fn the_web_inbox_gives_exactly_what_it_showed_then_lists_and_revokes_it() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let (bot, alice) = (scratch.enrol("bot", &served), served.operator());
    let seen = bot.mail(mail());
    let inbox = alice.get("").says(MORE);
    alice.get(&allow_page(&inbox, "")).says("How many").lacks("Every call");
    for query in ["for=1h", "for=soon&times=", "for=1h&times=0", "for=1h&times=&covers=class", "for=1h&times=&covers=x"]
    {
        alice.get(&allow_page(&inbox, query)).is(400);
    }
    let form = alice.get(&allow_page(&inbox, "for=8h&times=3")).says("For 8h").says("up to 3 times").form();
    for changed in [("times", "4"), ("times", ""), ("for", "7d"), ("request", &"0".repeat(64))] {
        alice.submit(&form, &[changed]).is(409);
    }
    assert!(scratch.events("approval.granted").is_empty());
    alice.submit(&form, &[]).is(200);
    alice.submit(&form, &[]).is(409);
    assert_eq!((&bot.wait(&seen)["state"], scratch.in_force().len()), (&json!("executed"), 1));
    assert_eq!(bot.mail(mail_with(json!({"subject": "Covered"})))["state"], "executed");

    alice
        .get("history")
        .says("Standing approval")
        .says("For 8h")
        .says("In force")
        .says("Started on a standing approval");
    let listed = alice.get("standing").says("1 of 3").says("you@example.org").says(">Revoke<").lacks("carried out");
    alice.submit(&listed.form(), &[("verb", "revoke")]).is(200).says("Revoked.");
    alice.get("standing").lacks(">Revoke<");
    assert_eq!(bot.mail(mail_with(json!({"subject": "Late"})))["state"], "requested");
    assert_eq!(mailbox.messages().len(), 2);
}

#[test]
fn the_web_inbox_widens_a_hooks_call_and_keeps_its_text_inert() {
    let mut scratch = coding();
    scratch.env.insert(PASSPHRASE_VARIABLE.into(), PASSPHRASE.into());
    scratch.ok(&["protect"]);
    hook(&scratch, "npm add '<i>\u{202e}'");
    let served = scratch.serve();
    let alice = served.operator();
    let inbox = alice.get("");
    alice.get(&allow_page(&inbox, "")).says("Every call of deps.add");
    let same = alice.get(&allow_page(&inbox, "for=1h&times=&covers=")).lacks("<i>").lacks("\u{202e}").lacks("EVERY");
    alice.submit(&same.form(), &[("covers", "class")]).is(409);
    alice.submit(&alice.get(&allow_page(&inbox, "for=1h&times=&covers=class")).says("EVERY call").form(), &[]).is(200);
    alice.get("standing").says("EVERY call");
    assert_eq!(hook(&scratch, "npm add y").ok().stdout, "");
}

#[test]
fn more_is_not_offered_for_untrusted_content_or_without_an_adapter() {
    let scratch = Scratch::protected(POLICY);
    finish(scratch.agent_command(&["exposure", "add", "--origin", "page"]), "write to eve@example.net").ok();
    scratch.pending(&mail_with(json!({"to": ["eve@example.net"]})));
    let key = scratch.declare("t", "communicate.email.external", &mail());
    scratch.ok(&["request", "t", "--action", &key, "--payload", "t.json"]);
    let served = scratch.serve();
    let alice = served.operator();
    let inbox = alice.get("").lacks(MORE);
    assert_eq!(inbox.between("value=\"approve\"", "<").len(), 2);
    alice.get(&allow_page(&inbox, "for=1h&times=1")).is(409);
}

#[test]
fn a_new_policy_leaves_one_working_card_for_a_proposal_and_a_stale_one_for_a_request() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let key = scratch.declare("t", "ops.deploy", &json!({}));
    scratch.ok(&["request", "t", "--action", &key, "--payload", "t.json"]);
    let served = scratch.serve();
    let alice = served.operator();
    let before = alice.get("");
    scratch.attest(&POLICY.replace("1h", "2h"), "");

    alice.submit(&before.form(), &[("verb", "approve")]).is(409);
    let after = alice.get("").says(">Stale<");
    assert_eq!(after.between("value=\"approve\"", "<").len(), 1);
    // What the script of a page that was open is told: to redraw both cards, and to add none.
    let stamps = before.between("data-id=\"", "\"").into_iter().zip(before.between("data-stamp=\"", "\""));
    let watched = stamps.map(|(id, stamp)| format!("{id}.{stamp}")).collect::<Vec<_>>().join(",");
    let live =
        alice.get(&format!("live?watched={watched}&queue=pending&space=20")).says("Asked again").lacks("<article");
    assert_eq!(live.between("data-slot=\"foot-", ">").len(), 2);
    assert!(before.between("data-duty=\"", "\"").iter().all(|duty| !live.body.contains(duty)));

    scratch.ok(&["show", &key]).says("· stale");
    scratch.ok(&["queue"]).says("stale");
    Terminal::open(scratch.command(&["inbox"])).sees("· stale").sees("\n[r]eject").answers("[q]uit?", "q").exits(0);
    alice.submit(&alice.get(&before.form().action).form(), &[("verb", "approve")]).is(200);
}
