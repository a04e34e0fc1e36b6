//! The coder of `Option`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StructArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Fields};
use arrow_select::filter::filter;
use arrow_select::take::take;

use super::refs::Refs;
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, debug_by_name, encode_by_iterator};
use crate::error::{Error, Result};

/// `Option<T>` as `T`'s type with nulls. If `T` has nulls of its own, as another `Option` does, it
/// is wrapped in a struct so that `None` and `Some(None)` stay apart.
pub struct NullableCoder<T> {
    inner: CoderRef<T>,
    wrapper: Option<Fields>,
}

impl<T: 'static> NullableCoder<T> {
    /// Adds `None` to the values of `inner`.
    pub fn of(inner: impl Coder<Value = T>) -> Self {
        let field = inner.field().with_name("value");
        Self {
            wrapper: field.is_nullable().then(|| [Arc::new(field)].into()),
            inner: Arc::new(inner),
        }
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, Option<T>>) -> Result<ArrayRef> {
        let valid: Vec<bool> = values.clone().map(Option::is_some).collect();
        let mut present =
            self.inner.encode_parts(values.flatten()).map_err(|error| error.among(&valid))?;
        if let Some(fields) = &self.wrapper {
            present = Arc::new(StructArray::try_new(fields.clone(), vec![present], None)?);
        }
        among_nulls(present, &valid)
    }

    fn decode_present(&self, array: &ArrayRef) -> Result<Vec<T>> {
        if self.wrapper.is_none() {
            return self.inner.decode_all(array);
        }
        match array.as_struct_opt().map(StructArray::columns) {
            Some([column]) => self.inner.decode_all(column),
            _ => Err(Error::decode(format!("{} reads a struct of one field", self.name()))),
        }
    }
}

/// The rows of `present` at the places that are valid, and nulls at the others.
pub(super) fn among_nulls(present: ArrayRef, valid: &[bool]) -> Result<ArrayRef> {
    if present.len() == valid.len() {
        return Ok(present);
    }
    if present.is_empty() {
        return Ok(arrow::array::new_null_array(present.data_type(), valid.len()));
    }
    let (mut next, last) = (0, present.len() as u32 - 1);
    let indices = valid.iter().map(|&valid| {
        let index = last.min(next);
        next += u32::from(valid);
        index
    });
    let indices = indices.collect::<Vec<_>>().into();
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(valid.len(), |row| valid[row]));
    Ok(take(&present, &UInt32Array::new(indices, Some(nulls)), None)?)
}

fn decode_around_nulls<T>(
    array: &ArrayRef,
    decode: impl Fn(&ArrayRef) -> Result<Vec<T>>,
    out: &mut Vec<Option<T>>,
) -> Result<()> {
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        out.extend(decode(array)?.into_iter().map(Some));
        return Ok(());
    };
    // What lies under a null may be no valid `T`, so it is never decoded.
    let present = filter(array, &BooleanArray::new(nulls.inner().clone(), None))?;
    let mut present = decode(&present)?.into_iter();
    out.extend(nulls.iter().map(|valid| if valid { present.next() } else { None }));
    Ok(())
}

/// Columns of the batch API have nulls whatever the coder of their values says.
impl<T: 'static> dyn Coder<Value = T> {
    pub(crate) fn encode_or_null(&self, values: &[Option<T>]) -> Result<ArrayRef> {
        let valid: Vec<_> = values.iter().map(Option::is_some).collect();
        among_nulls(self.encode_parts(values.iter().flatten())?, &valid)
    }

    /// Decodes an array, with `None` for each null that is not one of the coder's values.
    pub(crate) fn decode_or_none(&self, array: &ArrayRef) -> Result<Vec<Option<T>>> {
        let mut out = Vec::new();
        match self.field().is_nullable() {
            true => out.extend(self.decode_all(array)?.into_iter().map(Some)),
            false => decode_around_nulls(array, |present| self.decode_all(present), &mut out)?,
        }
        Ok(out)
    }
}

debug_by_name!(NullableCoder<T>);

impl<T: 'static> Coder for NullableCoder<T> {
    type Value = Option<T>;
    encode_by_iterator!();

    fn field(&self) -> Field {
        match &self.wrapper {
            Some(fields) => Field::new("value", DataType::Struct(fields.clone()), true),
            None => self.inner.field().with_nullable(true),
        }
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<Option<T>>) -> Result<()> {
        decode_around_nulls(array, |present| self.decode_present(present), out)
    }

    fn verify_deterministic(&self) -> Result<()> {
        self.inner.verify_deterministic()
    }

    fn is_native(&self) -> bool {
        self.inner.is_native()
    }

    fn __is_faithful(&self) -> bool {
        self.inner.__is_faithful()
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<Option<T>>> {
        Some(Arc::new(Self::of(self.inner.__fitted(column)?)))
    }

    fn name(&self) -> String {
        format!("NullableCoder({})", self.inner.name())
    }

    fn write(&self, value: &Option<T>, context: Context, out: &mut Vec<u8>) -> Result<()> {
        out.push(u8::from(value.is_some()));
        value.iter().try_for_each(|value| self.inner.write(value, context, out))
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Option<T>> {
        input.flag()?.then(|| self.inner.read(input, context)).transpose()
    }
}
