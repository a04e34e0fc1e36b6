//! Coders of pairs, which are Beam's key-value pairs.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::record::{Members, RecordCoder, record};
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, debug_by_name, delegate_arrays};
use crate::error::Result;

/// `(K, V)` as a Struct of `key` and `value`. A combine per key needs its input to have this coder.
pub struct KvCoder<K, V>(RecordCoder<(K, V)>);

impl<K: 'static, V: 'static> KvCoder<K, V> {
    /// Pairs of the values of two coders.
    pub fn of(key: impl Coder<Value = K>, value: impl Coder<Value = V>) -> Self {
        let members = Members::default().with("key", Arc::new(key)).with("value", Arc::new(value));
        Self(RecordCoder::new(members))
    }

    /// The coder of the keys.
    pub fn key_coder(&self) -> &CoderRef<K> {
        self.0.members.coder(0)
    }

    /// The coder of the values.
    pub fn value_coder(&self) -> &CoderRef<V> {
        self.0.members.coder(1)
    }
}

debug_by_name!(KvCoder<K, V>);

impl<K: 'static, V: 'static> Coder for KvCoder<K, V> {
    type Value = (K, V);
    delegate_arrays!(self => self.0);

    fn __as_kv(&self) -> Option<&dyn Any> {
        Some(self)
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<(K, V)>> {
        Some(Arc::new(Self(RecordCoder::new(self.0.members.fitted(column)?))))
    }

    fn name(&self) -> String {
        format!("KvCoder({}, {})", self.key_coder().name(), self.value_coder().name())
    }

    fn write(&self, (key, value): &(K, V), context: Context, out: &mut Vec<u8>) -> Result<()> {
        self.key_coder().write(key, Context::Nested, out)?;
        self.value_coder().write(value, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<(K, V)> {
        let key = self.key_coder().read(input, Context::Nested)?;
        Ok((key, self.value_coder().read(input, context)?))
    }
}

record!(<A, B> (A, B,): 0 0 a, 1 1 b => (a, b,));
