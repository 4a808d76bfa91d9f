//! Noting an answer that a stranger may have written, before its agent can read it.

use serde_json::Value;

use crate::{
    Code, Executed, Gate, NotExecuted,
    exposure::{Origin, Surface, text_of},
};

impl Gate {
    /// An answer that cannot be noted is withheld.
    pub(super) async fn note_untrusted(&self, origin: String, result: &mut Result<Executed, NotExecuted>) {
        let text = match &result {
            Ok(executed) => text_of(&executed.detail),
            Err(not) if not.acted() => not.refusal().message.clone(),
            Err(_) => return,
        };
        let noted = self.off_thread(move |gate| gate.expose(&Origin::new(Surface::Document, origin), &text)).await;
        // With no room for the text, every outward payload goes to a human.
        if let (Ok(executed), Some(refusal)) = (result, noted.err().filter(|it| it.code != Code::ExposuresFull)) {
            executed.detail =
                Value::from(format!("The answer is withheld, since it cannot be noted as untrusted: {refusal}"));
        }
    }
}
