//! Finds the Arrow type of a serde type.
//!
//! Its `Deserialize` names every field and variant with no value at hand, but it cannot be walked
//! past text that must parse, such as a time's. Then the values are walked instead.

use marrow::datatypes::{DataType, Field};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::Result;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::utils::{Item, Items};

/// The values that are enough to show that a type writes the fields that it reads.
const COMPARED_VALUES: usize = 64;
/// A walk of the type takes one variant of each enum, so this bounds the variants.
const MOST_WALKS: usize = 10_000;

fn options(map_as_struct: bool) -> TracingOptions {
    TracingOptions::new()
        .allow_null_fields(true)
        .map_as_struct(map_as_struct)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .bytes_as_large_binary(false)
        .enums_without_data_as_strings(true)
        .from_type_budget(MOST_WALKS)
}

pub(super) fn column_of<T: Serialize + DeserializeOwned>(samples: &[T]) -> Result<Field> {
    let first = &samples[..samples.len().min(COMPARED_VALUES)];
    let declared =
        Vec::<Field>::from_type::<Item<T>>(options(false)).ok().and_then(|mut all| all.pop());
    let mut column = match declared {
        Some(declared) if first.is_empty() || covers(&declared, &of_values(first)?) => declared,
        _ => of_values(samples)?,
    };
    allow_absence(&mut column);
    Ok(column)
}

fn of_values<T: Serialize>(values: &[T]) -> Result<Field> {
    if values.is_empty() {
        let data_type = DataType::Struct(Vec::new());
        return Ok(Field { name: "item".to_owned(), data_type, ..Field::default() });
    }
    let trace = |map_as_struct| Vec::<Field>::from_samples(Items(values), options(map_as_struct));
    // A struct with a flattened member is written as a map, whose values differ in type.
    Ok(trace(false).or_else(|_| trace(true))?.remove(0))
}

/// Whether all that was `written` has a place in the `declared` column.
fn covers(declared: &Field, written: &Field) -> bool {
    use DataType::*;
    match (&declared.data_type, &written.data_type) {
        (_, Null) | (Union(..) | Dictionary(..), Union(..) | Dictionary(..)) => true,
        (Struct(declared), Struct(written)) => written.iter().all(|written| {
            declared.iter().any(|member| member.name == written.name && covers(member, written))
        }),
        (List(declared), List(written)) | (Map(declared, _), Map(written, _)) => {
            covers(declared, written)
        }
        (declared, written) => declared == written,
    }
}

/// Makes the members of structs nullable, since `skip_serializing_if` may leave any of them out.
fn allow_absence(column: &mut Field) {
    match &mut column.data_type {
        DataType::Struct(members) => members.iter_mut().for_each(|member| {
            member.nullable |= !matches!(member.data_type, DataType::Union(..));
            allow_absence(member);
        }),
        DataType::Union(variants, _) => {
            variants.iter_mut().for_each(|(_, data)| allow_absence(data))
        }
        DataType::List(item) => allow_absence(item),
        DataType::Map(entry, _) => {
            if let DataType::Struct(key_and_value) = &mut entry.data_type {
                key_and_value.iter_mut().for_each(allow_absence);
            }
        }
        _ => {}
    }
}
