use std::{collections::BTreeMap, error::Error, fmt, sync::Arc};

use approval_core::{Adapter, Facts, Value};

use crate::FarSide;

/// Why a [`Case`] could not be made. Any error converts to it with `?`.
pub type SetupError = Box<dyn Error>;

/// An adapter with what it takes to try it once: a payload, credentials and a view of its effects.
#[must_use]
pub struct Case {
    pub(crate) adapter: Arc<dyn Adapter>,
    pub(crate) payload: Value,
    pub(crate) credentials: BTreeMap<String, String>,
    pub(crate) far_side: Option<Arc<dyn FarSide>>,
    pub(crate) class: Option<String>,
    pub(crate) content: Option<Vec<String>>,
    pub(crate) effect: Option<String>,
    pub(crate) facts: Option<Facts>,
    pub(crate) fixed: Vec<String>,
    pub(crate) waivers: BTreeMap<String, String>,
}

impl Case {
    /// A case in which `adapter` should carry out `payload` with success.
    pub fn new(adapter: impl Adapter + 'static, payload: Value) -> Self {
        Self::shared(Arc::new(adapter), payload)
    }

    pub(crate) fn shared(adapter: Arc<dyn Adapter>, payload: Value) -> Self {
        Self {
            adapter,
            payload,
            credentials: BTreeMap::new(),
            far_side: None,
            class: None,
            content: None,
            effect: None,
            facts: None,
            fixed: Vec::new(),
            waivers: BTreeMap::new(),
        }
    }

    /// Gives a credential that the adapter declares. Make a secret up, with at least eight characters.
    pub fn credential(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.credentials([(name, value)])
    }

    /// Gives several credentials.
    pub fn credentials(mut self, pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.credentials.extend(pairs.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Sets where the effects can be seen. It is dropped when the check ends. Without one, checks of effects are skipped.
    pub fn far_side(self, far_side: impl FarSide + 'static) -> Self {
        Self { far_side: Some(Arc::new(far_side)), ..self }
    }

    /// Sets the texts that the effect must carry. The default is every string and number in the payload.
    pub fn content(self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { content: Some(texts.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the action's class. The default is the adapter's first, or a made-up one if it lists none.
    pub fn class(self, class: impl Into<String>) -> Self {
        Self { class: Some(class.into()), ..self }
    }

    /// States the sample's whole effect, as the far side lists it. `{{any}}` stands for a value that differs each
    /// time. Without it, the check `exact_effect` prints the text to start from.
    pub fn effect(self, text: impl Into<String>) -> Self {
        Self { effect: Some(text.into()), ..self }
    }

    /// States the sample's facts, target and cost.
    pub fn facts(self, facts: Facts) -> Self {
        Self { facts: Some(facts), ..self }
    }

    /// Never acts on another value of the member at this JSON pointer, such as `/sandbox`.
    pub fn fixed(mut self, pointer: impl Into<String>) -> Self {
        self.fixed.push(pointer.into());
        self
    }

    /// Accepts that `check` cannot run or warns, and says why. The check is still tried, and a failure still counts.
    /// An unknown name or an empty reason fails the run.
    pub fn waive(mut self, check: impl Into<String>, reason: impl Into<String>) -> Self {
        self.waivers.insert(check.into(), reason.into());
        self
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Case").field("adapter", &self.adapter.name()).finish_non_exhaustive()
    }
}
