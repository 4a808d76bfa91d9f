use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{Adviser, Code, Refusal, Remedy, policy::Policy};

/// Where a gate finds its policy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum PolicySource {
    /// Markdown that holds a `yaml approval-policy` block.
    Text(String),
    /// Such a file. It is read for every verb, so an edit takes away its authority at once.
    File(PathBuf),
}

pub(super) struct PolicyFile {
    source: PolicySource,
    parsed: Mutex<Option<Arc<Policy>>>,
}

impl PolicyFile {
    pub fn new(source: PolicySource) -> Self {
        Self { source, parsed: Mutex::default() }
    }

    pub fn name(&self) -> String {
        match &self.source {
            PolicySource::File(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            PolicySource::Text(_) => "APPROVAL.md".into(),
        }
    }

    /// Follows a link, and keeps the file's permissions.
    pub fn replace(&self, text: &str) -> Result<(), Refusal> {
        let PolicySource::File(path) = &self.source else {
            return Err(Refusal::new(
                Code::Usage,
                "this gate's policy is a text and no file; make a gate with the new text",
            ));
        };
        let path = path.canonicalize().unwrap_or_else(|_| path.clone());
        let permissions = path.metadata().map(|file| file.permissions());
        let replaced = crate::disk::replace_file(&path, text.as_bytes())
            .and_then(|()| permissions.map_or(Ok(()), |kept| std::fs::set_permissions(&path, kept)));
        replaced.map_err(|error| Refusal::new(Code::Io, format!("cannot write the policy {}: {error}", path.display())))
    }

    /// Whether git may have removed the file, or have put a text in its place for which `was_attested` holds.
    pub fn may_be_checked_out(&self, was_attested: impl FnOnce() -> bool) -> bool {
        let PolicySource::File(path) = &self.source else { return false };
        (!path.exists() || was_attested()) && path.ancestors().skip(1).any(|folder| folder.join(".git").exists())
    }

    pub fn load(&self, adviser: Adviser) -> Result<Arc<Policy>, Refusal> {
        let bytes: Cow<[u8]> = match &self.source {
            PolicySource::Text(text) => text.as_bytes().into(),
            PolicySource::File(path) => read_bounded(path).map_err(|error| unreadable(path, &error, adviser))?.into(),
        };
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(policy) = parsed.as_ref().filter(|policy| policy.text().as_bytes() == &*bytes) {
            return Ok(policy.clone());
        }
        let invalid = |error| {
            let has_conflict = bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< "));
            let why = if has_conflict {
                "it holds a conflict that git left; resolve that".into()
            } else {
                format!("{error}")
            };
            Refusal::new(Code::PolicyInvalid, format!("{} does not load: {why}", self.name()))
        };
        Ok(parsed.insert(Arc::new(Policy::parse(&bytes).map_err(invalid)?)).clone())
    }
}

/// One byte over the limit is enough for the parser to refuse it.
fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    // Room for a usual policy, which then takes one read.
    let mut bytes = Vec::with_capacity(8 << 10);
    File::open(path)?.take(crate::policy::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error, adviser: Adviser) -> Refusal {
    let message = format!("cannot read the policy {}: {error}; {}", path.display(), adviser(Remedy::WritePolicy));
    Refusal::new(Code::PolicyInvalid, message)
}
