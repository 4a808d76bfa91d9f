//! The hook that a coding agent's host calls before each use of a tool.

use std::{
    fs,
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    sync::Arc,
    time::Duration,
};

use approval_core::{Code, Refusal, Value, json, log::format_duration, policy::Policy, shell_word};
use approval_hook::{Call, Findings, GRACE, Host, LastResort, Reply as Verdict, Route, Surroundings};
use approval_workspace::{Paths, io_refusal, replace_file};
use clap::{Args, Parser, Subcommand};

use crate::{
    args::{Global, wait_time},
    context::{Context, Credentials},
    process,
    reply::{Answer, Reply, say},
};

#[derive(Subcommand)]
pub enum Hook {
    /// Add the hook to a coding agent's settings, and try it
    Install(Install),
    /// Say what the hook makes of a shell command, without running it
    Classify(Classify),
    /// Answer the event that Claude Code writes to stdin
    ClaudeCode(Patience),
    /// Answer the event that Codex writes to stdin
    Codex(Patience),
}

#[derive(Args)]
pub struct Patience {
    /// How long the hook waits for a human before it denies the call
    #[arg(long, value_name = "DURATION", value_parser = wait_time, default_value = "45s")]
    timeout: Duration,
}

#[derive(Args)]
pub struct Classify {
    /// A whole command line in quotes, or one command's words
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

#[derive(Args)]
pub struct Install {
    /// The coding agent
    #[arg(value_parser = Host::ALL.map(Host::name), default_value = "claude-code")]
    host: String,
    /// How long the hook waits for a human before it denies the call
    #[arg(long, value_name = "DURATION", value_parser = wait_time, default_value = "5m")]
    timeout: Duration,
    /// The settings file [default: .claude/settings.json or .codex/hooks.json]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

/// `approval hook HOST` by itself. It runs before every tool, so it skips building the other verbs' arguments.
#[derive(Parser)]
#[command(name = "approval hook", about = None, long_about = None)]
struct Shortcut {
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    global: Global,
}

/// Answers the host if that is what the command line asks. Help and mistakes are left to the full parser.
pub fn shortcut() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1).peekable();
    words.next().filter(|verb| verb == "hook")?;
    let host = Host::named(words.peek()?.to_str()?)?;
    let Shortcut { patience, global } = Shortcut::try_parse_from(words).ok()?;
    Some(answer(host, patience.timeout, global).into())
}

impl Hook {
    pub fn run(self, context: &Context) -> Answer {
        let answered =
            |host, Patience { timeout }| Reply::printed().status(answer(host, timeout, context.global.clone()));
        match self {
            Self::Install(verb) => verb.run(context),
            Self::Classify(verb) => verb.run(context),
            Self::ClaudeCode(patience) => Ok(answered(Host::ClaudeCode, patience)),
            Self::Codex(patience) => Ok(answered(Host::Codex, patience)),
        }
    }
}

/// Whatever goes wrong is a denial. Returns the exit status.
fn answer(host: Host, timeout: Duration, global: Global) -> u8 {
    let last_resort = LastResort::arm(host, timeout.saturating_add(GRACE));
    let verdict = match panic::catch_unwind(AssertUnwindSafe(|| decide(host, timeout, global))) {
        Ok(Ok(verdict)) => verdict,
        Ok(Err(refusal)) => Verdict::Deny(format!("approval: {} [{}]", refusal.message, refusal.code.as_str())),
        Err(_) => Verdict::Deny("approval: the hook failed before it had a verdict, which is a bug".into()),
    };
    let print = |line: String| io::stdout().write_all(line.as_bytes()).is_ok();
    if last_resort.disarm() && host.line(&verdict).is_none_or(print) {
        return 0;
    }
    say("approval: the hook could not give its verdict");
    LastResort::BLOCK
}

fn decide(host: Host, timeout: Duration, global: Global) -> Result<Verdict, Refusal> {
    let malformed = |why| Refusal::new(Code::Usage, format!("the event on stdin is refused: {why}"));
    let call = Call::read(io::stdin().lock()).map_err(malformed)?;
    let mut context = Context::new(global)?;
    if context.server_url().is_none() && context.paths().require_workspace().is_err() && context.global.dir.is_none() {
        context.cwd = call.cwd.clone().into();
    }
    let identity = format!("agent:{}", host.name());
    let (root, policy) = (root(&context)?, attested_policy(&context, &identity)?);
    let findings = classify(&call, &root, &policy);
    match approval_hook::route(&findings, &policy) {
        Route::Pass => Ok(Verdict::NoOpinion),
        Route::Deny(class) => Ok(approval_hook::denial(&class, &findings)),
        Route::Gate(actions) => {
            let gateway = context.gateway(&identity, Credentials::Never)?;
            process::block_on(approval_hook::ask(&*gateway, host, &call, &findings, &actions, timeout))
        }
    }
}

