//! The SQLite file: numbered blobs, written with no journal, sync or lock of its own.
//!
//! The log's lock keeps processes apart, and the tree's checksums find what a crash leaves half written.

use std::{fs::File, io, path::Path};

use rusqlite::{Connection, OpenFlags};

pub(crate) struct Rows(Connection);

impl Rows {
    pub fn open(path: &Path) -> io::Result<Self> {
        // An absolute path cannot be mistaken for a URI or for `:memory:`.
        let path = std::path::absolute(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let rows = Self(Connection::open_with_flags_and_vfs(path, flags, "unix-none").map_err(io::Error::other)?);
        // Exclusive mode spares each statement a look at the file's header.
        rows.run("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        Ok(rows)
    }

    pub fn create(path: &Path) -> io::Result<Self> {
        File::create_new(path)?;
        let rows = Self::open(path)?;
        rows.run("CREATE TABLE nodes (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL)")?;
        Ok(rows)
    }

    pub fn get(&self, id: u32) -> io::Result<Vec<u8>> {
        let select = self.0.prepare_cached("SELECT bytes FROM nodes WHERE id = ?");
        select.and_then(|mut select| select.query_row([id], |row| row.get(0))).map_err(io::Error::other)
    }

    pub fn put(&self, id: u32, bytes: &[u8]) -> io::Result<()> {
        let insert = self.0.prepare_cached("INSERT OR REPLACE INTO nodes VALUES (?, ?)");
        insert.and_then(|mut insert| insert.execute((id, bytes))).map(drop).map_err(io::Error::other)
    }

    pub fn run(&self, sql: &str) -> io::Result<()> {
        self.0.execute_batch(sql).map_err(io::Error::other)
    }
}
