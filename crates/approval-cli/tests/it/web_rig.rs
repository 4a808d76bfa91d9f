//! A visitor to the inbox whose browser runs no script.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use approval_core::Value;

use crate::{
    serve_rig::Served,
    support::{Background, Scratch},
};

/// The name that servers behind a make-believe proxy go by. Nothing looks it up.
pub const PUBLIC_URL: &str = "https://inbox.test";

#[derive(Clone)]
pub struct Visitor {
    /// Where it connects.
    pub address: String,
    pub host: String,
    pub origin: String,
    pub cookie: String,
    /// The path of its inbox, once it is logged in.
    pub home: String,
}

#[derive(Debug, Clone)]
pub struct Page {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// A card's form, with its hidden fields.
#[derive(Debug, Clone)]
pub struct Form {
    pub action: String,
    pub fields: Vec<(String, String)>,
}

impl Scratch {
    pub fn link(&self, args: &[&str]) -> String {
        self.ok(&[&["login", "--json"], args].concat()).json()["link"].as_str().unwrap().into()
    }

    /// A server that goes by [`PUBLIC_URL`] whatever its port, a visitor to it, and the link that it printed.
    pub fn serve_behind_proxy(&self) -> (Background, Visitor, String) {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let args = ["serve", "--agent-port", "0", "--web-port", &port, "--web-url", PUBLIC_URL, "--json"];
        let mut server = Background(self.command(&args).spawn().unwrap());
        let first = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let link = serde_json::from_str::<Value>(&first).unwrap()["web_url"].as_str().unwrap().to_owned();
        (server, Visitor { address: format!("127.0.0.1:{port}"), ..Visitor::stranger(&link) }, link)
    }
}

impl Served {
    pub fn operator(&self) -> Visitor {
        Visitor::stranger(&self.web_url).log_in(&self.web_url)
    }
}

impl Visitor {
    pub fn stranger(link: &str) -> Self {
        let origin = link.split("/login/").next().unwrap().to_owned();
        let host = origin.split_once("://").unwrap().1.to_owned();
        Self { address: host.clone(), host, origin, cookie: String::new(), home: String::new() }
    }

    #[track_caller]
    pub fn log_in(&self, link: &str) -> Self {
        let page = self.post(link, &[]).is(303);
        let cookie = page.header("set-cookie").split(';').next().unwrap().into();
        Self { cookie, home: page.header("location").into(), ..self.clone() }
    }

    /// `place` is a link, a path, or a page under its home.
    pub fn get(&self, place: &str) -> Page {
        Page::read(self.open("GET", place, ""))
    }

    pub fn post(&self, place: &str, fields: &[(&str, &str)]) -> Page {
        let escaped = |text: &str| text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>();
        let pairs: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect();
        Page::read(self.open("POST", place, &pairs.join("&")))
    }

    /// `typed` adds to the form's fields, or replaces them.
    pub fn submit(&self, form: &Form, typed: &[(&str, &str)]) -> Page {
        let hidden = form.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = hidden.filter(|(name, _)| !typed.iter().any(|(typed, _)| typed == name));
        self.post(&form.action, &kept.chain(typed.iter().copied()).collect::<Vec<_>>())
    }

    pub fn open(&self, method: &str, place: &str, body: &str) -> TcpStream {
        let Self { host, origin, cookie, home, .. } = self;
        let place = place.find("/login/").map_or(place, |path| &place[path..]);
        let path = if place.starts_with('/') { place.into() } else { format!("{home}{place}") };
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let head = format!("{method} {path} HTTP/1.0\r\nHost: {host}\r\nOrigin: {origin}\r\nCookie: {cookie}\r\n");
        stream.write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).unwrap();
        stream
    }
}

impl Page {
    fn read(mut stream: TcpStream) -> Self {
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.body.contains(words), "expected {words:?} in {:.6000}", self.body);
        self
    }

    #[track_caller]
    pub fn lacks(self, words: &str) -> Self {
        assert!(!self.body.contains(words), "did not expect {words:?} in {:.6000}", self.body);
        self
    }

    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    /// The text between each `before` and the next `after`.
    pub fn between(&self, before: &str, after: &str) -> Vec<&str> {
        self.body.split(before).skip(1).map(|rest| rest.split(after).next().unwrap()).collect()
    }

    /// The first form in the page's main part.
    #[track_caller]
    pub fn form(&self) -> Form {
        let form = self.between("<main>", "</form>")[0].split_once("<form").expect("the page has no form").1;
        let value = |tag: &str, name| tag.split_once(name).unwrap().1.split('"').nth(1).unwrap().to_owned();
        let fields = form.split("<input").skip(1).map(|tag| (value(tag, " name="), value(tag, " value="))).collect();
        Form { action: value(form, " action="), fields }
    }
}
