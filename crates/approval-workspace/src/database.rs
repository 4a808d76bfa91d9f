//! The PostgreSQL database that holds a workspace's records and payloads in place of its files.

use std::{fs, io::ErrorKind, path::Path};

use approval_core::{
    Code, Digest, Refusal,
    log::{Head, Ledger, Record, Store, StoreError},
};
use approval_postgres::PostgresStore;

use crate::{Host, Workspace, io_refusal};

pub const STORE_VARIABLE: &str = "APPROVAL_STORE";
const PAGE: usize = 512;

/// A new connection to the database that the environment names, if it names one.
pub(crate) fn connect(host: &Host) -> Result<Option<PostgresStore>, Refusal> {
    let connected = (host.variable)(STORE_VARIABLE).map(|url| PostgresStore::connect(url.expose())).transpose();
    connected.map_err(|error| Refusal::new(Code::StoreUnreachable, format!("{STORE_VARIABLE}: {error}")))
}

impl Workspace {
    /// The database that the environment names, if it has no records. After an import the files fall behind their
    /// witness, so this is asked first, or a second import would advise accepting them.
    pub fn empty_database(&self) -> Result<PostgresStore, Refusal> {
        let unnamed = || Refusal::new(Code::Usage, format!("set {STORE_VARIABLE} to the database's postgres:// URL"));
        let database = connect(&self.host)?.ok_or_else(unnamed)?;
        let mut head = None;
        database.read(&mut |ledger| head = ledger.head())?;
        let Some(Head { seq, .. }) = head else { return Ok(database) };
        let message = format!("{database} holds {seq} records already; a log is imported only into an empty database");
        Err(Refusal::new(Code::Usage, message))
    }

    /// Copies the log and payloads in this workspace's files into `database`. Writers of the files wait.
    pub fn import(&self, database: &PostgresStore) -> Result<Option<Head>, Refusal> {
        let mut imported: Result<_, Refusal> = Ok(None);
        self.files().read(&mut |ledger| {
            imported = payload_names(&self.paths.data.join("payloads")).and_then(|names| {
                let payloads = names.iter().filter_map(|hash| ledger.payload(hash).transpose());
                Ok(database.import(records(ledger), payloads)?)
            });
        })?;
        let head = imported?;
        // A first read notes that this database is the workspace's, so that a replica is not taken for a copy.
        Self::open(self.paths.clone(), self.host.clone())?.gate.store().read(&mut |_| {})?;
        Ok(head)
    }

    /// The hashes of the payloads that are stored now.
    pub(crate) fn payload_hashes(&self) -> Result<Vec<Digest>, Refusal> {
        match &self.database {
            Some(database) => Ok(database.payload_hashes()?),
            None => payload_names(&self.paths.data.join("payloads")),
        }
    }
}

fn records(ledger: &dyn Ledger) -> impl Iterator<Item = Result<Record, StoreError>> {
    let afters = (0..ledger.head().map_or(0, |head| head.seq)).step_by(PAGE);
    afters.flat_map(|after| match ledger.range(after, PAGE) {
        Ok(page) => page.into_iter().map(Ok).collect::<Vec<_>>(),
        Err(error) => vec![Err(error)],
    })
}

fn payload_names(folder: &Path) -> Result<Vec<Digest>, Refusal> {
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(io_refusal("read", folder))?,
    };
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()).collect())
}
