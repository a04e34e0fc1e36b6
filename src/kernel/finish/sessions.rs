//! Slices to sessions.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::timeline::by_key_and_slice;
use crate::aggregate::Transfer;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, copy_of};

/// The first and the last time of each group, which are its last two accumulators.
pub fn spans(cx: &Context, groups: &mut Groups) -> Result<[Vec<i64>; 2]> {
    let place = cx.plan.visible().len();
    let mut times = |place| -> Result<_> {
        Ok(copy_of(&cx.plan, &mut groups.accs, place, groups.keys.len())?.save()?[0]
            .as_primitive::<Int64Type>()
            .values()
            .to_vec())
    };
    Ok([times(place)?, times(place + 1)?])
}

/// Merges slices into sessions. If only stretches of `2^stretch_bits` slices are sure to be
/// complete, a session that touches the end of its stretch may go on elsewhere. Such sessions are
/// the second result.
pub fn sessions(
    cx: &Context,
    mut groups: Groups,
    gap: i64,
    stretch_bits: Option<u32>,
) -> Result<[Groups; 2]> {
    #[derive(Default)]
    struct Merges {
        keys: Vec<u32>,
        to: Vec<u32>,
        from: Vec<u32>,
    }
    let (bins, slices) = by_key_and_slice(cx, &groups.keys);
    let [first, last] = spans(cx, &mut groups)?;
    let is_edge = |slice: i64| stretch_bits.is_some_and(|bits| slice.trailing_zeros() >= bits);
    let mut merges = [Merges::default(), Merges::default()];
    for key in bins.ranges() {
        let mut rest = &bins.order[key];
        while let Some(&opener) = rest.first() {
            let mut end = last[opener as usize].saturating_add(gap);
            let joins = |&&group: &&u32| {
                let joins = first[group as usize] < end;
                end = end.max(if joins { last[group as usize].saturating_add(gap) } else { end });
                joins
            };
            let session;
            (session, rest) = rest.split_at(1 + rest[1..].iter().take_while(joins).count());
            let closer = session[session.len() - 1];
            let is_open = is_edge(slices[opener as usize])
                || is_edge(slices[closer as usize].wrapping_add(1));
            let Merges { keys, to, from } = &mut merges[usize::from(is_open)];
            from.extend_from_slice(session);
            to.resize(from.len(), keys.len() as u32);
            keys.push(opener);
        }
    }
    let [closed, open] = merges
        .map(|merges| groups.regroup(cx, &merges.keys, &merges.to, &merges.from, Transfer::Move));
    Ok([closed?, open?])
}
