//! Keys of the convention that this product does not act on. One that only tunes another runtime loads and is listed;
//! one that restricts fails the load, because its author would rely on it.

use std::fmt::Display;

use approval_log::format_duration;

use super::settings::{Scale, Settings};
use crate::document::{Fault, Field, Result, Table};

#[derive(Debug, Clone, Default)]
pub(super) struct Unsupported {
    keys: Vec<String>,
    values: Vec<String>,
}

impl Unsupported {
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    pub fn add(&mut self, key: String, value: impl Display) {
        self.keys.push(key);
        self.values.push(value.to_string());
    }

    /// Checks the value of `key`, if there is one, and lists the key.
    pub fn note<'a, T: Display>(
        &mut self,
        table: &Table<'a>,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Result<T>,
    ) -> Result<()> {
        if let Some(field) = table.get(key) {
            self.add(field.path().into(), read(field)?);
        }
        Ok(())
    }

    pub fn daemon(&mut self, top: &Table) -> Result<()> {
        let daemon = top.section("daemon", &["read_proof", "full_reproof_every", "full_reproof_after"])?;
        self.note(&daemon, "read_proof", |field| field.one_of(&["full", "incremental"]))?;
        self.note(&daemon, "full_reproof_every", Field::count)?;
        self.note(&daemon, "full_reproof_after", |field| field.duration().map(format_duration))
    }

    pub fn prompt(&mut self, channel: &Table) -> Result<()> {
        channel.section("prompt", &["rows", "always", "hide", "style", "say"])?;
        self.note(channel, "prompt", |field| Ok(field.canonical()))
    }

    pub fn describe(&self, settings: &mut Settings) {
        for (key, value) in self.keys.iter().zip(&self.values) {
            settings.add(key, Some(value), Scale::Neutral);
        }
    }
}

/// Fails if the mapping has one of the restricting `keys`.
pub(super) fn refuse(mapping: &Field, keys: &[&str]) -> Result<()> {
    keys.iter().find_map(|key| mapping.peek(key)).map_or(Ok(()), |field| Err(restriction(&field)))
}

/// Reads a key of two values, of which only the one that restricts nothing may load.
pub(super) fn only_lenient(field: Field, lenient: &'static str, strict: &'static str) -> Result<&'static str> {
    if field.as_text() == Some(strict) {
        return Err(restriction(&field));
    }
    field.one_of(&[lenient])
}

fn restriction(field: &Field) -> Fault {
    field.fault("this restriction, from a later release of the convention, is not supported here; remove it")
}
