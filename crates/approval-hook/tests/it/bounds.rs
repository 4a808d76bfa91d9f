//! Commands made to exhaust the parser or the classifier. Each must end, and ask.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::support::Project;

#[track_caller]
fn asks(project: &Project, command: &str) {
    let findings = project.findings(&project.shell(command));
    assert!(findings.classes.contains_key("exec.unknown"), "{:.60}: {findings:?}", command);
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let project = Project::new();
    let pairs = [
        ("$(", ")"),
        ("( ", " )"),
        ("{ ", "; }"),
        ("${x:-", "}"),
        ("if ", "; then :; fi"),
        ("i\\\nf ", "; then :; fi"),
        ("while ", "; do :; done"),
        ("coproc ", ""),
        ("eval ", ""),
        ("env ", ""),
        // The quoted brackets hide the depth from a count.
        ("$(echo ')' ", ")"),
        ("${x:-'}'", "}"),
        ("{ echo '}'; ", "; }"),
    ];
    for depth in [40, 400, 4000, 100_000] {
        for (open, close) in pairs {
            asks(&project, &format!("{}ls{}", open.repeat(depth), close.repeat(depth)));
        }
    }
    asks(&project, &format!("[[ {}x ]]", "! ".repeat(5000)));
    asks(&project, &format!("[[ {}x ]]", "x && ".repeat(20_000)));
}

#[test]
fn what_would_take_for_ever_asks() {
    let project = Project::new();
    asks(&project, &format!("echo {}ls{}", "\"a$(echo ')' ".repeat(60), ")\"".repeat(60)));
    asks(&project, &format!("echo {}", "{a,b}".repeat(60)));
    asks(&project, &format!("a=xx; {} rm $a", "a=$a$a; ".repeat(60)));
    asks(&project, &format!("{}ls{}", "for x in a b c d e f g h; do ".repeat(15), "; done".repeat(15)));
    asks(&project, "x='eval $x'; eval $x");
    asks(&project, "echo $(cat <<'' ");
    asks(&project, &"ls ".repeat(100_000));
}

#[test]
fn what_breaks_the_parser_or_the_classifiers_own_marks_asks() {
    let project = Project::new();
    asks(&project, "ls 99999999999>x");
    asks(&project, "ls ~99999999999999999999999");
    asks(&project, "rm -rf build/\u{4}");
    asks(&project, "ls \0");
}

#[test]
fn a_long_but_plain_command_still_passes() {
    let source = "fn f(x: [u8; 2]) { if x[0] > 1 { g(x) } }\n".repeat(1000);
    assert_eq!(Project::new().verdict(&format!("cat > src/big.rs <<'EOF'\n{source}EOF")), "pass");
}

const PIECES: &[&str] = &[
    " ",
    " ",
    "\n",
    ";",
    "&&",
    "|",
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    "$(",
    "${",
    "$((",
    "$",
    "`",
    "'",
    "\"",
    "\\",
    "<<",
    "<<-",
    "EOF",
    "<",
    ">",
    "#",
    "é",
    "-",
    "--",
    "-é",
    "=",
    "~",
    "*",
    "..",
    "/",
    ",",
    "x",
    "echo ",
    "git ",
    "sed ",
    "awk ",
    "find ",
    "xargs ",
    "tar ",
    "cd ",
    "python -c ",
    "-I",
    "-exec",
    "if ",
    "for x in ",
    "do ",
    "done",
    "case ",
    "%",
    "date +",
];

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_noise_crashes_it_or_hides_the_command_before_it(noises in prop::collection::vec(prop::collection::vec(prop::sample::select(PIECES), 0..12), 200)) {
        let project = Project::new();
        for noise in noises {
            let command = format!("git push; {}", noise.concat());
            prop_assert_ne!(project.verdict(&command), "pass", "{}", command);
        }
    }
}
