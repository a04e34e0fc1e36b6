//! Saved state that opens by itself, and answers new questions.

use arrow::datatypes::SchemaRef;

use super::aggregator::Aggregator;
use super::answer::{Answer, AnswerStream};
use super::group_by::GroupBy;
use super::question::Question;
use super::state::{Saved, Sealed};
use crate::aggregate::Sketches;
use crate::error::{Error, Result};
use crate::kernel::{Header, Place, Take};

/// At most this many states are opened together, since each may hold a file open.
const MOST_AT_ONCE: usize = 128;

impl Aggregator {
    /// Merges saved states of one question, which it reads from them. No code is run from a file.
    /// For options, or a combiner of your own, see [`GroupBy::load`].
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let day = record_batch!(("from", Utf8, ["EWR", "JFK", "JFK"]), ("delay", Int32, [2, 4, 9]))?;
    /// let question = GroupBy::new(["from"]).aggregate("p95", Agg::quantile("delay", 0.95));
    /// let mut running = question.start(day.schema())?;
    /// running.push(&day)?;
    ///
    /// let mut year = Aggregator::load([running.state()?])?;
    /// let overall = year.ask(&GroupBy::all().aggregate("median", Agg::median("delay")))?;
    /// assert_eq!(overall.rows::<f64>()?, [4.0]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no states, or [`merge`](Self::merge) would refuse one.
    pub fn load(states: impl IntoIterator<Item: Saved>) -> Result<Self> {
        let states = Vec::from_iter(states);
        let places: Vec<_> = states.iter().map(Sealed::place).collect();
        GroupBy::of_saved(*places.first().ok_or_else(no_states)?)?.load(places)
    }

    /// Its question, to look at or to [`ask`](Self::ask) with more added.
    pub fn question(&self) -> GroupBy {
        GroupBy { question: Question { is_rolled_up: false, ..self.question.clone() } }
    }

    /// Answers another question from the state so far, which stays as it was. The answer is the one
    /// that the rows behind the state would give.
    ///
    /// The question may have any of the keys, a rollup of them or a filter on them; no windows, ones
    /// that whole saved windows make up, or only those [between](GroupBy::between) two times; and
    /// whichever aggregates the saved ones determine, which `docs/state.md` lists. It runs with this
    /// aggregator's options.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], listing what the state holds, if that does not determine the answer.
    pub fn ask(&mut self, question: &GroupBy) -> Result<Answer> {
        self.ask_stream(question)?.into_answer()
    }

    /// As [`ask`](Self::ask), a batch at a time, which keeps the answer within the memory limit too.
    pub fn ask_stream(&mut self, question: &GroupBy) -> Result<AnswerStream> {
        self.check_bounded("`ask`")?;
        self.check_fine()?;
        self.kernel()?.check_copyable()?;
        let mut coarser = self.coarser(&question.question, Take::Copy)?;
        coarser.answer(Take::All)?.begin().map(AnswerStream::new)
    }
}

impl GroupBy {
    /// The question that some state was saved by. Only a stream's has its `having`, order and limit.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if the state is damaged, or of format 1 and its text is ambiguous.
    pub fn of_saved(state: impl Saved) -> Result<Self> {
        let (question, _) = Question::of_header(&header(state.place())?)?;
        Ok(Self { question: Question { is_rolled_up: false, ..question } })
    }

    /// An aggregator that has merged these states of this question, whose types widen to hold them
    /// all. Unless the question has a [source](Self::with_source), later rows follow those of the last state.
    ///
    /// ```no_run
    /// use keyfold::prelude::*;
    ///
    /// let files = ["monday.keyfold", "tuesday.keyfold"];
    /// let longest = reduce(|a: String, b: String| if (a.len(), &a) > (b.len(), &b) { a } else { b });
    /// let week = GroupBy::of_saved(files[0])?
    ///     .with_combiner("longest", longest)?
    ///     .with_options(RunOptions::new().with_memory_limit(256 << 20))
    ///     .load(files)?;
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn load(&self, states: impl IntoIterator<Item: Saved>) -> Result<Aggregator> {
        let states = Vec::from_iter(states);
        let places: Vec<_> = states.iter().map(Sealed::place).collect();
        let last = header(*places.last().ok_or_else(no_states)?)?;
        let mut question = self.question.clone();
        if question.source == 0 {
            // Old pieces are merged by an aggregator of another source.
            question.source = last.source.saturating_add(last.is_old_piece.into());
        }
        let mut running =
            Aggregator::inferring(&question, &*saved_input(places[0])?, Sketches::Both)?;
        let kernel = running.kernel()?;
        let most_bytes = kernel.is_memory_scarce().then(|| kernel.read_ahead_bytes() as u64);
        let mut rest = &places[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |place: &&Place<'_>| {
                most_bytes.is_none_or(|most| {
                    bytes += place.len();
                    bytes <= most
                })
            };
            let some;
            (some, rest) =
                rest.split_at(rest.iter().take(MOST_AT_ONCE).take_while(fits).count().max(1));
            running.merge_all(some)?;
        }
        Ok(running)
    }
}

fn no_states() -> Error {
    Error::argument("there is no state to load, and so no question; give one or more")
}

fn header(place: Place<'_>) -> Result<Header> {
    place.open(None).map(|stored| stored.header).map_err(|error| place.named_in(error))
}

/// The columns that some state was made from.
pub fn saved_input(place: Place<'_>) -> Result<SchemaRef> {
    Question::of_header(&header(place)?).map(|(_, schema)| schema)
}
