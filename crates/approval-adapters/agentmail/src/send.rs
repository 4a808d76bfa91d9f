//! The one request that has an effect, and its retries.

use std::time::Duration;

use approval_core::{Approved, Failure, Receipt, json};
use approval_http::NoAnswer;

use crate::{
    api::{Answer, Api, SERVER_ERROR, unanswered},
    config::DraftSend,
    draft::{self, Draft},
    payload::Outgoing,
};

const WHAT: &str = "sending";
/// The pause before each retry, unless `Retry-After` asks for a longer one.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const MAX_PAUSE: Duration = Duration::from_secs(30);

pub async fn send(
    api: &Api,
    action: &Approved,
    outgoing: &Outgoing<'_>,
    draft_send: DraftSend,
) -> Result<Receipt, Failure> {
    let (mode, by_id, to_delete) = match (outgoing, draft_send) {
        (Outgoing::Direct(_), _) => ("direct", None, None),
        (Outgoing::Draft(draft), DraftSend::ById) => ("draft", Some(draft), None),
        (Outgoing::Draft(draft), DraftSend::Snapshot) => ("draft", None, Some(draft)),
    };
    let (path, body) = match by_id {
        Some(draft) => (vec!["drafts", draft.draft_id, "send"], "{}".to_owned()),
        None => (vec!["messages", "send"], outgoing.request_body()?),
    };
    let key = api.private_idempotency_key(&action.idempotency_key());
    let (message_id, answer) = post_until_known(api, &path, &body, &key, by_id).await?;
    let mut detail = json!({
        "mode": mode,
        "message_id": message_id,
        "thread_id": answer.body["thread_id"].as_str(),
        "payload_hash": action.payload_hash(),
        "recipients": outgoing.heading().recipients().count(),
        "http_status": answer.status,
    });
    if let Some(draft) = to_delete
        && let Err(failure) = api.delete("deleting the draft", &["drafts", draft.draft_id]).await
    {
        detail["warning"] = format!("the mail was sent, but its draft remains ({})", failure.message).into();
    }
    Ok(Receipt::default().with_provider_ref(message_id).with_detail(detail))
}

/// Once an attempt is in doubt only a success settles it: a later refusal says nothing about the first.
async fn post_until_known(
    api: &Api,
    path: &[&str],
    body: &str,
    key: &str,
    by_id: Option<&Draft<'_>>,
) -> Result<(String, Answer), Failure> {
    let (doubt, mut asked_pause) = match Attempt::of(api.post(path, body, key).await) {
        Attempt::Sent(id, answer) => return Ok((id, answer)),
        Attempt::Refused(failure) | Attempt::Deferred(failure, _) => return Err(failure),
        Attempt::InDoubt(failure, pause) => (failure, pause),
    };
    for pause in PAUSES {
        if asked_pause > MAX_PAUSE {
            break;
        }
        tokio::time::sleep(pause.max(asked_pause)).await;
        // A retry can be a real send, and the draft has had time to change. One that is gone may have been sent,
        // which the same key will then confirm.
        if let Some(draft) = by_id
            && draft.check_unchanged(api).await.is_err_and(|failure| failure.code != draft::MISSING)
        {
            break;
        }
        match Attempt::of(api.post(path, body, key).await) {
            Attempt::Sent(id, answer) => return Ok((id, answer)),
            Attempt::Refused(_) => break,
            Attempt::Deferred(_, pause) | Attempt::InDoubt(_, pause) => asked_pause = pause,
        }
    }
    Err(Failure::unknown(doubt.code, format!("{}, so the mail may have been sent", doubt.message)))
}

enum Attempt {
    Sent(String, Answer),
    Refused(Failure),
    /// This attempt sent nothing, but one after the pause may be taken.
    Deferred(Failure, Duration),
    InDoubt(Failure, Duration),
}

impl Attempt {
    fn of(result: Result<Answer, NoAnswer>) -> Self {
        let answer = match result {
            Ok(answer) => answer,
            Err(no_answer) if no_answer.may_have_arrived() => {
                return Self::InDoubt(unanswered(&no_answer, WHAT), Duration::ZERO);
            }
            Err(no_answer) => return Self::Deferred(unanswered(&no_answer, WHAT), Duration::ZERO),
        };
        let pause = answer.retry_after.unwrap_or_default();
        match (answer.status, answer.body["message_id"].as_str().filter(|id| !id.is_empty())) {
            (200..300, Some(id)) => Self::Sent(id.to_owned(), answer),
            (200..300, None) => {
                Self::InDoubt(Failure::refused(SERVER_ERROR, format!("{WHAT}: AgentMail gave no message id")), pause)
            }
            (429, _) => Self::Deferred(answer.failure(WHAT), pause),
            (400..500, _) if !matches!(answer.status, 408 | 409) => Self::Refused(answer.failure(WHAT)),
            _ => Self::InDoubt(answer.failure(WHAT), pause),
        }
    }
}
