//! What keyfold's own bindings need of an aggregator, beyond its API.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::aggregator::Aggregator;
use super::group_by::GroupBy;
use super::record::QuestionRecord;
use super::store::Store;
use crate::aggregate::Sketches;
use crate::error::{Error, Result};
use crate::expr::{Condition, pushdown};
use crate::kernel::{Kernel, Place};

/// As [`Aggregator::merge`], of bytes that are verified in parallel and never copied.
pub fn merge_saved(running: &mut Aggregator, place: Place<'_>) -> Result<()> {
    running.merge_all(&[place])
}

/// Promises that all input stays as it is, and in memory, until the aggregator has finished.
pub fn keep_input(running: &mut Aggregator) {
    running.kernel.iter_mut().for_each(Kernel::keep_input);
    // Spilling reads text out early, and Arrow's row format panics on nested text that is invalid.
    let is_flat = running.intake.types().iter().all(|logical| !logical.storage.is_nested());
    running.intake.text.may_wait = is_flat;
}

/// Makes the aggregator refuse text that is not UTF-8, for input that came through Arrow's C
/// interface.
pub fn distrust_text(running: &mut Aggregator) {
    running.intake.text.is_wanted = true;
}

/// As [`Aggregator::push_stream`], for a stream that may fill one buffer again for each batch.
pub fn push_lent(
    running: &mut Aggregator,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    running.read(batches, true)
}

/// The columns that an aggregator reads. One that has no type yet is of nulls.
pub fn input_of(running: &Aggregator) -> SchemaRef {
    let columns = running.intake.schema.fields().iter().zip(running.intake.seen());
    let fields =
        columns.map(|(field, seen)| match running.inference.is_some() && !seen.has_values {
            true => Field::new(field.name(), DataType::Null, true).into(),
            false => field.clone(),
        });
    Schema::new(Vec::from_iter(fields)).into()
}

/// Starts an aggregator whose state will not be saved.
pub fn start_for_one_run(
    question: &GroupBy,
    schema: &Schema,
    is_inferred: bool,
) -> Result<Aggregator> {
    match is_inferred {
        true => Aggregator::inferring(&question.question, schema, Sketches::ByValue),
        false => Aggregator::new(question.question.clone(), schema, Sketches::ByValue),
    }
}

/// As [`Store::put`], of the rows that an aggregator has had.
pub fn put_folded(store: &Store, name: &str, running: &mut Aggregator) -> Result<()> {
    store.put_folded(name, running)
}

/// Runs some tasks on the aggregator's threads. Together they go through `bytes`, which decides how
/// many threads.
pub fn share_work<T: Send>(
    running: &Aggregator,
    bytes: usize,
    tasks: Vec<T>,
    work: impl Fn(T) + Sync,
) -> Result<()> {
    let kernel = running.kernel()?;
    let work = |task| {
        work(task);
        Ok(())
    };
    kernel.team().map(kernel.threads_for_bytes(bytes as u64), tasks, work).map(drop)
}

/// The filter that a lazy source of this schema may apply for a question, as JSON. A stream has none,
/// since the rows that it rejects move its time.
pub fn pushdown_of(question: &GroupBy, schema: &Schema) -> Option<String> {
    let filter = question.question.filter.as_ref().filter(|_| question.question.panes.is_none());
    Some(pushdown(filter?, schema)?.to_string())
}

/// A question from its JSON, in which the aggregates beside a formula may have any names.
pub fn question_of(json: &str) -> Result<GroupBy> {
    let record: QuestionRecord = serde_json::from_str(json).map_err(Error::argument)?;
    Ok(GroupBy { question: record.read().map_err(Error::argument)?.with_formulas_added_anew() })
}

/// A condition from its part of a question's JSON.
pub fn condition_of(json: &str) -> Result<Condition> {
    serde_json::from_str(json).map(Condition::of_node).map_err(Error::argument)
}
