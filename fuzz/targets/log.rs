//! The verifier's fast and general paths give one verdict, and accept only what a parsed tree also hashes to.
//!
//! No fuzzer guesses a hash, so in each line `#` becomes the `hash` member and `@` the hash of the line before.
#![no_main]

use approval_log::{Digest, Record, Verdict, VerifyOptions, verify};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    verdict(input);
    let text = String::from_utf8_lossy(input);
    let (mut previous, mut log, mut indented) = (Digest::of(""), String::new(), String::new());
    for template in text.lines().map(|line| line.trim_start_matches('\u{feff}').replace('\r', " ")) {
        let template = template.replace('@', &previous.to_string());
        let unhashed = template.replacen('#', "", 1);
        // Half the lines get the hash of their own spelling, so that only its grammar stops the fast path.
        let canonical = approval_jcs::canonicalize(unhashed.as_bytes()).ok().filter(|_| template.len() % 2 == 0);
        previous = Digest::of(canonical.unwrap_or(unhashed.into_bytes()));
        let line = template.replacen('#', &format!(r#""hash":"{previous}","#), 1);
        compare_paths(&line);
        log += &format!("{line}\n");
        indented += &format!(" {line}\n");
    }
    assert_eq!(verdict(log.as_bytes()), verdict(indented.as_bytes()));
});

/// A leading space changes no value, and rules out the fast path.
fn compare_paths(line: &str) {
    let (fast, general) = match (Record::from_line(line.as_bytes()), Record::from_line(format!(" {line}").as_bytes())) {
        (Ok(fast), Ok(general)) => (fast, general),
        (Err(fast), Err(general)) => return assert_eq!((fast.reason, fast.seq), (general.reason, general.seq)),
        verdicts => panic!("one path refuses what the other accepts: {verdicts:?}"),
    };
    assert_eq!((fast.head(), fast.prev(), fast.ts()), (general.head(), general.prev(), general.ts()));
    assert_eq!((fast.actor(), fast.task(), fast.channel()), (general.actor(), general.task(), general.channel()));
    assert_eq!((fast.action_key(), fast.event()), (general.action_key(), general.event()));
    assert_eq!((fast.topics(), fast.signature()), (general.topics(), general.signature()));

    let mut tree = approval_jcs::parse(line.as_bytes()).expect("a record is JSON");
    tree.as_object_mut().expect("a record is an object").remove("hash");
    assert_eq!(Digest::of(approval_jcs::to_vec(&tree).expect("it was read")), fast.head().hash);
}

/// Without the detail, which may name a column.
fn verdict(log: &[u8]) -> Verdict {
    let mut verdict = verify(log, VerifyOptions::new()).expect("a slice can be read");
    verdict.detail = None;
    verdict
}
