//! Dynamic values to Arrow arrays and back, a column at a time.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, FixedSizeListArray, Float64Array,
    LargeBinaryArray, LargeListArray, ListArray, MapArray, NullArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Field, Fields, Float64Type, IntervalMonthDayNano,
    TimeUnit, i256,
};

use super::row_fields::{entry_fields, integer};
use super::{Row, Value};
use crate::column::precision_and_scale;
use crate::column::{ByteCodec, Scalar, conform, interval_parts, is_text, offsets, plain};
use crate::error::{Error, Result};
use crate::window::Timestamp;

static NULL: Value = Value::Null;

fn validity(valid: impl Iterator<Item = bool>) -> Option<NullBuffer> {
    Some(valid.collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0)
}

/// Builds rows that were checked against `fields`, which are plain.
pub(super) fn struct_array(rows: &[Option<&Row>], fields: &Fields) -> Result<ArrayRef> {
    let column = |(position, field): (usize, &Arc<Field>)| {
        let value =
            |row: &Option<_>| row.and_then(|row: &Row| row.get_near(position, field.name()));
        let values: Vec<_> = rows.iter().map(|row| value(row).unwrap_or(&NULL)).collect();
        array(&values, field.data_type())
    };
    let columns = fields.iter().enumerate().map(column).collect::<Result<_>>()?;
    let nulls = validity(rows.iter().map(Option::is_some));
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows.len())?))
}

fn array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let nulls = || validity(values.iter().map(|value| !value.is_null()));
    let lists =
        || values.iter().map(|value| if let Value::List(list) = value { &list[..] } else { &[] });
    let items = |item: &Field| array(&lists().flatten().collect::<Vec<_>>(), item.data_type());
    let integers = values.iter().map(|value| integer(value, data_type));
    Ok(match data_type {
        Null => Arc::new(NullArray::new(values.len())),
        Boolean => Arc::new(values.iter().map(|value| value.as_bool()).collect::<BooleanArray>()),
        Float16 | Float32 | Float64 => {
            let floats: Float64Array = values.iter().map(|value| value.as_f64()).collect();
            conform(&(Arc::new(floats) as ArrayRef), data_type)?
        }
        Decimal128(..) => {
            Arc::new(integers.collect::<Decimal128Array>().with_data_type(data_type.clone()))
        }
        Decimal256(..) => {
            let wide =
                integers.collect::<Decimal128Array>().unary::<_, Decimal256Type>(i256::from_i128);
            Arc::new(wide.with_data_type(data_type.clone()))
        }
        Struct(fields) => {
            let rows = values
                .iter()
                .map(|value| if let Value::Row(row) = value { Some(row) } else { None });
            struct_array(&rows.collect::<Vec<_>>(), fields)?
        }
        List(item) => {
            let offsets = offsets(lists().map(<[_]>::len))?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items(item)?, nulls())?)
        }
        LargeList(item) => {
            let offsets = OffsetBuffer::from_lengths(lists().map(<[_]>::len));
            Arc::new(LargeListArray::try_new(item.clone(), offsets, items(item)?, nulls())?)
        }
        FixedSizeList(item, size) => {
            let padded =
                lists().flat_map(|list| (0..*size as usize).map(|i| list.get(i).unwrap_or(&NULL)));
            let items = array(&padded.collect::<Vec<_>>(), item.data_type())?;
            Arc::new(FixedSizeListArray::try_new_with_length(
                item.clone(),
                *size,
                items,
                nulls(),
                values.len(),
            )?)
        }
        Map(entry, sorted) => {
            let maps =
                values.iter().map(|value| if let Value::Map(map) = value { &map[..] } else { &[] });
            let offsets = offsets(maps.clone().map(<[_]>::len))?;
            let (keys, items): (Vec<_>, Vec<_>) =
                maps.flatten().map(|(key, item)| (key, item)).unzip();
            let [key, item] = entry_fields(entry);
            let columns = vec![array(&keys, key.data_type())?, array(&items, item.data_type())?];
            let entries =
                StructArray::try_new(vec![key.clone(), item.clone()].into(), columns, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls(), *sorted)?)
        }
        _ => match Scalar::of(data_type) {
            Some(scalar) => {
                let codes = integers.map(|integer| scalar.code(integer.unwrap_or(0)));
                scalar.decode(data_type, codes.collect(), nulls())?
            }
            None => {
                let strings = values.iter().map(|value| match value {
                    Value::Bytes(bytes) => Some(&bytes[..]),
                    other => other.as_str().map(str::as_bytes),
                });
                ByteCodec::new(data_type)?.decode(strings.collect::<LargeBinaryArray>())?.remove(0)
            }
        },
    })
}

