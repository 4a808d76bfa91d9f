//! A request from somebody who is logged in. Nothing about an action is served without one.

use std::{collections::HashMap, pin::Pin, str::FromStr, sync::Arc};

use approval_core::{Action, ActionKey, Actor, Code, Gate, OwnerGesture, Refusal, RequestView};
use axum::{
    extract::{Path, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::Response,
};
use tokio::sync::Semaphore;

use super::{
    Inbox, login,
    logins::{Session, same},
    page,
};
use crate::card::{Card, Viewer};

/// Room for the largest edit, with every line end spelt as a browser spells it.
const MAX_FORM_BYTES: usize = 8 << 20;

pub type Answer = Result<Response, Refusal>;
type Pairs = HashMap<String, String>;

#[derive(Clone)]
pub struct Visit {
    pub inbox: Inbox,
    pub session: Session,
    pub headers: HeaderMap,
    /// The form's fields or else the query's, and the path's `id`.
    fields: Pairs,
}

/// How many answers are made at once. Each may hold a payload, and an action's own page several copies of it.
pub struct Drawing {
    actions: Arc<Semaphore>,
    others: Arc<Semaphore>,
}

impl Drawing {
    pub fn new() -> Self {
        Self { actions: Semaphore::new(1).into(), others: Semaphore::new(3).into() }
    }
}

/// Makes a route of `handler`, which runs for a session only, and on a thread that may block.
pub fn private(
    handler: fn(&Visit) -> Answer,
) -> impl Fn(State<Inbox>, Path<Pairs>, Request) -> Pin<Box<dyn Future<Output = Response> + Send>> + Clone {
    move |State(inbox), Path(path), request| {
        Box::pin(
            async move { admit(inbox, path, request, handler).await.unwrap_or_else(|refusal| page::stopped(&refusal)) },
        )
    }
}

async fn admit(inbox: Inbox, path: Pairs, request: Request, handler: fn(&Visit) -> Answer) -> Answer {
    let (gate, (parts, body)) = (inbox.0.unlocked.gate.clone(), request.into_parts());
    let (shared, secret_path, cookies) =
        (inbox.clone(), path.get("secret_path").cloned().unwrap_or_default(), cookies(&parts.headers, login::COOKIE));
    let session = gate.off_thread(move |_| shared.0.logins.session(&shared.0.site, &secret_path, &cookies)).await?;
    let Some(session) = session else { return Ok(login::turned_away(parts.method == Method::POST)) };
    let mut visit = Visit { inbox, session, headers: parts.headers, fields: Pairs::new() };
    if parts.method == Method::POST {
        let Ok(form) = axum::body::to_bytes(body, MAX_FORM_BYTES).await else {
            return Ok(visit.refused(&Refusal::new(Code::PayloadTooLarge, "the form is over the limit of 8 MiB")));
        };
        visit.fields.extend(form_urlencoded::parse(&form).into_owned());
        if !same(visit.text("token"), &visit.session.form_token) {
            let problem = page::problem("Nothing was changed: this form is not from your login. Reload the page.");
            return Ok(visit.answer(StatusCode::FORBIDDEN, problem));
        }
    } else {
        visit.fields.extend(form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned());
    }
    let Drawing { actions, others } = &visit.inbox.0.drawing;
    let turn = Arc::clone(if path.contains_key("id") { actions } else { others }).acquire_owned().await;
    visit.fields.extend(path);
    gate.off_thread(move |_| {
        let _turn = turn;
        Ok(handler(&visit).unwrap_or_else(|refusal| visit.refused(&refusal)))
    })
    .await
}

pub fn cookies(headers: &HeaderMap, name: &str) -> Vec<String> {
    // As bytes, since another server on this host may have set a cookie that is not text.
    let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let ours = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(name)?.strip_prefix('='));
    ours.map(str::to_owned).collect()
}

impl Visit {
    pub fn gate(&self) -> &Gate {
        &self.inbox.0.unlocked.gate
    }

    pub fn human(&self) -> &Actor {
        &self.session.ticket.human
    }

    /// Only for a form that was posted.
    pub fn gesture(&self) -> Result<OwnerGesture, Refusal> {
        Ok(OwnerGesture::assert_the_owner_is_present(self.human().clone(), "web")?.with_evidence(self.evidence()?))
    }

    pub fn is_still_logged_in(&self) -> Result<bool, Refusal> {
        let Inbox(inbox) = &self.inbox;
        Ok(inbox
            .logins
            .session(&inbox.site, &self.session.secret_path, &cookies(&self.headers, login::COOKIE))?
            .is_some())
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn text(&self, name: &str) -> &str {
        self.field(name).unwrap_or_default()
    }

    pub fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        self.field(name).map(|_| self.required(name)).transpose()
    }

    pub fn required<T: FromStr>(&self, name: &str) -> Result<T, Refusal> {
        self.field(name).and_then(|text| text.parse().ok()).ok_or_else(|| malformed(name))
    }

    /// The action that the path names.
    pub fn key(&self) -> Result<ActionKey, Refusal> {
        self.key_of(self.text("id").parse().unwrap_or_default())
    }

    /// The way back from [`id`].
    pub fn key_of(&self, id: u64) -> Result<ActionKey, Refusal> {
        let record = self.gate().records(id.saturating_sub(1), 1)?.pop().filter(|record| record.seq() == id);
        let unknown = || Refusal::new(Code::ActionNotRegistered, "there is no such action");
        record.and_then(|record| record.action_key().cloned()).ok_or_else(unknown)
    }

    /// The card of the action that the path names.
    pub fn named_card(&self) -> Result<Card, Refusal> {
        Card::read(self.gate(), &self.inbox.0.workspace.adapters, &self.key()?, Viewer::Web(self.human()))
    }

    pub fn view(&self, key: &ActionKey) -> Result<RequestView, Refusal> {
        self.inbox.0.workspace.adapters.view(self.gate(), key)
    }

    pub fn url(&self, page: &str) -> String {
        format!("/s/{}/{page}", self.session.secret_path)
    }

    pub fn action_url(&self, action: &Action) -> String {
        self.url(&format!("action/{}", id(action)))
    }
}

/// How pages name an action: by the number of its first record, which no agent chooses.
pub fn id(action: &Action) -> u64 {
    action.records.iter().find(|record| record.action_key() == Some(&action.key)).map_or(0, |record| record.seq())
}

pub fn malformed(name: &str) -> Refusal {
    Refusal::new(Code::Usage, format!("`{name}` is missing or not well formed; reload the page"))
}
