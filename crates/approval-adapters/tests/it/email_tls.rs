use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use approval_adapters::{Email, email::Mailbox};
use approval_core::{Value, json, probe};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

use crate::{
    Granted, Vault, email::mail, email_forms::rich_mail, ending, is_alone, message, outages::failure, storing, with,
};

const PASSWORD: &str = "correct horse";

/// A private CA, and a certificate from it.
struct Pki {
    ca_pem: String,
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Pki {
    fn new(host: &str) -> Self {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "Test CA");
        let ca = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
        Self { ca_pem: ca.pem(), certificate, key }
    }

    fn vault(&self, port: u16, security: &str) -> Vault {
        let (port, ca_pem) = (port.to_string(), format!("\u{feff}{}", self.ca_pem.replace('\n', "\r\n")));
        let relay = [("smtp.host", "127.0.0.1"), ("smtp.port", &port), ("smtp.security", security)];
        let login = [("smtp.user", "me"), ("smtp.password", PASSWORD), ("smtp.ca_pem", &ca_pem)];
        storing(Vault::new(), &[relay, login].concat())
    }
}

type Heard = Arc<Mutex<Vec<String>>>;

/// Starts a relay. It notes each command's verb, with `tls` before it once encrypted.
fn relay(pki: &Pki, security: &'static str) -> (Vault, Heard) {
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![pki.certificate.der().clone()], PrivateKeyDer::Pkcs8(pki.key.serialize_der().into()));
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Heard::default());
    let result = (pki.vault(listener.local_addr().unwrap().port(), security), heard.clone());
    let config = Arc::new(config.unwrap());
    let serve = move |mut plain: TcpStream| {
        if security == "starttls" {
            plain.write_all(b"220 relay\r\n")?;
            converse(&mut plain, "", &heard)?;
        }
        let mut tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), plain);
        if security == "implicit" {
            tls.write_all(b"220 relay\r\n")?;
        }
        converse(&mut tls, "tls ", &heard)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|plain| drop(serve(plain))));
    result
}

fn converse(stream: impl Read + Write, layer: &str, heard: &Heard) -> io::Result<()> {
    let login = format!("AUTH PLAIN {}", BASE64_STANDARD.encode(format!("\0me\0{PASSWORD}")));
    let by_token = format!("AUTH XOAUTH2 {}", BASE64_STANDARD.encode("user=me\x01auth=Bearer access-2\x01\x01"));
    let mut is_international = false;
    let mut stream = BufReader::new(stream);
    while let Some(line) = (&mut stream).lines().next().transpose()? {
        let verb = line.split(' ').next().unwrap();
        heard.lock().unwrap().push(format!("{layer}{verb}"));
        is_international |= line.ends_with("BODY=8BITMIME SMTPUTF8");
        let reply = match verb {
            "EHLO" if line.contains("refused") || line.contains("127.0.0.1") => "421 not by that name\r\n",
            "EHLO" => "250-relay\r\n250-STARTTLS\r\n250-SMTPUTF8\r\n250-8BITMIME\r\n250 AUTH PLAIN XOAUTH2\r\n",
            "RCPT" if !line.is_ascii() && !is_international => "553 not declared\r\n",
            "STARTTLS" => return stream.get_mut().write_all(b"220 go on\r\n"),
            "AUTH" if line == login || line == by_token => "235 welcome\r\n",
            "AUTH" if line.contains("XOAUTH2") => "334 e30=\r\n",
            "AUTH" | "" => "535 wrong\r\n",
            "DATA" => {
                stream.get_mut().write_all(b"354 go on\r\n")?;
                (&mut stream).lines().map_while(Result::ok).find(|line| line == ".");
                "250 2.0.0 Ok: queued as 4Q7 for access-2\r\n"
            }
            _ => "250 ok\r\n",
        };
        stream.get_mut().write_all(reply.as_bytes())?;
    }
    Ok(())
}

async fn send(vault: &Vault) -> crate::Result {
    Granted::new(Email::default(), &mail()).execute(vault).await
}

#[tokio::test]
async fn the_login_and_the_mail_travel_only_inside_tls() {
    for (security, before) in [("starttls", "EHLO, STARTTLS, "), ("implicit", "")] {
        let (vault, heard) = relay(&Pki::new("127.0.0.1"), security);
        send(&vault).await.unwrap();
        let start = format!("{before}tls EHLO, tls AUTH, tls MAIL");
        assert_eq!(
            heard.lock().unwrap().join(", "),
            format!("{start}, tls QUIT, {start}, tls RCPT, tls DATA, tls QUIT")
        );
    }
}

