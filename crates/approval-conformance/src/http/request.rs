//! As much of HTTP/1.1 as a stand-in needs: one request and one answer a connection.

use std::{
    fmt,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use httparse::{Header, Status};

/// Room for the largest payload in base64.
const MAX_REQUEST_BYTES: u64 = 64 << 20;
/// Their numbers could be mistaken for a payload's.
const TRANSPORT_HEADERS: [&str; 3] = ["host", "content-length", "user-agent"];

/// A request that an [`HttpStandIn`](crate::HttpStandIn) received. It displays as the text of an effect.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpRequest {
    /// Such as `POST`.
    pub method: String,
    /// The path and query.
    pub target: String,
    /// Names in lower case, and values.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl HttpRequest {
    /// The value of the first header called `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(held, _)| held.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn route(&self) -> String {
        format!("{} {}", self.method, self.target.split('?').next().unwrap_or_default())
    }

    pub(super) fn read(mut stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream.take(MAX_REQUEST_BYTES));
        let (head, mut headers) = (read_through(&mut reader, b"\n\r\n")?, [httparse::EMPTY_HEADER; 256]);
        let mut parsed = httparse::Request::new(&mut headers);
        complete(parsed.parse(&head))?;
        let [method, target] = [parsed.method, parsed.path].map(|part| part.unwrap_or_default().to_owned());
        let text = |it: &Header| (it.name.to_ascii_lowercase(), String::from_utf8_lossy(it.value).into_owned());
        let mut request = Self { method, target, headers: parsed.headers.iter().map(text).collect(), body: Vec::new() };
        if request.header("expect").is_some() {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        if request.header("transfer-encoding").is_none() {
            let length = request.header("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
            request.read_body(&mut reader, length)?;
            return Ok(request);
        }
        loop {
            let (_, length) = complete(httparse::parse_chunk_size(&read_through(&mut reader, b"\n")?))?;
            request.read_body(&mut reader, length)?;
            read_through(&mut reader, b"\n")?;
            if length == 0 {
                return Ok(request);
            }
        }
    }

    fn read_body(&mut self, reader: &mut impl Read, length: u64) -> io::Result<()> {
        let read = reader.take(length).read_to_end(&mut self.body)?;
        if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub(super) fn answer(&self, mut stream: &TcpStream, Answer { status, header, body }: &Answer) -> io::Result<()> {
        let body = if *status == 204 || self.method == "HEAD" { "" } else { body };
        let headers = format!("{header}\r\ncontent-length: {}\r\nconnection: close", body.len());
        stream.write_all(format!("HTTP/1.1 {status} Stand-in\r\n{headers}\r\n\r\n{body}").as_bytes())
    }
}

#[derive(Debug, Clone)]
pub(super) struct Answer {
    pub status: u16,
    pub header: String,
    pub body: String,
}

impl Answer {
    pub fn json(status: u16, body: &approval_core::Value) -> Self {
        Self { status, header: "content-type: application/json".into(), body: body.to_string() }
    }
}

fn read_through(reader: &mut impl BufRead, end: &[u8]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    while !lines.ends_with(end) && !lines.ends_with(b"\n\n") && reader.read_until(b'\n', &mut lines)? > 0 {}
    Ok(lines)
}

fn complete<T, E>(parsed: Result<Status<T>, E>) -> io::Result<T> {
    if let Ok(Status::Complete(parsed)) = parsed { Ok(parsed) } else { Err(io::ErrorKind::InvalidData.into()) }
}

impl fmt::Display for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", self.method, self.target)?;
        for (name, value) in self.headers.iter().filter(|(name, _)| !TRANSPORT_HEADERS.contains(&name.as_str())) {
            writeln!(f, "{name}: {value}")?;
        }
        write!(f, "\n{}", String::from_utf8_lossy(&self.body))
    }
}
