//! Saved state, whole or in pieces.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::Path;

use arrow::array::RecordBatch;

use super::files::replace_file;
use crate::error::{Error, Result};
use crate::kernel::{MOST_PARTITIONS, Place, Saving};

/// An [`Aggregator`](super::Aggregator)'s partial results, as bytes that every later release opens.
///
/// They are an Arrow IPC stream with a checksum, described in `docs/state-format.md`.
#[derive(Clone, PartialEq, Eq)]
pub struct State(Vec<u8>);

impl State {
    pub(super) fn trusted(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// Checks and wraps what [`as_bytes`](Self::as_bytes) gave.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if the bytes are truncated, damaged or from a newer release.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        Place::Bytes(&bytes).verify()?;
        Ok(Self(bytes))
    }

    /// The bytes, which are also those of a saved file.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Writes a file for [`merge_file`](super::Aggregator::merge_file), whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace_file(path, |file| {
            file.write_all(&self.0).map_err(|error| Error::io("write", path, error))
        })
    }

    /// The keys and accumulators, to look at.
    pub fn to_batches(&self) -> Result<Vec<RecordBatch>> {
        let stored = self.place().open(None)?;
        stored.batches().map(|number| stored.batch(number)).collect()
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State({} bytes)", self.0.len())
    }
}

/// Saved state: a [`State`], or the path of a file.
pub trait Saved: Sealed {}

/// It is not exported, which seals [`Saved`].
pub trait Sealed {
    fn place(&self) -> Place<'_>;
}

impl<T: Sealed> Saved for T {}

impl<P: AsRef<Path>> Sealed for P {
    fn place(&self) -> Place<'_> {
        Place::File(self.as_ref())
    }
}

impl Sealed for State {
    fn place(&self) -> Place<'_> {
        Place::Verified(&self.0)
    }
}

impl Sealed for &State {
    fn place(&self) -> Place<'_> {
        Place::Verified(&self.0)
    }
}

impl Sealed for Place<'_> {
    fn place(&self) -> Place<'_> {
        *self
    }
}

pub(super) fn check_partitions(count: usize) -> Result<()> {
    if (1..=MOST_PARTITIONS).contains(&count) {
        return Ok(());
    }
    Err(Error::argument(format!(
        "state splits into 1 to {MOST_PARTITIONS} partitions, not {count}"
    )))
}

/// Some of one partition's state, from [`Aggregator::into_state_pieces`](super::Aggregator::into_state_pieces).
#[derive(Clone, Debug)]
pub struct StatePiece {
    partition: usize,
    is_spread: bool,
    state: State,
}

impl StatePiece {
    /// The partition's number.
    pub fn partition(&self) -> usize {
        self.partition
    }

    /// Whether it holds hot keys, which must be merged here and then partitioned again.
    pub fn is_spread(&self) -> bool {
        self.is_spread
    }

    /// The state.
    pub fn state(&self) -> &State {
        &self.state
    }
}

pub(super) struct StatePieces {
    /// The state that is left to give. It is dropped after a failure.
    state: Option<Saving>,
    count: usize,
    piece_bytes: usize,
    ready: std::vec::IntoIter<(usize, Vec<u8>)>,
    /// The partitions that must get a piece, if only an empty one, and have had none.
    owed: BTreeSet<usize>,
}

impl StatePieces {
    pub(super) fn new(state: Saving, count: usize, piece_bytes: usize, owes_all: bool) -> Self {
        let owed = (0..count).filter(|_| owes_all).collect();
        Self { state: Some(state), count, piece_bytes, ready: Vec::new().into_iter(), owed }
    }
}

impl Iterator for StatePieces {
    type Item = Result<StatePiece>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0 {
            let mut state = self.state.take()?;
            let pieces =
                state.pieces(self.count, self.piece_bytes).and_then(|pieces| match pieces[..] {
                    [] => state.empty_pieces(std::mem::take(&mut self.owed)),
                    _ => Ok(pieces),
                });
            match pieces {
                Ok(pieces) => (self.state, self.ready) = (Some(state), pieces.into_iter()),
                Err(error) => return Some(Err(error)),
            }
        }
        let (place, bytes) = self.ready.next()?;
        self.owed.remove(&place);
        Some(Ok(StatePiece {
            partition: place % self.count,
            is_spread: place >= self.count,
            state: State(bytes),
        }))
    }
}
