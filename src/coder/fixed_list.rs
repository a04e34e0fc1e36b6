//! The coder of arrays, such as `[f32; 3]`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, FixedSizeListArray};
use arrow::datatypes::{DataType, Field, FieldRef};

use super::collection::write_items;
use super::refs::Refs;
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, encode_by_iterator, required, required_field};
use crate::error::{Error, Result};

/// `[T; N]` as FixedSizeList, and as Beam's iterable on the wire.
pub(super) struct ArrayCoder<T, const N: usize> {
    item: CoderRef<T>,
    item_field: FieldRef,
}

impl<T: 'static, const N: usize> ArrayCoder<T, N> {
    const SIZE: i32 = {
        assert!(N <= i32::MAX as usize, "Arrow's fixed sizes have 31 bits");
        N as i32
    };

    pub fn of(item: CoderRef<T>) -> Self {
        Self { item_field: Arc::new(item.field().with_name("item")), item }
    }

    fn encode_all<'a>(&self, arrays: impl Refs<'a, [T; N]>) -> Result<ArrayRef> {
        let rows = arrays.len();
        let items = self.item.encode_parts(arrays.flatten()).map_err(|mut error| {
            if let Error::InvalidRow { row, .. } = &mut error {
                *row /= N.max(1) as u64;
            }
            error
        })?;
        let field = self.item_field.clone();
        Ok(Arc::new(FixedSizeListArray::try_new_with_length(field, Self::SIZE, items, None, rows)?))
    }
}

fn array_of<T, const N: usize>(items: Vec<T>) -> Result<[T; N]> {
    let found = items.len();
    items.try_into().map_err(|_| Error::decode(format!("{N} items are needed, not {found}")))
}

impl<T: 'static, const N: usize> Coder for ArrayCoder<T, N> {
    type Value = [T; N];
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::FixedSizeList(self.item_field.clone(), Self::SIZE))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<[T; N]>) -> Result<()> {
        let lists: &FixedSizeListArray = required(array, self)?;
        let size = lists.value_length();
        if size != Self::SIZE {
            return Err(Error::decode(format!("{} reads {N} items, not {size}", self.name())));
        }
        let mut items = self.item.decode_all(lists.values())?.into_iter();
        let mut next = || items.next().expect("a fixed-size list has all of its items");
        out.extend((0..lists.len()).map(|_| std::array::from_fn(|_| next())));
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        self.item.verify_deterministic()
    }

    fn is_native(&self) -> bool {
        self.item.is_native()
    }

    fn __is_faithful(&self) -> bool {
        self.item.__is_faithful()
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<[T; N]>> {
        let (DataType::FixedSizeList(item, _) | DataType::List(item) | DataType::LargeList(item)) =
            column
        else {
            return None;
        };
        Some(Arc::new(Self::of(self.item.__fitted(item.data_type())?)))
    }

    fn name(&self) -> String {
        format!("ArrayCoder({}, {N})", self.item.name())
    }

    fn write(&self, array: &[T; N], _: Context, out: &mut Vec<u8>) -> Result<()> {
        write_items(array, &self.item, out)
    }

    fn read(&self, input: &mut WireReader<'_>, _: Context) -> Result<[T; N]> {
        array_of(input.items(|input| self.item.read(input, Context::Nested))?)
    }
}
