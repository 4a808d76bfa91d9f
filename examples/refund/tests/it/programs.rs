//! The example plug-ins, tested as `approval adapter test` does it.

use std::{fs, path::Path};

use approval_conformance::{Report, run_program, run_program_strict};
use approval_core::{Value, json};

const REFUND: &str = env!("CARGO_BIN_EXE_refund");

fn assert_conforms(report: Report) {
    assert!(report.ok, "{report}");
    assert_eq!(report.skipped(), ["probe_is_read_only", "observe_is_read_only"], "{report}");
}

fn run_refund(name: &str, case: &str) -> Report {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&file, case).unwrap();
    run_program(REFUND.as_ref(), Some(&file)).unwrap()
}

#[test]
fn the_refund_program_conforms() {
    let report = run_program_strict(REFUND.as_ref(), Some("refund.case.json".as_ref())).unwrap();
    assert!(report.ok, "{report}");
}

#[test]
#[ignore = "needs Python"]
fn the_python_program_conforms() {
    assert_conforms(run_program("../python-adapter/notify.py".as_ref(), None).unwrap());
}

#[test]
fn the_suggested_case_lacks_only_a_payload() {
    let advice = run_program(REFUND.as_ref(), None).unwrap().advice.unwrap();
    let mut case: Value = advice.split_once("\n\n").unwrap().1.parse().unwrap();
    case["payload"] = json!({"charge": "ch_1", "amount": 1250});
    assert_conforms(run_refund("suggested.json", &case.to_string()));
}
