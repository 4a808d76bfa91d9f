//! `approval doctor`.

mod checkout;

use std::os::unix::fs::PermissionsExt;

use approval_adapter_mcp::McpAdapter;
use approval_core::{
    Code, CredentialSource, Refusal, json,
    policy::{Declared, McpServer},
    probe, visible,
};
use approval_workspace::{Health, Offer, Unlocked, Workspace};
use clap::Args;
use serde::Serialize;

use super::verify::{self, Verify};
use crate::{
    context::{Context, unlock},
    process::block_on,
    reply::{Answer, Reply},
};

#[derive(Args)]
pub struct Doctor {
    /// Also open the vault and connect to each configured provider. Nothing is sent
    #[arg(long)]
    probe: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Pass,
    Skip,
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Check {
    check: String,
    status: Mark,
    detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, check: &str, status: Mark, detail: impl Into<String>) {
        self.0.push(Check { check: check.into(), status, detail: detail.into() });
    }

    fn reply(self) -> Reply {
        let line = |Check { check, status, detail }: &Check| {
            format!("{:<5} {check:<10} {}\n", json!(status).as_str().unwrap_or_default(), visible(detail))
        };
        let failed = self.0.iter().any(|check| check.status == Mark::Fail);
        Reply::new(self.0.iter().map(line).collect::<String>(), json!({"checks": self.0})).status(failed.into())
    }

    fn add_result(&mut self, check: &str, result: Result<String, Refusal>) {
        match result {
            Ok(detail) => self.add(check, Mark::Pass, detail),
            Err(refusal) => self.add(check, Mark::Fail, refusal.message),
        }
    }
}

impl Doctor {
    pub fn run(self, context: &Context) -> Answer {
        let mut checks = Checks::default();
        let workspace = match context.workspace() {
            Err(stopped) if stopped.code == Code::StoreUnreachable => {
                checks.add("store", Mark::Fail, stopped.message);
                return Ok(checks.reply());
            }
            opened => opened?,
        };
        if let Some(database) = &workspace.database {
            checks.add("store", Mark::Pass, format!("{database} answers"));
        }
        let verified = Verify::default().verify(context);
        checks.add_result(
            "log",
            verified.and_then(|verified| verified.problem().map_or(Ok(verify::text(&verified)), Err)),
        );
        check_files(&workspace, &mut checks);
        checkout::check(&workspace, &mut checks);
        // What is left reads the log, and would only fail for the same reason.
        if workspace.gate.standing().is_ok() {
            check_gate(workspace.health()?, &mut checks);
            let unlocked = self.check_vault(&workspace, &mut checks)?;
            self.check_adapters(&workspace, unlocked.as_ref(), &mut checks)?;
        }
        Ok(checks.reply())
    }

    fn check_vault(&self, workspace: &Workspace, checks: &mut Checks) -> Result<Option<Unlocked>, Refusal> {
        if !workspace.paths.vault.exists() && workspace.public_key()?.is_none() {
            checks.add("vault", Mark::Skip, "there is none yet; `approval setup adapter NAME` makes one");
        } else if workspace.paths.vault.exists() && !self.probe && workspace.passphrase()?.is_none() {
            checks.add(
                "vault",
                Mark::Skip,
                "it is there; `approval doctor --probe` opens it and tries the credentials",
            );
        } else {
            let unlocked = unlock(workspace);
            checks.add_result("vault", unlocked.clone().map(|_| "it opens".into()));
            return Ok(unlocked.ok());
        }
        Ok(None)
    }

