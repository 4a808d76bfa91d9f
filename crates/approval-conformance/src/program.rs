//! The suite for a plug-in program or an entry of the policy, whose case is a JSON file.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use approval_core::{Adapter, Code, Facts, Payload, Refusal, Value, json, plugin::Plugin};
use serde::Deserialize;

use crate::{
    Case, Checked, HttpStandIn, Report, Run, SetupError, Verdict,
    checks::{self, Stop},
};

const URL: &str = "{{url}}";
const FILE: &str = "{{file}}";
const CHECKS_AT_ONCE: usize = 4;

/// Runs every check on a plug-in program. It blocks, and needs no runtime of the caller's.
///
/// The case is read from `case_file`, or else from beside the program: `chat.case.json` for `chat` or `chat.py`.
/// Without either, only the manifest is checked, the report is not [`ok`](Report::ok), and its advice has a case to
/// start from. A program that does not load, or a case file that cannot be used, is a refusal.
///
/// ```json
/// {
///   "payload": {"text": "We shipped."},
///   "credentials": {"chat.url": "{{url}}/post", "chat.token": "a-made-up-token"}
/// }
/// ```
///
/// `{{url}}` is the address of a fresh [`HttpStandIn`]. `{{file}}` is instead the path of an empty file, in which each
/// line is an effect. `docs/conformance.md` lists the other members.
pub fn run_program(program: &Path, case_file: Option<&Path>) -> Result<Report, Refusal> {
    run_as(&Run::new(false), program, case_file)
}

/// Like [`run_program`], but a check that is skipped or warns fails, unless the case file's `waive` names it.
pub fn run_program_strict(program: &Path, case_file: Option<&Path>) -> Result<Report, Refusal> {
    run_as(&Run::new(true), program, case_file)
}

fn run_as(run: &Run, program: &Path, case_file: Option<&Path>) -> Result<Report, Refusal> {
    let no_file = |error| Refusal::new(Code::PluginRefused, format!("no file for the plug-in's output: {error}"));
    let printed = tempfile::Builder::new().append(true).tempfile().map_err(no_file)?;
    run.printed.get_or_init(|| printed.path().into());
    let plugin = Plugin::load_unpinned(program)?.printing_to(printed.as_file().try_clone().map_err(no_file)?);
    let plugin = Arc::new(plugin);
    let beside = program.with_extension("case.json");
    if case_file.is_none() && !beside.exists() {
        return Ok(without_case(&*plugin, &beside));
    }
    let case = CaseFile::read(case_file.unwrap_or(&beside), None)?;
    // With a stand-in each, checks cannot disturb one another.
    let at_once = if case.uses(URL) { CHECKS_AT_ONCE } else { 1 };
    Ok(run.all(at_once, &async || case.stage(plugin.clone())))
}

type Shared = Arc<dyn Adapter>;

/// An adapter that calls an HTTP API, and can be made afresh for any address.
#[doc(hidden)]
pub struct Declared<'a> {
    pub adapter_at: &'a (dyn Fn(&str) -> Result<Shared, Refusal> + Sync),
    /// The members of a case file, which a real one adds to or replaces.
    pub case: Value,
    /// What the stand-in answers.
    pub success: Value,
}

impl Declared<'_> {
    pub fn run(&self, case_file: Option<&Path>, strict: bool) -> Result<Report, Refusal> {
        let own =
            || CaseFile::of(json!({}), Some(&self.case)).map_err(|why| Refusal::new(Code::Usage, why.to_string()));
        let case = case_file.map_or_else(own, |path| CaseFile::read(path, Some(&self.case)))?;
        Ok(Run::new(strict).all(CHECKS_AT_ONCE, &async || {
            let server = case.stand_in()?.acting_on_all(&self.success);
            Ok(case.filled((self.adapter_at)(&server.url())?, URL, &server.url()).far_side(server))
        }))
    }
}

fn without_case(adapter: &dyn Adapter, wanted: &Path) -> Report {
    let check = |&name| match (name == "manifest").then(|| checks::check_manifest(adapter)) {
        Some(Err(Stop::Failed(reason))) => Checked::new(name, Verdict::Failed(reason)),
        Some(_) => Checked::new(name, Verdict::Passed),
        None => Checked::new(name, Verdict::Skipped("there is no case file".into())),
    };
    let credentials = adapter.credentials().into_iter().map(|spec| {
        let is_address = ["url", "base", "endpoint"].iter().any(|ending| spec.name.ends_with(ending));
        (spec.name, if is_address { URL } else { "a-made-up-value" })
    });
    let payload = adapter.schema().pointer("/examples/0").cloned().unwrap_or(json!({}));
    let start = json!({"payload": payload, "credentials": credentials.collect::<BTreeMap<_, _>>()});
    let advice = format!(
        "Nothing was executed. Save a case like this as {}, with a payload that should succeed and made-up credentials. \
         {URL} is the address of an HTTP stand-in, and {FILE} a file in which each line is an effect. Then run \
         `approval adapter test --strict`, which says what else the case must state or waive.\n\n{start:#}",
        wanted.display()
    );
    Report::new(checks::NAMES.iter().map(check).collect(), Some(advice))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    payload: Value,
    #[serde(default)]
    credentials: BTreeMap<String, String>,
    class: Option<String>,
    content: Option<Vec<String>>,
    #[serde(default)]
    answers: BTreeMap<String, Answer>,
    #[serde(default)]
    read_only: Vec<String>,
    idempotency_header: Option<String>,
    #[serde(default)]
    refusals: Vec<Answer>,
    #[serde(default)]
    doubts: Vec<Answer>,
    effect: Option<String>,
    facts: Option<Facts>,
    #[serde(default)]
    fixed: Vec<String>,
    #[serde(default)]
    waive: BTreeMap<String, String>,
    /// The adapter is led to the stand-in without a placeholder.
    #[serde(skip)]
    is_declared: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    status: u16,
    #[serde(default)]
    body: Value,
}

