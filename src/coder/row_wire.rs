//! Beam's wire encoding of rows: a field count, a bitmap of nulls, and the other fields in order.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};

use super::row_fields::{entry_fields, integer};

use super::wire::Context::Nested;
use super::wire::{Context, WireReader, missing, write_bytes, write_count, write_varint};
use super::{Coder, InstantCoder, Row, StringUtf8Coder, Value};
use crate::column::{is_binary, is_text};
use crate::error::{Error, Result};

/// Writes a row that was checked against `fields`.
pub(super) fn write_row(row: &Row, fields: &Fields, out: &mut Vec<u8>) -> Result<()> {
    let values = fields.iter().map(|field| row.get(field.name()).filter(|value| !value.is_null()));
    let mut nulls = Vec::new();
    for (position, _) in values.clone().enumerate().filter(|(_, value)| value.is_none()) {
        nulls.resize(position / 8 + 1, 0);
        nulls[position / 8] |= 1 << (position % 8);
    }
    write_varint(fields.len() as u64, out);
    write_bytes(&nulls, Nested, out);
    fields.iter().zip(values).try_for_each(|(field, value)| {
        value.map_or(Ok(()), |value| write_value(value, field.data_type(), out))
    })
}

fn write_item(value: &Value, field: &Field, out: &mut Vec<u8>) -> Result<()> {
    if field.is_nullable() {
        out.push(u8::from(!value.is_null()));
    }
    if value.is_null() { Ok(()) } else { write_value(value, field.data_type(), out) }
}

fn write_value(value: &Value, data_type: &DataType, out: &mut Vec<u8>) -> Result<()> {
    use DataType::*;
    match (value, data_type, integer(value, data_type)) {
        (&Value::Bool(value), ..) => out.push(value.into()),
        (&Value::Float(value), Float32, _) => out.extend((value as f32).to_be_bytes()),
        (&Value::Float(value), Float64, _) => out.extend(value.to_be_bytes()),
        (Value::String(text), ..) => write_bytes(text.as_bytes(), Nested, out),
        (Value::Bytes(bytes), ..) => write_bytes(bytes, Nested, out),
        (_, Int8, Some(value)) => out.push(value as u8),
        (_, Int16, Some(value)) => out.extend((value as i16).to_be_bytes()),
        (_, Int32, Some(value)) => write_varint((value as u32).into(), out),
        (_, _, Some(value)) if data_type.is_integer() => write_varint(value as u64, out),
        (_, Timestamp(TimeUnit::Millisecond, _), Some(millis)) => {
            InstantCoder.write(&(millis as i64).into(), Nested, out)?;
        }
        (Value::Row(row), Struct(fields), _) => write_row(row, fields, out)?,
        (Value::List(items), List(item) | LargeList(item) | FixedSizeList(item, _), _) => {
            write_count(items.len(), out)?;
            items.iter().try_for_each(|value| write_item(value, item, out))?;
        }
        (Value::Map(entries), Map(entry, _), _) => {
            let [key_field, value_field] = entry_fields(entry);
            write_count(entries.len(), out)?;
            for (key, value) in entries {
                write_item(key, key_field, out)?;
                write_item(value, value_field, out)?;
            }
        }
        _ => return Err(missing(&data_type.to_string())),
    }
    Ok(())
}

/// Reads a row. As in Beam, fields that were added to the schema since it was written are null, and
/// those that a newer writer added are skipped. Nothing tells their length, so they must be null or
/// end the bytes.
pub(super) fn read_row(
    input: &mut WireReader<'_>,
    fields: &Fields,
    context: Context,
) -> Result<Row> {
    let count = input.length()?;
    let nulls = input.bytes(Nested)?;
    let is_marked =
        |place: usize| nulls.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1);
    let has_unknown = (fields.len()..count).any(|place| !is_marked(place));
    if has_unknown && context == Nested {
        let known = fields.len();
        return Err(Error::decode(format!(
            "a row has {count} fields and its schema {known}, and other values follow it; add the \
             newer fields to the schema"
        )));
    }
    let read = |(place, field): (usize, &std::sync::Arc<Field>)| {
        let is_last = (place + 1..count).all(is_marked);
        let value = match field.data_type() {
            _ if is_marked(place) || place >= count => Value::Null,
            DataType::Struct(fields) if is_last => read_row(input, fields, context)?.into(),
            other => read_value(input, other)?,
        };
        Ok((field.name().as_str().into(), value))
    };
    let row = Row { fields: fields.iter().enumerate().map(read).collect::<Result<_>>()? };
    if has_unknown {
        // Each unknown field that is not null takes at least a byte.
        input.take((count - fields.len()).saturating_sub(8 * nulls.len()).max(1))?;
        input.bytes(context)?;
    }
    Ok(row)
}

fn read_item(input: &mut WireReader<'_>, field: &Field) -> Result<Value> {
    if field.is_nullable() && !input.flag()? {
        return Ok(Value::Null);
    }
    read_value(input, field.data_type())
}

fn read_value(input: &mut WireReader<'_>, data_type: &DataType) -> Result<Value> {
    use DataType::*;
    Ok(match data_type {
        Boolean => input.flag()?.into(),
        Float32 => f32::from_be_bytes(input.array()?).into(),
        Float64 => f64::from_be_bytes(input.array()?).into(),
        Int8 => i8::from_be_bytes(input.array()?).into(),
        Int16 => i16::from_be_bytes(input.array()?).into(),
        Int32 => input.varint32()?.into(),
        Int64 => (input.varint()? as i64).into(),
        UInt8 | UInt16 | UInt32 | UInt64 => input.varint()?.into(),
        Timestamp(TimeUnit::Millisecond, _) => InstantCoder.read(input, Nested)?.into(),
        Struct(fields) => read_row(input, fields, Nested)?.into(),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            Value::List(input.items(|input| read_item(input, item))?)
        }
        Map(entry, _) => {
            let [key, value] = entry_fields(entry);
            Value::Map(input.items(|input| Ok((read_item(input, key)?, read_item(input, value)?)))?)
        }
        _ if is_text(data_type) => StringUtf8Coder.read(input, Nested)?.into(),
        _ if is_binary(data_type) => input.bytes(Nested)?.into(),
        _ => return Err(missing(&data_type.to_string())),
    })
}
