//! The hook, driven as a host drives it. No command in an event is ever run.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
    time::SystemTime,
};

use approval_core::{Value, json};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Output, Scratch, eventually, finish};

pub fn coding() -> Scratch {
    let mut scratch = Scratch::empty();
    scratch.env.remove("APPROVAL_AGENT");
    scratch.ok(&["init", "--preset", "coding"]);
    scratch.ok(&["policy", "attest"]);
    scratch
}

pub fn event(scratch: &Scratch, command: &str) -> String {
    let input = json!({"command": command, "description": format!("{:?}", SystemTime::now())});
    json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": input, "cwd": scratch.dir}).to_string()
}

pub fn hook(scratch: &Scratch, command: &str) -> Output {
    finish(scratch.agent_command(&["hook", "claude-code", "--timeout", "0"]), &event(scratch, command))
}

/// Starts a hook that waits, and returns it with the key of its request.
fn waiting(scratch: &Scratch, host: &str, command: &str) -> (Child, String) {
    let asked = scratch.events("approval.requested").len();
    let mut child = scratch.agent_command(&["hook", host, "--timeout", "2m"]).spawn().unwrap();
    child.stdin.take().unwrap().write_all(event(scratch, command).as_bytes()).unwrap();
    (child, eventually("a request", || requests(scratch).get(asked).cloned()))
}

pub fn requests(scratch: &Scratch) -> Vec<String> {
    scratch.events("approval.requested").iter().map(|record| record["action_key"].as_str().unwrap().into()).collect()
}

pub fn decision(output: &Output) -> String {
    if output.stdout.is_empty() && output.status == 0 {
        return "nothing".into();
    }
    let reply: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"));
    reply["hookSpecificOutput"]["permissionDecision"].as_str().unwrap().into()
}

#[track_caller]
fn denied(output: Output, reason: &str) {
    assert_eq!(decision(&output.says(reason)), "deny");
}

fn files(folder: &Path) -> Vec<(String, u64, SystemTime)> {
    let entry = |entry: std::io::Result<fs::DirEntry>| {
        let (path, about) = entry.map(|entry| (entry.path(), entry.metadata().unwrap())).unwrap();
        let below = if about.is_dir() { files(&path) } else { Vec::new() };
        below.into_iter().chain([(path.display().to_string(), about.len(), about.modified().unwrap())])
    };
    fs::read_dir(folder).unwrap().flat_map(entry).collect()
}

#[test]
fn an_autonomous_call_says_nothing_and_writes_nothing() {
    let scratch = coding();
    let before = files(scratch.home.path());
    assert_eq!(hook(&scratch, "cargo test 2>&1 | tail").ok().text(), "");
    assert_eq!(files(scratch.home.path()), before);
}

#[test]
fn a_grant_lets_the_waiting_call_through_and_only_claude_code_hears_of_it() {
    let scratch = coding();
    for (host, expected) in [("claude-code", "allow"), ("codex", "nothing")] {
        let (child, key) = waiting(&scratch, host, "git push origin main");
        scratch.ok(&["show", &key]).says("git push origin main").says("Hook found");
        scratch.ok(&["grant", &key]);
        assert_eq!(decision(&Output::of(child).ok()), expected);
        let start = scratch.events("execution.started").pop().unwrap();
        assert_eq!((&start["actor"], &start["action_key"]), (&json!(format!("agent:{host}")), &json!(key)));
    }
}

#[test]
fn a_rejection_is_a_denial_with_the_humans_note() {
    let scratch = coding();
    let (child, key) = waiting(&scratch, "codex", "npm publish");
    scratch.ok(&["reject", &key, "--note", "not on a Friday"]);
    denied(Output::of(child), "not on a Friday");
    assert!(scratch.events("execution.started").is_empty());
}

#[test]
fn a_late_grant_covers_one_identical_retry() {
    let scratch = coding();
    denied(hook(&scratch, "npm add x"), "repeat exactly the same call");
    denied(hook(&scratch, "npm add x"), "not yet decided");
    let [key] = &requests(&scratch)[..] else { panic!("a retry joins its request") };
    scratch.ok(&["grant", key]);
    assert!(scratch.events("execution.started").is_empty());
    denied(hook(&scratch, "npm add y"), "not yet decided");
    assert_eq!(decision(&hook(&scratch, "npm add x")), "allow");
    denied(hook(&scratch, "npm add x"), "not yet decided");
}

#[test]
fn one_grant_lets_one_of_several_identical_calls_through() {
    let scratch = coding();
    hook(&scratch, "npm add x");
    scratch.ok(&["grant", &requests(&scratch)[0]]);
    let mut decisions: Vec<_> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| decision(&hook(&scratch, "npm add x")))).map(|one| one.join().unwrap()).into()
    });
    decisions.sort();
    assert_eq!(decisions, ["allow", "deny", "deny", "deny"]);
}

