//! Accepting connections, with limits that `axum::serve` does not set.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use crate::server::Flag;

/// It is also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(10);
const HEADER_BYTES: usize = 64 << 10;
const PARTING_TIME: Duration = Duration::from_secs(5);

pub async fn serve(listener: TcpListener, router: Router, max_connections: usize, closing: Flag) {
    let (room, connections) = (Arc::new(Semaphore::new(max_connections)), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES);
    while let Some(accepted) = closing.or(accept(&listener, &room)).await {
        let Some((stream, place)) = accepted else { continue };
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        let connection = connections.watch(connection);
        tokio::spawn(async move { drop((connection.await, place)) });
    }
    drop(listener);
    let _ = timeout(PARTING_TIME, connections.shutdown()).await;
}

async fn accept(listener: &TcpListener, room: &Arc<Semaphore>) -> Option<(TcpStream, OwnedSemaphorePermit)> {
    let place = room.clone().acquire_owned().await.ok()?;
    match listener.accept().await {
        Ok((stream, _)) => {
            let _ = stream.set_nodelay(true);
            Some((stream, place))
        }
        Err(error) => {
            tracing::warn!(%error, "cannot accept a connection");
            sleep(Duration::from_millis(250)).await;
            None
        }
    }
}
