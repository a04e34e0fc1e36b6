//! The coder of an enum whose variants have data.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};

use super::dictionary::EnumCoder;
use super::nullable::among_nulls;
use super::record::{Members, read_as_row, write_as_row};
use super::refs::Refs;
use super::wire::{Context, WireReader};
use super::{
    Coder, CoderRef, debug_by_name, encode_by_iterator, required, required_field, short_type_name,
};
use crate::column::gather;
use crate::error::{Error, Result};

/// Takes an enum apart and puts it together again, a variant at a time.
pub trait Variants: Sized + 'static {
    /// The variants' names.
    const NAMES: &'static [&'static str];

    /// The place of this value's variant.
    fn variant(&self) -> usize;

    /// One array a member, of values that are all of this variant.
    fn split(variant: usize, members: &Members, values: &[&Self]) -> Result<Vec<ArrayRef>>;

    /// One value of this variant a row.
    fn join(variant: usize, members: &Members, array: &StructArray) -> Result<Vec<Self>>;
}

/// A Struct of the variant's name, and for each variant with data a Struct that is null in the rows
/// of the others. On the wire it is Beam's row.
pub struct VariantsCoder<T> {
    names: CoderRef<usize>,
    /// Each variant's members, and their column if there are any.
    variants: Vec<(Members, Option<usize>)>,
    fields: Fields,
    value: PhantomData<fn() -> T>,
}

impl<T: Variants> VariantsCoder<T> {
    /// Takes the members of each variant.
    pub fn new(all: Vec<Members>) -> Self {
        let names: CoderRef<usize> =
            Arc::new(EnumCoder::new(T::NAMES, |&place| place, |place| place, None));
        let mut fields = vec![names.field().with_name("variant")];
        let variant = |(members, name): (Members, &&str)| {
            let column = (!members.fields().is_empty()).then_some(fields.len());
            fields.extend(column.map(|_| Field::new_struct(*name, members.fields(), true)));
            (members, column)
        };
        let variants = all.into_iter().zip(T::NAMES).map(variant).collect();
        Self { names, variants, fields: fields.into(), value: PhantomData }
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        let places: Vec<_> = values.clone().map(T::variant).collect();
        let mut columns = vec![self.names.encode(&places)?];
        for (variant, (members, column)) in self.variants.iter().enumerate() {
            if column.is_some() {
                let own: Vec<_> =
                    values.clone().filter(|value| value.variant() == variant).collect();
                let valid: Vec<_> = places.iter().map(|&place| place == variant).collect();
                let parts =
                    T::split(variant, members, &own).map_err(|error| error.among(&valid))?;
                let present = StructArray::try_new(members.fields(), parts, None)?;
                columns.push(among_nulls(Arc::new(present), &valid)?);
            }
        }
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?))
    }
}

debug_by_name!(VariantsCoder<T>);

impl<T: Variants> Coder for VariantsCoder<T> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Struct(self.fields.clone()))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        super::require_type(array, self.field().data_type(), self)?;
        let columns = array.as_struct().columns();
        let places = self.names.decode_all(&columns[0])?;
        let mut rows = vec![Vec::new(); self.variants.len()];
        places.iter().zip(0..).for_each(|(&place, row)| rows[place].push(row));
        let mut values = Vec::new();
        for (variant, ((members, column), rows)) in self.variants.iter().zip(rows).enumerate() {
            let present = match *column {
                Some(column) => gather(&columns[column..=column], rows)?.remove(0),
                None => Arc::new(StructArray::new_empty_fields(rows.len(), None)),
            };
            if present.null_count() > 0 {
                return Err(Error::decode(format!("a {} has no data", T::NAMES[variant])));
            }
            values.push(T::join(variant, members, required(&present, self)?)?.into_iter());
        }
        out.extend(places.into_iter().filter_map(|place| values[place].next()));
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        self.variants.iter().try_for_each(|(members, _)| members.verify_deterministic())
    }

    fn __is_faithful(&self) -> bool {
        self.variants.iter().all(|(members, _)| members.are_faithful())
    }

    fn name(&self) -> String {
        format!("SchemaCoder({})", short_type_name::<T>())
    }

    fn write(&self, value: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_as_row(self, value, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        read_as_row(self, input, context)
    }
}