#[test]
fn a_grant_does_not_cover_a_script_that_changed() {
    let scratch = coding();
    scratch.write("job.sh", "one");
    let (child, key) = waiting(&scratch, "claude-code", "sh job.sh");
    scratch.write("job.sh", "two");
    scratch.ok(&["grant", &key]);
    denied(Output::of(child), "changed while it waited");
    denied(hook(&scratch, "sh job.sh"), "not yet decided");
    scratch.write("job.sh", "one");
    assert_eq!(decision(&hook(&scratch, "sh job.sh")), "allow");
}

#[test]
fn each_class_with_its_own_approvers_needs_their_grant() {
    let scratch = coding();
    let classes =
        "deps.add: { autonomy: manual, approvers: [alice] }, release.*: { autonomy: manual, approvers: [bob] }";
    scratch.attest(&format!("version: '0.1'\napprovers: {{ alice: {{ channels: [cli] }}, bob: {{ channels: [cli] }} }}\nclasses: {{ {classes} }}"), "");
    let command = "npm add x && npm publish";
    hook(&scratch, command);
    let [release, deps] = &requests(&scratch)[..] else { panic!("one request for each roster") };
    scratch.ok(&["grant", deps]);
    scratch.run(&["grant", release]).refused("actor-not-approver");
    denied(hook(&scratch, command), "release.publish");
    scratch.ok(&["grant", release, "--as", "human:bob"]);
    assert_eq!(decision(&hook(&scratch, command)), "allow");
}

#[test]
fn supervised_calls_are_logged_until_the_budget_is_spent() {
    let scratch = coding();
    let policy =
        "version: '0.1'\nclasses: { exec.local: { autonomy: supervised } }\nbudgets: { all: { daily_actions: 2 } }";
    scratch.attest(policy, "");
    assert_eq!([decision(&hook(&scratch, "make")), decision(&hook(&scratch, "make"))], ["nothing", "nothing"]);
    denied(hook(&scratch, "make"), "budget-exceeded");
    assert_eq!(scratch.events("execution.started").len(), 2);
}

#[test]
fn a_hard_denial_bad_input_and_an_unattested_policy_ask_nobody() {
    let scratch = coding();
    denied(hook(&scratch, "approval grant x"), "only a human");
    denied(finish(scratch.command(&["hook", "codex"]), "{"), "the event on stdin is refused");
    denied(finish(scratch.command(&["hook", "codex"]), &" ".repeat(9 << 20)), "8 MiB");
    denied(finish(scratch.command(&["hook", "codex", "--policy", "x.md"]), &event(&scratch, "ls")), "use --dir");
    scratch.run(&["hook", "codex", "--timeout", "soon"]).exits(2).says("--timeout");
    scratch.write_policy("version: '0.1'\ndefaults: { autonomy: autonomous }", "");
    denied(hook(&scratch, "git push"), "policy-not-attested");
    assert_eq!(scratch.records().len(), 1);
    denied(hook(&Scratch::empty(), "ls"), "approval init");
}

#[test]
fn a_signal_is_a_denial_and_a_later_grant_starts_nothing() {
    let scratch = coding();
    for (n, signal) in [Signal::TERM, Signal::INT, Signal::HUP, Signal::ABORT].into_iter().enumerate() {
        let (child, key) = waiting(&scratch, "codex", &format!("npm add x{n}"));
        kill_process(Pid::from_child(&child), signal).unwrap();
        let output = Output::of(child).exits(2);
        assert!(output.stderr.contains("stopped"), "Codex blocks on 2 only with a reason");
        denied(output, "stopped");
        scratch.ok(&["grant", &key]);
    }
    assert!(scratch.events("execution.started").is_empty());
}

#[test]
fn a_hook_that_is_stuck_denies_at_its_own_deadline() {
    let scratch = coding();
    let mut child = scratch.command(&["hook", "claude-code", "--timeout", "0"]).spawn().unwrap();
    let _never_closed = child.stdin.take();
    denied(Output::of(child).exits(2), "ran out of time");
}

