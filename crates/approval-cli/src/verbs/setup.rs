//! `approval setup adapter`: ask, probe without an effect, store.

use std::collections::BTreeMap;

use approval_core::{
    Adapter, Code, CredentialError, CredentialSource, CredentialSpec, Refusal, Secret, probe, visible,
};
use clap::Subcommand;

use super::{
    channel::{self, Channel},
    vault::MAX_VALUE_BYTES,
};
use crate::{
    context::{Context, unlock_or_create},
    input,
    process::block_on,
    prompt,
    reply::{Answer, Reply, say},
};

const CLEAR: &str = "-";

#[derive(Subcommand)]
pub enum Setup {
    /// Ask for an adapter's credentials, try them without sending anything, and store them
    Adapter {
        /// Such as email, agentmail, or a program that the policy pins
        name: String,
    },
    /// Pair a chat with this gate, and store what it needs
    Channel {
        /// The web inbox needs no set-up
        name: Channel,
    },
}

impl Setup {
    pub fn run(self, context: &Context) -> Answer {
        match self {
            Self::Adapter { name } => adapter(context, &name),
            Self::Channel { name: Channel::Telegram } => channel::telegram(context),
        }
    }
}

/// `None` clears a name.
#[derive(Default)]
struct Answers(BTreeMap<String, Option<Secret>>);

impl CredentialSource for Answers {
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        Ok(self.0.get(name).cloned().flatten())
    }
}

fn adapter(context: &Context, name: &str) -> Answer {
    context.refuse_agents()?;
    let workspace = context.workspace()?;
    let names: Vec<_> =
        workspace.adapters.held(&workspace.gate, name)?.credentials().into_iter().map(|spec| spec.name).collect();
    let scripted = format!(
        "a script stores {} with `approval vault set NAME`, then runs `approval doctor --probe`",
        names.join(", ")
    );
    prompt::require_terminal(context.global.json, &scripted)?;
    let unlocked = unlock_or_create(&workspace)?;
    // Asked for again, because only the vault's own key decides which program gets credentials.
    let adapter = workspace.adapters.held(&unlocked.gate, name)?;
    let mut answers = Answers::default();
    for spec in adapter.credentials() {
        let stored = unlocked.vault.read(|entries| entries.get(&spec.name).map(Secret::new))?;
        answers.0.insert(spec.name, stored);
    }
    ask_until_it_works(&*adapter, &mut answers)?;
    unlocked.vault.update(|entries| {
        answers.0.iter().try_for_each(|(name, value)| match value {
            Some(value) => entries.set(name, value.expose()),
            None => Ok(_ = entries.remove(name)),
        })
    })?;
    Ok(Reply::new(format!("Stored. An agent can now run `approval do {name} --payload FILE`."), ().into()))
}

fn ask_until_it_works(adapter: &dyn Adapter, answers: &mut Answers) -> Result<(), Refusal> {
    say(&format!("Enter keeps what is in brackets, and {CLEAR} clears an optional value."));
    loop {
        for spec in adapter.credentials() {
            let known = answers.0.entry(spec.name.clone()).or_default();
            *known = ask(&spec, known.as_ref())?;
        }
        match block_on(probe(adapter, &*answers)) {
            Ok(found) => {
                say(&visible(&found.unwrap_or("This adapter has no way to try them.".into())));
                return Ok(());
            }
            Err(refusal) => say(&format!("That did not work: {}", visible(&refusal.message))),
        }
        match prompt::line("[c]orrect the answers, [s]tore them anyway, [q]uit?")?.to_lowercase().as_str() {
            "s" | "store" => return Ok(()),
            "q" | "quit" => return Err(Refusal::new(Code::Declined, "nothing was stored")),
            _ => {}
        }
    }
}

fn ask(spec: &CredentialSpec, known: Option<&Secret>) -> Result<Option<Secret>, Refusal> {
    let is_file = spec.name.ends_with("_pem");
    let mut question = visible(&spec.description).into_owned();
    if is_file {
        question += " (the file's path)";
    } else if !spec.choices.is_empty() {
        question += &format!(" ({})", visible(&spec.choices.join(", ")));
    }
    let default = known.cloned().or(spec.suggestion.as_ref().map(Secret::new));
    let offer = match &default {
        Some(_) if spec.secret || is_file => " [as before]".into(),
        Some(value) => format!(" [{}]", visible(value.expose())),
        None => String::new(),
    };
    loop {
        let question = format!("{question}{offer}:");
        let typed =
            if spec.secret && !is_file { prompt::secret(&question)? } else { Secret::new(prompt::line(&question)?) };
        let problem = match typed.expose() {
            "" if default.is_some() || spec.optional => return Ok(default),
            CLEAR if spec.optional => return Ok(None),
            "" | CLEAR => "This one is needed.".into(),
            path if is_file => match input::text(path.as_ref(), MAX_VALUE_BYTES) {
                Ok(text) => return Ok(Some(Secret::new(text))),
                Err(refusal) => refusal.message,
            },
            answer if spec.choices.is_empty() || spec.choices.iter().any(|choice| choice == answer) => {
                return Ok(Some(typed));
            }
            _ => "Type one of the choices.".into(),
        };
        say(&format!("  {}", visible(&problem)));
    }
}
