//! The one order of values, which every comparison and every sorted answer follows.
//!
//! Categories go by their declared order and intervals by their length. Structs and lists go member
//! by member, with a null after any value. Descending is the exact reverse of that, except that a
//! column's own nulls stay last. Only the typed API, which follows Rust, has other [`InnerNulls`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, StructArray, new_empty_array};
use arrow::compute::{SortOptions, is_null};
use arrow::datatypes::Decimal128Type;

use super::arrays::record;
use super::byte_column::ByteColumn;
use super::bytes::ByteCodec;
use super::intervals::{interval_length, interval_parts};
use super::logical::{InnerNulls, LogicalType};
use super::nested::map_children;
use super::types::is_interval;
use crate::error::Result;

/// Turns rows of some plain columns into byte strings that sort as they do, and back.
pub(crate) struct Collation {
    columns: Vec<(LogicalType, bool)>,
    codec: ByteCodec,
}

/// Whether a column's own nulls need a column of flags, as they sort unlike those inside it.
fn has_flags((logical, descends): &(LogicalType, bool)) -> bool {
    *descends && logical.storage.is_nested() && logical.inner_nulls != InnerNulls::Last
}

impl Collation {
    /// The collation of values that are not null. A string is then its own bytes.
    pub fn of_values(logical: &LogicalType) -> Result<Self> {
        let encoded = ranked(logical, &new_empty_array(&logical.storage))?.data_type().clone();
        let codec = if logical.inner_nulls == InnerNulls::Least && encoded.is_nested() {
            ByteCodec::sorting([(encoded, SortOptions { descending: false, nulls_first: true })])?
        } else {
            ByteCodec::new(&encoded)?
        };
        Ok(Self { columns: vec![(logical.clone(), false)], codec })
    }

    /// The collation of rows of several columns, each given with whether it descends.
    pub fn of_rows(columns: Vec<(LogicalType, bool)>) -> Result<Self> {
        let mut fields = Vec::new();
        for column @ (logical, descending) in &columns {
            if has_flags(column) {
                fields.push((arrow::datatypes::DataType::Boolean, SortOptions::default()));
            }
            let order = SortOptions { descending: *descending, nulls_first: has_flags(column) };
            fields.push((
                ranked(logical, &new_empty_array(&logical.storage))?.data_type().clone(),
                order,
            ));
        }
        Ok(Self { codec: ByteCodec::sorting(fields)?, columns })
    }

    pub fn encode(&self, arrays: &[ArrayRef]) -> Result<ByteColumn> {
        let mut encoded: Vec<ArrayRef> = Vec::with_capacity(arrays.len());
        for (column, array) in self.columns.iter().zip(arrays) {
            if has_flags(column) {
                encoded.push(Arc::new(is_null(array)?));
            }
            encoded.push(ranked(&column.0, array)?);
        }
        self.codec.encode(&encoded)
    }

    /// A null string gives nulls.
    pub fn decode(&self, strings: LargeBinaryArray) -> Result<Vec<ArrayRef>> {
        let mut decoded = self.codec.decode(strings)?.into_iter();
        let column = |column: &(LogicalType, bool)| {
            let array = decoded.nth(has_flags(column).into()).expect("the codec has our columns");
            unranked(&column.0, &array)
        };
        self.columns.iter().map(column).collect()
    }
}

/// Puts a rank in front of each value that does not sort as it is stored.
fn ranked(logical: &LogicalType, array: &ArrayRef) -> Result<ArrayRef> {
    let ranks: ArrayRef = match &logical.categories {
        _ if logical.sorts_as_stored() => return Ok(array.clone()),
        Some(categories) => Arc::new(categories.ranks_of(array)?),
        None if is_interval(&logical.storage) => {
            Arc::new(interval_parts(array)?.unary::<_, Decimal128Type>(interval_length))
        }
        None => return map_children(array, &|place, child| ranked(&logical.members[place], child)),
    };
    let pairs = record([("rank", ranks), ("value", array.clone())]);
    let (fields, columns, _) = pairs.as_struct().clone().into_parts();
    Ok(Arc::new(StructArray::try_new(fields, columns, array.logical_nulls())?))
}

fn unranked(logical: &LogicalType, array: &ArrayRef) -> Result<ArrayRef> {
    if logical.sorts_as_stored() {
        Ok(array.clone())
    } else if logical.categories.is_some() || is_interval(&logical.storage) {
        Ok(array.as_struct().column(1).clone())
    } else {
        map_children(array, &|place, child| unranked(&logical.members[place], child))
    }
}
