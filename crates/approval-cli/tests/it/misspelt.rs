//! What attesting says about a rule with a slip in it.

use crate::support::{POLICY, Scratch, mail};

#[test]
fn attesting_points_out_names_that_are_probably_misspelt() {
    let scratch = Scratch::protected(POLICY);
    scratch.ok(&["agent", "add", "support"]);
    let attest = |rule: &str| {
        scratch.write_policy(POLICY, &format!("rules: {{ r: {{ autonomy: human-only, {rule} }} }}"));
        scratch.ok(&["policy", "attest"])
    };
    let mail_rule = |more: &str| attest(&format!("class: communicate.email.external, {more}"));
    mail_rule("agents: [suport]").says("suport is no agent that has a key; did you mean `support`?");
    mail_rule("when: { payload.bc: { absent: true } }").says("bc is no member of its payloads");
    mail_rule("when: { recipients: { any: { is: 'CEO <ceo@example.org>' } } }").says("the bare address");
    attest("class: communicate.email.externl").says("did you mean `communicate.email.external`?");
    assert!(!mail_rule("agents: [support], when: { payload.bcc: { absent: false } }").stdout.contains("Warning"));
}

#[test]
fn drafting_an_entry_points_out_a_class_that_nearly_fits_a_pattern() {
    let scratch = Scratch::cooperative(&format!("{POLICY}  financial.*: {{ autonomy: manual }}\n"));
    let flags = ["setup", "http", "f", "--request", "POST http://127.0.0.1/x", "--auth", "none", "--class"];
    let set_up = |class| scratch.ok(&[&flags[..], &[class]].concat());
    set_up("finacial.refund").says("did you mean `financial.refund`?");
    for sound in ["financial.refund", "db.write", "ops.destroy"] {
        assert!(!set_up(sound).text().contains("Warning"), "{sound}");
    }
}

#[test]
fn tightening_says_that_standing_approvals_outlast_it() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.ok(&["allow", "--like", &scratch.pending(&mail()), "--for", "1h"]);
    scratch.write_policy(&POLICY.replace("1h", "30m"), "");
    scratch.ok(&["policy", "attest"]).says("standing approvals (1) still cover");
}
