//! `approval init`.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use approval_core::{Actor, OwnerGesture, OwnerKey, Refusal, json};
use approval_workspace::{Paths, Workspace, io_refusal};
use clap::{Args, ValueEnum};

use super::{protect::protect, setup::first_mail};
use crate::{
    context::{Context, ask_name, ask_name_or_address},
    process, prompt,
    reply::{Answer, Reply, say},
};

/// It ignores itself, so that no checkout takes it away. A tracked log would be rolled back by `git stash`.
const GITIGNORE: &str = "# All of this stays out of git. `approval backup` keeps a copy.\n*\n";

#[derive(Args)]
#[command(
    after_help = "On a terminal it also attests the policy and protects the workspace. It never replaces a file."
)]
pub struct Init {
    /// The policy to start from
    #[arg(long, value_enum, default_value = "assistant")]
    preset: Preset,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Preset {
    /// An agent that reads freely, and asks before it writes to anybody or spends
    Assistant,
    /// A coding agent behind `approval hook`
    Coding,
}

#[derive(Default)]
pub struct Scaffold {
    written: Vec<PathBuf>,
    existing: Vec<PathBuf>,
}

impl Init {
    pub fn run(self, context: &Context) -> Answer {
        let mut overrides = context.overrides();
        let folder = overrides.dir.get_or_insert_with(|| context.cwd.clone());
        fs::create_dir_all(&folder).map_err(io_refusal("create", folder))?;
        let paths = Paths::find(&context.cwd, &overrides);
        if prompt::on_terminal() && !context.global.json {
            return self.guided(context, paths);
        }
        let human = context.named_human()?.filter(|human| human.kind() == approval_core::ActorKind::Human);
        let Scaffold { written, existing } = scaffold(&paths, &self.preset.policy(human.as_ref(), None))?;
        let lines = |verb, paths: &[PathBuf]| {
            paths.iter().map(|path| format!("{verb} {}\n", path.display())).collect::<String>()
        };
        let next = "Next, a human reads the policy and runs `approval protect`, or `approval policy attest` for a cooperative workspace.";
        Ok(Reply::new(
            lines("Wrote", &written) + &lines("Kept", &existing) + next,
            json!({"written": written, "existing": existing}),
        ))
    }

    fn guided(self, context: &Context, paths: Paths) -> Answer {
        if paths.require_workspace().is_ok() && paths.policy.exists() && paths.vault.exists() {
            return Ok(Reply::new("This is a workspace already. `approval status` says where it stands.", ().into()));
        }
        let (human, address) = match (context.named_human()?, self.preset) {
            (Some(human), _) => (human, None),
            (None, Preset::Assistant) => ask_name_or_address()?,
            (None, Preset::Coding) => (ask_name()?, None),
        };
        let gesture = OwnerGesture::assert_the_owner_is_present(human, "cli")?;
        let checkpoint_key = OwnerKey::generate()?;
        let scaffold = scaffold(&paths, &self.preset.policy(Some(gesture.human()), Some(&checkpoint_key)))?;
        let whose = if scaffold.existing.iter().any(|path| paths.policy.ends_with(path)) { "your" } else { "a first" };
        say(&format!("\nThis is {whose} policy, {}. You can change it at any time.\n", paths.policy.display()));
        let workspace = Workspace::open(paths, process::host()?)?;
        let (_, unlocked) = protect(&workspace, &gesture, Some(checkpoint_key))
            .inspect_err(|_| say("Run `approval init` again when you are ready."))?;
        let mail = address.map(|address| {
            say(&format!("\nNow the server that sends mail for {}.", approval_core::visible(&address)));
            first_mail(&workspace, &unlocked, &address)
        });
        match &mail {
            Some(Ok(report)) => say(report),
            Some(Err(refusal)) => say(&format!("Mail is not set up: {}", approval_core::visible(&refusal.message))),
            None => {}
        }
        let next = match self.preset {
            Preset::Assistant if matches!(mail, Some(Ok(_))) => {
                "  approval inbox    decide what agents ask\n  approval serve    hold the vault, and print the inbox link"
            }
            Preset::Assistant => {
                "  approval setup adapter email    store and try your mail settings\n  approval serve                  hold the vault, and print the inbox link"
            }
            Preset::Coding => {
                "  approval hook install claude-code    or codex, gemini, copilot\n  approval inbox --watch               decide what it asks"
            }
        };
        Ok(Reply::new(format!("\nThe policy is in force, and only your passphrase approves. Next:\n{next}"), ().into()))
    }
}

impl Preset {
    pub fn policy(self, human: Option<&Actor>, checkpoint_key: Option<&OwnerKey>) -> String {
        let template = match self {
            Self::Assistant => include_str!("../../presets/assistant.md"),
            Self::Coding => include_str!("../../presets/coding.md"),
        };
        let audit =
            checkpoint_key.map_or(String::new(), |key| format!("audit:\n  checkpoint_keys: [\"{}\"]\n", key.public()));
        let with = |approvers: &str| template.replace("{{people}}", &format!("{approvers}{audit}"));
        let named =
            human.map(|human| with(&format!("approvers:\n  {}: {{ channels: [cli, web] }}\n", json!(human.id()))));
        // An identity may hold characters that an approver's id may not.
        named
            .filter(|policy| approval_core::policy::Policy::parse(policy.as_bytes()).is_ok())
            .unwrap_or_else(|| with(""))
    }
}

pub fn scaffold(paths: &Paths, policy: &str) -> Result<Scaffold, Refusal> {
    let mut scaffold = Scaffold::default();
    let log_folder = paths.log.parent().unwrap_or(&paths.data);
    let mut note = |path: &Path, existed: bool| {
        let list = if existed { &mut scaffold.existing } else { &mut scaffold.written };
        list.push(path.strip_prefix(&paths.root).unwrap_or(path).to_owned());
    };
    note(log_folder, log_folder.is_dir());
    fs::create_dir_all(log_folder).map_err(io_refusal("create", log_folder))?;
    // A log that was named may sit among files that are none of our business.
    let gitignore = paths.has_own_log().then(|| (paths.data.join(".gitignore"), GITIGNORE));
    // The policy comes last: a workspace that has one looks finished.
    for (path, text) in gitignore.into_iter().chain([(paths.policy.clone(), policy)]) {
        note(&path, !write_new(&path, text).map_err(io_refusal("write", &path))?);
    }
    Ok(scaffold)
}

/// Whole or not at all. False if there is such a file already.
fn write_new(path: &Path, text: &str) -> std::io::Result<bool> {
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(refused) => Err(refused.error),
        Ok(_) => fs::File::open(folder)?.sync_all().map(|()| true),
    }
}
