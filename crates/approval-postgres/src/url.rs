//! Reading a connection URL. No message here quotes it, since any part of a mistyped one may be the password.

use std::{collections::BTreeMap, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const DRIVER_PARAMETERS: [&str; 18] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

/// Each asks for what holds anyway: with any value, or with those listed.
const SATISFIED_PARAMETERS: [(&str, &[&str]); 10] = [
    // These tell other clients that there is a pooler, and size their own pools.
    ("pgbouncer", &[]),
    ("connection_limit", &[]),
    ("pool_timeout", &[]),
    ("statement_cache_size", &[]),
    // These only label the URL's origin.
    ("supa", &[]),
    ("workaround", &[]),
    ("uselibpqcompat", &["true"]),
    ("gssencmode", &["disable", "prefer"]),
    ("sslsni", &["1"]),
    ("client_encoding", &["UTF8", "UTF-8", "utf8", "utf-8"]),
];

/// A database and how to reach it. It holds the password, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Hosts, ports and the database's name, for messages.
    pub place: String,
}

impl Target {
    pub fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
        let rest = rest.ok_or("it must start with postgres:// or postgresql://")?;
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        if query.contains('@') || address.matches('@').count() > 1 {
            return Err("write an @ that does not end the password as %40, and a ? in the password as %3F".into());
        }
        let mut parameters = parameters(query)?;
        let after_user = address.rsplit('@').next().unwrap_or_default();
        let names_host = !after_user.is_empty() && !after_user.starts_with('/');
        if names_host && (parameters.contains_key("host") || parameters.contains_key("port")) {
            return Err("give the host and port either before the database's name or as parameters, not both".into());
        }
        let [mode, roots, certificate, key] = TLS_PARAMETERS.map(|name| parameters.remove(name).map(decode));
        let (ssl_mode, tls) =
            tls::configure(mode.as_deref(), roots.as_deref(), certificate.as_deref(), key.as_deref())?;
        let query: String = parameters.iter().map(|(name, value)| format!("{name}={value}&")).collect();
        let mut config: Config = format!("postgres://{address}?{query}").parse().map_err(|error| {
            std::error::Error::source(&error).map_or_else(|| "it cannot be read".into(), ToString::to_string)
        })?;
        config.ssl_mode(ssl_mode);
        fill_in(&mut config, &parameters)?;
        Ok(Self { place: place(&config), config, tls })
    }

    /// The driver's own limit covers only the TCP handshake. This one is for TLS and logging in as well.
    pub fn connect_limit(&self) -> Duration {
        let each = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        each.min(Duration::from_secs(3600)) * hosts(&self.config).len() as u32
    }
}

fn parameters(query: &str) -> Result<BTreeMap<&str, &str>, String> {
    let mut parameters = BTreeMap::new();
    for (at, parameter) in query.split('&').filter(|parameter| !parameter.is_empty()).enumerate() {
        let (name, value) = parameter.split_once('=').ok_or_else(|| format!("parameter {} has no value", at + 1))?;
        let (name, value) = match (name, value) {
            ("keepalives_count", count) => ("keepalives_retries", count),
            ("ssl", "true") => ("sslmode", "require"),
            other => other,
        };
        if let Some((_, values)) = SATISFIED_PARAMETERS.iter().find(|(known, _)| *known == name) {
            if values.is_empty() || values.contains(&value) {
                continue;
            }
            return Err(format!("`{name}` can only be {}", values.join(" or ")));
        }
        if !TLS_PARAMETERS.contains(&name) && !DRIVER_PARAMETERS.contains(&name) {
            // What follows a password may be the rest of it.
            let name = if parameters.contains_key("password") { (at + 1).to_string() } else { format!("{name:?}") };
            let known = [TLS_PARAMETERS.join(", "), DRIVER_PARAMETERS.join(", ")].join(", ");
            return Err(format!("parameter {name} is not supported; the supported ones are {known}"));
        }
        if parameters.insert(name, value).is_some() {
            return Err(format!("`{name}` is given twice"));
        }
    }
    Ok(parameters)
}

fn decode(value: &str) -> String {
    percent_decode_str(value).decode_utf8_lossy().into_owned()
}

