//! Puts a typed combine to the batch API, and turns its answer back into elements.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, TimestampMillisecondArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};

use crate::aggregate::Binder;
use crate::batch::{Agg, GroupBy};
use crate::coder::{CoderRef, CoderRegistry, short_type_name};
use crate::column::conform;
use crate::combine::{Coded, KeyedCombineFn, Shared, lower_keyed};
use crate::error::Result;
use crate::kernel::Spread;
use crate::pipeline::{Bundle, Panes, StepContext, Times, Windowing, Windows};
use crate::window::{PaneInfo, Timestamp, WindowFn};

/// A keyed combiner over the columns `key` and `value`.
pub(super) fn keyed_aggregate<
    K: Send + 'static,
    V: 'static,
    F: KeyedCombineFn<K, V, Out: 'static>,
>(
    combiner: Arc<F>,
    keys: CoderRef<K>,
    values: CoderRef<V>,
    output: CoderRef<F::Out>,
) -> Agg {
    Agg::lowered(short_type_name::<F>().to_owned(), ["key", "value"], move |columns, lowering| {
        let [(key, key_field), (value, value_field)] = [columns[0], columns[1]];
        let key = |binder: &mut Binder| {
            Ok(Coded { operand: binder.column(key, key_field)?, coder: keys.clone() })
        };
        let value =
            Coded { operand: lowering.binder.column(value, value_field)?, coder: values.clone() };
        lower_keyed(Shared::new(combiner.clone()), key, value, output.clone(), lowering)
    })
}

/// How the windows of a step's input are given to the kernel.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Global,
    /// As times, for it to assign.
    Assigned,
    /// As two more keys.
    Known,
}

/// A combine over the columns `key`, if it has keys, and `value`.
pub(super) struct Grouping {
    pub key: Option<Field>,
    pub value: Field,
    pub name: String,
    pub aggregate: Agg,
    pub spread: Option<Spread>,
    pub windowing: Windowing,
    pub registry: Arc<CoderRegistry>,
}

impl Grouping {
    /// The windowing of the results.
    pub fn output_windowing(&self) -> Windowing {
        Windowing {
            is_merged: matches!(self.windowing.window_fn, WindowFn::Sessions(_)),
            ..self.windowing.clone()
        }
    }

    fn schema(&self, form: Form) -> SchemaRef {
        let mut fields: Vec<_> = self.key.iter().map(|key| key.clone().with_name("key")).collect();
        fields.extend([
            self.value.clone().with_name("value"),
            Field::new("timestamp", DataType::Int64, false),
        ]);
        match form {
            Form::Global => {}
            Form::Assigned => fields.push(Field::new(
                "time",
                DataType::Timestamp(TimeUnit::Millisecond, None),
                false,
            )),
            Form::Known => {
                fields.extend(["start", "end"].map(|name| Field::new(name, DataType::Int64, false)))
            }
        }
        Arc::new(Schema::new(fields))
    }

    fn question(&self, form: Form) -> GroupBy {
        let keys = self
            .key
            .iter()
            .map(|_| "key")
            .chain(["start", "end"].into_iter().filter(|_| form == Form::Known));
        // No name of a step can clash with a column's once it is in brackets.
        let mut question =
            GroupBy::new(keys).aggregate(format!("[{}]", self.name), self.aggregate.clone());
        if form == Form::Assigned {
            question = question.window("time", self.windowing.window_fn.clone());
        }
        question.in_pipeline(self.registry.clone(), Some("timestamp"), self.spread.clone())
    }

    /// Finds what can be found without running.
    pub fn check(&self) -> Result<()> {
        self.question(Form::Global).start(self.schema(Form::Global)).map(drop)
    }

    /// Runs it. `join` makes the elements from their keys, if any, and their results.
    pub fn run(
        &self,
        cx: &mut StepContext<'_>,
        join: impl Fn(Option<ArrayRef>, ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Vec<Bundle>> {
        let all =
            |test: fn(&Windows) -> bool| cx.input().iter().all(|bundle| test(&bundle.windows));
        let (form, bundles) = if all(Windows::is_global) {
            (Form::Global, cx.input().to_vec())
        } else if all(|windows| matches!(windows, Windows::At(_))) {
            (Form::Assigned, cx.input().to_vec())
        } else {
            (Form::Known, self.windowing.expand(cx.input())?)
        };
        let (schema, mut constants) = (self.schema(form), Constants::default());
        let batches = bundles.iter().map(|bundle| {
            Ok(RecordBatch::try_new(schema.clone(), self.columns(bundle, form, &mut constants))?)
        });
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let answer = self.question(form).with_options(cx.options.clone()).run(schema, &batches)?;
        cx.report = Some(answer.report().clone());
        answer.batches().iter().map(|batch| self.bundle(batch, form, &join)).collect()
    }

    fn columns(&self, bundle: &Bundle, form: Form, constants: &mut Constants) -> Vec<ArrayRef> {
        let mut each = |times: &Times| constants.each(times, bundle.len());
        let integers = |values| Arc::new(Int64Array::new(values, None)) as ArrayRef;
        let mut columns = match self.key {
            Some(_) => bundle.values.as_struct().columns().to_vec(),
            None => vec![bundle.values.clone()],
        };
        columns.push(integers(each(&bundle.times)));
        match &bundle.windows {
            _ if form == Form::Global => {}
            Windows::At(times) => {
                columns.push(Arc::new(TimestampMillisecondArray::new(each(times), None)))
            }
            Windows::Known(starts, ends) => {
                columns.extend([integers(each(starts)), integers(each(ends))])
            }
        }
        columns
    }

    fn bundle(
        &self,
        answer: &RecordBatch,
        form: Form,
        join: impl Fn(Option<ArrayRef>, ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Bundle> {
        let last = answer.num_columns() - 1;
        let keys =
            self.key.as_ref().map(|key| conform(answer.column(0), key.data_type())).transpose()?;
        let values = join(keys, answer.column(last).clone())?;
        let bound = |column: usize| -> Result<_> {
            Ok(conform(answer.column(column), &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .values()
                .clone())
        };
        let (times, windows) = match form {
            Form::Global => {
                (Times::Same(Timestamp::END_OF_GLOBAL_WINDOW.millis()), Windows::GLOBAL)
            }
            _ => {
                let ends: ScalarBuffer<_> = bound(last - 1)?
                    .iter()
                    .map(|&end| end.min(self.windowing.last_end()))
                    .collect();
                let times = Times::Each(ends.iter().map(|end| end - 1).collect());
                (times, Windows::Known(Times::Each(bound(last - 2)?), Times::Each(ends)))
            }
        };
        Ok(Bundle { values, times, windows, panes: Panes::Same(PaneInfo::ON_TIME_AND_ONLY_FIRING) })
    }
}

/// Lets bundles share the column of a time that all their elements have.
#[derive(Default)]
struct Constants(Option<ScalarBuffer<i64>>);

impl Constants {
    fn each(&mut self, times: &Times, rows: usize) -> ScalarBuffer<i64> {
        let Times::Same(time) = times else { return times.each(rows) };
        self.0.take_if(|column| column.len() < rows || column.first() != Some(time));
        self.0.get_or_insert_with(|| times.each(rows)).slice(0, rows)
    }
}
