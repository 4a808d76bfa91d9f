//! The web inbox: pages that are drawn on the server, and work without their script.

mod allow;
mod card;
mod content;
mod controls;
mod decide;
mod download;
mod edit;
mod frame;
mod guard;
mod history;
mod live;
mod login;
mod logins;
mod mail_form;
mod page;
mod passkeys;
mod preview;
mod queue;
mod site;
mod status;
mod text;
mod visit;

use std::{net::IpAddr, sync::Arc};

use approval_core::{Actor, Gate, Refusal, async_trait};
use approval_server::{Channel, Flag, Port};
use approval_workspace::{Unlocked, Workspace, history::History};
use axum::{
    Router, middleware,
    routing::{get, post},
};
pub use logins::{ENROLMENT_LIFE, LINK_LIFE, Logins};
use queue::Queue;
use site::Site;
pub(crate) use visit::id as action_id;
use visit::private;

pub const DEFAULT_PORT: u16 = 4680;
const PORT_FLAG: &str = "--web-port";
/// A port that the system picks as free may be taken on the other loopback address.
const PORT_TRIES: usize = 10;

pub struct Settings {
    pub ip: IpAddr,
    /// The default is the policy's, or else a fixed one.
    pub port: Option<u16>,
    /// Where browsers reach the inbox behind a reverse proxy. It answers under no other name.
    pub public_url: Option<String>,
    pub max_connections: usize,
}

/// The inbox, once it holds its port.
pub struct Web {
    /// A link that logs the operator in, once.
    pub login_link: String,
    ports: Vec<Port>,
    site: Site,
}

impl Web {
    pub async fn bind(unlocked: &Unlocked, operator: &Actor, settings: Settings) -> Result<Self, Refusal> {
        let policy = unlocked.gate.off_thread(Gate::standing).await?.last_attested;
        let number = settings.port.or_else(|| policy?.web_port()).unwrap_or(DEFAULT_PORT);
        let bind = || {
            let port = Port::bind((settings.ip, number).into(), PORT_FLAG, settings.max_connections)?;
            let site = Site::parse(settings.public_url.as_ref().unwrap_or(&port.url))?;
            let other = if site.is_loopback() { port.other_loopback(PORT_FLAG)? } else { None };
            Ok::<_, Refusal>((site, [port].into_iter().chain(other).collect()))
        };
        let picked = (0..PORT_TRIES).filter(|_| number == 0).find_map(|_| bind().ok());
        let ((site, ports), logins) = (picked.map_or_else(bind, Ok)?, Logins::new(unlocked.clone()));
        // In the vault, `approval login` finds the address and no agent can change it.
        logins.announce(&site)?;
        Ok(Self { login_link: logins.link(&site.origin, operator)?, ports, site })
    }
}

#[async_trait]
impl Channel for Web {
    async fn run(self: Box<Self>, workspace: Workspace, unlocked: Unlocked, closing: Flag) {
        let logins = Logins::new(unlocked.clone());
        let history = workspace.private_history(&unlocked.gate);
        let upkeep = closing.or(history::keep_up(history.clone()));
        let inbox = Inbox(Arc::new(Shared {
            site: self.site,
            unlocked,
            workspace,
            history,
            logins,
            drawing: visit::Drawing::new(),
            closing: closing.clone(),
        }));
        let ports = self.ports.into_iter().map(|port| port.serve(inbox.router(), &closing));
        tokio::join!(futures_util::future::join_all(ports), upkeep);
    }
}

/// What every request shares. Cloning it is cheap.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    site: Site,
    unlocked: Unlocked,
    workspace: Workspace,
    history: History,
    logins: Logins,
    drawing: visit::Drawing,
    /// It ends the event streams, which a graceful shutdown would wait for.
    closing: Flag,
}

impl Inbox {
    fn router(&self) -> Router {
        Router::new()
            .route("/", get(login::logged_out))
            .route("/action/{id}", get(login::logged_out))
            .route("/login/{ticket}", get(login::confirm).post(login::log_in))
            .route("/login/passkey", get(passkeys::challenge).post(passkeys::log_in))
            .route("/login/enrol/{ticket}", get(passkeys::invitation).post(passkeys::enrol))
            .route("/assets/{name}", get(page::asset))
            .route("/s/{secret_path}/", get(private(|visit| Queue::Pending.page(visit))))
            .route("/s/{secret_path}/stuck", get(private(|visit| Queue::Stuck.page(visit))))
            .route("/s/{secret_path}/review", get(private(|visit| Queue::Sampled.page(visit))))
            .route("/s/{secret_path}/standing", get(private(|visit| Queue::Standing.page(visit))))
            .route("/s/{secret_path}/history", get(private(history::page)))
            .route("/s/{secret_path}/history/export", get(private(history::export)))
            .route("/s/{secret_path}/action/{id}", get(private(queue::one)).post(private(decide::decide)))
            .route("/s/{secret_path}/action/{id}/edit", get(private(edit::form)).post(private(edit::approve)))
            .route("/s/{secret_path}/action/{id}/allow", get(private(allow::form)).post(private(allow::approve)))
            .route("/s/{secret_path}/action/{id}/preview", get(private(preview::document)))
            .route("/s/{secret_path}/action/{id}/file", get(private(download::file)))
            .route("/s/{secret_path}/live", get(private(live::changes)))
            .route("/s/{secret_path}/events", get(private(live::events)))
            .route("/s/{secret_path}/logout", post(private(login::log_out)))
            .fallback(login::not_found)
            .layer(middleware::from_fn_with_state(self.clone(), guard::guard))
            .with_state(self.clone())
    }
}
