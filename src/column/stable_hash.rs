//! The hashes that assign saved state to partitions, and values to the registers of a sketch. They are
//! part of the state format, as described in `docs/state-format.md`, and must never change.

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal256Type, i256};
use xxhash_rust::xxh3::xxh3_64;

use super::bytes::ByteCodec;
use super::codes::Scalar;
use super::types::{contains, is_interval, stored_unit};
use crate::error::Result;

type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// How a number or a time is written.
#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    AsStored,
    /// Alike in every type that holds it.
    ByValue,
}

/// One hash a row of plain key columns with canonical floats.
pub(crate) fn stable_hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    hashes(columns, rows, Numbers::AsStored)
}

/// Like [`stable_hashes`], of a column whose values keep their hashes when its type widens.
pub(crate) fn hashes_by_value(column: &ArrayRef) -> Result<Vec<u64>> {
    hashes(std::slice::from_ref(column), column.len(), Numbers::ByValue)
}

/// Whether the two kinds of hash are the same for a type.
pub(crate) fn is_hashed_by_value(data_type: &DataType) -> bool {
    !contains(data_type, &has_other_forms)
}

fn has_other_forms(data_type: &DataType) -> bool {
    data_type.is_primitive() && *data_type != DataType::Int64 && !is_interval(data_type)
}

fn hashes(columns: &[ArrayRef], rows: usize, numbers: Numbers) -> Result<Vec<u64>> {
    let write = sequence(columns, numbers)?;
    let mut bytes = Vec::new();
    let hash = |row| {
        bytes.clear();
        write(row, &mut bytes);
        xxh3_64(&bytes)
    };
    Ok((0..rows).map(hash).collect())
}

/// A whole number that fits is written as an Int64 is. Another is its digits and their places.
fn write_decimal(mut digits: i256, mut scale: i32, out: &mut Vec<u8>) {
    let ten = i256::from_i128(10);
    while digits != i256::ZERO && digits.wrapping_rem(ten) == i256::ZERO {
        (digits, scale) = (digits.wrapping_div(ten), scale - 1);
    }
    let unit = u32::try_from(-scale).ok().and_then(|zeros| 10_i64.checked_pow(zeros));
    let small = digits.to_i128().and_then(|digits| i64::try_from(digits).ok());
    match small.and_then(|digits| digits.checked_mul(if digits == 0 { 0 } else { unit? })) {
        Some(whole) => out.extend(whole.to_le_bytes()),
        None => out.extend(digits.to_le_bytes().into_iter().chain(scale.to_le_bytes())),
    }
}

fn write_whole(whole: i128, out: &mut Vec<u8>) {
    match i64::try_from(whole) {
        Ok(whole) => out.extend(whole.to_le_bytes()),
        Err(_) => write_decimal(i256::from_i128(whole), 0, out),
    }
}

fn by_value(array: &ArrayRef) -> Result<Writer<'static>> {
    let (data_type, (factor, scale)) = (array.data_type(), stored_unit(array.data_type()));
    let Some(scalar) = Scalar::of(data_type).filter(|_| !data_type.is_decimal()) else {
        let wide = cast(array, &DataType::Decimal256(76, scale as i8))?;
        let digits = wide.as_primitive::<Decimal256Type>().values().clone();
        return Ok(Box::new(move |row, out| write_decimal(digits[row], scale, out)));
    };
    let codes = scalar.encode(array);
    Ok(match scalar {
        Scalar::Float(_) => Box::new(move |row, out| match scalar.float(codes[row]) {
            whole if whole.fract() == 0.0 && whole.abs() < 1e38 => write_whole(whole as i128, out),
            other => out.extend(other.to_le_bytes().into_iter().chain([0])),
        }),
        _ if data_type.is_temporal() => {
            let nanos = i128::from(factor) * 10_i128.pow(9 - scale as u32);
            Box::new(move |row, out| out.extend((scalar.integer(codes[row]) * nanos).to_le_bytes()))
        }
        _ => Box::new(move |row, out| write_whole(scalar.integer(codes[row]), out)),
    })
}

fn sequence(columns: &[ArrayRef], numbers: Numbers) -> Result<Writer<'_>> {
    let writers =
        columns.iter().map(|column| nullable(column, numbers)).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| writers.iter().for_each(|write| write(row, out))))
}

fn nullable(array: &ArrayRef, numbers: Numbers) -> Result<Writer<'_>> {
    let nulls = array.logical_nulls();
    let write = value(array, numbers)?;
    Ok(Box::new(move |row, out| {
        let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        out.push(u8::from(valid));
        if valid {
            write(row, out);
        }
    }))
}

fn value(array: &ArrayRef, numbers: Numbers) -> Result<Writer<'_>> {
    if numbers == Numbers::ByValue && has_other_forms(array.data_type()) {
        return by_value(array);
    }
    if let Some(width) = array.data_type().primitive_width() {
        let data = array.to_data();
        let values = data.buffers()[0].slice(data.offset() * width);
        return Ok(Box::new(move |row, out| out.extend(&values[row * width..][..width])));
    }
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => Box::new(|row, out| out.push(array.as_boolean().value(row).into())),
        DataType::Struct(_) => sequence(array.as_struct().columns(), numbers)?,
        DataType::List(_) => list::<i32>(array, numbers)?,
        DataType::LargeList(_) => list::<i64>(array, numbers)?,
        DataType::Map(..) => {
            let (maps, offsets) = (array.as_map(), array.as_map().value_offsets());
            let entries = sequence(maps.entries().columns(), numbers)?;
            items(entries, |row| (offsets[row] as usize, offsets[row + 1] as usize))
        }
        &DataType::FixedSizeList(_, size) => {
            let size = size as usize;
            items(nullable(array.as_fixed_size_list().values(), numbers)?, move |row| {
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

fn list<O: OffsetSizeTrait>(array: &ArrayRef, numbers: Numbers) -> Result<Writer<'_>> {
    let list = array.as_list::<O>();
    let offsets = list.value_offsets();
    Ok(items(nullable(list.values(), numbers)?, |row| {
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
