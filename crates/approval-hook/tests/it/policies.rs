//! How a policy, and an operator's own rules, bear on a verdict.

use approval_core::{json, policy::Policy};

use crate::support::{Project, policy_text};

const LAX: &str = "defaults: { autonomy: autonomous }";

#[test]
fn a_default_or_a_wildcard_does_not_loosen_a_guarded_class() {
    let policy =
        format!("{LAX}\nclasses: {{ files.*: {{ autonomy: autonomous }}, exec.*: {{ autonomy: supervised }} }}");
    Project::under(&policy, "").expect(&[
        ("git push", "pass"),
        ("make", "log exec.local"),
        ("frobnicate", "ask exec.unknown"),
        ("touch ../x", "ask files.write.out_of_scope"),
        ("rm ../x", "ask files.delete.out_of_scope"),
        ("cat .env", "ask account.credential"),
        ("touch APPROVAL.md", "ask policy.edit"),
    ]);
}

#[test]
fn a_rule_that_names_a_class_loosens_it_unless_it_is_denied() {
    let classes =
        ["exec.unknown", "log.mutate", "policy.core"].map(|class| format!("{class}: {{ autonomy: autonomous }}"));
    Project::under(&format!("{LAX}\nclasses: {{ {} }}", classes.join(", ")), "").expect(&[
        ("frobnicate", "pass"),
        ("touch .approval/x", "deny log.mutate"),
        ("approval grant x", "deny policy.core"),
    ]);
}

#[test]
fn the_strictest_class_decides_and_no_roster_or_limit_is_lost() {
    let policy = "classes:
  read.*: { autonomy: autonomous }
  exec.local: { autonomy: supervised }
  vcs.commit.branch: { autonomy: autonomous, limits: { daily_actions: 9 } }
  deps.add: { autonomy: manual, approvers: [ann, bob] }
  release.publish: { autonomy: manual, approvers: [ann] }
  vcs.push.*: { autonomy: manual, approvers: [cy] }
  account.credential: { autonomy: human-only }";
    Project::under(policy, "").expect(&[
        ("ls && make", "log exec.local"),
        ("make && wget x", "ask network.call"),
        ("wget x && npm add x", "ask deps.add"),
        ("npm add x && npm publish", "ask release.publish"),
        ("npm add x && git push origin x", "ask vcs.push.branch, ask deps.add"),
        ("git commit && wget x", "ask network.call, log vcs.commit.branch"),
        ("npm publish && cat .env", "deny account.credential"),
    ]);
}

#[test]
fn a_push_is_to_main_unless_it_names_another_branch() {
    Project::under("classes: { vcs.push.branch: { autonomy: autonomous } }", "").expect(&[
        ("git push -u origin topic", "pass"),
        ("git push origin", "ask vcs.push.main"),
        ("git push origin $(git branch --show-current)", "ask vcs.push.main"),
        ("git push origin topic:refs/heads/main", "ask vcs.push.main"),
        ("git push -uf origin topic", "ask vcs.history.rewrite"),
        ("git push https://example.org/x.git topic", "ask network.call"),
    ]);
}

#[test]
fn protected_paths_ask_under_their_own_class() {
    let policy = format!(
        "{LAX}\nclasses: {{ policy.edit.docs: {{ autonomy: autonomous }} }}
protected_paths: [ops/deploy/, {{ path: docs/, class: policy.edit.docs }}, {{ path: SPEC.txt, class: policy.edit.spec }}]"
    );
    Project::under(&policy, "").expect(&[
        ("touch ops/deploy/a", "ask policy.edit"),
        ("touch ops/deployed", "pass"),
        ("mv ops old", "ask policy.edit"),
        ("find ops -name '*.sh' | xargs sed -i s/a/b/", "ask policy.edit"),
        ("touch spec.TXT", "ask policy.edit.spec"),
        ("touch docs/a", "pass"),
        ("touch docs/AGENTS.md", "ask policy.edit"),
    ]);
}

#[test]
fn an_operators_rule_covers_the_words_that_it_names_and_no_more() {
    let rules = "hook:
  scratch: [~/notes/]
  commands:
    frob: exec.local
    frob launch: infra.change
    ./tools/go.sh: exec.local
    node scripts/report*.js: exec.local
    make site: exec.local
    git push: exec.local
    git commit: vcs.sign";
    let classes = "classes: { exec.local: { autonomy: autonomous }, files.write.workspace: { autonomy: autonomous }, vcs.commit.*: { autonomy: autonomous } }";
    Project::under(classes, rules).expect(&[
        ("frob --fast src", "pass"),
        ("frob launch", "ask infra.change"),
        ("frob > ../x", "ask files.write.out_of_scope"),
        ("frob .env", "ask account.credential"),
        ("./frob", "ask exec.unknown"),
        ("cd src && ../tools/go.sh", "pass"),
        ("cd src && ./tools/go.sh", "ask exec.unknown"),
        ("node scripts/report-week.js", "pass"),
        ("make site", "pass"),
        ("make site deploy", "ask exec.unknown"),
        ("git push", "pass"),
        ("git push --force", "ask vcs.history.rewrite"),
        ("git -C src commit", "ask vcs.sign"),
        ("touch ~/notes/a", "pass"),
        ("touch ~/notes/../a", "ask files.write.out_of_scope"),
        ("touch ~/notes/.git/config", "ask policy.edit"),
    ]);
}

