//! Adding the hook to a host's settings. The text is spliced, so every other byte stays as its owner wrote it.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json, value::RawValue};

use crate::{Host, host::EVENT};

/// How long after its wait for a human the hook denies, whatever it is doing.
pub const GRACE: Duration = Duration::from_secs(10);
/// How long after that wait the host gives up on the hook, and lets the call through.
const HOST_GRACE: Duration = Duration::from_secs(30);

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Host {
    /// The project's settings file, below the workspace.
    pub fn settings_file(self) -> &'static str {
        match self {
            Self::ClaudeCode => ".claude/settings.json",
            Self::Codex => ".codex/hooks.json",
        }
    }

    /// The settings with `command` as a hook for every tool. It replaces an earlier one of ours.
    pub fn with_hook(self, settings: &str, command: &str, wait: Duration) -> Result<String, String> {
        let body = settings.trim_start_matches('\u{feff}');
        if body.trim().is_empty() {
            return self.with_hook("{}\n", command, wait);
        }
        let parsed = approval_jcs::parse(body.as_bytes()).map_err(|error| error.to_string())?;
        if parsed["disableAllHooks"] == true {
            return Err("`disableAllHooks` is true, so no hook would run; remove it".into());
        }
        let mut hook =
            json!({ "type": "command", "command": command, "timeout": wait.saturating_add(HOST_GRACE).as_secs() });
        if self == Self::ClaudeCode {
            hook["onFailure"] = "block".into();
        }
        let group = json!({ "matcher": "*", "hooks": [hook] });
        let top = body.trim();
        let Some(hooks) = members(top, "the file")?.remove("hooks").map(RawValue::get) else {
            return Ok(append(settings, top, Some("hooks"), &json!({ EVENT: [group] })));
        };
        let Some(groups) = members(hooks, "`hooks`")?.remove(EVENT).map(RawValue::get) else {
            return Ok(append(settings, hooks, Some(EVENT), &json!([group])));
        };
        let listed: Vec<&RawValue> =
            serde_json::from_str(groups).map_err(|_| format!("`hooks.{EVENT}` must be a list"))?;
        let ours: Vec<_> =
            listed.iter().filter_map(|group| Some((group.get(), self.own_group(group.get())?))).collect();
        match ours[..] {
            [] => Ok(append(settings, groups, None, &group)),
            [(earlier, true)] => {
                Ok(splice(settings, earlier, &laid_out(settings, &group, indent_of(settings, earlier))))
            }
            _ => Err(format!(
                "`hooks.{EVENT}` already runs `hook {}` beside other hooks or twice; remove it there",
                self.name()
            )),
        }
    }

    /// If a group runs this hook, whether it runs nothing else.
    fn own_group(self, group: &str) -> Option<bool> {
        let group: Value = serde_json::from_str(group).ok()?;
        let hooks = group["hooks"].as_array()?;
        let is_ours =
            |command: &str| command.contains("approval") && command.contains(&format!(" hook {}", self.name()));
        hooks.iter().any(|hook| hook["command"].as_str().is_some_and(is_ours)).then_some(hooks.len() == 1)
    }
}

fn members<'a>(object: &'a str, name: &str) -> Result<Members<'a>, String> {
    serde_json::from_str(object).map_err(|_| format!("{name} must be a JSON object"))
}

/// Adds a last member to `container`, an object or list that is a slice of `text`.
fn append(text: &str, container: &str, key: Option<&str>, value: &Value) -> String {
    let content = container[..container.len() - 1].trim_end();
    let gap = &container[content.len()..container.len() - 1];
    let (outer, newline) = (indent_of(text, container), newline(text));
    let inner = format!("{outer}{}", indent_unit(text));
    let (comma, key) =
        (if content.len() > 1 { "," } else { "" }, key.map(|key| format!("\"{key}\": ")).unwrap_or_default());
    splice(text, gap, &format!("{comma}{newline}{inner}{key}{}{newline}{outer}", laid_out(text, value, &inner)))
}

/// Replaces `part`, which is a slice of `text`.
fn splice(text: &str, part: &str, new: &str) -> String {
    let start = offset(text, part);
    [&text[..start], new, &text[start + part.len()..]].concat()
}

fn laid_out(text: &str, value: &Value, indent: &str) -> String {
    let line = |line: &str| indent_unit(text).repeat((line.len() - line.trim_start().len()) / 2) + line.trim_start();
    format!("{value:#}").lines().map(line).collect::<Vec<_>>().join(&format!("{}{indent}", newline(text)))
}

fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// The indentation of the line on which `part` starts.
fn indent_of<'a>(text: &'a str, part: &str) -> &'a str {
    leading_space(text[..offset(text, part)].rsplit('\n').next().unwrap_or_default())
}

fn indent_unit(text: &str) -> &str {
    text.lines().map(leading_space).find(|indent| !indent.is_empty()).unwrap_or("  ")
}

fn leading_space(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
