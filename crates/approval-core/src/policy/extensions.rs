//! The `yaml approval-extensions` block, which holds this product's own keys.
//!
//! A new key needs its name in `KEYS`, a field, and a line in each of `read` and `describe`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use approval_log::Digest;

use super::{
    Pattern,
    examples::Expectation,
    rules::{Rule, Rules},
    settings::{Scale, Settings},
};
use crate::document::{Field, Result};

const KEYS: &[&str] = &[
    "spend_within",
    "max_pending_per_agent",
    "outlast_checkout",
    "adapters",
    "hook",
    "http",
    "mcp",
    "notices",
    "rules",
    "may_vary",
    "examples",
];

#[derive(Debug, Clone, Default)]
pub(super) struct Extensions {
    pub spend_within: Option<Duration>,
    pub max_pending_per_agent: Option<u64>,
    pub outlast_checkout: bool,
    pub plugins: Vec<PluginPin>,
    pub hook: super::HookRules,
    pub http: Vec<super::HttpEntry>,
    pub mcp: Vec<super::McpServer>,
    pub notices: Vec<super::Destination>,
    pub rules: Rules,
    pub may_vary: Vec<(Pattern, Vec<String>)>,
    /// They allow and forbid nothing, so `describe` leaves them out.
    pub examples: Vec<Expectation>,
}

impl Extensions {
    pub fn read(field: Field) -> Result<Self> {
        let table = field.clone().table(KEYS)?;
        Ok(Self {
            spend_within: table.optional("spend_within", Field::duration)?,
            max_pending_per_agent: table.optional("max_pending_per_agent", Field::count)?,
            outlast_checkout: table.optional("outlast_checkout", Field::boolean)?.unwrap_or_default(),
            hook: table.optional("hook", super::HookRules::read)?.unwrap_or_default(),
            http: table.optional("http", |entries| super::HttpEntry::read_all(entries, &field))?.unwrap_or_default(),
            mcp: table.optional("mcp", |entries| super::McpServer::read_all(entries, &field))?.unwrap_or_default(),
            notices: table.optional("notices", |field| field.by_id(super::Destination::read))?.unwrap_or_default(),
            rules: table.optional("rules", |field| field.by_id(Rule::read))?.unwrap_or_default(),
            may_vary: table.optional("may_vary", read_may_vary)?.unwrap_or_default(),
            examples: table.optional("examples", |field| field.list(Expectation::read))?.unwrap_or_default(),
            plugins: table.optional("adapters", |field| field.by_id(PluginPin::read))?.unwrap_or_default(),
        })
    }

    pub fn describe(&self, settings: &mut Settings) {
        settings.max_duration("spend_within", self.spend_within);
        settings.max("max_pending_per_agent", self.max_pending_per_agent, i128::from);
        settings.add("outlast_checkout", self.outlast_checkout.then_some(true), Scale::Permission);
        self.hook.describe(settings);
        for (pattern, members) in &self.may_vary {
            settings.permissions(format!("may_vary.\"{pattern}\""), members);
        }
        self.http.iter().for_each(|entry| entry.describe(settings));
        self.mcp.iter().for_each(|server| server.describe(settings));
        self.notices.iter().for_each(|destination| destination.describe(settings));
        self.plugins.iter().for_each(|plugin| plugin.describe(settings));
    }

    pub fn refuse_misplaced(policy_block: &Field) -> Result<()> {
        let misplaced = KEYS.iter().find_map(|key| policy_block.peek(key));
        misplaced.map_or(Ok(()), |field| Err(field.fault("move this key to a `yaml approval-extensions` block")))
    }
}

fn read_may_vary(field: Field) -> Result<Vec<(Pattern, Vec<String>)>> {
    let member = |field: Field| {
        field.text_where("a member of the payload, such as note or arguments.limit", |path| {
            !path.split('.').any(str::is_empty)
        })
    };
    field
        .open_table()?
        .entries()
        .map(|(key, field)| Ok((Pattern::read(key, &field)?, field.one_or_more(member)?)))
        .collect()
}

/// An adapter that runs as a program of its own, pinned by its hash.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginPin {
    /// The adapter's name on the command line.
    pub name: String,
    /// The absolute path of the program.
    pub program: PathBuf,
    /// The hash that the program's file must have.
    pub sha256: Digest,
    /// The only vault entries that it may be given.
    pub credentials: Vec<String>,
}

impl PluginPin {
    fn read(name: &str, field: Field) -> Result<Self> {
        let table = field.table(&["program", "sha256", "credentials"])?;
        let is_absolute = |path: &str| Path::new(path).is_absolute() && !path.contains(char::is_control);
        Ok(Self {
            name: name.into(),
            program: table.required("program", "/path/to/program")?.text_where("an absolute path", is_absolute)?.into(),
            sha256: table.required("sha256", "<what sha256sum prints for the program>")?.parse()?,
            credentials: table.optional("credentials", |field| field.list(credential_name))?.unwrap_or_default(),
        })
    }

    fn describe(&self, settings: &mut Settings) {
        let key = format!("adapters.{}", self.name);
        settings.add(format!("{key}.program"), Some(format!("{:?}", self.program)), Scale::Permission);
        settings.add(format!("{key}.sha256"), Some(self.sha256), Scale::Permission);
        settings.permissions(format!("{key}.credentials"), &self.credentials);
    }
}

pub(super) fn credential_name(field: Field) -> Result<String> {
    if field.as_text().is_some_and(|name| name.to_ascii_lowercase().starts_with("approval.")) {
        return Err(
            field.fault("names under `approval.` are the gate's own keys, which are never given out; use another")
        );
    }
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic());
    field.text_where("the name of a vault entry, such as sms.api_key", is_name)
}
