//! Takes from each batch the columns that a question reads, by name.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::column::{RAW_DECIMAL, find, to_raw};
use crate::error::{Error, Result};
use crate::kernel::Rows;

/// The key under which a field of raw decimals has their type.
const DECIMAL_TYPE: &str = "keyfold:raw_decimal";

/// For keyfold's own bindings. Batches may have this schema in place of the one given, so that
/// decimals which are not aligned to 16 bytes can be imported without a copy.
#[doc(hidden)]
pub fn raw_decimals(schema: &Schema) -> Schema {
    let raw = |field: &FieldRef| match field.data_type() {
        DataType::Decimal128(..) => {
            let raw = Field::new(field.name(), RAW_DECIMAL, field.is_nullable());
            Arc::new(raw.with_metadata([(DECIMAL_TYPE, field.data_type().to_string())]))
        }
        _ => field.clone(),
    };
    Schema::new(schema.fields().iter().map(raw).collect::<Vec<_>>())
}

pub(super) struct Intake {
    /// The columns that are read.
    pub schema: SchemaRef,
    /// The last batch's schema, which the next is likely to share, and their places in it.
    last: Option<(SchemaRef, Vec<usize>)>,
}

impl Intake {
    pub fn new(schema: Schema) -> Self {
        Self { schema: Arc::new(schema), last: None }
    }

    pub fn rows_of(&mut self, batch: &RecordBatch) -> Result<Rows> {
        let given = batch.schema_ref();
        let (_, places) = match self.last.take().filter(|(last, _)| last == given) {
            Some(last) => self.last.insert(last),
            None => {
                let places = self.schema.fields().iter().map(|wanted| place_of(wanted, given));
                self.last.insert((given.clone(), places.collect::<Result<_>>()?))
            }
        };
        let columns = places.iter().map(|&place| to_raw(batch.column(place))).collect();
        Ok(Rows::new(columns, batch.num_rows()))
    }
}

fn place_of(wanted: &Field, given: &Schema) -> Result<usize> {
    let name = wanted.name();
    let (place, found) = find(given, name).map_err(|error| match error {
        Error::UnknownColumn { .. } => Error::mismatch(format!("the batch lacks column {name:?}")),
        other => other,
    })?;
    let decimal = found.metadata().get(DECIMAL_TYPE).filter(|_| found.data_type() == &RAW_DECIMAL);
    let decimal = decimal
        .and_then(|text| text.parse().ok())
        .filter(|parsed| matches!(parsed, DataType::Decimal128(..)));
    match decimal.as_ref().unwrap_or(found.data_type()) {
        found if found == wanted.data_type() => Ok(place),
        found => Err(Error::mismatch(format!(
            "column {name:?} has type {found}, not {}",
            wanted.data_type()
        ))),
    }
}
