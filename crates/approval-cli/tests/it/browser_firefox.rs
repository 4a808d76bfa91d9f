//! A headless Firefox, driven over Marionette. It can reach loopback and nothing else.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use approval_core::{Value, json};
use tempfile::TempDir;

use crate::support::{Background, eventually};

/// Marionette itself turns off the other background requests, once it has started.
const PREFERENCES: &str = r#"
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("app.update.disabledForTesting", true);
user_pref("app.normandy.enabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("toolkit.legacyUserProfileCustomizations.stylesheets", true);
"#;
/// No window can be as narrow as a phone, but the page's frame in it can.
const PHONE: &str = "browser { max-width: 390px !important; max-height: 844px !important }";

pub struct Firefox {
    marionette: BufReader<TcpStream>,
    _process: Background,
    _profile: TempDir,
}

impl Firefox {
    pub fn start() -> Self {
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("firefox-esr"));
        fs::create_dir(profile.path().join("chrome")).unwrap();
        fs::write(profile.path().join("chrome/userChrome.css"), PHONE).unwrap();
        fs::write(profile.path().join("user.js"), PREFERENCES).unwrap();
        command.args(["--headless", "--marionette", "--no-remote", "--profile"]).arg(profile.path());
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", profile.path());
        command.envs([("MOZ_HEADLESS_HEIGHT", "1200"), ("MOZ_DISABLE_NONLOCAL_CONNECTIONS", "1")]);
        command.env("MOZ_CRASHREPORTER_DISABLE", "1").stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = Background(command.spawn().expect("firefox-esr is not on the PATH"));
        let stream = eventually("Firefox", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "Firefox ended");
            let port = fs::read_to_string(profile.path().join("MarionetteActivePort")).ok()?.trim().parse().ok()?;
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        let mut firefox = Self { marionette: BufReader::new(stream), _process: process, _profile: profile };
        let _greeting = firefox.receive();
        // The only certificates that it can meet are the tests' own.
        firefox.call("WebDriver:NewSession", json!({"acceptInsecureCerts": true, "pageLoadStrategy": "none"}));
        firefox
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        let script = json!({"script": "return eval(arguments[0])", "args": [expression]});
        self.call("WebDriver:ExecuteScript", script)["value"].take()
    }

    pub fn click(&mut self, point: &Value, times: u8) {
        let mut actions = vec![json!({"type": "pointerMove", "x": point[0], "y": point[1]})];
        for _ in 0..times {
            actions.extend(["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0})));
        }
        self.perform("pointer", &actions);
    }

    pub fn press(&mut self, key: &str) {
        if key == "Ctrl+Enter" {
            let keys = [("keyDown", "\u{E009}"), ("keyDown", "\u{E006}"), ("keyUp", "\u{E006}"), ("keyUp", "\u{E009}")];
            return self.perform("key", &keys.map(|(kind, key)| json!({"type": kind, "value": key})));
        }
        let key = match key {
            "Escape" => "\u{E00C}",
            "Enter" => "\u{E006}",
            "Tab" => "\u{E004}",
            letter => letter,
        };
        self.perform("key", &["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
    }

    fn perform(&mut self, device: &str, actions: &[Value]) {
        self.call("WebDriver:PerformActions", json!({"actions": [{"type": device, "id": device, "actions": actions}]}));
    }

    /// Null if it failed.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let call = json!([0, 0, method, params]).to_string();
        self.marionette.get_mut().write_all(format!("{}:{call}", call.len()).as_bytes()).unwrap();
        self.receive()[3].take()
    }

    /// A message is its length, a colon and JSON.
    fn receive(&mut self) -> Value {
        let mut length = Vec::new();
        self.marionette.read_until(b':', &mut length).unwrap();
        assert_eq!(length.pop(), Some(b':'), "Firefox ended");
        let length = serde_json::from_slice(&length).unwrap();
        serde_json::from_reader(self.marionette.by_ref().take(length)).unwrap()
    }
}
