//! Reports what an untrusted tool returned, before the model can act on it.

use approval_core::{
    Code, Refusal, Value,
    exposure::{Origin, text_of},
};
use approval_workspace::Gateway;

use crate::lines::Line;

/// Returns the line if it may go on: it has no untrusted `origin`, or the gate now knows of it.
pub async fn report(gateway: &dyn Gateway, origin: Option<Origin>, line: Line) -> Result<Vec<u8>, Refusal> {
    let Some(origin) = origin else { return Ok(line.bytes) };
    let withheld = |code, why: String| {
        Refusal::new(code, format!("the tool ran, but its result is withheld since it cannot be reported: {why}"))
    };
    let mut message: Value =
        serde_json::from_slice(&line.bytes).map_err(|error| withheld(Code::Io, error.to_string()))?;
    message.as_object_mut().map(|members| members.remove("id"));
    match gateway.expose(origin, text_of(&message)).await {
        // With no room for the text, the gate sends every outward payload to a human.
        Err(refusal) if refusal.code != Code::ExposuresFull => Err(withheld(refusal.code, refusal.message)),
        _ => Ok(line.bytes),
    }
}
