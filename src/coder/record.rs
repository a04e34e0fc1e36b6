//! Rust types with named members, as Arrow structs: tuples and whatever derives `Element`.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StructArray};
use arrow::datatypes::{DataType, Field, Fields};

use super::refs::Refs;
use super::wire::{Context, WireReader};
use super::{
    Coder, CoderRef, RowCoder, debug_by_name, encode_by_iterator, required, required_field,
    short_type_name,
};
use crate::column::conform;
use crate::error::{Error, Result};

/// Rows that are decoded together, so that each member's values are still in L1 when they are
/// moved into their records (benchmark `create/decode`).
const DECODE_ROWS: usize = 1024;

/// Takes a type apart into its members and puts it together again.
pub trait Record: Sized + 'static {
    /// One array a member.
    fn split<'a>(members: &Members, values: impl Refs<'a, Self>) -> Result<Vec<ArrayRef>>;

    /// Appends one value a row.
    fn join(members: &Members, array: &StructArray, out: &mut Vec<Self>) -> Result<()>;
}

trait AnyCoder: Any + Send + Sync {
    fn verify(&self) -> Result<()>;
    fn native(&self) -> bool;
    fn faithful(&self) -> bool;
    fn fitted(&self, column: &DataType) -> Option<(Field, Arc<dyn AnyCoder>)>;
}

impl<T: 'static> AnyCoder for CoderRef<T> {
    fn verify(&self) -> Result<()> {
        self.verify_deterministic()
    }

    fn native(&self) -> bool {
        self.is_native()
    }

    fn faithful(&self) -> bool {
        self.__is_faithful()
    }

    fn fitted(&self, column: &DataType) -> Option<(Field, Arc<dyn AnyCoder>)> {
        self.__fitted(column).map(|coder| (coder.field(), Arc::new(coder) as _))
    }
}

/// The names and coders of a record's members.
#[derive(Clone, Default)]
pub struct Members {
    fields: Vec<Field>,
    coders: Vec<Arc<dyn AnyCoder>>,
    skips_some: bool,
}

impl Members {
    /// Adds the next member.
    #[must_use]
    pub fn with<T: 'static>(mut self, name: &str, coder: CoderRef<T>) -> Self {
        self.fields.push(coder.field().with_name(name));
        self.coders.push(Arc::new(coder));
        self
    }

    /// Notes a member that is not encoded.
    #[must_use]
    pub fn skipping(self) -> Self {
        Self { skips_some: true, ..self }
    }

    pub(super) fn fields(&self) -> Fields {
        self.fields.clone().into()
    }

    pub(super) fn verify_deterministic(&self) -> Result<()> {
        self.coders.iter().try_for_each(|coder| coder.verify())
    }

    pub(super) fn are_faithful(&self) -> bool {
        !self.skips_some && self.coders.iter().all(|coder| coder.faithful())
    }

    /// These members with each coder [fitted](Coder::__fitted) to the field in its place. `None` if
    /// no coder changes.
    pub(super) fn fitted(&self, column: &DataType) -> Option<Self> {
        let DataType::Struct(found) = column else { return None };
        let mut fitted = None;
        for (place, (coder, found)) in self.coders.iter().zip(found).enumerate() {
            if let Some((field, coder)) = coder.fitted(found.data_type()) {
                let members: &mut Self = fitted.get_or_insert_with(|| self.clone());
                members.fields[place] = field.with_name(self.fields[place].name());
                members.coders[place] = coder;
            }
        }
        fitted
    }

    pub(super) fn coder<T: 'static>(&self, member: usize) -> &CoderRef<T> {
        let coder: &dyn Any = self.coders[member].as_ref();
        coder.downcast_ref().expect("a record adds and uses its members with the same types")
    }

    /// Encodes one member of many records.
    pub fn encode<'a, T: 'static>(
        &self,
        member: usize,
        values: impl Iterator<Item = &'a T>,
    ) -> Result<ArrayRef> {
        self.coder(member).encode_parts(values).map_err(|mut error| {
            // A coder without fields reports the field "value", for which the member's name is better.
            if let Error::InvalidRow { field, .. } = &mut error
                && field == "value"
            {
                field.clone_from(self.fields[member].name());
            }
            error
        })
    }

    /// Decodes one member of many records.
    pub fn decode<T: 'static>(
        &self,
        member: usize,
        array: &StructArray,
    ) -> Result<std::vec::IntoIter<T>> {
        Ok(self.coder(member).decode_all(array.column(member))?.into_iter())
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields.fmt(f)
    }
}

