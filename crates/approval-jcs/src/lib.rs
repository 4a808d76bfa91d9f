//! [RFC 8785] canonical JSON and a strict JSON reader.
//!
//! A hash binds an approval to a value only if everyone reads the same value from the same bytes. So the reader
//! refuses JSON that two readers could read differently, and the writer refuses what the reader would.
//!
//! ```
//! let text = br#"{ "to": "ada@example.org", "amount": 4.50 }"#;
//! let canonical = r#"{"amount":4.5,"to":"ada@example.org"}"#;
//!
//! assert_eq!(approval_jcs::canonicalize(text)?, canonical.as_bytes());
//! assert_eq!(approval_jcs::to_string(&approval_jcs::parse(text)?)?, canonical);
//! assert!(approval_jcs::parse(br#"{"to":"ada","to":"eve"}"#).is_err());
//! # Ok::<(), approval_jcs::Error>(())
//! ```
//!
//! # What is refused
//!
//! | Input | Why |
//! |---|---|
//! | A key that appears twice in one object | Some readers keep the first, others the last |
//! | Invalid UTF-8, or half of a surrogate pair | Readers substitute different characters |
//! | An integer whose canonical text is another number, such as `9007199254740993` | Some readers keep it exact, others round it |
//! | A number too large for a double | It has no canonical text |
//! | Nesting deeper than [`MAX_DEPTH`] | It exhausts some readers' stacks |
//! | Text after the value, or a byte-order mark before it | It is not JSON; [`parse_saved`] allows the mark |
//!
//! A number written with a fraction or an exponent is rounded to the nearest double, as the RFC requires.
//!
//! [RFC 8785]: https://www.rfc-editor.org/rfc/rfc8785

#![forbid(unsafe_code)]

mod canonicalize;
mod count;
mod error;
mod number;
mod parse;
mod reader;
mod scan;
mod string;
mod words;
mod write;

pub use canonicalize::{canonicalize, canonicalize_saved};
pub use count::count;
pub use error::Error;
pub use parse::{parse, parse_saved, parse_wide};
pub use scan::canonical_len;
pub use write::{to_string, to_vec, write};

/// How many arrays and objects may enclose one another.
pub const MAX_DEPTH: usize = 100;
