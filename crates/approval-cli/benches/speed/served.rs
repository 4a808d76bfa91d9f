//! A protected workspace: calls to a running server, and the commands that open the vault themselves.

use std::{
    fs::{self, File},
    process::Command,
    time::{Duration, Instant},
};

use approval_adapters::email::Mailbox;
use serde_json::json;

use crate::{
    Result,
    measure::{Rounds, Running, member, run},
    table::{self, Figure, Target},
    verbs::ROUNDS,
    waking,
    workspace::Workspace,
};

const PENDING: i32 = 6;

pub struct Served<'a> {
    workspace: &'a Workspace,
    pub server: Running,
    pub url: String,
    key: String,
}

pub fn calls(small: &Workspace, large: &Workspace) -> Result {
    let mailbox = Mailbox::start()?;
    let both = [Served::start(small, &mailbox)?, Served::start(large, &mailbox)?];
    // What a server does after its start has a row of its own.
    both.iter().try_for_each(|served| served.server.until_idle())?;
    let compare = |work: &str, status, arguments: &dyn Fn(usize) -> String| -> Result<_> {
        let [nothing, small, large] = cpu_of_calls(&both, status, arguments)?;
        table::beside(work, large, "At 1k records", small, Target::AtMostTimes(2.0));
        Ok((large, nothing))
    };
    compare("`do` through `serve`, sending a mail, 1M records, CPU", 0, &|number| {
        format!("do email --payload mail.json --key sent-{number} --wait 1m")
    })?;
    compare("`wait` through `serve`, 1M records, CPU", 0, &|number| format!("wait sent-{number}"))?;
    let work = "`do` through `serve`, filing a request, 1M records, CPU";
    let (filing, nothing) =
        compare(work, PENDING, &|number| format!("do email --payload mail.json --key asked-{number} --ask-human"))?;
    table::beside(work, filing, "`true`", nothing, Target::AtMostTimes(10.0));

    let [small, large] = both;
    waking::latency("Grant to the exit of `wait` through `serve`, 1k records, wall", small.workspace, |round| {
        small.waiter(round)
    })?;
    let (waiter, _) = large.waiter(0)?;
    waking::idle("Idle `serve` with a waiting agent, share of a core", &large.server)?;
    drop(waiter);

    table::alone(
        "`serve`, 1M records, peak memory",
        large.server.terminate()?.peak_memory,
        Some(Figure::Mebibytes(64.0)),
    );
    small.server.terminate()?;
    let workspaces = [small.workspace, large.workspace];
    let flat = |work: &str, once: &dyn Fn(&Workspace, usize) -> Result<Duration>| -> Result {
        let [small, large] =
            Rounds::take(9, |round| Ok([once(workspaces[0], round)?, once(workspaces[1], round)?]))?.median();
        table::beside(work, large, "At 1k records", small, Target::AtMostTimes(2.0));
        Ok(())
    };
    flat("Start of `serve`, 1M records, wall", &|workspace, _| Ok(serve(workspace)?.2))?;
    flat("Protected `grant`, 1M records, wall", &|workspace, round| {
        Ok(run(&mut workspace.owner(&format!("grant asked-{round}")))?.wall)
    })?;
    upkeep(workspaces[1])
}

/// The server, its agents' address, and how long it took to say that.
fn serve(workspace: &Workspace) -> Result<(Running, String, Duration)> {
    let began = Instant::now();
    let mut server =
        Running::start(workspace.owner("serve --agent-port 0 --web-port 0 --json").env("DRAW", "a made-up secret"))?;
    let url = member(&server.first_line()?, "agent_url")?;
    Ok((server, url, began.elapsed()))
}

/// What `serve` does after each start: it verifies the log, draws samples and prunes.
fn upkeep(workspace: &Workspace) -> Result {
    let (policy, keys) =
        (workspace.dir.join("APPROVAL.md"), "payload_retention: 20d\naudit: { sampling_secret_env: DRAW }");
    fs::write(&policy, fs::read_to_string(&policy)?.replace("budgets:", &format!("{keys}\nbudgets:")))?;
    run(&mut workspace.owner("policy attest"))?;
    let until_idle = || {
        let server = serve(workspace)?.0;
        server.until_idle()?;
        server.terminate()
    };
    let (first, again, work) =
        (until_idle()?, until_idle()?, "`serve` until it is idle, sampling and pruning, 1M records");
    table::beside(&format!("{work}, CPU"), again.cpu, "Its first start", first.cpu, Target::None);
    table::alone(&format!("{work}, peak memory"), again.peak_memory, Some(Figure::Mebibytes(64.0)));
    Ok(())
}

/// The CPU of `true`, and of a call to each server: the client's median and the server's mean, chores included.
fn cpu_of_calls(both: &[Served; 2], status: i32, arguments: &dyn Fn(usize) -> String) -> Result<[Duration; 3]> {
    let [small, large] = both;
    let before = [small.server.cpu_so_far()?, large.server.cpu_so_far()?];
    let rounds = Rounds::take(ROUNDS, |number| {
        let call = |served: &Served| Running::start(&mut served.agent(&arguments(number)))?.finish(status);
        Ok([run(&mut small.workspace.nothing())?.cpu, call(small)?.cpu, call(large)?.cpu])
    })?;
    let [nothing, small_client, large_client] = rounds.median();
    let server = |which: usize| both[which].server.cpu_so_far().map(|now| (now - before[which]) / ROUNDS as u32);
    Ok([nothing, small_client + server(0)?, large_client + server(1)?])
}

impl<'a> Served<'a> {
    pub fn start(workspace: &'a Workspace, mailbox: &Mailbox) -> Result<Self> {
        let secret = workspace.dir.join("secret");
        for (name, value) in mailbox.credentials() {
            fs::write(&secret, value)?;
            run(workspace.owner(&format!("vault set {name}")).stdin(File::open(&secret)?))?;
        }
        run(&mut workspace.owner("protect"))?;
        let key = member(&run(&mut workspace.owner("agent add bot --json"))?.stdout, "key")?;
        let mail = json!({"from": "me@example.org", "to": ["you@example.org"], "subject": "Deposit", "body": "Hello"});
        fs::write(workspace.dir.join("mail.json"), mail.to_string())?;

        let (server, url, _) = serve(workspace)?;
        Ok(Self { workspace, server, url, key })
    }

    fn agent(&self, arguments: &str) -> Command {
        let mut command = self.workspace.approval(arguments);
        command.env("APPROVAL_URL", &self.url).env("APPROVAL_AGENT_KEY", &self.key);
        command
    }

    fn waiter(&self, number: usize) -> Result<(Running, String)> {
        let key = format!("awaited-{number}");
        Running::start(&mut self.agent(&format!("run --class ops.deploy --key {key} -- true")))?.finish(PENDING)?;
        Ok((Running::start(&mut self.agent(&format!("wait {key}")))?, key))
    }
}
