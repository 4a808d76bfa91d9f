//! Write an adapter around a struct, which gives its schema, its validation, its description and its facts.
//!
//! ```
//! use approval_core::typed::{Cost, Typed, TypedAdapter, payload};
//! use approval_core::{Adapter, Approved, Failure, Receipt, async_trait, json};
//!
//! payload! {
//!     /// Adds to a customer's balance.
//!     struct Credit {
//!         customer: String,
//!         #[schemars(range(min = 1))]
//!         cents: u32,
//!     }
//! }
//!
//! struct Credits;
//!
//! #[async_trait]
//! impl TypedAdapter for Credits {
//!     type Payload = Credit;
//!     const NAME: &str = "credit";
//!     const CLASS: &str = "financial.credit";
//!     const TARGET: &[&str] = &["customer"];
//!     const COST: Cost = Cost::cents("cents");
//!
//!     async fn act(&self, credit: Credit, _: &Approved) -> Result<Receipt, Failure> {
//!         println!("{} cents to {}", credit.cents, credit.customer);
//!         Ok(Receipt::default())
//!     }
//! }
//!
//! let adapter = Typed::new(Credits);
//! let facts = adapter.facts(&json!({"customer": "cus_1", "cents": 1250}))?;
//! assert_eq!(facts.cost(), "12.50".parse().ok());
//! let refused = adapter.validate(&json!({"customer": "cus_1", "cents": "1250"})).unwrap_err();
//! assert_eq!(refused.message, "`cents` must be an integer");
//! # Ok::<(), Failure>(())
//! ```
//!
//! A payload is valid if it fits the schema, and the struct holds all of it unchanged. So an unknown member is refused
//! at every depth, with or without `deny_unknown_fields`, and so is a value that the struct would read as another.
//!
//! Limits from `#[schemars(range(..))]` and `#[schemars(length(..))]` are enforced. A type that asks for what is not,
//! such as a pattern, a set or recursion, has every payload refused with `adapter-type-invalid`, which says why. A
//! `format` is a hint to the agent, as in JSON Schema. Put other rules in [`TypedAdapter::validate`].

mod cost;
mod description;
mod read;
mod schema;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
pub use cost::Cost;
pub use schemars;
use schemars::JsonSchema;
pub use serde;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

#[doc(inline)]
pub use crate::__typed_payload as payload;
use crate::{
    ActionKey, Adapter, Approved, CredentialSpec, Credentials, Facts, Failure, Observation, Payload, Reading, Receipt,
    Window,
    adapter::{DEFAULT_TIMEOUT, RESERVED_FACTS, is_fact},
};

/// Derives `Serialize`, `Deserialize` and `JsonSchema` for each struct and enum inside, so that your crate need not
/// depend on serde or schemars. Their attributes work as usual, and doc comments become the schema's descriptions.
#[doc(hidden)]
#[macro_export]
macro_rules! __typed_payload {
    ($($item:item)*) => {$(
        #[derive($crate::typed::serde::Serialize, $crate::typed::serde::Deserialize, $crate::typed::schemars::JsonSchema)]
        #[serde(crate = "approval_core::typed::serde")]
        #[schemars(crate = "approval_core::typed::schemars")]
        $item
    )*};
}

/// An adapter whose payload is a Rust type. [`Typed::new`] makes an [`Adapter`] of it.
#[async_trait]
pub trait TypedAdapter: Send + Sync {
    /// A struct, or an enum of structs. Declare it in [`payload!`], or derive the three traits yourself.
    ///
    /// The approver sees every member, with any default filled in. Each that is a text, a number, a boolean or a list
    /// of those is also a fact of the same name.
    type Payload: Serialize + DeserializeOwned + JsonSchema + Send + Sync;

    /// As [`Adapter::name`].
    const NAME: &str;

    /// The class that it serves.
    const CLASS: &str;

    /// The facts that say who or what the action touches; see [`Facts::with_target`]. With none, the target is the whole
    /// payload, less the member of the cost.
    const TARGET: &[&str] = &[];

    /// The member that holds the cost.
    const COST: Cost = Cost::NONE;

    /// The names that [`facts`](Self::facts) adds, with `cost` if it works one out.
    const MORE_FACTS: &[&str] = &[];

    /// As [`Adapter::act`].
    async fn act(&self, payload: Self::Payload, action: &Approved) -> Result<Receipt, Failure>;

    /// As [`Adapter::credentials`].
    fn credentials(&self) -> Vec<CredentialSpec> {
        Vec::new()
    }

    /// As [`Adapter::reversible`]. The default is `Some(false)`.
    fn reversible(&self) -> Option<bool> {
        Some(false)
    }

    /// Refuses what the type cannot rule out. No other method is given a payload that this refuses.
    fn validate(&self, _payload: &Self::Payload) -> Result<(), Failure> {
        Ok(())
    }

    /// Adds to the facts that the members give.
    fn facts(&self, _payload: &Self::Payload, facts: Facts) -> Result<Facts, Failure> {
        Ok(facts)
    }

    /// Adds to the reading that shows every member.
    fn describe(&self, _payload: &Self::Payload, reading: Reading) -> Reading {
        reading
    }

    /// As [`Adapter::reference`].
    fn reference(&self, _key: &ActionKey, _payload: &Self::Payload) -> Option<String> {
        None
    }

