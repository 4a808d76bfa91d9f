//! `approval setup mcp`: list a server's tools, draft their classes, and accept what has changed.

use std::{collections::BTreeMap, path::Path};

use approval_adapter_mcp::McpAdapter;
use approval_core::{
    Adapter, Class, Code, Differ, Refusal, Tools, Value, has_same_terms, json,
    plugin::PinnedProgram,
    policy::{Declared, McpServer, Policy},
    visible, visible_lines,
};
use clap::Args;

use super::{
    adapter::{ask, read_if_any, scripted},
    answers::Answers,
    entry::Drafted,
};
use crate::{
    context::{Context, Owner, unlock_or_create},
    process::block_on,
    prompt,
    reply::{Answer, Reply, say},
    verbs::policy::attest::warnings_text,
};

const UNMAPPED: &str = "-";

#[derive(Args)]
#[command(
    after_help = "Without a terminal it asks nothing: give each class with --class, and on stdin a JSON object of the \
                        credentials that are not stored yet. With only NAME, it looks again at a server that the policy has."
)]
pub struct Mcp {
    /// The entry's name under `mcp`
    name: String,
    /// The address of a server that speaks streamable HTTP
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// The vault entry that holds its bearer token
    #[arg(long, value_name = "ENTRY", requires = "url", conflicts_with = "command")]
    bearer: Option<String>,
    /// Give the program this variable, from the vault entry NAME.VARIABLE or from the entry that is named
    #[arg(long, value_name = "VARIABLE[=ENTRY]", requires = "command", conflicts_with = "url")]
    env: Vec<String>,
    /// Map a tool
    #[arg(long, value_name = "TOOL=CLASS", value_parser = mapping)]
    class: Vec<(String, Class)>,
    /// Take the tools that have changed since they were mapped as they now are
    #[arg(long)]
    accept_changes: bool,
    /// The server's program, by its absolute path, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

fn mapping(text: &str) -> Result<(String, Class), String> {
    let (tool, class) = text.rsplit_once('=').ok_or("write TOOL=CLASS, such as list_issues=read.tracker")?;
    Ok((tool.into(), class.parse().map_err(|error| format!("{error}"))?))
}

impl Mcp {
    pub fn run(mut self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let (workspace, is_asked) = (context.workspace()?, prompt::on_terminal() && !context.global.json);
        let owner = context.owner(&workspace)?;
        let vault = owner.unlocked.clone().map_or_else(|| unlock_or_create(&workspace), Ok)?.vault;
        let in_force = owner.gate.standing()?.last_attested;
        let earlier = in_force.as_deref().and_then(|policy| server(policy, &self.name).ok()).map(|it| &it.written);
        if is_asked && earlier.is_none() && self.url.is_none() && self.command.is_empty() {
            self.ask_where()?;
        }
        let mut entry = self.entry(earlier)?;
        let draft = |entry: &Value| match in_force.as_ref().filter(|_| earlier == Some(entry)) {
            Some(policy) => Ok((None, server(policy, &self.name)?.clone())),
            None => Drafted::new(&owner, "mcp", &self.name, &yaml(entry))
                .and_then(|drafted| Ok((server(&drafted.policy, &self.name)?.clone(), drafted)))
                .map(|(server, drafted)| (Some(drafted), server)),
        };
        let answers = Answers::over(vault);
        let mut asks_again = false;
        let listed = loop {
            let adapter = McpAdapter::new(&draft(&entry)?.1, &workspace.paths.root, None);
            take_credentials(&adapter, &answers, is_asked, asks_again)?;
            let mut failure = match block_on(adapter.probe_tools(&answers)) {
                Ok(listed) => break listed,
                Err(failure) => failure,
            };
            let has_none = adapter.credentials().is_empty();
            asks_again = is_asked && (!has_none || failure.adapter_code == Some(format!("{}-401", self.name)));
            if !asks_again {
                failure.message += &format!("; {}", answers.loss());
                return Err(failure);
            }
            say(&format!("That did not work: {}", visible(&failure.message)));
            if !prompt::yes(if has_none { "Does it take a bearer token?" } else { "Give the credentials again?" })? {
                return Err(Refusal::new(Code::Declined, answers.loss()));
            }
            if has_none {
                entry["auth"] = json!({"bearer": format!("{}.token", self.name)});
            }
        };
        self.map(&mut entry, &listed, is_asked)?;
        let (drafted, server) = draft(&entry)?;
        let (changed, diff) = changes(&owner, &server, &listed)?;
        if is_asked && !changed.is_empty() {
            say(&visible_lines(&diff));
        }
        let accepts = !changed.is_empty() && (self.accept_changes || is_asked && prompt::yes("Accept these changes?")?);
        let applied = drafted.map(|drafted| drafted.apply(&workspace, &owner, is_asked)).transpose()?;
        let warnings: Vec<String> = applied
            .and_then(|applied| serde_json::from_value(applied.member("warnings").clone()).ok())
            .unwrap_or_default();
        answers.save()?;
        let on_record = owner.gate.record_tools(&server, &listed, accepts.then_some(&owner.gesture))?;

        let unseen = if is_asked { String::new() } else { diff + &warnings_text(&warnings) };
        let mut text = unseen + &self.table(&server, &listed);
        if !on_record.missing.is_empty() {
            text += &format!("The policy names tools that the server lacks: {}.\n", on_record.missing.join(", "));
        }
        if !on_record.changed.is_empty() {
            text += &format!(
                "These have changed, and ask a human until you add --accept-changes: {}.\n",
                on_record.changed.join(", ")
            );
        }
        text += "Agents reach these tools at /mcp of `approval serve`. The policy's `classes` say which of them ask a human.";
        let tools: BTreeMap<_, _> = (listed.iter())
            .map(|(name, tool)| (name, json!({"class": server.tools.get(name), "suggested": self.suggestion(tool)})))
            .collect();
        let report = json!({"server": self.name, "tools": tools, "changed": on_record.changed, "missing": on_record.missing, "warnings": warnings});
        Ok(Reply::new(visible_lines(&text), report))
    }

