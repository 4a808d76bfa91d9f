//! The open actions, as a ring of linked values, so that opening or closing one costs the same however many there are.
//!
//! A link is the key of the one before it, the key of the one after it, and the action's name.

use super::{Key, OPEN_RING, Stale, Table, field};
use crate::ActionKey;

const BEFORE: usize = 0;
const AFTER: usize = 1;

pub(super) fn insert(table: &mut Table, link: Key, name: &ActionKey) -> Result<(), Stale> {
    if !table.get(link)?.is_empty() {
        return Ok(());
    }
    if table.get(OPEN_RING)?.is_empty() {
        table.set(OPEN_RING, [OPEN_RING.to_le_bytes(); 2].concat());
    }
    let (last, _) = neighbours(&mut table.get(OPEN_RING)?)?;
    table.set(link, [&last.to_le_bytes(), &OPEN_RING.to_le_bytes(), name.as_str().as_bytes()].concat());
    point(table, last, AFTER, link)?;
    point(table, OPEN_RING, BEFORE, link)
}

pub(super) fn remove(table: &mut Table, link: Key) -> Result<(), Stale> {
    let removed = table.remove(link)?;
    if removed.is_empty() {
        return Ok(());
    }
    let (before, after) = neighbours(&mut removed.as_slice())?;
    point(table, before, AFTER, after)?;
    point(table, after, BEFORE, before)
}

pub(super) fn list(table: &mut Table) -> Result<Vec<ActionKey>, Stale> {
    let mut names = Vec::new();
    let mut link = match table.get(OPEN_RING)? {
        [] => OPEN_RING,
        mut ring => neighbours(&mut ring)?.1,
    };
    while link != OPEN_RING {
        let mut value = table.get(link)?;
        link = neighbours(&mut value)?.1;
        names.push(ActionKey(str::from_utf8(value).map_err(|_| Stale)?.into()));
    }
    Ok(names)
}

fn neighbours(link: &mut &[u8]) -> Result<(Key, Key), Stale> {
    Ok((Key::from_le_bytes(field(link)?), Key::from_le_bytes(field(link)?)))
}

fn point(table: &mut Table, link: Key, side: usize, to: Key) -> Result<(), Stale> {
    *table.edit(link)?.as_chunks_mut().0.get_mut(side).ok_or(Stale)? = to.to_le_bytes();
    Ok(())
}
