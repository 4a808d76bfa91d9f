//! A headless browser with the screen of a phone, 390 by 844. It can reach loopback and nothing else.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdout, Command, Stdio},
};

use approval_core::{Value, json};
use tempfile::TempDir;

use crate::{
    browser_firefox::Firefox,
    support::{Background, eventually},
};

const FLAGS: [&str; 8] = [
    "--headless",
    "--no-sandbox",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub enum Browser {
    Chromium(Chromium),
    Firefox(Firefox),
}

impl Browser {
    pub fn start() -> Self {
        Self::Chromium(Chromium::start())
    }

    pub fn firefox() -> Self {
        Self::Firefox(Firefox::start())
    }

    pub fn open(&mut self, url: &str) {
        self.eval("window.isOld = true");
        let method = if matches!(self, Self::Chromium(_)) { "Page.navigate" } else { "WebDriver:Navigate" };
        self.call(method, json!({"url": url}));
        self.until("!window.isOld && document.readyState === 'complete'");
    }

    /// In `script`, `$` finds an element.
    pub fn eval(&mut self, script: &str) -> Value {
        let expression = format!("{{ const $ = (selector) => document.querySelector(selector); {script} }}");
        if let Self::Firefox(firefox) = self {
            return firefox.eval(&expression);
        }
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        eventually(condition, || (self.eval(&format!("Boolean({condition})")) == true).then_some(()));
    }

    /// With the mouse, once the page has its styles and nothing covers the element.
    #[track_caller]
    pub fn click(&mut self, selector: &str, times: u8) {
        let find = format!(
            "const it = $({}); it.scrollIntoView({{block: 'nearest'}});
             const box = it.getBoundingClientRect(), x = box.x + box.width / 2, y = box.y + box.height / 2;
             document.readyState === 'complete' && it.contains(document.elementFromPoint(x, y)) ? [x, y] : null",
            json!(selector)
        );
        let point = eventually(selector, || Some(self.eval(&find)).filter(Value::is_array));
        if let Self::Firefox(firefox) = self {
            return firefox.click(&point, times);
        }
        for count in 1..=times {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": count});
                self.call("Input.dispatchMouseEvent", event);
            }
        }
    }

    /// A letter, `Tab`, `Escape`, `Enter` or `Ctrl+Enter`.
    pub fn press(&mut self, key: &str) {
        if let Self::Firefox(firefox) = self {
            return firefox.press(key);
        }
        let (key, modifiers) = key.strip_prefix("Ctrl+").map_or((key, 0), |key| (key, 2));
        let (text, code) = match key {
            "Enter" => ("\r", 13),
            "Tab" => ("", 9),
            "Escape" => ("", 27),
            " " => (" ", 32),
            letter => (letter, 0),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers}),
            );
        }
    }

    /// Key by key, with Enter for each line end.
    pub fn type_out(&mut self, prose: &str) {
        for letter in prose.chars() {
            self.press(&if letter == '\n' { "Enter".into() } else { letter.to_string() });
        }
    }

    pub fn reload(&mut self) {
        self.eval("window.isOld = true; location.reload()");
        self.until("!window.isOld && document.readyState === 'complete'");
    }

    /// Waits until the element's visible text holds `words`.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, words: &str) {
        self.until(&format!("$({})?.innerText.includes({})", json!(selector), json!(words)));
    }

    pub fn write(&mut self, text: &str) {
        match self {
            Self::Chromium(_) => self.call("Input.insertText", json!({"text": text})),
            Self::Firefox(_) => self.eval(&format!("document.execCommand('insertText', false, {})", json!(text))),
        };
    }

    /// A DevTools or Marionette command. Null if it failed, as a call does while the page is being replaced.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        match self {
            Self::Chromium(chromium) => chromium.call(method, params),
            Self::Firefox(firefox) => firefox.call(method, params),
        }
    }
}

/// Driven over its DevTools pipe.
pub struct Chromium {
    process: Background,
    answers: BufReader<ChildStdout>,
    tab: Value,
    calls: u64,
    _profile: TempDir,
}

impl Chromium {
    fn start() -> Self {
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("sh"));
        // DevTools wants descriptors 3 and 4, which the shell makes of stdin and stdout.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut process = Background(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let answers = BufReader::new(process.0.stdout.take().unwrap());
        let mut browser = Self { process, answers, tab: Value::Null, calls: 0, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.tab =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        let screen = json!({"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": true});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !self.tab.is_null() {
            call["sessionId"] = self.tab.clone();
        }
        self.process.0.stdin.as_mut().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = Vec::new();
            self.answers.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "chromium ended, or is not on the PATH");
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }
}

/// Closing the pipe lets it end its own children and leave its profile alone.
impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.process.0.wait();
    }
}
