//! The bytes of saved state, in memory or in a file, which several threads may read at once.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernel::memory::Chunk;

pub(crate) enum Bytes<'a> {
    Memory(Cow<'a, [u8]>),
    File(Arc<File>, usize, &'a Path),
}

impl<'a> Bytes<'a> {
    /// A file of up to `whole_bytes` is read at once, which takes fewer calls and holds no descriptor.
    pub fn of_file(path: &'a Path, whole_bytes: u64) -> Result<Self> {
        let mut file = File::open(path).map_err(|error| Error::io("open", path, error))?;
        let read = || -> io::Result<Self> {
            let length = file.metadata()?.len();
            if length > whole_bytes {
                return Ok(Self::File(Arc::new(file), length as usize, path));
            }
            let mut bytes = vec![0; length as usize];
            file.read_exact(&mut bytes).map(|()| Self::Memory(bytes.into()))
        };
        read().map_err(|error| Error::io("read", path, error))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(_, length, _) => *length,
        }
    }

    /// The range lies within the length.
    pub(super) fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Memory(bytes) => Ok(bytes[range].into()),
            Self::File(file, _, path) => {
                let mut bytes = vec![0; range.len()];
                let read = Chunk::new(file.clone(), range.start as u64, range.len() as u64)
                    .read_exact(&mut bytes);
                read.map(|()| bytes.into()).map_err(|error| Error::io("read", path, error))
            }
        }
    }
}
