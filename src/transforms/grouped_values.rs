//! Combines lists that are grouped already.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};

use super::keys::pairs;
use super::output_coder::{Inferred, OutputCoder, combining};
use super::pair_coders;
use crate::batch::{Agg, GroupBy};
use crate::coder::{Coder, CoderRef, KvCoder, short_type_name};
use crate::column::key_text;
use crate::combine::{Coded, CombineFn, Shared, lower};
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::pipeline::{Bundle, PCollection, PTransform, Transform, named};

/// See [`Combine::grouped_values`](super::Combine::grouped_values). A result keeps its element's
/// timestamp and windows.
pub struct GroupedValues<F, C = Inferred> {
    pub(super) combiner: Arc<F>,
    pub(super) output: C,
    pub(super) name: Option<String>,
}

named!(GroupedValues<F, C>, "Combine.GroupedValues", name);
combining!(GroupedValues);

/// One row an item, under the row of its list, so that the kernel folds them as it would per key.
fn items(bundle: &Bundle) -> Result<RecordBatch> {
    let lists = bundle.values.as_struct().column(1).as_list::<i32>();
    let rows: Vec<u32> = lists
        .offsets()
        .lengths()
        .zip(0..)
        .flat_map(|(length, row)| std::iter::repeat_n(row, length))
        .collect();
    Ok(RecordBatch::try_from_iter([
        ("value", lists.values().slice(lists.offsets().first() as usize, rows.len())),
        ("row", Arc::new(UInt32Array::from(rows))),
    ])?)
}

/// The kernel knows a list by its row, and the user by its key.
fn with_real_key(mut error: Error, keys: &[ArrayRef]) -> Error {
    if let Error::Overflow { key, .. } = &mut error
        && let Ok(row) = key.parse()
    {
        *key = key_text(keys, row);
    }
    error
}

impl<K: Send + 'static, V: 'static, F, C> PTransform<PCollection<(K, Vec<V>)>>
    for GroupedValues<F, C>
where
    F: CombineFn<V, Out: 'static>,
    C: OutputCoder<F::Out>,
{
    type Output = PCollection<(K, F::Out)>;

    fn apply(&self, input: PCollection<(K, Vec<V>)>) -> Result<Self::Output> {
        let (pipeline, (keys, lists)) = (input.get_pipeline(), pair_coders(input.get_coder())?);
        let not_a_list = || {
            Error::argument(format!("the values' coder must be a ListCoder, not {}", lists.name()))
        };
        let values: &CoderRef<V> =
            lists.__item_coder().and_then(|coder| coder.downcast_ref()).ok_or_else(not_a_list)?;
        let output = self
            .output
            .choose(self.combiner.output_coder(values), pipeline.get_coder_registry())?;
        let (combiner, coder) =
            (self.combiner.clone(), Arc::new(KvCoder::of(keys, output.clone())));
        let (shared, coders) = (combiner.clone(), (values.clone(), output.clone()));
        let name = short_type_name::<F>();
        let aggregate = Agg::unsaved(name, ["value"], move |columns, lowering| {
            let (values, output) = coders.clone();
            let value = Coded::in_column(columns[0].0, "value", values);
            lower(Shared::new(shared.clone()), value, output, lowering)
        });
        let question =
            GroupBy::new(["row"]).aggregate(format!("[{}]", self.get_name()), aggregate).sorted();
        let question = question
            .with_options(RunOptions::new().with_threads(1))
            .with_registry(pipeline.registry());
        question.start(items(&Bundle::new(input.get_coder().encode_checked(&[])?))?.schema())?;
        Ok(input.each_bundle(self, coder.clone(), move |bundle, _| {
            let (items, columns) = (items(bundle)?, bundle.values.as_struct().columns());
            let answer = question.run(items.schema(), &[items]);
            let answer = answer.map_err(|error| with_real_key(error, &columns[..1]))?;
            let mut folded = output.decode_all(answer.to_batch()?.column(1))?.into_iter();
            let result = |length| match length {
                0 => combiner.extract(combiner.create()),
                _ => Ok(folded.next().expect("one result for each list that has items")),
            };
            let results = columns[1]
                .as_list::<i32>()
                .offsets()
                .lengths()
                .map(result)
                .collect::<Result<Vec<_>>>()?;
            Ok(vec![bundle.with_values(pairs(
                &coder,
                columns[0].clone(),
                output.encode_checked(&results)?,
            )?)])
        }))
    }
}
