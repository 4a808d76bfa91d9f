//! Accepting connections, with limits that `axum::serve` does not set.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use approval_core::{Code, Refusal};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use crate::server::Flag;

/// It is also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(10);
const HEADER_BYTES: usize = 64 << 10;
const SHUTDOWN_TIME: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 1024;

/// A bound port.
pub struct Port {
    /// It reaches the port from this machine.
    pub url: String,
    listener: TcpListener,
    /// So that callers cannot use up the descriptors that the log needs.
    slots: Arc<Semaphore>,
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
        Ok(Self { url: format!("http://{bound}"), listener, slots: Arc::new(Semaphore::new(max_connections)) })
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
            let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
            let connection = connections.watch(connection);
            tokio::spawn(async move { drop((connection.await, slot)) });
        }
        drop(self.listener);
        let _ = timeout(SHUTDOWN_TIME, connections.shutdown()).await;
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

async fn accept(listener: &TcpListener, slots: &Arc<Semaphore>) -> Option<(TcpStream, OwnedSemaphorePermit)> {
    let slot = slots.clone().acquire_owned().await.ok()?;
    match listener.accept().await {
        Ok((stream, _)) => {
            let _ = stream.set_nodelay(true);
            Some((stream, slot))
        }
        Err(error) => {
            tracing::warn!(%error, "cannot accept a connection");
            sleep(Duration::from_millis(250)).await;
            None
        }
    }
}
