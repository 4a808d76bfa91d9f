//! What an operator does to a database: fill it, copy it out, verify it, rebuild its lookups, accept a restore.

use std::{
    io::{self, BufRead, Cursor, Read},
    time::{Duration, Instant},
};

use approval_log::{Commit, Digest, Head, Record, Status, StoreError, Verdict, VerifyOptions};

use crate::{
    PostgresStore,
    commit_result::{self, CommitResult},
    failure::{Failure, missing},
    lines::{self, PAGE},
    link::Link,
    log_end::{Access, LogEnd},
    session::Session,
    tables,
};

const CHUNK_BYTES: usize = 1 << 20;
const BULK_LIMIT: Duration = Duration::from_secs(600);

impl PostgresStore {
    /// Copies a whole log and its payloads into a database that has no records, all or nothing, and returns its head.
    ///
    /// Lines are kept byte for byte. About a megabyte is held in memory at a time. The iterators must not call this
    /// store.
    pub fn import(
        &self,
        records: impl IntoIterator<Item = Result<Record, StoreError>>,
        payloads: impl IntoIterator<Item = Result<Vec<u8>, StoreError>>,
    ) -> Result<Option<Head>, StoreError> {
        let payloads =
            payloads.into_iter().map(|payload| commit_of(|commit| payload.map(|it| commit.payloads.push(it))));
        let records = records.into_iter().map(|record| commit_of(|commit| record.map(|it| commit.records.push(it))));
        let batch = commit_result::batch_id()?;
        let filled = self.fill(batch, &mut payloads.chain(records));
        let (mut link, head) = filled.map_err(|failure| self.settings.explain(failure))?;
        let committed = link.commit();
        let result = CommitResult::find_out(&mut self.flushed().session, committed, batch, head.map(|head| head.seq));
        result.explained(&self.settings).map(|()| head)
    }

    fn fill(
        &self,
        batch: i64,
        commits: &mut dyn Iterator<Item = Result<Commit, StoreError>>,
    ) -> Result<(Link, Option<Head>), Failure> {
        let (mut link, records) = self.lock_for_bulk()?;
        if records > 0 {
            let why = format!("it already holds {records} records, and a log is imported only into an empty database");
            return Err(StoreError::Unwritable(format!("the database at {}: {why}", self.settings.target.place)).into());
        }
        let mut head = None;
        for commit in commits {
            let commit = commit?;
            commit.check(head)?;
            head = commit.records.last().map(Record::head).or(head);
            link.pending.add(batch, commit);
            if link.pending.bytes >= CHUNK_BYTES {
                link.flush()?;
            }
        }
        Ok((link, head))
    }

