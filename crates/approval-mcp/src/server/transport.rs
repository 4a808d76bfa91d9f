//! rmcp's way to the client. Its own keeps the last of two equal keys, so lines are screened before it reads them.

use std::io::{self, Read};

use approval_adapter_mcp::ToolCall;
use approval_core::{JsonSize, json};
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::mpsc;

use crate::{
    lines::{self, Line, Outlet},
    message::{INVALID_REQUEST, Id, rpc_error},
    screen::{Call, Incoming, TOOLS_CALL, screen},
};

/// A message that has passed the screen.
pub struct Message {
    id: Option<Id>,
    /// What rmcp gets to read. Of a call that is only the outside, so its arguments are read once and in one way.
    pub text: Vec<u8>,
    pub call: Option<ToolCall>,
}

impl Message {
    /// The error is the answer for the client.
    pub fn read(line: Line) -> Result<Self, String> {
        Ok(match screen(&line)? {
            Incoming::Call(id, Call { bound, unbound }) => {
                let params = json!({"name": bound.tool, "_meta": unbound});
                let outside = json!({"jsonrpc": "2.0", "id": id.value(), "method": TOOLS_CALL, "params": params});
                let text = outside.to_string().into_bytes();
                // It is held for as long as the call waits, when nothing is reserved for it.
                if JsonSize::of(&text).memory_to_reserve() > 0 {
                    let message = "a call's id and _meta are over the limit of about 50 KiB or 100 objects";
                    return Err(rpc_error(Some(&id), INVALID_REQUEST, message));
                }
                Self { id: Some(id), text, call: Some(bound) }
            }
            Incoming::Request(id, _) => Self { id: Some(id), text: line.bytes, call: None },
            Incoming::Cancellation(_) | Incoming::Other => {
                JsonSize::of(&line.bytes)
                    .check()
                    .map_err(|refusal| rpc_error(None, INVALID_REQUEST, &refusal.message))?;
                Self { id: None, text: line.bytes, call: None }
            }
        })
    }
}

pub struct Screened {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    outlet: Outlet,
}

impl Screened {
    pub fn new(input: impl Read + Send + 'static, outlet: Outlet) -> Self {
        let ((sender, messages), mut lines, answers) = (mpsc::channel(1), lines::read(input), outlet.clone());
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                match read(line) {
                    Ok(message) => _ = sender.send(message).await,
                    Err(answer) => _ = answers.send(answer).await,
                }
            }
        });
        Self { messages, outlet }
    }
}

fn read(line: Line) -> Result<ClientJsonRpcMessage, String> {
    let Message { id, text, call } = Message::read(line)?;
    let mut message: ClientJsonRpcMessage =
        serde_json::from_slice(&text).map_err(|error| rpc_error(id.as_ref(), INVALID_REQUEST, &error.to_string()))?;
    call.into_iter().for_each(|call| message.insert_extension(call));
    Ok(message)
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
