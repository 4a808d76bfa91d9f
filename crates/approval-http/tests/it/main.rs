//! The client against a server on loopback that answers with given bytes.
#![cfg(test)]

mod auth;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use approval_core::{Failure, Receipt, Secret, json};
use approval_http::{Base, Client, Request};

const SECRET: &str = "a-made-up-secret";

struct Server {
    base: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Writes `reply` to each request and hangs up. With `None`, it waits for the client to hang up.
    fn start(reply: Option<String>) -> Self {
        Self::replying(move |_| reply.clone())
    }

    fn replying(mut reply: impl FnMut(&str) -> Option<String> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { base: format!("http://{}/api/", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(BufReader::new) {
                let mut request = String::new();
                while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).unwrap() > 0 {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                requests.lock().unwrap().push(request.clone());
                let _ = match reply(&request) {
                    Some(reply) => stream.get_mut().write(reply.as_bytes()),
                    None => stream.read(&mut [0]),
                };
            }
        });
        server
    }

    fn answering(status: u16, body: &str) -> Self {
        let head = format!("HTTP/1.1 {status} X\r\nlocation: /moved\r\ncontent-length: {}", body.len());
        Self::start(Some(format!("{head}\r\n\r\n{body}")))
    }

    fn post(&self) -> Request {
        let client = Client::builder("pay", Base::parse(&self.base).unwrap()).max_answer_bytes(64).build().unwrap();
        client.post("v1/items:add")
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// Such as `pay-429 temporary`. The request has the secret everywhere that one can be.
async fn outcome(request: Request) -> String {
    let request = request.segment(SECRET).query("key", SECRET).bearer(&Secret::new(SECRET));
    assert!(!format!("{request:?}").contains(SECRET), "{request:?}");
    let result: Result<Receipt, Failure> = async { request.send().await?.receipt("/id") }.await;
    assert!(!format!("{result:?}").contains(SECRET), "{result:?}");
    match result {
        Ok(receipt) => format!("done {}", receipt.provider_ref.unwrap()),
        Err(failure) if failure.unknown => format!("{} unknown", failure.code),
        Err(failure) if failure.temporary => format!("{} temporary", failure.code),
        Err(failure) => format!("{} refused", failure.code),
    }
}

#[tokio::test]
async fn each_answer_has_its_outcome_after_one_request() {
    let (id, long) = (r#"{"id": "re_1"}"#, json!({"id": "re_1", "more": "x".repeat(64)}).to_string());
    for (status, body, of_effect, of_read) in [
        (200, id, "done re_1", "done re_1"),
        (201, r#"{"id": 7}"#, "done 7", "done 7"),
        (200, SECRET, "pay-bad-answer unknown", "pay-bad-answer refused"),
        (200, r#"{"id": ""}"#, "pay-bad-answer unknown", "pay-bad-answer refused"),
        (200, &long, "pay-bad-answer unknown", "pay-bad-answer refused"),
        (302, id, "pay-302 unknown", "pay-302 refused"),
        (307, id, "pay-307 unknown", "pay-307 refused"),
        (400, &long, "pay-400 refused", "pay-400 refused"),
        (403, SECRET, "pay-403 refused", "pay-403 refused"),
        (408, id, "pay-408 unknown", "pay-408 temporary"),
        (409, id, "pay-409 unknown", "pay-409 refused"),
        (429, id, "pay-429 temporary", "pay-429 temporary"),
        (500, id, "pay-500 unknown", "pay-500 temporary"),
        (503, id, "pay-503 unknown", "pay-503 temporary"),
    ] {
        let server = Server::answering(status, body);
        assert_eq!(outcome(server.post()).await, of_effect);
        assert_eq!(outcome(server.post().read_only()).await, of_read);
        assert_eq!(server.requests().len(), 2, "{status}");
    }
}

#[tokio::test]
async fn a_request_that_left_and_got_no_whole_answer_is_unknown() {
    for reply in ["", "nonsense\r\n\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\n{\"id\": 1}"] {
        let server = Server::start(Some(reply.into()));
        assert_eq!(outcome(server.post()).await, "pay-no-answer unknown", "{reply}");
        assert_eq!(server.requests().len(), 1);
    }
    let stalled = Server::start(None).post().timeout(Duration::from_millis(200));
    assert_eq!(outcome(stalled).await, "pay-no-answer unknown");
}

#[tokio::test]
async fn no_connection_is_a_certain_failure() {
    // Bound and not listening, so it refuses connections and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let client = Client::new("pay", &format!("http://{}", socket.local_addr().unwrap())).unwrap();
    assert_eq!(outcome(client.post("")).await, "pay-unreachable temporary");
}

#[tokio::test]
async fn values_stay_values() {
    let server = Server::answering(200, "{}");
    let form = json!({"a": "x&y=ë +", "b": null, "items": [{"n": 1}, {"n": true}], "meta": {"k&": "v"}});
    let request = server.post().segment("../a:b?c#%2e").query("q&", "1 &r=2").basic("me", &Secret::new("pw"));
    request.form(&form).send().await.unwrap();
    let seen = server.requests().remove(0);
    assert!(seen.starts_with("POST /api/v1/items:add/..%2Fa%3Ab%3Fc%23%252e?q%26=1%20%26r%3D2 HTTP/1.1\r\n"), "{seen}");
    assert!(seen.contains("authorization: Basic bWU6cHc=\r\n"), "{seen}");
    let body = "a=x%26y%3D%C3%AB+%2B&items%5B0%5D%5Bn%5D=1&items%5B1%5D%5Bn%5D=true&meta%5Bk%26%5D=v";
    assert_eq!(seen.split_once("\r\n\r\n").unwrap().1, body);
}

#[tokio::test]
async fn a_request_that_cannot_be_written_as_meant_never_leaves() {
    let server = Server::answering(200, r#"{"id": 1}"#);
    for request in [
        server.post().segment(".."),
        server.post().segment(""),
        Client::new("pay", &server.base).unwrap().post("v1/../admin"),
        server.post().header("Host", "localhost"),
        server.post().secret_header("x-key", &Secret::new(format!("{SECRET}\r\nx: y"))),
        server.post().basic("a:b", &Secret::new(SECRET)),
        server.post().form(&json!({"meta": {"a][b": 1}})),
        server.post().form(&json!([1])),
    ] {
        assert_eq!(outcome(request).await, "pay-request-invalid refused");
    }
    assert_eq!(server.requests(), [""; 0]);
}

/// Making a client sends nothing.
#[test]
fn plain_http_is_for_loopback_alone() {
    for fine in ["https://example.org/api", "http://127.0.0.1:8080", "http://LOCALHOST", "http://[::1]:8080/"] {
        assert!(Client::new("pay", fine).is_ok(), "{fine}");
    }
    for other in [
        "http://example.org",
        "http://127.0.0.1.example.org",
        "http://127.0.0.1@example.org",
        "https://user@example.org",
        "https://example.org/?a",
        "ftp://127.0.0.1",
        "example.org",
    ] {
        assert_eq!(Client::new("pay", other).unwrap_err().code, "pay-config-invalid", "{other}");
    }
}

#[tokio::test]
async fn a_temporary_failure_carries_the_pause_that_was_asked_for() {
    for (asked, seconds) in [("7", 7), ("Wed, 21 Oct 2015 07:28:30 GMT", 30), ("soon", 0)] {
        let head = format!("HTTP/1.1 429 X\r\ndate: Wed, 21 Oct 2015 07:28:00 GMT\r\nretry-after: {asked}");
        let server = Server::start(Some(format!("{head}\r\ncontent-length: 0\r\n\r\n")));
        assert_eq!(server.post().send().await.unwrap_err().retry_after, Duration::from_secs(seconds));
    }
}