    /// The log as a file would hold it, up to its present head, read a page at a time.
    ///
    /// Nothing is checked, so a damaged log can be copied out too. [`approval_log::verify`] checks the copy.
    pub fn export(&self) -> Result<impl Read + '_, StoreError> {
        self.lines()
    }

    #[doc(hidden)]
    pub fn payload_hashes(&self) -> Result<Vec<Digest>, StoreError> {
        let mut hashes = Vec::new();
        loop {
            let page = self.ask(|session| tables::payload_hashes(&mut session.link, hashes.last().copied()))?;
            if page.last() <= hashes.last() {
                return Ok(hashes);
            }
            hashes.extend(page);
        }
    }

    fn lines(&self) -> Result<Export<'_>, StoreError> {
        let log_end = self.ask(|session| LogEnd::read(&mut session.link, Access::Records, 0, 0))?;
        Ok(Export { store: self, after: 0, last: log_end.last.map_or(0, |line| line.seq), page: Cursor::default() })
    }

    /// Verifies every line, and that the log holds the records that the witness and this store saw.
    ///
    /// Writers need not wait for it. The lookup tables are not compared with the records.
    pub fn verify(&self, mut options: VerifyOptions<'_>) -> Result<Verdict, StoreError> {
        let known = self.ask(|session| {
            let noted = match session.noted() {
                // The verdict will say what is wrong with the first record.
                Err(Failure::Store(StoreError::Corrupt { .. })) => None,
                noted => noted?,
            };
            Ok([noted, session.seen.as_ref().map(Record::head)])
        })?;
        for head in known.into_iter().flatten() {
            options = options.known_head(head);
        }
        self.verify_lines(options)
    }

    fn verify_lines(&self, options: VerifyOptions<'_>) -> Result<Verdict, StoreError> {
        let lines = self.lines()?;
        let last = lines.last;
        let verdict = approval_log::verify(lines, options)
            .map_err(|error| error.downcast().unwrap_or_else(|error| StoreError::Unreachable(error.to_string())))?;
        if verdict.status == Status::Clean && verdict.records != last {
            return Err(self.settings.explain(lines::misnumbered(last)));
        }
        Ok(verdict)
    }

    /// Verifies the chain and builds the lookup tables anew from it. Writers wait meanwhile.
    pub fn reindex(&self) -> Result<Option<Head>, StoreError> {
        self.ask(|session| session.begin(Access::Records))?;
        self.refile().map_err(|failure| self.settings.explain(failure))
    }

    fn refile(&self) -> Result<Option<Head>, Failure> {
        let (mut link, records) = self.lock_for_bulk()?;
        // TRUNCATE would show empty tables to a reader whose snapshot is older.
        for table in ["topics", "open_actions", "grants", "charges", "charge_sums"] {
            link.run(&format!("DELETE FROM approval.{table}"))?;
        }
        let head = walk(&mut link, records, |link, record| link.pending.file(record))?;
        link.commit().map(|()| head)
    }

    /// Takes the log as it stands, after a restore, where the witness disagrees or is damaged. Returns whether it did.
    ///
    /// A corrupt log is refused. The caller checks that a human is asking.
    pub fn accept_head(&self) -> Result<bool, StoreError> {
        self.ask(|session| {
            match session.begin(Access::Records) {
                Err(Failure::Store(StoreError::RolledBack { .. } | StoreError::WitnessDamaged(_))) => {}
                healthy => return healthy.map(|_| false),
            }
            let last = LogEnd::read(&mut session.link, Access::Records, 0, 0)?.last.map_or(0, |line| line.seq);
            let mut first = None;
            let head = walk(&mut session.link, last, |_, record| first = first.or(Some(record.head())))?;
            (session.first, session.role, session.seen) = (first, None, None);
            session.find_role()?;
            session.forget_verified();
            session.witness().zip(head).map_or(Ok(()), |(witness, head)| witness.replace(head))?;
            Ok(true)
        })
    }

    /// A connection of its own that holds the lock, and the number of the last record.
    fn lock_for_bulk(&self) -> Result<(Link, u64), Failure> {
        let mut link = Link::open(&self.settings)?;
        let last = LogEnd::read(&mut link, Access::Write, 0, 0)?.last;
        link.extend_limits(BULK_LIMIT)?;
        Ok((link, last.map_or(0, |line| line.seq)))
    }

    pub(crate) fn ask<T>(&self, question: impl FnMut(&mut Session) -> Result<T, Failure>) -> Result<T, StoreError> {
        let arrived = Instant::now();
        self.flushed().session.retry(arrived, question).map_err(|failure| self.settings.explain(failure))
    }
}

fn commit_of(fill: impl FnOnce(&mut Commit) -> Result<(), StoreError>) -> Result<Commit, StoreError> {
    let mut commit = Commit::default();
    fill(&mut commit).map(|()| commit)
}

/// Shows `visit` each record of the chain up to the number `last`.
fn walk(link: &mut Link, last: u64, mut visit: impl FnMut(&mut Link, &Record)) -> Result<Option<Head>, Failure> {
    let (mut head, mut after) = (None, 0);
    while after < last {
        let page = lines::page(link, after, last, PAGE)?;
        after = page.last().ok_or_else(|| missing(after + 1))?.seq;
        for line in page {
            let record = line.record()?;
            lines::follows(head.replace(record.head()), &record)?;
            visit(link, &record);
        }
    }
    Ok(head)
}

struct Export<'a> {
    store: &'a PostgresStore,
    after: u64,
    last: u64,
    page: Cursor<String>,
}

impl Read for Export<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.page.fill_buf()?.is_empty() && self.after < self.last {
            let page = self.store.ask(|session| {
                let page = lines::page(&mut session.link, self.after, self.last, PAGE)?;
                self.after = page.last().ok_or_else(|| missing(self.after + 1))?.seq;
                Ok(page)
            });
            self.page =
                Cursor::new(page.map_err(io::Error::other)?.iter().flat_map(|line| [&line.text, "\n"]).collect());
        }
        self.page.read(buffer)
    }
}
