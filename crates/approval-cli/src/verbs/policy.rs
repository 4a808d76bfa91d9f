//! `approval policy`.

use std::sync::Arc;

use approval_core::{
    Class, Code, Digest, Gate, OwnerGesture, Refusal, json,
    policy::{self, Case, Policy, PolicyError, Resolution, Subject, Verdict},
};
use clap::Subcommand;
use console::Term;

use crate::{
    context::Context,
    input, prompt,
    reply::{Answer, Reply, say, screen},
};

#[derive(Subcommand)]
pub enum PolicyVerb {
    /// Put the policy in force as it is now
    Attest {
        /// Attest only the file with this hash, and do not ask on a terminal
        #[arg(long, value_name = "HASH")]
        sha256: Option<Digest>,
    },
    /// Say what the policy file makes of a class, and why
    #[command(visible_aliases = ["check", "explain"])]
    Test {
        /// Such as communicate.email.external
        class: Class,
        /// Whether the action can be undone
        #[arg(long, value_name = "true|false")]
        reversible: Option<bool>,
    },
    /// Say what has changed in meaning since the policy was attested
    Diff,
}

impl PolicyVerb {
    pub fn run(self, context: &Context) -> Answer {
        match self {
            Self::Attest { sha256 } => {
                let owner = context.owner(&context.workspace_to_attest()?)?;
                let shown = sha256.map_or_else(|| show_and_confirm(&owner.gate), Ok)?;
                attest(&owner.gate, &owner.gesture, shown)
            }
            Self::Test { class, reversible } => test(context, &class, reversible),
            Self::Diff => diff(&context.workspace()?.gate),
        }
    }
}

/// The hash of the policy as it is now, which on a terminal the human has seen and agreed to.
pub fn show_and_confirm(gate: &Gate) -> Result<Digest, Refusal> {
    let standing = gate.standing()?;
    let policy = standing.policy?;
    if prompt::on_terminal() {
        say(&screen(&Term::stderr()).quoted(policy.text()));
        if let Some(attested) = standing.last_attested {
            say(&approval_core::visible_lines(&changes_text(&attested, &policy)));
        }
        prompt::confirm("Put this policy in force?")?;
    }
    Ok(policy.sha256())
}

pub fn attest(gate: &Gate, gesture: &OwnerGesture, sha256: Digest) -> Answer {
    let seq = gate.attest_shown(gesture, sha256)?.seq();
    Ok(Reply::new(format!("The policy is in force (record {seq})."), json!({"seq": seq, "sha256": sha256})))
}

fn test(context: &Context, class: &Class, reversible: Option<bool>) -> Answer {
    let path = context.paths().policy;
    let loaded = match path.exists() {
        true => Policy::parse(&input::bytes(&path, policy::MAX_BYTES)?),
        false => Err(PolicyError::file_missing()),
    };
    let (rule, because) = match loaded
        .map(|policy| policy.assess(&Case::new(class, reversible, &policy.matches(class, &Subject::default()))))
    {
        Ok(assessment) => {
            (assessment.rule.clone(), (assessment.verdict == Verdict::Ask).then(|| assessment.to_string()))
        }
        Err(error) => (Resolution::fail_closed(&error), None),
    };
    let asked = because.as_ref().map_or(String::new(), |because| format!("\nA human is asked because {because}."));
    Ok(Reply::new(format!("{rule}{asked}"), json!(rule)).with(json!({"class": class, "asked_because": because})))
}

fn diff(gate: &Gate) -> Answer {
    let standing = gate.standing()?;
    let policy = standing.policy?;
    let Some(attested) = standing.last_attested else {
        let message = "there is no attested text to compare with; read the policy, then run `approval policy attest`";
        return Err(Refusal::new(Code::PolicyNotAttested, message));
    };
    let in_force = standing.unattested.is_none();
    let advice = if in_force { "" } else { "Nothing is authorized until a human runs `approval policy attest`." };
    Ok(Reply::new(
        changes_text(&attested, &policy) + advice,
        json!({"attested": in_force, "changes": attested.diff(&policy)}),
    ))
}

fn changes_text(attested: &Arc<Policy>, now: &Arc<Policy>) -> String {
    let changes: String = attested.diff(now).iter().map(|change| format!("  {change}\n")).collect();
    match changes.is_empty() {
        true if attested.sha256() == now.sha256() => "The policy is as it was attested.\n".into(),
        true => "The text has changed since it was attested, and its meaning has not.\n".into(),
        false => format!("Since it was attested:\n{changes}"),
    }
}
