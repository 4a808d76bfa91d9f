use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use approval_conformance::{FarSide, HttpStandIn};
use approval_core::json;

fn exchange(server: &HttpStandIn, request: &str) -> String {
    let mut stream = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_chunked_body_is_joined() {
    let server = HttpStandIn::start().unwrap();
    let head = "PUT /a?b HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n";
    assert!(exchange(&server, &format!("{head}3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n")).ends_with(r#"{"id":"effect-1"}"#));
    assert_eq!(server.effects().unwrap(), ["PUT /a?b\ntransfer-encoding: chunked\n\nabcde"]);
}

#[test]
fn reads_and_refusals_are_no_effects() {
    let server = HttpStandIn::start().unwrap().read_only("POST /login").answer("POST /gone", 410, json!("gone"));
    assert!(exchange(&server, "GET /me HTTP/1.1\r\n\r\n").ends_with("{}"));
    assert!(exchange(&server, "POST /login?as=ada HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 200"));
    assert!(exchange(&server, "POST /gone HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 410"));
    assert_eq!((server.requests().len(), server.effects().unwrap().len()), (3, 0));
}

#[test]
fn an_unfinished_request_is_no_effect() {
    let server = HttpStandIn::start().unwrap();
    for request in ["", "hello\r\n", "POST / HTTP/1.1\r\n", "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc"] {
        assert_eq!(exchange(&server, request), "");
    }
    assert!(server.requests().is_empty());
}
