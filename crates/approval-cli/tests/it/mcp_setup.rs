//! `approval setup mcp`, and real servers behind the wall.

use std::{
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
};

use approval_core::{Value, json};

use crate::{
    mcp_stand_in::{StandIn, TOKEN, tool},
    mcp_support::POLICY,
    serve_rig::Caller,
    support::{Background, Scratch, eventually, finish},
    terminal::Terminal,
};

fn policy_text(scratch: &Scratch) -> String {
    std::fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap()
}

#[track_caller]
fn result(bot: &Caller, server: &str, tool: &str, arguments: Value) -> String {
    let proposal = json!({"adapter": server, "payload": {"tool": tool, "arguments": arguments}});
    let action = bot.wait(&bot.ok("propose", proposal)["action"]);
    assert_eq!(action["state"], "executed", "{action}");
    action["detail"].to_string()
}

fn listening(command: &mut Command, port: u16) -> Background {
    let process = Background(command.arg(port.to_string()).stdout(Stdio::null()).spawn().unwrap());
    eventually("the MCP server", || TcpStream::connect(("127.0.0.1", port)).ok());
    process
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn a_human_is_asked_for_the_token_and_for_each_class() {
    let (scratch, notes) = (Scratch::protected(POLICY), StandIn::start(&["erase", "look", "post"]));
    notes.books().tools[0]["annotations"] = json!({"readOnlyHint": true});
    let mut terminal = Terminal::open(scratch.command(&["setup", "mcp", "notes"]));
    terminal.answers("URL", &notes.url()).answers("bearer token?", "y").answers_unseen("API token", TOKEN);
    terminal.answers("Take all", "n").answers("erase (- for none) [read.notes]", "ops.destroy");
    terminal.answers("look (- for none) [notes.write]", "read.notes").answers("post (", "-");
    terminal.answers("in force?", "y").sees("no class, so it asks").exits(0);
    assert!(policy_text(&scratch).contains("\"erase\": \"ops.destroy\"\n      \"look\": \"read.notes\"\n```"));
    let served = scratch.serve();
    assert!(result(&scratch.enrol("bot", &served), "notes", "look", json!({"text": "seen"})).contains("seen"));

    notes.books().tools[1] = tool("look", "Now \u{1b}[2J it writes.");
    let mut terminal = Terminal::open(scratch.command(&["setup", "mcp", "notes", "--class", "post=chat.post"]));
    terminal.sees("-  \"description\": \"As it was.\"").answers("Accept these changes?", "y").answers("in force?", "y");
    terminal.exits(0);
    assert_eq!(scratch.events("route.accepted").pop().unwrap()["actor"], "human:alice");
    scratch.ok(&["status"]);
}

#[test]
fn for_a_script_an_annotation_maps_nothing_and_a_typo_is_refused() {
    let (scratch, notes) = (Scratch::protected(POLICY), StandIn::start(&["erase", "look"]));
    notes.books().tools[0]["annotations"] = json!({"readOnlyHint": true});
    let program = notes.program(&scratch);
    let set_up = |class| {
        scratch.run(&[
            "setup",
            "mcp",
            "notes",
            "--json",
            "--env",
            "TOKEN",
            "--class",
            class,
            "--",
            program.to_str().unwrap(),
        ])
    };
    set_up("look=read.notes").refused("credential-unavailable").says("notes.token");
    scratch.store([("notes.token", TOKEN)]);
    set_up("lok=read.notes").refused("usage").says("it has erase, look");
    assert!(!policy_text(&scratch).contains("mcp:"));
    assert_eq!(
        set_up("look=read.notes").ok().json()["tools"]["erase"],
        json!({"class": null, "suggested": "read.notes"})
    );
    assert!(!policy_text(&scratch).contains("erase"));
}

#[test]
fn a_script_gives_the_token_on_stdin_and_is_warned_of_a_misspelt_class() {
    let (scratch, notes) = (Scratch::protected(POLICY), StandIn::start(&["erase", "look"]));
    let flags = ["--url", &notes.url(), "--bearer", "notes.token", "--class", "erase=ops.destory"];
    let set_up = |stdin: &str| finish(scratch.command(&[&["setup", "mcp", "notes"], &flags[..]].concat()), stdin);
    set_up(r#"{"notes.token": "wrong"}"#).says("notes answered 401").says("nothing was stored");
    set_up("").refused("credential-unavailable").says("a JSON object on stdin");
    set_up(&json!({"notes.token": TOKEN}).to_string()).ok().says("did you mean `ops.destroy`?");
    set_up("").ok();
}

#[test]
fn after_a_401_a_human_is_asked_for_the_token_again() {
    let (scratch, notes) = (Scratch::protected(POLICY), StandIn::start(&["look"]));
    let set_up = ["setup", "mcp", "notes", "--url", &notes.url(), "--class", "look=read.notes"];
    let mut terminal = Terminal::open(scratch.command(&set_up));
    terminal.sees("401").answers("bearer token?", "y").answers_unseen("API token", "mistyped");
    terminal.answers("again?", "y").answers_unseen("API token", TOKEN).answers("in force?", "y").exits(0);

    scratch.store([("notes.token", "revoked")]);
    let mut terminal = Terminal::open(scratch.command(&set_up[..3]));
    terminal.sees("401").answers("again?", "y").answers_unseen("API token", TOKEN).exits(0);
    scratch.ok(&set_up[..3]);
}

#[test]
fn a_program_that_does_not_start_is_quoted_without_its_secret() {
    let scratch = Scratch::protected(POLICY);
    scratch.store([("db.token", TOKEN)]);
    let command = ["setup", "mcp", "db", "--env", "TOKEN", "--", "/bin/sh", "-c", "echo bad login $TOKEN >&2"];
    assert!(!scratch.run(&command).says("it printed: bad login").text().contains(TOKEN));
}

#[test]
#[ignore = "needs Python with mcp, mcp-server-git and excel-mcp-server"]
fn published_servers_work_over_both_transports_and_in_both_revisions() {
    let scratch = Scratch::protected(POLICY);
    let home = scratch.home.path().to_str().unwrap();
    let (repository, [sheets, regions]) = (format!("{home}/repo"), [free_port(), free_port()]);
    assert!(
        Command::new("git")
            .args(["init", "--quiet", "--initial-branch=trunk", &repository])
            .status()
            .unwrap()
            .success()
    );
    let mut excel = Command::new("excel-mcp-server");
    excel
        .args(["streamable-http", "--allow-dir", home, "--host", "127.0.0.1", "--port"])
        .env("EXCEL_MCP_AUTH_TOKEN", TOKEN);
    let mut newest = Command::new("python3");
    newest.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp_newest.py"));
    let running = [listening(&mut excel, sheets), listening(&mut newest, regions)];

    let git = std::env::split_paths(&scratch.env["PATH"]).map(|it| it.join("mcp-server-git")).find(|it| it.exists());
    let [sheets_url, regions_url] = [sheets, regions].map(|port| format!("http://127.0.0.1:{port}/mcp"));
    scratch.store([("sheets.token", TOKEN)]);
    scratch.run(&["setup", "mcp", "sheets", "--url", &sheets_url]).says("401");
    for flags in [
        &["git", "--class", "git_status=read.git", "--", git.unwrap().to_str().unwrap(), "-r", &repository][..],
        &["sheets", "--url", &sheets_url, "--bearer", "sheets.token", "--class", "create_workbook=files.write"],
        &["regions", "--url", &regions_url, "--class", "locate=read.regions"],
    ] {
        scratch.ok(&[&["setup", "mcp"], flags].concat());
    }
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    assert!(result(&bot, "git", "git_status", json!({"repo_path": repository})).contains("On branch trunk"));
    assert!(result(&bot, "regions", "locate", json!({"region": "Zürich"})).contains("in Zürich"));
    result(&bot, "sheets", "create_workbook", json!({"path": "one.xlsx"}));

    drop(running);
    let _restarted = Background(excel.spawn().unwrap());
    result(&bot, "sheets", "create_workbook", json!({"path": "two.xlsx"}));
    assert!(["one.xlsx", "two.xlsx"].iter().all(|name| scratch.home.path().join(name).exists()));
}
