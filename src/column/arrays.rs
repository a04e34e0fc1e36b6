//! Small ways to build, join and cut arrays.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MutableArrayData, RecordBatch, RecordBatchOptions,
    StructArray, UInt32Array, make_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Field, Fields, SchemaRef};

use super::plain::plain;
use super::views::compact;
use crate::error::{Error, Result};

/// A batch that knows its row count even if it has no columns.
pub(crate) fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// 32-bit offsets for lists of these lengths, or an error where they would overflow.
pub(crate) fn offsets(lengths: impl Iterator<Item = usize>) -> Result<OffsetBuffer<i32>> {
    OffsetBuffer::try_from_lengths(lengths).map_err(|_| {
        Error::too_large("one array cannot hold more than 2^31 bytes of text or items of lists")
    })
}

/// Cuts `items` into consecutive lists of these lengths.
pub(crate) fn lists(lengths: impl Iterator<Item = usize>, items: ArrayRef) -> Result<ListArray> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(ListArray::try_new(field, offsets(lengths)?, items, None)?)
}

/// A struct of named columns, which has no nulls of its own.
pub(crate) fn record<const N: usize>(columns: [(&str, ArrayRef); N]) -> ArrayRef {
    let field =
        |name, column: &ArrayRef| Arc::new(Field::new(name, column.data_type().clone(), true));
    let columns = columns.map(|(name, column)| (field(name, &column), column));
    Arc::new(StructArray::from(columns.to_vec()))
}

/// These rows of each column, in buffers of their own.
pub(crate) fn gather(columns: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
    let rows = UInt32Array::from(rows);
    columns.iter().map(|column| compact(&arrow_select::take::take(column, &rows, None)?)).collect()
}

/// A column to [`gather`] from. It has no runs, as copies of rows could be more than their ends can count.
pub(crate) fn gatherable(column: &ArrayRef) -> Result<ArrayRef> {
    if column.as_any_dictionary_opt().is_some() { Ok(column.clone()) } else { plain(column) }
}

/// The array as a plain one, in buffers of its own.
pub(crate) fn copied(array: &ArrayRef) -> Result<ArrayRef> {
    let data = plain(array)?.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len())?;
    compact(&make_array(copy.freeze()))
}

/// As [`gather`], for columns that are plain or dictionaries. Only the gathered rows are decoded.
pub(crate) fn gather_plain(columns: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
    let rows = UInt32Array::from(rows);
    let taken =
        |column: &ArrayRef| compact(&plain(&arrow_select::take::take(column, &rows, None)?)?);
    columns.iter().map(taken).collect()
}

/// Joins runs of rows that have the same columns.
pub(crate) fn concat_columns(parts: &[impl AsRef<[ArrayRef]>]) -> Result<Vec<ArrayRef>> {
    let column = |place: usize| {
        let arrays: Vec<_> = parts.iter().map(|part| part.as_ref()[place].as_ref()).collect();
        Ok(arrow_select::concat::concat(&arrays)?)
    };
    (0..parts[0].as_ref().len()).map(column).collect()
}

/// Joins the parts of one column.
pub(crate) fn concat_parts(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Encodes values in as few arrays as their size allows.
pub(crate) fn encode_in_parts<T>(
    values: &[T],
    encode: &impl Fn(&[T]) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>> {
    match encode(values) {
        Err(Error::TooLarge { .. }) if values.len() > 1 => {
            let (front, back) = values.split_at(values.len() / 2);
            let first = encode_in_parts(front, encode)?;
            let second = encode_in_parts(back, encode);
            Ok([first, second.map_err(|error| error.after_rows(front.len()))?].concat())
        }
        array => Ok(vec![array?]),
    }
}

/// One or more columns as a struct of `fields`. A null in a required field makes its row null.
pub(crate) fn record_of(fields: &Fields, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let required = fields.iter().zip(&columns).filter(|(field, _)| !field.is_nullable());
    let nulls = required.fold(None, |nulls: Option<NullBuffer>, (_, column)| {
        NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref())
    });
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
}

/// Lines up columns that come in parts of different lengths, as rows of equally long slices.
pub(crate) fn align(columns: Vec<Vec<ArrayRef>>) -> Vec<Vec<ArrayRef>> {
    let mut columns: Vec<VecDeque<ArrayRef>> = columns.into_iter().map(Into::into).collect();
    let mut aligned = Vec::new();
    while let Some(Some(rows)) =
        columns.iter().map(|parts| parts.front().map(|part| part.len())).min()
    {
        let front = |parts: &mut VecDeque<ArrayRef>| {
            let part = parts.pop_front()?;
            if part.len() == rows {
                return Some(part);
            }
            parts.push_front(part.slice(rows, part.len() - rows));
            Some(part.slice(0, rows))
        };
        aligned.push(columns.iter_mut().filter_map(front).collect());
    }
    aligned
}
