//! `approval hook install`.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use approval_core::{Code, Refusal, json, log::format_duration, shell_word};
use approval_hook::Host;
use approval_workspace::{git, io_refusal, replace_file};
use clap::Args;

use super::{attested_policy, root};
use crate::{
    args::wait_time,
    context::Context,
    reply::{Answer, Reply},
};

/// In a shell of its own, since a host may run the hook in one with another syntax.
pub const BLOCK: &str = "/bin/sh -c 'echo \"approval: the hook failed, so the call is blocked\" >&2; exit 2'";

#[derive(Args)]
pub struct Install {
    /// The coding agent
    #[arg(value_parser = Host::ALL.map(Host::name), default_value = "claude-code")]
    host: String,
    /// How long the hook waits for a human before it denies the call
    #[arg(long, value_name = "DURATION", value_parser = wait_time, default_value = "5m")]
    timeout: Duration,
    /// The settings file [default: the host's file in the workspace]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Install {
    pub fn run(self, context: &Context) -> Answer {
        let host = Host::named(&self.host).unwrap_or(Host::ClaudeCode);
        let root = root(context)?;
        attested_policy(context, "agent:cli")?;
        let named =
            self.settings.as_ref().map_or_else(|| root.join(host.settings_file()), |file| context.cwd.join(file));
        let path = named.canonicalize().unwrap_or(named);
        let before = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(io_refusal("read", &path))?,
        };
        let command = self.command(host, &root, context)?;
        let unusable = |why| Refusal::new(Code::Usage, format!("{} is unchanged: {why}", path.display()));
        let after = host.with_hook(&before, &command, self.timeout).map_err(unusable)?;
        try_out(&command, &root).map_err(|why| unusable(format!("the hook failed its test: {why}")))?;
        if after != before {
            let permissions = fs::metadata(&path).map(|file| file.permissions());
            replace_file(&path, after.as_bytes())?;
            permissions.map_or(Ok(()), |old| fs::set_permissions(&path, old)).map_err(io_refusal("write", &path))?;
        }
        let ignored = match (before.is_empty() && path.starts_with(&root)).then(|| git::exclude(&path)).flatten() {
            Some(()) => "\nIt holds this machine's paths, so .git/info/exclude now keeps it out of git.",
            None => "",
        };
        let next = match host {
            Host::ClaudeCode => "Restart Claude Code to load it.",
            Host::Codex => "Start Codex and trust the hook in /hooks; until then Codex skips it.",
            Host::Gemini => {
                "Start Gemini at the top of the workspace, and trust the folder; otherwise Gemini skips it."
            }
            Host::Copilot => "Start Copilot and trust the workspace's folder; until then Copilot skips it.",
        };
        let text = format!(
            "The hook is in {}, and passed its test. {next}{ignored}\nDecide its requests with `approval inbox`.",
            path.display()
        );
        Ok(Reply::new(
            text,
            json!({"settings": path.to_string_lossy(), "command": command, "changed": after != before}),
        ))
    }

    /// The workspace is named because the host's folder follows the agent's `cd`. A program that is gone, or is
    /// killed, must still block the call, and Codex and Gemini block only with a reason.
    fn command(&self, host: Host, root: &Path, context: &Context) -> Result<String, Refusal> {
        let program = std::env::current_exe().map_err(io_refusal("find", Path::new("this program")))?;
        let [program, root] = [&program, root].map(|path| shell_word(&path.to_string_lossy()).into_owned());
        let timeout = if self.timeout.is_zero() { "0s".into() } else { format_duration(self.timeout) };
        let actor = context.global.actor.as_ref().map(|actor| format!(" --as {}", shell_word(&actor.to_string())));
        let actor = actor.filter(|flag| flag.contains("agent:")).unwrap_or_default();
        Ok(format!("{program} hook {} --dir {root} --timeout {timeout}{actor} || {BLOCK}", host.name()))
    }
}

/// Runs the command as a host would, on a call that is always denied and that files nothing.
fn try_out(command: &str, root: &Path) -> Result<(), String> {
    let input = json!({"file_path": root.join(".approval/log/events.jsonl").to_string_lossy()});
    let event = json!({"tool_name": "Write", "tool_input": input, "cwd": root.to_string_lossy()});
    let run = || {
        let mut shell = Command::new("/bin/sh");
        let mut child = shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut stdin| stdin.write_all(event.to_string().as_bytes())).transpose()?;
        child.wait_with_output()
    };
    let output = run().map_err(|error: io::Error| error.to_string())?;
    match String::from_utf8_lossy(&output.stdout).trim() {
        reply if reply.contains("log.mutate") => Ok(()),
        "" => Err("it did not deny a write to the log".into()),
        reply => Err(reply.into()),
    }
}
