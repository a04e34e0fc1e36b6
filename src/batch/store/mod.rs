//! A folder of saved states, one for each named part of the input.

mod asking;
mod erasing;
mod folder;
mod kinds;
mod names;

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};

use self::asking::Asking;
use self::folder::{Folder, unless_gone};
use self::names::{Told, file_name, told_by};
use super::aggregator::Aggregator;
use super::answer::{Answer, AnswerStream};
use super::files::Draft;
use super::group_by::GroupBy;
use super::question::Question;
use crate::aggregate::Sketches;
use crate::error::{Error, Result};
use crate::expr::Condition;
use crate::options::RunOptions;

/// A folder with one state file for each named part of the input, such as a day.
///
/// A [`put`](Self::put) replaces the part of its name, so a retry, a second delivery and a correction
/// are all one call. Many processes may use a store at once, and any of them may be killed at any
/// moment. Parts may differ in their types, aggregates and keys.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
/// use keyfold::Store;
///
/// let folder = tempfile::tempdir()?;
/// let store = Store::new(folder.path(), GroupBy::new(["user"]).aggregate("spent", Agg::sum("price")));
/// store.put("monday", &[record_batch!(("user", Int32, [1, 777]), ("price", Int32, [3, 5]))?])?;
/// store.put("tuesday", &[record_batch!(("user", Int32, [1]), ("price", Float64, [9.0]))?])?;
/// store.put("tuesday", &[record_batch!(("user", Int32, [1]), ("price", Float64, [0.5]))?])?;
/// store.erase(col("user").eq(777))?;
///
/// let total = GroupBy::all().aggregate("total", Agg::sum("price"));
/// assert_eq!(Store::open(folder.path()).ask(&total)?.rows::<f64>()?, [3.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Store {
    folder: Folder,
    /// The store's question. It carries the options even if the store has no question of its own.
    own: Question,
    has_question: bool,
}

impl Store {
    /// A store whose new parts hold this question, with its options. The first `put` makes the folder.
    pub fn new(folder: impl Into<PathBuf>, question: GroupBy) -> Self {
        Self { folder: Folder(folder.into()), own: question.question, has_question: true }
    }

    /// A store that is there already. New parts hold what its last one does.
    pub fn open(folder: impl Into<PathBuf>) -> Self {
        Self { has_question: false, ..Self::new(folder, GroupBy::all()) }
    }

    /// Sets the threads, memory limit or progress callback of all that it does.
    #[must_use]
    pub fn with_options(mut self, options: RunOptions) -> Self {
        self.own.options = options;
        self
    }

    fn parts(&self) -> Result<Vec<folder::Part>> {
        match self.has_question {
            true => unless_gone(self.folder.parts()).map(Option::unwrap_or_default),
            false => self.folder.parts(),
        }
    }

    /// The names of its parts, sorted, which is also their input order.
    ///
    /// # Errors
    /// [`Error::InvalidState`], naming it, if the folder has a file that is no part. Hidden ones are passed over.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.parts()?.into_iter().map(|part| part.name).collect())
    }

    /// The question that new parts hold.
    pub fn question(&self) -> Result<GroupBy> {
        if self.has_question {
            return Ok(GroupBy { question: self.own.clone() });
        }
        let none =
            || Error::argument("the store has no part, and so no question; open it with one");
        let names = self.names()?;
        let last = names.iter().rev().find_map(|name| self.question_of(name).transpose());
        Ok(last.ok_or_else(none)??.with_options(self.own.options.clone()))
    }

    /// The question that a part holds, if there is one of this name.
    pub fn question_of(&self, name: &str) -> Result<Option<GroupBy>> {
        unless_gone(GroupBy::of_saved(self.folder.path_of(name)))
    }

    /// Folds some batches, whose types may drift, and makes them the part of this name, in place of any
    /// that had it. The name is any text. If it fails, the store is as it was.
    pub fn put(&self, name: &str, batches: &[RecordBatch]) -> Result<()> {
        self.put_stream(name, batches.iter().cloned().map(Ok::<_, Error>))
    }

    /// Like [`put`](Self::put), for a stream such as a file's reader, which is never held whole.
    pub fn put_stream<E: Into<Error>>(
        &self,
        name: &str,
        batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
    ) -> Result<()> {
        let (question, mut batches) = (self.question()?.question, batches.into_iter());
        let first = batches.next().transpose().map_err(Into::into)?;
        let names = std::collections::BTreeSet::from_iter(question.columns());
        let blank = Schema::new(Vec::from_iter(
            names.into_iter().map(|name| Field::new(name, DataType::Null, true)),
        ));
        let schema = first.as_ref().map_or(&blank, |first| first.schema_ref());
        let mut running = Aggregator::inferring(&question.as_saved(), schema, Sketches::Both)?;
        running.push_stream(first.map(Ok).into_iter().chain(batches))?;
        self.put_folded(name, &mut running)
    }

    pub(super) fn put_folded(&self, name: &str, running: &mut Aggregator) -> Result<()> {
        if running.question.panes.is_some() {
            return Err(Error::argument(
                "a store's parts hold all their windows, so its question takes no panes",
            ));
        }
        let (folder, path) = (&self.folder, self.folder.path_of(name));
        std::fs::create_dir_all(&folder.0).map_err(|error| Error::io("make", &folder.0, error))?;
        folder.remove_abandoned_drafts();
        let inside = matches!(told_by(&file_name(name)), Some(Told::TooLong)).then_some(name);
        let draft = Draft::of(&path, |file| running.saving(inside)?.write(file, &path))?;
        folder.publish(draft, || Ok(true)).map(drop)
    }

    /// Removes the part of this name, and says whether there was one.
    pub fn remove(&self, name: &str) -> Result<bool> {
        self.folder.remove(name)
    }

    /// Answers a question as [`Aggregator::ask`] does, from all the parts or those that lie
    /// [between](GroupBy::between) two times. It reads only the parts and the aggregates that it needs.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], naming them, if some of those parts do not determine the answer, and
    /// [`Error::InvalidState`], naming it, if a file is damaged.
    pub fn ask(&self, question: &GroupBy) -> Result<Answer> {
        self.ask_stream(question)?.into_answer()
    }

    /// As [`ask`](Self::ask), a batch at a time, which keeps the answer within the memory limit too.
    pub fn ask_stream(&self, question: &GroupBy) -> Result<AnswerStream> {
        Asking::new(&question.question, &self.own)?.answer(&self.parts()?)
    }

    /// Drops the groups whose keys meet a condition from every part, and counts them. If it is cut
    /// short, call it again.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], naming them, if a column of the condition is no key of some parts.
    /// That, or any other fault of one part, comes after the others have been erased.
    pub fn erase(&self, keys: Condition) -> Result<usize> {
        erasing::erase(&self.folder, &self.own, &keys)
    }
}
