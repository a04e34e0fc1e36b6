//! Runs a user's [`CombineFn`] in the kernel: a block is decoded, then added in one typed loop.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};

use crate::aggregate::{
    Accumulators, Aggregate, Binder, Block, Failure, Footprint, Input, Mask, Operand, Shift,
    Transfer, prepared, same_kind, try_each,
};
use crate::coder::{CoderRef, NullableCoder, short_type_name};
use crate::column::{Selection, encode_in_parts, gather};
use crate::combine::coded::Coded;
use crate::combine::function::CombineFn;
use crate::combine::lowering::Shared;
use crate::error::{Error, Result};

pub(super) struct Custom<In, F: CombineFn<In>> {
    combiner: Shared<F>,
    operand: Operand,
    filter: Option<Operand>,
    input: CoderRef<In>,
    accumulator: Option<CoderRef<Option<F::Acc>>>,
    /// Moves on the positions that a saved accumulator holds.
    shift: fn(&mut F::Acc, Shift),
    output: CoderRef<F::Out>,
}

impl<In: 'static, F: CombineFn<In, Out: 'static>> Custom<In, F> {
    pub fn bind(
        combiner: Shared<F>,
        input: Coded<In>,
        accumulator: Option<CoderRef<F::Acc>>,
        shift: fn(&mut F::Acc, Shift),
        output: CoderRef<F::Out>,
        binder: &mut Binder,
    ) -> Result<Arc<dyn Aggregate>> {
        Ok(Arc::new(Self {
            combiner,
            operand: input.decodable(binder)?,
            filter: binder.filter.clone(),
            input: input.coder,
            accumulator: accumulator.map(|coder| Arc::new(NullableCoder::of(coder)) as _),
            shift,
            output,
        }))
    }

    fn accumulator_coder(&self) -> Result<&CoderRef<Option<F::Acc>>> {
        self.accumulator.as_ref().ok_or_else(|| {
            Error::argument(format!(
                "{} has no `accumulator_coder`, which saving, copying and spilling its state need",
                short_type_name::<F>()
            ))
        })
    }

    fn copies(&self, accs: &[Option<F::Acc>], groups: &[u32]) -> Result<Vec<Option<F::Acc>>> {
        let combiner = self.combiner.get();
        let accs = groups.iter().map(|&group| &accs[group as usize]);
        let duplicate = |acc: &Option<F::Acc>| match acc {
            Some(acc) => combiner.duplicate(acc).map(Some),
            None => Some(None),
        };
        if let Some(copies) = accs.clone().map(duplicate).collect() {
            return Ok(copies);
        }
        let coder = self.accumulator_coder()?;
        coder.decode_all(&coder.encode_parts(accs)?)
    }
}

impl<In: 'static, F: CombineFn<In, Out: 'static>> Aggregate for Custom<In, F> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        let values = [self.operand.read(columns)?];
        let mask = Mask::new(Operand::read_optional(&self.filter, columns)?, &[]);
        Ok(Box::new((values, mask)))
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(Accs { custom: self, accs: Vec::new() })
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        let mut accs = self.accumulator_coder()?.decode_all(saved)?;
        accs.iter_mut().flatten().for_each(|acc| (self.shift)(acc, shift));
        Ok(Box::new(Accs { accs, custom: self }))
    }

    fn footprint(&self) -> Footprint {
        let combiner = self.combiner.get();
        Footprint::of::<Option<F::Acc>>(combiner.heap_size(&combiner.create()))
    }

    fn can_copy(&self) -> bool {
        let combiner = self.combiner.get();
        self.accumulator.is_some() || combiner.duplicate(&combiner.create()).is_some()
    }
}

struct Accs<In, F: CombineFn<In>> {
    custom: Arc<Custom<In, F>>,
    /// Made on a group's first value, so that moving one needs neither `create` nor `merge`.
    accs: Vec<Option<F::Acc>>,
}

impl<In: 'static, F: CombineFn<In, Out: 'static>> Accs<In, F> {
    fn merge(&mut self, group: u32, other: Option<F::Acc>) -> Result<()> {
        match (&mut self.accs[group as usize], other) {
            (Some(acc), Some(other)) => self.custom.combiner.get().merge(acc, other)?,
            (acc @ None, other) => *acc = other,
            (Some(_), None) => {}
        }
        Ok(())
    }

    fn heap_sizes(&self) -> impl Iterator<Item = usize> {
        let combiner = self.custom.combiner.get();
        self.accs.iter().map(|acc| acc.as_ref().map_or(0, |acc| combiner.heap_size(acc)))
    }
}

impl<In: 'static, F: CombineFn<In, Out: 'static>> Accumulators for Accs<In, F> {
    fn reserve(&mut self, total: usize) {
        self.accs.reserve_exact(total.saturating_sub(self.accs.len()));
    }

    fn update(&mut self, total: usize, block: &Block<'_>, input: &Input) -> Result<()> {
        let (values, mask) = prepared::<([ArrayRef; 1], Mask)>(input);
        self.accs.resize_with(total, || None);
        let combiner = self.custom.combiner.get();
        let accs = self.accs.as_mut_slice();
        mask.apply(block, |block| {
            let encoded = match block.rows {
                Selection::Run { start, rows } => values[0].slice(start, rows),
                Selection::Listed(rows) => gather(values, rows.to_vec())?.remove(0),
            };
            try_each(accs, block.ids, self.custom.input.decode_all(&encoded)?, |acc, value| {
                combiner.add(acc.get_or_insert_with(|| combiner.create()), value)
            })
        })
    }

    fn settle(&mut self, _: &Input) -> Result<()> {
        Ok(())
    }

    fn carry(&mut self, links: &[(u32, u32)]) -> Result<()> {
        links.iter().try_for_each(|&(to, from)| {
            let copy = self.custom.copies(&self.accs, &[from])?.remove(0);
            self.merge(to, copy)
        })
    }

    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()> {
        let sources = &mut same_kind::<Self>(other).accs;
        let incoming = match transfer {
            Transfer::Move => from.iter().map(|&group| sources[group as usize].take()).collect(),
            Transfer::Copy => self.custom.copies(sources, from)?,
        };
        self.accs.resize_with(total, || None);
        to.iter().zip(incoming).try_for_each(|(&group, other)| self.merge(group, other))
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        let combiner = self.custom.combiner.get();
        let extract = |(group, acc): (usize, Option<F::Acc>)| match acc {
            // Every row was skipped, and a combiner need not have a result for none.
            None => Ok(combiner.extract(combiner.create()).ok()),
            Some(acc) => combiner.extract(acc).map(Some).map_err(|error| match error {
                Error::Overflow { data_type, .. } => Failure::Overflow { group, data_type },
                other => Failure::Other(other),
            }),
        };
        let results =
            self.accs.into_iter().enumerate().map(extract).collect::<Result<Vec<_>, _>>()?;
        Ok(encode_in_parts(&results, &|results| self.custom.output.encode_or_null(results))?)
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let coder = self.custom.accumulator_coder()?;
        encode_in_parts(&self.accs, &|accs| coder.encode_checked(accs))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.accs.capacity() * size_of::<Option<F::Acc>>()
            + self.heap_sizes().sum::<usize>()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        for (size, heap) in sizes.iter_mut().zip(self.heap_sizes()) {
            *size += size_of::<Option<F::Acc>>() + heap;
        }
    }
}
