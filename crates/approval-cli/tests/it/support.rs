//! A scratch workspace with a home of its own.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use approval_adapters::email::Mailbox;
use approval_core::{Digest, Payload, Value, json};
use tempfile::TempDir;

pub const PASSPHRASE: &str = "a passphrase for tests";
pub const PASSPHRASE_VARIABLE: &str = "APPROVAL_VAULT_PASSPHRASE";
pub const POLICY: &str = "\
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 1h }
approvers: { alice: { channels: [cli, web] } }
classes:
  read.*: { autonomy: autonomous }
  ops.deploy: { autonomy: manual, approvers: [alice] }
";

pub fn mail() -> Value {
    json!({"from": "me@example.org", "to": ["you@example.org"], "subject": "Deposit: £1,200", "body": "Hello,\nZoë\n"})
}

pub struct Scratch {
    pub home: TempDir,
    pub dir: PathBuf,
    /// The whole environment of every command. The human is alice, and the agent is bot.
    pub env: BTreeMap<String, String>,
}

impl Scratch {
    /// An empty folder.
    pub fn empty() -> Self {
        let home = TempDir::new().unwrap();
        let dir = home.path().canonicalize().unwrap().join("work");
        fs::create_dir(&dir).unwrap();
        let (path, home_path) = (std::env::var("PATH").unwrap(), home.path().display().to_string());
        let env = [
            ("PATH", &*path),
            ("HOME", &home_path),
            ("APPROVAL_HUMAN", "human:alice"),
            ("APPROVAL_AGENT", "agent:bot"),
        ];
        Self { env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(), home, dir }
    }

    /// A cooperative workspace under `policy`, the YAML of a policy block, with the passphrase in its environment.
    pub fn cooperative(policy: &str) -> Self {
        let mut scratch = Self::empty();
        scratch.env.insert(PASSPHRASE_VARIABLE.into(), PASSPHRASE.into());
        scratch.ok(&["init"]);
        scratch.attest(policy, "");
        scratch
    }

    pub fn protected(policy: &str) -> Self {
        let scratch = Self::cooperative(policy);
        scratch.ok(&["protect"]);
        scratch
    }

    /// Writes the two blocks and attests them. An empty `extensions` leaves that block out.
    pub fn attest(&self, policy: &str, extensions: &str) {
        self.write_policy(policy, extensions);
        self.ok(&["policy", "attest"]);
    }

    pub fn write_policy(&self, policy: &str, extensions: &str) {
        let more = if extensions.is_empty() {
            String::new()
        } else {
            format!("\n```yaml approval-extensions\n{extensions}\n```\n")
        };
        self.write("APPROVAL.md", format!("```yaml approval-policy\n{policy}\n```\n{more}"));
    }

    pub fn store<N: AsRef<str>, V: AsRef<str>>(&self, credentials: impl IntoIterator<Item = (N, V)>) {
        for (name, value) in credentials {
            finish(self.command(&["vault", "set", name.as_ref()]), value.as_ref()).ok();
        }
    }

