use std::{fs::Metadata, io, os::unix::fs::MetadataExt, path::Path};

use crate::catalog::{Stale, field, pack};

/// What the file system says of the log. No write leaves it as it was. A missing file has the default stamp.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    device: u64,
    inode: u64,
    pub size: u64,
    changed_nanos: i128,
}

impl Stamp {
    pub fn at(path: &Path) -> io::Result<Self> {
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            metadata => Ok(Self::from(metadata?)),
        }
    }

    pub fn is_same_file(self, other: Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    pub fn to_bytes(self) -> [u8; 40] {
        let [device, inode, size] = [self.device, self.inode, self.size].map(u64::to_le_bytes);
        pack(&[&device, &inode, &size, &self.changed_nanos.to_le_bytes()])
    }

    pub fn read(bytes: &mut &[u8]) -> Result<Self, Stale> {
        let mut number = || field(bytes).map(u64::from_le_bytes);
        let (device, inode, size) = (number()?, number()?, number()?);
        Ok(Self { device, inode, size, changed_nanos: i128::from_le_bytes(field(bytes)?) })
    }
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        let changed_nanos = i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
        Self { device: metadata.dev(), inode: metadata.ino(), size: metadata.size(), changed_nanos }
    }
}
