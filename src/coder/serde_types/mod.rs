//! Any type that serde reads and writes, as columns. `serde_arrow` builds the arrays.

mod blanks;
mod reader;
mod tracing;
mod unions;

use std::marker::PhantomData;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::ArrayBuilder;
use serde_arrow::utils::Item;

use self::blanks::find_blanks;
pub(crate) use self::reader::deserialize_rows;
use self::reader::deserialize_values;
use self::unions::without_unions;
use super::primitive::verify_type;
use super::refs::Refs;
use super::{Coder, debug_by_name, encode_by_iterator, short_type_name};
use crate::column::contains;
use crate::error::{Error, Result};

/// Codes a type that serde reads and writes, a column for each field. It needs the feature `serde`.
///
/// The columns hold what serde is given, so chrono's times and `Uuid` are text, and a field that
/// serde skips comes back as its default. Enums have the layout that `#[derive(Element)]` gives them.
/// [`Create::of_serde`](crate::transforms::Create::of_serde) makes one for its values.
///
/// ```
/// use std::ops::Range;
/// use keyfold::coder::SerdeCoder;
/// use keyfold::prelude::*;
///
/// let spans = Map::of_coded(|start: i64| start..start + 5, SerdeCoder::<Range<i64>>::of(&[])?);
/// let spans = Pipeline::new().apply(Create::of([10_i64]))?.apply(spans)?;
/// assert_eq!(spans.schema().field(1).name(), "end");
/// assert_eq!(spans.collect()?, [10..15]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct SerdeCoder<T> {
    /// The column as `serde_arrow` builds it, and as the coder gives it.
    traced: marrow::datatypes::Field,
    field: Field,
    value: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned + 'static> SerdeCoder<T> {
    /// Finds the columns from the type. If it has a part that only its values describe, such as a
    /// time, a `Uuid` or a flattened struct, the columns are those that `samples` fill.
    ///
    /// # Errors
    /// If the samples give one field values of several types.
    pub fn of(samples: &[T]) -> Result<Self> {
        let traced = tracing::column_of(samples).map_err(unfit::<T>)?;
        let data_type = build::<T>(&traced, [].iter())?.data_type().clone();
        let field = Field::new("value", data_type, traced.nullable);
        Ok(Self { traced, field, value: PhantomData })
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        let array = build(&self.traced, values.clone())?;
        check_blanks(values, &array).map(|()| array)
    }
}

/// Reads back the first value with each pattern of blanks, and refuses one that has lost any.
fn check_blanks<'a, T: Serialize + DeserializeOwned + 'a>(
    values: impl Refs<'a, T>,
    array: &ArrayRef,
) -> Result<()> {
    let (mut seen, mut blanks, mut firsts) = (HashSet::new(), Vec::new(), Vec::new());
    for (row, value) in (0_u32..).zip(values) {
        find_blanks(value, &mut blanks);
        if !blanks.is_empty() && !seen.contains(&blanks) {
            seen.insert(blanks.clone());
            firsts.push((row, blanks.clone()));
        }
    }
    for (row, written) in firsts {
        let mut read = Vec::<T>::new();
        // A value that cannot be read at all is an error only for a step that reads it.
        let Ok(()) = deserialize_values(&array.slice(row as usize, 1), &mut read) else { continue };
        find_blanks(&read[0], &mut blanks);
        let mut kept = HashMap::<_, isize>::new();
        blanks.iter().for_each(|blank| *kept.entry(*blank).or_default() += 1);
        written.iter().for_each(|blank| *kept.entry(*blank).or_default() -= 1);
        if let Some(lost) = written.iter().find(|&blank| kept[blank] < 0) {
            let reason = format!("{lost}, as a column has one kind of null; use an enum");
            return Err(Error::InvalidRow {
                row: row.into(),
                field: lost.field.to_owned(),
                reason,
            });
        }
    }
    Ok(())
}

fn unfit<T>(error: impl std::fmt::Display) -> Error {
    Error::argument(format!("{} has no columnar form: {error}", short_type_name::<T>()))
}

fn build<'a, T: Serialize + 'a>(
    column: &marrow::datatypes::Field,
    values: impl Refs<'a, T>,
) -> Result<ArrayRef> {
    let mut builder =
        ArrayBuilder::from_marrow(std::slice::from_ref(column)).map_err(unfit::<T>)?;
    builder.reserve(values.len());
    for (row, value) in (0..).zip(values) {
        builder.push(Item(value)).map_err(|error| Error::InvalidRow {
            row,
            field: "value".to_owned(),
            reason: error.to_string(),
        })?;
    }
    let array = builder.into_marrow().map_err(unfit::<T>)?.remove(0);
    without_unions(&array.try_into().map_err(unfit::<T>)?)
}

debug_by_name!(SerdeCoder<T>);

impl<T: Serialize + DeserializeOwned + 'static> Coder for SerdeCoder<T> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        self.field.clone()
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        deserialize_values(array, out)
    }

    fn verify_deterministic(&self) -> Result<()> {
        if contains(self.field.data_type(), &|part| matches!(part, DataType::List(_))) {
            return Err(Error::nondeterministic("serde writes sets as lists, in any order"));
        }
        verify_type(self.field.data_type())
    }

    fn name(&self) -> String {
        format!("SerdeCoder({})", short_type_name::<T>())
    }
}
