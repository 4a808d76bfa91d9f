//! `approval setup http`: draft an entry under `http`, take its credentials, and put it in force.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use approval_core::{AdapterSource, Class, Code, Refusal, json, policy::MAX_BYTES};
use clap::Args;

use super::{adapter, answers::Answers, entry::Drafted};
use crate::{
    context::{Context, unlock_or_create},
    input, prompt,
    reply::{Answer, say},
};

const TYPES: [&str; 4] = ["string", "integer", "number", "boolean"];

#[derive(Args)]
#[command(after_help = "Without a terminal, it needs --request and --class, or --entry, and reads a JSON object of \
                        the credentials' names and values from stdin.")]
pub struct Http {
    /// The adapter's name. An entry of that name is replaced
    name: String,
    /// The whole entry in YAML, for what the other flags cannot say
    #[arg(long, value_name = "FILE", conflicts_with = "Drafting")]
    entry: Option<PathBuf>,
    #[command(flatten)]
    drafting: Drafting,
}

#[derive(Args)]
struct Drafting {
    /// Such as "POST https://api.example.com/v1/charges/{charge}/refunds"
    #[arg(long, value_name = "METHOD URL", value_parser = request_line)]
    request: Option<String>,
    /// Such as financial.refund. One under `read` says that it has no effect
    #[arg(long)]
    class: Option<Class>,
    /// What the agent chooses: a string, integer, number or boolean, with ? after it if it is optional
    #[arg(long, value_name = "NAME[:TYPE][?]")]
    member: Vec<Member>,
    /// How the members are sent [default: json, or in the query of a GET or DELETE]
    #[arg(long, value_parser = ["json", "form", "none"])]
    body: Option<String>,
    /// bearer, basic:USER, header:NAME or none. The secret is the vault entry NAME.key [default: bearer]
    #[arg(long, value_name = "HOW")]
    auth: Option<Login>,
    /// The member that holds the cost, and how many of it make a US dollar
    #[arg(long, value_name = "MEMBER/PER_USD")]
    cost: Option<Cost>,
    /// The header in which the API takes an idempotency key
    #[arg(long, value_name = "NAME")]
    idempotency_header: Option<String>,
    /// The answer's member that holds the provider's id [default: id, except for a read]
    #[arg(long, value_name = "MEMBER")]
    reference: Option<String>,
    /// A stranger may have written part of an answer
    #[arg(long)]
    untrusted: bool,
}

impl Http {
    pub fn run(mut self, context: &Context) -> Answer {
        context.refuse_agents()?;
        let (workspace, name) = (context.workspace()?, &self.name);
        let is_asked = prompt::on_terminal() && !context.global.json;
        let yaml = match &self.entry {
            Some(file) => input::text(file, MAX_BYTES)?,
            None if is_asked && self.drafting.request.is_none() => self.drafting.ask(name)?.yaml(name)?,
            None => self.drafting.yaml(name)?,
        };
        let owner = context.owner(&workspace)?;
        let drafted = Drafted::new(&owner, "http", name, &yaml)?;
        let adapter = workspace.adapters.get(&drafted.policy, name)?;
        let names: Vec<_> = adapter.credentials().into_iter().map(|spec| spec.name).collect();
        let mut answers = None;
        if !names.is_empty() {
            let piped = adapter::read_if_piped(context, &names)?;
            let vault = owner.unlocked.clone().map_or_else(|| unlock_or_create(&workspace), Ok)?.vault;
            adapter::take(&*adapter, piped, answers.insert(Answers::over(vault)))?;
        }
        let applied = drafted.apply(&workspace, &owner, is_asked)?;
        answers.as_ref().map(Answers::save).transpose()?;
        let next = format!("An agent can now run `approval do {name} --payload FILE`.");
        Ok(applied.followed_by(&next).with(json!({"adapter": name, "names": names})))
    }
}

impl Drafting {
    /// Asks for what no flag gave, and has no safe default.
    fn ask(&mut self, name: &str) -> Result<&Self, Refusal> {
        say("Write {name} in the URL where the agent chooses a value, as in POST https://example.com/orders/{order}.");
        let request = self.request.insert(prompt::until("Method and URL", None, request_line)?).clone();
        let suggested = if request.starts_with("GET ") { format!("read.{name}") } else { format!("{name}.write") };
        let class = given_or_asked(&mut self.class, "Class, such as financial.refund", &suggested)?;
        let (is_read, is_financial) = (class.as_str().starts_with("read."), class.as_str().starts_with("financial."));
        if self.member.is_empty() {
            let question = "What else the agent chooses, such as amount:integer memo? (? is optional)";
            let members = |typed: &str| typed.split([' ', ',']).filter(|it| !it.is_empty()).map(str::parse).collect();
            self.member = prompt::until(question, None, members)?;
        }
        if self.body.is_none()
            && !self.member.is_empty()
            && ["POST", "PUT", "PATCH"].iter().any(|it| request.starts_with(it))
        {
            let encoding = |typed: &str| match typed {
                "json" | "form" => Ok(typed.into()),
                _ => Err("type json or form".into()),
            };
            self.body = Some(prompt::until("The body, json or form", Some("json"), encoding)?);
        }
        if self.cost.is_none() && is_financial {
            let question = "The member with the cost and how many make a US dollar, such as amount/100, if any";
            self.cost = prompt::until(question, None, |it| (!it.is_empty()).then(|| it.parse()).transpose())?;
        }
        self.untrusted = self.untrusted || is_read && prompt::yes("May a stranger have written what it returns?")?;
        given_or_asked(&mut self.auth, "The credential: bearer, basic:USER, header:NAME or none", "bearer")?;
        Ok(self)
    }

