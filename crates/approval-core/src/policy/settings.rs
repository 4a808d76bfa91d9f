//! A policy's meaning as flat keys and values, each with a sense of which way is stricter.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    time::Duration,
};

use approval_log::format_duration;
use serde::Serialize;

use super::{Change, Policy, Provenance, Resolution};

/// Which way a change goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeEffect {
    /// Something is allowed that was not, even if something else no longer is.
    Loosens,
    /// Less is allowed, or more is watched.
    Tightens,
    /// Neither.
    Changes,
}

/// How a setting's values compare.
#[derive(Debug)]
pub(super) enum Scale {
    /// An upper bound: a higher one, or none, is looser.
    Maximum(i128),
    /// A degree of scrutiny: a lower one, or none, is looser.
    Scrutiny(f64),
    /// Allows something, so any new value is looser.
    Permission,
    /// Allows each member, and nothing when absent.
    Permissions(BTreeSet<String>),
    /// Allows only its members, and everything when absent.
    OnlyThese(BTreeSet<String>),
    /// Gives something another class, so adding, changing or removing it may each loosen.
    Rerouting,
    Neutral,
}

#[derive(Debug, Default)]
pub(super) struct Settings(BTreeMap<String, (String, Scale)>);

impl Settings {
    pub fn add(&mut self, key: impl Into<String>, value: Option<impl Display>, scale: Scale) {
        self.0.extend(value.map(|value| (key.into(), (value.to_string(), scale))));
    }

    pub fn max<T: Display + Copy>(&mut self, key: impl Into<String>, value: Option<T>, size: impl Fn(T) -> i128) {
        self.add(key, value, Scale::Maximum(value.map_or(0, size)));
    }

    pub fn max_duration(&mut self, key: &str, value: Option<Duration>) {
        self.add(key, value.map(format_duration), Scale::Maximum(value.unwrap_or_default().as_millis().cast_signed()));
    }

    pub fn rate(&mut self, key: &str, value: Option<f64>) {
        self.add(key, value.filter(|&rate| rate > 0.0), Scale::Scrutiny(value.unwrap_or(0.0)));
    }

    pub fn permissions(&mut self, key: impl Into<String>, members: &[String]) {
        self.set(key, members, Scale::Permissions);
    }

    pub fn only_these(&mut self, key: impl Into<String>, members: &[String]) {
        self.set(key, members, Scale::OnlyThese);
    }

    fn set(&mut self, key: impl Into<String>, members: &[String], scale: fn(BTreeSet<String>) -> Scale) {
        let members: BTreeSet<_> = members.iter().cloned().collect();
        let listed = members.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        self.add(key, (!members.is_empty()).then(|| format!("[{listed}]")), scale(members));
    }

    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, (value, _))| (key.as_str(), value.as_str()))
    }

    pub fn changes_to(&self, newer: &Self) -> Vec<Change> {
        let keys: BTreeSet<_> = self.0.keys().chain(newer.0.keys()).collect();
        let change = |key: &String| {
            let (old, new) = (self.0.get(key), newer.0.get(key));
            let [before, after] = [old, new].map(|setting| setting.map(|(value, _)| value.clone()));
            let effect = effect(old.map(|(_, scale)| scale), new.map(|(_, scale)| scale));
            (before != after).then(|| Change { effect, key: key.clone(), before, after, note: None })
        };
        keys.into_iter().filter_map(change).collect()
    }
}

fn effect(old: Option<&Scale>, new: Option<&Scale>) -> ChangeEffect {
    use Scale::*;
    let by_looseness = |order| match order {
        Ordering::Greater => ChangeEffect::Loosens,
        Ordering::Less => ChangeEffect::Tightens,
        Ordering::Equal => ChangeEffect::Changes,
    };
    match (old, new) {
        (Some(Neutral), _) | (_, Some(Neutral)) => ChangeEffect::Changes,
        (Some(Maximum(old)), Some(Maximum(new))) => by_looseness(new.cmp(old)),
        (Some(Scrutiny(old)), Some(Scrutiny(new))) => by_looseness(old.total_cmp(new)),
        (Some(Permissions(old) | OnlyThese(old)), Some(Permissions(new) | OnlyThese(new))) if new.is_subset(old) => {
            ChangeEffect::Tightens
        }
        (None, Some(Maximum(_) | Scrutiny(_) | OnlyThese(_))) | (Some(Permission | Permissions(_)), None) => {
            ChangeEffect::Tightens
        }
        _ => ChangeEffect::Loosens,
    }
}

impl Policy {
    /// Everything but the classes and the named rules, whose meaning depends on each other.
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        Resolution::bare(self.defaults.autonomy, Provenance::Default)
            .describe_level("defaults.autonomy", &mut settings);
        settings.max_duration("defaults.approval_ttl", self.approval_ttl());
        settings.add("defaults.token_delivery", self.seals_tokens().then_some("sealed"), Scale::Permission);
        for approver in &self.approvers {
            settings.permissions(format!("approvers.{}.channels", approver.id), &approver.channels);
            settings.add(
                format!("approvers.{}.senders.telegram", approver.id),
                approver.telegram_id,
                Scale::Permission,
            );
        }
        self.budgets().for_each(|(scope, limits)| limits.describe(&format!("budgets.{scope}"), &mut settings));
        settings.rate("audit.supervised_sample_rate", self.audit.sample_rate);
        settings.add("audit.sampling_secret_env", self.sampling_secret_env(), Scale::Neutral);
        settings.max_duration("audit.skew_tolerance", Some(self.skew_tolerance()));
        settings.permissions("audit.checkpoint_keys", self.checkpoint_keys());
        settings.max_duration("audit.checkpoint_every", self.checkpoint_every());
        settings.add("vault.passphrase_env", Some(self.passphrase_env()), Scale::Neutral);
        settings.add("channels.telegram.token_env", Some(self.telegram_token_env()), Scale::Neutral);
        settings.add("channels.telegram.chat_id_env", Some(self.telegram_chat_id_env()), Scale::Neutral);
        settings.add("channels.web.port", self.web_port(), Scale::Neutral);
        settings.add("payload_retention", self.payload_retention.map(format_duration), Scale::Neutral);
        for entry in &self.protected_paths {
            let scrutiny = Scale::Scrutiny(self.resolve(&entry.class, None).strictness());
            settings.add(format!("protected_paths.{:?}", entry.path), Some(&entry.class), scrutiny);
        }
        self.extensions.describe(&mut settings);
        self.unsupported.describe(&mut settings);
        settings
    }
}

impl Resolution {
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        self.describe_level("autonomy", &mut settings);
        settings.add("allow_irreversible", self.allows_irreversible.then_some(true), Scale::Permission);
        self.describe_terms(&mut settings);
        settings
    }

    fn describe_level(&self, key: &str, settings: &mut Settings) {
        settings.add(key, Some(self.level()), Scale::Scrutiny(self.strictness()));
    }

    pub(super) fn describe_terms(&self, settings: &mut Settings) {
        settings.only_these("approvers", self.approvers.as_deref().unwrap_or_default());
        settings.rate("retro_rate", self.retro_rate);
        self.limits.describe("limits", settings);
    }
}
