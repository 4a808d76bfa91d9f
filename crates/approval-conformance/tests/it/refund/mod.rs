//! One refund adapter, broken in many ways: what catches each, and what nothing does.

mod adapter;

use std::{process::Command, thread};

use adapter::Refund;
use approval_conformance::{Case, HttpStandIn, Run, SetupError, Verdict, run, run_strict};
use approval_core::{Facts, Money, json};

use crate::failure;

const EFFECT: &str = "POST /v1/refunds\nauthorization: Bearer sk_test_made_up\nidempotency-key: {{any}}\n\
    content-type: application/x-www-form-urlencoded\n\ncharge=ch_3Nx7&amount=1250&currency=usd&\
    metadata%5Bnote%5D=Damaged+in+transit&notify=true&from=shop%40example.org&to=ada%40example.org";

/// A flaw, the check that catches it, and what that says.
type Caught = (&'static str, &'static str, &'static str);

/// From an ordinary case, in either form.
const FAILED: &[Caught] = &[
    ("hides_a_member", "description", "does not see `to`"),
    ("shows_only_a_title", "description", "the same reading"),
    ("shows_to_as_from", "description", "under the label of"),
    ("accepts_unknown_members", "unknown_members", "never sees it"),
    ("has_a_wrong_type_in_the_schema", "schema_fits", "`amount` does not meet `type`"),
    ("requires_another_name_in_the_schema", "schema_fits", "charge_id"),
    ("does_not_escape", "varied_content", "gains a field"),
    ("swaps_to_and_from", "varied_content", "in the place of"),
    ("sends_a_hundred_times_as_much", "approved_content", "lacks the approved \"1250\""),
    ("calls_a_429_done", "rate_limit", "nothing happened"),
    ("calls_a_redirect_done", "redirect", "nothing happened"),
    ("calls_no_connection_done", "no_connection", "nothing happened"),
    ("calls_a_time_out_refused", "time_out", "denies an effect"),
    ("calls_a_gateway_error_refused", "gateway_error", "denies an effect"),
    ("calls_a_redirect_refused", "redirect", "denies an effect"),
    ("calls_a_garbled_200_refused", "garbled_answer", "denies an effect"),
    ("retries_a_time_out", "time_out", "caused 2 effects"),
    ("retries_a_503", "gateway_error", "caused 2 effects"),
    ("has_a_constant_key", "idempotency_key", "every action has the same"),
    ("follows_a_redirect", "redirect", "took refund.key to the other server"),
    ("quotes_the_secret_after_a_time_out", "time_out", "returned the value of refund.key"),
    ("makes_up_the_reference", "real_reference", "never gave"),
];

/// From an ordinary case: a warning, which the strict form fails.
const WARNED: &[Caught] = &[
    ("hides_a_boolean", "description", "show `notify`"),
    ("shows_a_tenth", "description", "Amount $1.29"),
    ("shows_whole_dollars", "description", "show `amount`"),
    ("shows_the_start_of_the_note", "description", "whole and exact"),
    ("shows_cents_as_dollars", "cost", "is shown $1250"),
    ("ignores_a_boolean", "varied_content", "the effect is the same"),
    ("inverts_a_boolean", "varied_content", "`notify`"),
    ("flips_the_sign", "varied_content", "the other sign"),
    ("caps_the_amount", "varied_content", "`amount`"),
    ("sends_a_fixed_charge", "varied_content", "`charge`"),
    ("cuts_the_note", "varied_content", "`note`"),
    ("drops_accents", "varied_content", "`note`"),
    ("joins_the_lines", "varied_content", "`note`"),
    ("sends_euros_as_yen", "varied_content", "to \"eur\""),
    ("appends_text", "added_content", "adds \"rate\""),
    ("adds_a_recipient", "added_content", "audit@example.net"),
    ("keys_by_payload", "idempotency_key", "look like one"),
    ("puts_the_secret_in_the_query", "no_secret_in_url", "in a URL's query"),
    ("sends_no_credential", "credential_sent", "no request carries refund.key"),
    ("leaves_out_a_fact", "varied_facts", "leaves out `to`"),
    ("states_another_member_as_a_fact", "varied_facts", "`to` is still"),
    ("states_no_cost", "cost", "states no cost"),
    ("costs_a_hundredth", "cost", "the cost is $0.125"),
    ("costs_whole_dollars", "cost", "the cost is $12,"),
    ("has_a_constant_cost", "cost", "whatever `amount` is"),
    ("accepts_a_negative_amount", "cost", "there is no cost"),
    ("counts_yen_as_dollars", "cost", "a cost is in US dollars"),
];

/// Only once the case states the effect, the facts and the provider's failures.
const STATED: &[Caught] = &[
    ("adds_a_constant_field", "exact_effect", "refund_application_fee"),
    ("misnames_a_field", "exact_effect", "amount_cents"),
    ("posts_to_another_path", "exact_effect", "/v1/charges"),
    ("ignores_an_error_in_a_200", "provider_failures", "nothing happened"),
    ("calls_a_conflict_refused", "provider_failures", "denies an effect"),
    ("leaves_the_payee_out_of_the_target", "facts", "the case states the facts"),
];

const BEYOND: &[&str] = &[
    "hides_a_member_that_the_sample_lacks",
    "misbehaves_above_a_threshold",
    "gives_the_charge_as_the_reference",
    "claims_to_be_reversible",
];

fn case_at(flaw: &'static str, server: HttpStandIn) -> Case {
    let payload = json!({
        "charge": "ch_3Nx7", "amount": 1250, "currency": "usd", "note": "Damaged in transit", "notify": true,
        "from": "shop@example.org", "to": "ada@example.org",
    });
    Case::new(Refund(flaw), payload)
        .credentials([("refund.base", server.url()), ("refund.key", "sk_test_made_up".into())])
        .far_side(server)
        .waive("probe_is_read_only", "it has no probe")
        .waive("observe_is_read_only", "it cannot list refunds")
}

fn ordinary(flaw: &'static str) -> Result<Case, SetupError> {
    Ok(case_at(flaw, HttpStandIn::start()?))
}

fn stated(flaw: &'static str) -> Result<Case, SetupError> {
    let server = HttpStandIn::start()?
        .idempotency_header("Idempotency-Key")
        .refusal(200, json!({"id": "re_1", "status": "failed"}))
        .refusal(402, json!({"error": {"code": "charge_disputed"}}))
        .doubt(409, json!({"error": {"code": "idempotency_key_in_use"}}));
    let facts = Facts::default().with_target("charge", "ch_3Nx7").with_target("to", "ada@example.org");
    Ok(case_at(flaw, server).effect(EFFECT).facts(facts.with_cost(Money::from_micros(12_500_000))))
}

/// Most of the time goes on waiting, so all rows run at once.
fn for_each<T: Sync>(rows: &[T], assert: impl Fn(&T) + Sync) {
    thread::scope(|scope| rows.iter().for_each(|row| drop(scope.spawn(|| assert(row)))));
}

#[track_caller]
fn assert_fails(strict: bool, case: fn(&'static str) -> Result<Case, SetupError>, &(flaw, check, saying): &Caught) {
    let checked = Run::new(strict).check(check, &async || case(flaw));
    assert!(matches!(&checked.verdict, Verdict::Failed(reason) if reason.contains(saying)), "{flaw}: {checked}");
}

mod sound {
    approval_conformance::tests!(strict: super::stated("")?);
}

/// Run by [`a_printed_secret_is_caught`], in which alone it has its flaw.
mod printing {
    #[test]
    fn no_secret_printed() {
        let flaw = if std::env::var_os("REFUND_PRINTS").is_some() { "prints_the_secret" } else { "" };
        approval_conformance::Run::new(true).test(module_path!(), "no_secret_printed", async || super::ordinary(flaw));
    }
}

#[test]
fn a_printed_secret_is_caught() {
    let mut harness = Command::new(std::env::current_exe().unwrap());
    let output = harness.arg("refund::printing").env("REFUND_PRINTS", "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!output.status.success() && said.contains("printed the value of refund.key"), "{said}");
}

#[test]
fn certain_flaws_fail_either_form() {
    for_each(FAILED, |row| assert_fails(false, ordinary, row));
}

#[test]
fn likely_flaws_warn_and_fail_the_strict_form() {
    for_each(WARNED, |row @ &(flaw, check, _)| {
        assert_fails(true, ordinary, row);
        assert!(Run::new(false).check(check, &async || ordinary(flaw)).warning.is_some(), "{flaw}");
    });
}

#[test]
fn some_flaws_show_only_once_the_case_states_more() {
    for_each(STATED, |row @ &(flaw, _, _)| {
        assert_fails(false, stated, row);
        let report = run(async || ordinary(flaw));
        assert!(report.ok && report.warned().is_empty(), "{flaw}: {report}");
    });
}

#[test]
fn some_flaws_are_beyond_the_suite_and_a_retry_with_the_same_key_is_none() {
    for_each(&[BEYOND, &["retries_with_the_same_key"]].concat(), |&flaw| {
        let report = run_strict(async || Ok(stated(flaw)?.waive("no_secret_printed", "`run` cannot see it")));
        assert!(report.ok, "{flaw}: {report}");
    });
}

#[test]
fn sound_ways_to_send_the_same_refund_raise_no_alarm() {
    let ways = [
        "sends_json",
        "sends_dollars",
        "sends_the_note_in_base64",
        "sends_no_currency",
        "sends_the_time",
        "logs_in_with_basic",
    ];
    for_each(&ways, |&way| {
        let report = run(async || Ok(ordinary(way)?.content(["ch_3Nx7", "Damaged in transit"])));
        assert!(report.ok && report.warned().is_empty(), "{way}: {report}");
    });
}

#[test]
fn the_manual_lists_every_check_and_flaw() {
    let manual = std::fs::read_to_string("../../docs/conformance.md").unwrap();
    for checked in run(async || Err("no case".into())).checks {
        assert!(manual.contains(&format!("\n| `{}` |", checked.name)), "{}", checked.name);
    }
    for flaw in [FAILED, WARNED, STATED].concat().iter().map(|row| row.0).chain(BEYOND.iter().copied()) {
        assert!(manual.contains(&format!("`{flaw}`")), "{flaw}");
    }
}

#[test]
fn the_strict_form_asks_for_what_an_ordinary_case_leaves_out() {
    let report = run_strict(async || ordinary(""));
    assert_eq!(report.failed(), ["exact_effect", "no_secret_printed", "provider_failures"], "{report}");
    assert!(failure(&report, "exact_effect").contains(&json!(EFFECT).to_string()), "{report}");
}

#[test]
fn a_waiver_covers_a_warning_and_no_failure() {
    let waived = |flaw, check| Run::new(true).check(check, &async || Ok(ordinary(flaw)?.waive(check, "it must")));
    assert_eq!(waived("puts_the_secret_in_the_query", "no_secret_in_url").waived.unwrap(), "it must");
    assert!(matches!(waived("hides_a_member", "description").verdict, Verdict::Failed(_)));
    let misspelt = run(async || Ok(ordinary("")?.waive("timeout", "slow")));
    assert!(failure(&misspelt, "manifest").contains("\"timeout\", which is no check"));
}

#[test]
fn a_hang_ends_the_run_with_one_message() {
    for_each(&["blocks_for_ever", "awaits_for_ever"], |&flaw| {
        let report = run(async || ordinary(flaw));
        assert_eq!((report.failed(), report.skipped().len()), (vec!["one_effect"], report.checks.len() - 2));
        assert_eq!(report.to_string().matches("hangs").count(), 1, "{report}");
    });
}

#[test]
fn a_failing_sample_is_reported_once_with_the_stand_ins_answer() {
    let report = run(async || Ok(case_at("", HttpStandIn::start()?.answer("POST /v1/refunds", 200, json!({})))));
    let said = report.to_string();
    assert_eq!(report.failed(), ["one_effect"]);
    assert!(said.contains("answered `POST /v1/refunds` with 200 {}") && said.contains("HttpStandIn::answer"), "{said}");
    assert!(!said.contains("do not repeat") && !said.contains("reconcile"), "{said}");
}
