//! The tables, and how a database is brought up to them. A released migration is never edited.

use crate::{failure::Failure, link::Link, log_end::Access};

const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];

/// Takes the one lock that writers queue for. Its number spells "approval".
pub(crate) const LOCK: &str = "SELECT pg_advisory_xact_lock(7021235455869215084)";

pub(crate) fn migrate(link: &mut Link) -> Result<(), Failure> {
    match version(link)? {
        current if current == MIGRATIONS.len() => Ok(()),
        0 => apply_migrations(link),
        old => apply_migrations(link).map_err(|failure| match failure {
            Failure::Refused(why) => Failure::Refused(format!(
                "its tables are of version {old} and could not be migrated ({why}); run `approval status` once as the \
                 role that owns them"
            )),
            other => other,
        }),
    }
}

fn apply_migrations(link: &mut Link) -> Result<(), Failure> {
    link.begin(Access::Write, LOCK)?;
    // Creating a schema takes a right that the owner of a ready-made one need not have, even with IF NOT EXISTS.
    if link.value("SELECT count(*) FROM pg_namespace WHERE nspname = 'approval'")? == "0" {
        link.run("CREATE SCHEMA approval")?;
    }
    for (done, migration) in MIGRATIONS.iter().enumerate().skip(version(link)?) {
        link.run(&format!("{migration}; UPDATE approval.version SET version = {}", done + 1))?;
    }
    link.commit()
}

fn version(link: &mut Link) -> Result<usize, Failure> {
    if link.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'approval' AND tablename = 'version'")? == "0" {
        return Ok(0);
    }
    known_version(&link.value("SELECT version FROM approval.version")?)
}

pub(crate) fn known_version(version: &str) -> Result<usize, Failure> {
    version.parse().ok().filter(|&version| version <= MIGRATIONS.len()).ok_or_else(|| {
        Failure::Refused(format!(
            "its tables are of version {version} and this release knows only version {}; install a newer `approval`",
            MIGRATIONS.len()
        ))
    })
}
