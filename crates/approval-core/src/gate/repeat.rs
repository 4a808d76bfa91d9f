//! Making the same call once more on purpose. Each repeat has the key that the one before it offers, and so has a
//! human's retry, so any number of callers who follow their advice make one action.

use approval_log::Record;

use super::{Action, State, Txn};
use crate::{ActionKey, Actor, Refusal, refusal::refuse};

impl Txn<'_> {
    /// Passes a `key` that joins an action, or that the last of the calls that began with `first` offers.
    pub fn check_repeat(&self, actor: &Actor, first: &ActionKey, key: Option<&ActionKey>) -> Result<(), Refusal> {
        if key.map(|key| self.find_action(key)).transpose()?.flatten().is_some() {
            return Ok(());
        }
        let Some(mut last) = self.find_action(first)?.filter(|first| first.agent == *actor) else {
            refuse!(Usage, "no call with exactly this content was made, so there is none to repeat; make it as usual");
        };
        while let Some(next) = self.next_after(&last)? {
            last = next;
        }
        let offered = match last.state {
            State::Indeterminate => return Err(last.unknown_outcome()),
            state if state.is_live() => refuse!(Pending, "the last such call, {}, is {state}; wait for it", last.key),
            State::Registered | State::Expired | State::Withdrawn if last.requester == *actor => last.key.to_string(),
            _ => Action::key_to_repeat(&last.key, last.seq),
        };
        if key.is_none_or(|key| key.as_str() != offered) {
            let (last, state) = (last.key, last.state);
            refuse!(
                Usage,
                "nothing was done: the last such call, {last}, is {state}; if it is wanted once more, its repeat key is {offered}"
            );
        }
        Ok(())
    }

    /// The keys of the repeats that followed `action`, up to the first that has happened or still may.
    pub fn repeats_after(&self, action: &Action) -> Result<Vec<ActionKey>, Refusal> {
        let (mut keys, mut next) = (Vec::new(), self.next_after(action)?);
        while let Some(repeat) = next {
            let may_happen = repeat.state.is_live() || matches!(repeat.state, State::Executed | State::Indeterminate);
            next = if may_happen { None } else { self.next_after(&repeat)? };
            keys.push(repeat.key);
        }
        Ok(keys)
    }

    /// Its edit, retry or repeat.
    fn next_after(&self, action: &Action) -> Result<Option<Action>, Refusal> {
        let key = action.successor().cloned().or_else(|| Action::key_to_repeat(&action.key, action.seq).parse().ok());
        let next = key.map(|key| self.sound_action(&key)).transpose()?.flatten();
        // Each is declared after the one before, so records that were written by hand cannot make a ring.
        let declared_at = |action: &Action| action.records.first().map(Record::seq);
        Ok(next.filter(|next| next.agent == action.agent && declared_at(next) > declared_at(action)))
    }
}
