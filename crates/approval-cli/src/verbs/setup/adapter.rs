//! `approval setup adapter`: ask, probe without an effect, store.

use std::{
    collections::BTreeMap,
    io::{IsTerminal, stdin},
};

use super::{answers::Answers, email};
use crate::{
    context::{Context, unlock_or_create},
    input,
    process::block_on,
    prompt,
    reply::{Answer, Reply, say},
    verbs::vault::MAX_VALUE_BYTES,
};
use approval_core::{Adapter, Code, CredentialSpec, Payload, Refusal, Secret, Value, json, probe, visible};
use approval_workspace::{Unlocked, Workspace};

const CLEAR: &str = "-";
const EMAIL: &str = "email";

/// `None` clears a name.
type Piped = BTreeMap<String, Option<Secret>>;

pub fn run(context: &Context, name: &str) -> Answer {
    context.refuse_agents()?;
    let workspace = context.workspace()?;
    let names: Vec<_> =
        workspace.adapters.held(&workspace.gate, name)?.credentials().into_iter().map(|spec| spec.name).collect();
    let piped = read_if_piped(context, &names)?;
    let unlocked = unlock_or_create(&workspace)?;
    // Asked for again, because only the vault's own key decides which program gets credentials.
    let adapter = workspace.adapters.held(&unlocked.gate, name)?;
    let answers = Answers::over(unlocked.vault.clone());
    let found = match piped {
        None if name == EMAIL => ask_for_mail(&*adapter, &answers, None)?,
        piped => take(&*adapter, piped, &answers)?,
    };
    answers.save()?;
    let mut stored: Vec<_> = adapter.credentials().into_iter().map(|spec| spec.name).collect();
    unlocked.vault.read(|entries| stored.retain(|name| entries.get(name).is_some()))?;
    stored.sort();
    stored.dedup();
    let text = report(name, found.as_deref());
    Ok(Reply::new(text, json!({"adapter": name, "names": stored, "probe": found})))
}

pub(super) fn read_if_piped(context: &Context, names: &[String]) -> Result<Option<Piped>, Refusal> {
    match stdin().is_terminal() {
        true => prompt::require_terminal(context.global.json, &scripted(names)).map(|()| None),
        false => parse_piped(&piped_text()?, names).map(Some),
    }
}

/// For a set-up that is also run to look again, with the credentials stored. A terminal is not read.
pub(super) fn read_if_any(names: &[String]) -> Result<Piped, Refusal> {
    let text = (!names.is_empty() && !stdin().is_terminal()).then(piped_text).transpose()?;
    text.filter(|text| !text.expose().trim().is_empty()).map_or(Ok(Piped::new()), |text| parse_piped(&text, names))
}

fn piped_text() -> Result<Secret, Refusal> {
    input::text("-".as_ref(), MAX_VALUE_BYTES).map(Secret::new)
}

pub(super) fn scripted(names: &[String]) -> String {
    format!("a script gives a JSON object on stdin, whose names are among {}", names.join(", "))
}

/// Takes what was piped, or else asks. Returns what the probe found.
pub(super) fn take(adapter: &dyn Adapter, piped: Option<Piped>, answers: &Answers) -> Result<Option<String>, Refusal> {
    piped.map_or_else(|| ask_until_it_works(adapter, answers), |piped| take_if_it_works(adapter, piped, answers))
}

/// The email adapter's set-up as a part of `init`, which has the vault open and knows the human's address.
pub fn first_mail(workspace: &Workspace, unlocked: &Unlocked, address: &str) -> Result<String, Refusal> {
    let (adapter, answers) = (workspace.adapters.held(&unlocked.gate, EMAIL)?, Answers::over(unlocked.vault.clone()));
    let found = ask_for_mail(&*adapter, &answers, Some(address))?;
    answers.save().map(|()| report(EMAIL, found.as_deref()))
}

fn report(name: &str, found: Option<&str>) -> String {
    let tried = found.map_or("The credentials were not tried.".into(), visible);
    format!("{tried}\nStored. An agent can now run `approval do {name} --payload FILE`.")
}

/// No message quotes the input, any part of which may be a secret in the wrong place.
fn parse_piped(text: &Secret, names: &[String]) -> Result<Piped, Refusal> {
    let usage = |problem: &str| Refusal::new(Code::Usage, format!("{problem}; {}", scripted(names)));
    let parsed = Payload::parse(text.expose().as_bytes()).ok();
    let members = parsed.as_ref().and_then(|parsed| parsed.value().as_object());
    let members = members.ok_or_else(|| usage("there is no terminal, and stdin is not one JSON object"))?;
    let answer = |(name, value): (&String, &Value)| match value {
        _ if !names.contains(name) => Err(usage("stdin has a name that this adapter does not read")),
        Value::Null => Ok((name.clone(), None)),
        Value::String(text) if !text.is_empty() => Ok((name.clone(), Some(Secret::new(text)))),
        _ => Err(usage(&format!("{name} must be a string that is not empty, or null to clear it"))),
    };
    members.iter().map(answer).collect()
}

