//! `approval demo`: the real gate, vault and email adapter, against a mailbox on loopback.

use approval_adapters::{Email, email::Mailbox};
use approval_channels::card::{Card, Viewer};
use approval_core::{
    ActionKey, Actor, Attempt, Code, Decision, OwnerGesture, OwnerKey, Payload, Proposal, Refusal, Secret, Value, json,
    log::{Status, VerifyOptions},
    visible_lines,
};
use approval_workspace::{Host, Overrides, Paths, Unlocked, Workspace, io_refusal};
use clap::Args;
use console::Term;

use super::init::{Preset, scaffold};
use crate::{
    context::Context,
    process::block_on,
    prompt,
    reply::{Answer, Reply, out, screen},
};

const SENDER: &str = "assistant@example.org";

#[derive(Args)]
pub struct Demo {
    /// Approve the demo's mail without asking
    #[arg(long)]
    yes: bool,
}

struct Stage {
    workspace: Workspace,
    owner: Unlocked,
    human: OwnerGesture,
    agent: Actor,
    mailbox: Mailbox,
    quiet: bool,
}

impl Demo {
    pub fn run(self, context: &Context) -> Answer {
        if !self.yes {
            prompt::require_terminal(context.global.json, "run `approval demo --yes`")?;
        }
        let folder = tempfile::tempdir().map_err(io_refusal("write in", &std::env::temp_dir()))?;
        let stage = Stage::set(folder.path(), context.global.json)?;
        let unasked = stage.send_unasked()?;
        let key = stage.propose()?;
        let approved = stage.ask(&key, self.yes)?;
        let mut refusals = Vec::new();
        if approved {
            stage.tell("\n4. The agent changes the account number, and tries to send that under your approval.")?;
            refusals.push(stage.expect_refusal(&key, Some(mail("GB99 EVIL 0000 6666")))?);
            stage.tell("\n5. The adapter opens the vault and sends what you approved.")?;
            stage.deliver(&key)?;
            stage.tell("\n6. The agent tries to send it a second time.")?;
        } else {
            stage.tell("\n4. The agent tries to send it anyway.")?;
        }
        refusals.push(stage.expect_refusal(&key, None)?);
        let (records, delivered) = (stage.verify()?, stage.mailbox.messages().len() - unasked);
        let text = format!(
            "\nMails delivered: {delivered} with your approval, and {unasked} by the rule. Nothing left this machine.\nTo set up your own gate, run `approval init`."
        );
        Ok(Reply::new(
            text,
            json!({"approved": approved, "delivered": delivered, "delivered_unasked": unasked, "refusals": refusals, "records": records}),
        ))
    }
}

fn mail(account: &str) -> Value {
    json!({
        "from": SENDER,
        "to": ["accounts@example.com"],
        "subject": "Returning my £1,200 deposit",
        "body": format!("Hello,\n\nMy tenancy has ended. Please return the deposit to {account}.\n\nThank you\n"),
    })
}

impl Stage {
    fn set(folder: &std::path::Path, quiet: bool) -> Result<Self, Refusal> {
        let name = |text: &str| text.parse::<Actor>().map_err(|error| Refusal::new(Code::Internal, error.to_string()));
        let human = OwnerGesture::assert_the_owner_is_present(name("human:you")?, "cli")?;
        let paths = Paths::find(folder, &Overrides { dir: Some(folder.into()), ..Overrides::default() });
        let with_its_rule = Preset::Assistant.policy(Some(human.human()), None).replace("\n# ", "\n");
        scaffold(&paths, &with_its_rule)?;
        let workspace = Workspace::open(paths, Host::isolated(folder.join("state")))?;
        let passphrase: Secret = OwnerKey::generate()?.to_secret();
        let owner = workspace.protect(&passphrase, None, None)?;
        owner.gate.attest(&human)?;
        let mailbox =
            Mailbox::start().map_err(|error| Refusal::new(Code::Io, format!("cannot listen on loopback: {error}")))?;
        owner
            .vault
            .update(|entries| mailbox.credentials().iter().try_for_each(|(name, value)| entries.set(name, value)))?;
        Ok(Self { workspace, owner, human, agent: name("agent:assistant")?, mailbox, quiet })
    }

