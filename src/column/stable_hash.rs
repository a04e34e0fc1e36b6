//! The hash that assigns saved state to partitions. It is part of the state format, as described
//! in `docs/state-format.md`, and must never change.

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::bytes::ByteCodec;
use crate::error::Result;

type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// One hash a row of plain key columns with canonical floats.
pub(crate) fn stable_hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let write = sequence(columns)?;
    let mut bytes = Vec::new();
    let hash = |row| {
        bytes.clear();
        write(row, &mut bytes);
        xxh3_64(&bytes)
    };
    Ok((0..rows).map(hash).collect())
}

fn sequence(columns: &[ArrayRef]) -> Result<Writer<'_>> {
    let writers = columns.iter().map(nullable).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| writers.iter().for_each(|write| write(row, out))))
}

fn nullable(array: &ArrayRef) -> Result<Writer<'_>> {
    let nulls = array.logical_nulls();
    let write = value(array)?;
    Ok(Box::new(move |row, out| {
        let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        out.push(u8::from(valid));
        if valid {
            write(row, out);
        }
    }))
}

fn value(array: &ArrayRef) -> Result<Writer<'_>> {
    if let Some(width) = array.data_type().primitive_width() {
        let data = array.to_data();
        let values = data.buffers()[0].slice(data.offset() * width);
        return Ok(Box::new(move |row, out| out.extend(&values[row * width..][..width])));
    }
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => Box::new(|row, out| out.push(array.as_boolean().value(row).into())),
        DataType::Struct(_) => sequence(array.as_struct().columns())?,
        DataType::List(_) => list::<i32>(array)?,
        DataType::LargeList(_) => list::<i64>(array)?,
        DataType::Map(..) => {
            let (maps, offsets) = (array.as_map(), array.as_map().value_offsets());
            let entries = sequence(maps.entries().columns())?;
            items(entries, |row| (offsets[row] as usize, offsets[row + 1] as usize))
        }
        &DataType::FixedSizeList(_, size) => {
            let size = size as usize;
            items(nullable(array.as_fixed_size_list().values())?, move |row| {
                (row * size, (row + 1) * size)
            })
        }
        data_type => {
            let strings = ByteCodec::new(data_type)?.encode(std::slice::from_ref(array))?;
            Box::new(move |row, out| {
                out.extend((strings.value(row).len() as u64).to_le_bytes());
                out.extend(strings.value(row));
            })
        }
    })
}

fn list<O: OffsetSizeTrait>(array: &ArrayRef) -> Result<Writer<'_>> {
    let list = array.as_list::<O>();
    let offsets = list.value_offsets();
    Ok(items(nullable(list.values())?, |row| {
        (offsets[row].as_usize(), offsets[row + 1].as_usize())
    }))
}

fn items<'a>(write: Writer<'a>, bounds: impl Fn(usize) -> (usize, usize) + 'a) -> Writer<'a> {
    Box::new(move |row, out| {
        let (start, end) = bounds(row);
        out.extend(((end - start) as u64).to_le_bytes());
        (start..end).for_each(|item| write(item, out));
    })
}
