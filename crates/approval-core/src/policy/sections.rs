//! The small sections of the policy block: `defaults`, `approvers`, `audit` and `channels`.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Autonomy,
    unsupported::{self, Unsupported},
};
use crate::document::{Field, Result, Table};

const CHANNELS: &[&str] = &["cli", "web", "telegram"];
const ED25519_SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

#[derive(Debug, Clone)]
pub(super) struct Defaults {
    pub autonomy: Autonomy,
    pub approval_ttl: Option<Duration>,
    pub seals_tokens: bool,
}

impl Defaults {
    pub fn read(top: &Table, unsupported: &mut Unsupported) -> Result<Self> {
        let keys = [
            "autonomy",
            "channel",
            "approval_ttl",
            "on_expiry",
            "token_delivery",
            "unmapped_tool",
            "unclassified_command",
        ];
        let table = top.section("defaults", &keys)?;
        // Expiry always rejects, so the one allowed value needs no field.
        table.optional("on_expiry", |field| field.one_of(&["reject"]))?;
        unsupported.note(&table, "channel", Field::id)?;
        unsupported.note(&table, "unmapped_tool", |field| unsupported::only_lenient(field, "record", "ask"))?;
        unsupported
            .note(&table, "unclassified_command", |field| unsupported::only_lenient(field, "abstain", "deny"))?;
        let delivery = table.optional("token_delivery", |field| field.one_of(&["manual", "sealed"]))?;
        Ok(Self {
            autonomy: table.optional("autonomy", default_autonomy)?.unwrap_or(Autonomy::Manual),
            approval_ttl: table.optional("approval_ttl", Field::duration)?,
            seals_tokens: delivery == Some("sealed"),
        })
    }
}

fn default_autonomy(field: Field) -> Result<Autonomy> {
    if field.as_text() == Some(Autonomy::SupervisedLive.name()) {
        return Err(field.fault("supervised-live cannot be the default; set it on a class, with a `live_rate`"));
    }
    Autonomy::read(field)
}

/// A person described under `approvers`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Approver {
    /// The part of their identity after `human:`.
    pub id: String,
    /// Where they may decide.
    pub channels: Vec<String>,
    /// The Telegram account that speaks for them.
    pub telegram_id: Option<u64>,
}

pub(super) fn read_approvers(field: Field, unsupported: &mut Unsupported) -> Result<Vec<Approver>> {
    let mut owners = HashMap::new();
    field.by_id(|id, field| {
        let table = field.table(&["channels", "senders"])?;
        let channels = table.required("channels", "[cli]")?.non_empty_list(Field::id)?;
        for other in channels.iter().filter(|name| !CHANNELS.contains(&name.as_str())) {
            unsupported.add(format!("approvers.{id}.channels.{other}"), "listed");
        }
        let senders = table.section("senders", &["telegram", "edgeos"])?;
        unsupported.note(&senders, "edgeos", |field| Ok(field.canonical()))?;
        let telegram_id = senders.optional("telegram", |field| {
            let account = telegram_account(&field)?;
            match owners.insert(account, id.to_owned()) {
                Some(owner) => Err(field.fault(format_args!("this account is already {owner}'s; list it only once"))),
                None => Ok(account),
            }
        })?;
        Ok(Approver { id: id.into(), channels, telegram_id })
    })
}

fn telegram_account(field: &Field) -> Result<u64> {
    let text = field.as_text().unwrap_or_default();
    if text.starts_with("hmac-sha256:") {
        return Err(field.fault("hashed sender ids are not supported; write the numeric account id"));
    }
    text.parse().ok().filter(|&id| id > 0).ok_or_else(|| field.expected("a numeric Telegram account id"))
}

#[derive(Debug, Clone)]
pub(super) struct Audit {
    pub sample_rate: Option<f64>,
    pub sampling_secret_env: Option<String>,
    pub skew_tolerance: Duration,
    pub checkpoint_keys: Vec<String>,
    pub checkpoint_every: Option<Duration>,
}

impl Audit {
    pub fn read(top: &Table) -> Result<Self> {
        let keys =
            ["supervised_sample_rate", "sampling_secret_env", "skew_tolerance", "checkpoint_keys", "checkpoint_every"];
        let table = top.section("audit", &keys)?;
        Ok(Self {
            sample_rate: table.optional("supervised_sample_rate", Field::fraction)?,
            sampling_secret_env: table.optional("sampling_secret_env", variable_name)?,
            skew_tolerance: table.optional("skew_tolerance", Field::duration)?.unwrap_or(Duration::from_secs(2)),
            checkpoint_keys: table.optional("checkpoint_keys", |field| field.list(public_key))?.unwrap_or_default(),
            checkpoint_every: table.optional("checkpoint_every", Field::duration)?,
        })
    }
}

fn public_key(field: Field) -> Result<String> {
    let der = BASE64_STANDARD.decode(field.as_text().unwrap_or_default()).unwrap_or_default();
    match der.strip_prefix(ED25519_SPKI_PREFIX) {
        Some(key) if key.len() == 32 => field.text(),
        // Not quoted: it may be the private half.
        _ => Err(field.fault("expected an Ed25519 public key as base64 of DER SPKI, which starts MCowBQYDK2Vw")),
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Channels {
    pub telegram_token_env: Option<String>,
    pub telegram_chat_id_env: Option<String>,
    pub web_port: Option<u16>,
}

impl Channels {
    pub fn read(field: Field, unsupported: &mut Unsupported) -> Result<Self> {
        let all = field.open_table()?;
        for (_, other) in all.entries().filter(|(name, _)| !CHANNELS.contains(name)) {
            unsupported.add(other.path().into(), other.canonical());
            other.open_table()?;
        }
        let telegram = all.section("telegram", &["token_env", "chat_id_env", "delivery", "prompt"])?;
        let web = all.section("web", &["port", "prompt"])?;
        unsupported.note(&telegram, "delivery", |field| field.one_of(&["paced", "burst"]))?;
        unsupported.prompt(&telegram)?;
        unsupported.prompt(&web)?;
        unsupported.prompt(&all.section("cli", &["prompt"])?)?;
        Ok(Self {
            telegram_token_env: telegram.optional("token_env", variable_name)?,
            telegram_chat_id_env: telegram.optional("chat_id_env", variable_name)?,
            web_port: web.optional("port", port)?,
        })
    }
}

fn port(field: Field) -> Result<u16> {
    let port = field.as_unquoted().and_then(|text| text.parse().ok());
    port.filter(|&port| port > 0).ok_or_else(|| field.expected("a port from 1 to 65535"))
}

pub(super) fn variable_name(field: Field) -> Result<String> {
    let name = field.as_text().unwrap_or_default();
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && name.starts_with(|c: char| !c.is_ascii_digit()) {
        return Ok(name.into());
    }
    // Not quoted: the usual mistake is to paste the secret itself.
    Err(field.fault("expected the name of an environment variable, such as MY_SECRET, and never its value"))
}
