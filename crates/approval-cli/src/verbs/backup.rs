//! `approval backup`, `approval restore` and `approval log repair --accept-copy`.

use std::{fs, path::PathBuf};

use approval_channels::{web::Logins, words::counted};
use approval_core::{ActionKey, Actor, Code, Refusal, Secret, State, Voided, json, log::Head, visible};
use approval_server::agents;
use approval_workspace::{BackedUp, Overrides, Paths, Unpacked, Workspace, io_refusal};
use clap::Args;

use super::approver;
use crate::{
    context::{Context, with_passphrase},
    process, prompt,
    reply::{Answer, Reply, say},
};

const REVIEW: &str = "The original may have done more since, and removed an agent or an approver. Review these:";

#[derive(Args)]
#[command(after_help = "The archive holds the payloads in the clear and the vault encrypted. Keep it private.")]
pub struct Backup {
    /// The archive to write, which must not exist
    file: PathBuf,
}

impl Backup {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let file = context.cwd.join(&self.file);
        let BackedUp { head, payloads, damaged } = context.workspace()?.backup(&file)?;
        for hash in &damaged {
            say(&format!("Warning: the payload {hash} was changed after it was written, and is left out."));
        }
        let name = visible(&self.file.to_string_lossy()).to_string();
        let text =
            format!("Wrote {} and {} to {name}.", counted(head.seq, "record"), counted(payloads as u64, "payload"));
        let file = file.to_string_lossy();
        Ok(Reply::new(
            text,
            json!({"file": file, "records": head.seq, "head": head, "payloads": payloads, "damaged": damaged}),
        ))
    }
}

#[derive(Args)]
#[command(
    after_help = "It restores into the current folder or --dir, and into the empty database that $APPROVAL_STORE names, if any."
)]
pub struct Restore {
    /// An archive that `approval backup` wrote
    file: PathBuf,
}

impl Restore {
    pub fn run(self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let Overrides { dir, log: None, policy: None, vault: None } = context.overrides() else {
            let message = "a backup is restored to the usual places; leave out --log, --policy and --vault";
            return Err(Refusal::new(Code::Usage, message));
        };
        let root = context.cwd.join(dir.unwrap_or_default());
        fs::create_dir_all(&root).map_err(io_refusal("create", &root))?;
        let paths = Paths::find(&context.cwd, &Overrides { dir: Some(root), ..Overrides::default() });
        let unpacked = Unpacked::new(&context.cwd.join(&self.file), paths, process::host()?)?;
        unpacked.warning.iter().for_each(|found| say(&format!("Warning: {}", visible(&found.message))));
        let done = format!("Restored the backup of {}.", unpacked.made);
        let accepted = Accepted::void(context, &unpacked.workspace, "restore", &done).map_err(|refusal| {
            // The vault's own message names a hidden folder, which is gone by now.
            let wrong = "the passphrase does not open this backup's vault; give the one from when it was made";
            if refusal.code == Code::PassphraseWrong { Refusal::new(refusal.code, wrong) } else { refusal }
        })?;
        let restored = unpacked.install(accepted.head)?;
        accepted.finish(&restored)
    }
}

/// It also serves a copy from another machine, which nothing here can tell from a workspace that was moved.
pub fn accept_copy(context: &Context) -> Answer {
    context.refuse_agents()?;
    let (workspace, done) = (context.workspace()?, "This is now a workspace of its own.");
    let is_copy = match workspace.refuse_if_copy() {
        Err(refusal) if refusal.code == Code::WorkspaceCopy => true,
        other => other.map(|()| false)?,
    };
    if !is_copy {
        if prompt::on_terminal() {
            prompt::confirm("No original of this workspace is on this machine. Void its grants, requests and logins?")?;
        }
        return Accepted::void(context, &workspace, "copy", done)?.finish(&workspace);
    }
    let (apart, _state) = workspace.apart_from_original()?;
    let accepted = Accepted::void(context, &apart, "copy", done)?;
    workspace.accept_copy(accepted.head)?;
    accepted.finish(&workspace)
}

/// A workspace in which nothing that it inherited can be spent.
struct Accepted {
    head: Head,
    passphrase: Option<Secret>,
    reply: Reply,
}

impl Accepted {
    fn void(context: &Context, workspace: &Workspace, accepted_as: &str, done: &str) -> Result<Self, Refusal> {
        let gesture = context.gesture(workspace)?;
        let open = |passphrase: &Secret| Ok((workspace.unlock(passphrase)?, passphrase.clone()));
        let (unlocked, passphrase) =
            workspace.public_key()?.map(|_| with_passphrase(workspace, open)).transpose()?.unzip();
        let gate = unlocked.as_ref().map_or(&workspace.gate, |unlocked| &unlocked.gate);
        let Voided { head, grants, queued, requests, standing_approvals } =
            gate.void_inherited(&gesture, accepted_as)?;
        unlocked.clone().map(|unlocked| Logins::new(unlocked).end_all()).transpose()?;

        let agents = unlocked.as_ref().map(|unlocked| agents::list(&unlocked.vault)).transpose()?.unwrap_or_default();
        let unsettled =
            gate.open_actions()?.into_iter().filter(|it| matches!(it.state, State::Started | State::Indeterminate));
        let unsettled: Vec<_> = unsettled.map(|action| action.key).collect();
        let (roster, policy) = (gate.roster()?, gate.standing()?.last_attested);
        let listed: Vec<_> = policy.iter().flat_map(|policy| policy.approvers()).map(|it| it.id.clone()).collect();
        let enrolled = roster.people.iter().filter(|(_, person)| person.added_by.is_some());
        let enrolled: Vec<_> = enrolled.map(|(name, it)| format!("{name} (passkeys: {})", it.keys.len())).collect();
        let keys = |label, keys: &[ActionKey]| line(label, keys.iter().map(ActionKey::as_str));
        let text = [
            format!("{done} Everybody is logged out, and these are void:"),
            keys("Unspent grants", &grants),
            keys("Queued actions", &queued),
            keys("Pending requests, with their votes", &requests),
            keys("Standing approvals", &standing_approvals),
            REVIEW.into(),
            line("Agents with a key", agents.iter().map(Actor::as_str)),
            line("Approvers on the roster", enrolled.iter().map(String::as_str)),
            line("Approvers in the policy", listed.iter().map(String::as_str)),
            keys("Started, with no known outcome", &unsettled),
        ];
        let report = json!({
            "head": head,
            "voided": {"grants": grants, "queued": queued, "requests": requests, "standing_approvals": standing_approvals},
            "agents": agents,
            "approvers": approver::list(&roster, policy.as_deref()).member("approvers"),
            "policy_approvers": listed,
            "unsettled": unsettled,
        });
        Ok(Self { head, passphrase, reply: Reply::new(text.join("\n"), report) })
    }

    /// Pins the vault as it is now, above any that this folder has had.
    fn finish(self, workspace: &Workspace) -> Answer {
        self.passphrase.map(|passphrase| workspace.protect(&passphrase, None, None)).transpose()?;
        Ok(self.reply)
    }
}

fn line<'a>(label: &str, names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let names: Vec<_> = names.collect();
    let shown = match names.len() {
        0 => "none".into(),
        1..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    };
    format!("  {label}: {}", visible(&shown))
}
