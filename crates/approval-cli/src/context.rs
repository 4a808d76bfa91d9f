//! Where a verb runs and who runs it.

use std::{path::PathBuf, sync::Arc};

use approval_channels::card::{Card, Viewer};
use approval_core::{ActionKey, Actor, ActorKind, Code, Gate, OwnerGesture, Refusal, Secret};
use approval_server::Client;
use approval_workspace::{Gateway, LocalGateway, Overrides, Paths, Unlocked, Workspace};

use crate::{args::Global, process, prompt, reply::say};

const HUMAN_VARIABLE: &str = "APPROVAL_HUMAN";
const AGENT_VARIABLE: &str = "APPROVAL_AGENT";
const PASSPHRASE_TRIES: usize = 3;

pub struct Context {
    pub global: Global,
    pub cwd: PathBuf,
}

/// A human who may decide: present, and in a protected workspace holding the passphrase.
pub struct Owner {
    pub gesture: OwnerGesture,
    pub gate: Gate,
    /// The vault, if it had to be opened.
    pub unlocked: Option<Unlocked>,
}

impl Owner {
    pub fn card(&self, workspace: &Workspace, key: &ActionKey) -> Result<Card, Refusal> {
        Card::read(&self.gate, &workspace.adapters, key, Viewer::Terminal(self.gesture.human()))
    }
}

/// Whether a local gateway may open the vault and execute, if the passphrase is in the environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credentials {
    IfAtHand,
    Never,
}

impl Context {
    pub fn new(global: Global) -> Result<Self, Refusal> {
        let lost = |error| Refusal::new(Code::Io, format!("cannot tell the current folder: {error}"));
        Ok(Self { global, cwd: std::env::current_dir().map_err(lost)? })
    }

    pub fn overrides(&self) -> Overrides {
        let Global { dir, log, policy, vault, .. } = self.global.clone();
        Overrides { dir, log, policy, vault }
    }

    pub fn paths(&self) -> Paths {
        Paths::find(&self.cwd, &self.overrides())
    }

    pub fn workspace(&self) -> Result<Workspace, Refusal> {
        let workspace = self.workspace_to_attest()?;
        // A mistyped --log must not read as a log in which nothing has happened.
        if !workspace.paths.has_own_log() && !workspace.paths.log.exists() {
            let log = workspace.paths.log.display();
            let message =
                format!("there is no log {log}; correct --log, or start one there with `approval policy attest`");
            return Err(Refusal::new(Code::NoWorkspace, message));
        }
        Ok(workspace)
    }

    /// The workspace, even if the log that `--log` names has yet to be started.
    pub fn workspace_to_attest(&self) -> Result<Workspace, Refusal> {
        Workspace::open(self.paths(), process::host()?).map_err(|mut refusal| {
            if refusal.code == Code::NoWorkspace && self.server_url().is_some() {
                refusal.message =
                    "APPROVAL_URL is set, but this verb needs the workspace; run it on the server's machine, \
                                   or ask after your own action with `approval wait KEY --timeout 0`"
                        .into();
            }
            refusal
        })
    }

    /// The server that an agent's verbs go to, if there is one.
    pub fn server_url(&self) -> Option<String> {
        process::variable("APPROVAL_URL").map(|url| url.expose().into())
    }

    /// The workspace for an agent's verb that a server does not offer.
    pub fn agents_workspace(&self) -> Result<Workspace, Refusal> {
        if self.server_url().is_some() {
            let message =
                "APPROVAL_URL is set, and a server has no such verb; use `approval do` or `approval run --class`";
            return Err(Refusal::new(Code::Usage, message));
        }
        self.workspace()
    }

    /// The agent's way to the gate. `unnamed` is its identity in a workspace if it gives none, such as `agent:cli`.
    pub fn gateway(&self, unnamed: &str, credentials: Credentials) -> Result<Arc<dyn Gateway>, Refusal> {
        if let Some(url) = self.server_url() {
            return Ok(Arc::new(client(&url)?));
        }
        let workspace = self.workspace()?;
        let actor = self.agent_or(unnamed)?;
        let passphrase = if credentials == Credentials::IfAtHand { workspace.passphrase()? } else { None };
        passphrase.as_ref().inspect(|_| process::keep_secrets_private());
        Ok(Arc::new(LocalGateway::local(actor, &workspace, passphrase)))
    }

