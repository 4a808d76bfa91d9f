//! Binding the one file that a command runs, so that a grant covers its bytes and not only its name.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use approval_core::{Digest, Failure, Value, json, visible};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Without any version at the end, so that `python3` and `python3.13` count.
const INTERPRETERS: [&str; 12] =
    ["bash", "sh", "zsh", "dash", "ksh", "fish", "node", "nodejs", "python", "perl", "ruby", "deno"];

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    argv_index: usize,
    pub path: String,
    bytes: u64,
    pub sha256: Digest,
}

impl Script {
    /// The file that an interpreter is given, or else the program if it is named by a path.
    pub fn of(argv: &[String], cwd: &Path) -> Result<Option<Self>, Failure> {
        let program = argv.first().filter(|program| program.contains('/')).map(|program| (0, program));
        for (argv_index, word) in operand(argv).into_iter().chain(program) {
            let path: PathBuf = cwd.join(word).components().collect();
            // Opening a FIFO would block. A file that cannot be opened now is noticed if that changes.
            let Some(file) = path.is_file().then(|| File::open(&path).ok()).flatten() else { continue };
            let path = path.display().to_string();
            let (bytes, sha256) = measure(file).map_err(|error| {
                Failure::refused("run-script-unreadable", format!("cannot read {}: {error}", visible(&path)))
            })?;
            return Ok(Some(Self { argv_index, path, bytes, sha256 }));
        }
        Ok(None)
    }

    pub fn summary(&self) -> String {
        format!("{} ({} bytes, SHA-256 {})", self.path, self.bytes, self.sha256)
    }

    pub fn schema() -> Value {
        json!({
            "type": "object",
            "description": "The file that the command runs, as `approval run` binds it",
            "properties": {
                "argv_index": {"type": "integer"},
                "path": {"type": "string"},
                "bytes": {"type": "integer"},
                "sha256": {"type": "string"},
            },
            "required": ["argv_index", "path", "bytes", "sha256"],
            "additionalProperties": false,
        })
    }
}

/// An interpreter's first argument that is no option.
fn operand(argv: &[String]) -> Option<(usize, &String)> {
    let name = argv.first()?.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_operand = |word: &str| !(word.starts_with('-') || name == "deno" && word == "run");
    argv.iter().enumerate().skip(1).find(|(_, word)| is_operand(word)).filter(|_| INTERPRETERS.contains(&name))
}

fn measure(file: File) -> io::Result<(u64, Digest)> {
    let (mut reader, mut hasher, mut bytes) = (BufReader::with_capacity(1 << 16, file), Sha256::new(), 0);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
        bytes += length as u64;
    }
    Ok((bytes, <[u8; 32]>::from(hasher.finalize()).into()))
}
