//! An allowed call through `serve`, beside the same call made directly and the durable writes that it needs.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    thread,
    time::Duration,
};

use approval_log::{FileStore, Store};
use serde_json::{Value, json};

use crate::{
    Result,
    appends::chained,
    history,
    measure::{Rounds, Running, member, run, wall},
    table::{self, Figure, Target},
    workspace::Workspace,
};

const ROUNDS: usize = 301;
const POSTED: &str = "Posted.";
const ALLOWANCE: Duration = Duration::from_millis(1);

pub fn calls(folder: &Path) -> Result {
    let api = serve(|_| json!({"id": "m-1"}))?;
    let tools = serve(answer_as_mcp_server)?;
    let entries = format!(
        "http:
  post:
    class: communicate.chat
    request: POST http://{api}/v1/messages
    auth: {{ bearer: far.key }}
    payload: {{ properties: {{ text: {{ type: string }} }} }}
    reference: id
mcp:
  chat:
    url: http://{tools}/mcp
    auth: {{ bearer: far.key }}
    tools: {{ post: communicate.chat }}"
    );
    let (_server, mut agent) = behind_the_wall(&folder.join("wall"), &entries)?;
    let mut direct = Connection::open(&api, "a-made-up-key")?;
    let message = |number| json!({"text": format!("Message {number}")});
    compare(
        "An allowed HTTP call",
        &folder.join("http-writes"),
        |number| agent.carry_out("post", message(number)),
        |number| direct.post("/v1/messages", &message(number)).map(drop),
    )?;
    let mut direct = Connection::open(&tools, "a-made-up-key")?;
    compare(
        "An allowed MCP call",
        &folder.join("mcp-writes"),
        |number| agent.call_tool("chat__post", message(number)),
        |number| direct.call_tool("post", message(number)),
    )
}

fn answer_as_mcp_server(request: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let result = match request["method"].as_str() {
        Some("initialize") => json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}),
        Some("tools/list") => json!({"tools": [{"name": "post", "inputSchema": schema}], "ttlMs": 60_000}),
        _ => json!({"content": [{"type": "text", "text": POSTED}]}),
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

/// Prints the rows for one kind of call. Both closures are given the round's number.
fn compare(
    work: &str,
    folder: &Path,
    mut gated: impl FnMut(usize) -> Result,
    mut direct: impl FnMut(usize) -> Result,
) -> Result {
    fs::create_dir_all(folder.join("payloads"))?;
    let store = FileStore::new(folder.join("events.jsonl"), folder.join("payloads")).with_witness(folder);
    let rounds = Rounds::take(ROUNDS, |number| {
        let [proposed, _, _, started, completed] = history::mail(number as u64)?;
        let payload = json!({"number": number}).to_string().into_bytes();
        let writes = || {
            [(proposed, Some(payload)), (started, None), (completed, None)].into_iter().try_for_each(
                |(draft, payload)| {
                    Ok(store.commit(&mut |ledger| {
                        let mut commit = chained(ledger, draft.clone());
                        commit.payloads.extend(payload.clone());
                        commit
                    })?)
                },
            )
        };
        Ok([wall(|| gated(number))?, wall(|| direct(number))?, wall(writes)?])
    })?;
    let [gated, direct, writes] = rounds.median();
    let work = format!("{work} through `serve`, wall");
    table::beside(&work, gated, "The same call made directly", direct, Target::None);
    table::beside(&work, gated, "Its durable writes", writes, Target::None);
    let most = Target::AtMost(Figure::Time(direct + writes + ALLOWANCE));
    table::beside(&work, gated, "Both together, to which it may add 1 ms", direct + writes, most);
    Ok(())
}

