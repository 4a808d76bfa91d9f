use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Class, Code, Failure, Money, Refusal, policy::Concern};

pub(crate) const RESERVED_FACTS: [&str; 2] = ["cost", "payload"];

/// What a payload means, in its adapter's words. The policy's rules, its budgets and standing approvals read this.
///
/// A fact is a text, a number, a boolean or a list of those. Leave out what a payload does not have.
///
/// ```
/// use approval_core::{Facts, Money};
///
/// let facts = Facts::default()
///     .with_target("customer", "cus_1")
///     .with("currency", "usd")
///     .with_cost(Money::from_micros(12_500_000));
/// assert_eq!(facts.get("customer").and_then(|fact| fact.as_str()), Some("cus_1"));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    facts: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    target: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_usd: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_member: Option<String>,
    #[serde(skip)]
    handling: Handling,
}

/// How the gate treats a payload of an adapter that is built in or that the policy declares. No plug-in can say this.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Handling {
    /// The only class that it may have.
    pub class: Option<Class>,
    /// Why a human is asked, whatever the policy's level.
    pub concern: Option<Concern>,
    /// It is a read: without a key, the same call is a new action once its agent has had the answer.
    pub repeats: bool,
    /// Where the answer comes from, if a stranger may have written it.
    pub untrusted: Option<String>,
    /// Of a self-run action: the object in the payload whose values a human may edit, since its agent runs the edit.
    pub editable: Option<&'static str>,
}

impl Facts {
    /// Adds a fact. `cost` and `payload` are not names for one.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.facts.insert(name.into(), value.into());
        self
    }

    /// Adds a fact that is part of the target: who or what the action touches.
    ///
    /// A standing approval covers every action with the same target, whatever else differs, so mark all that a human
    /// would want to be asked about. Where no fact is marked, the target is the whole payload.
    #[must_use]
    pub fn with_target(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        let name = name.into();
        self.target.push(name.clone());
        self.with(name, value)
    }

    /// Sets what the action costs, in US dollars.
    #[must_use]
    pub fn with_cost(self, cost: Money) -> Self {
        Self { cost_usd: Some(cost), ..self }
    }

    /// Names the payload's member that the cost comes from, with dots between nested names. Where the target is the
    /// whole payload, that member is left out, so that a standing approval also covers a lower amount.
    #[must_use]
    pub fn with_cost_member(self, member: impl Into<String>) -> Self {
        Self { cost_member: Some(member.into()), ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_handling(self, handling: Handling) -> Self {
        Self { handling, ..self }
    }

    #[doc(hidden)]
    pub fn handling(&self) -> &Handling {
        &self.handling
    }

    /// The fact of that name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.facts.get(name)
    }

    /// Every fact, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.facts.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The cost, unless none is stated or it is negative.
    pub fn cost(&self) -> Option<Money> {
        self.cost_usd.filter(|&cost| cost >= Money::ZERO)
    }

    /// Marks `names` as the target. That one of them is absent is then part of the target too.
    pub(crate) fn marking(mut self, names: &[&str]) -> Self {
        self.target.extend(names.iter().map(|&name| name.to_owned()));
        self
    }

    pub(crate) fn states_cost(&self) -> bool {
        self.cost_usd.is_some()
    }

    /// The facts that are marked as the target, if any is.
    #[doc(hidden)]
    pub fn marked_target(&self) -> Option<Value> {
        let marked = self.target.iter().map(|name| (name.clone(), self.get(name).cloned().unwrap_or_default()));
        (!self.target.is_empty()).then(|| Value::Object(marked.collect()))
    }

    pub(crate) fn cost_member(&self) -> Option<&str> {
        self.cost().and(self.cost_member.as_deref())
    }

    /// Refuses a fact, a target or a cost that is not among an adapter's [names](crate::Adapter::fact_names).
    #[doc(hidden)]
    pub fn check_declared(&self, declared: &[&str]) -> Result<(), Failure> {
        let names = self.facts.keys().chain(&self.target).map(String::as_str);
        names.chain(self.states_cost().then_some("cost")).find(|name| !declared.contains(name)).map_or(Ok(()), |name| {
            let message =
                format!("the adapter states {name:?}, which is not in its `fact_names`; its author must list it");
            Err(Failure::refused("adapter-facts-invalid", message))
        })
    }

    pub(crate) fn check_class(&self, class: &Class) -> Result<(), Refusal> {
        self.handling.class.as_ref().filter(|&own| own != class).map_or(Ok(()), |own| {
            let message =
                format!("the policy makes this call {own}, so it cannot be {class}; propose it with no class");
            Err(Refusal::new(Code::AdapterClassMismatch, message))
        })
    }

    /// What is wrong with them, if anything.
    pub(crate) fn flaw(&self) -> Option<String> {
        if let Some((name, _)) = self.iter().find(|(name, value)| RESERVED_FACTS.contains(name) || !is_fact(value)) {
            return Some(format!("{name:?} is a reserved name, or not a text, a number, a boolean or a list of those"));
        }
        self.cost()?.to_string().parse::<Money>().err().map(|error| format!("the cost is out of range: {error}"))
    }
}

pub(crate) fn is_fact(value: &Value) -> bool {
    let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    value.as_array().map_or_else(|| is_plain(value), |list| list.iter().all(is_plain))
}
