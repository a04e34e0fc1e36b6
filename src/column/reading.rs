//! Which columns a Rust type can be read from.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef};

use super::convert::{cast_exactly, converted};
use super::nested::map_children;
use super::plain::{conform, plain};
use super::types::{child_fields, contains, is_binary, is_interval, is_text, plain_type};
use super::zone::is_utc;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Never,
    /// A cast may change a value without failing.
    IfUnchanged,
    IfCast,
}

fn fit(from: &DataType, to: &DataType) -> Fit {
    use DataType::*;
    let only = |holds: bool, fit: Fit| if holds { fit } else { Fit::Never };
    let members = |from: &[FieldRef], to: &[FieldRef]| {
        let fits = from.iter().zip(to).map(|(from, to)| fit(from.data_type(), to.data_type()));
        only(from.len() == to.len(), fits.min().unwrap_or(Fit::IfCast))
    };
    match (from, to) {
        (Null, _) | (Float16, Float32) => Fit::IfCast,
        (Struct(from), Struct(to)) => {
            only(from.iter().zip(to).all(|(from, to)| from.name() == to.name()), members(from, to))
        }
        (List(from) | LargeList(from) | FixedSizeList(from, _), List(to) | LargeList(to)) => {
            fit(from.data_type(), to.data_type())
        }
        // The cast fails for a list of another length.
        (List(from) | LargeList(from), FixedSizeList(to, _)) => {
            fit(from.data_type(), to.data_type())
        }
        (FixedSizeList(from, size), FixedSizeList(to, wanted)) => {
            only(size == wanted, fit(from.data_type(), to.data_type()))
        }
        (Map(from, _), Map(to, _)) => {
            members(child_fields(from.data_type()), child_fields(to.data_type()))
        }
        // Without its zone it could mean the local time or that of UTC.
        (Timestamp(_, Some(zone)), Timestamp(_, None) | Date32) if !is_utc(zone) => Fit::Never,
        (Timestamp(from, _), Timestamp(to, _)) if from <= to => Fit::IfCast,
        _ if from == to => Fit::IfCast,
        (Timestamp(..) | Date32 | Date64, Timestamp(..) | Date32)
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_), Duration(_)) => Fit::IfUnchanged,
        (_, Float64) => only(from.is_numeric(), Fit::IfCast),
        (_, Int32 | Int64) if from.is_temporal() && !is_interval(from) => {
            only(from.primitive_width() <= to.primitive_width(), Fit::IfCast)
        }
        _ if from.is_integer() && to.is_integer() => Fit::IfCast,
        _ if from.is_integer() || from.is_decimal() => {
            only(to.is_integer() || to.is_decimal(), Fit::IfUnchanged)
        }
        _ => only(is_text(from) && is_text(to) || is_binary(from) && is_binary(to), Fit::IfCast),
    }
}

/// Refuses a column that values of type `wanted` cannot be read from.
pub(crate) fn check_convertible(column: &str, found: &DataType, wanted: &DataType) -> Result<()> {
    if fit(&plain_type(found), &plain_type(wanted)) > Fit::Never {
        return Ok(());
    }
    Err(Error::unsupported(column, found, format!("its Rust type is read from {wanted}; cast it")))
}

/// A [convertible](check_convertible) column as `wanted`, or an error where a value would change.
pub(crate) fn read_as(column: &str, array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let array = &with_nearest_floats(array, wanted)?;
    match fit(&plain_type(array.data_type()), &plain_type(wanted)) {
        Fit::IfUnchanged => conform(&cast_exactly(column, array, &plain_type(wanted))?, wanted),
        _ => conform(array, wanted),
    }
}

/// Makes the nearest floats of the decimals that are `wanted` as floats. Arrow's cast rounds twice.
fn with_nearest_floats(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    if !contains(array.data_type(), &DataType::is_decimal)
        || !contains(wanted, &DataType::is_floating)
    {
        return Ok(array.clone());
    }
    let (array, members) = (plain(array)?, child_fields(wanted));
    if array.data_type().is_decimal() {
        return converted(&array, wanted);
    }
    map_children(&array, &|place, child| with_nearest_floats(child, members[place].data_type()))
}
