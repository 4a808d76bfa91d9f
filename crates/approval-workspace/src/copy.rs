//! A copy of a workspace, and making it a workspace of its own.

use approval_core::{
    Refusal,
    log::{
        Head,
        parts::{Home, Homes},
    },
};
use tempfile::TempDir;

use crate::{Host, Workspace, io_refusal, pin::PinFile, store_refusal};

impl Workspace {
    pub fn refuse_if_copy(&self) -> Result<(), Refusal> {
        match &self.database {
            Some(database) => database.refuse_if_copy(),
            None => self.files().refuse_if_copy(),
        }
        .map_err(store_refusal)
    }

    /// The same workspace with a passing witness of its own, in which a copy can be written before it is accepted.
    pub fn apart_from_original(&self) -> Result<(Self, TempDir), Refusal> {
        let state = TempDir::new_in(&self.host.state).map_err(io_refusal("write in", &self.host.state))?;
        if let Some(pin) = self.pin.read()? {
            PinFile::new(state.path(), &self.paths.root).write(pin)?;
        }
        let host = Host { state: state.path().into(), ..self.host.clone() };
        Ok((Self::open(self.paths.clone(), host)?, state))
    }

    /// Gives it a lasting witness of its own, from the record that voided what it inherited.
    pub fn accept_copy(&self, accepted: Head) -> Result<(), Refusal> {
        let database = self.database.as_ref().map(|database| database.identity()).transpose()?;
        self.add_home(&self.host, &Home { log: self.paths.log.clone(), database }, accepted)
    }

    pub(crate) fn add_home(&self, host: &Host, home: &Home, accepted: Head) -> Result<(), Refusal> {
        let first = self.gate.records(0, 1)?.first().map_or(accepted, |first| first.head());
        Ok(Homes::new(&host.state, first.hash).add(home, accepted)?)
    }
}
