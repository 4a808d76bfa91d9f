//! The lines of policy that would let a coding agent's call pass from now on.

use approval_core::{
    AgentSide, Class, RequestView, State, json,
    policy::{Autonomy, Policy},
};
use approval_workspace::agent_side::HostCallPayload;
use serde::Deserialize;

const UNKNOWN: &str = "exec.unknown";

/// None where a named rule or a limit may be what asks, since no line under `classes` would lift that.
pub fn lines(policy: &Policy, view: &RequestView) -> Vec<String> {
    let is_waiting = view.action.state == State::Requested && view.action.adapter.as_deref() == Some(AgentSide::HOOK);
    let call =
        view.payload.as_ref().filter(|_| is_waiting).map(|payload| HostCallPayload::deserialize(payload.value()));
    let Some(Ok(call)) = call else { return Vec::new() };
    if call.classes.keys().any(|class| policy.has_rules_for(class)) {
        return Vec::new();
    }
    let asks =
        |class: &&Class| **class == view.action.class || policy.resolve(class, None).autonomy == Autonomy::Manual;
    let line = |class: &Class| match class.as_str() {
        UNKNOWN => hook_rule(&call),
        _ => Some(format!("`{class}: {{ autonomy: autonomous }}` under `classes`, for every call of that class")),
    };
    call.classes.keys().filter(asks).map(line).collect::<Option<_>>().unwrap_or_default()
}

/// The agent's side wrote the payload, so a rule is offered only for words that the approver sees in the call.
fn hook_rule(call: &HostCallPayload) -> Option<String> {
    let command = call.input["command"].as_str().filter(|_| HostCallPayload::SHELL_TOOLS.contains(&&*call.tool));
    let is_seen =
        |word: &str| !word.contains('*') && command.unwrap_or(&call.tool).contains(word.trim_start_matches("./"));
    if call.undescribed.is_empty() || !call.undescribed.iter().flat_map(|rule| rule.split(' ')).all(is_seen) {
        return None;
    }
    let rules: Vec<_> = call.undescribed.iter().map(|rule| format!("{}: exec.local", json!(rule))).collect();
    let section = if command.is_some() { "commands" } else { "tools" };
    Some(format!(
        "`hook: {{ {section}: {{ {} }} }}` among the extensions, merged with any `hook` there",
        rules.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_rule_is_offered_for_words_that_the_call_lacks() {
        let offered = |rule: &str| {
            let call =
                json!({"host": "h", "tool": "Bash", "input": {"command": "frob *"}, "cwd": "/", "undescribed": [rule]});
            hook_rule(&HostCallPayload::deserialize(call).unwrap()).is_some()
        };
        assert_eq!(["frob", "git push", "frob *"].map(offered), [true, false, false]);
    }
}
