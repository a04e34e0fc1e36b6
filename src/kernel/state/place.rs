//! Where some saved state lies.

use std::path::Path;

use super::bytes::Bytes;
use super::stream::Stored;
use super::trailer::verify;
use crate::error::{Error, Result};

/// A file, or bytes.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// A file.
    File(&'a Path),
    /// Any bytes.
    Bytes(&'a [u8]),
    /// Those of a `State`, whose checksum is known to hold.
    Verified(&'a [u8]),
}

impl<'a> Place<'a> {
    /// A file that cannot be read has none, and `open` says why.
    pub(crate) fn len(self) -> u64 {
        match self {
            Self::File(path) => path.metadata().map_or(0, |file| file.len()),
            Self::Bytes(bytes) | Self::Verified(bytes) => bytes.len() as u64,
        }
    }

    pub(crate) fn verify(self) -> Result<Bytes<'a>> {
        let bytes = match self {
            Self::File(path) => Bytes::of_file(path)?,
            Self::Bytes(bytes) => Bytes::Memory(bytes.into()),
            Self::Verified(bytes) => return Ok(Bytes::Memory(bytes.into())),
        };
        verify(&bytes).map(|()| bytes)
    }

    /// No batch that claims more than a memory `limit` will be read.
    pub(crate) fn open(self, limit: Option<usize>) -> Result<Stored<'a>> {
        Stored::open(self.verify()?, limit)
    }

    /// Says which of several files was refused.
    pub(crate) fn named_in(self, error: Error) -> Error {
        match (self, error) {
            (Self::File(path), Error::InvalidState { reason }) => {
                Error::state(format!("{path:?}: {reason}"))
            }
            (_, other) => other,
        }
    }
}
