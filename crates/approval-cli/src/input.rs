//! Reading the files that a user names, where `-` is stdin.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use approval_core::{Code, Payload, Refusal};

/// At most one byte more than `limit`, which is enough for a parser to refuse it.
pub fn bytes(path: &Path, limit: usize) -> Result<Vec<u8>, Refusal> {
    let read = || -> io::Result<Vec<u8>> {
        let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| Refusal::new(Code::InputUnreadable, format!("cannot read {}: {error}", name(path))))
}

/// UTF-8 text of at most `limit` bytes, without a byte-order mark.
pub fn text(path: &Path, limit: usize) -> Result<String, Refusal> {
    let unreadable = |why: String| in_file(path)(Refusal::new(Code::InputUnreadable, why));
    let bytes = bytes(path, limit)?;
    if bytes.len() > limit {
        return Err(unreadable(format!("it is over the limit of {} KiB", limit >> 10)));
    }
    let text = String::from_utf8(bytes).map_err(|error| unreadable(format!("{error}; save it as UTF-8")))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

pub fn payload(path: &Path) -> Result<Payload, Refusal> {
    Payload::parse(&bytes(path, Payload::MAX_BYTES)?).map_err(in_file(path))
}

/// Puts the file's name before a refusal of its content.
pub fn in_file(path: &Path) -> impl Fn(Refusal) -> Refusal {
    move |mut refusal| {
        refusal.message = format!("{}: {}", name(path), refusal.message);
        refusal
    }
}

fn name(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}
