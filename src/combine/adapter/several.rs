//! Several aggregates as one, whose results are a struct.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Field, FieldRef, Fields};

use crate::aggregate::{
    Accumulators, Aggregate, Block, Failure, Footprint, Input, Shift, Transfer, prepared, same_kind,
};
use crate::column::{align, record_of};
use crate::error::Result;

/// The members of a tuple, and the fields of their results.
pub struct Several<T>(pub Vec<T>, pub Fields);

fn saved_record(results: &Fields, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let field = |(result, column): (&FieldRef, &ArrayRef)| {
        Field::new(result.name(), column.data_type().clone(), true)
    };
    record_of(&results.iter().zip(&columns).map(field).collect(), columns)
}

impl Aggregate for Several<Arc<dyn Aggregate>> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        Ok(Box::new(
            self.0.iter().map(|member| member.prepare(columns)).collect::<Result<Vec<_>>>()?,
        ))
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(Several(
            self.0.iter().cloned().map(Aggregate::accumulators).collect(),
            self.1.clone(),
        ))
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        let members = self.0.iter().cloned().zip(saved.as_struct().columns());
        let members = members.map(|(member, saved)| member.load(saved, shift));
        Ok(Box::new(Several(members.collect::<Result<_>>()?, self.1.clone())))
    }

    fn footprint(&self) -> Footprint {
        let mut members = self.0.iter().map(|member| member.footprint());
        let bytes = members.clone().map(|member| member.bytes).sum();
        Footprint { bytes, keeps_values: members.any(|member| member.keeps_values) }
    }

    fn can_copy(&self) -> bool {
        self.0.iter().all(|member| member.can_copy())
    }

    fn upgrade(&self, saved: &ArrayRef, format: u32) -> Result<ArrayRef> {
        let Some(parts) = saved.as_struct_opt().filter(|parts| parts.num_columns() == self.0.len())
        else {
            return Ok(saved.clone());
        };
        let members =
            self.0.iter().zip(parts.columns()).map(|(member, saved)| member.upgrade(saved, format));
        saved_record(&self.1, members.collect::<Result<_>>()?)
    }
}

impl Accumulators for Several<Box<dyn Accumulators>> {
    fn reserve(&mut self, total: usize) {
        self.0.iter_mut().for_each(|member| member.reserve(total));
    }

    fn update(&mut self, total: usize, block: &Block<'_>, input: &Input) -> Result<()> {
        let mut members = self.0.iter_mut().zip(prepared::<Vec<Input>>(input));
        members.try_for_each(|(member, input)| member.update(total, block, input))
    }

    fn settle(&mut self, input: &Input) -> Result<()> {
        let mut members = self.0.iter_mut().zip(prepared::<Vec<Input>>(input));
        members.try_for_each(|(member, input)| member.settle(input))
    }

    fn carry(&mut self, links: &[(u32, u32)]) -> Result<()> {
        self.0.iter_mut().try_for_each(|member| member.carry(links))
    }

    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()> {
        let mut members = self.0.iter_mut().zip(&mut same_kind::<Self>(other).0);
        members.try_for_each(|(member, other)| {
            member.absorb(total, to, other.as_mut(), from, transfer)
        })
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        let members = self.0.into_iter().map(Accumulators::finish).collect::<Result<_, _>>()?;
        let records = align(members).into_iter().map(|columns| record_of(&self.1, columns));
        Ok(records.collect::<Result<_>>()?)
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let members = self.0.into_iter().map(Accumulators::save).collect::<Result<_>>()?;
        align(members).into_iter().map(|columns| saved_record(&self.1, columns)).collect()
    }

    fn size(&self) -> usize {
        self.0.iter().map(|member| member.size()).sum()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        self.0.iter().for_each(|member| member.add_sizes(sizes));
    }
}
