//! Values too wide for a code, as byte strings that are equal, and sort, as the values do.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, GenericByteArray, LargeBinaryArray, LargeStringArray,
    StringArray, new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{
    BinaryType, ByteArrayType, DataType, Field, LargeBinaryType, LargeUtf8Type, Utf8Type,
};
use arrow::row::{RowConverter, SortField};

use super::byte_column::ByteColumn;
use super::types::{contains, is_binary, is_text};
use crate::error::{Error, Result};

/// Turns plain arrays of some types into byte strings, and back.
pub(crate) struct ByteCodec {
    data_type: DataType,
    /// Absent for a single string or binary column, whose own bytes serve.
    converter: Option<RowConverter>,
}

impl ByteCodec {
    pub fn new(data_type: &DataType) -> Result<Self> {
        if is_text(data_type) || is_binary(data_type) {
            return Ok(Self { data_type: data_type.clone(), converter: None });
        }
        Self::sorting([(data_type.clone(), SortOptions { descending: false, nulls_first: false })])
    }

    /// A codec whose strings hold several columns and their nulls, and sort as asked.
    pub(super) fn sorting(
        columns: impl IntoIterator<Item = (DataType, SortOptions)>,
    ) -> Result<Self> {
        let mut types = Vec::new();
        let mut fields = Vec::new();
        for (data_type, order) in columns {
            types.push(Field::new("", data_type.clone(), true));
            fields.push(SortField::new_with_options(data_type, order));
        }
        let converter = Some(RowConverter::new(fields)?);
        Ok(Self { data_type: DataType::Struct(types.into()), converter })
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<ByteColumn> {
        fn parts<T: ByteArrayType>(array: &ArrayRef) -> (OffsetBuffer<T::Offset>, Buffer) {
            let array: &GenericByteArray<T> = array.as_bytes();
            (array.offsets().clone(), array.values().clone())
        }

        if let Some(converter) = &self.converter {
            let rows = converter.convert_columns(columns)?;
            let array = LargeBinaryArray::from_iter_values(rows.iter());
            let (ends, data, _) = array.into_parts();
            return Ok(ByteColumn::Long(ends, data));
        }
        let array = &columns[0];
        let short = |(ends, data)| ByteColumn::Short(ends, data);
        let long = |(ends, data)| ByteColumn::Long(ends, data);
        Ok(match array.data_type() {
            DataType::Utf8 => short(parts::<Utf8Type>(array)),
            DataType::Binary => short(parts::<BinaryType>(array)),
            DataType::LargeUtf8 => long(parts::<LargeUtf8Type>(array)),
            DataType::LargeBinary => long(parts::<LargeBinaryType>(array)),
            DataType::Utf8View => {
                ByteColumn::Views(array.as_string_view().clone().to_binary_view())
            }
            DataType::BinaryView => ByteColumn::Views(array.as_binary_view().clone()),
            _ => ByteColumn::Fixed(array.as_fixed_size_binary().clone()),
        })
    }

    /// The columns that `strings` were encoded from. A null string gives nulls.
    pub fn decode(&self, strings: LargeBinaryArray) -> Result<Vec<ArrayRef>> {
        let is_short = |part: &DataType| {
            matches!(
                part,
                DataType::Utf8 | DataType::Binary | DataType::List(_) | DataType::Map(..)
            )
        };
        if strings.value_data().len() > i32::MAX as usize && contains(&self.data_type, &is_short) {
            let reason = "one group holds over 2 GiB in a column with 32-bit offsets; cast the \
                          input to a large string, binary or list type";
            return Err(Error::too_large(reason));
        }
        match (&self.converter, &self.data_type) {
            (Some(converter), DataType::Struct(fields)) => {
                let nulls: Vec<_> =
                    fields.iter().map(|f| new_null_array(f.data_type(), 1)).collect();
                let null_row = converter.convert_columns(&nulls)?;
                let parser = converter.parser();
                let rows =
                    strings.iter().map(|row| row.map_or(null_row.row(0), |row| parser.parse(row)));
                Ok(converter.convert_rows(rows)?)
            }
            _ => Ok(vec![self.decode_own_bytes(strings)?]),
        }
    }

    fn decode_own_bytes(&self, strings: LargeBinaryArray) -> Result<ArrayRef> {
        fn shortened(strings: LargeBinaryArray) -> (OffsetBuffer<i32>, Buffer, Option<NullBuffer>) {
            let (ends, data, nulls) = strings.into_parts();
            (OffsetBuffer::new(ends.iter().map(|&end| end as i32).collect()), data, nulls)
        }
        Ok(match &self.data_type {
            DataType::Utf8 => {
                let (ends, data, nulls) = shortened(strings);
                Arc::new(StringArray::try_new(ends, data, nulls)?)
            }
            DataType::Binary => {
                let (ends, data, nulls) = shortened(strings);
                Arc::new(BinaryArray::try_new(ends, data, nulls)?)
            }
            DataType::LargeUtf8 | DataType::Utf8View => {
                cast(&LargeStringArray::try_from_binary(strings)?, &self.data_type)?
            }
            other => cast(&strings, other)?,
        })
    }
}
