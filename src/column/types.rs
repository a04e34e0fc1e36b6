//! Which Arrow types keyfold takes, and what they become once their encodings are undone.

use std::slice::from_ref;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};

use crate::error::{Error, Result};

/// Types are walked recursively, so their depth is bounded to keep the stack safe.
pub const MAX_DEPTH: usize = 32;

/// The fields that a type holds. A dictionary's values have none.
pub(crate) fn child_fields(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => from_ref(item),
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => from_ref(item),
        Struct(fields) => fields,
        _ => &[],
    }
}

pub(super) fn children(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::Dictionary(_, values) => vec![values],
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field.data_type()).collect(),
        _ => child_fields(data_type).iter().map(|field| field.data_type()).collect(),
    }
}

/// The type with each of its [`child_fields`] rewritten.
pub(super) fn map_fields(data_type: &DataType, rewrite: impl Fn(&Field) -> Field) -> DataType {
    use DataType::*;
    let new = |field: &FieldRef| Arc::new(rewrite(field));
    match data_type {
        List(item) => List(new(item)),
        LargeList(item) => LargeList(new(item)),
        ListView(item) => ListView(new(item)),
        LargeListView(item) => LargeListView(new(item)),
        FixedSizeList(item, size) => FixedSizeList(new(item), *size),
        Map(entries, sorted) => Map(new(entries), *sorted),
        RunEndEncoded(ends, values) => RunEndEncoded(ends.clone(), new(values)),
        Struct(fields) => Struct(fields.iter().map(new).collect()),
        other => other.clone(),
    }
}

/// Whether the type, or any type nested in it, passes `test`.
pub(crate) fn contains(data_type: &DataType, test: &impl Fn(&DataType) -> bool) -> bool {
    test(data_type) || children(data_type).into_iter().any(|child| contains(child, test))
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

pub(crate) fn is_binary(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

/// Whether rows refer to values that others may share, and so are not [plain](plain_type).
pub(crate) fn is_encoded(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Dictionary(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_))
}

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_))
}

/// Refuses, by column name, a type that keyfold cannot group or aggregate.
pub(crate) fn check_supported(column: &str, data_type: &DataType) -> Result<()> {
    let mut pending = vec![(data_type, 0)];
    let mut refusal = None;
    while let Some((part, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            let reason = format!("column {column:?} is nested more than {MAX_DEPTH} levels deep");
            return Err(Error::too_large(reason));
        }
        refusal = refusal.or(match part {
            DataType::Map(entry, _) if children(entry.data_type()).len() != 2 => {
                Some("a map's entries must be a key and a value")
            }
            DataType::Union(..) => Some("unions are not supported; cast it"),
            _ => None,
        });
        pending.extend(children(part).into_iter().map(|child| (child, depth + 1)));
    }
    refusal.map_or(Ok(()), |reason| Err(Error::unsupported(column, data_type, reason)))
}

/// The type with every dictionary, run-end encoding and list view in it undone.
pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => plain_type(values),
        RunEndEncoded(_, values) => plain_type(values.data_type()),
        ListView(item) => List(Arc::new(plain_field(item))),
        LargeListView(item) => LargeList(Arc::new(plain_field(item))),
        other => map_fields(other, plain_field),
    }
}

/// A field of runs takes on the metadata of its values, where their extension type is named.
pub(crate) fn plain_field(field: &Field) -> Field {
    let mut plain = field.clone().with_data_type(plain_type(field.data_type()));
    if let DataType::RunEndEncoded(_, values) = field.data_type() {
        plain.metadata_mut().extend(plain_field(values).metadata().clone());
    }
    plain
}

/// The number that all valid values of a type of time are multiples of.
pub(crate) fn time_step(data_type: &DataType) -> u64 {
    if *data_type == DataType::Date64 { 86_400_000 } else { 1 }
}

pub(crate) fn precision_and_scale(data_type: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    match *data_type {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => Some((p, s)),
        _ => None,
    }
}

/// A stored 1 stands for `factor / 10^scale`, which for times is in seconds.
pub(crate) fn stored_unit(data_type: &DataType) -> (i32, i32) {
    use DataType::*;
    match data_type {
        Date32 => (86_400, 0),
        Date64 => (1, 3),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => (1, 0),
            TimeUnit::Millisecond => (1, 3),
            TimeUnit::Microsecond => (1, 6),
            TimeUnit::Nanosecond => (1, 9),
        },
        other => (1, precision_and_scale(other).map_or(0, |(_, scale)| scale.into())),
    }
}
