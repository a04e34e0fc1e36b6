//! Where pipelines meet record batches.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::FindCoder;
use crate::batch::check_schema;
use crate::coder::{CoderRegistry, Element, Row, RowCoder};
use crate::column::{Maps, batch, check_convertible, check_supported, conform};
use crate::error::{Error, Result};
use crate::pipeline::{
    Bundle, PCollection, PTransform, Pipeline, Windowing, columns_of, named, schema_of,
};

/// Reads batches of one schema as the values of a coder's field.
struct Reading {
    field: Field,
    wanted: SchemaRef,
    /// The batch's column for each wanted one.
    columns: Vec<usize>,
}

impl Reading {
    /// Columns are matched by name if every wanted name is there, and otherwise by position.
    fn new(schema: &Schema, field: Field) -> Result<Self> {
        let wanted = schema_of(&field);
        let by_name: Option<Vec<_>> =
            wanted.fields().iter().map(|field| schema.index_of(field.name()).ok()).collect();
        let has_names = wanted.fields().len() > 1 && !wanted.fields().iter().all(is_positional);
        let by_position = || {
            (!has_names && schema.fields().len() == wanted.fields().len())
                .then(|| (0..schema.fields().len()).collect())
        };
        let Some(columns) = by_name.or_else(by_position) else {
            let name = wanted
                .fields()
                .iter()
                .map(|field| field.name())
                .find(|name| schema.index_of(name).is_err());
            let available = schema.fields().iter().map(|field| field.name().clone()).collect();
            return Err(Error::UnknownColumn {
                name: name.cloned().unwrap_or_default(),
                available,
            });
        };
        for (found, wanted) in
            columns.iter().map(|&column| schema.field(column)).zip(wanted.fields())
        {
            check_supported(found.name(), found.data_type(), Maps::Allowed)?;
            check_convertible(found.name(), found.data_type(), wanted.data_type())?;
        }
        Ok(Self { field, wanted, columns })
    }

    /// `before` is the number of rows that came before the batch.
    fn values(&self, batch: &RecordBatch, before: usize) -> Result<ArrayRef> {
        let column = |(&column, wanted): (&usize, &Arc<Field>)| {
            let nulls = batch
                .column(column)
                .logical_nulls()
                .filter(|nulls| !wanted.is_nullable() && nulls.null_count() > 0);
            if let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
                let (field, reason) = (
                    batch.schema_ref().field(column).name().clone(),
                    "it is null, but its type has no `Option`",
                );
                return Err(Error::InvalidRow {
                    row: (before + row) as u64,
                    field,
                    reason: reason.to_owned(),
                });
            }
            conform(batch.column(column), wanted.data_type())
        };
        let mut columns = self
            .columns
            .iter()
            .zip(self.wanted.fields())
            .map(column)
            .collect::<Result<Vec<_>>>()?;
        match self.field.data_type() {
            DataType::Struct(fields) if !self.field.is_nullable() => Ok(Arc::new(
                StructArray::try_new_with_length(fields.clone(), columns, None, batch.num_rows())?,
            )),
            _ => Ok(columns.remove(0)),
        }
    }
}

/// Whether a field is a member of a tuple, whose name says nothing.
fn is_positional(field: &Arc<Field>) -> bool {
    matches!(field.name().as_str(), "key" | "value") || field.name().parse::<usize>().is_ok()
}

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
    /// by position. Only a column whose type differs from the coder's is copied.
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
        let (reading, mut bundles, mut before) =
            (Reading::new(&self.schema, coder.field())?, Vec::new(), 0);
        for batch in &self.batches {
            check_schema(&self.schema, batch)?;
            bundles.push(Bundle::new(reading.values(batch, before)?));
            before += batch.num_rows();
        }
        Ok(pipeline
            .add_step(self, Vec::new(), coder, Windowing::default(), move |_| Ok(bundles.clone())))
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
            (self.function.clone(), input.get_coder().field(), coder.field(), input.schema());
        Ok(input.each_bundle(self, coder, move |bundle, before| {
            let mapped =
                function(&batch(schema.clone(), columns_of(&from, &bundle.values), bundle.len())?)?;
            if mapped.num_rows() != bundle.len() {
                let (given, made) = (bundle.len(), mapped.num_rows());
                return Err(Error::mismatch(format!(
                    "the function made {made} rows of {given}; use `Filter` or `FlatMap`"
                )));
            }
            Ok(vec![bundle.with_values(
                Reading::new(mapped.schema_ref(), to.clone())?.values(&mapped, before)?,
            )])
        }))
    }
}
