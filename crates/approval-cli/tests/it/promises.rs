//! Every verb, flag, route and refusal code of a release is still there.

use std::{fs, path::Path};

use approval_core::Code;

use crate::support::{POLICY, Scratch};

/// What follows `kind` on the lines of each release's `interface.txt`.
fn promised(kind: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let releases = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let text: String = releases.map(|release| fs::read_to_string(release.join("interface.txt")).unwrap()).collect();
    let found: Vec<_> = text.lines().filter_map(|line| Some(line.strip_prefix(kind)?.trim().to_owned())).collect();
    assert!(!found.is_empty(), "no {kind} is listed");
    found
}

#[test]
fn no_released_verb_or_flag_is_gone() {
    let scratch = Scratch::empty();
    for line in promised("verb") {
        let (flags, verb): (Vec<_>, Vec<_>) = line.split(' ').partition(|word| word.starts_with('-'));
        let help = scratch.ok(&[&verb[..], &["--help"]].concat()).stdout;
        // Only where a line defines a flag, since a description may mention one.
        let definitions = help.lines().filter(|line| line.chars().take(7).any(|c| c == '-'));
        let defined: Vec<_> = definitions.flat_map(|line| line.trim().split([' ', ',']).take(3)).collect();
        for flag in flags {
            assert!(defined.contains(&flag), "`approval {}` has lost {flag}", verb.join(" "));
        }
    }
}

#[test]
fn no_released_route_is_gone() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let is_served = |line: &str| {
        let (method, route) = line.split_once(" /v1/").unwrap();
        ![404, 405].contains(&bot.send(method, route, b"").unwrap().0)
    };
    assert!(!is_served("GET /v1/nothing") && !is_served("GET /v1/propose"));
    for line in promised("route") {
        assert!(is_served(&line), "{line}");
    }
}

#[test]
fn no_released_code_is_gone_or_exits_otherwise() {
    let codes: Vec<_> = Code::ALL.iter().map(|code| format!("{code} {}", code.exit_status())).collect();
    for line in promised("code") {
        assert!(codes.contains(&line), "{line}");
    }
}
