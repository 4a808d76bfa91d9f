//! Commands that are judged by the state of a real checkout.

use approval_core::json;

use crate::support::Project;

const BRANCHES_ARE_FREE: &str = "classes:
  vcs.push.branch: { autonomy: autonomous }
  vcs.commit.branch: { autonomy: autonomous }
  read.*: { autonomy: autonomous }";

#[test]
#[ignore = "needs git"]
fn a_push_is_judged_by_the_branch_that_it_would_change() {
    let project = Project::under(BRANCHES_ARE_FREE, "");
    project.published().all("ask vcs.push.main", &["git push", "git push origin", "git push origin HEAD"]);
    project
        .git("switch -c topic --track origin/main")
        .all("pass", &["git push", "git push -u origin HEAD", "git -C src push"]);
    project.all("ask vcs.push.main", &["git switch main && git push"]);
    project.all("pass", &["git switch -c new && git push -u origin HEAD"]);
    project.git("tag v1").all("ask release.tag", &["git push origin v1"]);
    project.git("config push.default upstream").all("ask vcs.push.main", &["git push", "git push origin topic"]);
    project.git("config push.default matching").all("ask vcs.push.main", &["git push"]);
    project
        .git("config push.default current; config remote.origin.push HEAD:main")
        .all("ask vcs.push.main", &["git push"]);
    project.git("config --unset remote.origin.push; push origin topic; remote set-head origin topic");
    project.all("ask vcs.push.main", &["git push", "git push origin topic"]);
}

#[test]
fn of_equally_strict_classes_the_graver_is_filed() {
    Project::new().expect(&[
        ("git push origin main", "ask vcs.push.main"),
        ("git push --force origin main", "ask vcs.history.rewrite"),
        ("npm add x && npm publish", "ask release.publish"),
        ("gh pr create --title x --body y", "ask vcs.pr.open"),
        ("gh issue comment 1 --body y", "ask vcs.comment"),
        ("gh pr comment 1 --body-file .env", "ask account.credential"),
    ]);
}

#[test]
#[ignore = "needs git"]
fn a_rebase_passes_while_no_remote_has_its_commits() {
    let project = Project::new();
    project.published().git("switch -c topic --track origin/main; commit --allow-empty -m own");
    project.all(
        "pass",
        &["git fetch && git rebase origin/main", "git rebase", "git rebase --autostash main", "git commit --amend"],
    );
    let rewrites = [
        "git rebase -i main",
        "git rebase HEAD~1",
        "git rebase main other",
        "git switch x && git rebase main",
        "git rebase typo",
    ];
    project.all("ask vcs.history.rewrite", &rewrites);
    project.git("push origin topic").all("ask vcs.history.rewrite", &["git rebase origin/main", "git commit --amend"]);
    project.all("pass", &["git rebase origin/topic", "git rebase --continue"]);
}

#[test]
fn what_would_take_the_gates_ignored_files_is_denied() {
    let project = Project::new();
    let taking = [
        "git clean -fdx",
        "git clean -fX",
        "git clean -fdX -e .approval",
        "git stash --all",
        "git add -f .",
        "git add -Af",
        "git add -f .approval/vault.enc",
        "cd src && git clean -fdx :/",
    ];
    project.all("deny log.mutate", &taking);
    project.all(
        "ask data.delete",
        &["git clean -fd", "git clean -fdx src", "git clean -fdx -e .approval", "cd src && git clean -fdx"],
    );
    project.all("pass", &["git clean -ndx", "git stash -u", "git add -f docs/*.png", "git add -A"]);
}

#[test]
#[ignore = "needs git"]
fn a_worktree_is_the_workspace_and_its_settings_stay_protected() {
    let project = Project::new();
    project.published().git("worktree add ../beside; worktree add .claude/worktrees/fix");
    for tree in ["../beside", ".claude/worktrees/fix"] {
        for (command, verdict) in [
            ("touch src/new.rs && cargo test && git add -A", "pass"),
            ("touch .claude/settings.json", "ask policy.edit"),
            ("touch .github/workflows/ci.yml", "ask policy.edit"),
            ("touch .git", "ask policy.edit"),
            ("cat .env", "ask account.credential"),
            ("rm -r src", "ask data.delete"),
        ] {
            project.expect(&[(&format!("cd {tree} && {command}"), verdict)]);
        }
    }
    project.all(
        "ask policy.edit",
        &["touch .claude/worktrees/CLAUDE.md", "touch .claude/worktrees/fix/../../settings.json"],
    );
    project.all("ask files.write.out_of_scope", &["touch ../other/x"]);
    assert_eq!(project.tool("ExitWorktree", json!({"action": "remove", "discard_changes": true})), "ask data.delete");
}

#[test]
#[ignore = "needs git"]
fn a_deletion_is_judged_by_what_is_lost_however_the_files_are_named() {
    let project = Project::new();
    for file in [
        "a/1.py",
        "a/2.py",
        "a/3.py",
        "a/4.py",
        "a/5.py",
        "a/keep.md",
        "a/x1.txt",
        "b/1",
        "b/2",
        "bin/tool",
        "c/__pycache__/1.pyc",
    ] {
        project.write(file, "the only copy");
    }
    project
        .published()
        .write("dist/app.js", "")
        .write("out.db", "")
        .write("Makefile", "clean:\n\trm -rf dist a\ntest:\n\trm -rf absent\n");
    let losing = [
        "rm -r a",
        "rm a/*.py",
        "rm a/{1,2,3,4,5}.py",
        "rm a/1.py a/2.py; rm a/3.py a/4.py a/5.py",
        "for f in a/*.py; do rm $f; done",
        "find a -name '*.py' -delete",
        "rm b/1 b/2",
        "rm b/*",
        "rm -rf bin",
        "mv a /tmp/gone",
        "mv a dist/",
        "rm out.db",
        ": > out.db",
        "cp /dev/null out.db",
        "make clean",
        "rm -rf later",
    ];
    project.all("ask data.delete", &losing);
    project.all(
        "pass",
        &[
            "rm a/1.py a/2.py",
            "rm a/x*.txt",
            "rm -rf a/1.py",
            "rm -r c",
            "rm -rf dist",
            "rm b/1",
            "mv a d",
            "make test",
        ],
    );
}

#[test]
#[ignore = "needs git"]
fn gits_settings_are_secret_if_they_hold_a_password() {
    let project = Project::new();
    project.published().all("pass", &["git remote -v", "git config --list"]);
    project.git("remote add other https://ada:madeup@example.org/x.git");
    project.all("ask account.credential", &["git remote -v", "git config --list", "git remote get-url other"]);
}