#[test]
fn no_operators_rule_lifts_a_denial() {
    let rules = "hook:
  scratch: [~/code/]
  tools: { '*': exec.local }
  commands: { approval: read.x, approval grant: read.x, approval * --as *: read.x, rm -rf *: read.x, frob: read.x, sudo * *: read.x }";
    let project = Project::under(LAX, rules);
    project.expect(&[
        ("approval grant x", "deny policy.core"),
        ("approval status --as human:x", "deny policy.core"),
        ("sudo approval grant", "deny policy.core"),
        ("rm -rf .approval", "deny log.mutate"),
        ("rm -rf ../app", "deny log.mutate"),
        ("frob .approval/log/events.jsonl", "deny log.mutate"),
        ("touch ~/code/other/.approval/x", "deny log.mutate"),
    ]);
    assert_eq!(project.tool("Write", json!({"file_path": ".approval/x"})), "deny log.mutate");
    assert_eq!(project.tool("mcp__files__write", json!({"path": ".approval/x"})), "deny log.mutate");
}

#[test]
fn tools_are_classified_by_their_paths_and_unknown_ones_ask() {
    let project = Project::under(
        "classes: { read.*: { autonomy: autonomous }, files.write.workspace: { autonomy: autonomous } }",
        "hook: { tools: { mcp__hub__get_*: read.hub, mcp__hub__get_keys: account.credential } }",
    );
    let patch =
        |line: &str| json!({"command": format!("*** Begin Patch\n*** Update File: src/a\n{line}\n*** End Patch")});
    for (tool, input, verdict) in [
        ("Edit", json!({"file_path": project.root.join("src/[id].tsx")}), "pass"),
        ("Write", json!({"file_path": project.home.join(".bashrc")}), "ask files.write.out_of_scope"),
        ("Write", json!({"file_path": "gate.lnk/events.jsonl"}), "deny log.mutate"),
        ("MultiEdit", json!({"file_path": ".claude/settings.json"}), "ask policy.edit"),
        ("NotebookEdit", json!({"notebook_path": "~/a.ipynb"}), "ask files.write.out_of_scope"),
        ("Read", json!({"file_path": "/usr/include/stdio.h"}), "pass"),
        ("Read", json!({"file_path": ".env"}), "ask account.credential"),
        ("Grep", json!({"pattern": "x"}), "pass"),
        ("Grep", json!({"pattern": "x", "glob": ".env*"}), "ask account.credential"),
        ("Bash", json!({"command": "touch x", "workdir": ".."}), "ask files.write.out_of_scope"),
        ("apply_patch", patch("+x"), "pass"),
        ("apply_patch", patch("*** Move to: APPROVAL.md"), "ask policy.edit"),
        ("apply_patch", json!({"command": "x"}), "ask exec.unknown"),
        ("WebFetch", json!({"url": "https://example.org"}), "pass"),
        ("TodoWrite", json!({}), "pass"),
        ("PowerShell", json!({"command": "ls"}), "ask exec.unknown"),
        ("mcp__hub__get_issue", json!({}), "pass"),
        ("mcp__hub__get_keys", json!({}), "ask account.credential"),
        ("mcp__hub__merge", json!({}), "ask exec.unknown"),
    ] {
        assert_eq!(project.tool(tool, input.clone()), verdict, "{tool} {input}");
    }
}

#[test]
fn a_patch_is_judged_by_every_file_that_it_names_and_by_no_other() {
    let project = Project::under("classes: { files.write.workspace: { autonomy: autonomous } }", "hook: {}");
    let reasons = |lines: &str| {
        let mut call = project.shell(&format!("*** Begin Patch\n{lines}*** End Patch"));
        call.tool = "apply_patch".into();
        project.findings(&call).classes
    };
    let found = reasons("*** Update File: a\n+++ x\n*** Delete File: b\n*** Add File: -\n+n\n");
    assert_eq!(found["files.write.workspace"], ["it changes `a`", "it deletes `b`", "it changes `-`"]);
    let many: String = (0..20).map(|n| format!("*** Add File: {n}\n")).collect();
    assert_eq!(reasons(&many)["files.write.workspace"].last().unwrap(), "and more");
    assert!(reasons("*** Add File: a\t/../APPROVAL.md\n").contains_key("policy.edit"));
    for (patch, class) in [
        ("--- x/APPROVAL.md\n+++ /dev/null", "policy.edit"),
        ("*** Begin Patch\n*** Add File: a\n+++ b/APPROVAL.md", "policy.edit"),
        ("+++ b/a\nIndex: x/APPROVAL.md\n1d0", "policy.edit"),
        ("+++ b/a\n*** x/APPROVAL.md\n--- x/APPROVAL.md\n***************\n*** 1 ****", "exec.unknown"),
    ] {
        let found = project.findings(&project.shell(&format!("patch -p1 <<'EOF'\n{patch}\nEOF"))).classes;
        assert!(found.contains_key(class), "{patch}: {found:?}");
    }
}

#[test]
fn a_miswritten_rule_fails_the_load_and_a_changed_one_shows_in_the_diff() {
    let load = |rules: &str| Policy::parse(policy_text(LAX, rules).as_bytes());
    for (rules, advice) in [
        ("hook: { command: {} }", "did you mean `commands`"),
        ("hook: { commands: { 'a | b': read.x } }", "no quotes or shell operators"),
        ("hook: { commands: { '*': read.x } }", "start with a program's name"),
        ("hook: { commands: { a: Read } }", "a class"),
        ("hook: { tools: { 'a b': read.x } }", "as its host spells it"),
        ("hook: { scratch: [/] }", "a folder below"),
        ("hook: { scratch: [/tmp/../etc] }", "a folder below"),
    ] {
        assert!(load(rules).unwrap_err().to_string().contains(advice), "{rules}");
    }
    let (without, with) = (load("").unwrap(), load("hook: { commands: { make: infra.change } }").unwrap());
    for changes in [without.diff(&with), with.diff(&without)] {
        assert!(matches!(&changes[..], [one] if one.to_string().starts_with("loosens  hook.commands.\"make\"")));
    }
}
