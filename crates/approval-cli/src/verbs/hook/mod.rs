//! The hook that a coding agent's host calls before each use of a tool.

mod install;

use std::{
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use approval_core::{Code, Refusal, json, policy::Policy, shell_word};
use approval_hook::{Call, Findings, GRACE, Host, LastResort, Reply as Verdict, Route, Surroundings};
use approval_workspace::Paths;
use clap::{Args, Subcommand};

pub use self::install::BLOCK;
use self::install::Install;
use crate::{
    args::{Global, wait_time},
    context::{Context, Credentials},
    process,
    reply::{Answer, Reply, say},
};

const DEFAULT_WAIT: &str = "45s";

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
    /// Answer the event that Gemini CLI writes to stdin
    Gemini(Patience),
    /// Answer the event that Copilot CLI writes to stdin
    Copilot(Patience),
}

#[derive(Args)]
pub struct Patience {
    /// How long the hook waits for a human before it denies the call
    #[arg(long, value_name = "DURATION", value_parser = wait_time, default_value = DEFAULT_WAIT)]
    timeout: Duration,
}

#[derive(Args)]
pub struct Classify {
    /// A whole command line in quotes, or one command's words
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

/// Answers the host if the command line is one that `hook install` writes. That runs before every tool, and building
/// a parser is a noticeable part of its cost. Anything else is left to the parser.
pub fn shortcut() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1).map(|word| word.into_string().ok());
    words.next()?.filter(|verb| verb == "hook")?;
    let (host, mut global, mut timeout) = (Host::named(&words.next()??)?, Global::default(), None);
    while let Some(flag) = words.next() {
        let value = words.next()?.filter(|value| !value.is_empty() && !value.starts_with('-'))?;
        match &*flag? {
            "--dir" if global.dir.is_none() => global.dir = Some(value.into()),
            "--timeout" if timeout.is_none() => timeout = Some(wait_time(&value).ok()?),
            _ => return None,
        }
    }
    Some(answer(host, timeout.or_else(|| wait_time(DEFAULT_WAIT).ok())?, global).into())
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
            Self::Gemini(patience) => Ok(answered(Host::Gemini, patience)),
            Self::Copilot(patience) => Ok(answered(Host::Copilot, patience)),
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
    let call = Call::read(host, io::stdin().lock()).map_err(malformed)?;
    let mut context = Context::new(global)?;
    if context.global.dir.is_none() && context.server_url().is_none() && context.paths().require_workspace().is_err() {
        context.cwd = call.cwd.clone().into();
    }
    let (identity, root) = (format!("agent:{}", call.host.name()), root(&context)?);
    // Copilot has run its own entry first, and a second verdict would ask twice.
    if call.host != host && process::variable("COPILOT_CLI").is_some() && call.host.installed(&root).is_some() {
        return Ok(Verdict::NoOpinion);
    }
    let policy = attested_policy(&context, &identity)?;
    let findings = classify(&call, &root, &policy);
    match approval_hook::route(&findings, &policy) {
        Route::Pass => Ok(Verdict::NoOpinion),
        Route::Deny(class) => Ok(approval_hook::denial(&class, &findings)),
        Route::Gate(actions) => {
            let gateway = context.gateway(&identity, Credentials::Never)?;
            process::block_on(approval_hook::ask(&*gateway, &call, &findings, &actions, timeout))
        }
    }
}

/// A workspace is read directly, since a gateway would need a runtime and a thread.
fn attested_policy(context: &Context, identity: &str) -> Result<Arc<Policy>, Refusal> {
    if context.server_url().is_some() {
        return process::block_on(context.gateway(identity, Credentials::Never)?.policy());
    }
    context.workspace()?.gate.standing()?.in_force()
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
    let variable = |name: &str| std::env::var(name).ok();
    approval_hook::classify(call, Surroundings { root, home: home.as_deref(), policy, variable })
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
            (standing.clone().in_force().or(standing.policy)?, standing.unattested)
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
