//! Requests and connections: what stays on this machine, and what does not.

use super::{Vouched, scan::Scan, table::Role};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{listed, shown},
    place::Access,
    saved,
    shell::State,
};

/// Of the gate, and of services through which this machine controls others: Docker, Kubernetes, Vault, Consul, etcd.
const CONTROLLING_PORTS: &str = "4680 4681 2375 2376 6443 8200 8500 2379";
/// The files from which the usual tools for migrations take their database.
const DATABASE_SETTINGS: &str =
    ".env .env.local .env.development .env.development.local alembic.ini prisma/.env prisma/schema.prisma";
const DATABASE_VARIABLES: &str =
    "DATABASE_URL DB_URL DB_URI SQLALCHEMY_DATABASE_URI DIRECT_URL PGHOST DB_HOST MYSQL_HOST POSTGRES_HOST";
const DATABASE_SCHEMES: &str = "postgres* mysql* mariadb* mongodb* mssql* sqlserver cockroach* libsql prisma*";

impl Classifier<'_> {
    /// A body, or a method that changes something. `@FILE` in a body is read.
    pub(super) fn sends(&mut self, body: &str, scan: &Scan, state: &State, vouched: Vouched) {
        let form_file = body
            .split_once('=')
            .and_then(|(name, value)| value.strip_prefix(['@', '<']).filter(|_| !name.contains('"')));
        if let Some(file) = body.strip_prefix('@').or(form_file) {
            self.touch(Access::Read, file.split(';').next().unwrap_or(file), state);
        }
        let is_ruled = |at| vouched.may_write && vouched.has(at);
        match scan
            .operands
            .iter()
            .find(|item| !(is_ruled(item.at) || (item.role == Role::Url && is_loopback(&item.value))))
        {
            Some(item) => self.note(class::NETWORK, format_args!("it sends to {}", shown(&item.value))),
            None if vouched.is_nothing() && super::code::destroys_data(body) => {
                self.note(class::DATA_DELETE, format_args!("it sends {}", shown(body)));
            }
            None if vouched.is_nothing() => self.note(class::RUN, "it sends to this machine"),
            None => {}
        }
    }

    pub(crate) fn mention_url(&mut self, value: &str) {
        if value.contains("://") && !is_loopback(value) {
            self.note(class::NETWORK, format_args!("it is pointed at {}", shown(value)));
        }
    }

    /// The reason names no value, which may hold a password.
    pub(super) fn migrates(&mut self, state: &State) {
        if self.so_far.is_live {
            self.note(class::DATA_ACCESS, "a variable points it at a live database");
        }
        let variables = DATABASE_VARIABLES
            .split(' ')
            .filter_map(|name| Some((name.to_owned(), format!("{name}={}", (self.variable)(name)?))));
        let files = state
            .folders
            .iter()
            .chain([&self.root])
            .flat_map(|folder| DATABASE_SETTINGS.split(' ').map(move |name| (name, format!("{folder}/{name}"))));
        let files = files.filter_map(|(name, path)| {
            Some((name.to_owned(), self.text_of(&path).or_else(|| saved::text(path.as_ref()))?))
        });
        let found = variables.chain(files).find(|(_, text)| text.lines().any(names_remote_database));
        if let Some((source, _)) = found {
            self.note(
                class::DATA_ACCESS,
                format_args!("{} names a database that is not on this machine", shown(&source)),
            );
        }
    }
}

fn names_remote_database(line: &str) -> bool {
    let Some((name, value)) = line.trim().split_once('=').filter(|_| !line.trim().starts_with(['#', '/', ';'])) else {
        return false;
    };
    let (name, value) = (name.trim().trim_start_matches("export "), value.trim().trim_matches(['"', '\'']));
    let is_database = match value.split_once("://") {
        Some((scheme, _)) => listed(DATABASE_SCHEMES, scheme),
        None => name.ends_with("HOST") && listed(DATABASE_VARIABLES, name),
    };
    // A name without a dot is a container's, and a path is a socket's.
    let host = host_and_port(value).0;
    is_database && !is_loopback(value) && (host.contains(['.', ':', '$', '%']) || names::is_grave(host))
}

/// Whether a request goes to a program under development, as far as its address tells.
pub fn is_for_development(url: &str) -> bool {
    let controls_others = listed(CONTROLLING_PORTS, host_and_port(url).1) || url.contains("/api/v1/namespaces");
    is_loopback(url) && !controls_others && !names::is_grave(url)
}

pub fn is_loopback(url: &str) -> bool {
    let (host, port) = host_and_port(url);
    let is_port = port.is_empty() || port.parse::<u16>().is_ok();
    listed("sqlite:* sqlite+*:///*", url) || (is_port && ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"].contains(&host))
}

fn host_and_port(url: &str) -> (&str, &str) {
    let rest = url.split_once("://").map_or(url, |(scheme, rest)| if scheme.ends_with("file") { "" } else { rest });
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let address = authority.rsplit_once('@').filter(|_| !url.starts_with("http")).map_or(authority, |(_, host)| host);
    address.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((address, ""))
}