fn fill_in(config: &mut Config, given: &BTreeMap<&str, &str>) -> Result<(), String> {
    match hosts(config).len() {
        0 => return Err("it names no host; write postgres://USER:PASSWORD@HOST/DATABASE".into()),
        2.. if !given.contains_key("target_session_attrs") => {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        _ => {}
    }
    if config.get_connect_timeout().is_none() {
        if given.contains_key("connect_timeout") {
            return Err("`connect_timeout` must be at least 1, since no call may wait for ever".into());
        }
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("approval");
    }
    Ok(())
}

fn hosts(config: &Config) -> Vec<String> {
    if config.get_hosts().is_empty() {
        return config.get_hostaddrs().iter().map(ToString::to_string).collect();
    }
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    };
    config.get_hosts().iter().map(name).collect()
}

fn place(config: &Config) -> String {
    let ports = config.get_ports().iter().cycle().chain(std::iter::repeat(&5432));
    let hosts: Vec<_> = hosts(config).iter().zip(ports).map(|(host, port)| format!("{host}:{port}")).collect();
    let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
    format!("{}/{database}", hosts.join(",")).replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_its_place_without_the_password() {
        for (url, place) in [
            ("postgres://gate:hunter2@db.test/log\r\n", "db.test:5432/log"),
            ("postgresql://gate:hun%40ter2@a.test:1,b.test:2/log?sslmode=require", "a.test:1,b.test:2/log"),
            ("postgres:///log?host=/run/postgresql&password=hunter2", "/run/postgresql:5432/log"),
            ("postgres://gate:hun/ter2@db.test", "db.test:5432/gate"),
        ] {
            assert_eq!(Target::parse(url).map(|target| target.place).as_deref(), Ok(place));
        }
    }

    #[test]
    fn a_hosted_providers_parameters_are_honoured_or_hold_anyway() {
        let config = |query| Target::parse(&format!("postgres://gate:x@db.test/log?{query}")).unwrap().config;
        let neon = config("sslmode=require&channel_binding=require&options=endpoint%3Dep-calm-1");
        assert_eq!(neon.get_options(), Some("endpoint=ep-calm-1"));
        assert_eq!(config("keepalives_count=7").get_keepalives_retries(), Some(7));
        assert_eq!(config("ssl=true"), config("sslmode=require"));
        assert_eq!(config("pgbouncer=true&supa=base-pooler.x&gssencmode=disable&connection_limit=1"), config(""));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_without_quoting_the_password() {
        for (url, cause) in [
            ("host=db.test password=hunter2", "must start with"),
            ("postgres://gate:x@hunter2@db.test/log", "%40"),
            ("postgres://gate:x?hunter2@db.test/log", "%3F"),
            ("postgres://db.test/log?password=x@hunter2", "%40"),
            ("postgres://db.test/log?password=x&hunter2=y", "parameter 2 is not supported"),
            ("postgres://db.test/log?password=x&hunter2", "parameter 2 has no value"),
            ("postgres://gate:hunter2/log", "port"),
            ("postgres://gate:hunter2@/log", "no host"),
            ("postgres://db.test/log?sslcrl=x", "\"sslcrl\" is not supported"),
            ("postgres://db.test/log?gssencmode=require", "can only be disable or prefer"),
            ("postgres://db.test/log?schema=other", "not supported"),
            ("postgres://db.test/log?ssl=true&sslmode=disable", "twice"),
            ("postgres://db.test/log?host=other.test", "not both"),
            ("postgres://db.test/log?sslmode=require&sslmode=disable", "twice"),
            ("postgres://db.test/log?connect_timeout=0", "at least 1"),
            ("postgres://db.test/log?sslmode=allow", "sslmode"),
            ("postgres://db.test/log?sslmode=verify-full", "needs `sslrootcert`"),
            ("postgres://db.test/log?sslrootcert=ca.pem", "verify-full"),
            ("postgres://db.test/log?sslmode=verify-ca&sslrootcert=system", "verify-full"),
            ("postgres://db.test/log?sslmode=verify-ca&sslrootcert=absent.pem", "absent.pem"),
            ("postgres://db.test/log?sslmode=require&sslcert=me.pem", "together"),
        ] {
            let message = Target::parse(url).err().unwrap_or_default();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