/// A record as a Struct, and as Beam's row on the wire.
pub struct RecordCoder<T> {
    pub(super) members: Members,
    fields: Fields,
    record: PhantomData<fn() -> T>,
}

impl<T: Record> RecordCoder<T> {
    /// The members must be in the order that `T` splits into.
    pub fn new(members: Members) -> Self {
        Self { fields: members.fields(), members, record: PhantomData }
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        let (rows, columns) = (values.len(), T::split(&self.members, values)?);
        Ok(Arc::new(StructArray::try_new_with_length(self.fields.clone(), columns, None, rows)?))
    }
}

debug_by_name!(RecordCoder<T>);

impl<T: Record> Coder for RecordCoder<T> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Struct(self.fields.clone()))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        let records: &StructArray = required(array, self)?;
        if records.num_columns() != self.fields.len() {
            let (name, wanted, found) = (self.name(), self.fields.len(), records.num_columns());
            return Err(Error::decode(format!("{name} reads {wanted} fields, not {found}")));
        }
        out.reserve(records.len());
        (0..records.len()).step_by(DECODE_ROWS).try_for_each(|start| {
            let rows = DECODE_ROWS.min(records.len() - start);
            T::join(&self.members, &records.slice(start, rows), out)
        })
    }

    fn verify_deterministic(&self) -> Result<()> {
        self.members.verify_deterministic()
    }

    fn is_native(&self) -> bool {
        self.members.coders.iter().all(|coder| coder.native())
    }

    fn __is_faithful(&self) -> bool {
        self.members.are_faithful()
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<T>> {
        Some(Arc::new(Self::new(self.members.fitted(column)?)))
    }

    fn name(&self) -> String {
        let is_tuple = std::any::type_name::<T>().starts_with('(');
        format!("SchemaCoder({})", if is_tuple { "tuple" } else { short_type_name::<T>() })
    }

    fn write(&self, value: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_as_row(self, value, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        read_as_row(self, input, context)
    }
}

fn row_coder(coder: &impl Coder) -> Result<CoderRef<super::Row>> {
    let field = coder.field();
    let DataType::Struct(fields) = field.data_type() else { unreachable!("it codes structs") };
    Ok(Arc::new(RowCoder::of(arrow::datatypes::Schema::new(fields.clone()))?))
}

pub(super) fn write_as_row<C: Coder>(
    coder: &C,
    value: &C::Value,
    context: Context,
    out: &mut Vec<u8>,
) -> Result<()> {
    let rows = row_coder(coder)?;
    rows.write(&rows.decode_all(&coder.encode_refs(&[value])?)?[0], context, out)
}

pub(super) fn read_as_row<C: Coder>(
    coder: &C,
    input: &mut WireReader<'_>,
    context: Context,
) -> Result<C::Value> {
    let rows = row_coder(coder)?;
    let array = rows.encode(&[rows.read(input, context)?])?;
    let mut values = Vec::new();
    coder.decode(&conform(&array, coder.field().data_type())?, &mut values)?;
    Ok(values.remove(0))
}

/// Implements [`Record`] for a type of this crate, from its members and a way to build it.
macro_rules! record {
    (<$($parameter:ident),*> $record:ty: $($index:tt $member:tt $value:ident),* => $build:expr) => {
        impl<$($parameter: 'static),*> $crate::coder::record::Record for $record {
            fn split<'a>(
                members: &Members,
                values: impl $crate::coder::__derive::Refs<'a, Self>,
            ) -> Result<Vec<arrow::array::ArrayRef>> {
                Ok(vec![$(members.encode($index, values.clone().map(|record| &record.$member))?),*])
            }

            fn join(
                members: &Members,
                array: &arrow::array::StructArray,
                out: &mut Vec<Self>,
            ) -> Result<()> {
                $(let mut $value = members.decode($index, array)?;)*
                out.extend((0..arrow::array::Array::len(array)).map(|_| {
                    $(let $value = $value.next().expect("members decode one value a row");)*
                    $build
                }));
                Ok(())
            }
        }
    };
}
pub(super) use record;
