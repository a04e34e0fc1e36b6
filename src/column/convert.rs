//! Gives a column another type of its kind, provided that no value changes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait,
    StringArray, StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};

use super::arrays::offsets;
use super::nested::reached;
use super::plain::{Floats, canonical, plain};
use super::text::{key_text, one_form, type_text};
use super::types::{child_fields, is_text, precision_and_scale};
use super::widening::holds_every;
use super::zone::is_same_zone;
use crate::error::{Error, Result};

/// Whether plain types differ at most in form, width or unit. Their members are not looked at.
pub(super) fn holds_same_kind(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Timestamp(_, Some(from)), Timestamp(_, Some(to))) => is_same_zone(from, to),
        (Timestamp(_, None), Timestamp(_, None)) | (Duration(_), Duration(_)) => true,
        (Date32 | Date64, Date32 | Date64) | (Time32(_) | Time64(_), Time32(_) | Time64(_)) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (List(_) | LargeList(_), List(_) | LargeList(_)) | (Map(..), Map(..)) => true,
        (FixedSizeList(_, from), FixedSizeList(_, to)) => from == to,
        (Struct(from), Struct(to)) => from.len() == to.len(),
        _ => from == to || is_text(from) && is_text(to) || from.is_numeric() && to.is_numeric(),
    }
}

/// Where `fields[place]` is among the fields of another struct.
pub(super) fn place_of(fields: &[FieldRef], place: usize, others: &[FieldRef]) -> Option<usize> {
    let is_named = |other: &FieldRef| other.name() == fields[place].name();
    others
        .get(place)
        .filter(|other| is_named(other))
        .map(|_| place)
        .or_else(|| others.iter().position(is_named))
}

/// The array as `data_type`, or an error that names the first row whose value that would change.
pub fn cast_exactly(column: &str, array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let given = plain(array)?;
    let failed = |error| {
        Error::mismatch(format!("column {column:?} cannot be read as {data_type}: {error}"))
    };
    let cast = converted(&given, data_type).map_err(failed)?;
    if holds_every(&given, data_type)
        || one_form(&type_text(given.data_type())) == one_form(&type_text(data_type))
    {
        return Ok(cast);
    }
    let back = converted(&plain(&cast)?, given.data_type()).map_err(failed)?;
    let [before, after] = [&given, &back].map(|array| canonical(array, Floats::OneNanOneZero));
    let (before, after) = (before?, after?);
    let changed = (before.as_ref() != after.as_ref()).then(|| {
        (0..given.len()).find(|&row| before.slice(row, 1).as_ref() != after.slice(row, 1).as_ref())
    });
    let Some(row) = changed.flatten() else { return Ok(cast) };
    let value = key_text(&[given], row);
    Err(Error::InvalidRow {
        row: row as u64,
        field: column.to_owned(),
        reason: format!("{value} does not fit {data_type}; declare a wider schema"),
    })
}

/// A plain array as another type, in which a value that does not fit may change or be null.
pub(super) fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let (rows, nulls) = (array.len(), array.nulls().cloned());
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (Null, _) | (_, Null) => new_null_array(to, rows),
        (Struct(from), Struct(fields)) => {
            let member = |(place, field): (usize, &FieldRef)| match place_of(fields, place, from) {
                Some(at) => converted(array.as_struct().column(at), field.data_type()),
                None => Err(Error::mismatch(format!("it has no member {:?}", field.name()))),
            };
            let columns = fields.iter().enumerate().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?)
        }
        (List(_), List(_) | LargeList(_)) => list(array.as_list::<i32>(), to)?,
        (LargeList(_), List(_) | LargeList(_)) => list(array.as_list::<i64>(), to)?,
        (FixedSizeList(_, from), FixedSizeList(item, size)) if from == size => {
            let items = converted(array.as_fixed_size_list().values(), item.data_type())?;
            Arc::new(FixedSizeListArray::try_new_with_length(
                item.clone(),
                *size,
                items,
                nulls,
                rows,
            )?)
        }
        (Map(..), Map(entry, sorted)) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            let (offsets, entries) = reached(array.as_map().offsets(), &entries);
            let fields = child_fields(entry.data_type());
            let parts = entries.as_struct().columns().iter().zip(fields);
            let parts = parts.map(|(part, field)| converted(part, field.data_type()));
            let entries = StructArray::try_new(fields.into(), parts.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        // Arrow's own casts between the two round in ways that can undo each other.
        (from, to) if from.is_decimal() && to.is_floating() => {
            cast(&cast(&cast(array, &Utf8)?, &Float64)?, to)?
        }
        (from, to) if from.is_floating() && to.is_decimal() => exact_decimals(array, to)?,
        _ => cast(array, to)?,
    })
}

/// Null where a float has more places than the decimal.
fn exact_decimals(floats: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let places = precision_and_scale(to).map_or(0, |(_, scale)| scale.max(0));
    // A float has as many decimal places as binary ones.
    let fits = |float: &f64| (float * 2_f64.powi(places.into())).fract() == 0.0;
    let text =
        |float: Option<f64>| float.filter(fits).map(|float| format!("{float:.*}", places as usize));
    let texts: StringArray =
        cast(floats, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(text).collect();
    Ok(cast(&texts, to)?)
}

fn list<O: OffsetSizeTrait>(lists: &GenericListArray<O>, to: &DataType) -> Result<ArrayRef> {
    let (ends, items) = reached(lists.offsets(), lists.values());
    let (item, nulls) = (child_fields(to)[0].clone(), lists.nulls().cloned());
    let items = converted(&items, item.data_type())?;
    Ok(match to {
        DataType::List(_) => {
            Arc::new(GenericListArray::try_new(item, offsets(ends.lengths())?, items, nulls)?)
        }
        _ => Arc::new(GenericListArray::try_new(
            item,
            OffsetBuffer::<i64>::from_lengths(ends.lengths()),
            items,
            nulls,
        )?),
    })
}
