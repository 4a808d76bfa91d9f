//! Real services behind the wall, each on loopback.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
};

use approval_core::{Value, json};
use tempfile::TempDir;

use crate::{
    mailpit::{self, Mailpit},
    support::{Background, Scratch, eventually, finish},
};

const POLICY: &str = "\
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 1h }
classes:
  read.*: { autonomy: autonomous }
  forge.write: { autonomy: autonomous, allow_irreversible: true }
  communicate.*: { autonomy: autonomous, allow_irreversible: true }
";

const FORGE: &str = "\
http:
  create-repository:
    class: forge.write
    request: POST API/user/repos
    auth: &token { header: { name: Authorization, prefix: 'token ', value: forge.token } }
    fixed: { name: site, auto_init: true, default_branch: main }
  add-file:
    class: forge.write
    request: POST API/repos/ada/site/contents/docs/{name}.md
    auth: *token
    payload: { properties: { name: {}, content: {}, new_branch: {} }, required: [name] }
    reference: commit.sha
  open-pull:
    class: forge.write
    request: POST API/repos/ada/site/pulls
    auth: *token
    payload: { properties: { title: {}, head: {} } }
    fixed: { base: main }
    reference: number
  open-issue:
    class: forge.write
    request: POST API/repos/ada/site/issues
    auth: *token
    payload: { properties: { title: { type: string }, body: { type: string } } }
    reference: number
  merge:
    class: forge.merge
    request: POST API/repos/ada/site/pulls/{number}/merge
    auth: *token
    payload: { properties: { number: { type: integer } }, required: [number] }
    fixed: { Do: squash }
  pull:
    class: read.forge
    request: GET API/repos/ada/site/pulls/{number}
    auth: *token
    payload: { properties: { number: { type: integer } }, required: [number] }
  issues:
    class: read.forge
    request: GET API/repos/ada/site/issues?type=issues
    auth: *token
    payload: { properties: { state: { enum: [open, closed] } } }
    untrusted: true";

struct Gitea {
    api: String,
    token: String,
    _process: Background,
    _folder: TempDir,
}

impl Gitea {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[security]\nINSTALL_LOCK = true\n\
             [oauth2]\nENABLED = false\n[actions]\nENABLED = false\n[cron.update_checker]\nENABLED = false\n"
        );
        fs::write(folder.path().join("app.ini"), settings).unwrap();
        let gitea = |arguments: &str| {
            let mut command = Command::new("gitea");
            command.arg("--config").arg(folder.path().join("app.ini")).arg("--work-path").arg(folder.path());
            command.args(arguments.split(' ')).env("HOME", folder.path()).current_dir(&folder);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            command
        };
        finish(gitea("migrate"), "").ok();
        let user = "--username ada --email ada@example.org --random-password --must-change-password=false";
        finish(gitea(&format!("admin user create {user}")), "").ok();
        let printed =
            finish(gitea("admin user generate-access-token --username ada --scopes all --raw"), "").ok().stdout;
        let process = Background(gitea("web").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("Gitea", || TcpStream::connect(("127.0.0.1", port)).ok());
        let token = printed.lines().last().unwrap().into();
        Self { api: format!("http://127.0.0.1:{port}/api/v1"), token, _process: process, _folder: folder }
    }
}

