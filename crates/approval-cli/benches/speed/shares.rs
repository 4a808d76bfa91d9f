//! A server that may have 512 MiB: a quiet agent's call beside a greedy agent, and the memory of the largest inputs.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use approval_adapters::email::{Fault, Mailbox};
use approval_core::Payload;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::{
    Result,
    measure::{Rounds, Running, member, run, wall},
    table::{self, Figure, Target},
    wall::{Connection, serve},
    workspace::Workspace,
};

const ROUNDS: usize = 41;
const BETWEEN_CALLS: Duration = Duration::from_millis(20);
const CAP_MIB: u32 = 512;
const PENDING: i32 = 6;

pub fn measure(folder: &Path) -> Result {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let stage = |name: &str| Stage::set(&folder.join("shares").join(name));
    let send = |n: usize| json!({"adapter": "email", "payload": mail(), "action_key": format!("mail-{n}")});

    stage("bodies")?.serve()?.beside("four bodies of 16 MiB that never come", |served, measure| {
        let _held = served.hold(4, |call, _| call.declare("POST /v1/propose", Payload::MAX_BYTES, ""))?;
        measure()
    })?;
    stage("polls")?.serve()?.beside("4,000 long polls", |served, measure| {
        let ask = json!({"adapter": "email", "payload": mail(), "action_key": "asked", "ask_human": true});
        expect(served.greedy()?.post("/v1/propose", &ask)?, "/action/state", "requested")?;
        let poll = json!({"action_key": "asked", "timeout_ms": 25_000});
        let _held = served.hold(4000, |call, _| call.begin("/v1/wait", &poll))?;
        measure()
    })?;
    stage("queue")?.serve()?.beside("600 queued mails", |served, measure| {
        let _held = served.hold(600, |call, n| call.begin("/v1/propose", &send(n)))?;
        measure()
    })?;
    stage("hung")?.serve()?.beside("16 mails that hang", |served, measure| {
        served.stage.mailbox.set_fault(Some(Fault::SilenceAfterDot));
        let _held = served.hold(16, |call, n| call.begin("/v1/propose", &send(n)))?;
        measure()
    })?;
    stage("budget")?.serve()?.beside("a proposal over a budget, repeated without pause", |served, measure| {
        let over = json!({"adapter": "email", "payload": mail(), "est_cost_usd": "2000000"});
        let (mut greedy, is_over) = (served.greedy()?, AtomicBool::new(false));
        thread::scope(|scope| {
            let repeats = scope.spawn(|| -> Result {
                while !is_over.load(Ordering::Relaxed) {
                    expect(greedy.post("/v1/propose", &over)?, "/error/code", "budget-exceeded")?;
                }
                Ok(())
            });
            let measured = measure();
            is_over.store(true, Ordering::Relaxed);
            repeats.join().map_err(|_| "the repeats stopped")??;
            measured
        })
    })?;

    tiny_objects(&stage("objects")?.serve()?)?;
    rows(&stage("rows")?.serve()?)?;
    backlog(stage("backlog")?)
}

