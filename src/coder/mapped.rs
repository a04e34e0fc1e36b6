//! A coder for one type by way of another.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;

use super::refs::{Refs, convert_all};
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, debug_by_name, encode_by_iterator};
use crate::error::{Error, Result};

/// A mapping that fails with the reason why a value does not fit.
type Conversion<T, U> = Box<dyn Fn(&T) -> Result<U, String> + Send + Sync>;

/// Codes `T` as a `U` that has a coder already: the short way to a coder of your own.
///
/// ```
/// use std::net::Ipv4Addr;
/// use keyfold::coder::{MappedCoder, VarIntCoder};
/// use keyfold::prelude::*;
///
/// let coder = MappedCoder::of(
///     VarIntCoder,
///     |address: &Ipv4Addr| address.to_bits() as i32,
///     |bits| Ok(Ipv4Addr::from_bits(bits as u32)),
/// );
/// let addresses = Pipeline::new().apply(Create::of_coded([Ipv4Addr::LOCALHOST], coder))?;
/// assert_eq!(addresses.collect()?, [Ipv4Addr::LOCALHOST]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct MappedCoder<T, U> {
    inner: CoderRef<U>,
    to: Conversion<T, U>,
    /// Arrow's name for what the values are, if it has one.
    extension: Option<&'static str>,
    from: Box<dyn Fn(U) -> Result<T> + Send + Sync>,
    is_native: bool,
    is_faithful: bool,
}

impl<T: 'static, U: 'static> MappedCoder<T, U> {
    /// `from` must undo `to`. To serve for keys, `to` must map equal values to equal values.
    pub fn of(
        inner: impl Coder<Value = U>,
        to: impl Fn(&T) -> U + Send + Sync + 'static,
        from: impl Fn(U) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self::partial(inner, move |value| Ok(to(value)), from)
    }

    /// As `of`, for a mapping that refuses some values.
    pub(super) fn partial(
        inner: impl Coder<Value = U>,
        to: impl Fn(&T) -> Result<U, String> + Send + Sync + 'static,
        from: impl Fn(U) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let (inner, to, from) = (Arc::new(inner), Box::new(to), Box::new(from));
        Self { inner, to, from, extension: None, is_native: false, is_faithful: false }
    }

    pub(super) fn with_extension(self, name: &'static str) -> Self {
        Self { extension: Some(name), ..self }
    }

    /// Marks a default coder whose mapping keeps sums and order.
    pub(super) fn native(self) -> Self {
        Self { is_native: true, ..self.faithful() }
    }

    /// Marks a default coder, whose round trip changes no value.
    pub(super) fn faithful(self) -> Self {
        Self { is_faithful: true, ..self }
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        self.inner.encode_checked(&convert_all(values, &self.to)?)
    }
}

debug_by_name!(MappedCoder<T, U>);

impl<T: 'static, U: 'static> Coder for MappedCoder<T, U> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        let mut field = self.inner.field();
        if let Some(name) = self.extension {
            field = field.with_metadata([("ARROW:extension:name", name)]);
        }
        field
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        out.reserve(array.len());
        for value in self.inner.decode_all(array)? {
            out.push((self.from)(value)?);
        }
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        self.inner.verify_deterministic()
    }

    fn is_native(&self) -> bool {
        self.is_native
    }

    fn __is_faithful(&self) -> bool {
        self.is_faithful
    }

    fn name(&self) -> String {
        format!("MappedCoder({})", self.inner.name())
    }

    fn write(&self, value: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        self.inner.write(&(self.to)(value).map_err(Error::argument)?, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        (self.from)(self.inner.read(input, context)?)
    }
}
