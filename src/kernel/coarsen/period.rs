//! The fine groups that lie in a range of time.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;

use super::feed::Unpacked;
use crate::column::concat_parts;
use crate::error::{Error, Result};
use crate::kernel::slices::{SliceMerge, Slicer};

/// The ends of the range are edges of slices, except for sessions, which must not reach across them.
pub(super) fn within(
    groups: &mut Unpacked<'_>,
    slicer: &Slicer,
    ticks: &Range<i64>,
) -> Result<BooleanBuffer> {
    let SliceMerge::Sessions { gap } = slicer.merge else {
        let slice_at = |time: i64| match slicer.grid.times.contains(&time) {
            true => slicer.grid.slice(time),
            false => {
                if time < 0 {
                    i64::MIN
                } else {
                    i64::MAX
                }
            }
        };
        let wanted = slice_at(ticks.start)..slice_at(ticks.end);
        let slices = groups.keys[groups.plan.keys.len()].as_primitive::<Int64Type>().values();
        return Ok(BooleanBuffer::collect_bool(slices.len(), |group| {
            wanted.contains(&slices[group])
        }));
    };
    let [firsts, lasts] = [2, 1].map(|from_end| {
        let times =
            concat_parts(&groups.copy_of(groups.plan.aggregates.len() - from_end)?.save()?)?;
        Ok::<_, Error>(times.as_primitive::<Int64Type>().values().clone())
    });
    let (firsts, lasts) = (firsts?, lasts?);
    for (name, end) in [("start", ticks.start), ("end", ticks.end)] {
        if firsts.iter().zip(&lasts).any(|(&first, &last)| first < end && end < last + gap) {
            return Err(Error::argument(format!(
                "the {name} of `between` cuts one of the saved sessions; give a time at which none is open"
            )));
        }
    }
    Ok(BooleanBuffer::collect_bool(firsts.len(), |group| ticks.contains(&firsts[group])))
}