    fn check_adapters(
        &self,
        workspace: &Workspace,
        unlocked: Option<&Unlocked>,
        checks: &mut Checks,
    ) -> Result<(), Refusal> {
        let gate = unlocked.map_or(&workspace.gate, |unlocked| &unlocked.gate);
        let policy = gate.standing()?.last_attested;
        for name in workspace.adapters.held_names(gate)? {
            match (workspace.adapters.held(gate, &name), unlocked) {
                (Err(refusal), _) => checks.add(&name, Mark::Fail, refusal.message),
                (Ok(_), None) => {}
                (Ok(adapter), Some(Unlocked { vault, .. })) => match Offer::new(&*adapter, Some(&**vault)).configured {
                    Some(true) if self.probe => {
                        let found = match policy.as_ref().and_then(|policy| policy.declaration(&name)) {
                            Some(Declared::Mcp(server)) => Some(probe_server(workspace, server, &**vault)),
                            _ => block_on(probe(&*adapter, &**vault)).transpose(),
                        };
                        match found {
                            Some(found) => checks.add_result(&name, found),
                            None => checks.add(&name, Mark::Skip, "it has no way to try its credentials"),
                        }
                    }
                    Some(true) => checks.add(&name, Mark::Pass, "its credentials are stored; --probe tries them"),
                    _ => {
                        checks.add(&name, Mark::Skip, format!("not set up; `approval setup adapter {name}` does that"))
                    }
                },
            }
        }
        Ok(())
    }
}

/// A name that the server lacks is no fault of the credentials, so the adapter's own probe passes it.
fn probe_server(workspace: &Workspace, server: &McpServer, vault: &dyn CredentialSource) -> Result<String, Refusal> {
    let listed = block_on(McpAdapter::new(server, &workspace.paths.root, None).probe_tools(vault))?;
    let missing = server.missing_from(&listed).join(", ");
    if missing.is_empty() {
        return Ok(format!("The server answers. Tools that it lists: {}.", listed.len()));
    }
    let advice = format!("`approval setup mcp {}` lists those that it has", server.name);
    Err(Refusal::new(Code::PolicyInvalid, format!("the policy names tools that the server lacks: {missing}; {advice}")))
}

fn check_gate(Health { needs, standing, .. }: Health, checks: &mut Checks) {
    let mut wrong = needs.into_iter().filter(|need| need.wrong).peekable();
    if wrong.peek().is_none() {
        checks.add("gate", Mark::Pass, "the policy is in force, and no execution is left open");
    }
    for need in wrong {
        // That is this command, whose other checks say whether the cause is still there.
        if need.command.starts_with("approval doctor") {
            let next = "once that is mended, `approval serve` tries again by itself, and `approval inbox` at once";
            checks.add("gate", Mark::Warn, format!("{}; {next}", need.message));
        } else {
            checks.add("gate", Mark::Fail, format!("{}: {}", need.message, need.command));
        }
    }
    match standing.public_key {
        Some(_) => checks.add("mode", Mark::Pass, "protected"),
        None => {
            checks.add("mode", Mark::Warn, "cooperative: an agent can approve itself until you run `approval protect`")
        }
    }
}

fn check_files(workspace: &Workspace, checks: &mut Checks) {
    let (paths, state) = (&workspace.paths, &workspace.host.state);
    match std::fs::create_dir_all(state).and_then(|()| tempfile::tempfile_in(state)) {
        Err(error) => checks.add(
            "witness",
            Mark::Fail,
            format!("cannot write in {}: {error}; set XDG_STATE_HOME", state.display()),
        ),
        Ok(_) if state.starts_with(&paths.data) => {
            checks.add("witness", Mark::Warn, "it is beside the log; set XDG_STATE_HOME to another place")
        }
        Ok(_) => checks.add("witness", Mark::Pass, format!("kept in {}", state.display())),
    }
    if paths.vault.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        checks.add("files", Mark::Warn, format!("other users can read {}; chmod 600 it", paths.vault.display()));
    } else if !paths.data.join(".gitignore").exists() {
        checks.add("files", Mark::Warn, "nothing keeps payloads out of git; `approval init` adds .approval/.gitignore");
    } else {
        checks.add("files", Mark::Pass, "private");
    }
}
