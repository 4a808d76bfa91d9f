//! The `hook` key: an operator's own rules for the coding-agent hook.

use approval_log::Class;

use super::{
    Policy,
    settings::{Scale, Settings},
};
use crate::document::{Field, Result};

/// What the `hook` key says. Only the hook reads it.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct HookRules {
    /// The first words of a command, with single spaces between them, and its class.
    pub commands: Vec<(String, Class)>,
    /// The name of a host's tool, and its class.
    pub tools: Vec<(String, Class)>,
    /// Folders outside the workspace that count as inside. Each starts with `/` or `~/`.
    pub scratch: Vec<String>,
}

impl Policy {
    #[doc(hidden)]
    pub fn hook_rules(&self) -> &HookRules {
        &self.extensions.hook
    }
}

impl HookRules {
    pub(super) fn read(field: Field) -> Result<Self> {
        let table = field.table(&["commands", "tools", "scratch"])?;
        Ok(Self {
            commands: table.optional("commands", |field| read_rules(field, command_fault))?.unwrap_or_default(),
            tools: table.optional("tools", |field| read_rules(field, tool_fault))?.unwrap_or_default(),
            scratch: table.optional("scratch", |field| field.list(read_folder))?.unwrap_or_default(),
        })
    }

    /// Adding a rule and removing one can each loosen: either moves a command to a class that may be looser.
    pub(super) fn describe(&self, settings: &mut Settings) {
        for (section, rules) in [("commands", &self.commands), ("tools", &self.tools)] {
            for (pattern, class) in rules {
                settings.add(format!("hook.{section}.{pattern:?}"), Some(class), Scale::Rerouting);
            }
        }
        settings.permissions("hook.scratch", &self.scratch);
    }
}

fn read_rules(field: Field, fault: fn(&str) -> Option<&'static str>) -> Result<Vec<(String, Class)>> {
    let rule = |(pattern, field): (&str, Field)| match fault(pattern) {
        Some(advice) => Err(field.fault(advice)),
        None => Ok((pattern.to_owned(), field.parse()?)),
    };
    field.open_table()?.entries().map(rule).collect()
}

fn command_fault(pattern: &str) -> Option<&'static str> {
    let is_syntax = |c: char| c.is_control() || "|&;<>()$`'\"\\".contains(c);
    if pattern.split(' ').any(str::is_empty) || pattern.contains(is_syntax) {
        return Some("write the first words of one command with single spaces, and no quotes or shell operators");
    }
    pattern.split(' ').next()?.contains(['*', '=']).then_some("start with a program's name or path, without `*` or `=`")
}

fn tool_fault(pattern: &str) -> Option<&'static str> {
    let is_name = !pattern.is_empty() && pattern.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c));
    (!is_name).then_some("write a tool's name as its host spells it, such as mcp__github__get_*")
}

fn read_folder(field: Field) -> Result<String> {
    let is_folder = |path: &str| {
        let below = path.strip_prefix('~').unwrap_or(path).strip_prefix('/').unwrap_or_default();
        let is_literal = !below.contains(|c: char| c.is_control() || "*?[]{}\\$".contains(c));
        is_literal && below.strip_suffix('/').unwrap_or(below).split('/').all(|name| !["", ".", ".."].contains(&name))
    };
    field.text_where("a folder below / or ~/, such as /tmp/, with no globs or `..`", is_folder)
}
