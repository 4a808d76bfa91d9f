//! A policy loads or is refused at one of its own lines, and means the same however an editor saves it.
#![no_main]

use approval_core::policy::Policy;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let loaded = Policy::parse(file);
    match &loaded {
        Ok(policy) => exercise(policy),
        Err(error) => {
            let lines = file.split(|byte| b"\r\n".contains(byte)).count();
            assert!(error.line().is_none_or(|line| (1..=lines).contains(&line)), "{error}");
        }
    }
    let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains(['\r', '\u{feff}', '\0'])) else { return };
    match (loaded, Policy::parse(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes())) {
        (Ok(plain), Ok(windows)) => assert!(plain.diff(&windows).is_empty()),
        (plain, windows) => assert_eq!(plain.err(), windows.err()),
    }
});

fn exercise(policy: &Policy) {
    for class in ["read.file", "communicate.email.external", "policy.edit", "a"] {
        for reversible in [None, Some(false), Some(true)] {
            let _ = policy.resolve(&class.parse().expect("a class"), reversible);
        }
    }
    let empty = Policy::parse(b"```yaml approval-policy\nversion: '0.1'\n```").expect("the least policy");
    assert_eq!(policy.diff(&empty).is_empty(), empty.diff(policy).is_empty());
}
