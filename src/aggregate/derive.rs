//! One aggregate's accumulators as those of another, which its state determines.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{Int64Type, UInt64Type};

use super::accumulators::{Accumulators, Aggregate, Shift};
use super::catalog::{
    APPROX_QUANTILE, BOTTOM, BOTTOM_BY, CORR, COUNT, COVARIANCE, MEAN, QUANTILE, QUANTILES, STDDEV,
    SUM, TOP, TOP_BY, VARIANCE, WEIGHTED_MEAN,
};
use super::saved::array_of;
use super::spec::{Function, Spec};
use crate::column::concat_parts;
use crate::error::Result;

/// Which part of an aggregate's state another needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Whole,
    Sum,
    Count,
}

impl Spec {
    /// What `asked` would take from this built-in, over the same columns and rows.
    pub fn part_for(&self, asked: &Self) -> Option<Part> {
        let families: [&[&Function]; 6] = [
            &[&WEIGHTED_MEAN],
            &[&QUANTILE, &QUANTILES],
            &[&APPROX_QUANTILE],
            &[&VARIANCE, &STDDEV],
            &[&COVARIANCE, &CORR],
            &[&SUM],
        ];
        let is_in =
            |spec: &Self, family: &[&Function]| family.iter().any(|function| spec.is(function));
        if self.is(&MEAN) {
            let parts = [(&MEAN, Part::Whole), (&SUM, Part::Sum), (&COUNT, Part::Count)];
            return parts
                .into_iter()
                .find(|(function, _)| asked.is(function))
                .map(|(_, part)| part);
        }
        let is_shorter = is_in(self, &[&TOP, &BOTTOM, &TOP_BY, &BOTTOM_BY])
            && asked.is(self.function)
            && asked.count() <= self.count();
        let is_kin = families.iter().any(|family| is_in(self, family) && is_in(asked, family));
        (is_shorter || is_kin).then_some(Part::Whole)
    }
}

/// How an aggregate is fed from another's accumulators.
#[derive(Clone)]
pub(crate) enum Derivation {
    /// It can absorb them as they are.
    Direct,
    ThroughSaved(Part, Arc<dyn Aggregate>),
}

impl Derivation {
    /// `None` if the two keep their values in different ways, as an exact sum and a plain one do.
    pub fn new(from: &Arc<dyn Aggregate>, part: Part, to: &Arc<dyn Aggregate>) -> Option<Self> {
        let [ours, theirs] = [from, to].map(|aggregate| aggregate.clone().accumulators());
        if (ours.as_ref() as &dyn Any).type_id() == (theirs.as_ref() as &dyn Any).type_id() {
            return Some(Self::Direct);
        }
        let (given, wanted) = (part_of(ours, part).ok()?, theirs.save().ok()?);
        (given.data_type() == wanted[0].data_type()).then(|| Self::ThroughSaved(part, to.clone()))
    }

    pub fn convert(&self, accs: Box<dyn Accumulators>) -> Result<Box<dyn Accumulators>> {
        match self {
            Self::Direct => Ok(accs),
            Self::ThroughSaved(part, to) => {
                to.clone().load(&part_of(accs, *part)?, Shift::default())
            }
        }
    }
}

fn part_of(accs: Box<dyn Accumulators>, part: Part) -> Result<ArrayRef> {
    let saved = concat_parts(&accs.save()?)?;
    let member = |name| saved.as_struct_opt()?.column_by_name(name);
    Ok(match (part, member("sum"), member("count")) {
        (Part::Sum, Some(sums), _) => nullif(sums, &is_null(&saved)?)?,
        (Part::Count, _, Some(counts)) => {
            let counts = counts.as_primitive::<UInt64Type>().values().iter();
            array_of::<Int64Type>(counts.map(|&count| count.try_into().unwrap_or(i64::MAX)))
        }
        _ => saved,
    })
}
