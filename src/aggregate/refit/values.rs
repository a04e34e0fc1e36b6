//! Values that state keeps as they came, wherever they lie in it.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, FieldRef};

use crate::column::{cast_exactly, child_fields, map_children};
use crate::error::{Error, Result};

/// An error for a value that does not fit a new type. The caller knows the column, and fills that
/// in.
pub(super) fn misfit(reason: impl Display) -> Error {
    Error::InvalidRow { row: 0, field: String::new(), reason: reason.to_string() }
}

pub(super) fn is_blank(array: &ArrayRef) -> bool {
    array.logical_null_count() == array.len()
}

/// Casts the innermost arrays, so that an error names a value and not all of a group's state.
pub(crate) fn refit_values(saved: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    if saved.data_type() == wanted {
        return Ok(saved.clone());
    }
    if is_blank(saved) {
        return Ok(new_null_array(wanted, saved.len()));
    }
    let (ours, theirs) = (child_fields(saved.data_type()), child_fields(wanted));
    let child = |place: usize, child: &ArrayRef| {
        let named = theirs.iter().find(|field| field.name() == ours[place].name());
        let field = named.or(theirs.get(place));
        field.map_or(Ok(child.clone()), |field| refit_values(child, field.data_type()))
    };
    cast_exactly("", &map_children(saved, &child)?, wanted)
}

type Rewrite<'a> = &'a dyn Fn(&str, &ArrayRef, &DataType) -> Result<ArrayRef>;

/// A struct of the type that is wanted, each of whose members is made from the one of its name.
pub(super) fn map_members(
    saved: &ArrayRef,
    wanted: &DataType,
    rewrite: Rewrite,
) -> Result<ArrayRef> {
    let fields = child_fields(wanted);
    let member = |field: &FieldRef| {
        let member = saved.as_struct().column_by_name(field.name());
        let member = member.ok_or_else(|| misfit("its values are of another kind"))?;
        rewrite(field.name(), member, field.data_type())
    };
    let members = fields.iter().map(member).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.into(), members, saved.nulls().cloned())?))
}
