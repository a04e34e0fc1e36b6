//! Saved state, whole or in pieces.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, Write};
use std::mem::take;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::files::replace_file;
use crate::error::{Error, Result};
use crate::kernel::{StateBatches, StateWriter, read_state, verify_state};

const MAX_PARTITIONS: usize = 1 << 16;
/// What errors call state that has no file.
pub(super) const IN_MEMORY: &str = "state in memory";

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
        verify_state(Cursor::new(&bytes), IN_MEMORY.as_ref())?;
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
        read_state(Cursor::new(&self.0), IN_MEMORY.as_ref())?.1.collect()
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State({} bytes)", self.0.len())
    }
}

/// The columns that some state was made from, unless it is of format 1.
pub fn state_input(state: &[u8]) -> Result<Option<SchemaRef>> {
    input_of(Cursor::new(state), IN_MEMORY.as_ref())
}

/// As [`state_input`], of a file.
pub fn state_file_input(path: &Path) -> Result<Option<SchemaRef>> {
    input_of(
        BufReader::new(File::open(path).map_err(|error| Error::io("open", path, error))?),
        path,
    )
}

fn input_of(mut state: impl Read + Seek, path: &Path) -> Result<Option<SchemaRef>> {
    verify_state(&mut state, path)?;
    Ok(read_state(state, path)?.0.input.map(|specimen| specimen.schema()))
}

pub(super) fn write_all<W: Write>(state: StateBatches, out: W, path: &Path) -> Result<W> {
    let mut writer = StateWriter::new(out, path, &state.schema, &state.header)?;
    for batch in state.batches {
        writer.write(&batch?)?;
    }
    writer.finish()
}

pub(super) fn check_partitions(count: usize) -> Result<()> {
    if (1..=MAX_PARTITIONS).contains(&count) {
        return Ok(());
    }
    Err(Error::argument(format!("state splits into 1 to {MAX_PARTITIONS} partitions, not {count}")))
}

/// Some of one partition's state.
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

/// See [`Aggregator::into_state_pieces`](super::Aggregator::into_state_pieces).
pub struct StatePieces {
    state: StateBatches,
    count: usize,
    piece_bytes: usize,
    turn: Option<u64>,
    ready: VecDeque<StatePiece>,
}

impl StatePieces {
    pub(super) fn new(
        state: StateBatches,
        count: usize,
        piece_bytes: usize,
        turn: Option<u64>,
    ) -> Self {
        Self { state, count, piece_bytes, turn, ready: VecDeque::new() }
    }

    fn writer(&self) -> Result<StateWriter<'static, Vec<u8>>> {
        StateWriter::new(Vec::new(), IN_MEMORY.as_ref(), &self.state.schema, &self.state.header)
    }

    /// Deals batches out until a piece's worth is held, and makes pieces of it all.
    fn fill(&mut self) -> Result<()> {
        let mut writers = BTreeMap::new();
        let mut held = 0;
        while held <= self.piece_bytes
            && let Some(batch) = self.state.batches.next()
        {
            for (place, part) in self.state.partition(&batch?, self.count, self.turn)? {
                let mut writer = writers.remove(&place).map_or_else(|| self.writer(), Ok)?;
                let before = writer.written().len();
                writer.write(&part)?;
                held += writer.written().len() - before;
                writers.insert(place, writer);
            }
        }
        for (place, writer) in writers {
            let partition = place % self.count;
            let is_spread = place >= self.count;
            self.ready.push_back(StatePiece {
                partition,
                is_spread,
                state: State(writer.finish()?),
            });
        }
        Ok(())
    }

    /// One state a partition, empty ones too.
    pub(super) fn whole(mut self) -> Result<Vec<State>> {
        let mut states = vec![State(self.writer()?.finish()?); self.count];
        self.fill()?;
        take(&mut self.ready).into_iter().for_each(|piece| states[piece.partition] = piece.state);
        Ok(states)
    }
}

impl Iterator for StatePieces {
    type Item = Result<StatePiece>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let Err(error) = self.fill()
        {
            self.state.batches = Box::new(std::iter::empty());
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}

impl fmt::Debug for StatePieces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatePieces").field("count", &self.count).finish_non_exhaustive()
    }
}