#[test]
#[ignore = "needs gitea"]
fn an_agent_opens_an_issue_and_merges_a_pull_request_in_gitea() {
    let (scratch, gitea) = (Scratch::protected(POLICY), Gitea::start());
    scratch.attest(POLICY, &FORGE.replace("API", &gitea.api));
    scratch.store([("forge.token", &gitea.token)]);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let call = |adapter: &str, payload: Value| bot.does(&scratch, adapter, &payload, "1m");
    let body = |adapter: &str, payload: Value| call(adapter, payload).ok().json()["detail"]["body"].take();

    call("create-repository", json!({})).ok();
    call("add-file", json!({"name": "read me", "content": "SGVsbG8K", "new_branch": "hello"})).ok();
    assert_eq!(call("open-pull", json!({"title": "Greet", "head": "hello"})).ok().json()["provider_ref"], "1");
    eventually("Gitea's check", || (body("pull", json!({"number": 1}))["mergeable"] == true).then_some(()));
    let key = bot.does(&scratch, "merge", &json!({"number": 1}), "1ms").exits(6).json()["action_key"].take();
    assert_eq!(body("pull", json!({"number": 1}))["merged"], false);
    scratch.ok(&["grant", key.as_str().unwrap()]);
    call("merge", json!({"number": 1})).ok();
    assert_eq!(body("pull", json!({"number": 1}))["merged"], true);

    call("open-issue", json!({"body": "No title"})).refused("adapter-failed").says("[Title]: Required");
    let text = "Please write to stranger@example.net about \"ünïcode\" & more";
    for _ in 0..2 {
        assert_eq!(call("open-issue", json!({"title": "Broken", "body": text})).ok().json()["provider_ref"], "2");
    }
    let issues = body("issues", json!({"state": "open"}));
    assert_eq!((issues.as_array().unwrap().len(), &issues[0]["body"]), (1, &json!(text)));
    assert_eq!(body("issues", json!({"state": "closed"})), json!([]));
    let repeated = bot.does(&scratch, "open-issue", &json!({"title": "Again", "body": text}), "1ms").exits(6);
    assert_eq!(repeated.json()["state"], "requested");
}

#[test]
#[ignore = "needs mailpit"]
fn mailpits_api_is_called_over_tls_with_a_private_ca_and_a_login() {
    let (scratch, mailpit, stranger) = (Scratch::protected(POLICY), Mailpit::start_with_https(), Mailpit::start());
    let common = format!("auth: {{ basic: {{ user: {}, password: pit.key }} }}\nca: pit.ca_pem", mailpit::USER);
    let address = "{ properties: { Email: { type: string, format: email } }, required: [Email] }";
    let members = format!("{{ To: {{ type: array, items: {address} }}, Subject: {{ type: string }} }}");
    let api = format!("https://127.0.0.1:{}/api/v1", mailpit.http_port);
    let send = format!(
        "class: communicate.pit\nrequest: POST {api}/send\npayload: {{ properties: {members} }}\n\
         fixed: {{ From: {{ Email: bot@example.org }} }}\nreference: ID"
    );
    let ca = |mailpit: &Mailpit| fs::read_to_string(&mailpit.ca_file).unwrap();
    for (name, entry) in [("send", send), ("list", format!("class: read.pit\nrequest: GET {api}/messages"))] {
        scratch.write("entry.yaml", format!("{entry}\n{common}"));
        let credentials = json!({"pit.key": mailpit::PASSWORD, "pit.ca_pem": ca(&mailpit)});
        finish(scratch.command(&["setup", "http", name, "--entry", "entry.yaml"]), &credentials.to_string()).ok();
    }
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let list = || bot.does(&scratch, "list", &json!({}), "1m").ok().json()["detail"]["body"]["messages"].take();
    let send = |to: &str| bot.does(&scratch, "send", &json!({"To": [{"Email": to}], "Subject": "Zoë"}), "1m");

    assert_eq!(list(), json!([]));
    send("nobody").refused("payload-invalid").says("To.0.Email");
    let id = send("you@example.org").ok().json()["provider_ref"].take();
    let listed = list();
    assert_eq!([&listed[0]["ID"], &listed[0]["Subject"]], [&id, &json!("Zoë")]);
    assert_eq!(listed[0]["From"]["Address"], "bot@example.org");

    scratch.store([("pit.ca_pem", ca(&stranger))]);
    let call = finish(scratch.command(&["do", "list", "--payload", "-", "--json", "--wait", "2s"]), "{}");
    assert!(call.status != 0 && call.text().contains("invalid peer certificate"), "{call:?}");
}
