//! `approval policy test`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use approval_core::{
    Actor, Assessed, Class, Code, Gate, Money, Refusal, json,
    policy::{self, Case, Example, Policy, PolicyError, Resolution, Subject, Verdict},
};
use approval_workspace::Registry;
use clap::Args;

use super::{ask_about_programs, can_ask, load};
use crate::{
    context::Context,
    input,
    reply::{Answer, Reply},
};

#[derive(Args)]
pub struct Test {
    /// Such as communicate.email.external [default: the adapter's first]
    #[arg(required_unless_present = "adapter")]
    class: Option<Class>,
    /// Whether the action can be undone
    #[arg(long, value_name = "true|false", conflicts_with = "adapter")]
    reversible: Option<bool>,
    /// Assess a whole action of this adapter, such as email
    #[arg(long, value_name = "NAME", requires = "payload")]
    adapter: Option<String>,
    /// The action's JSON, or - for stdin
    #[arg(long, value_name = "FILE", requires = "adapter")]
    payload: Option<PathBuf>,
    /// Who proposes it, such as billing
    #[arg(long, value_name = "NAME", requires = "adapter", value_parser = agent)]
    agent: Option<Actor>,
    /// The cost that the agent claims
    #[arg(long, value_name = "USD", requires = "adapter")]
    cost: Option<Money>,
}

fn agent(name: &str) -> Result<Actor, String> {
    let name = name.strip_prefix("agent:").unwrap_or(name);
    format!("agent:{name}").parse().ok().filter(|_| !name.contains(':')).ok_or("name an agent, such as billing".into())
}

impl Test {
    pub fn run(self, context: &Context) -> Answer {
        let Self { class, reversible, adapter, payload, agent, cost } = self;
        match (adapter.zip(payload), class) {
            (Some((adapter, file)), class) => {
                let payload = input::payload(&file)?.value().clone();
                of_action(context, &file, &Example { adapter, payload, agent, class, cost })
            }
            (None, Some(class)) => of_class(context, &class, reversible),
            (None, None) => Err(Refusal::new(Code::Usage, "name a class, or give --adapter and --payload")),
        }
    }
}

fn of_class(context: &Context, class: &Class, reversible: Option<bool>) -> Answer {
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

fn of_action(context: &Context, file: &Path, example: &Example) -> Answer {
    let paths = context.paths();
    let gate = match paths.require_workspace() {
        Ok(()) => {
            let workspace = context.workspace()?;
            // This recalls an MCP server's tools from the log. An adapter that only the draft has is no error.
            let _ = workspace.adapters.held(&workspace.gate, &example.adapter);
            workspace.gate
        }
        Err(_) => Gate::in_memory("").with_adapter_source(Arc::new(Registry::new(paths.root)?)),
    };
    let mut draft = gate.draft(&load(&paths.policy)?)?;
    let is_new = draft.unconfirmed_programs().iter().any(|pin| pin.name == example.adapter);
    if is_new && can_ask(file) && context.refuse_agents().is_ok() {
        draft = ask_about_programs(draft)?;
    }
    let assessed = draft.assess(example)?;
    let Assessed { class, facts, cost, matches, misses, assessment } = &assessed;
    let (verdict, words) = match assessment.verdict {
        Verdict::GoAhead => ("go-ahead", "It goes ahead"),
        Verdict::Ask => ("ask", "A human is asked"),
        Verdict::Refuse => ("refuse", "It is refused"),
    };
    let mut text = format!("{words} because {assessment}.\n\nClass: {class}\nLevel: {}\n", assessment.rule);
    text.extend(misses.iter().map(|miss| format!("  {miss}\n")));
    text += &cost.map_or("Cost: none stated\n".into(), |cost| format!("Cost: ${cost}\n"));
    text += if facts.iter().next().is_some() { "Facts:\n" } else { "Facts: none\n" };
    text.extend(facts.iter().map(|(name, value)| format!("  {name}: {value}\n")));
    Ok(Reply::new(text, json!(assessment.rule)).with(json!({
        "class": class,
        "verdict": verdict,
        "level": assessed.level(),
        "because": assessment.to_string(),
        "asked_because": (assessment.verdict == Verdict::Ask).then(|| assessment.to_string()),
        "rule": assessment.decided_by,
        "rules": matches.rules,
        "undecided_rules": matches.undecided,
        "misses": misses,
        "facts": facts.iter().collect::<std::collections::BTreeMap<_, _>>(),
        "cost_usd": cost,
    })))
}
