//! One aggregate's accumulators as those of another, which its state determines.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, FieldRef, Int64Type, UInt64Type};

use super::accumulators::{Accumulators, Aggregate, Shift};
use super::catalog::{
    ALL, ANY, APPROX_COUNT_DISTINCT, APPROX_QUANTILE, BOTTOM, BOTTOM_BY, CORR, COUNT,
    COUNT_DISTINCT, COVARIANCE, MAX, MEAN, MIN, QUANTILE, QUANTILES, STDDEV, SUM, TOP, TOP_BY,
    VARIANCE, WEIGHTED_MEAN,
};
use super::refit::Retyping;
use super::saved::array_of;
use super::spec::{Function, Spec};
use crate::column::{concat_parts, record};
use crate::error::Result;

/// Which part of an aggregate's state another needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Whole,
    Sum,
    Count,
}

impl Spec {
    fn is_among(&self, family: &[&Function]) -> bool {
        family.iter().any(|function| self.is(function))
    }

    /// The part of this built-in's state that `asked` could be made from, over the same columns and
    /// rows.
    pub(crate) fn part_for(&self, asked: &Self) -> Option<Part> {
        let families: [&[&Function]; 6] = [
            &[&WEIGHTED_MEAN],
            &[&QUANTILE, &QUANTILES],
            &[&APPROX_QUANTILE],
            &[&VARIANCE, &STDDEV],
            &[&COVARIANCE, &CORR],
            &[&SUM],
        ];
        if self.is(&MEAN) {
            let parts = [(&MEAN, Part::Whole), (&SUM, Part::Sum), (&COUNT, Part::Count)];
            return parts
                .into_iter()
                .find(|(function, _)| asked.is(function))
                .map(|(_, part)| part);
        }
        let is_shorter = self.is_among(&[&TOP, &BOTTOM, &TOP_BY, &BOTTOM_BY])
            && asked.is(self.function)
            && asked.count() <= self.count();
        let is_kin = families.iter().any(|family| self.is_among(family) && asked.is_among(family));
        (is_shorter || is_kin).then_some(Part::Whole)
    }

    /// Whether the built-in's result is the same however often a value comes.
    pub fn ignores_repeats(&self) -> bool {
        self.is_among(&[&MIN, &MAX, &ANY, &ALL, &COUNT_DISTINCT, &APPROX_COUNT_DISTINCT])
    }

    /// Whether this built-in saves a list of values from which `asked` can be computed, if order
    /// does not matter.
    pub fn keeps_values_for(&self, asked: &Self) -> bool {
        self.is_among(&[&QUANTILE, &QUANTILES])
            || self.is(&COUNT_DISTINCT) && asked.ignores_repeats()
    }
}

/// Makes an aggregate's accumulators from what others save: one part, or a mean's sum and count.
#[derive(Clone)]
pub(crate) struct Derivation {
    parts: Vec<Part>,
    spec: Spec,
    to: Arc<dyn Aggregate>,
    /// The type that `to` saves.
    wanted: DataType,
}

impl Derivation {
    /// `None` if the values are kept in another way than `to` needs, as a plain sum's are for an exact one.
    pub fn new(
        from: &[(&Arc<dyn Aggregate>, Part)],
        spec: &Spec,
        to: &Arc<dyn Aggregate>,
    ) -> Option<Self> {
        let wanted = to.clone().accumulators().save().ok()?[0].data_type().clone();
        let parts = from.iter().map(|(_, part)| *part).collect();
        let derivation = Self { parts, spec: spec.clone(), to: to.clone(), wanted };
        let none = from.iter().map(|&(aggregate, _)| aggregate.clone().accumulators()).collect();
        let given = derivation.saved(none).ok()?;
        [given.data_type(), &with_plain_totals(given.data_type())]
            .contains(&&derivation.wanted)
            .then_some(derivation)
    }

    fn saved(&self, from: Vec<Box<dyn Accumulators>>) -> Result<ArrayRef> {
        let parts = from.into_iter().zip(&self.parts).map(|(accs, &part)| part_of(accs, part));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        let [sums, counts] = &parts[..] else { return Ok(parts.remove(0)) };
        let counts = counts.as_primitive::<Int64Type>().values().iter().map(|&count| count as u64);
        let means = record([("sum", sums.clone()), ("count", array_of::<UInt64Type>(counts))]);
        Ok(nullif(&means, &is_null(sums)?)?)
    }

    pub fn convert(&self, from: Vec<Box<dyn Accumulators>>) -> Result<Box<dyn Accumulators>> {
        let mut saved = self.saved(from)?;
        if *saved.data_type() != self.wanted {
            saved = self.spec.refit(&saved, &Retyping::default(), &self.wanted)?;
        }
        self.to.clone().load(&saved, Shift::default())
    }
}

/// Whether the accumulators of one aggregate can absorb the other's with no conversion.
pub(crate) fn are_of_one_kind(aggregates: [&Arc<dyn Aggregate>; 2]) -> bool {
    let [ours, theirs] = aggregates.map(|aggregate| aggregate.clone().accumulators());
    (ours.as_ref() as &dyn Any).type_id() == (theirs.as_ref() as &dyn Any).type_id()
}

/// The type of some state, with a float for each exact total. That is as good as a plain one.
fn with_plain_totals(saved: &DataType) -> DataType {
    let plain = |field: &FieldRef| {
        field.as_ref().clone().with_data_type(with_plain_totals(field.data_type()))
    };
    match saved {
        DataType::Struct(fields) if fields.find("terms").is_some() => DataType::Float64,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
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