    fn yaml(&self, name: &str) -> Result<String, Refusal> {
        let (Some(request), Some(class)) = (&self.request, &self.class) else {
            return Err(Refusal::new(Code::Usage, "give --request and --class, or --entry, or neither on a terminal"));
        };
        let key = format!("{name}.key");
        let auth = match self.auth.as_ref().unwrap_or(&Login::Bearer) {
            Login::Bearer => Some(format!("{{ bearer: {key} }}")),
            Login::Basic(user) => Some(format!("{{ basic: {{ user: {}, password: {key} }} }}", word(user))),
            Login::Header(header) => Some(format!("{{ header: {{ name: {}, value: {key} }} }}", word(header))),
            Login::None => None,
        };
        let usual_reference = (!class.as_str().starts_with("read.")).then_some("id");
        let cost = |Cost(member, per_usd): &Cost| format!("{{ member: {}, per_usd: {per_usd} }}", word(member));
        let lines = [
            ("class", Some(class.to_string())),
            ("request", Some(request.clone())),
            ("auth", auth),
            ("body", self.body.clone()),
            ("cost", self.cost.as_ref().map(cost)),
            ("idempotency_header", self.idempotency_header.as_deref().map(word)),
            ("reference", self.reference.as_deref().or(usual_reference).map(word)),
            ("untrusted", self.untrusted.then(|| "true".into())),
        ];
        let lines = lines.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}\n", value?)));
        Ok(lines.chain([self.payload(request)]).collect())
    }

    /// A placeholder that no flag names is a required string.
    fn payload(&self, request: &str) -> String {
        let placeholders = request.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let mut members: BTreeMap<_, _> = placeholders.map(|name| (word(name), ("string", true))).collect();
        members.extend(self.member.iter().map(|member| (word(&member.name), (member.kind, member.is_required))));
        if members.is_empty() {
            return String::new();
        }
        let listed: String =
            members.iter().map(|(name, (kind, _))| format!("    {name}: {{ type: {kind} }}\n")).collect();
        let required: Vec<_> =
            members.iter().filter(|(_, (_, is_required))| *is_required).map(|(name, _)| &**name).collect();
        format!("payload:\n  properties:\n{listed}  required: [{}]\n", required.join(", "))
    }
}

fn given_or_asked<'a, T: FromStr<Err: ToString>>(
    given: &'a mut Option<T>,
    question: &str,
    default: &str,
) -> Result<&'a T, Refusal> {
    let ask = || prompt::until(question, Some(default), |typed| typed.parse().map_err(|why: T::Err| why.to_string()));
    let value = given.take().map_or_else(ask, Ok)?;
    Ok(given.insert(value))
}

/// Two words without blanks are plain text in YAML, unless the last ends in a colon.
fn request_line(text: &str) -> Result<String, String> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [method, url]
            if method.chars().all(|c| c.is_ascii_alphabetic()) && url.starts_with("http") && !url.ends_with(':') =>
        {
            Ok(format!("{} {url}", method.to_ascii_uppercase()))
        }
        _ => Err("write a method, a space and a URL, such as POST https://api.example.com/v1/refunds".into()),
    }
}

/// `text` as YAML, in quotes if it needs them.
pub(super) fn word(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !["true", "false", "null"].contains(&&*text.to_ascii_lowercase());
    if is_plain { text.into() } else { json!(text).to_string() }
}

#[derive(Clone)]
struct Member {
    name: String,
    kind: &'static str,
    is_required: bool,
}

impl FromStr for Member {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let typed = text.strip_suffix('?').unwrap_or(text);
        let (name, kind) = typed.split_once(':').unwrap_or((typed, "string"));
        match TYPES.into_iter().find(|&known| known == kind && !name.is_empty() && !name.contains('?')) {
            Some(kind) => Ok(Self { name: name.into(), kind, is_required: typed == text }),
            None => Err(format!("write NAME, NAME:TYPE or either with ? after it; a type is {}", TYPES.join(", "))),
        }
    }
}

#[derive(Clone)]
enum Login {
    Bearer,
    Basic(String),
    Header(String),
    None,
}

impl FromStr for Login {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.split_once(':')) {
            ("bearer", _) => Ok(Self::Bearer),
            ("none", _) => Ok(Self::None),
            (_, Some(("basic", user))) => Ok(Self::Basic(user.into())),
            (_, Some(("header", name))) => Ok(Self::Header(name.into())),
            _ => Err("write bearer, basic:USER, header:NAME or none; for OAuth 2, give the entry with --entry".into()),
        }
    }
}

#[derive(Clone)]
struct Cost(String, u64);

impl FromStr for Cost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cost = text.split_once('/').and_then(|(member, per_usd)| Some(Self(member.into(), per_usd.parse().ok()?)));
        cost.ok_or_else(|| "write amount/100 for cents, or amount/1 for dollars".into())
    }
}
