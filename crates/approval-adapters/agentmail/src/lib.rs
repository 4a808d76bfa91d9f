//! Sends approved mail, or an approved draft, through the AgentMail API. `docs/agentmail.md` is the manual.
//!
//! ```
//! use approval_core::{Adapter, json};
//!
//! let mail = json!({"from": "bot@example.org", "to": "zoe@example.org", "subject": "Hi", "body": "Hello"});
//! assert!(approval_adapter_agentmail::AgentMail::default().validate(&mail).is_ok());
//! ```

mod api;
mod config;
mod draft;
mod inbox;
mod observe;
mod payload;
mod send;
#[cfg(feature = "stand-in")]
mod stand_in;

use std::time::Duration;

use approval_core::{
    Adapter, Approved, CredentialSpec, Credentials, Facts, Failure, Observation, Reading, Receipt, Secret, Value,
    Window, async_trait,
};
pub use config::CredentialNames;
#[cfg(feature = "stand-in")]
#[doc(hidden)]
pub use stand_in::{Reply, Request, StandIn};

use crate::{api::Api, config::DraftSend, inbox::Inbox, payload::Outgoing};

/// The adapter named `agentmail`. Its payload is the email adapter's, or a [snapshot](Self::snapshot_draft) of a draft.
///
/// ```
/// use approval_adapter_agentmail::{AgentMail, CredentialNames};
/// use approval_core::Adapter;
///
/// let mut names = CredentialNames::default();
/// names.api_key = "support.api_key".into();
/// let adapter = AgentMail::default().with_class("communicate.email.support").with_credential_names(names);
/// assert_eq!(adapter.classes(), ["communicate.email.external", "communicate.email.support"]);
/// ```
#[derive(Debug, Clone)]
pub struct AgentMail {
    classes: Vec<String>,
    names: CredentialNames,
    timeout: Duration,
}

impl Default for AgentMail {
    fn default() -> Self {
        let classes = vec![approval_mail::CLASS.to_owned()];
        Self { classes, names: CredentialNames::default(), timeout: Duration::from_secs(60) }
    }
}

impl AgentMail {
    /// Serves `class` as well as `communicate.email.external`.
    #[must_use]
    pub fn with_class(mut self, class: impl Into<String>) -> Self {
        self.classes.push(class.into());
        self
    }

    /// Reads its credentials under other names.
    #[must_use]
    pub fn with_credential_names(self, names: CredentialNames) -> Self {
        Self { names, ..self }
    }

    /// Sets how long one HTTP request may take. The default is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Reads a draft and returns the payload that binds it, or refuses a draft that no payload can bind.
    ///
    /// `api_key` is the agent's own key, never the vault's. Without `api_base`, the key's region decides.
    pub async fn snapshot_draft(
        &self,
        api_key: &Secret,
        api_base: Option<&str>,
        inbox_id: &str,
        draft_id: &str,
    ) -> Result<Value, Failure> {
        let api = Api::new(config::of_agent(api_key, api_base, inbox_id)?, self.timeout)?;
        draft::snapshot(&api, draft_id).await
    }

    fn connect(&self, credentials: &Credentials) -> Result<(Api, DraftSend), Failure> {
        let (account, draft_send) = config::of_vault(credentials, &self.names)?;
        Ok((Api::new(account, self.timeout)?, draft_send))
    }
}

#[async_trait]
impl Adapter for AgentMail {
    fn name(&self) -> &str {
        "agentmail"
    }

    fn classes(&self) -> Vec<&str> {
        self.classes.iter().map(String::as_str).collect()
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.names.manifest()
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        Outgoing::parse(payload)?.request_body().map(drop)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        Ok(Outgoing::parse(payload)?.facts())
    }

    fn fact_names(&self) -> Vec<&str> {
        approval_mail::Heading::FACT_NAMES.into()
    }

    fn schema(&self) -> Value {
        Outgoing::schema()
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        Outgoing::parse(payload).ok().map(|outgoing| outgoing.reading())
    }

    async fn precheck(&self, payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        let outgoing = Outgoing::parse(payload)?;
        check(&self.connect(credentials)?.0, &outgoing).await
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let outgoing = Outgoing::parse(action.payload())?;
        let (api, draft_send) = self.connect(action.credentials())?;
        check(&api, &outgoing).await?;
        send::send(&api, action, &outgoing, draft_send).await
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        let (api, draft_send) = self.connect(credentials)?;
        let sender = Inbox::read(&api).await?.sender();
        let for_drafts = if draft_send == DraftSend::Snapshot { "draft_delete" } else { "draft_send" };
        Ok(Some(format!(
            "the key opens the inbox, which sends as {sender}; nothing was sent. AgentMail does not say what else the \
             key may do: it needs message_send and, for drafts, draft_read and {for_drafts}"
        )))
    }

    async fn observe(&self, window: Window, credentials: &Credentials) -> Result<Option<Observation>, Failure> {
        observe::sent_mail(&self.connect(credentials)?.0, window).await.map(Some)
    }

    /// Each request has its own limit, because only the request tells "not sent" from "unknown".
    fn timeout(&self) -> Option<Duration> {
        None
    }
}

/// Runs before the spend, and again before the send. The draft is read last, to keep that gap short.
async fn check(api: &Api, outgoing: &Outgoing<'_>) -> Result<(), Failure> {
    match outgoing {
        Outgoing::Direct(mail) => Inbox::read(api).await?.check_sender(&mail.from),
        Outgoing::Draft(draft) => {
            if draft.inbox_id != api.inbox_id() {
                let message = format!("`inbox_id` must be {}, the inbox that the gate sends from", api.inbox_id());
                return Err(Failure::refused("agentmail-inbox-mismatch", message));
            }
            Inbox::read(api).await?.check_shown_as(draft.inbox_id)?;
            draft.check_unchanged(api).await
        }
    }
}
