//! A refresh token that its provider replaces, across processes that share a vault.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
    time::Duration,
};

use approval_core::json;

use crate::support::{POLICY, Scratch, finish};

/// Takes each refresh token once, from `refresh-0` on.
fn provider() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut count = 0;
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).unwrap() > 0 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream.by_ref().take(length.unwrap()).read_to_string(&mut request).unwrap();
            // Long enough for the other processes to read the same token, if nothing stops them.
            thread::sleep(Duration::from_millis(300));
            let mut body = json!({"error": "invalid_grant"});
            if request.contains(&format!("refresh_token=refresh-{count}")) {
                count += 1;
                body = json!({"access_token": "access", "refresh_token": format!("refresh-{count}")});
            }
            write!(stream.get_mut(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    url
}

#[test]
fn each_process_goes_on_from_the_refresh_token_that_the_last_one_got() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, url) = (scratch.mailbox(), provider());
    let login = [("smtp.user", "me"), ("smtp.security", "starttls"), ("smtp.oauth.client_id", "gate")];
    scratch
        .store(login.into_iter().chain([("smtp.oauth.token_url", &*url), ("smtp.oauth.refresh_token", "refresh-0")]));
    // The mailbox has no TLS, which is found out only with a token in hand.
    let probe = |answers: &str| finish(scratch.command(&["setup", "adapter", "email"]), answers);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| _ = probe("{}").says("does not offer STARTTLS"));
        }
    });
    probe(r#"{"smtp.oauth.refresh_token": "refresh-3"}"#).says("replaced smtp.oauth.refresh_token");
    probe("{}").says("does not offer STARTTLS");
    probe(r#"{"smtp.oauth.refresh_token": "refresh-0"}"#).says("invalid_grant");
    assert!(mailbox.messages().is_empty());
}