#[test]
fn the_installed_command_guards_its_workspace_from_any_folder_and_blocks_without_the_program() {
    let scratch = coding();
    fs::create_dir(scratch.dir.join(".claude")).unwrap();
    let path = scratch.write(".claude/settings.json", "{\n  \"model\": \"mine\"\n}\n");
    assert_eq!(scratch.ok(&["hook", "install", "--timeout", "0", "--json"]).json()["changed"], true);
    assert_eq!(scratch.ok(&["hook", "install", "--timeout", "0", "--json"]).json()["changed"], false);
    assert_eq!(scratch.records().len(), 1);
    let settings: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert_eq!(settings["model"], "mine");
    let installed = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let as_host = |line: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(scratch.home.path()).env_clear().envs(&scratch.env);
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let elsewhere = json!({"tool_name": "Bash", "tool_input": {"command": "touch x"}, "cwd": scratch.home.path()});
        finish(shell, &elsewhere.to_string())
    };
    denied(as_host(installed), "outside the workspace");
    as_host(&installed.replacen("approval", "gone", 1)).exits(2);
    // zsh says nothing of a killed child, and Codex and Gemini take a silent 2 for a yes.
    as_host(&format!("false{}", &installed[installed.find(" || ").unwrap()..])).exits(2).says("the call is blocked");

    scratch.ok(&["hook", "install", "codex"]).says(".codex/hooks.json");
    let broken = scratch.write(".codex/hooks.json", "{,}");
    scratch.run(&["hook", "install", "codex"]).exits(2).says("is unchanged");
    assert_eq!(fs::read_to_string(broken).unwrap(), "{,}");
}

#[test]
fn classify_takes_a_line_or_words_and_records_nothing() {
    let scratch = coding();
    let verdict =
        |words: &[&str]| scratch.ok(&[&["hook", "classify", "--json", "--"], words].concat()).json()["verdict"].clone();
    assert_eq!(verdict(&["echo a; git push"]), "ask");
    assert_eq!(verdict(&["echo", "a; git push"]), "pass");
    assert_eq!(verdict(&["rm", "-r", ".approval"]), "deny");
    assert_eq!(scratch.records().len(), 1);
}

#[test]
fn against_a_server_the_hook_needs_no_workspace() {
    let scratch = Scratch::protected("version: '0.1'\nclasses: { read.*: { autonomy: autonomous } }");
    let served = scratch.serve();
    let (agent, project) = (scratch.enrol("coder", &served), Scratch::empty());
    let hook =
        |line| finish(agent.command(&project, &["hook", "claude-code", "--timeout", "0"]), &event(&project, line));
    assert_eq!(decision(&hook("ls")), "nothing");
    denied(hook("git push"), "not yet decided");
    scratch.ok(&["grant", &requests(&scratch)[0]]);
    assert_eq!(decision(&hook("git push")), "allow");
    assert_eq!(scratch.events("execution.started")[0]["actor"], "agent:coder");
    assert_eq!(files(&project.dir), []);
    drop(served);
    assert_eq!(decision(&hook("ls")), "deny");
}

#[test]
fn the_log_takes_no_text_of_a_call_and_masks_a_secret_in_a_summary() {
    let scratch = coding();
    hook(&scratch, "mysql -pOpenSesame shop");
    let key = format!("ghp_{}", "madeUp0123".repeat(3));
    scratch.propose(&crate::support::mail(), &["--as", "agent:bot", "--summary", &format!("It has {key}")]);
    let log = fs::read_to_string(scratch.log()).unwrap();
    assert!(!log.contains("OpenSesame") && !log.contains(&key) && log.contains("It has [secret masked]"), "{log}");
    scratch.ok(&["queue"]).says("mysql -pOpenSesame");
}

#[test]
fn the_card_shows_the_lines_that_would_let_the_call_pass() {
    let scratch = coding();
    let command = "frob launch && gh pr create --fill";
    hook(&scratch, command);
    let (class, rule) =
        ("vcs.pr.open: { autonomy: autonomous }", r#"hook: { commands: { "frob launch": exec.local } }"#);
    let card = scratch.ok(&["show", &requests(&scratch)[0]]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(card.contains(class) && card.contains(rule), "{card}");
    let policy = fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap();
    let policy = policy
        .replace("classes:\n", &format!("classes:\n  {class}\n"))
        .replace("spend_within", &format!("{rule}\nspend_within"));
    scratch.write("APPROVAL.md", &policy);
    scratch.ok(&["policy", "attest"]);
    assert_eq!(decision(&hook(&scratch, command)), "nothing");
}

#[test]
fn copilot_is_asked_once_where_both_entries_are_installed() {
    let mut scratch = coding();
    scratch.env.insert("COPILOT_CLI".into(), "1".into());
    let event =
        json!({"timestamp": "", "tool_name": "Bash", "tool_input": {"command": "npm publish"}, "cwd": scratch.dir});
    let through_claude =
        || finish(scratch.agent_command(&["hook", "claude-code", "--timeout", "0"]), &event.to_string());
    denied(through_claude(), "not yet decided");
    scratch.ok(&["hook", "install", "copilot"]);
    assert_eq!(decision(&through_claude()), "nothing");
    denied(hook(&scratch, "npm publish"), "not yet decided");
}
