//! Each host's names for its tools.

use approval_workspace::agent_side::HostCallPayload;

use crate::{Call, Host, pattern::listed, place::Access};

/// Tools that act only within the conversation, or show only names. What a subagent or a scheduled prompt then does
/// comes through the hook by itself.
const CLAUDE_INWARD: &str = "Agent Task TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop TodoWrite TodoRead
    AskUserQuestion EnterPlanMode ExitPlanMode Skill ToolSearch BashOutput KillShell KillBash Glob LS LSP ListMcpResourcesTool
    CronList CronCreate CronDelete ScheduleWakeup SubagentHandback SendMessage ListAgents TeamCreate TeamDelete ReportFindings
    ReadNotifications WaitForMcpServers StructuredOutput Workflow EnterWorktree";
const CODEX_INWARD: &str =
    "update_plan request_user_input list_dir create_goal get_goal update_goal tool_search clocksleep
    clockcurr_time list_mcp_resources list_mcp_resource_templates";
/// Codex joins a namespace to these without a separator.
const CODEX_NAMESPACES: [&str; 4] = ["", "collaboration", "multi_agent_v1", "multi_agent_v2"];
const CODEX_AGENT_TOOLS: &str =
    "spawn_agent wait_agent close_agent resume_agent interrupt_agent list_agents send_input send_message followup_task";
const GEMINI_INWARD: &str = "glob list_directory update_topic write_todos enter_plan_mode exit_plan_mode invoke_agent
    activate_skill ask_user complete_task list_background_processes read_background_output get_internal_docs list_mcp_resources
    tracker_*";
/// `sql` is the session's own list of tasks.
const COPILOT_INWARD: &str = "glob task skill sql session_store_sql read_bash stop_bash list_bash list_agents read_agent
    write_agent ask_user update_todo report_intent task_complete exit_plan_mode tool_search_tool fetch_copilot_cli_documentation";

/// What the hook knows of a tool.
#[derive(Clone, Copy)]
pub enum Kind {
    Shell,
    Patch,
    File(Access),
    Search,
    Web,
    /// It listens to a WebSocket.
    Socket,
    /// It reads what an MCP server publishes.
    Resource,
    /// It removes a worktree with its changes.
    Discard,
    Inward,
    Other,
}

impl Kind {
    pub fn of(call: &Call) -> Self {
        use Host::{Codex, Copilot, Gemini};
        let is = |member: &str, value: &str| call.input.get(member).is_some_and(|given| given == value);
        match (call.host, call.tool.as_str()) {
            _ if call.server.is_some() => Self::Other,
            (_, "Monitor") if !call.input.contains_key("command") && call.input.contains_key("ws") => Self::Socket,
            (_, tool) if HostCallPayload::SHELL_TOOLS.contains(&tool) => Self::Shell,
            (_, "apply_patch") => Self::Patch,
            (Copilot, "Edit" | "str_replace_editor") if is("command", "view") => Self::File(Access::Read),
            (_, "Write" | "Edit" | "MultiEdit" | "NotebookEdit")
            | (Gemini, "write_file" | "replace")
            | (Copilot, "create" | "edit" | "str_replace_editor") => Self::File(Access::Write),
            (_, "Read" | "view_image") | (Gemini, "read_file") | (Copilot, "view") => Self::File(Access::Read),
            (_, "Grep")
            | (Gemini, "grep_search" | "search_file_content" | "read_many_files")
            | (Copilot, "grep" | "rg") => Self::Search,
            (_, "WebFetch" | "WebSearch" | "web_search")
            | (Gemini | Copilot, "web_fetch")
            | (Gemini, "google_web_search") => Self::Web,
            (_, "ReadMcpResourceTool") | (Codex | Gemini, "read_mcp_resource") => Self::Resource,
            (_, "ExitWorktree") if call.input.get("discard_changes").is_some_and(|it| it != false) => Self::Discard,
            (_, "ExitWorktree") => Self::Inward,
            (host, tool) if is_inward(host, tool) => Self::Inward,
            _ => Self::Other,
        }
    }

    /// The members of its input, one of which says what it acts on.
    pub fn members(self) -> &'static [&'static str] {
        match self {
            Self::Shell | Self::Patch => &["command"],
            Self::File(_) => &["file_path", "notebook_path", "path"],
            _ => &[],
        }
    }
}

fn is_inward(host: Host, tool: &str) -> bool {
    let is_for_agents =
        |namespace: &&str| tool.strip_prefix(namespace).is_some_and(|name| listed(CODEX_AGENT_TOOLS, name));
    listed(CLAUDE_INWARD, tool)
        || match host {
            Host::ClaudeCode | Host::Codex => listed(CODEX_INWARD, tool) || CODEX_NAMESPACES.iter().any(is_for_agents),
            Host::Gemini => listed(GEMINI_INWARD, tool),
            Host::Copilot => listed(COPILOT_INWARD, tool),
        }
}
