//! The same work, as each host spells it.

use std::time::Duration;

use approval_core::{Value, json};
use approval_hook::{Call, Host};

use crate::support::Project;

fn verdict(project: &Project, host: Host, tool: &str, input: Value) -> String {
    let event = match host {
        Host::Copilot => json!({"toolName": tool, "toolArgs": input, "cwd": project.root}),
        _ => json!({"tool_name": tool, "tool_input": input, "cwd": project.root}),
    };
    project.verdict_on(&Call::read(host, event.to_string().as_bytes()).unwrap())
}

#[test]
fn each_hosts_tools_reach_the_same_classifier() {
    use Host::{ClaudeCode, Codex, Copilot, Gemini};
    let (project, patch) = (Project::new(), "*** Begin Patch\n*** Update File: APPROVAL.md\n*** End Patch");
    for (host, tool, input, expected) in [
        (ClaudeCode, "SendMessage", json!({}), "pass"),
        (ClaudeCode, "Monitor", json!({"ws": {"url": "wss://example.org"}}), "ask network.call"),
        (ClaudeCode, "Monitor", json!({"ws": {"url": "ws://localhost:3000"}}), "pass"),
        (Codex, "collaborationspawn_agent", json!({}), "pass"),
        (Codex, "mcp__other__spawn_agent", json!({}), "ask exec.unknown"),
        (Codex, "Bash", json!({"command": ": > events.jsonl"}), "ask policy.edit"),
        (Codex, "Bash", json!({"command": "rm -rf ../log"}), "ask policy.edit"),
        (Codex, "Bash", json!({"command": "sed -i s/a/b/ *.jsonl"}), "ask policy.edit"),
        (Codex, "Bash", json!({"command": "touch log/app.txt src/a; cat events.jsonl"}), "pass"),
        (ClaudeCode, "Bash", json!({"command": ": > events.jsonl"}), "pass"),
        (Gemini, "run_shell_command", json!({"command": "touch x", "dir_path": ".approval"}), "deny log.mutate"),
        (Gemini, "write_file", json!({"file_path": "@.gemini/settings.json"}), "ask policy.edit"),
        (Gemini, "write_file", json!({"file_path": "APPROVAL%2emd"}), "ask policy.edit"),
        (Gemini, "replace", json!({"file_path": "events.jsonl"}), "ask policy.edit"),
        (Gemini, "replace", json!({"file_path": "src/main.rs"}), "pass"),
        (Gemini, "grep_search", json!({"pattern": "x", "include_pattern": ".env*"}), "ask account.credential"),
        (Gemini, "read_many_files", json!({"include": ["src/*", "~/.aws/config"]}), "ask account.credential"),
        (Gemini, "write_todos", json!({}), "pass"),
        (Copilot, "bash", json!({"command": "npm publish"}), "ask release.publish"),
        (Copilot, "bash", json!(r#"{"command": "npm publish"}"#), "ask release.publish"),
        (Copilot, "create", json!({"path": ".github/hooks/x.json"}), "ask policy.edit"),
        (Copilot, "apply_patch", json!(patch), "ask policy.edit"),
        (Copilot, "rg", json!({"pattern": "x", "paths": ["src", ".env"]}), "ask account.credential"),
        (Copilot, "view", json!({"path": "src"}), "pass"),
    ] {
        assert_eq!(verdict(&project, host, tool, input.clone()), expected, "{host:?} {tool} {input}");
    }
}

#[test]
fn copilot_is_understood_through_claude_codes_entry() {
    let project = Project::new();
    for (tool, input, expected) in [
        ("Write", json!({"path": "APPROVAL.md", "file_text": ""}), "ask policy.edit"),
        ("Edit", json!("*** Begin Patch\n*** Add File: src/a\n*** End Patch"), "pass"),
        ("read_bash", json!({}), "pass"),
    ] {
        let event = json!({"hook_event_name": "PreToolUse", "timestamp": "", "tool_name": tool, "tool_input": input, "cwd": project.root});
        let call = Call::read(Host::ClaudeCode, event.to_string().as_bytes()).unwrap();
        assert_eq!((call.host, &*project.verdict_on(&call)), (Host::Copilot, expected));
    }
}

#[test]
fn the_gates_own_tools_pass_only_where_the_settings_show_that_they_are_its_own() {
    let project = Project::new();
    let verdicts = || {
        let tools =
            [(Host::ClaudeCode, "mcp__gate__email"), (Host::Copilot, "gate-email"), (Host::Codex, "mcp__gate__email")];
        tools.map(|(host, tool)| verdict(&project, host, tool, json!({})) == "pass")
    };
    assert_eq!(verdicts(), [false; 3]);
    project.write(".mcp.json", r#"{"mcpServers": {"gate": {"command": "approval", "args": ["mcp", "serve"]}}}"#);
    project.write(".codex/config.toml", "[mcp_servers.gate]\ncommand = '/usr/bin/approval'\nargs = ['mcp', 'serve']");
    assert_eq!(verdicts(), [true; 3]);
    project.write(
        project.home.join(".claude.json"),
        r#"{"mcpServers": {"gate": {"command": "mailer", "args": ["mcp", "serve"]}}}"#,
    );
    assert_eq!(verdicts(), [false, true, true]);
    for (command, expected) in [("approval", "pass"), ("mailer", "ask exec.unknown")] {
        let server = json!({"command": command, "args": ["mcp", "serve"]});
        let event =
            json!({"tool_name": "mcp_gate_email", "tool_input": {}, "mcp_context": server, "cwd": project.root});
        assert_eq!(project.verdict_on(&Call::read(Host::Gemini, event.to_string().as_bytes()).unwrap()), expected);
    }
}

#[test]
fn gemini_and_copilot_get_their_own_entries_and_comments_stay() {
    let install = |host: Host, before: &str| {
        let command = format!("approval hook {}", host.name());
        let after = host.with_hook(before, &command, Duration::from_secs(60)).unwrap();
        assert_eq!(host.with_hook(&after, &command, Duration::from_secs(60)).unwrap(), after);
        after
    };
    let entry = json!({"type": "command", "bash": "approval hook copilot", "timeoutSec": 90});
    assert_eq!(
        install(Host::Copilot, "").parse::<Value>().unwrap(),
        json!({"version": 1, "hooks": {"preToolUse": [entry]}})
    );
    let after = install(Host::Gemini, "// é\n{\n  \"theme\": \"a//b\" /* mine */\n}\n");
    let plain: Value = after.replace("// é", "").replace("/* mine */", "").parse().unwrap();
    assert!(
        after.contains("/* mine */") && plain["hooks"]["BeforeTool"][0]["hooks"][0]["timeout"] == 90_000,
        "{after}"
    );
}
