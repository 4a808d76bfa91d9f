//! Accepting connections, with limits that `axum::serve` does not set.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use approval_core::{Code, Refusal};
use axum::{Router, body::Body};
use http_body_util::BodyExt;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Notify, OwnedSemaphorePermit, Semaphore, watch},
    time::{sleep, timeout},
};

use crate::server::Flag;

/// It is also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(10);
const HEADER_BYTES: usize = 64 << 10;
const SHUTDOWN_TIME: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 1024;
/// On a full port, a connection that has had no request for this long gives way to a new one.
const IDLE_GRACE: Duration = Duration::from_millis(250);

/// How many connections a request's port takes.
#[derive(Clone, Copy)]
pub struct MaxConnections(pub usize);

/// A bound port.
pub struct Port {
    /// It reaches the port from this machine.
    pub url: String,
    listener: TcpListener,
    /// So that callers cannot use up the descriptors that the log needs.
    slots: Arc<Slots>,
}

struct Slots {
    most: MaxConnections,
    free: Arc<Semaphore>,
    /// Idle connections listen to it, and the one that has been idle longest is told.
    wanted: Notify,
}

impl Port {
    /// `flag` is the option with which an operator chooses another.
    pub fn bind(address: SocketAddr, flag: &str, max_connections: usize) -> Result<Self, Refusal> {
        let (mut bound, listener) = listen(address).map_err(|error| cannot_listen(address, flag, &error))?;
        if !bound.ip().is_loopback() {
            tracing::warn!("{bound} is not loopback, and nothing on it is encrypted; put a TLS proxy in front of it");
        }
        if bound.ip().is_unspecified() {
            bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let free = Arc::new(Semaphore::new(max_connections));
        let slots = Arc::new(Slots { most: MaxConnections(max_connections), free, wanted: Notify::new() });
        Ok(Self { url: format!("http://{bound}"), listener, slots })
    }

    /// The same port on the other loopback address, if the machine has one. `localhost` names both, so another program
    /// there could pass for this one.
    pub fn other_loopback(&self, flag: &str) -> Result<Option<Self>, Refusal> {
        let other = match self.listener.local_addr() {
            Ok(SocketAddr::V4(own)) => SocketAddr::from((Ipv6Addr::LOCALHOST, own.port())),
            Ok(SocketAddr::V6(own)) if own.ip().is_loopback() => (Ipv4Addr::LOCALHOST, own.port()).into(),
            _ => return Ok(None),
        };
        match listen(other) {
            Ok((_, listener)) => Ok(Some(Self { url: format!("http://{other}"), listener, slots: self.slots.clone() })),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(cannot_listen(other, flag, &error)),
            Err(_) => Ok(None),
        }
    }

    pub async fn serve(self, router: Router, closing: &Flag) {
        let connections = GracefulShutdown::new();
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES);
        while let Some(accepted) = closing.or(accept(&self.listener, &self.slots)).await {
            let Some((stream, slot)) = accepted else { continue };
            let (router, slots) = (TowerToHyperService::new(router.clone()), self.slots.clone());
            let ((requests, under_way), most) = (watch::channel(0), slots.most);
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(most);
                let (busy, response) = (Busy::new(requests.clone()), router.call(request));
                async move { response.await.map(|response| response.map(|body| busy.until_sent(body))) }
            });
            let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = connection => {}
                    () = slots.wanted_while_idle(under_way) => {}
                }
                drop(slot);
            });
        }
        drop(self.listener);
        let _ = timeout(SHUTDOWN_TIME, connections.shutdown()).await;
    }
}

impl Slots {
    async fn take(&self) -> Option<OwnedSemaphorePermit> {
        if self.free.available_permits() == 0 {
            self.wanted.notify_one();
        }
        self.free.clone().acquire_owned().await.ok()
    }

    async fn wanted_while_idle(&self, mut under_way: watch::Receiver<usize>) {
        loop {
            let is_idle = *under_way.borrow_and_update() == 0;
            let wanted = async {
                sleep(IDLE_GRACE).await;
                self.wanted.notified().await;
            };
            tokio::select! {
                biased;
                changed = under_way.changed() => if changed.is_err() { return },
                () = wanted, if is_idle => return,
            }
        }
    }
}

/// Counts a request as under way on its connection.
struct Busy(watch::Sender<usize>);

impl Busy {
    fn new(requests: watch::Sender<usize>) -> Self {
        requests.send_modify(|count| *count += 1);
        Self(requests)
    }

    /// The same body, which holds this. It may be an event stream.
    fn until_sent(self, body: Body) -> Body {
        Body::new(body.map_err(move |error| {
            let _held = &self;
            error
        }))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

fn listen(address: SocketAddr) -> io::Result<(SocketAddr, TcpListener)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
}

fn cannot_listen(address: SocketAddr, flag: &str, error: &io::Error) -> Refusal {
    Refusal::new(
        Code::Io,
        format!("cannot listen on {address}: {error}; stop what holds it, or choose another with {flag}"),
    )
}

async fn accept(listener: &TcpListener, slots: &Slots) -> Option<(TcpStream, OwnedSemaphorePermit)> {
    match listener.accept().await {
        Ok((stream, _)) => {
            let _ = stream.set_nodelay(true);
            Some((stream, slots.take().await?))
        }
        Err(error) => {
            tracing::warn!(%error, "cannot accept a connection");
            sleep(Duration::from_millis(250)).await;
            None
        }
    }
}
