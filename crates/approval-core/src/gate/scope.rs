//! What a standing approval covers: actions like one that a human saw.

use std::{fmt, time::Duration};

use approval_log::format_duration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Action, Gate};
use crate::{
    ActionKey, Actor, AgentSide, BodyFormat, Class, Code, Digest, Facts, Money, Payload, Reading, Refusal, facts_of,
    policy::Policy, refusal::refuse,
};

pub(super) const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const MOST_TIMES: u64 = 10_000;
/// A marked target says whom a standing approval lets its agent reach, so it is shown whole or not allowed at all.
const MAX_TARGET_BYTES: usize = 4 << 10;
/// Content that must stay the same only narrows a standing approval, so its beginning is enough.
const SHOWN_MEMBERS: usize = 12;
const SHOWN_CHARS: usize = 300;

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
    /// So that a yes to an adapter's cost never covers one that only the agent claims.
    adapter_states_cost: bool,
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
    /// `usage` for terms out of range, an action that names no adapter or a target that is too long to read.
    /// `payload-unavailable` once its payload is pruned, and `adapter-unknown` unless the gate
    /// [knows its adapter](Self::with_adapters).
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
        let likeness = if terms.whole_class { likeness.whole_class() } else { likeness };
        if matches!(&likeness.target, Target::Facts(target) if target.to_string().len() > MAX_TARGET_BYTES) {
            refuse!(Usage, "the target of {key} is over 4 KiB, which is too long to read; write a rule instead");
        }
        Ok(Scope {
            like: key.clone(),
            likeness,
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
        Self {
            agent: agent.clone(),
            adapter: adapter.into(),
            class: class.clone(),
            target,
            adapter_states_cost: facts.cost().is_some(),
        }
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

impl Scope {
    /// Whose actions it covers.
    pub fn agent(&self) -> &Actor {
        &self.likeness.agent
    }

    /// That of a standing approval, whose payload it is.
    pub(super) fn of(action: &Action, payload: &Payload) -> Option<Self> {
        action.is_standing_approval().then(|| Self::deserialize(payload.value()).ok())?
    }

    /// The gate's own sentences, which say all that may differ. Then the target, if it has one, which quotes an agent.
    #[doc(hidden)]
    pub fn words(&self) -> (String, Option<String>) {
        let Likeness { agent, adapter, class, target, adapter_states_cost } = &self.likeness;
        let times = match self.times {
            Some(1) => "once".into(),
            Some(times) => format!("up to {times} times"),
            None => "any number of times".into(),
        };
        let lifetime = format_duration(Duration::from_millis(self.lifetime_ms));
        let mut lines = vec![format!("For {lifetime}, {agent} may use {adapter} ({class}) {times} without asking.")];
        lines.extend(self.max_cost_usd.map(|cost| match adapter_states_cost {
            true => format!("Each may cost up to ${cost}."),
            false => {
                format!("The agent may claim a cost of up to ${cost} for each. Nothing checks what it really costs.")
            }
        }));
        if self.through_server {
            lines.push("It covers only what that agent proposes through the server, with its own key.".into());
        }
        let (last, quoted) = match target {
            Target::WholeClass => {
                (format!("This covers EVERY call of the class {class}, not only the one that you saw."), None)
            }
            Target::Facts(facts) => (
                "Anything may differ, including what it says, except this:".into(),
                Some(members(facts).collect::<Vec<_>>().join("\n")),
            ),
            Target::Payload { content, may_vary } => {
                let except = format!(", apart from {}", may_vary.join(", ").escape_debug());
                let except = if may_vary.is_empty() { "" } else { &except };
                (format!("Its content must be exactly this{except}:"), Some(self.beginning(content)))
            }
        };
        lines.push(last);
        (lines.join("\n"), quoted)
    }

    pub(super) fn reading(&self) -> Reading {
        let (sentences, target) = self.words();
        let reading = Reading::new("Standing approval").body(BodyFormat::Text, sentences);
        target.into_iter().fold(reading, |reading, target| reading.body(BodyFormat::Code, target))
    }

    fn beginning(&self, content: &Value) -> String {
        let (mut members, like) = (members(content), self.like.short_id());
        let clipped = |line: String| match line.char_indices().nth(SHOWN_CHARS) {
            Some((end, _)) => format!("{}… and {} more bytes, as in {like}", &line[..end], line.len() - end),
            None => line,
        };
        let mut lines: Vec<_> = members.by_ref().take(SHOWN_MEMBERS).map(clipped).collect();
        let more = members.count();
        lines.extend((more > 0).then(|| format!("… and {more} more members, as in {like}")));
        lines.join("\n")
    }
}

/// One line each, since JSON and `escape_debug` spell a line end out.
fn members(value: &Value) -> impl Iterator<Item = String> {
    let named = value.as_object().filter(|members| !members.is_empty());
    let lines = named.into_iter().flatten().map(|(name, value)| format!("{}: {value}", name.escape_debug()));
    lines.chain(named.is_none().then(|| value.to_string()))
}

/// It quotes an agent, so pass it through [`visible_lines`](crate::visible_lines) for a terminal.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sentences, target) = self.words();
        f.write_str(&sentences)?;
        target.iter().flat_map(|target| target.lines()).try_for_each(|line| write!(f, "\n  {line}"))
    }
}
