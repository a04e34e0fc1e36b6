//! Where some saved state lies.

use std::path::Path;
use std::time::UNIX_EPOCH;

use xxhash_rust::xxh3::xxh3_64;

use super::bytes::Bytes;
use super::runs::{Listing, random_number};
use super::stream::Stored;
use super::trailer::Sealed;
use crate::error::{Error, Result};

/// Files up to these sizes are read at once, if all of them is wanted and if little may be.
const WHOLE_BYTES: u64 = 1 << 20;
const GLANCED_BYTES: u64 = 1 << 14;

/// A file, or bytes.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// A file.
    File(&'a Path),
    /// Any bytes.
    Bytes(&'a [u8]),
    /// The bytes of a `State`, whose checksum is known to hold.
    Verified(&'a [u8]),
}

impl<'a> Place<'a> {
    /// The state's size in bytes. It is 0 for a file that cannot be read, and `open` says why.
    pub(crate) fn len(self) -> u64 {
        match self {
            Self::File(path) => path.metadata().map_or(0, |file| file.len()),
            Self::Bytes(bytes) | Self::Verified(bytes) => bytes.len() as u64,
        }
    }

    fn sealed(self, whole_bytes: u64) -> Result<Sealed<'a>> {
        match self {
            Self::File(path) => Sealed::new(Bytes::of_file(path, whole_bytes)?, false),
            Self::Bytes(bytes) => Sealed::new(Bytes::Memory(bytes.into()), false),
            Self::Verified(bytes) => Sealed::new(Bytes::Memory(bytes.into()), true),
        }
    }

    /// Checks only its trailer. The rest is checked as it is read.
    pub(crate) fn glance(self) -> Result<Sealed<'a>> {
        self.sealed(GLANCED_BYTES)
    }

    pub(crate) fn verify(self) -> Result<Sealed<'a>> {
        self.sealed(WHOLE_BYTES)?.checked()
    }

    /// Opens the state. No batch that claims more than a memory `limit` will be read.
    pub(crate) fn open(self, limit: Option<usize>) -> Result<Stored<'a>> {
        Stored::open(self.verify()?, limit)
    }

    /// The runs of the state that lies here, for a reader of this source.
    ///
    /// Formats 1 and 2 list none, so each state is a run of its own, and only a file is known again.
    /// Their parts cannot be told from each other's either, so those of other sources stay in place.
    pub(crate) fn runs(self, state: &Stored<'_>, reader: u32) -> Result<Listing> {
        let header = &state.header;
        if let Some(runs) = &header.runs {
            return serde_json::from_str(runs).map_err(|_| Error::state("its runs are garbled"));
        }
        let number = match self {
            Self::File(path) => {
                let identity = || {
                    let changed = path.metadata()?.modified()?.duration_since(UNIX_EPOCH);
                    Ok((path.canonicalize()?, changed.ok(), state.checksum()))
                };
                let identity = identity().map_err(|error| Error::io("read", path, error))?;
                xxh3_64(format!("{identity:?}").as_bytes())
            }
            _ => random_number()?,
        };
        let stays = header.source != reader && state.is_old_part();
        Ok(Listing::of_one_run(number, header.source, if stays { 0 } else { header.rows }))
    }

    /// Adds the file's name to an error.
    pub(crate) fn named_in(self, mut error: Error) -> Error {
        if let (
            Self::File(path),
            Error::InvalidState { reason } | Error::InvalidRow { reason, .. },
        ) = (self, &mut error)
        {
            *reason = format!("{path:?}: {reason}");
        }
        error
    }
}
