//! The `approval` command's MCP server, and its proxy for other MCP servers.
//!
//! This crate exists only for that command, and any release may change it. Embedders want `approval-core`.

#![doc(hidden)]
#![allow(missing_docs)]

mod message;
mod proxy;
mod screen;
mod server;

use std::io::{Read, Write};

use approval_adapter_mcp::lines;
use approval_core::{Code, Refusal};
pub use proxy::{Proxy, Upstream};
pub use server::{Names, Posted, Server};
use tokio::signal::unix::{SignalKind, signal};

/// The MCP client's two streams.
pub struct Client {
    pub input: Box<dyn Read + Send>,
    pub output: Box<dyn Write + Send>,
}

/// Resolves when the host ends this process, which must first record what it leaves unfinished.
fn interrupted() -> Result<impl Future<Output = ()>, Refusal> {
    let watch = |kind| signal(kind).map_err(|error| Refusal::new(Code::Io, format!("cannot watch signals: {error}")));
    let (mut terminate, mut interrupt) = (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);
    let mut hangup = watch(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}
