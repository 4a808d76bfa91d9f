//! Which bot, chat and host to use.

use approval_core::{Code, Refusal, Secret, policy::Policy};
use approval_workspace::PinnedVault;

pub const TOKEN: &str = "telegram.token";
pub const CHAT_ID: &str = "telegram.chat_id";
/// Only the vault says where the token goes.
pub const API_BASE: &str = "telegram.api_base";

pub struct Settings {
    pub token: Secret,
    pub chat: i64,
    pub base: Option<String>,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        (self.token.expose(), self.chat, &self.base) == (other.token.expose(), other.chat, &other.base)
    }
}

impl Settings {
    /// Takes each from the vault, or else from the variable that the attested `policy` names.
    pub fn read(
        vault: &PinnedVault,
        policy: Option<&Policy>,
        variable: fn(&str) -> Option<Secret>,
    ) -> Result<Option<Self>, Refusal> {
        let [token, chat, base] =
            vault.read(|entries| [TOKEN, CHAT_ID, API_BASE].map(|name| entries.get(name).map(Secret::new)))?;
        let token = token.or_else(|| variable(policy?.telegram_token_env()));
        let chat = chat.or_else(|| variable(policy?.telegram_chat_id_env()));
        match (token, chat.map(|chat| chat.expose().trim().parse())) {
            (None, None) => Ok(None),
            (Some(token), Some(Ok(chat))) => {
                Ok(Some(Self { token: checked_token(&token)?, chat, base: base.map(|base| base.expose().into()) }))
            }
            (None, _) => Err(unusable("a chat is set and the bot's token is not")),
            (_, None) => Err(unusable("the bot's token is set and the chat is not")),
            (_, Some(Err(_))) => Err(unusable("the chat's id is not a number")),
        }
    }
}

/// It becomes part of a path, so it may hold nothing that ends one.
pub fn checked_token(typed: &Secret) -> Result<Secret, Refusal> {
    let token = typed.expose().trim();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    match token.split_once(':') {
        Some((bot, secret)) if bot.parse::<u64>().is_ok() && !secret.is_empty() && secret.bytes().all(is_plain) => {
            Ok(Secret::new(token))
        }
        _ => Err(Refusal::new(Code::Usage, "a bot's token is digits, a colon and letters, as @BotFather gives it")),
    }
}

fn unusable(problem: &str) -> Refusal {
    Refusal::new(Code::CredentialUnavailable, format!("{problem}; run `approval setup channel telegram`"))
}