/// A name that is left out counts as Enter does on a terminal.
fn take_if_it_works(adapter: &dyn Adapter, mut piped: Piped, answers: &Answers) -> Result<Option<String>, Refusal> {
    for spec in adapter.credentials() {
        let unmet = |what: &str| Refusal::new(Code::Usage, format!("{} must be {what}; nothing was stored", spec.name));
        match piped.remove(&spec.name) {
            Some(Some(answer)) if !is_choice(&spec, answer.expose()) => {
                return Err(unmet(&format!("one of {}", spec.choices.join(", "))));
            }
            Some(given) => answers.set(&spec.name, given),
            None => take_suggestion(&spec, answers)?,
        }
        if !spec.optional && answers.get(&spec.name)?.is_none() {
            return Err(unmet("given"));
        }
    }
    block_on(probe(adapter, answers)).map_err(|mut refusal| {
        refusal.message += &format!("; {}, and `approval vault set NAME` stores a value untried", answers.loss());
        refusal
    })
}

fn take_suggestion(spec: &CredentialSpec, answers: &Answers) -> Result<(), Refusal> {
    if let (None, Some(suggestion)) = (answers.get(&spec.name)?, &spec.suggestion) {
        answers.set(&spec.name, Some(Secret::new(suggestion)));
    }
    Ok(())
}

fn is_choice(spec: &CredentialSpec, answer: &str) -> bool {
    spec.choices.is_empty() || spec.choices.iter().any(|choice| choice == answer)
}

/// Returns what the probe found, if the answers passed one.
fn ask_until_it_works(adapter: &dyn Adapter, answers: &Answers) -> Result<Option<String>, Refusal> {
    until_it_works(adapter, answers, || adapter.credentials().iter().try_for_each(|spec| ask(spec, answers)))
}

fn ask_for_mail(adapter: &dyn Adapter, answers: &Answers, address: Option<&str>) -> Result<Option<String>, Refusal> {
    until_it_works(adapter, answers, || email::ask_round(adapter.credentials(), answers, address))
}

fn until_it_works(
    adapter: &dyn Adapter,
    answers: &Answers,
    ask_round: impl Fn() -> Result<(), Refusal>,
) -> Result<Option<String>, Refusal> {
    say(&format!("Enter keeps what is in brackets, and {CLEAR} clears an optional value."));
    loop {
        ask_round()?;
        match block_on(probe(adapter, answers)) {
            Ok(found) => return Ok(found),
            Err(refusal) => say(&format!("That did not work: {}", visible(&refusal.message))),
        }
        match prompt::line("[c]orrect the answers, [s]tore them anyway, [q]uit?")?.to_lowercase().as_str() {
            "s" | "store" => return Ok(None),
            "q" | "quit" => return Err(Refusal::new(Code::Declined, answers.loss())),
            _ => {}
        }
    }
}

pub(super) fn ask(spec: &CredentialSpec, answers: &Answers) -> Result<(), Refusal> {
    let is_file = spec.name.ends_with("_pem");
    let mut question = visible(&spec.description).into_owned();
    if is_file {
        question += " (the file's path)";
    } else if !spec.choices.is_empty() {
        question += &format!(" ({})", visible(&spec.choices.join(", ")));
    }
    take_suggestion(spec, answers)?;
    let default = answers.get(&spec.name)?;
    let offer = match &default {
        Some(_) if spec.secret || is_file => " [as before]".into(),
        Some(value) => format!(" [{}]", visible(value.expose())),
        None => String::new(),
    };
    let answer = loop {
        let question = format!("{question}{offer}:");
        let typed =
            if spec.secret && !is_file { prompt::secret(&question)? } else { Secret::new(prompt::line(&question)?) };
        let problem = match typed.expose() {
            "" if default.is_some() || spec.optional => return Ok(()),
            CLEAR if spec.optional => break None,
            "" | CLEAR => "This one is needed.".into(),
            path if is_file => match input::text(path.as_ref(), MAX_VALUE_BYTES) {
                Ok(text) => break Some(Secret::new(text)),
                Err(refusal) => refusal.message,
            },
            answer if is_choice(spec, answer) => break Some(typed),
            _ => "Type one of the choices.".into(),
        };
        say(&format!("  {}", visible(&problem)));
    };
    answers.set(&spec.name, answer);
    Ok(())
}
