//! `protected_paths`: files whose editing counts as editing the policy.

use std::collections::HashMap;

use approval_log::Class;

use super::{Policy, resolve::POLICY_EDIT};
use crate::document::{Fault, Field, Result, quote};

/// Names of the files and folders that steer the gate, an agent or CI. No policy may route them below `policy.edit`.
const BUILT_IN: &[&str] = &[
    "APPROVAL.md",
    "APPROVALS.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".approval",
    ".claude",
    ".codex",
    ".cursor",
    ".git",
    ".npmrc",
];

/// A file or folder under `protected_paths`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProtectedPath {
    /// Relative to the workspace, with no `.` or `..` segments. A folder ends in `/`.
    pub path: String,
    /// The class of an edit: `policy.edit` or a child of it.
    pub class: Class,
}

impl ProtectedPath {
    /// The names that are protected at any depth, whatever the policy lists.
    #[doc(hidden)]
    pub const BUILT_IN_NAMES: &[&str] = BUILT_IN;
    /// The folder that is protected at the top of the workspace.
    #[doc(hidden)]
    pub const BUILT_IN_FOLDER: &str = ".github/workflows/";
}

pub(super) fn read(field: Field, policy: &Policy) -> Result<Vec<ProtectedPath>> {
    let mut classes = HashMap::new();
    field.list(|field| {
        let entry = read_entry(field.clone())?;
        if classes.insert(entry.path.clone(), entry.class.clone()).is_some_and(|earlier| earlier != entry.class) {
            return Err(field.fault("this path is already listed with another class; keep one"));
        }
        if is_built_in(&entry.path) && is_looser_than_policy_edit(&entry.class, policy) {
            let advice = format_args!(
                "{} is always protected, and {} is looser than policy.edit; tighten that class or remove this entry",
                quote(&entry.path),
                entry.class
            );
            return Err(Fault { code: "protected-route-floor", ..field.fault(advice) });
        }
        Ok(entry)
    })
}

fn read_entry(field: Field) -> Result<ProtectedPath> {
    if !field.is_mapping() {
        let class = POLICY_EDIT.parse().map_err(|error| field.fault(error))?;
        return Ok(ProtectedPath { path: read_path(&field)?, class });
    }
    let table = field.table(&["path", "class"])?;
    let path = read_path(&table.required("path", "docs/")?)?;
    let class = table.required("class", "policy.edit.docs")?;
    let name = class.as_text().and_then(|text| text.strip_prefix("policy.edit.")).unwrap_or_default();
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) || name.contains(['.', '_']) {
        return Err(class.expected("policy.edit.NAME, where NAME is a letter and then a-z, 0-9 or -"));
    }
    Ok(ProtectedPath { path, class: class.parse()? })
}

fn read_path(field: &Field) -> Result<String> {
    let text = field.as_text().unwrap_or_default();
    let segments: Vec<_> = text.split('/').filter(|segment| !["", "."].contains(segment)).collect();
    let is_literal = !text.contains(|c: char| c.is_control() || "*?[]{}\\".contains(c));
    if segments.is_empty() || segments.contains(&"..") || text.starts_with(['/', '~']) || !is_literal {
        return Err(field.expected("a relative file, or a folder ending in `/`, with no globs, backslashes or `..`"));
    }
    Ok(segments.join("/") + if text.ends_with('/') { "/" } else { "" })
}

/// Letter case is ignored, as some file systems ignore it.
fn is_built_in(path: &str) -> bool {
    let is_workflow = format!("{path}/").to_ascii_lowercase().starts_with(ProtectedPath::BUILT_IN_FOLDER);
    is_workflow
        || path.eq_ignore_ascii_case(".github/")
        || path.split('/').any(|segment| BUILT_IN.iter().any(|name| segment.eq_ignore_ascii_case(name)))
}

fn is_looser_than_policy_edit(class: &Class, policy: &Policy) -> bool {
    let (routed, floor) = (policy.resolve(class, None), policy.resolve_text(POLICY_EDIT));
    routed.strictness() < floor.strictness() || (routed.allows_irreversible && !floor.allows_irreversible)
}
