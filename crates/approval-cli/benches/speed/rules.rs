//! What rules and standing approvals add to a proposal.

use std::{fmt::Write, fs, path::Path, time::Duration};

use approval_adapters::Email;
use approval_core::{Action, Decision, Gate, OwnerGesture, Payload, Proposal, State, Terms};
use approval_workspace::{Host, Overrides, Paths};
use serde_json::{Value, json};

use crate::{
    Result,
    history::{AGENT, HUMAN},
    measure::{Rounds, Running, wall},
    table::{self, Target},
    verbs::ROUNDS,
    workspace::Workspace,
};

const RULES: usize = 200;
const STANDING_APPROVALS: usize = 1000;
const PENDING: i32 = 6;

struct Side {
    workspace: Workspace,
    gate: Gate,
}

/// The mail is tested against every rule and looked for among the standing approvals, and then asks a human.
pub fn proposals(folder: &Path) -> Result {
    let (full, bare) =
        (Side::new(&folder.join("rules"), RULES, STANDING_APPROVALS)?, Side::new(&folder.join("no-rules"), 0, 0)?);
    let rounds = Rounds::take(ROUNDS, |number| {
        Ok([full.in_process(number)?, bare.in_process(number)?, full.command(number)?, bare.command(number)?])
    })?;
    let [full_call, bare_call, full_command, bare_command] = rounds.median();
    let (load, target) = ("200 rules and 1,000 standing approvals", Target::AtMostTimes(1.5));
    table::beside(&format!("A proposal in one process, {load}, wall"), full_call, "With none", bare_call, target);
    table::beside(&format!("`do`, filing a request, {load}, CPU"), full_command, "With none", bare_command, target);
    Ok(())
}

impl Side {
    fn new(folder: &Path, rules: usize, standing_approvals: usize) -> Result<Self> {
        let workspace = Workspace::generate(folder, 1000)?;
        fs::write(workspace.dir.join("APPROVAL.md"), policy(rules)?)?;
        let paths = Paths::find(&workspace.dir, &Overrides::default());
        let gate = approval_workspace::Workspace::open(paths, Host::isolated(workspace.state.join("approval")))?.gate;
        let (side, human) =
            (Self { workspace, gate }, OwnerGesture::assert_the_owner_is_present(HUMAN.parse()?, "cli")?);
        side.gate.attest(&human)?;
        for number in 0..standing_approvals {
            let seen = side.propose(&mail("allowed", number))?.key;
            side.gate
                .allow(&human, &side.gate.scope_like(&seen, Terms::new(Duration::from_secs(86_400), Some(10)))?)?;
            side.gate.reject(&human, &Decision::on(seen))?;
        }
        let in_force = side.gate.standing_approvals()?.len();
        if in_force == standing_approvals { Ok(side) } else { Err(format!("only {in_force} are in force").into()) }
    }

    fn propose(&self, mail: &Value) -> Result<Action> {
        let action = self.gate.propose(&AGENT.parse()?, &Email::default(), &Proposal::new(Payload::new(mail)?))?;
        if action.state == State::Requested { Ok(action) } else { Err(format!("{} did not ask", action.key).into()) }
    }

    fn in_process(&self, number: usize) -> Result<Duration> {
        wall(|| self.propose(&mail("called", number)).map(drop))
    }

    fn command(&self, number: usize) -> Result<Duration> {
        fs::write(self.workspace.dir.join("mail.json"), mail("typed", number).to_string())?;
        Ok(Running::start(&mut self.workspace.approval("do email --payload mail.json"))?.finish(PENDING)?.cpu)
    }
}

fn mail(name: &str, number: usize) -> Value {
    json!({"from": "me@example.org", "to": format!("{name}-{number}@example.net"), "subject": "Hi", "body": "Hello"})
}

fn policy(rules: usize) -> Result<String> {
    let mut text = String::from("```yaml approval-policy\nversion: '0.1'\ndefaults: { autonomy: manual }\n```\n");
    if rules > 0 {
        text += "```yaml approval-extensions\nrules:\n";
        for number in 0..rules {
            let when =
                format!("recipients: {{ all: {{ domain: team-{number}.example.org }} }}, attachments: {{ max: 0 }}");
            let terms = "class: communicate.email.external, autonomy: autonomous, allow_irreversible: true";
            writeln!(text, "  team-{number}: {{ {terms}, when: {{ {when} }} }}")?;
        }
        text += "```\n";
    }
    Ok(text)
}
