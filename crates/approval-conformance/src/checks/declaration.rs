//! What the adapter says about itself.

use std::collections::HashSet;

use approval_core::{Adapter, Class, Code, CredentialSpec, Proposal};

use super::{Finding, ensure, fail};
use crate::rig::{Bench, described};

const SECRET_ENDINGS: [&str; 6] = ["password", "passphrase", "secret", "token", "api_key", "apikey"];

pub async fn manifest(bench: &Bench) -> Finding {
    check_manifest(&*bench.case().await?.adapter)?;
    let rig = bench.rig().await?;
    let mut proposal = Proposal::new(rig.payload.clone());
    proposal.class = Some(rig.class.clone());
    match rig.gate.propose(&"agent:conformance".parse()?, &*rig.spy, &proposal) {
        Ok(_) => Ok(()),
        Err(refusal) if refusal.code == Code::PayloadInvalid => {
            fail!(
                "`validate` refuses the sample, or `facts` does, as {}; fix it, or the case's payload",
                described(&refusal)
            )
        }
        Err(refusal) => fail!("the gate takes no proposal for this adapter: {}", described(&refusal)),
    }
}

/// The part that needs no case.
pub fn check_manifest(adapter: &dyn Adapter) -> Finding {
    for listed in adapter.classes() {
        match listed.parse::<Class>() {
            Ok(class) => {
                ensure!(adapter.serves(&class), "`classes` lists {class} and `serves` denies it; make them agree")
            }
            Err(error) => fail!("`classes` lists {listed:?}: {error}"),
        }
    }
    let schema = adapter.schema();
    ensure!(schema.is_object(), "`schema` returns {schema}; return a JSON Schema object");
    let mut names = HashSet::new();
    for CredentialSpec { name, secret, .. } in adapter.credentials() {
        ensure!(!name.starts_with("approval."), "the credential {name} has a name of the gate's own; rename it");
        let plain = name.to_lowercase().replace('-', "_");
        ensure!(
            secret || !SECRET_ENDINGS.iter().any(|ending| plain.ends_with(ending)),
            "{name} is not declared secret, so it would be typed in view and never redacted; declare it secret"
        );
        ensure!(names.insert(name.clone()), "`credentials` lists {name} twice; list it once");
    }
    Ok(())
}
