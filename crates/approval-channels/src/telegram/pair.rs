//! Finding a human's chat and account. Anybody can write to a bot, so only a message with a one-time code counts.

use std::time::{Duration, Instant};

use approval_core::{Code, Refusal, Secret, Value, json};

use super::{
    api::{Api, ApiError, LONGEST_POLL},
    settings::checked_token,
};
use crate::words::clipped;

const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub struct Pairing {
    api: Api,
    pub token: Secret,
    /// The bot's name, without its `@`.
    pub bot: String,
    pub code: String,
}

/// Who sent the code, and where. The names are theirs to choose.
pub struct Sender {
    pub account: u64,
    pub name: String,
    pub chat: i64,
    /// The group's title, unless the chat is private.
    pub group: Option<String>,
}

impl Pairing {
    /// Tries the token.
    pub async fn begin(base: Option<&str>, token: &Secret) -> Result<Self, Refusal> {
        let token = checked_token(token)?;
        let api = Api::new(base, token.clone())?;
        let me = api.call("getMe", json!({})).await.map_err(refusal)?;
        let code = getrandom::u64().map_err(|error| Refusal::new(Code::Internal, format!("no randomness: {error}")))?;
        Ok(Self { api, token, bot: name(&me["username"]), code: format!("{code:016x}") })
    }

    pub async fn sender(&self) -> Result<Sender, Refusal> {
        let (began, mut offset) = (Instant::now(), None);
        while began.elapsed() < LONGEST_WAIT {
            let messages = self.api.updates("message", &mut offset, LONGEST_POLL).await.map_err(refusal)?;
            if let Some(message) = messages.iter().find(|message| self.is_answered_by(message)) {
                return sender(message);
            }
        }
        Err(Refusal::new(Code::Declined, "the code did not arrive in 10 minutes, and nothing was stored; start again"))
    }

    /// Also proves that the bot may write there.
    pub async fn greet(&self, chat: i64) -> Result<(), Refusal> {
        let text = "Paired. Requests will arrive here while approval serve runs.";
        self.api.call("sendMessage", json!({"chat_id": chat, "text": text})).await.map(drop).map_err(refusal)
    }

    fn is_answered_by(&self, message: &Value) -> bool {
        message["text"].as_str().is_some_and(|text| text.split_whitespace().any(|word| word == self.code))
    }
}

fn sender(message: &Value) -> Result<Sender, Refusal> {
    let (from, chat) = (&message["from"], &message["chat"]);
    let is_person = from["is_bot"] != true && message["sender_chat"].is_null();
    let Some((account, id)) = from["id"].as_u64().filter(|_| is_person).zip(chat["id"].as_i64()) else {
        let message = "the code came from an anonymous admin, a channel or a bot; start again and send it as yourself";
        return Err(Refusal::new(Code::ActorNotHuman, message));
    };
    let group = (chat["type"] != "private").then(|| name(&chat["title"]));
    Ok(Sender { account, name: name(&from["first_name"]), chat: id, group })
}

fn name(value: &Value) -> String {
    clipped(value.as_str().unwrap_or_default(), 64)
}

fn refusal(error: ApiError) -> Refusal {
    let advice = if error.is_conflict() {
        "; stop `approval serve`, or whatever else uses this bot, and start again"
    } else {
        ""
    };
    Refusal::new(Code::Io, format!("Telegram: {error}{advice}"))
}
