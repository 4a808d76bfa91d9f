//! Checking presence, within one process and from a second one.

use std::{
    env,
    ffi::OsStr,
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use super::{Subject, append, request};
use crate::Store;

/// A store may have no presence, and then finds nobody present.
pub fn a_store_is_present_until_it_is_dropped(subject: &Subject<'_>) {
    let (store, other) = ((subject.open)(), (subject.open)());
    append(&*store, &[request("a")]).unwrap();
    for text in ["", "0", "0000000000000000", "ffffffffffffffff", "'; --", "\0"] {
        assert!(!other.is_present(text).unwrap(), "{text:?}");
    }
    let Some(id) = store.presence().unwrap() else { return };
    append(&*other, &[request("b")]).unwrap();
    assert_eq!(store.presence().unwrap().as_ref(), Some(&id));
    assert!(store.is_present(&id).unwrap() && other.is_present(&id).unwrap());
    assert!(!other.is_present(&format!("0{id}")).unwrap());
    if !Arc::ptr_eq(&store, &other) {
        let others = other.presence().unwrap().unwrap();
        assert_ne!(others, id);
        drop(store);
        await_presence(&*other, &id, false);
        assert!(other.is_present(&others).unwrap());
    }
}

/// A database takes a moment to notice a connection that has come or gone.
pub fn await_presence(store: &dyn Store, id: &str, expected: bool) {
    for _ in 0..3000 {
        if store.is_present(id).unwrap() == expected {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("is_present({id}) never became {expected}");
}

/// Set in a [`Holder`] to the log's address. A test that finds it opens that log and calls [`stay_present`].
pub const HOLDER: &str = "APPROVAL_TEST_HOLDER";

pub fn stay_present(store: &dyn Store) {
    eprintln!("{}", store.presence().unwrap().unwrap());
    io::stdin().read_line(&mut String::new()).unwrap();
}

/// The current test, run again in a second process. Dropping this kills it with `SIGKILL`.
pub struct Holder {
    pub id: String,
    process: Child,
}

impl Holder {
    pub fn start(log: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
        command.env(HOLDER, log).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut holder = Self { id: String::new(), process: command.spawn().unwrap() };
        holder.id = BufReader::new(holder.process.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        holder
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
