//! Saved accumulators as they would be had their columns been of other types.
//!
//! No value that they keep may change. One that would is an [`Error::InvalidRow`](crate::Error) that names it.

mod moments;
mod sketch;
mod totals;
mod values;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;

use self::totals::{Ratio, Rounding};
pub(crate) use self::values::refit_values;
use self::values::{is_blank, map_members};
use super::catalog::{
    APPROX_COUNT_DISTINCT, CORR, COVARIANCE, MEAN, STDDEV, SUM, VARIANCE, WEIGHTED_MEAN,
};
use super::input::Sketches;
use super::spec::Spec;
use crate::error::Result;

/// How the columns of one aggregate change.
#[derive(Clone, Default)]
pub(crate) struct Retyping {
    /// The plain type that each had, and the one that it is to have.
    pub columns: Vec<[DataType; 2]>,
    pub sketches: [Sketches; 2],
}

impl Spec {
    /// `saved` has the type that this built-in saves under the old types, and `wanted` is that under
    /// the new. An exact total may also become a plain one.
    pub(crate) fn refit(
        &self,
        saved: &ArrayRef,
        change: &Retyping,
        wanted: &DataType,
    ) -> Result<ArrayRef> {
        if is_blank(saved) {
            return Ok(new_null_array(wanted, saved.len()));
        }
        let ratio = |place: usize| change.columns.get(place).map_or(Ratio::ONE, Ratio::of_units);
        if self.is(&SUM) && !totals::is_of_intervals(saved) {
            totals::refit(saved, &ratio(0), Rounding::Refused, wanted)
        } else if self.is(&MEAN) {
            map_members(saved, wanted, &|name, member, wanted| match name {
                "sum" => totals::refit(member, &ratio(0), Rounding::Refused, wanted),
                _ => refit_values(member, wanted),
            })
        } else if self.is(&WEIGHTED_MEAN) {
            map_members(saved, wanted, &|name, member, wanted| {
                let ratio = if name == "sum" { ratio(0).times(&ratio(1)) } else { ratio(1) };
                totals::refit(member, &ratio, Rounding::Allowed, wanted)
            })
        } else if [&VARIANCE, &STDDEV, &COVARIANCE, &CORR].iter().any(|each| self.is(each)) {
            moments::refit(saved, &change.columns)
        } else if self.is(&APPROX_COUNT_DISTINCT) {
            sketch::refit(saved, &change.columns[0], change.sketches)
        } else {
            refit_values(saved, wanted)
        }
    }
}
