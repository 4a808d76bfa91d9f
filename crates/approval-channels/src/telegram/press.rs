//! From a pressed button to a decision.

use approval_core::{
    Actor, Code, Decision, Gate, OwnerGesture, Refusal, Value, json, log::Record, people::Evidence, policy::Policy,
};

use super::{
    Bot, CHANNEL,
    posted::Post,
    signer::{Button, Signer, Verb},
};
use crate::words::{after_yes, clipped};

const MAX_ANSWER: usize = 200;

/// Decides, and tells whoever pressed. Returns the message if its buttons are now stale.
pub async fn handle(bot: &Bot, query: Value) -> Option<Post> {
    let (id, signer, chat) = (query["id"].clone(), bot.signer.clone(), bot.chat);
    let decided = bot.gate.off_thread(move |gate| Press::check(gate, &signer, chat, &query)?.decide(gate)).await;
    let (answer, post) = match decided {
        Ok((answer, post)) => (answer, Some(post)),
        Err(refusal) => {
            tracing::warn!("Telegram: a press was refused [{}]: {}", refusal.code, clipped(&refusal.message, 500));
            (Err(format!("Not done: {}", refusal.message)), None)
        }
    };
    let (show_alert, text) = (answer.is_err(), clipped(&answer.unwrap_or_else(|why| why), MAX_ANSWER));
    bot.api.answer_press(json!({"callback_query_id": id, "text": text, "show_alert": show_alert}));
    post
}

/// An approver's press of a button that we made.
struct Press {
    gesture: OwnerGesture,
    verb: Verb,
    post: Post,
}

impl Press {
    fn check(gate: &Gate, signer: &Signer, chat: i64, query: &Value) -> Result<Self, Refusal> {
        let account = query["from"]["id"].as_u64().unwrap_or(0);
        let human = approver(gate.standing()?.last_attested.as_deref(), account)?;
        let not_ours =
            || Refusal::new(Code::NotRequested, "this button is not one of this gate's, so nothing was changed");
        let message = query["message"]["message_id"].as_i64().filter(|_| query["message"]["chat"]["id"] == chat);
        let (message, button) = message.zip(query["data"].as_str().and_then(Button::parse)).ok_or_else(not_ours)?;
        let request = gate.records(button.seq.saturating_sub(1), 1)?.pop();
        let request: Record = request.filter(|request| signer.made(&button, request.head())).ok_or_else(not_ours)?;
        let key = request.action_key().ok_or_else(not_ours)?.clone();
        Ok(Self {
            gesture: OwnerGesture::assert_the_owner_is_present(human, CHANNEL)?
                .with_evidence(Some(Evidence::Telegram { account: account.to_string() })),
            verb: button.verb,
            post: Post {
                message,
                key,
                request: request.head().hash,
                outcome: None,
                has_obstacle: false,
                votes: Vec::new(),
            },
        })
    }

    /// What was done, or why there was nothing left to do.
    fn decide(self, gate: &Gate) -> Result<(Result<String, String>, Post), Refusal> {
        let mut decision = Decision::on(self.post.key.clone());
        decision.request_hash = Some(self.post.request);
        let decided = match self.verb {
            Verb::Approve => {
                gate.grant(&self.gesture, &decision).map(|grant| after_yes(gate, &grant.action, "Approved."))
            }
            Verb::Reject => gate.reject(&self.gesture, &decision).map(|_| "Rejected.".into()),
            Verb::Retry => {
                gate.retry(&self.gesture, &decision.key).map(|grant| after_yes(gate, &grant.action, "Approved again."))
            }
        };
        let stale = |why: &str| Err(format!("This request {why}, so nothing was changed."));
        let answer = match decided {
            Ok(done) => Ok(done),
            Err(refusal) => match refusal.code {
                Code::AlreadyDecided => stale("is already decided"),
                Code::Expired => stale("ran out of time"),
                Code::RequestWithdrawn => stale("was withdrawn"),
                Code::RequestChanged => stale("has been replaced by a newer one"),
                Code::PolicyDrift => {
                    Err("The policy changed after this request, so it is withdrawn. The agent can ask again.".into())
                }
                _ => return Err(refusal),
            },
        };
        Ok((answer, self.post))
    }
}

/// Everybody whose presses count.
pub fn approvers(gate: &Gate) -> Result<Vec<Actor>, Refusal> {
    let (policy, roster) = (gate.standing()?.last_attested, gate.roster()?);
    let accounts = policy.iter().flat_map(|policy| policy.approvers()).filter_map(|approver| approver.telegram_id);
    let listed = accounts.filter_map(|account| approver(policy.as_deref(), account).ok());
    Ok(listed.filter(|human| roster.admits(human.id())).collect())
}

/// The human whom the attested policy maps this account to.
fn approver(policy: Option<&Policy>, account: u64) -> Result<Actor, Refusal> {
    let refused = |message: String| Refusal::new(Code::ActorNotApprover, message);
    let mut approvers = policy.iter().flat_map(|policy| policy.approvers());
    let Some(approver) = approvers.find(|approver| approver.telegram_id == Some(account)) else {
        return Err(refused(format!("the attested policy gives account {account} to no approver (senders.telegram)")));
    };
    if !approver.channels.iter().any(|channel| channel == CHANNEL) {
        return Err(refused(format!(
            "the attested policy does not list telegram in approvers.{}.channels",
            approver.id
        )));
    }
    format!("human:{}", approver.id).parse().map_err(|error| refused(format!("{error}")))
}
