//! The calls that keyfold makes on a coder that may be a user's. They check that it kept its word,
//! since a row too few would pair keys with the wrong values.

use std::any::{Any, TypeId};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int32Type, Int64Type, UInt32Type,
    UInt64Type,
};

use super::Coder;
use crate::column::string_array;
use crate::error::{Error, Result};

/// `T` must be `N`'s own type.
fn numbers<'a, T: 'static, N: ArrowPrimitiveType>(values: impl Iterator<Item = &'a T>) -> ArrayRef {
    let number = |value: &T| (value as &dyn Any).downcast_ref().copied().unwrap_or_default();
    let numbers: Vec<N::Native> = values.map(number).collect();
    Arc::new(PrimitiveArray::<N>::new(numbers.into(), None))
}

impl<T: 'static> dyn Coder<Value = T> {
    pub(crate) fn encode_checked(&self, values: &[T]) -> Result<ArrayRef> {
        self.check(self.encode(values)?, values.len())
    }

    pub(crate) fn encode_parts<'a>(&self, values: impl Iterator<Item = &'a T>) -> Result<ArrayRef> {
        // Numbers and strings are gathered with no list of references between (benchmark `typed`).
        macro_rules! gather {
            ($($number:ty),*) => {$(
                if const { size_of::<T>() == size_of::<<$number as ArrowPrimitiveType>::Native>() } {
                    let native = TypeId::of::<<$number as ArrowPrimitiveType>::Native>();
                    if TypeId::of::<T>() == native && self.__is_faithful() {
                        return Ok(numbers::<T, $number>(values));
                    }
                }
            )*};
        }
        gather!(Int64Type, UInt64Type, Float64Type, Int32Type, UInt32Type, Float32Type);
        if const { size_of::<T>() == size_of::<String>() } {
            let is_utf8 = || self.__is_faithful() && *self.field().data_type() == DataType::Utf8;
            if TypeId::of::<T>() == TypeId::of::<String>() && is_utf8() {
                let text =
                    |value: &'a T| (value as &dyn Any).downcast_ref().map_or("", String::as_str);
                return Ok(Arc::new(string_array(values.map(text))?));
            }
        }
        let values: Vec<_> = values.collect();
        self.check(self.encode_refs(&values)?, values.len())
    }

    fn check(&self, array: ArrayRef, rows: usize) -> Result<ArrayRef> {
        let field = self.field();
        let (name, found) = (|| self.name(), array.data_type());
        if array.len() != rows {
            let made = array.len();
            Err(Error::mismatch(format!("{} made {made} rows of {rows} values", name())))
        } else if found != field.data_type() {
            let declared = field.data_type();
            Err(Error::mismatch(format!("{} declares {declared} but made {found}", name())))
        } else if !field.is_nullable() && array.null_count() > 0 {
            Err(Error::mismatch(format!("{} declares no nulls but made some", name())))
        } else {
            Ok(array)
        }
    }

    pub(crate) fn decode_checked(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        let before = out.len();
        self.decode(array, out)?;
        if out.len() != before + array.len() {
            let (name, rows) = (self.name(), array.len());
            return Err(Error::decode(format!(
                "{name} did not append one value for each of {rows} rows"
            )));
        }
        Ok(())
    }

    pub(crate) fn decode_all(&self, array: &ArrayRef) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(array.len());
        self.decode_checked(array, &mut values)?;
        Ok(values)
    }
}
