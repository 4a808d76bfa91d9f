//! A running `approval serve`, and ways to call it.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    time::Duration,
};

use approval_core::{Digest, Value, json};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Background, Scratch, eventually};

/// Mail goes without a human, and so do reads.
pub const LOOSE: &str = "\
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 1h }
classes:
  read.*: { autonomy: autonomous }
  communicate.*: { autonomy: autonomous, allow_irreversible: true }
";

pub struct Served {
    pub process: Background,
    /// Host and port.
    pub address: String,
    pub web_url: String,
    pub metrics_url: Option<String>,
    log: PathBuf,
}

/// One agent's address and key.
#[derive(Clone)]
pub struct Caller {
    pub address: String,
    pub key: String,
}

impl Scratch {
    pub fn serve(&self) -> Served {
        self.serve_on("0")
    }

    pub fn serve_on(&self, port: &str) -> Served {
        self.serve_with(self.command(&["serve", "--agent-port", port]))
    }

    /// `limit` is what `ulimit` takes, such as `-n 256`.
    pub fn serve_under(&self, limit: &str) -> Served {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_approval")]);
        command.args(["serve", "--agent-port", "0"]).current_dir(&self.dir).env_clear().envs(&self.env);
        command.stdout(std::process::Stdio::piped());
        self.serve_with(command)
    }

    pub fn serve_with(&self, command: Command) -> Served {
        self.serve_with_inbox_on("0", command)
    }

    pub fn serve_with_inbox_on(&self, port: &str, mut command: Command) -> Served {
        let log = self.home.path().join("serve.log");
        command.args(["--web-port", port, "--json", "--verbose"]);
        let mut process = Background(
            command.stderr(fs::File::options().create(true).append(true).open(&log).unwrap()).spawn().unwrap(),
        );
        let first = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next();
        let first = first.unwrap_or_else(|| panic!("no server: {}", fs::read_to_string(&log).unwrap())).unwrap();
        let urls: Value = serde_json::from_str(&first).unwrap();
        let address = urls["agent_url"].as_str().unwrap().strip_prefix("http://").unwrap().into();
        let metrics_url = urls["metrics_url"].as_str().map(Into::into);
        Served { process, address, metrics_url, web_url: urls["web_url"].as_str().unwrap().into(), log }
    }

    pub fn enrol(&self, name: &str, served: &Served) -> Caller {
        let key = self.ok(&["agent", "add", name, "--json"]).json()["key"].as_str().unwrap().into();
        Caller { address: served.address.clone(), key }
    }

    /// Pins the adapter `slow`, which notes each act in `acts` and ends it once `go` exists. Returns their folder.
    pub fn slow_adapter(&self, policy: &str) -> PathBuf {
        let (folder, program) = (self.home.path().to_owned(), self.home.path().join("slow"));
        let script = format!(
            r#"#!/bin/sh
case "$(cat)" in
*'"manifest"'*) echo '{{"protocol":1,"ok":{{"name":"slow","classes":["communicate.slow"]}}}}' ;;
*) cd '{}'; env >> acts; echo acted >> acts
   until [ -e go ] || [ ! -e slow ]; do sleep 0.05; done
   echo '{{"protocol":1,"ok":{{"detail":{{"took":"a while"}}}}}}' ;;
esac
"#,
            folder.display()
        );
        fs::write(&program, &script).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
        self.attest(
            policy,
            &json!({"adapters": {"slow": {"program": program, "sha256": Digest::of(script)}}}).to_string(),
        );
        folder
    }

    #[track_caller]
    pub fn await_events(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(kind, || Some(self.events(kind)).filter(|events| events.len() >= count))
    }
}

impl Served {
    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        eventually("the server to end", || self.process.0.try_wait().unwrap()).code()
    }

    /// What every server of this workspace has logged.
    pub fn logged(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, words: &str, count: usize) {
        eventually(words, || (self.logged().matches(words).count() >= count).then_some(()));
    }
}

impl Caller {
    /// The command on a machine that has no workspace, no home and no passphrase.
    pub fn command(&self, scratch: &Scratch, args: &[&str]) -> Command {
        let mut command = scratch.command(args);
        command.current_dir(scratch.home.path()).env_clear().env("PATH", &scratch.env["PATH"]);
        command.env("APPROVAL_URL", format!("http://{}", self.address)).env("APPROVAL_AGENT_KEY", &self.key);
        command
    }

    #[track_caller]
    pub fn ok(&self, route: &str, body: Value) -> Value {
        let (status, answer) = self.post(route, body);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    /// Proposes a mail, and returns the action.
    #[track_caller]
    pub fn mail(&self, payload: Value) -> Value {
        self.ok("propose", json!({"adapter": "email", "payload": payload}))["action"].take()
    }

    #[track_caller]
    pub fn wait(&self, action: &Value) -> Value {
        self.ok("wait", json!({"action_key": action["action_key"], "timeout_ms": 25_000}))["action"].take()
    }

    pub fn post(&self, route: &str, body: Value) -> (u16, Value) {
        self.send("POST", route, body.to_string().as_bytes()).unwrap()
    }

    pub fn get(&self, route: &str) -> (u16, Value) {
        self.send("GET", route, b"").unwrap()
    }

    pub fn send(&self, method: &str, route: &str, body: &[u8]) -> io::Result<(u16, Value)> {
        let mut stream = self.open(method, route, &format!("Content-Length: {}", body.len()))?;
        stream.write_all(body)?;
        answer(stream)
    }

    /// Sends a request's head, with one more header.
    pub fn open(&self, method: &str, route: &str, header: &str) -> io::Result<TcpStream> {
        let (mut stream, Self { address, key }) = (TcpStream::connect(&self.address)?, self);
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        let head = format!(
            "{method} /v1/{route} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {key}\r\nConnection: close\r\n{header}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).map(|()| stream)
    }
}

/// The status and the JSON of the final response. It reads no further, since a refused upload ends in a reset.
pub fn answer(stream: impl Read) -> io::Result<(u16, Value)> {
    let mut lines = BufReader::new(stream).lines();
    let mut line = || lines.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
    let status = line()?.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    while !line()?.is_empty() {}
    Ok((status, serde_json::from_str(&line()?)?))
}

/// The status and the code.
pub fn refusal((status, answer): (u16, Value)) -> (u16, String) {
    (status, answer["error"]["code"].as_str().unwrap_or("none").into())
}
