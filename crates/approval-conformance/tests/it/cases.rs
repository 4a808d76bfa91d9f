//! What the suite does with a sound adapter, and with a case that is partial or wrong.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use approval_conformance::{Case, FarSide, Fault, HttpStandIn, Run, Verdict, run, run_strict};
use approval_core::{Adapter, Approved, Failure, Receipt, async_trait, json};

use crate::{
    chat::{Flaw, case, case_at, unobserved_case},
    failure,
};

mod sound {
    approval_conformance::tests!(super::case(super::Flaw::None)?);
}

#[test]
fn a_sound_adapter_passes_and_one_that_still_waits_is_not_checked() {
    let report = run(async || Ok(case(Flaw::None)?));
    assert!(report.ok && report.caution.is_none(), "{report}");
    assert!(report.skipped().is_empty());
    assert_eq!(report.unchecked(), ["exact_effect", "no_secret_printed", "time_out", "provider_failures"]);
    assert!(report.to_string().contains("still waiting after 5s"));
    assert_eq!(json!(report)["checks"][0], json!({"name": "manifest", "verdict": "passed"}));
}

#[test]
fn a_retry_passes_where_the_far_side_honours_its_key() {
    let report =
        run(async || Ok(case_at(Flaw::RetriesACut, HttpStandIn::start()?.idempotency_header("Idempotency-Key"))));
    assert!(report.ok, "{report}");
}

#[test]
fn without_a_far_side_the_checks_of_effects_are_skipped() {
    let server = HttpStandIn::start().unwrap();
    let report = run(async || Ok(unobserved_case(Flaw::None, &server.url())));
    assert!(report.ok, "{report}");
    let skipped = "one_effect approved_content precheck_is_read_only probe_is_read_only observe_is_read_only \
                   far_side_refusal cut_connection server_error";
    assert_eq!(report.skipped().join(" "), skipped);
    assert!(report.to_string().starts_with("NO EFFECT WAS CHECKED"));
    assert!(json!(report).to_string().starts_with(r#"{"caution":"NO EFFECT WAS CHECKED"#));
    let strict = run_strict(async || Ok(unobserved_case(Flaw::None, &server.url())));
    assert!(!strict.ok && strict.caution.is_some());
    assert_eq!(strict.failed(), report.unchecked());
    assert!(report.to_string().contains("SKIPPED one_effect: the case has no view of the effects"));
    assert_eq!(json!(report)["checks"][1]["verdict"], "skipped");
}

#[test]
fn named_content_replaces_the_payloads() {
    let verdict = |flaw, content: &[&str]| {
        Run::new(false).check("approved_content", &async || Ok(case(flaw)?.content(content.to_vec()))).verdict
    };
    assert_eq!(verdict(Flaw::ChangesANumber, &["ada", "500"]), Verdict::Passed);
    assert!(matches!(verdict(Flaw::None, &["eve"]), Verdict::Failed(_)));
}

/// It claims every fault, and takes any that it does not know for a refusal.
struct ClaimsEveryFault(HttpStandIn);

impl FarSide for ClaimsEveryFault {
    fn effects(&self) -> std::io::Result<Vec<String>> {
        self.0.effects()
    }

    fn inject(&self, fault: Fault) -> bool {
        self.0.inject(if matches!(fault, Fault::Cut | Fault::ServerError) { fault } else { Fault::Refuse })
    }
}

#[test]
fn a_far_side_is_given_only_the_faults_that_it_knows() {
    let report = run(async || {
        let server = HttpStandIn::start()?;
        Ok(unobserved_case(Flaw::None, &server.url()).far_side(ClaimsEveryFault(server)))
    });
    assert!(report.ok && report.unchecked().contains(&"gateway_error"), "{report}");
}

#[test]
fn a_misspelt_credential_stops_every_check_before_any_request() {
    let server = HttpStandIn::start().unwrap();
    let report = run(async || Ok(unobserved_case(Flaw::None, &server.url()).credential("chat.api_bsae", "x")));
    assert_eq!((report.failed().len(), report.skipped().len()), (1, report.checks.len() - 1));
    assert!(failure(&report, "manifest").contains("chat.api_bsae"));
    assert!(server.effects().unwrap().is_empty());
}

#[test]
fn a_broken_case_fails_with_its_cause() {
    assert!(failure(&run(async || Err("no port".into())), "manifest").contains("no port"));
    let panicked = run(async || std::panic::resume_unwind(Box::new("no\x1b[2J port")));
    assert!(panicked.to_string().contains("panicked: no<U+001B>[2J port"), "{panicked}");
    let short = run(async || Ok(case(Flaw::None)?.credential("chat.token", "x")));
    assert!(failure(&short, "credential_scope").contains("too short"));
}

/// The least that an adapter can be. With `in_background`, it reports success too early.
struct Journal {
    lines: Arc<Mutex<Vec<String>>>,
    in_background: bool,
}

#[async_trait]
impl Adapter for Journal {
    fn name(&self) -> &str {
        "journal"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["record.write"]
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let (lines, line) = (self.lines.clone(), action.payload().to_string());
        let write = tokio::spawn(async move { lines.lock().unwrap().push(line) });
        if !self.in_background {
            write.await.unwrap();
        }
        Ok(Receipt::default())
    }
}

fn journal(in_background: bool) -> Case {
    let lines = Arc::new(Mutex::new(vec!["an earlier line".to_owned()]));
    Case::new(Journal { lines: lines.clone(), in_background }, json!("hello"))
        .far_side(move || Ok(lines.lock().unwrap().clone()))
}

mod minimal {
    approval_conformance::tests!(super::journal(false));
}

#[test]
fn success_before_the_effect_is_caught() {
    assert!(failure(&run(async || Ok(journal(true))), "one_effect").contains("before the effect had happened"));
}

mod unobserved {
    #[test]
    fn manifest() {
        let adapter = || super::Journal { lines: Default::default(), in_background: false };
        let case = async || Ok(super::Case::new(adapter(), super::json!("hello")));
        super::Run::new(false).test(module_path!(), "manifest", case);
    }
}

#[test]
fn test_output_says_first_that_no_effect_was_checked() {
    let output = Command::new(std::env::current_exe().unwrap()).arg("cases::unobserved").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).starts_with("NO EFFECT WAS CHECKED"), "{output:?}");
}

#[test]
fn a_skip_shows_in_captured_test_output() {
    let mut harness = Command::new(std::env::current_exe().unwrap());
    let output = harness.arg("cases::minimal::cut_connection").env_remove("RUST_TEST_NOCAPTURE").output().unwrap();
    let expected = "SKIPPED it::cases::minimal::cut_connection: the far side cannot stage `Fault::Cut`\n";
    assert_eq!(String::from_utf8_lossy(&output.stderr), expected);
}

#[test]
#[should_panic(expected = "caused 2 effects")]
fn a_failed_check_fails_its_test() {
    Run::new(false).test("", "one_effect", async || Ok(case(Flaw::SendsTwice)?));
}

#[tokio::test]
async fn the_suite_runs_inside_a_callers_runtime() {
    assert!(run(async || Ok(journal(false))).ok);
}
