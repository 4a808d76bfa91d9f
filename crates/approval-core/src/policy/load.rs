//! The top level of the policy block.

use approval_log::Digest;

use super::{
    Policy,
    classes::Classes,
    extensions::Extensions,
    fences,
    limits::Limits,
    protected,
    sections::{Audit, Channels, Defaults, read_approvers, variable_name},
    unsupported::{self, Unsupported},
};
use crate::document::{self, Field, Result};

const KEYS: &[&str] = &[
    "version",
    "defaults",
    "approvers",
    "classes",
    "budgets",
    "audit",
    "vault",
    "channels",
    "payload_retention",
    "protected_paths",
    "daemon",
];

/// If it `is_strict`, a bare `true` or `false` is no name.
pub(super) fn load(bytes: &[u8], is_strict: bool) -> Result<Policy> {
    let text = document::decode(bytes)?;
    let blocks = fences::find(&document::normalize(text))?;
    let root = |node| Field::root(node).strict(is_strict);
    let top = root(&blocks.policy);
    unsupported::refuse(&top, &["read_scope", "daemons", "tools", "delegation", "exec"])?;
    Extensions::refuse_misplaced(&top)?;
    let top = top.table(KEYS)?;
    check_version(&top.required("version", "\"0.1\"")?)?;

    let mut unsupported = Unsupported::default();
    unsupported.daemon(&top)?;
    let budget = |scope: &str, field| Ok((scope.to_owned(), Limits::read_budget(field)?));
    let mut policy = Policy {
        text: text.into(),
        sha256: Digest::of(bytes),
        defaults: Defaults::read(&top, &mut unsupported)?,
        approvers: top.optional("approvers", |field| read_approvers(field, &mut unsupported))?.unwrap_or_default(),
        classes: top.optional("classes", Classes::read)?.unwrap_or_default(),
        budgets: top.optional("budgets", |field| field.by_id(budget))?.unwrap_or_default(),
        audit: Audit::read(&top)?,
        passphrase_env: top.section("vault", &["passphrase_env"])?.optional("passphrase_env", variable_name)?,
        channels: top.optional("channels", |field| Channels::read(field, &mut unsupported))?.unwrap_or_default(),
        payload_retention: top.optional("payload_retention", Field::duration)?,
        protected_paths: Vec::new(),
        extensions: blocks.extensions.as_ref().map(root).map(Extensions::read).transpose()?.unwrap_or_default(),
        unsupported,
    };
    // Last, because a path's class is judged by the rules.
    let protected_paths = top.optional("protected_paths", |field| protected::read(field, &policy))?;
    policy.protected_paths = protected_paths.unwrap_or_default();
    policy.check_quorums().map(|()| policy)
}

fn check_version(field: &Field) -> Result<()> {
    match (field.as_text(), field.as_unquoted()) {
        (Some("0.1"), None) => Ok(()),
        _ => Err(field.fault("write `version: \"0.1\"`, with the quotes")),
    }
}
