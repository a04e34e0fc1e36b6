//! The coder of a newtype that is marked `#[element(transparent)]`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};

use super::record::Members;
use super::refs::Refs;
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, debug_by_name, encode_by_iterator};
use crate::error::Result;

/// Codes a struct `T` as its one member, a `U`.
pub struct TransparentCoder<T, U> {
    inner: CoderRef<U>,
    member: fn(&T) -> &U,
    wrap: fn(U) -> T,
    is_faithful: bool,
}

impl<T: 'static, U: 'static> TransparentCoder<T, U> {
    /// `members` has the one member's coder.
    pub fn new(members: &Members, member: fn(&T) -> &U, wrap: fn(U) -> T) -> Self {
        Self { inner: members.coder(0).clone(), member, wrap, is_faithful: members.are_faithful() }
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        self.inner.encode_parts(values.map(self.member))
    }
}

debug_by_name!(TransparentCoder<T, U>);

impl<T: 'static, U: 'static> Coder for TransparentCoder<T, U> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        self.inner.field()
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        out.extend(self.inner.decode_all(array)?.into_iter().map(self.wrap));
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        self.inner.verify_deterministic()
    }

    fn is_native(&self) -> bool {
        self.inner.is_native()
    }

    fn __is_faithful(&self) -> bool {
        self.is_faithful
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<T>> {
        let inner = self.inner.__fitted(column)?;
        Some(Arc::new(Self {
            is_faithful: self.is_faithful && inner.__is_faithful(),
            inner,
            ..*self
        }))
    }

    fn name(&self) -> String {
        self.inner.name()
    }

    fn write(&self, value: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        self.inner.write((self.member)(value), context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        self.inner.read(input, context).map(self.wrap)
    }
}
