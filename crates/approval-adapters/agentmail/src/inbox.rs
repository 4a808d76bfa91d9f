//! The sender. The API has no `from`: the inbox decides, so the inbox is what is checked.

use approval_core::{Failure, Value, visible};
use approval_mail::Address;

use crate::api::Api;

pub struct Inbox(Address);

impl Inbox {
    pub async fn read(api: &Api) -> Result<Self, Failure> {
        let inbox = api.get("reading the inbox", &[], &[]).await?;
        let text = |name| inbox.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
        if text("status") == Some("paused") {
            return Err(Failure::refused("agentmail-rejected", "the inbox is paused; resume it at AgentMail"));
        }
        let email = ["email", "address", "inbox_id"].into_iter().find_map(text).unwrap_or(api.inbox_id()).to_owned();
        // The service documents this both as a name and as `Name <address>`.
        let name = text("display_name").map(|name| Address::parse(name).map_or(Some(name.into()), |whole| whole.name));
        Ok(Self(Address { name: name.flatten(), email }))
    }

    pub fn sender(&self) -> String {
        visible(&self.0.to_string()).into_owned()
    }

    /// A name in `from` is shown to the approver, so it must be the one that recipients will see.
    pub fn check_sender(&self, from: &Address) -> Result<(), Failure> {
        if from.email.eq_ignore_ascii_case(&self.0.email) && (from.name.is_none() || from.name == self.0.name) {
            return Ok(());
        }
        Err(mismatch(format!("the inbox sends as {}; make that the payload's `from`", self.sender())))
    }

    /// A draft has no `from`, and the approver reads its inbox id as the sender.
    pub fn check_shown_as(&self, inbox_id: &str) -> Result<(), Failure> {
        if !inbox_id.contains('@') || inbox_id.eq_ignore_ascii_case(&self.0.email) {
            return Ok(());
        }
        Err(mismatch(format!("the inbox sends as {}, not as its id; propose a direct mail from that", self.sender())))
    }
}

fn mismatch(message: String) -> Failure {
    Failure::refused("agentmail-from-mismatch", message)
}
