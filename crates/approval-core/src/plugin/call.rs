//! Asks a program one question, and reads its answer.

use std::{sync::mpsc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;
use zeroize::Zeroizing;

use super::{
    process::{Output, Program, Running, crashed},
    protocol::{Call, Outcome, Reply, Request, VERSION},
};
use crate::{CredentialSpec, Credentials, Failure, Secret};

const BLOCKING_LIMIT: Duration = Duration::from_secs(5);

/// For the calls that get no credentials and have no reason to wait for anything.
pub(super) fn blocking<T: DeserializeOwned>(program: &Program, call: Call) -> Result<T, Failure> {
    let (sender, receiver) = mpsc::channel();
    let _running = start(program, call, &[], move |output| drop(sender.send(output)))?;
    let late = |_| Failure::unknown("adapter-timed-out", format!("the plug-in did not answer in {BLOCKING_LIMIT:?}"));
    let output = receiver.recv_timeout(BLOCKING_LIMIT).map_err(late)??;
    answer(&output, |_| {}).unwrap_or_else(|why| Err(bad_reply(&why)))
}

/// Has no time limit of its own: the gate drops the future, and that kills the program.
pub(super) async fn with_credentials<T: DeserializeOwned>(
    program: &Program,
    call: Call<'_>,
    specs: &[CredentialSpec],
    credentials: &Credentials,
) -> Result<T, Failure> {
    let mut values = Vec::new();
    for spec in specs {
        values.extend(credentials.optional(&spec.name)?.map(|value| (spec.name.as_str(), value)));
    }
    let (sender, receiver) = oneshot::channel();
    let _running = start(program, call, &values, move |output| drop(sender.send(output)))?;
    let output = receiver.await.map_err(crashed)??;
    // Repeating the program's undeclared reads here puts them where the conformance suite looks.
    let answer = answer(&output, |name| drop(credentials.optional(name)));
    // The parser's complaint can quote a secret, in a spelling that redaction does not know.
    answer.unwrap_or_else(|_| Err(bad_reply("it is not quoted, since the call had credentials")))
}

fn start(
    program: &Program,
    call: Call,
    credentials: &[(&str, Secret)],
    deliver: impl FnOnce(Output) + Send + 'static,
) -> Result<Running, Failure> {
    let credentials = credentials.iter().map(|(name, value)| ((*name).into(), value.expose().into())).collect();
    let request = serde_json::to_vec(&Request { protocol: VERSION, call, credentials }).map(Zeroizing::new);
    request.map_err(Into::into).and_then(|request| Running::start(program, request, deliver)).map_err(|error| {
        let advice = "it must be built for this system, or start with a #! line whose interpreter exists";
        Failure::refused("plugin-not-started", format!("the plug-in could not be started ({error}); {advice}"))
    })
}

/// What the program answered, or why its output is no answer.
fn answer<T: DeserializeOwned>(output: &[u8], undeclared_read: impl Fn(&str)) -> Result<Result<T, Failure>, String> {
    let reply: Reply = serde_json::from_slice(output).map_err(|error| error.to_string())?;
    if reply.protocol != VERSION {
        return Err(format!("it speaks protocol {}", reply.protocol));
    }
    reply.undeclared_reads.iter().for_each(|name| undeclared_read(name));
    Ok(match serde_json::from_value(Value::Object(reply.outcome)).map_err(|error| error.to_string())? {
        Outcome::Ok(value) => Ok(value),
        Outcome::Error(failure) => Err(failure),
    })
}

fn bad_reply(why: &str) -> Failure {
    Failure::unknown("plugin-bad-reply", format!("the plug-in's output is not one reply of protocol {VERSION}: {why}"))
}