    /// Who runs one of the convention's agent verbs.
    pub fn agent(&self) -> Result<Actor, Refusal> {
        let unnamed =
            || Refusal::new(Code::Usage, format!("say who acts with --as agent:NAME, or set {AGENT_VARIABLE}"));
        self.named(AGENT_VARIABLE)?.map_or_else(|| self.named_human()?.ok_or_else(unnamed), Ok)
    }

    pub fn agent_or(&self, unnamed: &str) -> Result<Actor, Refusal> {
        self.named(AGENT_VARIABLE)?.map_or_else(|| parse_actor(unnamed, "the default identity"), Ok)
    }

    pub fn named_human(&self) -> Result<Option<Actor>, Refusal> {
        self.named(HUMAN_VARIABLE)
    }

    fn named(&self, variable: &str) -> Result<Option<Actor>, Refusal> {
        let from_variable = || process::variable(variable).map(|name| parse_actor(name.expose(), variable));
        self.global.actor.clone().map(Ok).or_else(from_variable).transpose()
    }

    /// The human at this command line. On a terminal, a policy with one approver names them.
    pub fn gesture(&self, workspace: &Workspace) -> Result<OwnerGesture, Refusal> {
        let human = match self.named_human()? {
            Some(named) => named,
            None if prompt::can_ask_secret() => {
                match workspace.verified_policy()?.as_deref().map(|policy| policy.approvers()) {
                    Some([only]) => parse_actor(&format!("human:{}", only.id), "the policy")?,
                    _ if prompt::on_terminal() => ask_name()?,
                    _ => return Err(unnamed_human()),
                }
            }
            None => return Err(unnamed_human()),
        };
        OwnerGesture::assert_the_owner_is_present(human, "cli")
    }

    /// For a human-only verb that records no name.
    pub fn refuse_agents(&self) -> Result<(), Refusal> {
        let other = self.global.actor.clone().filter(|actor| actor.kind() != ActorKind::Human);
        other.map_or(Ok(()), |actor| OwnerGesture::assert_the_owner_is_present(actor, "cli").map(drop))
    }

    pub fn owner(&self, workspace: &Workspace) -> Result<Owner, Refusal> {
        let gesture = self.gesture(workspace)?;
        let unlocked = workspace.public_key()?.map(|_| unlock(workspace)).transpose()?;
        let gate = unlocked.as_ref().map_or(&workspace.gate, |unlocked| &unlocked.gate).clone();
        let agents = unlocked.as_ref().map(|unlocked| approval_server::agents::list(&unlocked.vault)).transpose()?;
        Ok(Owner { gesture, gate: gate.with_known_agents(agents.unwrap_or_default()), unlocked })
    }
}

fn client(url: &str) -> Result<Client, Refusal> {
    let keyless =
        "APPROVAL_URL is set and APPROVAL_AGENT_KEY is not; a human makes a key with `approval agent add NAME`";
    let key = process::variable("APPROVAL_AGENT_KEY").ok_or_else(|| Refusal::new(Code::Usage, keyless))?;
    Client::new(url, &key, process::variable("APPROVAL_ALLOW_HTTP").is_some_and(|allowed| allowed.expose() == "1"))
}

/// Opens the vault with the passphrase from the environment, or else from the terminal.
pub fn unlock(workspace: &Workspace) -> Result<Unlocked, Refusal> {
    with_passphrase(workspace, |passphrase| workspace.unlock(passphrase))
}

