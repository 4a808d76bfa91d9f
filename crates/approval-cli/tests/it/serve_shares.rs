//! One agent takes all that it can, and another is served while the first is still stuck.

use std::{
    fs,
    io::{ErrorKind, Write},
    net::TcpStream,
};

use approval_core::{Value, json};

use crate::{
    serve_rig::{Caller, LOOSE, answer, refusal},
    support::{POLICY, Scratch, eventually, mail},
};

/// It leaves the agents' port 32 connections, and each agent 8.
const FEW_FILES: &str = "-n 256";

fn begin(caller: &Caller, route: &str, body: Value) -> TcpStream {
    let body = body.to_string();
    let mut call = caller.open("POST", route, &format!("Content-Length: {}", body.len())).unwrap();
    // A call that is turned away may be closed already.
    let _ = call.write_all(body.as_bytes());
    call
}

fn is_unanswered(call: &TcpStream) -> bool {
    call.set_nonblocking(true).unwrap();
    let peeked = call.peek(&mut [0]);
    call.set_nonblocking(false).unwrap();
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn unanswered(calls: &[TcpStream]) -> usize {
    calls.iter().filter(|call| is_unanswered(call)).count()
}

#[test]
fn stalled_uploads_leave_room_for_another_agents_large_body() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let (greedy, quiet) = (scratch.enrol("greedy", &served), scratch.enrol("quiet", &served));
    let stall = |sent: usize| {
        let mut call = greedy.open("POST", "propose", &format!("Content-Length: {}", 16 << 20)).unwrap();
        call.write_all(&vec![b' '; sent]).unwrap();
        call
    };
    let stalled = [0, 0, 0, 0, 70_000, 70_000, 70_000, 70_000].map(stall);
    assert_eq!(greedy.mail(mail())["state"], "requested");
    let mut large = mail();
    large["body"] = "Hello\n".repeat(100_000).into();
    assert_eq!(quiet.mail(large)["state"], "requested");
    assert_eq!(unanswered(&stalled), stalled.len());
}

#[test]
fn long_polls_take_only_their_agents_share_of_the_connections() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve_under(FEW_FILES);
    let (greedy, quiet) = (scratch.enrol("greedy", &served), scratch.enrol("quiet", &served));
    let poll = json!({"action_key": greedy.mail(mail())["action_key"], "timeout_ms": 25_000});
    let polls: Vec<_> = (0..40).map(|_| begin(&greedy, "wait", poll.clone())).collect();
    assert_eq!(quiet.mail(mail())["state"], "requested");
    assert_eq!(quiet.get("health").0, 200);
    eventually("the refusals", || (unanswered(&polls) <= 8).then_some(()));
    assert_eq!(unanswered(&polls), 8);
    let refused = answer(greedy.open("GET", "adapters", "Content-Length: 0").unwrap()).unwrap();
    assert!(refused.1["error"]["message"].as_str().is_some_and(|text| text.contains("limit of 8 open calls")));
    assert_eq!(refusal(refused), (429, "rate-limited".into()));
    drop(polls);
    eventually("its share to be free", || (greedy.get("adapters").0 == 200).then_some(()));
}

#[test]
fn idle_connections_give_way_on_a_full_port_and_a_waiting_call_does_not() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve_under(FEW_FILES);
    let bot = scratch.enrol("bot", &served);
    let poll = begin(&bot, "wait", json!({"action_key": bot.mail(mail())["action_key"], "timeout_ms": 25_000}));
    let idle: Vec<_> = (0..40).map(|_| TcpStream::connect(&served.address).unwrap()).collect();
    assert_eq!(bot.get("health").0, 200);
    assert!(is_unanswered(&poll) && unanswered(&idle) >= 24, "{}", unanswered(&idle));
}

#[test]
fn hung_actions_take_only_the_slots_of_their_agent_and_adapter() {
    let scratch = Scratch::protected(LOOSE);
    let (folder, _mailbox) = (scratch.slow_adapter(LOOSE), scratch.mailbox());
    let served = scratch.serve();
    let (greedy, quiet) = (scratch.enrol("greedy", &served), scratch.enrol("quiet", &served));
    let hang = |caller: &Caller, n: usize| begin(caller, "propose", json!({"adapter": "slow", "payload": {"n": n}}));
    let _hung: Vec<_> = (0..20).map(|n| hang(&greedy, n)).collect();
    scratch.await_events("route.proposed", 20);
    scratch.await_events("execution.started", 8);
    for caller in [&quiet, &greedy] {
        assert_eq!(caller.mail(mail())["state"], "executed");
    }
    let _own = hang(&quiet, 0);
    let started = scratch.await_events("execution.started", 11);
    let by = |actor: &str| started.iter().filter(|start| start["actor"] == actor).count();
    assert_eq!((by("agent:greedy"), by("agent:quiet")), (9, 2));
    fs::write(folder.join("go"), "").unwrap();
    scratch.await_events("execution.completed", 23);
}

#[test]
fn a_queue_of_calls_does_not_stand_before_another_agents() {
    let scratch = Scratch::protected(LOOSE);
    let _mailbox = scratch.mailbox();
    let served = scratch.serve();
    let (greedy, quiet) = (scratch.enrol("greedy", &served), scratch.enrol("quiet", &served));
    let send = |n| json!({"adapter": "email", "payload": mail(), "action_key": format!("queued-{n}")});
    let _queued: Vec<_> = (0..300).map(|n| begin(&greedy, "propose", send(n))).collect();
    assert_eq!(quiet.mail(mail())["state"], "executed");
    let place = scratch.events("route.proposed").iter().position(|filed| filed["actor"] == "agent:quiet");
    assert!(place.is_some_and(|place| place < 150), "{place:?}");
}
