//! Plug-in programs and their case files.

use std::{fs, path::PathBuf};

use approval_conformance::{Report, run_program};
use approval_core::{Code, Refusal};
use tempfile::TempDir;

use crate::failure;

const JOURNAL: &str = r#"#!/bin/sh
request=$(cat)
case $request in
*'"method":"manifest"'*)
    echo '{"protocol": 1, "ok": {"name": "journal", "classes": ["record.write"], "schema": {"examples": [{"text": "hello"}]},
           "credentials": [{"name": "journal.path", "description": "The file", "secret": false}]}}' ;;
*)
    path=${request#*'"journal.path":"'}
    for copy in COPIES; do printf '%s\n' "$request" >> "${path%%'"'*}"; done
    echo '{"protocol": 1, "ok": {}}' ;;
esac
"#;
const CASE: &str = r#"{"payload": {"text": "hello"}, "credentials": {"journal.path": "{{file}}"}}"#;

fn journal(copies: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("journal.sh");
    fs::write(&program, JOURNAL.replace("COPIES", copies)).unwrap();
    (folder, program)
}

fn run_beside(copies: &str, case: &str) -> Result<Report, Refusal> {
    let (folder, program) = journal(copies);
    fs::write(folder.path().join("journal.case.json"), case).unwrap();
    run_program(&program, None)
}

#[test]
fn a_case_beside_the_program_is_found_as_people_save_it() {
    let report = run_beside("1", &format!("\u{feff}{CASE}\r\n")).unwrap();
    assert!(report.ok && !report.skipped().contains(&"approved_content"), "{report}");
}

#[test]
fn a_program_that_writes_twice_is_caught() {
    assert!(failure(&run_beside("1 2", CASE).unwrap(), "one_effect").contains("2 effects"));
}

#[test]
fn a_program_that_prints_its_secret_is_caught() {
    let (folder, program) = journal("1");
    let script =
        JOURNAL.replace("COPIES", "1").replace("false", "true").replace("    path=", "    echo $request >&2; path=");
    fs::write(&program, script).unwrap();
    fs::write(folder.path().join("journal.case.json"), CASE).unwrap();
    assert!(failure(&run_program(&program, None).unwrap(), "no_secret_printed").contains("printed the value"));
}

#[test]
fn a_placeholder_works_in_the_payload() {
    let case = r#"{"payload": {"journal.path": "{{file}}", "text": "hello"}, "credentials": {"journal.path": "x"}}"#;
    let report = run_beside("1", case).unwrap();
    assert!(report.ok && !report.skipped().contains(&"one_effect"), "{report}");
}

#[test]
fn without_a_case_nothing_runs_and_the_advice_is_a_case() {
    let (_folder, program) = journal("1");
    let report = run_program(&program, None).unwrap();
    assert!(!report.ok && report.failed().is_empty());
    assert_eq!(report.skipped().len(), report.checks.len() - 1);

    let advice = report.advice.unwrap();
    let (words, case) = advice.split_once("\n\n").unwrap();
    assert!(words.contains("journal.case.json"));
    assert!(run_beside("1", &case.replace("a-made-up-value", "{{file}}")).unwrap().ok);
}

#[test]
fn a_case_file_that_cannot_be_used_is_refused_with_its_name_and_cause() {
    for (case, cause) in [
        ("{", "line 1"),
        ("[1]", "must be an object"),
        ("{}", "missing field `payload`"),
        (r#"{"payload": 1, "credentails": {}}"#, "unknown field `credentails`"),
        (r#"{"payload": 1, "credentials": {"a": "{{ url }}"}}"#, "unknown placeholder"),
        (r#"{"payload": "{{url}} {{file}}"}"#, "not both"),
        (r#"{"payload": 1, "read_only": ["POST /a"]}"#, "nothing leads there"),
        (r#"{"payload": "{{url}}", "read_only": ["/a"]}"#, "no route"),
        (r#"{"payload": 1, "waive": {"timeout": "slow"}}"#, "no check"),
        (&" ".repeat(17 << 20), "16 MiB"),
    ] {
        let Refusal { code, message, .. } = run_beside("1", case).unwrap_err();
        assert!(code == Code::Usage && message.contains("journal.case.json") && message.contains(cause), "{message}");
    }
    let (folder, program) = journal("1");
    assert_eq!(run_program(&program, Some(&folder.path().join("none"))).unwrap_err().code, Code::InputUnreadable);
    assert_eq!(run_program(&folder.path().join("none"), None).unwrap_err().code, Code::PluginRefused);
}