pub fn with_passphrase<T>(workspace: &Workspace, open: impl Fn(&Secret) -> Result<T, Refusal>) -> Result<T, Refusal> {
    process::keep_secrets_private();
    if !workspace.paths.vault.exists() {
        let advice = if workspace.public_key()?.is_some() {
            "put it back, or run `approval protect`"
        } else {
            "a human makes one with `approval setup adapter NAME`"
        };
        return Err(Refusal::new(
            Code::PassphraseRequired,
            format!("there is no vault at {}; {advice}", workspace.paths.vault.display()),
        ));
    }
    if let Some(passphrase) = workspace.passphrase()? {
        return open(&passphrase);
    }
    require_secret_prompt(workspace)?;
    for _ in 1..PASSPHRASE_TRIES {
        match open(&prompt::secret("Vault passphrase:")?) {
            Err(refusal) if refusal.code == Code::PassphraseWrong => say("  That does not open the vault."),
            opened => return opened,
        }
    }
    open(&prompt::secret("Vault passphrase:")?)
}

/// The passphrase for a vault that is about to be made, which is always said aloud.
pub fn first_passphrase(workspace: &Workspace) -> Result<Secret, Refusal> {
    process::keep_secrets_private();
    let path = workspace.paths.vault.display();
    if workspace.paths.vault.parent().is_some_and(|folder| !folder.is_dir()) {
        return Err(Refusal::new(
            Code::Io,
            format!("there is no folder for the vault {path}; make it, or correct --vault"),
        ));
    }
    if let Some(passphrase) = workspace.passphrase()? {
        say(&format!("Creating the vault {path} with the passphrase in ${}.", workspace.passphrase_variable()?));
        return Ok(passphrase);
    }
    require_secret_prompt(workspace)?;
    say(&format!("Creating the vault {path}. Keep its passphrase from your agents; it cannot be recovered."));
    prompt::new_passphrase()
}

pub fn unlock_or_create(workspace: &Workspace) -> Result<Unlocked, Refusal> {
    if workspace.paths.vault.exists() || workspace.public_key()?.is_some() {
        return unlock(workspace);
    }
    workspace.create_vault(&first_passphrase(workspace)?)
}

fn require_secret_prompt(workspace: &Workspace) -> Result<(), Refusal> {
    if prompt::can_ask_secret() {
        return Ok(());
    }
    let message =
        format!("this needs the vault's passphrase; run it on a terminal, or set {}", workspace.passphrase_variable()?);
    Err(Refusal::new(Code::PassphraseRequired, message))
}

/// A name that can also stand in a policy's list of approvers.
pub fn ask_name() -> Result<Actor, Refusal> {
    let login = process::variable("USER");
    prompt::until("Your name, as the log will show it", login.as_ref().map(Secret::expose), human_named)
}

/// Also takes a mail address, whose first part is then the name.
pub fn ask_name_or_address() -> Result<(Actor, Option<String>), Refusal> {
    let (login, question) =
        (process::variable("USER"), "Your name for the log, or your mail address to set up mail too");
    prompt::until(question, login.as_ref().map(Secret::expose), |typed| match typed.split_once('@') {
        None => Ok((human_named(typed)?, None)),
        Some((_, domain)) if !domain.contains('.') || typed.contains([' ', '<', ',']) => {
            Err("Type a name, or one bare address such as ada@example.org.".into())
        }
        Some((local, _)) => {
            let name = local.split('+').next().unwrap_or(local).replace('.', " ").replace('\'', "");
            Ok((human_named(&name)?, Some(typed.into())))
        }
    })
}

fn human_named(typed: &str) -> Result<Actor, String> {
    let id = typed.to_lowercase().split_whitespace().collect::<Vec<_>>().join("-");
    let plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    format!("human:{id}").parse().ok().filter(|_| plain).ok_or("Use the letters a to z, digits, - and _.".into())
}

fn unnamed_human() -> Refusal {
    Refusal::new(Code::Usage, format!("say who you are with --as human:NAME, or set {HUMAN_VARIABLE}"))
}

fn parse_actor(text: &str, source: &str) -> Result<Actor, Refusal> {
    text.parse().map_err(|error| Refusal::new(Code::Usage, format!("{source}: {error}")))
}
