//! An SMTP server on loopback that keeps what it is sent, for the demo and for tests.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    mem,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use mail_parser::{MessageParser, MimeHeaders};

/// A running mailbox. It stops listening when dropped.
#[derive(Debug)]
pub struct Mailbox {
    address: SocketAddr,
    shared: Shared,
}

/// A way for the mailbox to go wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Answers every recipient with 550.
    RefuseRecipient,
    /// Hangs up at the first recipient.
    DropAtRecipient,
    /// Answers the final dot with 554, and keeps nothing.
    RefuseMessage,
    /// Keeps the message, and hangs up without answering.
    DropAfterDot,
    /// Keeps the message, and never answers.
    SilenceAfterDot,
    /// Keeps the message, and answers with something that is no reply.
    GarbleAfterDot,
    /// Gives this reply code at a step, and keeps nothing. A step is a verb, `greeting`, or `.` for the final dot.
    Answer(&'static str, u16),
}

/// A message that arrived.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivered {
    /// The envelope's sender.
    pub sender: String,
    /// The envelope's recipients.
    pub recipients: Vec<String>,
    /// The message as it was sent, without dot stuffing.
    pub raw: Vec<u8>,
    /// The subject, decoded.
    pub subject: String,
    /// The body as text, decoded, with LF line ends.
    pub text: String,
    /// The name and content of each attachment.
    pub attachments: Vec<(String, Vec<u8>)>,
}

#[derive(Debug, Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    messages: Vec<Delivered>,
    fault: Option<Fault>,
    stopped: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Mailbox {
    /// Starts one on a free port of 127.0.0.1.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let mailbox = Self { address: listener.local_addr()?, shared: Shared::default() };
        let shared = mailbox.shared.clone();
        thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().stopped).flatten() {
                let shared = shared.clone();
                thread::spawn(move || converse(&stream, &shared));
            }
        })?;
        Ok(mailbox)
    }

    /// The credentials that point the email adapter at it.
    pub fn credentials(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            ("smtp.host".to_owned(), self.address.ip().to_string()),
            ("smtp.port".to_owned(), self.address.port().to_string()),
            ("smtp.security".to_owned(), "none".to_owned()),
        ])
    }

    /// What has arrived, oldest first.
    pub fn messages(&self) -> Vec<Delivered> {
        self.shared.lock().messages.clone()
    }

    /// Sets how it goes wrong from now on, or mends it.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.shared.lock().fault = fault;
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.shared.lock().stopped = true;
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn converse(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    let (mut reader, mut message) = (BufReader::new(stream), Delivered::default());
    let staged = |step: &str| match shared.lock().fault {
        Some(Fault::Answer(at, code)) if step.starts_with(at) => Some(format!("{code} not taken\r\n")),
        _ => None,
    };
    stream.write_all(staged("greeting").as_deref().unwrap_or("220 mailbox\r\n").as_bytes())?;
    while let Some(line) = (&mut reader).lines().next().transpose()? {
        if let Some(reply) = staged(&line) {
            stream.write_all(reply.as_bytes())?;
            continue;
        }
        let address = line.split(['<', '>']).nth(1).unwrap_or_default().to_owned();
        let fault = shared.lock().fault;
        let reply = match (line.get(..4).unwrap_or_default().to_ascii_uppercase().as_str(), fault) {
            ("EHLO" | "HELO" | "NOOP", _) => "250 mailbox\r\n",
            ("MAIL", _) => {
                message = Delivered { sender: address, ..Delivered::default() };
                "250 ok\r\n"
            }
            ("RCPT", Some(Fault::RefuseRecipient)) => "550 no such user\r\n",
            ("RCPT", Some(Fault::DropAtRecipient)) => break,
            ("RCPT", _) => {
                message.recipients.push(address);
                "250 ok\r\n"
            }
            ("DATA", _) => {
                stream.write_all(b"354 go on\r\n")?;
                message.raw = read_data(&mut reader)?;
                if let Some(reply) = staged(".") {
                    stream.write_all(reply.as_bytes())?;
                    continue;
                }
                if fault != Some(Fault::RefuseMessage) {
                    let message = decoded(mem::take(&mut message));
                    shared.lock().messages.push(message);
                }
                match fault {
                    Some(Fault::RefuseMessage) => "554 not wanted\r\n",
                    Some(Fault::DropAfterDot) => break,
                    Some(Fault::SilenceAfterDot) => "",
                    Some(Fault::GarbleAfterDot) => "<html>\r\n",
                    _ => "250 kept\r\n",
                }
            }
            ("QUIT", _) => return stream.write_all(b"221 bye\r\n"),
            _ => "502 not here\r\n",
        };
        stream.write_all(reply.as_bytes())?;
    }
    Ok(())
}

fn read_data(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    loop {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line)?;
        match line.as_slice() {
            [] => return Err(io::ErrorKind::UnexpectedEof.into()),
            b".\r\n" => return Ok(data),
            [b'.', rest @ ..] | rest => data.extend_from_slice(rest),
        }
    }
}

fn decoded(mut message: Delivered) -> Delivered {
    if let Some(parsed) = MessageParser::default().parse(&message.raw) {
        message.subject = parsed.subject().unwrap_or_default().to_owned();
        message.text = parsed.body_text(0).unwrap_or_default().replace("\r\n", "\n");
        message.attachments = parsed
            .attachments()
            .map(|part| (part.attachment_name().unwrap_or_default().to_owned(), part.contents().to_vec()))
            .collect();
    }
    message
}
