//! The loops that add each row of a block to the state of its group.

use std::convert::Infallible;

use crate::column::{Selection, prefetch, read_ahead_of};

/// States of more bytes than this are asked for `AHEAD` rows before they are needed.
const CACHED_BYTES: usize = 1 << 18;
const AHEAD: usize = 32;

/// The loop of an `update`.
#[inline(always)]
pub(super) fn each<S, V>(
    states: &mut [S],
    groups: &[u32],
    values: impl IntoIterator<Item = V>,
    mut add: impl FnMut(&mut S, V),
) {
    let Ok(()) = try_each(states, groups, values, |state, value| {
        add(state, value);
        Ok::<_, Infallible>(())
    });
}

#[inline(always)]
pub(crate) fn try_each<S, V, E>(
    states: &mut [S],
    groups: &[u32],
    values: impl IntoIterator<Item = V>,
    mut add: impl FnMut(&mut S, V) -> Result<(), E>,
) -> Result<(), E> {
    let upcoming = upcoming(states, groups);
    for (row, (&group, value)) in groups.iter().zip(values).enumerate() {
        if let Some(&group) = upcoming.get(row) {
            prefetch(states, group as usize);
        }
        add(&mut states[group as usize], value)?;
    }
    Ok(())
}

/// The loop of a merge, whose sources have seldom been touched of late.
#[inline(always)]
pub(super) fn each_from<S>(
    states: &mut [S],
    to: &[u32],
    sources: &mut [S],
    from: &[u32],
    mut merge: impl FnMut(&mut S, &mut S),
) {
    from.iter().take(AHEAD).for_each(|&source| prefetch(sources, source as usize));
    each(states, to, from.iter().enumerate(), |state, (place, &source)| {
        if let Some(&ahead) = from.get(place + AHEAD) {
            prefetch(sources, ahead as usize);
        }
        merge(state, &mut sources[source as usize]);
    });
}

/// For each row, the group whose state to prefetch. It is empty if the states are cached anyway.
#[inline(always)]
fn upcoming<'a, S>(states: &[S], groups: &'a [u32]) -> &'a [u32] {
    groups.get(AHEAD..).filter(|_| size_of_val(states) > CACHED_BYTES).unwrap_or_default()
}

/// [`each`] for an `add` of a few instructions, beside which the loop's own would show.
#[inline(always)]
pub(super) fn each_selected<S, V: Copy>(
    states: &mut [S],
    groups: &[u32],
    values: &[V],
    rows: Selection<'_>,
    mut add: impl FnMut(&mut S, V),
) {
    let (rounds, rest) = groups.as_chunks::<8>();
    let upcoming = upcoming(states, groups).as_chunks::<8>().0;
    let ask = |states: &[S], round: usize| {
        if let Some(groups) = upcoming.get(round) {
            groups.iter().for_each(|&group| prefetch(states, group as usize));
        }
    };
    match rows {
        Selection::Run { start, .. } => {
            let values = &values[start..];
            for (round, (groups, eight)) in rounds.iter().zip(values.as_chunks::<8>().0).enumerate()
            {
                read_ahead_of(values, 8 * round, 8);
                ask(states, round);
                add_eight(states, groups, |row| eight[row], &mut add);
            }
            each(states, rest, values[8 * rounds.len()..].iter().copied(), add);
        }
        Selection::Listed(rows) => {
            let value = |&row: &u32| values[row as usize];
            for (round, (groups, rows)) in rounds.iter().zip(rows.as_chunks::<8>().0).enumerate() {
                ask(states, round);
                read_ahead_of(values, rows[0] as usize, 8);
                add_eight(states, groups, |row| value(&rows[row]), &mut add);
            }
            each(states, rest, rows[8 * rounds.len()..].iter().map(value), add);
        }
    }
}

#[inline(always)]
fn add_eight<S, V>(
    states: &mut [S],
    groups: &[u32; 8],
    value: impl Fn(usize) -> V,
    add: &mut impl FnMut(&mut S, V),
) {
    // A run of one group keeps its state in a register, or each row would wait for the last's store.
    if groups[..4] == groups[4..] && groups[..2] == groups[1..3] && groups[0] == groups[3] {
        let state = &mut states[groups[0] as usize];
        (0..8).for_each(|row| add(state, value(row)));
    } else {
        (0..8).for_each(|row| add(&mut states[groups[row] as usize], value(row)));
    }
}

/// [`each`] for states that grow at their ends, which `ask` prefetches. A write that misses the
/// cache holds up all later ones.
#[inline(always)]
pub(super) fn each_appending<S, V>(
    states: &mut [S],
    groups: &[u32],
    values: impl IntoIterator<Item = V>,
    ask: impl Fn(&S),
    mut add: impl FnMut(&mut S, V),
) {
    const AHEAD: usize = 24;
    for (row, (&group, value)) in groups.iter().zip(values).enumerate() {
        if let Some(&[near, .., far]) = groups.get(row + AHEAD..row + 2 * AHEAD) {
            ask(&states[near as usize]);
            prefetch(states, far as usize);
        }
        add(&mut states[group as usize], value);
    }
}

/// Asks for where the next item will go.
#[inline(always)]
pub(super) fn prefetch_end<T>(items: &[T]) {
    prefetch(items, items.len());
}

/// Short lists grow fourfold, since with many groups moving them costs more than filling them.
#[inline(always)]
pub(super) fn make_room<T>(items: &mut Vec<T>, more: usize) {
    const SHORT_BYTES: usize = 256;
    if items.capacity() - items.len() < more && size_of_val(&items[..]) <= SHORT_BYTES {
        items.reserve_exact(more + 3 * items.len().max(more));
    }
}