fn tiny_objects(served: &Served) -> Result {
    let body = format!(r#"{{"adapter":"email","payload":[{}0]}}"#, r#"{"a":0},"#.repeat(Payload::MAX_BYTES / 8 - 1));
    let mut greedy = served.greedy()?;
    greedy.declare("POST /v1/propose", body.len(), &body)?;
    expect(greedy.answer()?, "/error/code", "payload-too-large")?;
    served.peak("16 MiB of tiny objects, refused")
}

fn rows(served: &Served) -> Result {
    let row = |n: usize| json!({"id": n, "name": format!("Row {n}"), "paid": true, "note": "word ".repeat(55)});
    let arguments = json!({"rows": (0..49_000).map(row).collect::<Vec<_>>()});
    let call = json!({"server": ["db"], "tool": "insert", "arguments": arguments});
    let proposal = json!({"adapter": "mcp", "class": "ops.deploy", "payload": call});
    let answer = served.greedy()?.post("/v1/propose", &proposal)?;
    let page = format!("action/{}", answer["action"]["seq"]);
    expect(answer, "/action/state", "requested")?;
    if !served.open_in_inbox(&page)?.contains("Row 48999") {
        return Err("the inbox does not show the rows".into());
    }
    served.peak("49,000 rows in 16 MiB, accepted and opened in the inbox")
}

fn backlog(stage: Stage) -> Result {
    let mut large = mail();
    large["attachments"] =
        json!([{"filename": "a.bin", "content_base64": "AAAA".repeat(Payload::MAX_BYTES / 4 - 256)}]);
    fs::write(stage.workspace.dir.join("large.json"), large.to_string())?;
    for n in 0..20 {
        let propose = format!("do email --payload large.json --key large-{n}");
        Running::start(&mut stage.workspace.approval(&propose))?.finish(PENDING)?;
    }
    let served = stage.serve()?;
    for n in 0..20 {
        run(&mut served.stage.workspace.approval(&format!("wait large-{n} --timeout 5m")))?;
    }
    served.peak("20 allowed mails of 16 MiB, sent after a start")
}

fn mail() -> Value {
    json!({"from": "me@example.org", "to": ["you@example.org"], "subject": "Deposit", "body": "Hello"})
}

fn expect(answer: Value, pointer: &str, wanted: &str) -> Result {
    let found = answer.pointer(pointer).is_some_and(|found| found == wanted);
    if found { Ok(()) } else { Err(format!("expected {wanted}, and got {answer}").into()) }
}

/// A protected workspace with a mailbox, an HTTP adapter and two agents.
struct Stage {
    workspace: Workspace,
    mailbox: Mailbox,
    greedy_key: String,
    quiet_key: String,
}

struct Served {
    server: Running,
    stage: Stage,
    address: String,
    login_link: String,
}

impl Stage {
    fn set(folder: &Path) -> Result<Self> {
        let (workspace, mailbox) = (Workspace::generate(folder, 1000)?, Mailbox::start()?);
        let post = json!({
            "class": "communicate.chat", "request": format!("POST http://{}/v1/messages", serve(|_| json!({}))?),
            "auth": {"bearer": "far.key"}, "payload": {"properties": {"text": {"type": "string"}}},
        });
        let (policy, secret) = (workspace.dir.join("APPROVAL.md"), workspace.dir.join("secret"));
        let extensions = format!("\n```yaml approval-extensions\nhttp:\n  post: {post}\n```\n");
        fs::write(&policy, fs::read_to_string(&policy)? + &extensions)?;
        for (name, value) in mailbox.credentials().into_iter().chain([("far.key".into(), "a-made-up-key".into())]) {
            fs::write(&secret, value)?;
            run(workspace.owner(&format!("vault set {name}")).stdin(File::open(&secret)?))?;
        }
        run(&mut workspace.owner("policy attest"))?;
        run(&mut workspace.owner("protect"))?;
        let key = |name: &str| member(&run(&mut workspace.owner(&format!("agent add {name} --json")))?.stdout, "key");
        let (greedy_key, quiet_key) = (key("greedy")?, key("quiet")?);
        Ok(Self { workspace, mailbox, greedy_key, quiet_key })
    }

    /// Its log is dropped, since thousands of refusals would fill a pipe that nobody reads.
    fn serve(self) -> Result<Served> {
        let serve = self.workspace.owner("serve --agent-port 0 --web-port 0 --json");
        let mut capped = Command::new("/bin/sh");
        capped.args(["-c", &format!("ulimit -d {} && exec \"$0\" \"$@\" 2>/dev/null", CAP_MIB << 10)]);
        capped.arg(serve.get_program()).args(serve.get_args()).current_dir(&self.workspace.dir).stdin(Stdio::null());
        capped.env_clear().envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut server = Running::start(&mut capped)?;
        let urls = server.first_line()?;
        let address = member(&urls, "agent_url")?.trim_start_matches("http://").into();
        Ok(Served { server, stage: self, address, login_link: member(&urls, "web_url")? })
    }
}

impl Served {
    /// `abuse` is given the measurement, to make while it lasts.
    fn beside(&self, what: &str, abuse: impl FnOnce(&Self, &mut dyn FnMut() -> Result) -> Result) -> Result {
        let ((idle, _), mut during) = (self.quiet_calls("idle")?, None);
        abuse(self, &mut || self.quiet_calls("busy").map(|figures| during = Some(figures)))?;
        let (busy, health) = during.ok_or("nothing was measured")?;
        let work = format!("A quiet agent's call beside {what}, wall");
        table::beside(&work, busy, "On the idle server", idle, Target::AtMostTimes(3.0));
        table::alone(
            &format!("The slowest health check beside {what}"),
            health.into(),
            Some(Duration::from_secs(1).into()),
        );
        Ok(())
    }

    /// The median call and the slowest health check, each on a new connection.
    fn quiet_calls(&self, label: &str) -> Result<(Duration, Duration)> {
        let (connect, mut slowest) = (|| Connection::open(&self.address, &self.stage.quiet_key), Duration::ZERO);
        let rounds = Rounds::take(ROUNDS, |number| {
            thread::sleep(BETWEEN_CALLS);
            slowest = slowest.max(wall(|| {
                let mut monitor = connect()?;
                monitor.declare("GET /v1/health", 0, "")?;
                if monitor.answer()?["ok"] == true { Ok(()) } else { Err("the server is not healthy".into()) }
            })?);
            Ok([wall(|| connect()?.carry_out("post", json!({"text": format!("{label} {number}")})))?])
        })?;
        Ok((rounds.median()[0], slowest))
    }

    fn greedy(&self) -> Result<Connection> {
        Connection::open(&self.address, &self.stage.greedy_key)
    }

    /// Begins a call on each of `count` connections, and reads no answer.
    fn hold(&self, count: usize, begin: impl Fn(&Connection, usize) -> io::Result<()>) -> Result<Vec<Connection>> {
        let open = |number| -> Result<Connection> {
            let call = self.greedy()?;
            begin(&call, number)?;
            Ok(call)
        };
        (0..count).map(open).collect()
    }

    fn open_in_inbox(&self, page: &str) -> Result<String> {
        let (host, ticket) = self.login_link.trim_start_matches("http://").split_once('/').ok_or("no login link")?;
        let ask = |request: String, cookie: &str| -> io::Result<String> {
            let mut stream = TcpStream::connect(host)?;
            let headers = format!("host: {host}\r\norigin: http://{host}\r\ncookie: {cookie}\r\ncontent-length: 0");
            stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n").as_bytes())?;
            io::read_to_string(stream)
        };
        let login = ask(format!("POST /{ticket}"), "")?;
        let header = |name: &str| login.lines().find_map(|line| line.strip_prefix(name)?.split(';').next());
        let (home, cookie) = header("location: ").zip(header("set-cookie: ")).ok_or("the login was refused")?;
        Ok(ask(format!("GET {home}{page}"), cookie)?)
    }

    fn peak(&self, work: &str) -> Result {
        let cap = Some(Figure::Mebibytes(CAP_MIB.into()));
        table::alone(&format!("{work}, peak memory of `serve`"), self.server.peak_memory_so_far()?, cap);
        Ok(())
    }
}
