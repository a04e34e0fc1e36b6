//! Which Arrow types keyfold takes, and what they become once their encodings are undone.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};

use crate::error::{Error, Result};

/// Types are walked recursively, so their depth is bounded to keep the stack safe.
const MAX_DEPTH: usize = 32;

/// Maps have no order of entries, so they can be carried along but not compared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Maps {
    Allowed,
    Refused,
}

pub(super) fn children(data_type: &DataType) -> Vec<&DataType> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => vec![item.data_type()],
        Map(item, _) | RunEndEncoded(_, item) => vec![item.data_type()],
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        Dictionary(_, values) => vec![values],
        _ => Vec::new(),
    }
}

/// Whether the type, or any type nested in it, passes `test`.
pub(crate) fn contains(data_type: &DataType, test: &impl Fn(&DataType) -> bool) -> bool {
    test(data_type) || children(data_type).into_iter().any(|child| contains(child, test))
}

pub(crate) fn has_runs(data_type: &DataType) -> bool {
    contains(data_type, &|part| matches!(part, DataType::RunEndEncoded(..)))
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

pub(crate) fn is_binary(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

/// Refuses, by column name, a type that keyfold cannot group or aggregate.
pub(crate) fn check_supported(column: &str, data_type: &DataType, maps: Maps) -> Result<()> {
    let mut pending = vec![(data_type, 0)];
    while let Some((part, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            let reason = format!("column {column:?} is nested more than {MAX_DEPTH} levels deep");
            return Err(Error::too_large(reason));
        }
        let refused = match part {
            DataType::Map(..) if maps == Maps::Refused => Some("maps cannot be compared"),
            DataType::Map(entry, _) if children(entry.data_type()).len() != 2 => {
                Some("a map's entries must be a key and a value")
            }
            DataType::Union(..) => Some("unions are not supported"),
            DataType::Interval(_) => Some("intervals are not supported; cast it to a duration"),
            DataType::ListView(_) | DataType::LargeListView(_) => {
                Some("list views are not supported; cast it to a list")
            }
            _ => None,
        };
        if let Some(reason) = refused {
            return Err(Error::unsupported(column, data_type, reason));
        }
        pending.extend(children(part).into_iter().map(|child| (child, depth + 1)));
    }
    Ok(())
}

/// The type with every dictionary and run-end encoding in it undone.
pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => plain_type(values),
        RunEndEncoded(_, values) => plain_type(values.data_type()),
        List(item) => List(plain_field(item)),
        LargeList(item) => LargeList(plain_field(item)),
        FixedSizeList(item, size) => FixedSizeList(plain_field(item), *size),
        Map(entries, sorted) => Map(plain_field(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(plain_field).collect()),
        other => other.clone(),
    }
}

fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(plain_type(field.data_type())))
}

pub(crate) fn precision_and_scale(data_type: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    match *data_type {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => Some((p, s)),
        _ => None,
    }
}

/// Refuses, by column name, a column that a cast to `wanted` could change the values of. Integers
/// may narrow, since that cast fails on a value that does not fit.
pub(crate) fn check_convertible(column: &str, found: &DataType, wanted: &DataType) -> Result<()> {
    fn keeps_values(from: &DataType, to: &DataType) -> bool {
        use DataType::*;
        match (from, to) {
            (Null, _) => true,
            (Struct(from), Struct(to)) => {
                let same = |(a, b): (&FieldRef, &FieldRef)| {
                    a.name() == b.name() && keeps_values(a.data_type(), b.data_type())
                };
                from.len() == to.len() && from.iter().zip(to).all(same)
            }
            (List(from) | LargeList(from) | FixedSizeList(from, _), List(to) | LargeList(to)) => {
                keeps_values(from.data_type(), to.data_type())
            }
            (Map(from, _), Map(to, _)) => {
                let pairs = children(from.data_type()).into_iter().zip(children(to.data_type()));
                pairs.into_iter().all(|(from, to)| keeps_values(from, to))
            }
            (Timestamp(from, _), Timestamp(to, _)) => from <= to,
            (Float16, Float32) => true,
            (_, Float64) => from.is_floating() || from.is_integer(),
            (_, Int32 | Int64) if from.is_temporal() => {
                from.primitive_width() <= to.primitive_width()
            }
            _ if from.is_integer() => to.is_integer(),
            _ => from == to || (is_text(from) && is_text(to)) || (is_binary(from) && is_binary(to)),
        }
    }
    if keeps_values(&plain_type(found), &plain_type(wanted)) {
        return Ok(());
    }
    Err(Error::unsupported(column, found, format!("its Rust type is read from {wanted}; cast it")))
}
