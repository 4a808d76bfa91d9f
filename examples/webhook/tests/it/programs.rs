//! The example plug-ins, tested as `approval adapter test` does it.

use std::{fs, path::Path};

use approval_conformance::{Report, run_program};
use approval_core::{Adapter, json};
use webhook_adapter::Webhook;

const WEBHOOK: &str = env!("CARGO_BIN_EXE_webhook");

fn assert_conforms(report: Report) {
    assert!(report.ok, "{report}");
    assert_eq!(report.skipped(), ["probe_is_read_only", "observe_is_read_only"], "{report}");
}

fn run_webhook(name: &str, case: &str) -> Report {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&file, case).unwrap();
    run_program(WEBHOOK.as_ref(), Some(&file)).unwrap()
}

#[test]
fn the_webhook_program_conforms() {
    assert_conforms(run_program(WEBHOOK.as_ref(), Some("webhook.case.json".as_ref())).unwrap());
}

#[test]
#[ignore = "needs Python"]
fn the_python_program_conforms() {
    assert_conforms(run_program("../python-adapter/notify.py".as_ref(), None).unwrap());
}

#[test]
fn the_suggested_case_works_as_it_stands() {
    let advice = run_program(WEBHOOK.as_ref(), None).unwrap().advice.unwrap();
    assert_conforms(run_webhook("suggested.json", advice.split_once("\n\n").unwrap().1));
}

#[test]
fn a_redirect_is_an_unknown_outcome() {
    let case = json!({
        "payload": {"text": "Hi"},
        "credentials": {"webhook.url": "{{url}}/hook"},
        "answers": {"POST /hook": {"status": 307}},
    });
    let report = run_webhook("redirect.json", &case.to_string()).to_string();
    assert!(report.contains("ended in execution-indeterminate (webhook-307"), "{report}");
}

#[test]
fn a_member_that_the_approver_would_not_see_is_refused() {
    for payload in [json!({"text": "Hi", "channel": "#all"}), json!({"text": 1}), json!(["Hi"])] {
        assert_eq!(Webhook.validate(&payload).unwrap_err().code, "webhook-payload-invalid");
    }
}