    /// Starts a mailbox on loopback, and stores its address for the email adapter.
    pub fn mailbox(&self) -> Mailbox {
        let mailbox = Mailbox::start().unwrap();
        self.store(mailbox.credentials());
        mailbox
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// The binary with these arguments, with all three streams piped.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_approval"));
        command.args(args).current_dir(&self.dir).env_clear().envs(&self.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The same without the passphrase.
    pub fn agent_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.env_remove(PASSPHRASE_VARIABLE);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        finish(self.command(args), "")
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Output {
        self.run(args).ok()
    }

    /// `approval do email --json` for `payload`, by an agent without the passphrase.
    pub fn propose(&self, payload: &Value, flags: &[&str]) -> Output {
        finish(
            self.agent_command(&[&["do", "email", "--payload", "-", "--json"], flags].concat()),
            &payload.to_string(),
        )
    }

    /// Proposes `payload`, and returns the key of its pending request.
    #[track_caller]
    pub fn pending(&self, payload: &Value) -> String {
        self.propose(payload, &[]).exits(6).json()["action_key"].as_str().unwrap().into()
    }

    /// Registers the task `id` with the one action `<id>:a`, and writes its payload to `<id>.json`.
    pub fn declare(&self, id: &str, class: &str, payload: &Value) -> String {
        let key = format!("{id}:a");
        let action =
            json!({"class": class, "idempotency_key": key, "payload_hash": Payload::new(payload).unwrap().hash()});
        let envelope =
            json!({"origin": {"app": "test", "created_by": "agent:bot"}, "state": "proposed", "actions": [action]});
        self.write(&format!("{id}.json"), payload.to_string());
        self.write("task.md", format!("---\nid: {id}\napproval: {envelope}\n---\n"));
        self.ok(&["register", "task.md"]);
        key
    }

    /// Declares, requests and grants an action, and returns its key and token.
    pub fn granted(&self, id: &str, class: &str, payload: &Value) -> (String, String) {
        let key = self.declare(id, class, payload);
        self.ok(&["request", id, "--action", &key, "--payload", &format!("{id}.json")]);
        let token = self.ok(&["grant", &key, "--json"]).json()["token"].as_str().unwrap().into();
        (key, token)
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join(".approval/log/events.jsonl")
    }

    /// Adds to the log, in one write.
    pub fn tear(&self, tail: &str) {
        fs::File::options().append(true).open(self.log()).unwrap().write_all(tail.as_bytes()).unwrap();
    }

    pub fn witness(&self) -> PathBuf {
        let first = self.records()[0]["hash"].as_str().unwrap().to_owned();
        self.home.path().join(format!(".local/state/approval/{first}.head"))
    }

    pub fn records(&self) -> Vec<Value> {
        fs::read_to_string(self.log())
            .unwrap_or_default()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.records().into_iter().filter(|record| record["event"] == kind).collect()
    }

    /// Appends `record` with a right place and hash, as anybody who can write the file could.
    pub fn append_by_hand(&self, mut record: Value) {
        let head = self.records().pop().unwrap_or(json!({"seq": 0, "ts": "2026-01-01T00:00:00.000Z"}));
        (record["seq"], record["prev"]) = (json!(head["seq"].as_u64().unwrap() + 1), head["hash"].clone());
        let members = record.as_object_mut().unwrap();
        members.extend([("alg".into(), json!("sha256/jcs"))]);
        members.entry("ts").or_insert(head["ts"].clone());
        members.remove("hash");
        record["hash"] = json!(Digest::of(Payload::new(&record).unwrap().canonical()));
        let mut log = fs::File::options().create(true).append(true).open(self.log()).unwrap();
        log.write_all(&[Payload::new(&record).unwrap().canonical(), b"\n"].concat()).unwrap();
    }
}

#[derive(Debug, Clone)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` to its end with `stdin` as its input.
pub fn finish(mut command: Command, stdin: &str) -> Output {
    let mut child = command.spawn().unwrap();
    // A command that refuses early does not read it.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    Output::of(child)
}

impl Output {
    pub fn of(child: Child) -> Self {
        let ended = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: ended.status.code().unwrap_or(-1), stdout: text(&ended.stdout), stderr: text(&ended.stderr) }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The last line that is a JSON object.
    #[track_caller]
    pub fn json(&self) -> Value {
        let object = |line: &str| serde_json::from_str(line).ok().filter(Value::is_object);
        self.text().lines().rev().find_map(object).unwrap_or_else(|| panic!("no JSON in {self:#?}"))
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// It failed with this code, in JSON or in text.
    #[track_caller]
    pub fn refused(self, code: &str) -> Self {
        let named = [format!("\"code\":\"{code}\""), format!("[{code}]"), format!("[{code},")];
        assert!(self.status != 0 && named.iter().any(|form| self.text().contains(form)), "expected {code}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text().contains(words), "expected {words:?}: {self:#?}");
        self
    }
}

/// Polls until `found` gives something. The limit is far beyond any need, and only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(Instant::now() < give_up, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A process that ends with its test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
