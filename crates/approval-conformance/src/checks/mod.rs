//! The checks. Each is an async function from a [`Bench`] to a [`Finding`].

mod approver;
mod authority;
mod credentials;
mod declaration;
mod effect;
mod facts;
mod faults;
mod outcome;
mod read_only;
mod varied;

use std::{collections::BTreeMap, error::Error};

use approver::*;
use authority::*;
use credentials::*;
pub use declaration::check_manifest;
use declaration::manifest;
use effect::*;
use facts::*;
use faults::*;
use outcome::*;
use read_only::*;
use varied::*;

use crate::rig::Bench;

pub type Finding<T = ()> = Result<T, Stop>;

/// Why a check did not pass.
pub enum Stop {
    Failed(String),
    Skipped(String),
    /// Probably wrong, but a sound adapter may need it.
    Warned(String),
    /// A failure that every other check would repeat.
    Fatal(String),
}

pub fn check_waivers(waivers: &BTreeMap<String, String>) -> Result<(), String> {
    waivers.iter().try_for_each(|(name, reason)| match NAMES.contains(&name.as_str()) {
        false => Err(format!("it waives {name:?}, which is no check; the checks are {}", NAMES.join(", "))),
        true if reason.trim().is_empty() => Err(format!("it waives {name} with no reason; give one")),
        true => Ok(()),
    })
}

impl<E: Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(format!("the case could not be run: {error}"))
    }
}

macro_rules! fail {
    ($($reason:tt)+) => { return Err($crate::checks::Stop::Failed(format!($($reason)+))) };
}

macro_rules! skip {
    ($($reason:tt)+) => { return Err($crate::checks::Stop::Skipped(format!($($reason)+))) };
}

macro_rules! warning {
    ($($reason:tt)+) => { return Err($crate::checks::Stop::Warned(format!($($reason)+))) };
}

macro_rules! ensure {
    ($holds:expr, $($reason:tt)+) => {
        if !$holds {
            $crate::checks::fail!($($reason)+);
        }
    };
}

pub(crate) use {ensure, fail, skip, warning};

macro_rules! dispatch {
    ($($check:ident)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($check)),*];

        pub async fn by_name(name: &str, bench: &Bench) -> Finding {
            match name {
                $(stringify!($check) => Box::pin($check(bench)).await,)*
                _ => fail!("there is no check called {name}"),
            }
        }
    };
}

crate::with_check_names!(dispatch);