/// Serves a protected workspace with these extensions and the secret `far.key`, and connects as an agent.
fn behind_the_wall(folder: &Path, extensions: &str) -> Result<(Running, Connection)> {
    let workspace = Workspace::generate(folder, 1000)?;
    let (policy, secret) = (workspace.dir.join("APPROVAL.md"), workspace.dir.join("secret"));
    fs::write(&policy, format!("{}\n```yaml approval-extensions\n{extensions}\n```\n", fs::read_to_string(&policy)?))?;
    fs::write(&secret, "a-made-up-key")?;
    run(workspace.owner("vault set far.key").stdin(File::open(&secret)?))?;
    run(&mut workspace.owner("policy attest"))?;
    run(&mut workspace.owner("protect"))?;
    let key = member(&run(&mut workspace.owner("agent add bot --json"))?.stdout, "key")?;
    let mut server = Running::start(&mut workspace.owner("serve --agent-port 0 --web-port 0 --json"))?;
    let url = member(&server.first_line()?, "agent_url")?;
    Ok((server, Connection::open(url.trim_start_matches("http://"), &key)?))
}

/// One connection, which is kept for every call.
pub struct Connection {
    stream: BufReader<TcpStream>,
    headers: String,
}

impl Connection {
    pub fn open(address: &str, key: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let json = "content-type: application/json\r\naccept: application/json, text/event-stream";
        Ok(Self {
            stream: BufReader::new(stream),
            headers: format!("host: {address}\r\nauthorization: Bearer {key}\r\n{json}"),
        })
    }

    pub fn post(&mut self, path: &str, body: &Value) -> Result<Value> {
        self.begin(path, body)?;
        self.answer()
    }

    /// Does not wait for the answer.
    pub fn begin(&self, path: &str, body: &Value) -> io::Result<()> {
        write_message(self.stream.get_ref(), &format!("POST {path} HTTP/1.1\r\n{}", self.headers), body)
    }

    /// Sends `body`, which may be less than the `length` that it declares.
    pub fn declare(&self, request: &str, length: usize, body: &str) -> io::Result<()> {
        let message = format!("{request} HTTP/1.1\r\n{}\r\ncontent-length: {length}\r\n\r\n{body}", self.headers);
        self.stream.get_ref().write_all(message.as_bytes())
    }

    pub fn answer(&mut self) -> Result<Value> {
        Ok(read_message(&mut self.stream)?)
    }

    fn call_tool(&mut self, name: &str, arguments: Value) -> Result {
        let params = json!({"name": name, "arguments": arguments});
        let answer =
            self.post("/mcp", &json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))?;
        if answer["result"]["content"][0]["text"] == POSTED {
            Ok(())
        } else {
            Err(format!("the call ended in {answer}").into())
        }
    }

    /// Anything but a fresh success is an error, so that a refusal is never timed as the work.
    pub fn carry_out(&mut self, adapter: &str, payload: Value) -> Result {
        let mut answer = self.post("/v1/propose", &json!({"adapter": adapter, "payload": payload}))?;
        if answer["action"]["state"] != "executed" {
            answer =
                self.post("/v1/wait", &json!({"action_key": answer["action"]["action_key"], "timeout_ms": 25_000}))?;
        }
        if answer["action"]["state"] == "executed" { Ok(()) } else { Err(format!("the call ended in {answer}").into()) }
    }
}

/// A far side on loopback that turns each request's JSON into an answer's. Returns its host and port.
pub fn serve(answer: impl Fn(Value) -> Value + Clone + Send + 'static) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    let converse = move |stream: TcpStream| -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut requests = BufReader::new(&stream);
        loop {
            let body = answer(read_message(&mut requests)?);
            write_message(&stream, "HTTP/1.1 200 OK\r\ncontent-type: application/json", &body)?;
        }
    };
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| {
            let converse = converse.clone();
            thread::spawn(move || converse(stream));
        })
    });
    Ok(address)
}

fn write_message(mut stream: &TcpStream, head: &str, body: &Value) -> io::Result<()> {
    let body = body.to_string();
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

fn read_message(stream: &mut impl BufRead) -> io::Result<Value> {
    let mut length = 0;
    for line in stream.by_ref().lines() {
        let line = line?.to_ascii_lowercase();
        if let Some(stated) = line.strip_prefix("content-length: ") {
            length = stated.parse().map_err(io::Error::other)?;
        } else if line.is_empty() {
            break;
        }
    }
    Ok(serde_json::from_reader(stream.take(length))?)
}