/// Issues `access-1`, `access-2` and so on, of which the relay takes the second.
fn with_oauth(vault: Vault) -> Vault {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (count, mut stream) in (1..).zip(listener.incoming().flatten()) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let body = json!({"access_token": format!("access-{count}"), "expires_in": 3600}).to_string();
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
            let _ = io::copy(&mut stream, &mut io::sink());
        }
    });
    let client = [("smtp.oauth.client_id", "gate"), ("smtp.oauth.client_secret", "a client secret")];
    storing(storing(vault, &client), &[("smtp.password", ""), ("smtp.oauth.token_url", &url)])
}

#[tokio::test]
async fn a_refused_token_is_replaced_once_and_the_relays_id_is_kept_without_it() {
    let vault = with_oauth(relay(&Pki::new("127.0.0.1"), "starttls").0);
    let done = send(&vault).await.unwrap();
    assert_eq!(done.detail["relay_id"], "4Q7");
    assert_eq!(done.detail["relay_reply"], "2.0.0 Ok: queued as 4Q7 for [redacted]");
    assert_eq!(done.detail["message_id"], done.provider_ref.unwrap().id);
    assert_eq!(ending(&send(&vault).await), ("unspent", "smtp-535"));
}

#[tokio::test]
async fn the_greeting_is_the_senders_domain_unless_it_is_set() {
    let vault = relay(&Pki::new("127.0.0.1"), "starttls").0;
    let granted = Granted::new(Email::default(), &with(mail(), json!({"from": "me@refused.example"})));
    assert_eq!(ending(&granted.execute(&vault).await), ("unspent", "smtp-421"));
    granted.execute(&storing(vault, &[("smtp.ehlo_name", "gate.example.org")])).await.unwrap();
}

#[tokio::test]
async fn an_international_address_is_declared() {
    let granted = Granted::new(Email::default(), &with(mail(), json!({"to": "zoë@example.org"})));
    granted.execute(&relay(&Pki::new("127.0.0.1"), "implicit").0).await.unwrap();
}

#[tokio::test]
async fn a_certificates_flaw_is_named() {
    let (right, misnamed) = (Pki::new("127.0.0.1"), Pki::new("other.example"));
    for security in ["starttls", "implicit"] {
        let untrusted = send(&storing(relay(&right, security).0, &[("smtp.ca_pem", "")])).await;
        assert!(message(&untrusted).contains("issuer that is not trusted; store"), "{untrusted:?}");
        let other = send(&relay(&misnamed, security).0).await;
        assert!(message(&other).contains("is for another name"), "{other:?}");
    }
}

#[tokio::test]
async fn the_probe_logs_in_and_sends_nothing() {
    let pki = Pki::new("127.0.0.1");
    let (vault, heard) = relay(&pki, "implicit");
    assert!(probe(&Email::default(), &vault).await.unwrap().unwrap().contains("accepted the login"));
    assert_eq!(*heard.lock().unwrap(), ["tls EHLO", "tls AUTH", "tls QUIT"]);
    let vault = storing(relay(&pki, "implicit").0, &[("smtp.password", "wrong horse")]);
    assert_eq!(probe(&Email::default(), &vault).await.unwrap_err().adapter_code.unwrap(), "smtp-535");
}

#[tokio::test]
async fn a_relay_that_cannot_prove_its_name_never_hears_the_password() {
    let (right, misnamed) = (Pki::new("127.0.0.1"), Pki::new("other.example"));
    for security in ["starttls", "implicit"] {
        for (pki, trusted) in [(&right, ""), (&right, misnamed.ca_pem.as_str()), (&misnamed, &misnamed.ca_pem)] {
            let (vault, heard) = relay(pki, security);
            let vault = storing(vault, &[("smtp.ca_pem", trusted)]);
            assert_eq!(failure(Email::default(), &mail(), &vault, true).await, "unspent smtp-tls-failed", "{security}");
            assert_eq!(failure(Email::default(), &mail(), &vault, false).await, "failed smtp-tls-failed", "{security}");
            assert!(!heard.lock().unwrap().concat().contains("AUTH"));
        }
    }
}

#[tokio::test]
async fn starttls_is_required_and_not_merely_tried() {
    let mailbox = Mailbox::start().unwrap();
    let vault = storing(mailbox.credentials(), &[("smtp.security", "starttls")]);
    assert_eq!(failure(Email::default(), &mail(), &vault, true).await, "unspent smtp-tls-failed");
    assert_eq!(failure(Email::default(), &mail(), &vault, false).await, "failed smtp-tls-failed");
    assert!(mailbox.messages().is_empty());
}

