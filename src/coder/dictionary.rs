//! Coders that store each distinct string once: repetitive text, and the variants of an enum.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array};
use arrow::datatypes::{DataType, Field, Int32Type};
use hashbrown::HashMap;

use super::refs::Refs;
use super::wire::{Context, WireReader};
use super::{
    Coder, StringUtf8Coder, debug_by_name, encode_by_iterator, required, required_field,
    short_type_name,
};
use crate::column::{plain, string_array};
use crate::error::{Error, Result};

fn dictionary_field() -> Field {
    required_field(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))
}

fn dictionary_array(indices: Vec<i32>, strings: &[&str]) -> Result<ArrayRef> {
    let strings = string_array(strings.iter().copied())?;
    Ok(Arc::new(DictionaryArray::try_new(Int32Array::from(indices), Arc::new(strings))?))
}

/// `String` as Dictionary(Int32, Utf8), for strings that repeat. On the wire it is a plain string.
#[derive(Clone, Copy, Debug, Default)]
pub struct DictionaryCoder;

impl DictionaryCoder {
    fn encode_all<'a>(&self, values: impl Refs<'a, String>) -> Result<ArrayRef> {
        let (mut known, mut strings) = (HashMap::new(), Vec::new());
        let index = |value: &'a String| {
            *known.entry(value.as_str()).or_insert_with(|| {
                strings.push(value.as_str());
                strings.len() as i32 - 1
            })
        };
        dictionary_array(values.map(index).collect(), &strings)
    }
}

impl Coder for DictionaryCoder {
    type Value = String;
    encode_by_iterator!();

    fn field(&self) -> Field {
        dictionary_field()
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<String>) -> Result<()> {
        StringUtf8Coder.decode(&plain(array)?, out)
    }

    fn verify_deterministic(&self) -> Result<()> {
        Ok(())
    }

    fn is_native(&self) -> bool {
        true
    }

    fn __is_faithful(&self) -> bool {
        true
    }

    fn write(&self, value: &String, context: Context, out: &mut Vec<u8>) -> Result<()> {
        StringUtf8Coder.write(value, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<String> {
        StringUtf8Coder.read(input, context)
    }
}

type Compare<T> = fn(&T, &T) -> Ordering;

/// `IfOrd::<T>::COMPARE` is this constant if `T` is known to be `Ord`, and else [`NotOrd`]'s.
#[derive(Debug)]
pub struct IfOrd<T>(PhantomData<T>);

impl<T: Ord> IfOrd<T> {
    /// The type's own order.
    pub const COMPARE: Option<Compare<T>> = Some(T::cmp);
}

/// See [`IfOrd`].
pub trait NotOrd<T> {
    /// No order.
    const COMPARE: Option<Compare<T>> = None;
}

impl<T> NotOrd<T> for IfOrd<T> {}

/// A fieldless enum as an ordered dictionary of its variants' names.
pub struct EnumCoder<T> {
    names: &'static [&'static str],
    /// The variants' names, least first, and the place in that order of each of `names`.
    entries: Vec<&'static str>,
    indices: Vec<i32>,
    position: fn(&T) -> usize,
    variant: fn(usize) -> T,
}

impl<T: 'static> EnumCoder<T> {
    /// `position` and `variant` convert between a variant and its place in `names`, which is also
    /// their order unless `compare` gives one.
    pub fn new(
        names: &'static [&'static str],
        position: fn(&T) -> usize,
        variant: fn(usize) -> T,
        compare: Option<Compare<T>>,
    ) -> Self {
        let mut order = Vec::from_iter(0..names.len());
        if let Some(compare) = compare {
            order.sort_by(|&a, &b| compare(&variant(a), &variant(b)));
        }
        let mut indices = vec![0; names.len()];
        order.iter().zip(0..).for_each(|(&place, index)| indices[place] = index);
        let entries = order.into_iter().map(|place| names[place]).collect();
        Self { names, entries, indices, position, variant }
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        dictionary_array(
            values.map(|value| self.indices[(self.position)(value)]).collect(),
            &self.entries,
        )
    }

    fn position_of(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|&known| known == name)
    }

    fn unknown(&self, name: &str) -> Error {
        Error::decode(format!("{name:?} is not among the variants {:?}", self.names))
    }
}

debug_by_name!(EnumCoder<T>);

impl<T: 'static> Coder for EnumCoder<T> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        dictionary_field().with_dict_is_ordered(true)
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        let dictionary: &DictionaryArray<Int32Type> = required(array, self)?;
        let names = dictionary.values().as_string_opt::<i32>();
        let names = names.ok_or_else(|| Error::decode("an enum's dictionary must hold Utf8"))?;
        let positions: Vec<_> = names.iter().map(|name| self.position_of(name?)).collect();
        out.reserve(dictionary.len());
        for &index in dictionary.keys().values() {
            let index = index as usize;
            let position = positions[index].ok_or_else(|| self.unknown(names.value(index)))?;
            out.push((self.variant)(position));
        }
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        Ok(())
    }

    fn __is_faithful(&self) -> bool {
        true
    }

    fn name(&self) -> String {
        format!("EnumCoder({})", short_type_name::<T>())
    }

    fn write(&self, value: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        super::wire::write_bytes(self.names[(self.position)(value)].as_bytes(), context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        let name = StringUtf8Coder.read(input, context)?;
        self.position_of(&name).map(self.variant).ok_or_else(|| self.unknown(&name))
    }
}