impl CaseFile {
    fn read(path: &Path, defaults: Option<&Value>) -> Result<Self, Refusal> {
        let refusal = |code, why: String| Refusal::new(code, format!("the case file {}: {why}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(Payload::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| refusal(Code::InputUnreadable, error.to_string()))?;
        Self::parse(&bytes, defaults).map_err(|why| refusal(Code::Usage, why.to_string()))
    }

    fn parse(bytes: &[u8], defaults: Option<&Value>) -> Result<Self, SetupError> {
        if bytes.len() > Payload::MAX_BYTES {
            return Err("it is over the limit of 16 MiB; use a smaller payload".into());
        }
        Self::of(approval_jcs::parse_saved(bytes)?, defaults)
    }

    fn of(mut value: Value, defaults: Option<&Value>) -> Result<Self, SetupError> {
        let members = value.as_object_mut().ok_or("it must be an object with `payload` and `credentials`")?;
        for (name, default) in defaults.and_then(Value::as_object).into_iter().flatten() {
            let given = members.entry(name).or_insert_with(|| default.clone());
            if let Some((given, default)) = given.as_object_mut().zip(default.as_object()).filter(|_| name != "payload")
            {
                default.iter().for_each(|(name, value)| _ = given.entry(name).or_insert_with(|| value.clone()));
            }
        }
        let case = Self { is_declared: defaults.is_some(), ..Self::deserialize(value)? };
        case.check()?;
        Ok(case)
    }

    fn check(&self) -> Result<(), String> {
        checks::check_waivers(&self.waive)?;
        let is_misspelt = |value: &str| value.replace(URL, "").replace(FILE, "").contains("{{");
        if let Some((name, _)) = self.credentials.iter().find(|(_, value)| is_misspelt(value)) {
            return Err(format!("{name} has an unknown placeholder; write {URL} or {FILE}"));
        }
        if self.uses(URL) && self.uses(FILE) {
            return Err(format!("effects are seen in one place; use {URL} or {FILE}, not both"));
        }
        let mut routes = self.answers.keys().chain(&self.read_only);
        let has_failures = !self.refusals.is_empty() || !self.doubts.is_empty();
        if !self.uses(URL) && (has_failures || routes.clone().next().is_some() || self.idempotency_header.is_some()) {
            return Err(format!("it sets up the HTTP stand-in, and nothing leads there; put {URL} in a credential"));
        }
        let is_route = |(method, path): (&str, &str)| {
            method.bytes().all(|b| b.is_ascii_uppercase()) && path.starts_with('/') && !path.contains('?')
        };
        match routes.find(|route| !route.split_once(' ').is_some_and(is_route)) {
            Some(route) => Err(format!("{route:?} is no route; write a method and a path, such as \"POST /v1/send\"")),
            None => Ok(()),
        }
    }

    fn uses(&self, placeholder: &str) -> bool {
        self.is_declared && placeholder == URL
            || self.credentials.values().chain([&self.payload.to_string()]).any(|text| text.contains(placeholder))
    }

    fn stage(&self, adapter: Arc<dyn Adapter>) -> Result<Case, SetupError> {
        if self.uses(FILE) {
            let file = tempfile::NamedTempFile::new()?;
            let case = self.filled(adapter, FILE, &file.path().to_string_lossy());
            return Ok(case.far_side(move || Ok(fs::read_to_string(&file)?.lines().map(String::from).collect())));
        }
        if self.uses(URL) {
            let server = self.stand_in()?;
            return Ok(self.filled(adapter, URL, &server.url()).far_side(server));
        }
        Ok(self.filled(adapter, URL, ""))
    }

    fn stand_in(&self) -> io::Result<HttpStandIn> {
        let mut server = self.read_only.iter().fold(HttpStandIn::start()?, HttpStandIn::read_only);
        for (route, Answer { status, body }) in &self.answers {
            server = server.answer(route, *status, body.clone());
        }
        server = self.refusals.iter().fold(server, |server, it| server.refusal(it.status, it.body.clone()));
        server = self.doubts.iter().fold(server, |server, it| server.doubt(it.status, it.body.clone()));
        Ok(self.idempotency_header.iter().fold(server, HttpStandIn::idempotency_header))
    }

    fn filled(&self, adapter: Arc<dyn Adapter>, placeholder: &str, place: &str) -> Case {
        let credentials = self.credentials.iter().map(|(name, value)| (name, value.replace(placeholder, place)));
        // Where the effect goes is not part of what it carries.
        let carried = || crate::content::of(&self.payload).into_iter().filter(|text| !text.contains(placeholder));
        let case = Case::shared(adapter, filled(&self.payload, placeholder, place))
            .credentials(credentials)
            .content(self.content.clone().unwrap_or_else(|| carried().collect()));
        let case = self.waive.iter().fold(case, |case, (check, reason)| case.waive(check, reason));
        let effect = self.effect.as_ref().map(|effect| effect.replace(placeholder, place));
        let case = Case { effect, facts: self.facts.clone(), fixed: self.fixed.clone(), ..case };
        self.class.iter().fold(case, Case::class)
    }
}

fn filled(value: &Value, placeholder: &str, place: &str) -> Value {
    match value {
        Value::String(text) => text.replace(placeholder, place).into(),
        Value::Array(items) => items.iter().map(|item| filled(item, placeholder, place)).collect(),
        Value::Object(members) => members.iter().map(|(key, item)| (key, filled(item, placeholder, place))).collect(),
        other => other.clone(),
    }
}
