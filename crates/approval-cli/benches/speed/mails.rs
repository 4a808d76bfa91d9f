//! The CPU that `serve` spends on a mail with 200 agents at work, beside a handler that does only what it must.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use approval_adapters::email::Mailbox;
use serde_json::{Value, json};

use crate::{
    Result,
    measure::{cpu_of_this_thread, member, run},
    served::Served,
    table::{self, Target},
    wall::{Connection, serve},
    workspace::Workspace,
};

const AGENTS: usize = 200;
const MAILS_EACH: usize = 10;

pub fn cpu(folder: &Path) -> Result {
    let (mailbox, workspace) = (Mailbox::start()?, Workspace::generate(&folder.join("mails"), 1000)?);
    let served = Served::start(&workspace, &mailbox)?;
    let add = |number| member(&run(&mut workspace.owner(&format!("agent add a{number} --json")))?.stdout, "key");
    let (keys, before) = ((0..AGENTS).map(add).collect::<Result<Vec<_>>>()?, served.server.cpu_so_far()?);
    each_agent(&keys, |key| {
        let mut agent = Connection::open(served.url.trim_start_matches("http://"), key)?;
        (0..MAILS_EACH).try_for_each(|number| agent.carry_out("email", mail(number))).map(|()| Duration::ZERO)
    })?;
    let ours = served.server.cpu_so_far()? - before;

    let shared = Arc::new((File::create(folder.join("two-lines"))?, mailbox.credentials()));
    let address =
        serve(move |mail| json!(send_and_note(&shared.0, &shared.1, &mail).ok().map(|cpu| cpu.as_nanos() as u64)))?;
    let bare = each_agent(&keys, |key| {
        let (mut agent, mut cpu) = (Connection::open(&address, key)?, 0);
        for number in 0..MAILS_EACH {
            cpu = agent.post("/", &mail(number))?.as_u64().ok_or("the bare handler failed")?;
        }
        Ok(Duration::from_nanos(cpu))
    })?;
    let [ours, bare] = [ours, bare].map(|cpu| cpu / (AGENTS * MAILS_EACH) as u32);
    table::beside("A mail through `serve`, 200 agents, CPU", ours, "A bare handler", bare, Target::AtMostTimes(3.0));
    Ok(())
}

/// All at once. Returns the sum.
fn each_agent(keys: &[String], work: impl Fn(&str) -> Result<Duration> + Sync) -> Result<Duration> {
    thread::scope(|scope| {
        let agents: Vec<_> = keys.iter().map(|key| scope.spawn(|| work(key))).collect();
        agents.into_iter().map(|agent| agent.join().map_err(|_| "an agent panicked")?).sum()
    })
}

fn mail(number: usize) -> Value {
    json!({"from": "me@example.org", "to": "you@example.org", "subject": format!("Mail {number}"), "body": "Hello"})
}

/// Syncs a line, sends the mail, and syncs another. Returns all the CPU that its connection's thread has used.
fn send_and_note(mut log: &File, relay: &BTreeMap<String, String>, mail: &Value) -> Result<Duration> {
    let mut note = |what: &str| log.write_all(format!("{what} {mail}\n").as_bytes()).and_then(|()| log.sync_data());
    note("started")?;
    let stream = TcpStream::connect(format!("{}:{}", relay["smtp.host"], relay["smtp.port"]))?;
    let text = format!("Subject: {}\r\n\r\nHello\r\n.", mail["subject"]);
    let commands = ["", "EHLO bench.test", "MAIL FROM:<me@example.org>", "RCPT TO:<you@example.org>", "DATA", &text];
    let mut replies = BufReader::new(&stream).lines();
    for command in commands {
        (!command.is_empty()).then(|| (&stream).write_all(format!("{command}\r\n").as_bytes())).transpose()?;
        let reply =
            replies.find(|line| line.as_ref().is_ok_and(|line| line.get(3..4) != Some("-"))).ok_or("no reply")??;
        reply.starts_with(['2', '3']).then_some(()).ok_or(reply)?;
    }
    note("completed")?;
    cpu_of_this_thread()
}
