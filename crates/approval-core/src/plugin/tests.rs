use std::{
    env, fs,
    io::Read,
    os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{copy::on_disk::OnDisk, *};
use crate::{
    Adapter, Approved, Code, CredentialSpec, Credentials, Digest, Effect, Facts, Failure, Money, Observation, Payload,
    Reading, Receipt, Refusal, Secret, Timestamp, Window,
    adapter::{Held, OpenWindow},
    async_trait,
};

const VAULT: [(&str, &str); 3] =
    [("post.key", "k3y\u{7f}-secret"), ("post.extra", "extra"), ("smtp.password", "other")];
const HOLD: &str = "exec 9> $dir/pipe; echo held >&9";
const DONE: &str = r#"echo '{"protocol":1,"ok":{}}'"#;

/// A folder with a workspace and, beside it, a shell program. The program knows the folder as `$dir`.
struct Fixture(TempDir);

impl Fixture {
    fn new(manifest_changes: Value, otherwise: &str) -> Self {
        let credentials = [CredentialSpec::secret("post.key", ""), CredentialSpec::config("post.extra", "").optional()];
        let mut manifest = json!({"name": "post", "classes": ["public.post"], "credentials": credentials});
        manifest.as_object_mut().unwrap().extend(manifest_changes.as_object().cloned().unwrap_or_default());
        let reply = json!({"protocol": 1, "ok": manifest});
        Self::script(&format!(
            "request=$(cat)\necho >> $dir/runs\ncase $request in *'\"manifest\"'*) echo '{reply}'; exit;; esac\n{otherwise}"
        ))
    }

    fn script(body: &str) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        fs::create_dir(fixture.path("workspace")).unwrap();
        fs::write(fixture.path("program"), format!("#!/bin/sh\ndir={}\n{body}\n", fixture.0.path().display())).unwrap();
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn pin(&self, name: &str, program: &Path, allowed: &[&str]) -> Result<Plugin, Refusal> {
        let allowed: Vec<_> = allowed.iter().map(|&name| name.into()).collect();
        Plugin::load(name, program, Digest::of(self.read("program")), &allowed, &self.path("workspace"))
    }

    fn load(&self) -> Plugin {
        self.pin("post", &self.path("program"), &["post.key", "smtp.password"]).unwrap()
    }

    /// Makes the pipe that `HOLD` opens. It reaches its end only when every process that holds it has ended.
    fn pipe(&self) -> fs::File {
        assert!(Command::new("mkfifo").arg(self.path("pipe")).status().unwrap().success());
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        fs::File::options().read(true).custom_flags(nonblocking).open(self.path("pipe")).unwrap()
    }
}

fn assert_holders_end(mut pipe: fs::File) {
    let mut written = Vec::new();
    for _ in 0..100 {
        if pipe.read_to_end(&mut written).is_ok() {
            return assert_eq!(written, b"held\n");
        }
        thread::sleep(Duration::from_millis(50));
    }
    panic!("a process of the program is still running");
}

async fn act(plugin: &Plugin, payload: Value) -> Result<Receipt, Failure> {
    let mut held = Held::resolve(plugin, &VAULT).unwrap();
    held.act("task:a".parse().unwrap(), Payload::new(&payload).unwrap(), Digest::of("start")).await
}

fn assert_refused(loaded: Result<Plugin, Refusal>, words: &str) {
    let refusal = loaded.unwrap_err();
    assert!(refusal.code == Code::PluginRefused && refusal.message.contains(words), "{refusal}");
}

#[test]
fn a_program_with_another_hash_never_runs() {
    let fixture = Fixture::new(json!({}), DONE);
    let loaded = Plugin::load("post", &fixture.path("program"), Digest::of("x"), &[], &fixture.path("workspace"));
    assert_refused(loaded, &Digest::of(fixture.read("program")).to_string());
    assert_eq!(fixture.read("runs"), "");
}

#[test]
fn a_program_in_or_behind_the_workspace_never_runs() {
    let fixture = Fixture::new(json!({}), DONE);
    fs::copy(fixture.path("program"), fixture.path("workspace/copy")).unwrap();
    symlink(fixture.path("workspace/copy"), fixture.path("inward")).unwrap();
    symlink(fixture.path("program"), fixture.path("workspace/outward")).unwrap();
    symlink(fixture.path("workspace"), fixture.path("alias")).unwrap();
    for path in ["workspace/copy", "inward", "workspace/outward", "alias/outward"] {
        assert_refused(fixture.pin("post", &fixture.path(path), &["post.key"]), "inside the workspace");
    }
    assert_refused(fixture.pin("post", Path::new("program"), &["post.key"]), "absolute");
    assert_eq!(fixture.read("runs"), "");
}

#[test]
fn the_manifest_must_be_sound_and_agree_with_the_pin() {
    let fixture = Fixture::new(json!({}), DONE);
    assert_refused(fixture.pin("email", &fixture.path("program"), &["post.key"]), "is called post");
    assert_refused(fixture.pin("post", &fixture.path("program"), &["post.extra"]), "it needs post.key,");
    let flaws = [
        (json!({"classes": []}), "at least one class"),
        (json!({"classes": ["a b"]}), "a b"),
        (json!({"methods": ["prechek"]}), "prechek"),
        (json!({"methods": ["facts"]}), "or neither"),
        (json!({"fact_names": ["cost"]}), "or neither"),
        (json!({"reversable": true}), "reversable"),
    ];
    for (flaw, words) in flaws {
        assert_refused(Plugin::load_unpinned(&Fixture::new(flaw, DONE).path("program")), words);
    }
    assert_refused(Plugin::load_unpinned(&Fixture::script(r#"echo '{"protocol":2}'"#).path("program")), "protocol 2");
    drop(fixture.pipe());
    assert_refused(Plugin::load_unpinned(&fixture.path("pipe")), "regular file");
}

#[tokio::test]
async fn it_gets_allowed_credentials_and_nothing_of_our_surroundings() {
    let record = r#"printf %s "$request" > $dir/request; env > $dir/env; pwd > $dir/pwd"#;
    let fixture = Fixture::new(json!({}), &format!("{record}; [ /dev/fd/2 -ef /dev/null ] && {DONE}"));
    act(&fixture.load(), json!({"text": "hi"})).await.unwrap();
    let expected = json!({
        "protocol": 1, "method": "act", "key": "task:a", "payload": {"text": "hi"},
        "payload_hash": Digest::of(r#"{"text":"hi"}"#), "idempotency_key": Digest::of("start"),
        "credentials": {"post.key": VAULT[0].1},
    });
    assert_eq!(fixture.read("request").parse::<Value>().unwrap(), expected);
    let variables = fixture.read("env");
    let is_the_shells = |line: &&str| ["PWD=", "SHLVL=", "_="].iter().any(|name| line.starts_with(name));
    let given: Vec<_> = variables.lines().filter(|line| !is_the_shells(line)).collect();
    let path = match std::env::consts::OS {
        "macos" => "PATH=/opt/homebrew/bin:/opt/homebrew/sbin:/usr/local/bin:/usr/local/sbin:/usr/bin:/bin",
        _ => "PATH=/usr/local/bin:/usr/bin:/bin",
    };
    assert!(given == [path], "{} variables", given.len());
    assert_eq!(fixture.read("pwd"), "/\n");
}

#[tokio::test]
async fn changing_the_file_after_the_load_changes_nothing() {
    let fixture = Fixture::new(json!({}), DONE);
    let plugin = fixture.load();
    fs::write(fixture.path("program"), "#!/bin/sh\nexit 1").unwrap();
    assert_eq!(act(&plugin, json!({})).await, Ok(Receipt::default()));
}

#[cfg(target_os = "linux")]
#[test]
fn the_same_user_cannot_change_the_sealed_copy() {
    let fixture = Fixture::script("");
    let (copy, _) = copy::PrivateCopy::of(&fixture.path("program")).unwrap();
    assert!(copy.run(|path| fs::write(path, "changed")).is_err());
    assert_eq!(copy.run(|path| fs::read_to_string(path)).unwrap(), fixture.read("program"));
}

#[test]
fn a_copy_on_disk_waits_out_a_writer_and_is_checked_before_each_run() {
    let (copy, _) = OnDisk::of(&Fixture::script("exit 7").path("program")).unwrap();
    let path = copy.run(|path| Ok(path.to_owned())).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    let writer = std::cell::Cell::new(fs::File::options().write(true).open(&path).ok());
    let status = copy.run(|path| Command::new(path).status().inspect_err(|_| drop(writer.take())));
    assert_eq!(status.unwrap().code(), Some(7));
    fs::write(&path, "#!/bin/sh\n").unwrap();
    assert!(copy.run(|_| Ok(())).is_err());
}

#[test]
fn threads_can_load_and_run_at_once() {
    let fixture = Fixture::new(json!({}), DONE);
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| [(); 5].map(|()| fixture.load())))));
    assert_eq!(fixture.read("runs").len(), 40);
}

#[tokio::test]
async fn methods_that_are_not_listed_cost_no_process() {
    let fixture = Fixture::new(json!({}), "exit 1");
    let (plugin, window) =
        (fixture.load(), Window { since: Timestamp::from_millis(0), until: Timestamp::from_millis(1) });
    assert_eq!((plugin.validate(&json!({})), plugin.describe(&json!({}))), (Ok(()), None));
    assert_eq!(plugin.facts(&json!({})), Ok(Facts::default()));
    Held::resolve(&plugin, &VAULT).unwrap().precheck(&Payload::new(&json!({})).unwrap()).await.unwrap();
    assert_eq!(crate::probe(&plugin, &VAULT).await, Ok(None));
    assert_eq!(crate::observe(&plugin, &VAULT, window).await, Ok(None));
    assert_eq!((fixture.read("runs").len(), plugin.reversible()), (1, Some(false)));
}

#[tokio::test]
async fn anything_but_a_clean_reply_to_act_is_unknown() {
    let error = r#""error":{"code":"no","message":"","unknown":false}"#;
    let endings = [
        ("kill -9 $$".into(), "plugin-crashed"),
        (format!("{DONE}; exit 3"), "plugin-crashed"),
        (String::new(), "plugin-bad-reply"),
        (format!("echo sending; {DONE}"), "plugin-bad-reply"),
        (format!(r#"echo '{{"protocol":1,"ok":{{}},{error}}}'"#), "plugin-bad-reply"),
        (r#"echo '{"protocol":1,"error":{"code":"no","message":""}}'"#.into(), "plugin-bad-reply"),
        (format!(r#"echo '{{"protocol":1,"ok":"{}"}}'"#, VAULT[0].1), "plugin-bad-reply"),
        (format!("{DONE}; yes '' | head -c 8388608"), "plugin-bad-reply"),
    ];
    for (ending, code) in endings {
        let failure = act(&Fixture::new(json!({}), &ending).load(), json!({})).await.unwrap_err();
        assert!(failure.unknown && failure.code == code && !failure.message.contains("secret"), "{ending}: {failure}");
    }
    let refusing = Fixture::new(json!({}), &format!(r#"echo '{{"protocol":1,{error}}}'"#));
    assert_eq!(act(&refusing.load(), json!({})).await, Err(Failure::refused("no", "")));
}

#[tokio::test]
async fn a_failure_is_temporary_only_if_the_program_says_so() {
    for (more, expected) in [(r#","temporary":true"#, Failure::temporary("no", "")), ("", Failure::refused("no", ""))] {
        let reply = format!(r#"echo '{{"protocol":1,"error":{{"code":"no","message":"","unknown":false{more}}}}}'"#);
        assert_eq!(act(&Fixture::new(json!({}), &reply).load(), json!({})).await, Err(expected));
    }
}

#[tokio::test]
async fn a_program_that_cannot_start_is_refused() {
    let fixture = Fixture::new(json!({}), DONE);
    symlink("/bin/sh", fixture.path("sh")).unwrap();
    let script = fixture.read("program").replace("/bin/sh", fixture.path("sh").to_str().unwrap());
    fs::write(fixture.path("program"), script).unwrap();
    let plugin = fixture.load();
    fs::remove_file(fixture.path("sh")).unwrap();
    let failure = act(&plugin, json!({})).await.unwrap_err();
    assert_eq!((failure.code.as_str(), failure.unknown), ("plugin-not-started", false));
}

#[tokio::test]
async fn a_late_act_is_unknown_and_its_whole_group_is_killed() {
    let fixture = Fixture::new(json!({"timeout_ms": 2000}), &format!("{HOLD}; sleep 20 & wait"));
    let pipe = fixture.pipe();
    let failure = act(&fixture.load(), json!({})).await.unwrap_err();
    assert_eq!((failure.code.as_str(), failure.unknown), ("adapter-timed-out", true));
    assert_holders_end(pipe);
}

#[tokio::test]
async fn what_a_program_leaves_running_is_killed() {
    let fixture = Fixture::new(json!({"timeout_ms": 10_000}), &format!("{HOLD}; sleep 20 & {DONE}"));
    let pipe = fixture.pipe();
    act(&fixture.load(), json!({})).await.unwrap();
    assert_holders_end(pipe);
}

#[test]
fn a_stuck_validate_is_cut_short() {
    let fixture = Fixture::new(json!({"methods": ["validate"]}), &format!("{HOLD}; sleep 20"));
    let pipe = fixture.pipe();
    assert_eq!(fixture.load().validate(&json!({})).unwrap_err().code, "adapter-timed-out");
    assert_holders_end(pipe);
}

#[test]
fn facts_are_read_from_the_reply_and_anything_else_refuses_the_payload() {
    let asked = |answer: &str| {
        let plugin = Fixture::new(json!({"methods": ["facts"], "fact_names": ["to", "cost"]}), answer).load();
        crate::facts_of(&plugin, &json!({}), Code::PayloadInvalid)
    };
    let ok = |facts: Value| format!("echo '{}'", json!({"protocol": 1, "ok": facts}));
    let expected = Facts::default().with_target("to", "ana").with_cost(Money::from_micros(12_500_000));
    for cost in [json!(12.5), json!("12.5")] {
        assert_eq!(asked(&ok(json!({"facts": {"to": "ana"}, "target": ["to"], "cost_usd": cost}))).unwrap(), expected);
    }
    for (answer, code) in [
        ("exit 1".into(), "plugin-crashed"),
        (r#"echo '{"protocol":1,"error":{"code":"no","message":"","unknown":false}}'"#.into(), "no"),
        (ok(json!(null)), "plugin-bad-reply"),
        (ok(json!({"cost": 5})), "plugin-bad-reply"),
        (ok(json!({"facts": {"to": {}}})), "adapter-facts-invalid"),
        (ok(json!({"facts": {"from": "ana"}})), "adapter-facts-invalid"),
        (ok(json!({"facts": {"to": "ana"}, "target": ["too"]})), "adapter-facts-invalid"),
    ] {
        let refusal = asked(&answer).unwrap_err();
        assert_eq!((refusal.code, refusal.adapter_code.as_deref()), (Code::PayloadInvalid, Some(code)), "{answer}");
    }
}

struct Chatty;

#[async_trait]
impl Adapter for Chatty {
    fn name(&self) -> &str {
        "post"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["public.post"]
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        vec![CredentialSpec::secret("post.key", "Key")]
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        payload.as_object().map(drop).ok_or_else(|| Failure::refused("shape", "an object"))
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        Ok(Facts::default().with_target("size", payload.to_string().len()).with_cost(Money::from_micros(1)))
    }

    fn fact_names(&self) -> Vec<&str> {
        vec!["size", "cost"]
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        Some(Reading::new("Post").field("Text", payload["text"].as_str()?))
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        Ok(Some(credentials.get("smtp.password").unwrap().expose().into()))
    }

    async fn observe(&self, window: Window, _: &Credentials) -> Result<Option<Observation>, Failure> {
        Ok(Some(Observation::new(vec![Effect::new("1", "public.post", window.until, "")], true)))
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let key = action.credentials().get("post.key")?;
        println!("using {}", key.expose());
        Command::new("echo").arg("so does a child").status().unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
        let detail = json!([action.key(), action.payload(), key.expose()]);
        Ok(Receipt::default().with_provider_ref(action.idempotency_key()).with_detail(detail))
    }
}

/// The program is this test run again, less the two lines with which the test harness opens.
#[test]
fn a_served_adapter_behaves_as_it_does_in_process() {
    if env::var_os("BE_THE_PLUGIN").is_some() {
        serve(Chatty);
        return;
    }
    let (binary, test) = (env::current_exe().unwrap(), "plugin::tests::a_served_adapter_behaves_as_it_does_in_process");
    let run = format!("BE_THE_PLUGIN=1 '{}' -q --nocapture --exact {test} | tail -n +3", binary.display());
    let plugin = Fixture::script(&run).load();
    assert_eq!((plugin.credentials(), plugin.timeout()), (Chatty.credentials(), Chatty.timeout()));
    for payload in [json!([]), json!({"text": "hi"})] {
        assert_eq!(plugin.validate(&payload), Chatty.validate(&payload));
        assert_eq!((plugin.facts(&payload), plugin.fact_names()), (Chatty.facts(&payload), Chatty.fact_names()));
        assert_eq!(plugin.describe(&payload), Chatty.describe(&payload));
    }
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let payload = json!({"text": "é".repeat(200_000), "n": [0.1, 1e21]});
        let receipt = act(&plugin, payload.clone()).await.unwrap();
        assert_eq!(receipt.provider_ref, Some(Digest::of("start").to_string()));
        assert!(receipt.detail == json!(["task:a", payload, "[redacted]"]));

        let span = Window { since: Timestamp::from_millis(0), until: Timestamp::from_millis(1) };
        assert_eq!(crate::observe(&plugin, &VAULT, span).await, crate::observe(&Chatty, &VAULT, span).await);

        let window = OpenWindow::new(Arc::new([("post.key".into(), Some(Secret::new("k")))].into()));
        assert_eq!(plugin.probe(&window.0).await.unwrap_err().code, "adapter-panicked");
        assert_eq!(window.0.undeclared_reads(), ["smtp.password"]);
    });
}
