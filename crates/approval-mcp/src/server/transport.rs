//! rmcp's way to the client. Its own keeps the last of two equal keys, so lines are screened before it reads them.

use std::io::{self, Read};

use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::mpsc;

use crate::{
    lines::{self, Line, Outlet},
    message::{INVALID_REQUEST, rpc_error},
    screen::{Incoming, screen},
};

pub struct Screened {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    outlet: Outlet,
}

impl Screened {
    pub fn new(input: impl Read + Send + 'static, outlet: Outlet) -> Self {
        let ((sender, messages), mut lines, answers) = (mpsc::channel(1), lines::read(input), outlet.clone());
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                match read(&line) {
                    Ok(message) => _ = sender.send(message).await,
                    Err(answer) => _ = answers.send(answer).await,
                }
            }
        });
        Self { messages, outlet }
    }
}

fn read(line: &Line) -> Result<ClientJsonRpcMessage, String> {
    let id = match screen(line)? {
        Incoming::Call(id, _) | Incoming::Request(id, _) => Some(id),
        Incoming::Cancellation(_) | Incoming::Other => None,
    };
    serde_json::from_slice(&line.bytes).map_err(|error| rpc_error(id.as_ref(), INVALID_REQUEST, &error.to_string()))
}

impl Transport<RoleServer> for Screened {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let outlet = self.outlet.clone();
        async move { outlet.send(serde_json::to_vec(&message)?).await.then_some(()).ok_or(io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outlet.close().await;
        Ok(())
    }
}
