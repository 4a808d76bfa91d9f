//! `approval setup channel telegram`: pair a bot with a chat, and say what the policy still needs.

use approval_channels::{
    telegram::{API_BASE, CHANNEL, CHAT_ID, Pairing, Sender, TOKEN},
    words::quoted,
};
use approval_core::{Code, Refusal, Secret, json, policy::Approver, visible};

use crate::{
    context::{Context, unlock_or_create},
    process::block_on,
    prompt,
    reply::{Answer, Reply, say},
};

pub fn telegram(context: &Context) -> Answer {
    context.refuse_agents()?;
    let workspace = context.workspace()?;
    let scripted = format!("a script stores {TOKEN} and {CHAT_ID} with `approval vault set NAME`");
    prompt::require_terminal(context.global.json, &scripted)?;
    let gesture = context.gesture(&workspace)?;
    let unlocked = unlock_or_create(&workspace)?;
    let [token, base] =
        unlocked.vault.read(|entries| [TOKEN, API_BASE].map(|name| entries.get(name).map(Secret::new)))?;

    let (token, Sender { account, chat, .. }) = block_on(async {
        let pairing = ask_token(base.as_ref().map(Secret::expose), token).await?;
        let sender = find_sender(&pairing).await?;
        Ok((pairing.token, sender))
    })?;
    unlocked
        .vault
        .update(|entries| entries.set(TOKEN, token.expose()).and_then(|()| entries.set(CHAT_ID, &chat.to_string())))?;

    let policy = unlocked.gate.standing()?.last_attested;
    let next = advice(policy.as_ref().map_or(&[], |policy| policy.approvers()), gesture.human().id(), account);
    Ok(Reply::new(format!("Stored. {next}"), ().into()))
}

async fn ask_token(base: Option<&str>, stored: Option<Secret>) -> Result<Pairing, Refusal> {
    say("Make a bot for this gate alone: send /newbot to @BotFather in Telegram. Keep its token from your agents.");
    let mut stored = stored;
    loop {
        let typed = prompt::secret(if stored.is_some() { "The bot's token [as before]:" } else { "The bot's token:" })?;
        let Some(token) = Some(typed).filter(|typed| !typed.expose().trim().is_empty()).or_else(|| stored.take())
        else {
            return Err(Refusal::new(Code::Declined, "nothing was stored"));
        };
        match Pairing::begin(base, &token).await {
            Ok(pairing) => return Ok(pairing),
            Err(refusal) => say(&format!("  That did not work: {}", visible(&refusal.message))),
        }
    }
}

async fn find_sender(pairing: &Pairing) -> Result<Sender, Refusal> {
    let Pairing { bot, code, .. } = pairing;
    say(&format!("\nOn your phone, open this and press Start:\n  https://t.me/{bot}?start={code}"));
    say(&format!("For a group, add @{bot} to it and send there instead:\n  /start@{bot} {code}\nWaiting..."));
    let sender = pairing.sender().await?;
    let place = sender.group.as_ref().map_or("a private chat".into(), |title| format!("the group {}", quoted(title)));
    say(&format!("\nThe code came from {} (account {}) in {place}.", quoted(&sender.name), sender.account));
    prompt::confirm("Is that you, and may everybody in that chat read every request?")?;
    pairing.greet(sender.chat).await?;
    Ok(sender)
}

fn advice(approvers: &[Approver], human: &str, account: u64) -> String {
    // An account is one approver's, so one that is mapped already stays theirs.
    let mapped = approvers.iter().find(|approver| approver.telegram_id == Some(account));
    let listed = mapped.or_else(|| approvers.iter().find(|approver| approver.id == human));
    let id = listed.map_or(human, |approver| &approver.id);
    let mut channels = listed.map_or(vec!["cli".into(), "web".into()], |approver| approver.channels.clone());
    if !channels.iter().any(|channel| channel == CHANNEL) {
        channels.push(CHANNEL.into());
    } else if mapped.is_some() {
        return format!(
            "The policy already lets this account decide as human:{id}. Start `approval serve` if it is not running."
        );
    }
    format!(
        "This account decides nothing until the policy has this entry for {id}:\n\n\
        approvers:\n  {}: {{ channels: [{}], senders: {{ telegram: \"{account}\" }} }}\n\n\
        Then run `approval policy attest`, and start `approval serve` if it is not running.",
        json!(id),
        channels.join(", ")
    )
}
