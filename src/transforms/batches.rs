//! Where pipelines meet record batches.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::FindCoder;
use crate::batch::check_schema;
use crate::coder::{CoderRef, CoderRegistry, Element, Row, RowCoder};
use crate::column::find;
use crate::column::{batch, check_convertible, check_supported, plain_field, read_as};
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
    /// A struct's members are found by name, and a tuple's or a single value by position.
    fn new<T: 'static>(schema: &Schema, coder: &CoderRef<T>) -> Result<Self> {
        let field = coder.field();
        let (wanted, given) = (schema_of(&field), schema.fields().len());
        let is_struct = matches!(field.data_type(), DataType::Struct(_)) && !field.is_nullable();
        let is_tuple = coder.as_kv().is_some() || wanted.index_of("0").is_ok_and(|at| at == 0);
        let columns: Vec<_> = if is_struct && !is_tuple {
            let column = |wanted: &Arc<Field>| Ok(find(schema, wanted.name())?.0);
            wanted.fields().iter().map(column).collect::<Result<_>>()?
        } else if wanted.fields().len() == given {
            (0..given).collect()
        } else {
            return Err(Error::mismatch(format!(
                "the type reads {} columns by position, and there are {given}",
                wanted.fields().len()
            )));
        };
        for (found, wanted) in
            columns.iter().map(|&column| schema.field(column)).zip(wanted.fields())
        {
            check_supported(found.name(), found.data_type())?;
            check_convertible(found.name(), found.data_type(), wanted.data_type())?;
        }
        Ok(Self { field, wanted, columns })
    }

    /// The coder in the units of the columns that it reads, so that none need be copied or overflow.
    fn fitted<T: 'static>(&self, schema: &Schema, coder: CoderRef<T>) -> CoderRef<T> {
        let mut found = self.columns.iter().map(|&column| plain_field(schema.field(column)));
        let found = match self.field.data_type() {
            DataType::Struct(_) if !self.field.is_nullable() => {
                Some(DataType::Struct(found.collect()))
            }
            _ => found.next().map(|only| only.data_type().clone()),
        };
        found.and_then(|found| coder.__fitted(&found)).unwrap_or(coder)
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
            let name = batch.schema_ref().field(column).name();
            read_as(name, batch.column(column), wanted.data_type())
                .map_err(|error| error.after_rows(before))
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
