//! `approval audit`: a human's look at supervised actions, afterwards.

use approval_core::{ReviewVerdict, Sample, Sampling, Value, json, visible};
use clap::{ArgGroup, Args, Subcommand};

use crate::{
    context::Context,
    prompt,
    reply::{Answer, Reply},
};

#[derive(Subcommand)]
pub enum Audit {
    /// List the supervised actions that were drawn for review. With the sampling secret, it draws the latest first
    List,
    /// Record your verdict on one of them
    Review(Review),
}

#[derive(Args)]
#[command(group(ArgGroup::new("verdict").required(true)))]
pub struct Review {
    /// The action's key or short id
    key: String,
    /// You would have granted it
    #[arg(long, group = "verdict")]
    ok: bool,
    /// It should not have happened. This undoes nothing
    #[arg(long, group = "verdict")]
    deny: bool,
    /// Words for the log
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

impl Audit {
    pub fn run(self, context: &Context) -> Answer {
        match self {
            Self::List => list(context),
            Self::Review(review) => review.run(context),
        }
    }
}

fn list(context: &Context) -> Answer {
    let gate = context.workspace()?.gate;
    // An agent's process lacks the secret, so without a server nobody has drawn its starts yet.
    gate.sample(0)?;
    let (samples, sampling) = (gate.samples()?, gate.sampling()?);
    let mut text: String = samples.iter().map(|sample| super::show::line(&sample.action)).collect();
    text += match samples.is_empty() {
        true => "Nothing waits for review.",
        false => "Read one with `approval show KEY`, then run `approval audit review KEY --ok` or `--deny`.",
    };
    let off = (sampling != Sampling::On).then(|| sampling.to_string());
    text.extend(off.iter().map(|why| format!("\nSampling is off here: {}.", visible(why))));
    Ok(Reply::new(text, json!({"samples": samples.iter().map(summary).collect::<Vec<_>>(), "sampling_off": off}))
        .legible())
}

fn summary(Sample { record, action, .. }: &Sample) -> Value {
    json!({
        "action_key": action.key, "id": action.key.short_id(), "task": action.task, "class": action.class,
        "state": action.state, "requester": action.requester, "adapter": action.adapter, "summary": action.summary,
        "payload_hash": action.payload_hash, "seq": record.seq(), "sampled_ts": record.ts(),
    })
}

impl Review {
    fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let owner = context.owner(&workspace)?;
        let key = owner.gate.resolve_key(&self.key)?;
        let (verdict, word) = if self.ok { (ReviewVerdict::Ok, "ok") } else { (ReviewVerdict::Denied, "denied") };
        if prompt::on_terminal() && owner.gate.samples()?.iter().any(|sample| sample.action.key == key) {
            super::decide::confirm(&owner.card(&workspace, &key)?, &format!("Record it as {word}?"))?;
        }
        let record = owner.gate.review(&owner.gesture, &key, verdict, self.note.as_deref())?;
        let caveat = if self.deny {
            " That undoes nothing; to be asked next time, make its class manual in the policy."
        } else {
            ""
        };
        let text = format!("{key} is reviewed as {word}.{caveat}");
        Ok(Reply::new(text, json!({"action_key": key, "verdict": word, "seq": record.seq()})))
    }
}

/// `approval payload prune`.
pub fn prune(context: &Context) -> Answer {
    context.refuse_agents()?;
    let workspace = context.workspace()?;
    let retention = workspace.verified_policy()?.and_then(|policy| policy.payload_retention());
    let pruned = workspace.prune()?;
    let text = match retention {
        Some(_) => format!("Payloads pruned: {}.", pruned.len()),
        None => "The policy keeps every payload; set payload_retention, such as 30d, and attest it.".into(),
    };
    Ok(Reply::new(text, json!({"pruned": pruned})))
}