/// Columns of supported types as rows.
pub(crate) fn rows_of(
    fields: &[Arc<Field>],
    columns: &[ArrayRef],
    rows: usize,
) -> Result<Vec<Row>> {
    let mut out: Vec<_> =
        (0..rows).map(|_| Row { fields: Vec::with_capacity(fields.len()) }).collect();
    for (field, column) in fields.iter().zip(columns) {
        let name: Arc<str> = field.name().as_str().into();
        for (row, value) in out.iter_mut().zip(values_of(&plain(column)?)?) {
            row.fields.push((name.clone(), value));
        }
    }
    Ok(out)
}

/// A plain array's rows as values.
pub(crate) fn values_of(array: &ArrayRef) -> Result<Vec<Value>> {
    let mut values = values_ignoring_nulls(array)?;
    for (value, valid) in values.iter_mut().zip(array.nulls().into_iter().flatten()) {
        if !valid {
            *value = Value::Null;
        }
    }
    Ok(values)
}

fn values_ignoring_nulls(array: &ArrayRef) -> Result<Vec<Value>> {
    use DataType::*;
    let rows = 0..array.len();
    let lists = |list: &dyn Fn(usize) -> ArrayRef| {
        rows.clone().map(|row| values_of(&list(row)).map(Value::List)).collect::<Result<_>>()
    };
    let data_type = array.data_type();
    if let Some((_, scale)) = precision_and_scale(data_type) {
        let digits = conform(array, &Decimal128(38, scale))?;
        let digits = digits.as_primitive::<Decimal128Type>().values();
        return Ok(digits.iter().map(|&digits| Value::Decimal(digits, scale)).collect());
    }
    Ok(match (data_type, Scalar::of(data_type)) {
        (Null, _) => vec![Value::Null; array.len()],
        (Boolean, _) => array.as_boolean().values().iter().map(Value::Bool).collect(),
        (Interval(_), _) => {
            let parts = |interval: &IntervalMonthDayNano| {
                let row = Row::new().with("months", interval.months).with("days", interval.days);
                Value::Row(row.with("nanoseconds", interval.nanoseconds))
            };
            interval_parts(array)?.values().iter().map(parts).collect()
        }
        (_, Some(Scalar::Float(_))) => {
            let floats = conform(array, &Float64)?;
            floats
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .copied()
                .map(Value::Float)
                .collect()
        }
        (_, Some(scalar)) => {
            let value = |code| integer_value(scalar.integer(code), data_type);
            scalar.encode(array).into_iter().map(value).collect()
        }
        (Struct(fields), _) => {
            let rows = rows_of(fields, array.as_struct().columns(), array.len())?;
            rows.into_iter().map(Value::Row).collect()
        }
        (List(_), _) => lists(&|row| array.as_list::<i32>().value(row))?,
        (LargeList(_), _) => lists(&|row| array.as_list::<i64>().value(row))?,
        (FixedSizeList(..), _) => lists(&|row| array.as_fixed_size_list().value(row))?,
        (Map(..), _) => {
            let map = |row| {
                let entries = array.as_map().value(row);
                let (keys, items) = (values_of(entries.column(0))?, values_of(entries.column(1))?);
                Ok(Value::Map(keys.into_iter().zip(items).collect()))
            };
            rows.map(map).collect::<Result<_>>()?
        }
        _ => {
            let strings = ByteCodec::new(data_type)?.encode(std::slice::from_ref(array))?;
            let value = |row| match strings.value(row).to_vec() {
                bytes if is_text(data_type) => String::from_utf8(bytes).map(Value::String),
                bytes => Ok(Value::Bytes(bytes)),
            };
            rows.map(value).collect::<Result<_, _>>().map_err(Error::decode)?
        }
    })
}

/// The value for which `data_type` stores this integer.
fn integer_value(stored: i128, data_type: &DataType) -> Value {
    let millis = match data_type {
        DataType::Timestamp(TimeUnit::Second, _) => i64::try_from(stored * 1000).ok(),
        DataType::Timestamp(TimeUnit::Millisecond, _) => i64::try_from(stored).ok(),
        _ => None,
    };
    millis.map_or(Value::Int(stored), |millis| Value::Timestamp(Timestamp::from_millis(millis)))
}
