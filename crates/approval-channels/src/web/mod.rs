//! The web inbox: pages that are drawn on the server, and work without their script.

mod card;
mod controls;
mod decide;
mod edit;
mod guard;
mod history;
mod live;
mod login;
mod logins;
mod mail_form;
mod page;
mod preview;
mod queue;
mod site;
mod status;
mod text;
mod visit;

use std::sync::Arc;

use approval_core::{Actor, Refusal};
use approval_workspace::{Registry, Unlocked, Workspace};
use axum::{
    Router, middleware,
    routing::{get, post},
};
pub use logins::{LINK_LIFE, Logins};
use site::Site;
use tokio::sync::watch;
use visit::private;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Where browsers reach the inbox, such as `http://127.0.0.1:4680`. It answers under no other name.
    pub public_url: String,
}

/// Cloning it is cheap.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    site: Site,
    unlocked: Unlocked,
    adapters: Arc<Registry>,
    logins: Logins,
    closed: watch::Sender<bool>,
}

impl Inbox {
    pub fn new(workspace: Workspace, unlocked: Unlocked, settings: Settings) -> Result<Self, Refusal> {
        let (site, logins) = (Site::parse(&settings.public_url)?, Logins::new(unlocked.clone()));
        Ok(Self(Arc::new(Shared { site, unlocked, adapters: workspace.adapters, logins, closed: Default::default() })))
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/", get(login::closed))
            .route("/login/{ticket}", get(login::greet).post(login::enter))
            .route("/assets/{name}", get(page::asset))
            .route("/s/{room}/", get(private(queue::pending)))
            .route("/s/{room}/review", get(private(queue::sampled)))
            .route("/s/{room}/history", get(private(history::page)))
            .route("/s/{room}/action/{id}", get(private(queue::one)).post(private(decide::decide)))
            .route("/s/{room}/action/{id}/edit", get(private(edit::form)).post(private(edit::approve)))
            .route("/s/{room}/action/{id}/preview", get(private(preview::document)))
            .route("/s/{room}/live", get(private(live::changes)))
            .route("/s/{room}/events", get(private(live::events)))
            .route("/s/{room}/logout", post(private(login::leave)))
            .fallback(login::nowhere)
            .layer(middleware::from_fn_with_state(self.clone(), guard::guard))
            .with_state(self.clone())
    }

    /// A link that logs `human` in once. It blocks while the vault is read.
    pub fn login_link(&self, human: &Actor) -> Result<String, Refusal> {
        self.0.logins.link(&self.0.site.origin, human)
    }

    /// Notes the inbox's address in the vault, where `approval login` finds it and no agent can change it.
    pub fn announce(&self) -> Result<(), Refusal> {
        self.0.logins.announce(&self.0.site)
    }

    /// Ends every event stream, now and from now on. Call it as a graceful shutdown begins.
    pub fn close(&self) {
        self.0.closed.send_replace(true);
    }
}
