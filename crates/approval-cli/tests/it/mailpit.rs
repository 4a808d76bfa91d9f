//! A Mailpit on loopback that insists on STARTTLS and a login.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Command, Stdio},
};

use approval_core::Value;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::{Background, eventually};

pub const USER: &str = "postmaster";
pub const PASSWORD: &str = "a-relay-password";

pub struct Mailpit {
    pub smtp_port: u16,
    pub ca_file: PathBuf,
    pub http_port: u16,
    _process: Background,
    _folder: TempDir,
}

impl Mailpit {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Its API then insists on TLS and the login too, so `messages` and `get` do not work.
    pub fn start_with_https() -> Self {
        let login = format!("{USER}:{PASSWORD}");
        Self::start_with(&[("MP_UI_TLS_CERT", "cert.pem"), ("MP_UI_TLS_KEY", "key.pem"), ("MP_UI_AUTH", &login)])
    }

    fn start_with(variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
        for (name, pem) in
            [("ca.pem", authority.pem()), ("cert.pem", certificate.pem()), ("key.pem", key.serialize_pem())]
        {
            std::fs::write(folder.path().join(name), pem).unwrap();
        }
        let [smtp_port, http_port] =
            [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|free| free.local_addr().unwrap().port());
        let mut command = Command::new("mailpit");
        command.args(["--smtp", &format!("127.0.0.1:{smtp_port}"), "--listen", &format!("127.0.0.1:{http_port}")]);
        command.args(["--smtp-tls-cert", "cert.pem", "--smtp-tls-key", "key.pem", "--smtp-require-starttls"]);
        command.args(["--database", "mail.db", "--disable-version-check", "--smtp-disable-rdns"]);
        command.envs(variables.iter().copied());
        command.env("MP_SMTP_AUTH", format!("{USER}:{PASSWORD}")).current_dir(&folder).stdout(Stdio::null());
        let process = Background(command.spawn().expect("mailpit is not on the PATH"));
        for port in [smtp_port, http_port] {
            eventually("Mailpit", || TcpStream::connect(("127.0.0.1", port)).ok());
        }
        Self { smtp_port, http_port, ca_file: folder.path().join("ca.pem"), _process: process, _folder: folder }
    }

    /// For [`Scratch::store`](crate::support::Scratch::store).
    pub fn credentials(&self) -> [(&str, String); 6] {
        [
            ("smtp.host", "127.0.0.1".into()),
            ("smtp.port", self.smtp_port.to_string()),
            ("smtp.security", "starttls".into()),
            ("smtp.user", USER.into()),
            ("smtp.password", PASSWORD.into()),
            ("smtp.ca_pem", std::fs::read_to_string(&self.ca_file).unwrap()),
        ]
    }

    /// Each message as Mailpit's API gives it, with `Subject`, `Text`, `To` and `Attachments`, oldest first.
    pub fn messages(&self) -> Vec<Value> {
        let json = |path: &str| serde_json::from_slice::<Value>(&self.get(path)).unwrap();
        let list = json("messages");
        list["messages"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|found| json(&format!("message/{}", found["ID"].as_str().unwrap())))
            .collect()
    }

    pub fn get(&self, path: &str) -> Vec<u8> {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.http_port)).unwrap(), Vec::new());
        write!(stream, "GET /api/v1/{path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").unwrap();
        stream.read_to_end(&mut reply).unwrap();
        reply.split_off(reply.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4)
    }
}
