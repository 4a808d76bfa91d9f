//! The reader and the writers through their public API.
#![cfg(test)]

mod canonical_form;
mod properties;
mod refusals;

use approval_jcs::{canonicalize, parse, to_string};

/// The canonical form of `text`, on which the text path and the value path must agree.
fn canonical(text: &str) -> String {
    let written = to_string(&parse(text.as_bytes()).unwrap()).unwrap();
    assert_eq!(String::from_utf8(canonicalize(text.as_bytes()).unwrap()).unwrap(), written, "for {text}");
    written
}
