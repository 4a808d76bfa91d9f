//! As much of HTTP/1.1 as a stand-in needs: one request and one answer a connection.

use std::{
    fmt,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use approval_core::Value;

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
        let first = line(&mut reader)?;
        let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut request = Self { method: method.into(), target: target.into(), headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) = line(&mut reader)?.split_once(':') {
            request.headers.push((name.to_ascii_lowercase(), value.trim().into()));
        }
        if request.header("expect").is_some() {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        if request.header("transfer-encoding").is_none() {
            let length = request.header("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
            request.read_body(&mut reader, length)?;
            return Ok(request);
        }
        loop {
            let length = u64::from_str_radix(&line(&mut reader)?, 16).map_err(io::Error::other)?;
            request.read_body(&mut reader, length)?;
            line(&mut reader)?;
            if length == 0 {
                return Ok(request);
            }
        }
    }

    fn read_body(&mut self, reader: &mut impl Read, length: u64) -> io::Result<()> {
        let read = reader.take(length).read_to_end(&mut self.body)?;
        if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub(super) fn answer(&self, mut stream: &TcpStream, status: u16, body: &Value) -> io::Result<()> {
        let body = if status == 204 || self.method == "HEAD" { String::new() } else { body.to_string() };
        let headers = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
        stream.write_all(format!("HTTP/1.1 {status} Stand-in\r\n{headers}\r\n\r\n{body}").as_bytes())
    }
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    reader.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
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
