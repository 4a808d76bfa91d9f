//! An MCP client that sends any bytes, and a stand-in server that the test itself plays.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    process::{Command, Stdio},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use approval_core::{Value, json};

use crate::{
    serve_rig::Caller,
    support::{Background, Scratch, eventually},
};

/// Joins the server's stdin and stdout to two pipes that the test holds.
pub const STAND_IN: [&str; 3] = ["sh", "-c", "env > env.txt; cat from-server & exec cat > to-server"];

pub const POLICY: &str = "\
version: '0.1'
defaults: { autonomy: autonomous, approval_ttl: 1h }
classes:
  ops.deploy: { autonomy: manual }
  ops.destroy: { autonomy: human-only }
";

pub fn mapping() -> String {
    let tools = "{ look: read.notes, fetch: read.web, post: chat.post, deploy: ops.deploy, destroy: ops.destroy }";
    format!("mcp:\n  notes:\n    command: {}\n    tools: {tools}\n    untrusted: [fetch]", json!(STAND_IN))
}

/// One end of a stream of JSON lines.
pub struct Peer {
    output: Option<Box<dyn Write>>,
    lines: Receiver<String>,
}

impl Peer {
    fn new(input: impl Read + Send + 'static, output: impl Write + 'static) -> Self {
        let (sender, lines) = channel();
        let read = move || BufReader::new(input).split(b'\n').map_while(Result::ok);
        std::thread::spawn(move || read().try_for_each(|line| sender.send(String::from_utf8(line).unwrap())));
        Self { output: Some(Box::new(output)), lines }
    }

    pub fn send(&mut self, line: impl ToString) {
        self.output.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(Duration::from_secs(60)).expect("a line")
    }

    #[track_caller]
    pub fn next(&self) -> Value {
        self.line().parse().unwrap()
    }

    pub fn hang_up(&mut self) {
        self.output = None;
    }

    /// Sends a request, and returns the result of the next message, which must answer it.
    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        self.send(&request);
        let answer = self.next();
        assert_eq!(answer["id"], request["id"], "{answer}");
        answer["result"].clone()
    }
}

pub fn start(mut command: Command) -> (Peer, Background) {
    let mut child = command.stderr(Stdio::inherit()).spawn().unwrap();
    (Peer::new(child.stdout.take().unwrap(), child.stdin.take().unwrap()), Background(child))
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

pub fn answer(id: u64, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}]}})
}

#[track_caller]
pub fn assert_tool_error(result: &Value, words: &str) {
    let text = result["content"][0]["text"].as_str().unwrap_or_default();
    assert!(result["isError"] == true && text.contains(words), "expected {words:?}: {result}");
}

/// The key of the `nth` request, from 1, once it is filed.
#[track_caller]
pub fn asked(scratch: &Scratch, nth: usize) -> String {
    let record = eventually("a request", || scratch.events("approval.requested").get(nth - 1).cloned());
    record["action_key"].as_str().unwrap().into()
}

/// Grants as a script must in a protected workspace.
#[track_caller]
pub fn grant(scratch: &Scratch, key: &str) {
    let request = scratch.events("approval.requested").into_iter().rfind(|record| record["action_key"] == key).unwrap();
    scratch.ok(&["grant", key, "--payload-hash", request["payload"]["payload_hash"].as_str().unwrap()]);
}

/// Starts `approval serve`, and returns the variables with which an agent reaches it.
pub fn served(scratch: &Scratch) -> (Background, Vec<(&'static str, String)>) {
    let server = scratch.serve();
    let Caller { address, key } = scratch.enrol("bot", &server);
    (server.process, vec![("APPROVAL_URL", format!("http://{address}")), ("APPROVAL_AGENT_KEY", key)])
}

/// A proxy with the test on both its sides.
pub struct Proxied {
    pub client: Peer,
    pub server: Peer,
    pub process: Background,
}

impl Proxied {
    pub fn workspace() -> Scratch {
        let scratch = Scratch::cooperative(POLICY);
        scratch.attest(POLICY, &mapping());
        scratch
    }

    pub fn command(scratch: &Scratch, flags: &[&str]) -> Command {
        scratch.command(&[&["mcp", "proxy"], flags, &["--"], &STAND_IN].concat())
    }

    pub fn new(scratch: &Scratch, wait: &str) -> Self {
        Self::start(scratch, Self::command(scratch, &["--wait", wait]))
    }

    pub fn start(scratch: &Scratch, command: Command) -> Self {
        let pipes = ["to-server", "from-server"].map(|name| scratch.dir.join(name));
        pipes.iter().for_each(|pipe| _ = std::fs::remove_file(pipe));
        assert!(Command::new("mkfifo").args(&pipes).status().unwrap().success());
        let (client, process) = start(command);
        // Opening a pipe blocks until the stand-in has started, which a broken proxy never lets it.
        let (sender, opened) = channel();
        std::thread::spawn(move || sender.send((File::open(&pipes[0]).unwrap(), File::create(&pipes[1]).unwrap())));
        let (input, output) = opened.recv_timeout(Duration::from_secs(60)).expect("the stand-in to start");
        Self { client, server: Peer::new(input, output), process }
    }

    /// The server gets the call that the client sent as `id`, and the client gets its answer. Returns the params.
    #[track_caller]
    pub fn serves(&mut self, id: u64, text: &str) -> Value {
        let call = self.server.next();
        assert_eq!((&call["id"], &call["method"]), (&json!(id), &json!("tools/call")), "{call}");
        self.server.send(answer(id, text));
        assert_eq!(self.client.next(), answer(id, text));
        call["params"].clone()
    }

    /// Nothing is on its way to either side: a ping is the next thing that each one sees.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        let ping = request(999, "ping", json!({}));
        self.client.send(&ping);
        assert_eq!(self.server.next(), ping);
        self.server.send(answer(999, ""));
        assert_eq!(self.client.next(), answer(999, ""));
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        eventually("the proxy to end", || self.process.0.try_wait().unwrap()).code()
    }
}
