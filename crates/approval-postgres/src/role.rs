//! Which witness a database has. A copy has none, and cannot be written.

use approval_log::{
    Head, StoreError,
    parts::{Home, Homes, Role, SharedWitness},
};

use crate::{PostgresStore, failure::Failure, lines, link::Link, session::Session};

impl PostgresStore {
    #[doc(hidden)]
    pub fn refuse_if_copy(&self) -> Result<(), StoreError> {
        self.ask(|session| session.find_role().and_then(|()| session.refuse_if_copy()))
    }

    /// What tells this database from every other. A pooler and a physical standby give the same answer.
    #[doc(hidden)]
    pub fn identity(&self) -> Result<String, StoreError> {
        self.ask(|session| identity(&mut session.link))
    }
}

impl Session {
    /// A first record that does not verify names no witness, and is an error.
    pub fn find_role(&mut self) -> Result<(), Failure> {
        let Some(folder) = self.settings.witnesses.as_ref().filter(|_| self.role.is_none()) else { return Ok(()) };
        let link = &mut self.link;
        if self.first.is_none() {
            let first = lines::page(link, 0, u64::MAX, 1)?.first().map(lines::Line::record).transpose()?;
            first.as_ref().map(|first| lines::follows(None, first)).transpose()?;
            self.first = first.map(|first| first.head());
        }
        self.role = match (self.first, &self.settings.home) {
            (None, _) => None,
            (Some(first), None) => Some(Role::Holder(first.hash)),
            (Some(first), Some(log)) => {
                let home = self.home.insert(Home { log: log.clone(), database: Some(identity(link)?) });
                Some(Homes::new(folder, first.hash).role(home, |head| holds(link, head))?)
            }
        };
        Ok(())
    }

    /// Takes the witness of a log that has passed it. If that cannot be noted, the witness is only shared.
    pub fn claim(&mut self) {
        if let (Some(Role::Claimant(name)), Some(folder), Some(first), Some(home)) =
            (&self.role, &self.settings.witnesses, self.first, &self.home)
            && let Ok(role) = Homes::new(folder, first.hash).claim(home, *name)
        {
            self.role = Some(role);
        }
    }

    pub fn refuse_if_copy(&self) -> Result<(), Failure> {
        Ok(self.role.as_ref().map_or(Ok(()), Role::refuse_if_copy)?)
    }

    pub fn witness(&self) -> Option<SharedWitness> {
        let name = self.role.as_ref().map_or(self.first.map(|first| first.hash), Role::witness);
        Some(SharedWitness::new(self.settings.witnesses.as_ref()?, name?))
    }
}

fn holds(link: &mut Link, head: Head) -> Result<bool, Failure> {
    let line = lines::page(link, head.seq.saturating_sub(1), head.seq, 1)?.pop();
    Ok(line.map(|line| line.record()).transpose()?.is_some_and(|record| record.head() == head))
}

fn identity(link: &mut Link) -> Result<String, Failure> {
    let cluster = match link.value("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')")?.as_str() {
        "t" => "(SELECT system_identifier FROM pg_control_system())",
        _ => "current_database()",
    };
    link.value(&format!("SELECT concat({cluster}, '/', oid) FROM pg_database WHERE datname = current_database()"))
}
