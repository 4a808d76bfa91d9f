//! A workspace in a git checkout, under ordinary use of git.

use std::{fs, process::Command};

use crate::{
    hook::{coding, decision, hook, requests},
    support::Scratch,
};

fn shell(scratch: &Scratch, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args([
        "-ec",
        &format!("git() {{ command git -c user.name=T -c user.email=t@example.org \"$@\"; }}\n{script}"),
    ]);
    let output = shell.current_dir(&scratch.dir).env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn checkout() -> Scratch {
    let scratch = coding();
    shell(
        &scratch,
        "git init -b main; git commit --allow-empty -m none; git branch before; git add -A; git commit -m all",
    );
    scratch
}

#[test]
#[ignore = "needs git"]
fn the_gate_works_and_nothing_of_it_can_be_added_whatever_is_checked_out() {
    let scratch = checkout();
    scratch.ok(&["hook", "install"]).says("out of git");
    shell(&scratch, "git branch earlier; echo >> APPROVAL.md");
    scratch.ok(&["policy", "attest"]);
    let steps = [
        "git stash -u",
        "git stash pop; git commit -am later",
        "git switch earlier",
        "git switch before; git clean -fd",
        "git rebase main",
    ];
    for (n, step) in steps.into_iter().enumerate() {
        assert!(
            !shell(&scratch, &format!("{step} >/dev/null; git add -An; git ls-files")).contains(".approval"),
            "{step}"
        );
        let command = format!("npm add x{n}");
        assert_eq!(
            [decision(&hook(&scratch, "ls")), decision(&hook(&scratch, &command))],
            ["nothing", "deny"],
            "{step}"
        );
        scratch.ok(&["grant", &requests(&scratch)[n]]);
        assert_eq!(decision(&hook(&scratch, &command)), "allow", "{step}");
        scratch.ok(&["status"]);
        let lacks_policy = scratch.ok(&["policy", "diff"]).stdout.contains("lacks the policy file");
        assert_eq!(lacks_policy, !scratch.dir.join("APPROVAL.md").exists(), "{step}");
        scratch.ok(&["backup", &format!("../{n}.tar")]);
        assert!(scratch.dir.join(".claude/settings.json").exists(), "{step}");
    }
    shell(&scratch, "git worktree add ../beside");
    let mut from_worktree = scratch.command(&["log", "tail"]);
    from_worktree.current_dir(scratch.dir.join("../beside"));
    crate::support::finish(from_worktree, "").ok().says("execution.started");
}

#[test]
#[ignore = "needs git"]
fn only_a_checkout_under_a_policy_that_says_so_outlasts_its_file_and_never_an_edit() {
    let stopped = |scratch: &Scratch| assert!(hook(scratch, "ls").stdout.contains("policy-not-attested"));
    let (edited, outside_git, unsaid) = (checkout(), coding(), checkout());
    shell(&edited, "echo >> APPROVAL.md; git commit -am edit");
    stopped(&edited);
    shell(&edited, "sed -i.old 's/^version/<<<<<<< HEAD\\\nversion/' APPROVAL.md");
    assert!(hook(&edited, "ls").stdout.contains("a conflict that git left"));
    unsaid.attest("version: '0.1'\ndefaults: { autonomy: autonomous }", "");
    for scratch in [outside_git, unsaid] {
        fs::remove_file(scratch.dir.join("APPROVAL.md")).unwrap();
        stopped(&scratch);
    }
}

#[test]
#[ignore = "needs git"]
fn doctor_names_a_tracked_log_and_its_fix_works() {
    let scratch = checkout();
    scratch.ok(&["doctor"]).says("no branch tracks them");
    shell(&scratch, r"printf '/*\n!/.gitignore\n!/log/\n/log/*\n!/log/events.jsonl\n' > .approval/.gitignore");
    scratch.ok(&["doctor"]).says("would track");
    shell(&scratch, "git add -A; git commit -m log; git branch old");
    hook(&scratch, "npm publish");
    let advice = scratch.run(&["doctor"]).exits(1).stdout;
    shell(
        &scratch,
        &format!("{}; git commit -m untrack", advice.split('`').find(|it| it.starts_with("echo")).unwrap()),
    );
    scratch.ok(&["doctor"]).says("would overwrite the log: old");
    assert!(hook(&scratch, "git switch old").stdout.contains("would overwrite them"));
    scratch.write(".approval/vault.enc", "");
    assert_eq!(shell(&scratch, "git switch -q old; git switch -q main; git add -An"), "");
}