    /// As [`Adapter::precheck`].
    async fn precheck(&self, _payload: &Self::Payload, _credentials: &Credentials) -> Result<(), Failure> {
        Ok(())
    }

    /// As [`Adapter::probe`].
    async fn probe(&self, _credentials: &Credentials) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// As [`Adapter::observe`].
    async fn observe(&self, _window: Window, _credentials: &Credentials) -> Result<Option<Observation>, Failure> {
        Ok(None)
    }

    /// As [`Adapter::timeout`]. The default is five minutes.
    fn timeout(&self) -> Option<Duration> {
        Some(DEFAULT_TIMEOUT)
    }
}

/// A [`TypedAdapter`] as an [`Adapter`]. It refuses a payload of the wrong shape with the code `NAME-payload-invalid`.
#[derive(Debug)]
pub struct Typed<A> {
    adapter: A,
    schema: Value,
    fact_names: Vec<String>,
    /// A mistake of the author's, for which every payload is refused.
    flaw: Option<String>,
}

impl<A: TypedAdapter> Typed<A> {
    /// Wraps `adapter`.
    pub fn new(adapter: A) -> Self {
        let (schema, unenforced) = schema::of::<A::Payload>();
        let members = schema::members(&schema);
        let stated = members.iter().filter(|(name, member)| !RESERVED_FACTS.contains(name) && schema::is_fact(member));
        let mut fact_names: Vec<_> = stated.map(|(name, _)| *name).chain(A::MORE_FACTS.iter().copied()).collect();
        let unknown_target = A::TARGET.iter().find(|name| !fact_names.contains(name));
        let unknown_cost = A::COST.member().filter(|cost| members.iter().all(|(name, _)| name != cost));
        let flaw = unenforced
            .or(unknown_target.map(|name| format!("TARGET names `{name}`, which is not one of its facts")))
            .or(unknown_cost.map(|name| format!("COST names `{name}`, which is not one of its members")));
        fact_names.extend(A::COST.member().map(|_| "cost"));
        fact_names.sort_unstable();
        fact_names.dedup();
        Self { adapter, fact_names: fact_names.into_iter().map(Into::into).collect(), schema, flaw }
    }

    /// The payload as its type, and as the JSON that the type writes, which has the defaults.
    fn read(&self, payload: &Value) -> Result<(A::Payload, Value), Failure> {
        if let Some(flaw) = &self.flaw {
            let message = format!("the author of the adapter {} must change its payload's type: {flaw}", A::NAME);
            return Err(Failure::refused("adapter-type-invalid", message));
        }
        let (typed, written) = read::strictly(&self.schema, payload).map_err(Self::invalid)?;
        A::COST.of(&written).map_err(Self::invalid)?;
        self.adapter.validate(&typed)?;
        Ok((typed, written))
    }

    fn invalid(problem: String) -> Failure {
        Failure::refused(format!("{}-payload-invalid", A::NAME), problem)
    }
}

#[async_trait]
impl<A: TypedAdapter> Adapter for Typed<A> {
    fn name(&self) -> &str {
        A::NAME
    }

    fn classes(&self) -> Vec<&str> {
        vec![A::CLASS]
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.adapter.act(self.read(action.payload())?.0, action).await
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.adapter.credentials()
    }

    fn reversible(&self) -> Option<bool> {
        self.adapter.reversible()
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        self.read(payload).map(drop)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        let (typed, written) = self.read(payload)?;
        let mut facts = Facts::default();
        for name in self.fact_names.iter().map(String::as_str) {
            // A name that the adapter works out is never the agent's to give.
            let is_member = !RESERVED_FACTS.contains(&name) && !A::MORE_FACTS.contains(&name);
            // The gate refuses a target that is no fact, such as a list with a null. Left out, it would pass for absent.
            let is_stated = |value: &&Value| is_fact(value) || (A::TARGET.contains(&name) && !value.is_null());
            if let Some(value) = written.get(name).filter(is_stated).filter(|_| is_member) {
                facts = facts.with(name, value.clone());
            }
        }
        if let Some((cost, member)) = A::COST.of(&written).map_err(Self::invalid)?.zip(A::COST.member()) {
            facts = facts.with_cost(cost).with_cost_member(member);
        }
        Ok(self.adapter.facts(&typed, facts)?.marking(A::TARGET))
    }

    fn fact_names(&self) -> Vec<&str> {
        self.fact_names.iter().map(String::as_str).collect()
    }

    fn schema(&self) -> Value {
        self.schema.clone()
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        let (typed, written) = self.read(payload).ok()?;
        Some(self.adapter.describe(&typed, description::of(&self.schema, payload, written)))
    }

    fn reference(&self, key: &ActionKey, payload: &Payload) -> Option<String> {
        self.adapter.reference(key, &self.read(payload.value()).ok()?.0)
    }

    async fn precheck(&self, payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        self.adapter.precheck(&self.read(payload)?.0, credentials).await
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        self.adapter.probe(credentials).await
    }

    async fn observe(&self, window: Window, credentials: &Credentials) -> Result<Option<Observation>, Failure> {
        self.adapter.observe(window, credentials).await
    }

    fn timeout(&self) -> Option<Duration> {
        self.adapter.timeout()
    }
}
