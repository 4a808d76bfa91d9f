//! A Caddy on loopback that runs the manual's Caddyfile, with a certificate from an authority of its own.

use std::{
    fs,
    net::TcpListener,
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::support::{Background, eventually};

const MANUAL: &str = include_str!("../../../../docs/inbox.md");
const LOCAL_ONLY: &str = "local_certs\nskip_install_trust\nauto_https disable_redirects\ndefault_bind 127.0.0.1";

pub struct Caddy {
    pub url: String,
    /// Where it expects the inbox.
    pub inbox_port: String,
    _process: Background,
    _folder: TempDir,
}

impl Caddy {
    pub fn start() -> Self {
        let [port, inbox_port] =
            [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|free| free.local_addr().unwrap().port());
        let (folder, url) = (TempDir::new().unwrap(), format!("https://127.0.0.1:{port}"));
        let mut caddyfile = MANUAL.split_once("```caddyfile\n").unwrap().1.split_once("```").unwrap().0.to_owned();
        for (written, local) in [
            (":4680", format!(":{inbox_port}")),
            ("inbox.example.org", url.clone()),
            ("admin off", format!("admin off\n{LOCAL_ONLY}")),
        ] {
            assert!(caddyfile.contains(written), "the manual's Caddyfile lacks {written}");
            caddyfile = caddyfile.replace(written, &local);
        }
        fs::write(folder.path().join("Caddyfile"), caddyfile).unwrap();
        let (log, mut command) = (folder.path().join("log"), Command::new("caddy"));
        command.arg("run").current_dir(&folder).stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder.path());
        let mut process = Background(command.spawn().expect("caddy is not on the PATH"));
        // It listens before it has a certificate.
        eventually("Caddy", || {
            let (ended, logged) = (process.0.try_wait().unwrap(), fs::read_to_string(&log).unwrap());
            assert_eq!(ended, None, "{logged}");
            logged.contains("certificate obtained successfully").then_some(())
        });
        Self { url, inbox_port: inbox_port.to_string(), _process: process, _folder: folder }
    }
}
