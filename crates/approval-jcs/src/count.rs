//! Counting what a text holds, so that it can be refused before any of it is built.

use crate::reader::is_space;

/// The values in a JSON text, and how many of them are objects. A key is no value.
///
/// It checks nothing. A text that is not JSON has at least the counts of the part that a reader would build.
///
/// ```
/// assert_eq!(approval_jcs::count(br#"{"a": [1, "[,\"{", [ ], {}], "b": null}"#), (7, 2));
/// ```
#[doc(hidden)]
pub fn count(mut text: &[u8]) -> (usize, usize) {
    let (mut values, mut objects, mut is_first) = (0, 0, true);
    while let [byte, rest @ ..] = text {
        text = if *byte == b'"' { after_string(rest) } else { rest };
        if !is_space(*byte) {
            values += usize::from(is_first && !matches!(byte, b']' | b'}'));
            objects += usize::from(*byte == b'{');
            is_first = matches!(byte, b'[' | b'{' | b',');
        }
    }
    (values, objects)
}

fn after_string(mut text: &[u8]) -> &[u8] {
    loop {
        match memchr::memchr2(b'"', b'\\', text).map(|at| &text[at..]) {
            Some([b'"', rest @ ..]) => return rest,
            Some([_, _, rest @ ..]) => text = rest,
            _ => return &[],
        }
    }
}
