//! `approval adapter`: the convention's way to execute a declared action.

mod http;

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use approval_conformance::{run_program, run_program_strict};
use approval_core::{Attempt, CredentialError, CredentialSource, NotExecuted, Refusal, Secret, Token, json, visible};
use approval_workspace::{Registry, Unlocked};
use clap::{Args, Subcommand};

use crate::{
    context::{Context, unlock},
    input,
    process::block_on,
    reply::{Answer, Reply},
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Adapter {
    #[command(subcommand)]
    test: Option<Test>,
    #[command(flatten)]
    execute: Option<Execute>,
}

#[derive(Subcommand)]
enum Test {
    /// Run the conformance suite on a plug-in program, or on an `http` entry of the policy. Only a stand-in is called
    Test {
        /// The program, or the entry's name
        program: PathBuf,
        /// Its sample payload and made-up credentials [default: NAME.case.json beside a program]
        #[arg(long, value_name = "FILE")]
        case: Option<PathBuf>,
        /// Fail a check that cannot run or that warns, unless the case waives it by name
        #[arg(long)]
        strict: bool,
    },
}

impl Adapter {
    pub fn run(self, context: &Context) -> Answer {
        match (self.test, self.execute) {
            (Some(Test::Test { program, case, strict }), _) => {
                let run = if strict { run_program_strict } else { run_program };
                let report = match http::entry(context, &program)? {
                    Some(entry) => http::test(&entry, case.as_deref(), strict)?,
                    None => run(&context.cwd.join(program), case.as_deref())?,
                };
                Ok(Reply::new(report.to_string(), json!(report)).status((!report.ok).into()))
            }
            (None, Some(execute)) => execute.run(context),
            (None, None) => Err(Refusal::new(approval_core::Code::Usage, "name an adapter and an action's key")),
        }
    }
}

#[derive(Args)]
struct Execute {
    /// Such as email, agentmail, or one that the policy declares
    name: String,
    /// The action
    key: String,
    /// The token of its grant
    #[arg(long)]
    token: Option<String>,
    /// Its payload, or - for stdin [default: the stored one]
    #[arg(long, value_name = "FILE")]
    payload: Option<PathBuf>,
    /// How long a built-in adapter waits for each answer. Running out during the send leaves the outcome unknown
    #[arg(long, value_name = "MILLISECONDS")]
    timeout: Option<NonZeroU32>,
}

impl Execute {
    fn run(self, context: &Context) -> Answer {
        let payload = self.payload.as_deref().map(input::payload).transpose()?;
        let workspace = context.agents_workspace()?;
        let key = workspace.gate.resolve_key(&self.key)?;
        let attempt =
            Attempt::new(context.agent()?, key.clone()).with_token(self.token.map(Token::new)).with_payload(payload);
        let vault = unlock(&workspace).map_err(Unlocked::unavailable);
        let gate = vault.as_ref().map_or(&workspace.gate, |unlocked| &unlocked.gate);
        let adapter = match self.timeout {
            Some(limit) => Registry::impatient(&self.name, Duration::from_millis(limit.get().into()))?,
            None => workspace.adapters.held(gate, &self.name)?,
        };
        let result = match &vault {
            Ok(unlocked) => block_on(async { Ok(gate.execute(attempt, &*adapter, &*unlocked.vault).await) })?,
            // An outcome that nobody could sign would never count, even from an adapter that needs no credentials.
            Err(closed) if workspace.public_key()?.is_some() => {
                Err(NotExecuted::before_start(closed.clone(), &*adapter, &key))
            }
            // The gate still runs, since a missing grant matters more than a closed vault.
            Err(closed) => block_on(async { Ok(gate.execute(attempt, &*adapter, &Closed(closed)).await) })?,
        };
        Ok(match result {
            Ok(executed) => {
                let id = executed
                    .provider_ref
                    .as_ref()
                    .map_or(String::new(), |found| format!(" Provider's id: {}", visible(&found.id)));
                Reply::new(format!("Done: {key} is executed.{id}"), json!(executed))
            }
            Err(not) => Reply::from(not.refusal().clone()).with(json!(not)),
        })
    }
}

struct Closed<'a>(&'a Refusal);

impl CredentialSource for Closed<'_> {
    fn credential(&self, _name: &str) -> Result<Option<Secret>, CredentialError> {
        let why = self.0.message.clone();
        Err(match self.0.adapter_code.as_deref() {
            Some("credential-unavailable") => CredentialError::Unavailable(why),
            _ => CredentialError::Refused(why),
        })
    }
}
