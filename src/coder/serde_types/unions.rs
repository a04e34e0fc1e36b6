//! Turns the unions that `serde_arrow` makes of enums into structs, which the kernel can carry.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringArray, StructArray};
use arrow::datatypes::{DataType, Field};
use arrow_select::take::take;

use crate::column::{contains, map_children};
use crate::error::Result;

/// Each union becomes the name of its variant, and then a nullable column for each variant with data.
pub(super) fn without_unions(array: &ArrayRef) -> Result<ArrayRef> {
    if !contains(array.data_type(), &|part| matches!(part, DataType::Union(..))) {
        return Ok(array.clone());
    }
    let DataType::Union(variants, _) = array.data_type() else {
        return map_children(array, &|_, child| without_unions(child));
    };
    let union = array.as_union();
    let name_of =
        |id: &i8| variants.iter().find(|(known, _)| known == id).map(|(_, data)| data.name());
    let names: ArrayRef = Arc::new(union.type_ids().iter().map(name_of).collect::<StringArray>());
    let mut columns = vec![(Arc::new(Field::new("variant", DataType::Utf8, true)), names)];
    for (id, variant) in variants.iter().filter(|(_, data)| *data.data_type() != DataType::Null) {
        let place = |row| (union.type_id(row) == id).then(|| union.value_offset(row) as i32);
        let places: Int32Array = (0..union.len()).map(place).collect();
        let data = take(&without_unions(union.child(id))?, &places, None)?;
        columns.push((Arc::new(Field::new(variant.name(), data.data_type().clone(), true)), data));
    }
    Ok(Arc::new(StructArray::from(columns)))
}
