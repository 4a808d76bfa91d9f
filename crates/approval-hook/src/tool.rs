//! Classifying a host's tools.

use approval_workspace::agent_side::HostCallPayload;
use serde_json::Value as Json;

use crate::{
    Call, class,
    classifier::Classifier,
    pattern::{DEEP, glob, like, listed, shown},
    place::{self, Access},
    shell::{State, Value},
};

/// Tools that act only within the conversation. What a subagent does comes through the hook by itself.
const INWARD: &str =
    "Agent Task TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop TodoWrite TodoRead AskUserQuestion
    EnterPlanMode ExitPlanMode Skill ToolSearch BashOutput KillShell KillBash Glob LS LSP ListMcpResourcesTool CronList
    update_plan request_user_input spawn_agent wait_agent close_agent list_dir";

/// What the hook knows of a tool, and the member of its input that says the rest.
pub(crate) enum Kind {
    Shell,
    Patch,
    File(Access),
    Search,
    Web,
    Inward,
    Other,
}

pub(crate) fn kind(tool: &str) -> (Kind, Option<&'static str>) {
    match tool {
        _ if HostCallPayload::SHELL_TOOLS.contains(&tool) => (Kind::Shell, Some("command")),
        "apply_patch" => (Kind::Patch, Some("command")),
        "Write" | "Edit" | "MultiEdit" => (Kind::File(Access::Write), Some("file_path")),
        "NotebookEdit" => (Kind::File(Access::Write), Some("notebook_path")),
        "Read" => (Kind::File(Access::Read), Some("file_path")),
        "view_image" => (Kind::File(Access::Read), Some("path")),
        "Grep" => (Kind::Search, None),
        "WebFetch" | "WebSearch" | "web_search" => (Kind::Web, None),
        _ if listed(INWARD, tool) => (Kind::Inward, None),
        _ => (Kind::Other, None),
    }
}

impl Classifier<'_> {
    pub(crate) fn tool(&mut self, call: &Call) {
        let text = |member: &str| call.input.get(member).and_then(Json::as_str);
        let mut state = State::at([place::physical(&call.cwd)]);
        if let Some(folder) = text("workdir") {
            state = State::at(self.absolute(folder, &state));
        }
        let (kind, member) = kind(&call.tool);
        let subject = member.and_then(text).unwrap_or_default();
        // The classifier's own marks are control characters, and a shell drops NUL.
        let is_odd = |text: &str| text.contains(|c: char| c < '\t');
        if is_odd(&call.cwd) || (is_odd(subject) && !matches!(kind, Kind::Patch)) {
            self.unreadable("it holds control characters");
        }
        let is_named = self.operators_tool_rule(&call.tool);
        match kind {
            Kind::Shell => drop(self.shell(subject, &state, &Value::Unknown)),
            Kind::Patch => self.codex_patch(subject, &state),
            Kind::File(access) => self.touch(access, subject, &state),
            Kind::Search => {
                let folder = text("path").unwrap_or(".");
                self.touch(Access::Read, folder, &state);
                text("glob")
                    .inspect(|names| self.touch(Access::Read, &format!("{folder}/{DEEP}/{}", glob(names)), &state));
            }
            Kind::Web if is_named.is_none() => self.note(class::READ_WEB, shown(text("url").unwrap_or(&call.tool))),
            Kind::Web | Kind::Inward => {}
            Kind::Other => match is_named {
                Some(access) => self.paths_in(call, access, &state),
                None => self.unreadable(format_args!("no rule says what the tool {} does", shown(&call.tool))),
            },
        }
    }

    /// Gives the class of the operator's most exact rules, and returns what that lets the tool do with a path.
    fn operators_tool_rule(&mut self, tool: &str) -> Option<Access> {
        let matching = self.policy.hook_rules().tools.iter().filter(|(pattern, _)| like(pattern, tool));
        let exactness = |pattern: &str| (!pattern.contains('*'), pattern.replace('*', "").len());
        let best = matching.clone().map(|(pattern, _)| exactness(pattern)).max()?;
        let mut access = Access::Read;
        for (pattern, class) in matching.filter(|(pattern, _)| exactness(pattern) == best) {
            self.note(class.as_str(), format_args!("the policy's rule for {}", shown(pattern)));
            access = if class.is_read() { access } else { Access::Mention };
        }
        Some(access)
    }

    fn paths_in(&mut self, call: &Call, access: Access, state: &State) {
        let is_path =
            |member: &str| listed("*path *paths file files filename source destination", &member.to_lowercase());
        for (_, value) in call.input.iter().filter(|(member, _)| is_path(member)) {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            values.iter().filter_map(Json::as_str).for_each(|path| self.touch(access, path, state));
        }
    }
}
