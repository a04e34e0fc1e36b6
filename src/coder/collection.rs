//! Coders of lists and maps.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::primitive::verify_type;
use super::refs::Refs;
use super::wire::{Context, WireReader, write_count};
use super::{Coder, CoderRef, debug_by_name, encode_by_iterator, required, required_field};
use crate::column::offsets;
use crate::error::{Error, Result};

/// Blames an invalid item on the list or map that holds it.
fn in_owner(offsets: &[i32]) -> impl FnOnce(Error) -> Error {
    move |mut error| {
        if let Error::InvalidRow { row, .. } = &mut error {
            *row = offsets[1..].partition_point(|&end| end as u64 <= *row) as u64;
        }
        error
    }
}

/// Decodes only the items that the offsets reach, as the array may be a slice.
fn decode_items<T: 'static>(
    coder: &CoderRef<T>,
    items: &ArrayRef,
    offsets: &OffsetBuffer<i32>,
) -> Result<std::vec::IntoIter<T>> {
    let (first, last) = (offsets.first() as usize, offsets.last() as usize);
    Ok(coder.decode_all(&items.slice(first, last - first))?.into_iter())
}

/// `Vec<T>` as List, and as Beam's iterable on the wire.
pub struct ListCoder<T> {
    item: CoderRef<T>,
    item_field: FieldRef,
}

impl<T: 'static> ListCoder<T> {
    /// Lists of the values of `item`.
    pub fn of(item: impl Coder<Value = T>) -> Self {
        Self { item_field: Arc::new(item.field().with_name("item")), item: Arc::new(item) }
    }

    fn encode_all<'a>(&self, lists: impl Refs<'a, Vec<T>>) -> Result<ArrayRef> {
        let offsets = offsets(lists.clone().map(Vec::len))?;
        let items = self.item.encode_parts(lists.flatten()).map_err(in_owner(&offsets))?;
        Ok(Arc::new(ListArray::try_new(self.item_field.clone(), offsets, items, None)?))
    }
}

debug_by_name!(ListCoder<T>);

impl<T: 'static> Coder for ListCoder<T> {
    type Value = Vec<T>;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::List(self.item_field.clone()))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<Vec<T>>) -> Result<()> {
        let lists: &ListArray = required(array, self)?;
        let mut items = decode_items(&self.item, lists.values(), lists.offsets())?;
        out.extend(lists.offsets().lengths().map(|length| items.by_ref().take(length).collect()));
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

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<Vec<T>>> {
        let (DataType::List(item) | DataType::LargeList(item)) = column else { return None };
        Some(Arc::new(Self::of(self.item.__fitted(item.data_type())?)))
    }

    fn __item_coder(&self) -> Option<&dyn std::any::Any> {
        Some(&self.item)
    }

    fn name(&self) -> String {
        format!("ListCoder({})", self.item.name())
    }

    fn write(&self, list: &Vec<T>, _: Context, out: &mut Vec<u8>) -> Result<()> {
        write_items(list, &self.item, out)
    }

    fn read(&self, input: &mut WireReader<'_>, _: Context) -> Result<Vec<T>> {
        input.items(|input| self.item.read(input, Context::Nested))
    }
}

/// Writes `items` as Beam's iterable of a known length.
pub(super) fn write_items<T: 'static>(
    items: &[T],
    coder: &CoderRef<T>,
    out: &mut Vec<u8>,
) -> Result<()> {
    write_count(items.len(), out)?;
    items.iter().try_for_each(|item| coder.write(item, Context::Nested, out))
}

/// A `HashMap` or a `BTreeMap` as Map. Its keys cannot be `Option`s, and it cannot be a key.
pub struct MapCoder<M, K, V> {
    key: CoderRef<K>,
    value: CoderRef<V>,
    entry: Fields,
    map: PhantomData<fn() -> M>,
}

impl<M: 'static, K: 'static, V: 'static> MapCoder<M, K, V>
where
    for<'a> &'a M: IntoIterator<Item = (&'a K, &'a V), IntoIter: ExactSizeIterator>,
{
    /// Maps from the values of `key` to those of `value`.
    pub fn of(key: impl Coder<Value = K>, value: impl Coder<Value = V>) -> Self {
        let entry = vec![key.field().with_name("key"), value.field().with_name("value")].into();
        Self { key: Arc::new(key), value: Arc::new(value), entry, map: PhantomData }
    }

    fn entries_field(&self) -> FieldRef {
        Arc::new(Field::new("entries", DataType::Struct(self.entry.clone()), false))
    }

    fn encode_all<'a>(&self, maps: impl Refs<'a, M>) -> Result<ArrayRef> {
        if self.entry[0].is_nullable() {
            return Err(Error::argument("Arrow's maps take no null keys; use a `Vec` of pairs"));
        }
        let offsets = offsets(maps.clone().map(|map| map.into_iter().len()))?;
        let keys = self.key.encode_parts(maps.clone().flatten().map(|(key, _)| key));
        let keys = keys.map_err(in_owner(&offsets))?;
        let values = self.value.encode_parts(maps.flatten().map(|(_, value)| value));
        let values = values.map_err(in_owner(&offsets))?;
        let entries = StructArray::try_new(self.entry.clone(), vec![keys, values], None)?;
        Ok(Arc::new(MapArray::try_new(self.entries_field(), offsets, entries, None, false)?))
    }
}

debug_by_name!(MapCoder<M, K, V>);

impl<M: FromIterator<(K, V)> + 'static, K: 'static, V: 'static> Coder for MapCoder<M, K, V>
where
    for<'a> &'a M: IntoIterator<Item = (&'a K, &'a V), IntoIter: ExactSizeIterator>,
{
    type Value = M;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Map(self.entries_field(), false))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<M>) -> Result<()> {
        let maps: &MapArray = required(array, self)?;
        let keys = decode_items(&self.key, maps.keys(), maps.offsets())?;
        let mut entries = keys.zip(decode_items(&self.value, maps.values(), maps.offsets())?);
        out.extend(maps.offsets().lengths().map(|length| entries.by_ref().take(length).collect()));
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        verify_type(self.field().data_type())
    }

    fn name(&self) -> String {
        format!("MapCoder({}, {})", self.key.name(), self.value.name())
    }

    /// As in Beam's Java SDK, the last value is written in the context of the map.
    fn write(&self, map: &M, context: Context, out: &mut Vec<u8>) -> Result<()> {
        let count = map.into_iter().len();
        write_count(count, out)?;
        map.into_iter().zip(1..).try_for_each(|((key, value), number)| {
            self.key.write(key, Context::Nested, out)?;
            self.value.write(value, if number == count { context } else { Context::Nested }, out)
        })
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<M> {
        let mut left = input.peek_count()?;
        let entries = input.items(|input| {
            left = left.saturating_sub(1);
            let key = self.key.read(input, Context::Nested)?;
            Ok((key, self.value.read(input, if left == 0 { context } else { Context::Nested })?))
        });
        Ok(entries?.into_iter().collect())
    }
}