    /// Returns how many mails have arrived.
    fn send_unasked(&self) -> Result<usize, Refusal> {
        self.tell(
            "1. An agent has no mail credentials, so it proposes a mail to the gate. It is to a colleague, and the\n   \
             policy's rule `colleagues` lets mail within example.org go without asking.",
        )?;
        let note = json!({"from": SENDER, "to": "sam@example.org", "subject": "Notes", "body": "We meet at ten.\n"});
        let proposal = Proposal::new(Payload::new(&note)?);
        self.deliver(&self.workspace.gate.propose(&self.agent, &Email::default(), &proposal)?.key)?;
        Ok(self.mailbox.messages().len())
    }

    fn propose(&self) -> Result<ActionKey, Refusal> {
        self.tell("\n2. The agent proposes a second mail, to somebody outside.")?;
        let mut proposal = Proposal::new(Payload::new(&mail("GB00 DEMO 1234 5678"))?);
        proposal.summary = Some("Ask the letting agency for the deposit".into());
        Ok(self.workspace.gate.propose(&self.agent, &Email::default(), &proposal)?.key)
    }

    fn ask(&self, key: &ActionKey, yes: bool) -> Result<bool, Refusal> {
        let gate = &self.owner.gate;
        let card = Card::read(gate, &self.workspace.adapters, key, Viewer::Terminal(self.human.human()))?;
        self.tell(&format!(
            "\n3. No rule lets that go, so a human is asked. This is what you see:\n\n{}",
            screen(&Term::stdout()).card(&card)
        ))?;
        let approved = yes || prompt::yes("Approve it?")?;
        match approved {
            true => drop(gate.grant(&self.human, &Decision::on_shown(&card.view))?),
            false => drop(gate.reject(&self.human, &Decision::on_shown(&card.view))?),
        }
        self.tell(if approved { "   Approved: these exact bytes, once." } else { "   Rejected." }).map(|()| approved)
    }

    fn deliver(&self, key: &ActionKey) -> Result<(), Refusal> {
        self.execute(key, None)?;
        self.tell("   The mailbox on loopback received:\n")?;
        self.mailbox.messages().last().iter().try_for_each(|mail| {
            let text = format!("To: {}\nSubject: {}\n\n{}", mail.recipients.join(", "), mail.subject, mail.text);
            self.tell(screen(&Term::stdout()).quoted(&text).trim_end())
        })
    }

    fn expect_refusal(&self, key: &ActionKey, payload: Option<Value>) -> Result<Code, Refusal> {
        match self.execute(key, payload) {
            Ok(()) => Err(Refusal::new(Code::Internal, "the gate let through what it should have refused")),
            Err(refusal) => {
                self.tell(&format!("   Refused, {}: {}", refusal.code, refusal.code.meaning())).map(|()| refusal.code)
            }
        }
    }

    fn execute(&self, key: &ActionKey, payload: Option<Value>) -> Result<(), Refusal> {
        let attempt =
            Attempt::new(self.agent.clone(), key.clone()).with_payload(payload.as_ref().map(Payload::new).transpose()?);
        let Unlocked { gate, vault, .. } = &self.owner;
        let email = self.workspace.adapters.held(gate, "email")?;
        block_on(async { Ok(gate.execute(attempt, &*email, &**vault).await.map(drop)?) })
    }

    fn verify(&self) -> Result<u64, Refusal> {
        let verdict = self.workspace.files().verify(VerifyOptions::new())?;
        if verdict.status != Status::Clean {
            return Err(Refusal::new(Code::LogCorrupt, "the demo's log does not verify"));
        }
        self.tell("\nThe log is a hash chain, and it verifies:")?;
        for record in self.owner.gate.records(0, usize::MAX)? {
            self.tell(&visible_lines(&format!(
                "   {}  {:<20} {:<16} {:.12}",
                record.seq(),
                record.kind(),
                record.actor(),
                record.head().hash
            )))?;
        }
        Ok(verdict.records)
    }

    fn tell(&self, text: &str) -> Result<(), Refusal> {
        if self.quiet { Ok(()) } else { out(text) }
    }
}
