//! Asking the human at the terminal. Questions go to stderr, so that stdout stays the result's.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Write},
};

use approval_core::{Code, Refusal, Secret};
use console::Term;

use crate::reply::say;

const SHORTEST_PASSPHRASE: usize = 8;

pub fn on_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// A secret is read from the terminal itself, so stdin may be busy with something else.
pub fn can_ask_secret() -> bool {
    on_terminal() || (io::stderr().is_terminal() && File::open("/dev/tty").is_ok())
}

pub fn require_terminal(json: bool, otherwise: &str) -> Result<(), Refusal> {
    if on_terminal() && !json {
        return Ok(());
    }
    Err(Refusal::new(
        Code::Usage,
        format!("this asks questions, so it needs a terminal and has no --json; {otherwise}"),
    ))
}

/// One answer, trimmed.
pub fn line(question: &str) -> Result<String, Refusal> {
    let mut answer = String::new();
    write!(io::stderr(), "{question} ").map_err(unusable)?;
    let read = match io::stdin().is_terminal() {
        true => io::stdin().read_line(&mut answer),
        // A pipe brought the input, and must not also answer for the human.
        false => File::open("/dev/tty").and_then(|terminal| BufReader::new(terminal).read_line(&mut answer)),
    };
    match read.map_err(unusable)? {
        0 => Err(declined()),
        _ => Ok(answer.trim().into()),
    }
}

/// Asks until `parse` takes the answer. An empty one means `default`, if there is one.
pub fn until<T>(
    question: &str,
    default: Option<&str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Refusal> {
    let offer = default.map_or(String::new(), |default| format!(" [{}]", approval_core::visible(default)));
    loop {
        let answer = line(&format!("{question}{offer}:"))?;
        match parse(default.filter(|_| answer.is_empty()).unwrap_or(&answer)) {
            Ok(value) => return Ok(value),
            Err(why) => say(&format!("  {}", approval_core::visible(&why))),
        }
    }
}

/// An answer that decides something. Keys that were pressed before the question was drawn are no part of it.
pub fn fresh_line(question: &str) -> Result<String, Refusal> {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    line(question)
}

pub fn yes(question: &str) -> Result<bool, Refusal> {
    Ok(matches!(fresh_line(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

pub fn confirm(question: &str) -> Result<(), Refusal> {
    if yes(question)? { Ok(()) } else { Err(declined()) }
}

pub fn secret(question: &str) -> Result<Secret, Refusal> {
    write!(io::stderr(), "{question} ").map_err(unusable)?;
    Term::stderr().read_secure_line().map(Secret::new).map_err(unusable)
}

pub fn new_passphrase() -> Result<Secret, Refusal> {
    loop {
        let first = secret("New vault passphrase:")?;
        if first.expose().is_empty() {
            return Err(declined());
        } else if first.expose().chars().count() < SHORTEST_PASSPHRASE {
            say(&format!("  Use at least {SHORTEST_PASSPHRASE} characters. Several unrelated words do well."));
        } else if secret("Once more:")?.expose() == first.expose() {
            return Ok(first);
        } else {
            say("  Those differ.");
        }
    }
}

fn declined() -> Refusal {
    Refusal::new(Code::Declined, "stopped at your word")
}

fn unusable(error: io::Error) -> Refusal {
    Refusal::new(Code::Io, format!("cannot use the terminal: {error}"))
}
