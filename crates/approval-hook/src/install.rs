//! Adding the hook to a host's settings. The text is spliced, so every other byte stays as its owner wrote it.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde_json::{Value, json, value::RawValue};

use crate::{Host, saved};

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
            Self::Gemini => ".gemini/settings.json",
            Self::Copilot => ".github/hooks/approval.json",
        }
    }

    /// The command of this hook in the settings file of the workspace at `root`, if the host would run it.
    pub fn installed(self, root: &Path) -> Option<String> {
        let text = saved::text(&root.join(self.settings_file()))?;
        let settings =
            self.readable(text.trim_start_matches('\u{feff}')).ok().and_then(|it| it.parse::<Value>().ok())?;
        settings["hooks"][self.event()].as_array()?.iter().find_map(|entry| Some(self.own_command(entry)?.to_owned()))
    }

    /// The settings as plain JSON, with every value at the same place. Only Gemini takes comments.
    fn readable(self, settings: &str) -> Result<String, String> {
        let plain = if self == Self::Gemini { saved::without_comments(settings) } else { settings.into() };
        let parsed = approval_jcs::parse(plain.as_bytes()).map_err(|error| error.to_string())?;
        match (parsed["disableAllHooks"] == true, parsed["hooksConfig"]["enabled"] == false) {
            (true, _) => Err("`disableAllHooks` is true, so no hook would run; remove it".into()),
            (_, true) => Err("`hooksConfig.enabled` is false, so no hook would run; remove it".into()),
            _ => Ok(plain),
        }
    }

    /// One item of the host's list of hooks.
    fn entry(self, command: &str, wait: Duration) -> Value {
        let seconds = wait.saturating_add(HOST_GRACE).as_secs();
        let mut hook = json!({ "type": "command", "command": command, "timeout": seconds });
        match self {
            Self::ClaudeCode => hook["onFailure"] = "block".into(),
            Self::Codex => {}
            // A longer time than its timer can hold would end at once.
            Self::Gemini => hook["timeout"] = seconds.saturating_mul(1000).min(i32::MAX as u64).into(),
            // It skips an entry whose matcher is `*`.
            Self::Copilot => return json!({ "type": "command", "bash": command, "timeoutSec": seconds }),
        }
        json!({ "matcher": "*", "hooks": [hook] })
    }

    /// The settings with `command` as a hook for every tool. It replaces an earlier one of ours.
    pub fn with_hook(self, settings: &str, command: &str, wait: Duration) -> Result<String, String> {
        let body = settings.trim_start_matches('\u{feff}');
        if body.trim().is_empty() {
            return self.with_hook(
                if self == Self::Copilot { "{\n  \"version\": 1\n}\n" } else { "{}\n" },
                command,
                wait,
            );
        }
        if self == Self::Gemini && command.contains('$') {
            return Err("Gemini would expand the `$` in the path of the program or the workspace; move it".into());
        }
        let (plain, event, entry) = (self.readable(body)?, self.event(), self.entry(command, wait));
        let as_written = |part: &str| &body[offset(&plain, part)..][..part.len()];
        let append = |container: &str, key, value: &Value| {
            let filled = container[..container.len() - 1].trim_end().len();
            append(settings, as_written(container), filled, key, value)
        };
        let top = plain.trim();
        let Some(hooks) = members(top, "the file")?.remove("hooks").map(RawValue::get) else {
            return Ok(append(top, Some("hooks"), &json!({ event: [entry] })));
        };
        let Some(entries) = members(hooks, "`hooks`")?.remove(event).map(RawValue::get) else {
            return Ok(append(hooks, Some(event), &json!([entry])));
        };
        let listed: Vec<&RawValue> =
            serde_json::from_str(entries).map_err(|_| format!("`hooks.{event}` must be a list"))?;
        let parsed = listed.iter().filter_map(|text| Some((as_written(text.get()), text.get().parse::<Value>().ok()?)));
        match &parsed.filter(|(_, entry)| self.own_command(entry).is_some()).collect::<Vec<_>>()[..] {
            [] => Ok(append(entries, None, &entry)),
            [(earlier, ours)] if hooks_of(ours).len() == 1 => {
                Ok(splice(settings, earlier, &laid_out(settings, &entry, indent_of(settings, earlier))))
            }
            _ => Err(format!(
                "`hooks.{event}` already runs `hook {}` beside other hooks or twice; remove it there",
                self.name()
            )),
        }
    }

    fn own_command(self, entry: &Value) -> Option<&str> {
        let mut commands = hooks_of(entry).iter().filter_map(|hook| hook["command"].as_str().or(hook["bash"].as_str()));
        commands.find(|command| command.contains("approval") && command.contains(&format!(" hook {}", self.name())))
    }
}

/// An entry is a group of hooks, or with Copilot a single one.
fn hooks_of(entry: &Value) -> &[Value] {
    entry["hooks"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice)
}

fn members<'a>(object: &'a str, name: &str) -> Result<Members<'a>, String> {
    serde_json::from_str(object).map_err(|_| format!("{name} must be a JSON object"))
}

/// Adds a last member to `container`, an object or list that is a slice of `text`. Its values end at `filled`.
fn append(text: &str, container: &str, filled: usize, key: Option<&str>, value: &Value) -> String {
    let gap = &container[filled..container.len() - 1];
    let (outer, newline) = (indent_of(text, container), newline(text));
    let inner = format!("{outer}{}", indent_unit(text));
    let (comma, key) = (if filled > 1 { "," } else { "" }, key.map(|key| format!("\"{key}\": ")).unwrap_or_default());
    let end = if gap.trim().is_empty() { format!("{newline}{outer}") } else { gap.into() };
    splice(text, gap, &format!("{comma}{newline}{inner}{key}{}{end}", laid_out(text, value, &inner)))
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
