//! Where pipelines meet record batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::FindCoder;
use crate::batch::check_schema;
use crate::coder::{CoderRegistry, Element, Reading, Row, RowCoder, columns_of};
use crate::column::batch;
use crate::error::{Error, Result};
use crate::pipeline::{Bundle, PCollection, PTransform, Pipeline, Windowing, named};

/// See [`Create::from_batches`](super::Create::from_batches).
pub struct FromBatches<T> {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    coder: FindCoder<T>,
    name: Option<String>,
}

named!(FromBatches<T>, "Create.FromBatches", name);

impl FromBatches<Row> {
    pub(super) fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { coder: rows_of(schema.clone()), schema, batches, name: None }
    }

    /// Reads the rows as `T`: a derived struct takes columns by name, and a tuple or a single value
    /// by position. Times and decimals keep their column's unit or scale. Any other column whose type
    /// differs from the coder's is cast, and a value that this would change is an error.
    pub fn with_type<T: Element>(self) -> FromBatches<T> {
        FromBatches {
            schema: self.schema,
            batches: self.batches,
            coder: Arc::new(CoderRegistry::get_coder),
            name: self.name,
        }
    }
}

fn rows_of(schema: SchemaRef) -> FindCoder<Row> {
    Arc::new(move |_| Ok(Arc::new(RowCoder::of(schema.clone())?)))
}

impl<T: 'static> PTransform<Pipeline> for FromBatches<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        let coder = (self.coder)(pipeline.get_coder_registry())?;
        let coder = Reading::new(&self.schema, &coder)?.fitted(&self.schema, coder);
        let (reading, mut bundles, mut before) =
            (Reading::new(&self.schema, &coder)?, Vec::new(), 0);
        for batch in &self.batches {
            check_schema(&self.schema, batch)?;
            bundles.push(Bundle::new(reading.values(batch, before)?));
            before += batch.num_rows();
        }
        Ok(pipeline.add_step(self, Vec::new(), coder, Windowing::default(), move |_| {
            Ok(bundles.clone().into())
        }))
    }
}

type MapBatch = Arc<dyn Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync>;

/// Maps whole batches of a collection's [schema](PCollection::schema), row for row.
///
/// ```
/// use keyfold::arrow::array::{Int64Array, RecordBatch};
/// use keyfold::arrow::compute::kernels::numeric::mul;
/// use keyfold::prelude::*;
///
/// let doubled = MapBatches::<i64>::of(|batch| {
///     let values = mul(batch.column(0), &Int64Array::new_scalar(2))?;
///     Ok(RecordBatch::try_from_iter([("value", values)])?)
/// });
/// let numbers = Pipeline::new().apply(Create::of([1_i64, 2]))?;
/// assert_eq!(numbers.apply(doubled)?.collect()?, [2, 4]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct MapBatches<U> {
    function: MapBatch,
    coder: FindCoder<U>,
    name: Option<String>,
}

named!(MapBatches<U>, "MapBatches", name);

impl<U: Element> MapBatches<U> {
    /// The batches that `function` gives are read as `U`, as [`FromBatches::with_type`] reads them.
    pub fn of(
        function: impl Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Self {
        Self { function: Arc::new(function), coder: Arc::new(CoderRegistry::get_coder), name: None }
    }
}

impl MapBatches<Row> {
    /// Gives the schema of the rows that come out.
    #[must_use]
    pub fn with_schema(self, schema: impl Into<SchemaRef>) -> Self {
        Self { coder: rows_of(schema.into()), ..self }
    }
}

impl<T: 'static, U: 'static> PTransform<PCollection<T>> for MapBatches<U> {
    type Output = PCollection<U>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<U>> {
        let coder = (self.coder)(input.get_pipeline().get_coder_registry())?;
        let (function, from, to, schema) =
            (self.function.clone(), input.get_coder().field(), coder.clone(), input.schema());
        Ok(input.each_bundle(self, coder, move |bundle, before| {
            let mapped =
                function(&batch(schema.clone(), columns_of(&from, &bundle.values), bundle.len())?)?;
            if mapped.num_rows() != bundle.len() {
                let (given, made) = (bundle.len(), mapped.num_rows());
                return Err(Error::mismatch(format!(
                    "the function made {made} rows of {given}; use `Filter` or `FlatMap`"
                )));
            }
            Ok(vec![
                bundle
                    .with_values(Reading::new(mapped.schema_ref(), &to)?.values(&mapped, before)?),
            ])
        }))
    }
}
