//! `approval adapter test` for an `http` entry, which is pointed at a stand-in and given made-up credentials.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use approval_adapter_http::Http;
use approval_conformance::{Declared, Report};
use approval_core::{
    Adapter, Code, Refusal, Value, json,
    policy::{Auth, HttpEntry},
};

use crate::{context::Context, verbs::policy::load};

/// Within the time for which the stand-in stalls.
const TIMEOUT: Duration = Duration::from_secs(3);

/// From the policy's file, so that a draft can be tried. A program of that name comes first.
pub fn entry(context: &Context, name: &Path) -> Result<Option<HttpEntry>, Refusal> {
    let file = context.paths().policy;
    if name.components().count() > 1 || context.cwd.join(name).is_file() || !file.exists() {
        return Ok(None);
    }
    Ok(load(&file)?.http_entries().iter().find(|entry| name == &*entry.name).cloned())
}

pub fn test(entry: &HttpEntry, case_file: Option<&Path>, strict: bool) -> Result<Report, Refusal> {
    let (adapter, payload) = (Http::new(entry.clone())?, sample(&entry.schema, "payload"));
    if let (None, Err(failure)) = (case_file, adapter.validate(&payload)) {
        let advice = "give that member `examples` in the entry, or a whole payload with --case";
        return Err(Refusal::new(Code::Usage, format!("no sample can be made up ({}); {advice}", failure.message)));
    }
    let mut tried = entry.clone();
    // The suite judges effects, so a read is tried as one.
    (tried.is_read, tried.ca, tried.timeout) = (false, None, TIMEOUT);
    if let Some(Auth::OAuth2(_)) = tried.auth {
        tried.auth = Some(Auth::Bearer { token: "access_token".into() });
    }
    let secrets = tried.auth.iter().flat_map(Auth::credentials).enumerate();
    let credentials: BTreeMap<_, _> = secrets.map(|(n, spec)| (spec.name, format!("a-made-up-secret-{n}"))).collect();
    let adapter_at = |url: &str| -> Result<Arc<dyn Adapter>, Refusal> {
        let mut entry = tried.clone();
        entry.request.origin = url.into();
        Ok(Arc::new(Http::new(entry)?))
    };
    let case = json!({"payload": payload, "credentials": credentials, "waive": waivers(entry)});
    let success = entry.reference.as_deref().map_or(json!({}), with_id_at);
    Declared { adapter_at: &adapter_at, case, success }.run(case_file, strict)
}

/// The checks that have nothing to look at in this entry.
fn waivers(entry: &HttpEntry) -> BTreeMap<&str, &str> {
    let (has_no_auth, names_no_error) =
        (entry.auth.is_none(), entry.failed_when.is_empty() && entry.unknown_when.is_empty());
    let all = [
        ("probe_is_read_only", true, "no request to the API is known to have no effect"),
        ("observe_is_read_only", true, "an entry cannot list effects"),
        ("no_secret_printed", true, "it is built in, and prints nothing"),
        ("approved_content", entry.schema["properties"] == json!({}), "the payload has no members"),
        ("provider_reference", entry.reference.is_none(), "the entry has no `reference`"),
        ("provider_failures", names_no_error, "the entry has no `failed_when`"),
        ("missing_credential", has_no_auth, "the entry has no `auth`"),
        ("credential_scope", has_no_auth, "the entry has no `auth`"),
        ("no_secret_returned", has_no_auth, "the entry has no `auth`"),
    ];
    all.into_iter().filter(|(_, applies, _)| *applies).map(|(check, _, why)| (check, why)).collect()
}

fn with_id_at(path: &str) -> Value {
    path.rsplit('.').fold(json!("effect-1"), |inner, name| json!({name: inner}))
}

/// A value that probably fits `schema`, and differs from those of members with other names.
fn sample(schema: &Value, name: &str) -> Value {
    let stated = ["/examples/0", "/const", "/enum/0"].into_iter().find_map(|pointer| schema.pointer(pointer));
    let choice = ["/anyOf/0", "/oneOf/0"].into_iter().find_map(|pointer| schema.pointer(pointer));
    let kind = schema["type"].as_str().or(schema["type"][0].as_str());
    match (stated, kind, choice) {
        (Some(stated), ..) => stated.clone(),
        (_, None, Some(choice)) => sample(choice, name),
        (_, Some("object"), _) => {
            let members = schema["properties"].as_object().into_iter().flatten();
            members.map(|(name, member)| (name, sample(member, name))).collect()
        }
        (_, Some("array"), _) => json!([sample(&schema["items"], name)]),
        (_, Some("boolean"), _) => json!(true),
        (_, Some("integer" | "number"), _) => {
            let number = 1000 + name.bytes().map(i64::from).sum::<i64>();
            json!(
                number.max(schema["minimum"].as_i64().unwrap_or(0)).min(schema["maximum"].as_i64().unwrap_or(i64::MAX))
            )
        }
        _ => json!(format!("made-up-{name}")),
    }
}
