//! Finding one address among many mails, on the web and with the command.

use std::{
    fs,
    io::{self, Write},
    net::TcpStream,
    path::Path,
    time::Duration,
};

use approval_core::Payload;
use approval_log::Draft;
use serde_json::json;

use crate::{
    Result, history,
    measure::{Rounds, Running, member, run, wall},
    table::{self, Target},
    verbs::ROUNDS,
    workspace::{OTHER_RECORDS, Workspace},
};

const ACTIONS: u64 = 100_000;
const MAILS_EACH: usize = 5;
const CUSTOMERS: u64 = ACTIONS / MAILS_EACH as u64;
const PAGE_ROWS: usize = 25;

pub fn one_address(folder: &Path) -> Result {
    let workspace = Workspace::generate_with(&folder.join("history"), 5 * ACTIONS + OTHER_RECORDS, sent_mail)?;
    compare("`history`", |address| {
        let listed = run(&mut workspace.approval(format!("history --json {address}").trim_end()))?.stdout;
        Ok(listed.matches("\"action_key\"").count())
    })?;

    run(&mut workspace.owner("protect"))?;
    let mut server = Running::start(&mut workspace.owner("serve --agent-port 0 --web-port 0 --json"))?;
    let approver = Approver::log_in(&member(&server.first_line()?, "web_url")?)?;
    compare("History on the web", |address| {
        let page = approver.send("GET", &format!("{}history?text={address}", approver.home))?;
        Ok(page.matches("<details class=\"row\"").count())
    })
}

/// `rows` counts what is listed for an address, or for none.
fn compare(surface: &str, rows: impl Fn(&str) -> Result<usize>) -> Result {
    let timed = |address: &str, expected: usize| -> Result<Duration> {
        wall(|| match rows(address)? {
            found if found == expected => Ok(()),
            found => Err(format!("{surface} listed {found} rows for {address:?}, and not {expected}").into()),
        })
    };
    timed("", PAGE_ROWS)?;
    let first = timed(&address(0), MAILS_EACH)?;
    let round =
        |round| Ok([timed(&address(round as u64 * CUSTOMERS / ROUNDS as u64), MAILS_EACH)?, timed("", PAGE_ROWS)?]);
    let [search, page] = Rounds::take(ROUNDS, round)?.median();
    let work = |what| format!("{surface}, {what}, 100k actions, wall");
    table::beside(&work("a search for one address"), search, "Its first page", page, Target::AtMostTimes(5.0));
    table::beside(&work("the first search"), first, "Its first page", page, Target::None);
    Ok(())
}

fn address(number: u64) -> String {
    format!("customer{}@example.org", number % CUSTOMERS)
}

fn sent_mail(dir: &Path, number: u64) -> Result<[Draft; 5]> {
    let subject = format!("Your invoice {number} for the deposit");
    let mail = json!({"from": "billing@example.org", "to": [address(number)], "subject": subject, "body": "Hello"});
    let payload = Payload::new(&mail)?;
    fs::write(dir.join(format!(".approval/payloads/{}.json", payload.hash())), payload.canonical())?;
    history::action(&format!("task-{number}"), "communicate.email.external", payload.hash())
}

#[derive(Default)]
pub struct Approver {
    host: String,
    cookie: String,
    pub home: String,
}

impl Approver {
    pub fn log_in(link: &str) -> Result<Self> {
        let (host, path) = link.trim_start_matches("http://").split_once('/').ok_or("the link has no path")?;
        let stranger = Self { host: host.into(), ..Self::default() };
        let answer = stranger.send("POST", &format!("/{path}"))?;
        let header = |name: &str| {
            let value = answer.lines().find_map(|line| line.strip_prefix(name)?.split(';').next());
            value.map(str::to_owned).ok_or_else(|| format!("no {name:?} in {answer}"))
        };
        Ok(Self { cookie: header("set-cookie: ")?, home: header("location: ")?, ..stranger })
    }

    pub fn send(&self, method: &str, path: &str) -> Result<String> {
        let (Self { host, cookie, .. }, mut stream) = (self, TcpStream::connect(&self.host)?);
        let head = format!("Host: {host}\r\nOrigin: http://{host}\r\nCookie: {cookie}\r\nContent-Length: 0");
        stream.write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n").as_bytes())?;
        Ok(io::read_to_string(stream)?)
    }
}
