//! The coder of dynamic rows, and the check of a row against its schema.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StructArray};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};

use super::primitive::verify_type;
use super::refs::Refs;
use super::row_arrays::{rows_of, struct_array};
use super::row_fields::{entry_fields, integer};
use super::wire::{Context, WireReader};
use super::{Coder, Row, Value, encode_by_iterator, required, required_field, row_wire};
use crate::column::{
    check_supported, conform, contains, is_binary, is_interval, is_text, plain_type,
};
use crate::error::{Error, Result};

/// [`Row`] as a Struct of a schema's fields, and as Beam's row on the wire.
#[derive(Clone, Debug)]
pub struct RowCoder {
    fields: Fields,
    /// The same fields without dictionaries or runs, which is what rows are built as.
    plain: Fields,
}

impl RowCoder {
    /// Rows of this schema.
    ///
    /// # Errors
    /// If two fields share a name, or a field's type is not supported.
    pub fn of(schema: impl Into<SchemaRef>) -> Result<Self> {
        let fields = schema.into().fields().clone();
        for (position, field) in fields.iter().enumerate() {
            check_supported(field.name(), field.data_type())?;
            if contains(field.data_type(), &is_interval) {
                let reason = "a row has no value for an interval; cast it to a duration";
                return Err(Error::unsupported(field.name(), field.data_type(), reason));
            }
            if fields[..position].iter().any(|earlier| earlier.name() == field.name()) {
                return Err(Error::DuplicateColumn { name: field.name().clone(), place: "input" });
            }
        }
        let plain =
            |field: &Arc<Field>| (**field).clone().with_data_type(plain_type(field.data_type()));
        Ok(Self { plain: fields.iter().map(plain).collect(), fields })
    }

    fn check(&self, position: usize, row: &Row) -> Result<()> {
        check_row(row, &self.plain).map_err(|Misfit { path, reason }| Error::InvalidRow {
            row: position as u64,
            field: path.trim_start_matches('.').to_owned(),
            reason,
        })
    }

    fn encode_all<'a>(&self, rows: impl Refs<'a, Row>) -> Result<ArrayRef> {
        rows.clone().enumerate().try_for_each(|(position, row)| self.check(position, row))?;
        let array = struct_array(&rows.map(Some).collect::<Vec<_>>(), &self.plain)?;
        conform(&array, &DataType::Struct(self.fields.clone()))
    }
}

impl Coder for RowCoder {
    type Value = Row;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Struct(self.fields.clone()))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<Row>) -> Result<()> {
        let array: &StructArray = required(array, self)?;
        out.append(&mut rows_of(array.fields(), array.columns(), array.len())?);
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        verify_type(self.field().data_type())
    }

    fn is_native(&self) -> bool {
        true
    }

    fn write(&self, row: &Row, _: Context, out: &mut Vec<u8>) -> Result<()> {
        self.check(0, row)?;
        row_wire::write_row(row, &self.plain, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Row> {
        let row = row_wire::read_row(input, &self.plain, context)?;
        self.check(0, &row).map_err(Error::decode)?;
        Ok(row)
    }
}

/// Where a row departs from its schema, and how.
struct Misfit {
    path: String,
    reason: String,
}

impl Misfit {
    fn new(reason: impl Into<String>) -> Self {
        Self { path: String::new(), reason: reason.into() }
    }

    fn within(self, step: std::fmt::Arguments<'_>) -> Self {
        Self { path: format!("{step}{}", self.path), ..self }
    }
}

fn check_row(row: &Row, fields: &Fields) -> Result<(), Misfit> {
    for (position, field) in fields.iter().enumerate() {
        let value = row.get_near(position, field.name());
        value
            .ok_or_else(|| Misfit::new("the field is missing; give it a value or `Value::Null`"))
            .and_then(|value| check_value(value, field))
            .map_err(|misfit| misfit.within(format_args!(".{}", field.name())))?;
    }
    let unknown = |(name, _): &(&str, _)| fields.find(name).is_none();
    match (row.fields.len() > fields.len()).then(|| row.iter().find(unknown)).flatten() {
        Some((name, _)) => {
            Err(Misfit::new("the schema has no such field").within(format_args!(".{name}")))
        }
        None => Ok(()),
    }
}

fn check_value(value: &Value, field: &Field) -> Result<(), Misfit> {
    use DataType::*;
    /// The least float that 16 bits round to infinity.
    const FLOAT16_OVERFLOW: f64 = 65_520.0;
    let data_type = field.data_type();
    let at = |index: usize| move |misfit: Misfit| misfit.within(format_args!("[{index}]"));
    let items = |items: &[Value], item: &Field| {
        items.iter().enumerate().try_for_each(|(i, value)| check_value(value, item).map_err(at(i)))
    };
    let fits = match (value, data_type) {
        (Value::Null, _) if field.is_nullable() => true,
        (Value::Null, _) => return Err(Misfit::new("the field is required, but it is null")),
        (Value::Row(row), Struct(fields)) => return check_row(row, fields),
        (Value::List(list), List(item) | LargeList(item)) => return items(list, item),
        (Value::List(list), FixedSizeList(item, size)) => {
            items(list, item)?;
            list.len() == *size as usize
        }
        (Value::Map(entries), Map(entry, _)) => {
            let [key_field, value_field] = entry_fields(entry);
            return entries.iter().enumerate().try_for_each(|(i, (key, value))| {
                check_value(key, key_field).and(check_value(value, value_field)).map_err(at(i))
            });
        }
        (Value::Bytes(bytes), FixedSizeBinary(size)) => bytes.len() == *size as usize,
        (Value::Bool(_), Boolean) => true,
        (&Value::Float(value), Float16) => value.abs() < FLOAT16_OVERFLOW || !value.is_finite(),
        (&Value::Float(value), Float32) => (value as f32).is_finite() || !value.is_finite(),
        (Value::Float(_), Float64) => true,
        (Value::String(_), _) if is_text(data_type) => true,
        (Value::Bytes(_), _) if is_binary(data_type) => true,
        (Value::Int(_), _) if data_type.is_integer() || data_type.is_temporal() => {
            integer(value, data_type).is_some()
        }
        (Value::Timestamp(_), Timestamp(..)) => integer(value, data_type).is_some(),
        (Value::Decimal(..), _) if data_type.is_decimal() => integer(value, data_type).is_some(),
        _ => return Err(Misfit::new(format!("expected {data_type}, found {}", value.kind()))),
    };
    if fits { Ok(()) } else { Err(Misfit::new(format!("the value does not fit {data_type}"))) }
}
