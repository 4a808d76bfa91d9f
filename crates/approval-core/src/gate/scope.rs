//! What a standing approval covers: actions like one that a human saw.

use std::{fmt, time::Duration};

use approval_log::format_duration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Gate;
use crate::{
    ActionKey, Actor, AgentSide, Class, Code, Digest, Facts, Money, Payload, Refusal, facts_of, policy::Policy,
    refusal::refuse,
};

pub(super) const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const MOST_TIMES: u64 = 10_000;

/// How far a standing approval goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms {
    /// How long it lives, up to 366 days.
    pub lifetime: Duration,
    /// How many starts it covers, up to 10,000. With `None`, any number.
    pub times: Option<u64>,
    /// For a coding agent's tool use: cover everything of its class, and not only the same call.
    pub whole_class: bool,
}

impl Terms {
    /// For `lifetime`, and for the same target.
    pub fn new(lifetime: Duration, times: Option<u64>) -> Self {
        Self { lifetime, times, whole_class: false }
    }
}

/// What a standing approval covers. It prints in plain words, to be shown before a human confirms it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub(super) like: ActionKey,
    #[serde(flatten)]
    pub(super) likeness: Likeness,
    pub(super) max_cost_usd: Option<Money>,
    pub(super) times: Option<u64>,
    pub(super) lifetime_ms: u64,
    /// Whether the agent must be authenticated.
    through_server: bool,
}

/// What two actions must share to be alike.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Likeness {
    pub agent: Actor,
    pub adapter: String,
    pub class: Class,
    target: Target,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    Facts(Value),
    Payload { content: Value, may_vary: Vec<String> },
    WholeClass,
}

impl Gate {
    /// The scope of a standing approval for actions like the proposal `key`. It records nothing.
    ///
    /// # Errors
    ///
    /// `usage` for terms out of range or an action that names no adapter, `payload-unavailable` once its payload is
    /// pruned, and `adapter-unknown` unless the gate [knows its adapter](Self::with_adapters).
    pub fn scope_like(&self, key: &ActionKey, terms: Terms) -> Result<Scope, Refusal> {
        if terms.lifetime.is_zero()
            || terms.lifetime > LONGEST
            || terms.times.is_some_and(|times| !(1..=MOST_TIMES).contains(&times))
        {
            refuse!(
                Usage,
                "a standing approval lasts up to {}, and covers from 1 to {MOST_TIMES} actions",
                format_duration(LONGEST)
            );
        }
        let (policy, action, is_protected) =
            self.read(|txn| Ok((txn.attested()?, txn.action(key)?, txn.trust.is_protected())))?;
        let Some(adapter) = &action.adapter else {
            refuse!(Usage, "{key} names no adapter, so no other action can be like it; choose one that was proposed");
        };
        if terms.whole_class && adapter != AgentSide::HOOK {
            refuse!(
                Usage,
                "only a coding agent's tool use can be allowed for its whole class; write a rule for others"
            );
        }
        let Some(payload) = self.payload(action.bound_hash()?)? else {
            refuse!(PayloadUnavailable, "the payload of {key} is no longer stored; choose a newer action");
        };
        let facts = facts_of(&*self.adapters.get(&policy, adapter)?, payload.value(), Code::PayloadInvalid)?;
        let likeness = Likeness::of(&policy, (&action.agent, adapter, &action.class), &payload, &facts);
        Ok(Scope {
            like: key.clone(),
            likeness: if terms.whole_class { likeness.whole_class() } else { likeness },
            max_cost_usd: facts.cost().or(action.claimed_cost),
            times: terms.times,
            lifetime_ms: terms.lifetime.as_millis() as u64,
            through_server: is_protected && !action.runs_on_agent_side(),
        })
    }
}

impl Likeness {
    pub fn of(
        policy: &Policy,
        (agent, adapter, class): (&Actor, &str, &Class),
        payload: &Payload,
        facts: &Facts,
    ) -> Self {
        let target = facts.marked_target().map(Target::Facts).unwrap_or_else(|| {
            let (mut content, mut may_vary) = (payload.value().clone(), policy.may_vary(class));
            may_vary.extend(facts.cost_member().map(Into::into));
            may_vary.sort();
            may_vary.iter().for_each(|path| remove_member(&mut content, path));
            Target::Payload { content, may_vary }
        });
        Self { agent: agent.clone(), adapter: adapter.into(), class: class.clone(), target }
    }

    pub fn whole_class(self) -> Self {
        Self { target: Target::WholeClass, ..self }
    }

    /// `None` if it is too large to be a payload, which no scope is.
    pub fn digest(&self) -> Option<Digest> {
        Payload::new(&json!(self)).ok().map(|payload| payload.hash())
    }
}

fn remove_member(value: &mut Value, path: &str) {
    match (path.split_once('.'), value.as_object_mut()) {
        (Some((outer, rest)), Some(members)) => {
            members.get_mut(outer).into_iter().for_each(|inner| remove_member(inner, rest))
        }
        (None, Some(members)) => drop(members.remove(path)),
        (_, None) => {}
    }
}

/// It quotes an agent, so pass it through [`visible_lines`](crate::visible_lines) for a terminal.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Likeness { agent, adapter, class, target } = &self.likeness;
        let times = match self.times {
            Some(1) => "once".into(),
            Some(times) => format!("up to {times} times"),
            None => "any number of times".into(),
        };
        let lifetime = format_duration(Duration::from_millis(self.lifetime_ms));
        write!(f, "For {lifetime}, {agent} may use {adapter} ({class}) {times} without asking")?;
        let members = |f: &mut fmt::Formatter<'_>, value: &Value| match value.as_object() {
            Some(members) => {
                members.iter().try_for_each(|(name, value)| write!(f, "\n  {}: {value}", name.escape_debug()))
            }
            None => write!(f, "\n  {value}"),
        };
        match target {
            Target::WholeClass => {
                write!(f, ".\nThis covers EVERY call of the class {class}, not only the one that you saw.")?
            }
            Target::Facts(facts) => {
                f.write_str(", where these are the same:")?;
                members(f, facts)?;
                f.write_str("\nEverything else, including what it says, may differ.")?;
            }
            Target::Payload { content, may_vary } => {
                f.write_str(", with exactly this content:")?;
                members(f, content)?;
                if !may_vary.is_empty() {
                    write!(f, "\nOnly these may differ: {}.", may_vary.join(", "))?;
                }
            }
        }
        self.max_cost_usd.iter().try_for_each(|cost| write!(f, "\nEach may cost up to ${cost}."))?;
        if self.through_server {
            write!(f, "\nIt covers only what {agent} proposes through the server, with its own key.")?;
        }
        Ok(())
    }
}
