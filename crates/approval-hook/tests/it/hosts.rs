//! A host's events, the replies to them, and its settings.

use std::{io, time::Duration};

use approval_core::{Value, json};
use approval_hook::{Call, Host, Reply};

const COMMAND: &str = "/bin/approval hook claude-code";
const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn an_event_is_read_as_people_save_it_and_a_list_of_words_stays_words() {
    let event =
        "\u{feff}{\"tool_name\":\"shell\",\"cwd\":\"/w\",\r\n\"tool_input\":{\"command\":[\"echo\",\"a; b\"]}}\r\n";
    assert_eq!(Call::read(Host::ClaudeCode, event.as_bytes()).unwrap().input["command"], "echo 'a; b'");
}

#[test]
fn a_malformed_event_is_refused_with_its_fault() {
    for (event, fault) in [
        ("[]", "not a JSON object"),
        (r#"{"tool_name":"Bash","tool_input":{"command":"ls"}}"#, "`cwd`"),
        (r#"{"tool_name":"Bash","tool_input":{"command":7},"cwd":"/"}"#, "`tool_input.command`"),
        (r#"{"tool_name":"Write","tool_input":{"file_path":""},"cwd":"/"}"#, "`tool_input.file_path`"),
        (r#"{"tool_name":"Bash","tool_input":{"command":"a","command":"b"},"cwd":"/"}"#, "command"),
        (r#"{"hook_event_name":"PostToolUse"}"#, "not a PreToolUse event"),
    ] {
        assert!(Call::read(Host::ClaudeCode, event.as_bytes()).unwrap_err().contains(fault), "{event}");
    }
    assert!(Call::read(Host::ClaudeCode, io::repeat(b' ')).unwrap_err().contains("8 MiB"));
}

#[test]
fn each_host_is_answered_in_its_own_words_and_only_some_hear_of_a_grant() {
    let decisions = |reply: Reply| {
        let places = [
            "/hookSpecificOutput/permissionDecision",
            "/hookSpecificOutput/permissionDecision",
            "/decision",
            "/permissionDecision",
        ];
        let decision = |(host, place): (&Host, &str)| match host.line(&reply) {
            Some(line) => line.parse::<Value>().unwrap().pointer(place).unwrap().as_str().unwrap().to_owned(),
            None => "-".into(),
        };
        Host::ALL.iter().zip(places).map(decision).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(decisions(Reply::NoOpinion), "- - - -");
    assert_eq!(decisions(Reply::Granted("x".into())), "allow - - allow");
    assert_eq!(decisions(Reply::Deny("\"\n".into())), "deny deny deny deny");
}

#[test]
fn installing_keeps_every_byte_of_the_settings_and_can_be_repeated() {
    let theirs = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}"#;
    for before in [
        "{}".to_owned(),
        "\u{feff}{\r\n\t\"z\": 1.0,\r\n\t\"a\": \"\\u00e9\"\r\n}\r\n".to_owned(),
        format!("{{\n    \"hooks\": {{\n        \"Stop\": [{theirs}]\n    }},\n    \"model\": \"x\"\n}}"),
        "{\n  \"hooks\": {\n    \"PreToolUse\": []\n  }\n}\n".to_owned(),
        format!("{{\n  \"hooks\": {{\n    \"PreToolUse\": [\n      {theirs}\n    ]\n  }}\n}}\n"),
    ] {
        let after = Host::ClaudeCode.with_hook(&before, COMMAND, MINUTE).unwrap();
        let mut rest = after.chars();
        assert!(before.chars().all(|c| rest.any(|kept| kept == c)), "{after}");
        assert_eq!(after.contains('\r'), before.contains('\r'));
        let settings: Value = serde_json::from_str(after.trim_start_matches('\u{feff}')).unwrap();
        let ours = json!({"type": "command", "command": COMMAND, "timeout": 90, "onFailure": "block"});
        assert_eq!(
            settings["hooks"]["PreToolUse"].as_array().unwrap().last().unwrap(),
            &json!({"matcher": "*", "hooks": [ours]})
        );
        assert_eq!(Host::ClaudeCode.with_hook(&after, COMMAND, MINUTE).unwrap(), after);
        assert_eq!(Host::ClaudeCode.with_hook(&after, COMMAND, 2 * MINUTE).unwrap(), after.replace(": 90", ": 150"));
    }
}

#[test]
fn settings_that_cannot_take_the_hook_are_refused() {
    let shared = json!({"hooks": {"PreToolUse": [{"hooks": [{"command": "lint"}, {"command": COMMAND}]}]}}).to_string();
    for (settings, fault) in [
        ("{\n// mine\n}", "line 2"),
        ("[]", "must be a JSON object"),
        (r#"{"hooks": []}"#, "`hooks` must be"),
        (r#"{"hooks": {"PreToolUse": {}}}"#, "must be a list"),
        (r#"{"disableAllHooks": true}"#, "no hook would run"),
        (&shared, "beside other hooks"),
    ] {
        let refused = Host::ClaudeCode.with_hook(settings, COMMAND, MINUTE).unwrap_err();
        assert!(refused.contains(fault), "{refused}");
    }
}
