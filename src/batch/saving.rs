//! How an aggregator saves its state, and merges that of others.

use std::path::Path;

use super::aggregator::Aggregator;
use super::files::replace_file;
use super::question::{Question, ROLLED_UP};
use super::record::QuestionRecord;
use super::state::{State, StatePieces, check_partitions};
use crate::error::{Error, Result};
use crate::kernel::{Header, Kernel, Place, Saving, Stored, Take};

impl Aggregator {
    fn header(&self, question: &Question) -> Result<Header> {
        self.kernel()?.check_savable()?;
        let data = serde_json::to_string(&QuestionRecord::of(&question.as_saved()))
            .map_err(Error::custom)?;
        Header::new(question.describe(&self.intake.schema)?, data, &self.intake.specimen()?)
    }

    fn saving(&mut self) -> Result<Saving> {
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
        let header = self.header(&self.question)?;
        self.take(Take::Copy, |kernel| kernel.state(header, Take::Copy, usize::MAX))
    }

    /// Parts are finished apart, so a rollup's are those of its answer's groups.
    fn saving_in_parts(&mut self, take: Take, most_bytes: usize) -> Result<Saving> {
        self.check_bounded("partitions")?;
        let header = self.header(&self.question.rolled_up())?;
        self.take_answered(take, |kernel, take| kernel.state(header, take, most_bytes))
    }

    /// A copy of the state so far, which any aggregator of the same question can merge. A stream's is
    /// a checkpoint, which a new one merges to go on from here.
    ///
    /// # Errors
    /// If a custom aggregate has no accumulator coder, or dropped rows wait to be taken.
    pub fn state(&mut self) -> Result<State> {
        self.saving()?.whole().map(State::trusted)
    }

    /// The state in `count` parts, from 1 to 65,536, by a hash of the key that is the same in every
    /// process and release. Parts of one number can be merged and finished apart from the rest.
    ///
    /// Those of a rollup hold the groups of its sets, and merge only with each other.
    pub fn state_partitions(&mut self, count: usize) -> Result<Vec<State>> {
        check_partitions(count)?;
        let states = self.saving_in_parts(Take::Copy, usize::MAX)?.partitions(count)?;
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
    pub fn into_state_pieces(mut self, count: usize, piece_bytes: usize) -> Result<StatePieces> {
        check_partitions(count)?;
        let mut state = self.saving_in_parts(Take::All, piece_bytes)?;
        state.header.is_piece = true;
        // A receiver that had no piece would take itself for the whole, and give a total of its own.
        Ok(StatePieces::new(state, count, piece_bytes, self.question.has_total()))
    }

    /// Writes the state to a file, within the memory limit. The file is replaced whole or not at all.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace_file(path, |file| self.saving()?.write(file, path))
    }

    /// Adds the rows behind saved state.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if it is for another question. Nothing has then changed.
    pub fn merge(&mut self, state: &State) -> Result<()> {
        self.merge_all(&[Place::Verified(state.as_bytes())])
    }

    /// Like [`merge`](Self::merge), from a file and within the memory limit.
    pub fn merge_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.merge_all(&[Place::File(path.as_ref())])
    }

    /// Merges all of the states, or none.
    pub(super) fn merge_all(&mut self, places: &[Place<'_>]) -> Result<()> {
        self.catch_up()?;
        let states = self.kernel()?.open_states(places)?;
        let is_rolled_up = |state: &Stored<'_>| state.header.question.starts_with(ROLLED_UP);
        if self.question.awaits_rollup() && states.iter().any(is_rolled_up) {
            if !self.kernel()?.is_untouched() {
                return Err(Error::state(
                    "it is a partition of a rollup, which only a new aggregator can take",
                ));
            }
            let mut rolled_up = Self::new(self.question.rolled_up(), self.intake.schema.clone())?;
            rolled_up.check_questions(&states, places)?;
            return rolled_up.merge_stored(&states).map(|()| *self = rolled_up);
        }
        self.check_questions(&states, places)?;
        match self.question.panes {
            Some(_) => self.restore(&states),
            None => self.merge_stored(&states),
        }
    }

    fn check_questions(&self, states: &[Stored<'_>], places: &[Place<'_>]) -> Result<()> {
        let question = self.question.describe(&self.intake.schema)?;
        for (state, place) in states.iter().zip(places) {
            let checked = self.question.check_header(&self.intake.schema, &question, &state.header);
            let named = |error| if places.len() > 1 { place.named_in(error) } else { error };
            checked.map_err(Error::in_state).map_err(named)?;
        }
        Ok(())
    }

    /// A new kernel takes the checkpoint, so that one which is refused changes nothing.
    fn restore(&mut self, states: &[Stored<'_>]) -> Result<()> {
        let ([state], false) = (states, self.has_begun) else {
            return Err(Error::state(
                "a stream goes on from one checkpoint, and only before any push or advance; start a new one",
            ));
        };
        let (saved, saved_schema) = Question::of_header(&state.header)?;
        let lateness = saved.firing(&saved_schema)?.map_or(0, |firing| firing.lateness);
        let question = &self.question;
        let kernel = self.intake.all_or_nothing(|intake| {
            let specimen = state.header.specimen()?.map(|specimen| intake.widened(&specimen));
            intake.admit(specimen.transpose()?.iter())?;
            intake.take_reordering();
            let mut kernel = Kernel::new(question.plan(intake)?, &question.options)?;
            kernel.restore(state, lateness).map(|()| kernel)
        })?;
        (self.kernel, self.has_begun) = (Some(kernel), true);
        Ok(())
    }

    fn merge_stored(&mut self, states: &[Stored<'_>]) -> Result<()> {
        let mut checked = self.kernel()?.check_states(states)?;
        let alike = states.chunk_by(|a, b| a.header.has_input_of(&b.header));
        let specimens = alike.filter_map(|alike| alike[0].header.specimen().transpose());
        self.intake.admit(specimens.collect::<Result<Vec<_>>>()?.iter())?;
        if self.intake.is_reordered() {
            // Their groups were loaded in the order that held until now.
            self.catch_up()?;
            checked = self.kernel()?.check_states(states)?;
        }
        self.has_merged = true;
        self.work(|kernel, _, _| kernel.merge_states(checked))
    }
}