/// A workspace is read directly, since a gateway would need a runtime and a thread.
fn attested_policy(context: &Context, identity: &str) -> Result<Arc<Policy>, Refusal> {
    if context.server_url().is_some() {
        return process::block_on(context.gateway(identity, Credentials::Never)?.policy());
    }
    let standing = context.workspace()?.gate.standing()?;
    standing.unattested.map_or(standing.policy, Err)
}

fn root(context: &Context) -> Result<PathBuf, Refusal> {
    let Global { log, policy, vault, .. } = &context.global;
    if log.is_some() || policy.is_some() || vault.is_some() {
        let message =
            "the hook guards the gate's files only in their usual places; use --dir, not --log, --policy or --vault";
        return Err(Refusal::new(Code::Usage, message));
    }
    Ok(Paths::find(&context.cwd, &context.overrides()).root)
}

fn classify(call: &Call, root: &Path, policy: &Policy) -> Findings {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    approval_hook::classify(call, Surroundings { root, home: home.as_deref(), policy })
}

impl Classify {
    fn run(self, context: &Context) -> Answer {
        let command = match &self.command[..] {
            [line] => line.clone(),
            words => words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
        };
        let (policy, unattested) = if context.server_url().is_some() {
            (attested_policy(context, "agent:cli")?, None)
        } else {
            let standing = context.workspace()?.gate.standing()?;
            (standing.policy?, standing.unattested)
        };
        let findings = classify(&Call::shell(&command, &context.cwd), &root(context)?, &policy);
        let (verdict, class) = match approval_hook::route(&findings, &policy) {
            Route::Pass => ("pass", None),
            Route::Deny(class) => ("deny", Some(class)),
            Route::Gate(actions) => {
                let asks = actions.iter().any(|action| action.asks);
                (if asks { "ask" } else { "log" }, actions.first().map(|action| action.class.to_string()))
            }
        };
        let mut text = class.as_ref().map_or(verdict.into(), |class| format!("{verdict}: {class}"));
        text.extend(findings.classes.iter().map(|(class, reasons)| format!("\n  {class}: {}", reasons.join("; "))));
        let is_ruled = |class: &&String| class.parse().is_ok_and(|class| policy.has_rules_for(&class));
        text.extend(findings.classes.keys().filter(is_ruled).map(|class| {
            format!(
                "\nThis is by class alone. The rules for {class} are applied when the call is made, and can change it."
            )
        }));
        text.extend(
            unattested.iter().map(|refusal| format!("\nFor now the hook denies everything: {}", refusal.message)),
        );
        let result =
            json!({"verdict": verdict, "class": class, "classes": findings.classes, "attested": unattested.is_none()});
        Ok(Reply::new(text, result))
    }
}

impl Install {
    fn run(self, context: &Context) -> Answer {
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
        let next = match host {
            Host::ClaudeCode => "Restart Claude Code to load it.",
            Host::Codex => "Start Codex and trust the hook in /hooks; until then Codex skips it.",
        };
        let text = format!(
            "The hook is in {}, and passed its test. {next}\nDecide its requests with `approval inbox`.",
            path.display()
        );
        Ok(Reply::new(
            text,
            json!({"settings": path.to_string_lossy(), "command": command, "changed": after != before}),
        ))
    }

    /// The workspace is named because the host's folder follows the agent's `cd`. A program that is gone, or is
    /// killed, must still block the call.
    fn command(&self, host: Host, root: &Path, context: &Context) -> Result<String, Refusal> {
        let program = std::env::current_exe().map_err(io_refusal("find", Path::new("this program")))?;
        let [program, root] = [&program, root].map(|path| shell_word(&path.to_string_lossy()).into_owned());
        let timeout = if self.timeout.is_zero() { "0s".into() } else { format_duration(self.timeout) };
        let actor = context.global.actor.as_ref().map(|actor| format!(" --as {}", shell_word(&actor.to_string())));
        let actor = actor.filter(|flag| flag.contains("agent:")).unwrap_or_default();
        Ok(format!("{program} hook {} --dir {root} --timeout {timeout}{actor} || exit 2", host.name()))
    }
}

/// Runs the command as a host would, on a call that is always denied and that files nothing.
fn try_out(command: &str, root: &Path) -> Result<(), String> {
    let input = json!({"file_path": root.join(".approval/log/events.jsonl").to_string_lossy()});
    let event = json!({"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": input, "cwd": root.to_string_lossy()});
    let run = || {
        let mut shell = Command::new("/bin/sh");
        let mut child = shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().map(|mut stdin| stdin.write_all(event.to_string().as_bytes())).transpose()?;
        child.wait_with_output()
    };
    let output = run().map_err(|error: io::Error| error.to_string())?;
    let reply = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default();
    match reply["hookSpecificOutput"]["permissionDecisionReason"].as_str() {
        Some(reason) if reason.contains("log.mutate") => Ok(()),
        other => Err(other.unwrap_or("it did not deny a write to the log").into()),
    }
}
