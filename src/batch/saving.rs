//! How an aggregator saves its state.

use std::path::Path;

use super::aggregator::Aggregator;
use super::contents::header_of;
use super::files::replace_file;
use super::state::{State, StatePiece, StatePieces, check_partitions};
use crate::error::{Error, Result};
use crate::kernel::{Saving, Take};

impl Aggregator {
    /// Brings its runs up to the rows that it has been given. A stream merges nothing, so it keeps none.
    pub(super) fn note_own_rows(&mut self) -> Result<()> {
        if self.question.panes.is_some() {
            return Ok(());
        }
        let next_row = self.kernel()?.next_row() + self.queued_rows as u64;
        self.runs.read_up_to(self.question.source, next_row)
    }

    /// Begins to save a copy of the state. `name` is a store part's, if its file cannot have that
    /// name.
    pub(super) fn saving(&mut self, name: Option<&str>) -> Result<Saving> {
        if !self.dropped.is_empty() {
            return Err(Error::argument(
                "a checkpoint does not hold dropped rows; call `take_dropped` first",
            ));
        }
        if !self.undelivered.is_empty() {
            return Err(Error::argument(
                "the panes of an `advance` that was cancelled wait to be given; call `advance` again first",
            ));
        }
        self.kernel()?.check_savable().and_then(|()| self.note_own_rows())?;
        let mut header = header_of(&self.question, &self.intake)?;
        header.name = name.map(str::to_owned);
        let saving =
            self.take(Take::Copy, |kernel| kernel.state(header, Take::Copy, usize::MAX))?;
        Ok(saving.of_runs(&self.runs))
    }

    /// Begins to save state in parts. Those are finished apart, so a rollup is rolled up first.
    fn saving_in_parts(&mut self, take: Take, most_bytes: usize) -> Result<Saving> {
        self.check_bounded("partitions")?;
        self.kernel()?.check_savable().and_then(|()| self.note_own_rows())?;
        let header = header_of(&self.question.rolled_up(), &self.intake)?;
        let saving =
            self.take_answered(take, |kernel, take| kernel.state(header, take, most_bytes))?;
        Ok(saving.of_runs(&self.runs))
    }

    /// A copy of the state so far, which any aggregator of the same question can merge. A stream's is
    /// a checkpoint, which a new one merges to go on from here.
    ///
    /// # Errors
    /// If a custom aggregate has no accumulator coder, or dropped rows wait to be taken.
    pub fn state(&mut self) -> Result<State> {
        self.saving(None)?.whole().map(State::trusted)
    }

    /// The state in `count` parts, from 1 to 65,536, by a hash of the key that is the same in every
    /// process and release. Parts of one number can be merged and finished apart from the rest.
    ///
    /// A rollup's partitions hold the groups of its sets, and merge only with each other.
    pub fn state_partitions(&mut self, count: usize) -> Result<Vec<State>> {
        check_partitions(count)?;
        let states = self.saving_in_parts(Take::Copy, usize::MAX)?.partitions(count)?;
        // Other partitions of these rows may be merged beside these, and must then be of the same run.
        self.runs.end_own();
        Ok(states.into_iter().map(State::trusted).collect())
    }

    /// Ends the aggregator with its [partitioned](Self::state_partitions) state as a stream, for a
    /// shuffle. About `piece_bytes` are held at a time, and a partition may come in many pieces.
    ///
    /// A key that [`with_hot_keys`](crate::GroupBy::with_hot_keys) spreads `n` ways goes to one of `n`
    /// partitions, chosen by the [source](crate::GroupBy::with_source), in pieces that say so.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let rows = record_batch!(("k", Int32, [1, 2, 3, 1]))?;
    /// let question = GroupBy::new(["k"]).aggregate("rows", Agg::count());
    /// let start = |source| question.clone().with_source(source).start(rows.schema());
    /// let (mut sender, mut receivers) = (start(1)?, [start(0)?, start(0)?]);
    /// sender.push(&rows)?;
    /// for piece in sender.into_state_pieces(receivers.len(), 1 << 20)? {
    ///     let piece = piece?;
    ///     receivers[piece.partition()].merge(piece.state())?;
    /// }
    /// let [left, right] = receivers.map(Aggregator::finish);
    /// assert_eq!(left?.num_rows() + right?.num_rows(), 3);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn into_state_pieces(
        mut self,
        count: usize,
        piece_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<StatePiece>> + Send> {
        check_partitions(count)?;
        let state = self.saving_in_parts(Take::All, piece_bytes)?;
        // A receiver that had no piece would take itself for the whole, and give a total of its own.
        Ok(StatePieces::new(state, count, piece_bytes, self.question.has_total()))
    }

    /// Writes the state to a file, within the memory limit. The file is replaced whole or not at all.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace_file(path, |file| self.saving(None)?.write(file, path))
    }
}
