//! One connection, driven by whichever thread is using it. After any failure it is closed for good, which ends its
//! transaction, so no statement can run outside the lock that it was meant for.
//!
//! A pooler may give each transaction another server connection. So every statement runs in a transaction that makes
//! its own settings, and none is prepared under a name.

use std::{future::poll_fn, mem, pin::pin, task::Poll, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join, try_join3},
};
use tokio_postgres::{
    Client, Error, Row, SimpleQueryMessage, SimpleQueryRow,
    types::{ToSql, Type},
};

use crate::{Settings, failure::Failure, io_thread::block_on, log_end::Access, rows::Rows, schema};

/// The plans in `approval.append` are kept, and one made while the tables are small must suit them when they are large.
/// A commit waits for the disk, and for synchronous standbys, whatever the database's default.
const FOR_WRITING: &str = "SET LOCAL plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') <> 'remote_apply';";
const CLOSE_LIMIT: Duration = Duration::from_millis(100);

pub(crate) struct Link {
    // Dropped before the socket, which then knows to close in good order.
    client: Client,
    socket: Socket,
    /// Writes that go out ahead of the next statement, in the same round trip.
    pub pending: Rows,
    /// How long the database may take to answer.
    limit: Duration,
    /// How long a transaction may stay silent.
    idle_limit: Duration,
    in_transaction: bool,
}

struct Socket(Option<BoxFuture<'static, Result<(), Error>>>);

impl Link {
    pub fn open(settings: &Settings) -> Result<Self, Failure> {
        let (target, limit) = (settings.target.clone(), settings.target.connect_limit());
        let connecting = settings.io_thread.handle.spawn(async move { target.config.connect(target.tls).await });
        let abort = connecting.abort_handle();
        let connected = block_on(limit, connecting).and_then(Result::ok);
        abort.abort();
        let (client, connection) = connected.ok_or_else(|| silence(limit))??;
        let mut link = Self {
            client,
            socket: Socket(Some(Box::pin(connection))),
            pending: Rows::default(),
            limit: settings.patience / 2,
            // A writer that vanishes loses the lock before those who wait for it give up.
            idle_limit: settings.patience / 3,
            in_transaction: false,
        };
        link.set_up()?;
        Ok(link)
    }

    fn set_up(&mut self) -> Result<(), Failure> {
        let found = self
            .value("SELECT CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE current_setting('server_encoding') END")?;
        match found.as_str() {
            "UTF8" | "SQL_ASCII" => {}
            "standby" => return Err(Failure::Lost("it is a standby, and only the primary has the whole log".into())),
            other => return Err(Failure::Refused(format!("its encoding is {other}; create one with ENCODING 'UTF8'"))),
        }
        schema::migrate(self)
    }

    /// Gives the transaction that is open more time.
    pub fn extend_limits(&mut self, limit: Duration) -> Result<(), Failure> {
        (self.limit, self.idle_limit) = (limit, limit);
        self.run(&self.limits()).map(drop)
    }

    fn limits(&self) -> String {
        let (statement, idle) = (self.limit.as_millis(), self.idle_limit.as_millis());
        format!("SET LOCAL statement_timeout = {statement}; SET LOCAL idle_in_transaction_session_timeout = {idle};")
    }

    fn opening(&self, access: Access) -> String {
        let (mode, more) = match access {
            Access::Records => ("READ COMMITTED READ ONLY", ""),
            Access::Snapshot => ("REPEATABLE READ READ ONLY", ""),
            // Each statement after the lock must see what the writer before it committed.
            Access::Write => ("READ COMMITTED", FOR_WRITING),
        };
        format!(
            "BEGIN ISOLATION LEVEL {mode}; SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off;
             SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; {} {more}",
            self.limits()
        )
    }

    pub fn is_open(&self) -> bool {
        self.socket.0.is_some()
    }

    pub fn close(&mut self) {
        self.socket.0 = None;
    }

    /// Begins a transaction with these statements.
    pub fn begin(&mut self, access: Access, sql: &str) -> Result<Vec<SimpleQueryRow>, Failure> {
        self.in_transaction = true;
        self.run(&format!("{} {sql}", self.opening(access)))
    }

    pub fn commit(&mut self) -> Result<(), Failure> {
        let committed = self.run("COMMIT").map(drop);
        self.in_transaction = false;
        committed
    }

    /// Abandons the transaction, if there is one, without waiting for the answer.
    pub fn end(&mut self) {
        self.pending = Rows::default();
        if mem::take(&mut self.in_transaction) {
            drop(self.client.batch_execute("ROLLBACK").now_or_never());
            if self.socket.0.as_mut().and_then(|socket| block_on(Duration::ZERO, socket)).is_some() {
                self.close();
            }
        }
    }

    /// Runs statements that hold no text from outside this crate.
    pub fn run(&mut self, sql: &str) -> Result<Vec<SimpleQueryRow>, Failure> {
        let messages = self.exchange(async |client| client.simple_query(sql).await)?;
        let row = |message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None };
        Ok(messages.into_iter().filter_map(row).collect())
    }

    /// The first column of the last row.
    pub fn value(&mut self, sql: &str) -> Result<String, Failure> {
        let rows = self.run(sql)?;
        rows.last().and_then(|row| row.try_get(0).ok()?).map(str::to_owned).ok_or_else(Failure::garbled)
    }

    pub fn query(
        &mut self,
        sql: &'static str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, Failure> {
        self.exchange(async |client| client.query_typed(sql, parameters).await)
    }

    /// Sends the pending writes and waits for them.
    pub fn flush(&mut self) -> Result<(), Failure> {
        self.exchange(async |_| Ok(()))
    }

    fn exchange<T>(&mut self, ask: impl AsyncFnOnce(&Client) -> Result<T, Error>) -> Result<T, Failure> {
        // The driver sends requests in the order in which they are first polled.
        if !self.in_transaction {
            let (opening, client) = (self.opening(Access::Records), &self.client);
            let all = try_join3(client.batch_execute(&opening), ask(client), client.batch_execute("END"));
            return self.socket.wait(self.limit, all).map(|((), answer, ())| answer);
        }
        if self.pending.is_empty() {
            return self.socket.wait(self.limit, ask(&self.client));
        }
        let rows = mem::take(&mut self.pending);
        let both = try_join(rows.send(&self.client), ask(&self.client));
        self.socket.wait(self.limit, both).map(|((), answer)| answer)
    }
}

impl Socket {
    fn wait<T>(&mut self, limit: Duration, answer: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        let closed = || Failure::Lost("the connection was closed".into());
        let mut socket = self.0.take().ok_or_else(closed)?;
        let mut answer = pin!(answer);
        let driven = poll_fn(|context| {
            if let Poll::Ready(answer) = answer.as_mut().poll(context) {
                return Poll::Ready(answer.map_err(Failure::from));
            }
            socket.as_mut().poll(context).map(|ended| Err(ended.err().map_or_else(closed, Failure::from)))
        });
        let answer = block_on(limit, driven).ok_or_else(|| silence(limit))??;
        self.0 = Some(socket);
        Ok(answer)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        drop(self.0.take().and_then(|socket| block_on(CLOSE_LIMIT, socket)));
    }
}

fn silence(limit: Duration) -> Failure {
    Failure::Lost(format!("no answer within {limit:?}"))
}