    fn ask_where(&mut self) -> Result<(), Refusal> {
        let question = "The server's URL, or its program's absolute path and arguments";
        let words = prompt::until(question, None, |typed| {
            match typed.split_whitespace().map(str::to_owned).collect::<Vec<_>>() {
                _ if typed.contains(['"', '\'']) => {
                    Err("for quoted words, run `approval setup mcp NAME -- COMMAND`".into())
                }
                words if typed.starts_with('/') || typed.starts_with("http") && words.len() == 1 => Ok(words),
                _ => Err("start with https:// or /".into()),
            }
        })?;
        if words[0].starts_with('/') {
            let names = prompt::line("The variables that hold its secrets, such as DATABASE_URL, or none:")?;
            self.env = names.split([' ', ',']).filter(|name| !["", "none"].contains(name)).map(str::to_owned).collect();
            self.command = words;
        } else {
            self.bearer = prompt::yes("Does it take a bearer token?")?.then(|| format!("{}.token", self.name));
            self.url = words.into_iter().next();
        }
        Ok(())
    }

    /// A new address or command keeps the earlier mapping.
    fn entry(&self, earlier: Option<&Value>) -> Result<Value, Refusal> {
        let mut entry = match (&self.url, self.command.first(), &self.bearer) {
            (Some(url), _, Some(token)) => json!({"url": url, "auth": {"bearer": token}}),
            (Some(url), _, None) => json!({"url": url}),
            (None, Some(program), _) => {
                let unusable =
                    |why| usage(format!("{program} cannot be pinned: {why}; give a program's absolute path"));
                let own_entry = |name: &str| format!("{}.{}", self.name, name.to_ascii_lowercase());
                let env = self
                    .env
                    .iter()
                    .map(|it| it.split_once('=').map_or((&**it, own_entry(it)), |(name, entry)| (name, entry.into())));
                let sha256 = PinnedProgram::as_it_is(Path::new(program)).map_err(unusable)?.sha256;
                json!({"command": self.command, "sha256": sha256, "env": BTreeMap::from_iter(env)})
            }
            (None, None, _) => return earlier.cloned().ok_or_else(|| unknown(&self.name)),
        };
        for kept in ["tools", "untrusted"] {
            earlier.and_then(|earlier| earlier.get(kept)).inspect(|&value| entry[kept] = value.clone());
        }
        Ok(entry)
    }

