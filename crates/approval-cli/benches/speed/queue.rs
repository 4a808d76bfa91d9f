//! What a long queue of requests costs, beside a short one.

use std::{fs, path::Path};

use approval_adapters::Email;
use approval_core::{Gate, OwnerGesture, Payload, Proposal};
use serde_json::{Value, json};

use crate::{
    Result,
    history::{AGENT, HUMAN},
    measure::{Rounds, Running, member, run, wall},
    search::Approver,
    table::{self, Target},
    verbs::ROUNDS,
    wall::Connection,
    workspace::Workspace,
};

struct Queue {
    workspace: Workspace,
    agent: Connection,
    inbox: Approver,
    _server: Running,
}

pub fn pending(folder: &Path) -> Result {
    let mut both = [Queue::of(&folder.join("short"), 100)?, Queue::of(&folder.join("long"), 10_000)?];
    let mut compare = |work: &str, once: &dyn Fn(&mut Queue) -> Result| -> Result {
        let [short, long] = &mut both;
        let [short, long] = Rounds::take(ROUNDS, |_| Ok([wall(|| once(short))?, wall(|| once(long))?]))?.median();
        table::beside(&format!("{work}, 10,000 pending, wall"), long, "At 100", short, Target::AtMostTimes(2.0));
        Ok(())
    };
    compare("A `queue-full` refusal through `serve`", &|queue| {
        let answer = queue.agent.post("/v1/propose", &json!({"adapter": "email", "payload": mail(usize::MAX)}))?;
        if answer["error"]["code"] == "queue-full" { Ok(()) } else { Err(format!("not refused: {answer}").into()) }
    })?;
    compare("An inbox page", &|queue| match queue.inbox.send("GET", &queue.inbox.home)?.contains(" more</a>") {
        true => Ok(()),
        false => Err("the inbox lists no queue".into()),
    })?;
    compare("`status`", &|queue| run(&mut queue.workspace.approval("status")).map(drop))
}

impl Queue {
    /// The requests are made in memory, so that no sync is waited for.
    fn of(folder: &Path, count: usize) -> Result<Self> {
        let workspace = Workspace::generate(folder, 100)?;
        let budgets = format!("budgets: {{ global: {{ max_pending: {count} }} }}");
        let policy = format!("```yaml approval-policy\nversion: '0.1'\n{budgets}\n```\n");
        let gate = Gate::in_memory(policy.clone());
        gate.attest(&OwnerGesture::assert_the_owner_is_present(HUMAN.parse()?, "cli")?)?;
        for number in 0..count {
            let payload = Payload::new(&mail(number))?;
            fs::write(workspace.dir.join(format!(".approval/payloads/{}.json", payload.hash())), payload.canonical())?;
            gate.propose(&AGENT.parse()?, &Email::default(), &Proposal::new(payload))?;
        }
        fs::write(workspace.dir.join("APPROVAL.md"), policy)?;
        let records = gate.records(0, usize::MAX)?;
        fs::write(&workspace.log, records.iter().flat_map(|record| [record.line(), "\n"]).collect::<String>())?;
        run(&mut workspace.owner("protect"))?;
        let key = member(&run(&mut workspace.owner("agent add bot --json"))?.stdout, "key")?;
        let mut server = Running::start(&mut workspace.owner("serve --agent-port 0 --web-port 0 --json"))?;
        let urls = server.first_line()?;
        let agent = Connection::open(member(&urls, "agent_url")?.trim_start_matches("http://"), &key)?;
        Ok(Self { workspace, agent, inbox: Approver::log_in(&member(&urls, "web_url")?)?, _server: server })
    }
}

fn mail(number: usize) -> Value {
    json!({"from": "me@example.org", "to": "you@example.org", "subject": format!("Mail {number}"), "body": "Hello"})
}