#[tokio::test]
async fn a_wrong_password_costs_no_grant() {
    let vault = storing(relay(&Pki::new("127.0.0.1"), "starttls").0, &[("smtp.password", "wrong horse")]);
    assert_eq!(failure(Email::default(), &mail(), &vault, true).await, "unspent smtp-535");
}

#[tokio::test]
async fn the_environment_cannot_add_a_trusted_root() {
    let file = tempfile::NamedTempFile::new().unwrap();
    if is_alone(&[("SSL_CERT_FILE", file.path().to_str().unwrap())]) {
        let pki = Pki::new("127.0.0.1");
        fs::write(std::env::var("SSL_CERT_FILE").unwrap(), &pki.ca_pem).unwrap();
        let vault = storing(relay(&pki, "implicit").0, &[("smtp.ca_pem", "")]);
        assert_eq!(ending(&send(&vault).await), ("unspent", "smtp-tls-failed"));
    }
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
#[ignore = "needs Mailpit"]
async fn mailpit_reads_the_mail_as_it_was_approved() {
    for (security, flag) in [("starttls", "--smtp-require-starttls"), ("implicit", "--smtp-require-tls")] {
        let (pki, folder) = (Pki::new("127.0.0.1"), tempfile::tempdir().unwrap());
        let files = [("cert", pki.certificate.pem()), ("key", pki.key.serialize_pem()), ("auth", "me:horse123".into())];
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let [smtp, web] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|l| l.local_addr().unwrap());
        let mut mailpit = Command::new("mailpit");
        mailpit.args(["--disable-version-check", "--smtp-disable-rdns", "--database", "db", flag]);
        mailpit.args(["--smtp-tls-cert", "cert", "--smtp-tls-key", "key", "--smtp-auth-file", "auth"]);
        mailpit.args(["--smtp", &smtp.to_string(), "--listen", &web.to_string()]).current_dir(&folder);
        let _running = Running(mailpit.stdout(Stdio::null()).spawn().unwrap());
        let is_up = |_| {
            thread::sleep(Duration::from_millis(50));
            TcpStream::connect(smtp).and(TcpStream::connect(web)).is_ok()
        };
        assert!((0..600).any(is_up));

        let payload = with(mail(), json!({"attachments": [{"filename": "reçu.txt", "text": "12 €"}]}));
        let vault = storing(pki.vault(smtp.port(), security), &[("smtp.password", "horse123")]);
        Granted::new(Email::default(), &payload).execute(&vault).await.unwrap();

        let latest = || {
            let mut api = TcpStream::connect(web).unwrap();
            write!(api, "GET /api/v1/message/latest HTTP/1.0\r\nHost: {web}\r\n\r\n").unwrap();
            let answer = io::read_to_string(api).unwrap();
            serde_json::from_str::<Value>(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
        };
        let read = latest();
        assert_eq!((&read["Subject"], &read["Text"]), (&payload["subject"], &json!("Hello,\r\n.\r\nZoë\r\n")));
        let file = &read["Attachments"][0];
        assert_eq!((&file["FileName"], &file["Size"]), (&json!("reçu.txt"), &json!(6)));

        // Mailpit takes no quoted mailbox.
        let payload = with(rich_mail(), json!({"to": rich_mail()["to"][0], "cc": "zoë@example.org"}));
        let done = Granted::new(Email::default(), &payload).execute(&vault).await.unwrap();
        let read = latest();
        let each = |list: &str, name| {
            Value::from_iter(read[list].as_array().unwrap().iter().map(|it| it[name as &str].clone()))
        };
        assert_eq!((&read["ID"], &read["HTML"]), (&done.detail["relay_id"], &payload["html"]));
        assert_eq!(each("To", "Name"), json!(["Doe, Jane", "山田"]));
        assert_eq!((each("Cc", "Address"), each("Inline", "ContentID")), (json!(["zoë@example.org"]), json!(["logo"])));
        assert_eq!(each("Attachments", "FileName"), json!(["a.ics", "a.eml", payload["attachments"][3]["filename"]]));
    }
}

/// The checks that the case in `conformance` waives, since its mailbox takes no login.
macro_rules! checks_with_a_login {
    ($($check:ident)*) => {$(
        #[test]
        fn $check() {
            approval_conformance::Run::new(true).test(module_path!(), stringify!($check), async || {
                let (vault, heard) = relay(&Pki::new("127.0.0.1"), "starttls");
                let sent = move || Ok(heard.lock().unwrap().iter().filter(|&verb| verb == "tls DATA").cloned().collect());
                Ok(approval_conformance::Case::new(Email::default(), mail()).credentials(vault).far_side(sent))
            });
        }
    )*};
}

checks_with_a_login!(credential_scope no_secret_returned no_secret_printed);
