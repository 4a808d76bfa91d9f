//! `approval vault`.

use approval_core::{Code, Refusal, Secret, json};
use approval_workspace::CHECKPOINT_KEY;
use clap::Subcommand;

use crate::{
    context::{Context, unlock, unlock_or_create},
    input, prompt,
    reply::{Answer, Reply},
};

pub const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Subcommand)]
pub enum VaultVerb {
    /// Store a value, read from stdin. Nothing ever prints it again
    Set {
        /// Such as smtp.password
        name: String,
    },
    /// List the names
    List,
    /// Delete a value
    Remove {
        /// Such as smtp.password
        name: String,
    },
    /// Change the passphrase. Without a terminal, the new one is read from stdin
    Rekey {
        /// Give the new key to no running server, as when the old passphrase has leaked
        #[arg(long)]
        lock_out: bool,
    },
}

impl VaultVerb {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let workspace = context.workspace()?;
        match self {
            Self::Set { name } => {
                check_name(&name)?;
                let value = read_value(&format!("Value of {name}:"))?;
                unlock_or_create(&workspace)?.vault.update(|entries| entries.set(&name, value.expose()))?;
                Ok(Reply::new(format!("Stored {name}."), json!({"name": name})))
            }
            Self::List => {
                let list =
                    |entries: &approval_vault::Entries| entries.iter().map(|(name, _)| name.to_owned()).collect();
                let names: Vec<String> =
                    if workspace.paths.vault.exists() { unlock(&workspace)?.vault.read(list)? } else { Vec::new() };
                let text = if names.is_empty() { "Nothing is stored.".into() } else { names.join("\n") };
                Ok(Reply::new(text, json!({"names": names})))
            }
            Self::Remove { name } => {
                check_name(&name)?;
                if !unlock(&workspace)?.vault.update(|entries| Ok(entries.remove(&name)))? {
                    return Err(Refusal::new(
                        Code::CredentialUnavailable,
                        format!("{name} is not stored; see `approval vault list`"),
                    ));
                }
                Ok(Reply::new(format!("Removed {name}."), json!({"name": name})))
            }
            Self::Rekey { lock_out } => {
                let vault = unlock(&workspace)?.vault;
                let new = if prompt::on_terminal() { prompt::new_passphrase()? } else { read_value("")? };
                let servers = vault.rekey(&new, !lock_out)?;
                let text = match lock_out {
                    true => {
                        "The passphrase is changed, and any running server is locked out. Restart it with the new one."
                            .into()
                    }
                    false => format!(
                        "The passphrase is changed. Running servers that were given the new key: {servers}.\n\
                         `approval serve` needs the new passphrase at its next start."
                    ),
                };
                Ok(Reply::new(text, json!({"servers": servers})))
            }
        }
    }
}

fn check_name(name: &str) -> Result<(), Refusal> {
    approval_vault::check_name(name).map_err(|error| Refusal::new(Code::Usage, error.to_string()))?;
    if name.starts_with("approval.") && name != CHECKPOINT_KEY {
        return Err(Refusal::new(
            Code::Usage,
            "names under approval. are the gate's own; `protect` and `agent` change them",
        ));
    }
    Ok(())
}

/// The line end that `echo` or an editor adds is not part of the value.
fn read_value(question: &str) -> Result<Secret, Refusal> {
    let typed = match prompt::on_terminal() {
        true => prompt::secret(question)?,
        false => Secret::new(input::text("-".as_ref(), MAX_VALUE_BYTES)?),
    };
    match typed.expose().trim_end_matches(['\r', '\n']) {
        "" => Err(Refusal::new(Code::Usage, "the value is empty; give it on stdin")),
        value => Ok(Secret::new(value)),
    }
}