    /// Only a human's word maps a tool.
    fn map(&self, entry: &mut Value, listed: &Tools, is_asked: bool) -> Result<(), Refusal> {
        for (tool, class) in &self.class {
            if !listed.contains_key(tool) {
                let known = listed.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                return Err(usage(format!("the server has no tool {tool:?}; it has {known}")));
            }
            entry["tools"][tool] = json!(class);
        }
        let is_new = |(name, _): &(&String, &Value)| entry["tools"].get(name).is_none() && McpServer::can_map(name);
        let new: Vec<_> = listed.iter().filter(is_new).filter(|_| is_asked).collect();
        if new.is_empty() {
            return Ok(());
        }
        say("These tools have no class. The suggestions follow what the server says of itself, which may be untrue.");
        for (name, tool) in &new {
            let description =
                tool["description"].as_str().unwrap_or_default().trim().lines().next().unwrap_or_default();
            say(&format!("  {name:<28} {:<20} {}", self.suggestion(tool), visible(&format!("{description:.60}"))));
        }
        let takes_all = prompt::yes("Take all of these classes? With no, you give each one.")?;
        for (name, tool) in new {
            let class = |typed: &str| match typed {
                UNMAPPED => Ok(None),
                _ => typed.parse::<Class>().map(|class| Some(class.to_string())).map_err(|error| error.to_string()),
            };
            let class = match takes_all {
                true => Some(self.suggestion(tool)),
                false => prompt::until(&format!("{name} ({UNMAPPED} for none)"), Some(&self.suggestion(tool)), class)?,
            };
            class.inspect(|class| entry["tools"][name] = class.as_str().into());
        }
        Ok(())
    }

    fn suggestion(&self, tool: &Value) -> String {
        match &tool["annotations"] {
            hints if hints["destructiveHint"] == true => format!("{}.delete", self.name),
            hints if hints["readOnlyHint"] == true => format!("read.{}", self.name),
            _ => format!("{}.write", self.name),
        }
    }

    fn table(&self, server: &McpServer, listed: &Tools) -> String {
        let row = |(name, tool): (&String, &Value)| match server.tools.get(name) {
            Some(class) => format!("{name:<28} {class}\n"),
            None => {
                format!("{:<28} no class, so it asks a human (suggested: {})\n", visible(name), self.suggestion(tool))
            }
        };
        listed.iter().map(row).collect()
    }
}

/// A human is asked only if one is missing, or `again`.
fn take_credentials(adapter: &McpAdapter, answers: &Answers, is_asked: bool, again: bool) -> Result<(), Refusal> {
    let specs = adapter.credentials();
    let names: Vec<_> = specs.iter().map(|spec| spec.name.clone()).collect();
    read_if_any(&names)?.into_iter().for_each(|(name, value)| answers.set(&name, value));
    let missing = specs.iter().find(|spec| !spec.optional && !matches!(answers.get(&spec.name), Ok(Some(_))));
    match missing {
        None if !again => Ok(()),
        Some(spec) if !is_asked => {
            let message = format!("no value is stored for {}; {}", spec.name, scripted(&names));
            Err(Refusal::new(Code::CredentialUnavailable, message))
        }
        _ => specs.iter().try_for_each(|spec| ask(spec, answers)),
    }
}

/// The mapped tools that are not as they were, and how they differ.
fn changes(owner: &Owner, server: &McpServer, listed: &Tools) -> Result<(Vec<String>, String), Refusal> {
    let mapped = owner.gate.mapped_tools(&owner.gate.tools_on_record(&server.name)?)?;
    let (mut changed, mut diff, differ) = (Vec::new(), String::new(), Differ::default());
    for (name, tool) in listed.iter().filter(|(name, _)| server.tools.contains_key(*name)) {
        let was = match &mapped {
            Some(mapped) => mapped.get(name).filter(|was| !has_same_terms(was, tool)).map(|was| format!("{was:#}")),
            None => Some(String::new()),
        };
        if let Some(was) = was {
            diff += &format!("{name} is not as it was mapped:\n{}", differ.lines(&was, &format!("{tool:#}")));
            changed.push(name.clone());
        }
    }
    Ok((changed, diff))
}

/// JSON is YAML, so each value is written as JSON.
fn yaml(entry: &Value) -> String {
    let line = |key: &str| match &entry[key] {
        Value::Null => String::new(),
        Value::Object(tools) if key == "tools" && !tools.is_empty() => {
            tools.iter().fold("tools:\n".into(), |text, (tool, class)| format!("{text}  {}: {class}\n", json!(tool)))
        }
        value => format!("{key}: {value}\n"),
    };
    McpServer::KEYS.map(line).concat()
}

fn server<'a>(policy: &'a Policy, name: &str) -> Result<&'a McpServer, Refusal> {
    if let Some(Declared::Mcp(server)) = policy.declaration(name) { Ok(server) } else { Err(unknown(name)) }
}

fn unknown(name: &str) -> Refusal {
    usage(format!("the policy has no server {name} behind the wall; give --url URL, or -- and its command"))
}

fn usage(message: String) -> Refusal {
    Refusal::new(Code::Usage, message)
}
