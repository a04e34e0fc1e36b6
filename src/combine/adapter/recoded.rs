//! Gives an aggregate's results in the coder that was asked for.

use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::aggregate::{
    Accumulators, Aggregate, Block, Failure, Footprint, Input, Shift, Transfer, same_kind,
};
use crate::coder::CoderRef;
use crate::column::{conform, encode_in_parts, plain_type};
use crate::error::Result;

type Recode = Arc<dyn Fn(&ArrayRef) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// An aggregate whose results are values of `natural`, made to give arrays of `wanted`.
pub fn recoded<T: 'static>(
    inner: Arc<dyn Aggregate>,
    natural: CoderRef<T>,
    wanted: CoderRef<T>,
) -> Arc<dyn Aggregate> {
    // A cast between units or scales would round, where `wanted` refuses the value.
    let [from, to] = [&natural, &wanted].map(|coder| plain_type(coder.field().data_type()));
    let are_native = natural.is_native() && wanted.is_native();
    let same = Arc::ptr_eq(&natural, &wanted) || (are_native && from == to);
    let recode = move |array: &ArrayRef| {
        if same {
            return Ok(vec![conform(array, wanted.field().data_type())?]);
        }
        let values = natural.decode_or_none(&conform(array, natural.field().data_type())?)?;
        encode_in_parts(&values, &|values| wanted.encode_or_null(values))
    };
    Arc::new(Recoded { inner, recode: Arc::new(recode) })
}

struct Recoded<T> {
    inner: T,
    recode: Recode,
}

impl Aggregate for Recoded<Arc<dyn Aggregate>> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        self.inner.prepare(columns)
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(Recoded { inner: self.inner.clone().accumulators(), recode: self.recode.clone() })
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        Ok(Box::new(Recoded {
            inner: self.inner.clone().load(saved, shift)?,
            recode: self.recode.clone(),
        }))
    }

    fn footprint(&self) -> Footprint {
        self.inner.footprint()
    }

    fn can_copy(&self) -> bool {
        self.inner.can_copy()
    }

    fn upgrade(&self, saved: &ArrayRef, format: u32) -> Result<ArrayRef> {
        self.inner.upgrade(saved, format)
    }
}

impl Accumulators for Recoded<Box<dyn Accumulators>> {
    fn reserve(&mut self, total: usize) {
        self.inner.reserve(total);
    }

    fn update(&mut self, total: usize, block: &Block<'_>, input: &Input) -> Result<()> {
        self.inner.update(total, block, input)
    }

    fn settle(&mut self, input: &Input) -> Result<()> {
        self.inner.settle(input)
    }

    fn carry(&mut self, links: &[(u32, u32)]) -> Result<()> {
        self.inner.carry(links)
    }

    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()> {
        self.inner.absorb(total, to, same_kind::<Self>(other).inner.as_mut(), from, transfer)
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        let parts = self.inner.finish()?.iter().map(&*self.recode).collect::<Result<Vec<_>>>()?;
        Ok(parts.concat())
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        self.inner.save()
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        self.inner.add_sizes(sizes);
    }
}
