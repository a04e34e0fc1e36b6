//! Merges only the groups of a partition that could win, for a limit on the greatest counts.
//!
//! Rows and partial counts are added up by some bits of their keys' [tags](Tag). Such a total is at
//! least the count of any key that adds to it, so all under too small a total are dropped unread.
//! What is left is added up again by other bits, for as long as that drops much.
//!
//! Where keys hardly repeat, a count of 1 may still win. But a row that is alone in its total is a
//! whole group, and of those only the first few by key are needed, which the workers have marked.

use std::mem::take;

use super::tag::Tag;
use super::tagged::{TaggedRows, add_gathered};
use crate::aggregate::Transfer;
use crate::column::{prefetch, slice_size};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::order::Pruning;
use crate::kernel::strategy::Strategy;
use crate::kernel::table::Table;

/// This many totals stay in the nearest cache, and make it unlikely that two large counts share
/// one.
const CACHED_TOTALS: usize = 1 << 14;

/// The tags of one set of groups or of rows that are still in the running, and their places in it.
struct Contenders {
    tags: Vec<Tag>,
    places: Vec<u32>,
}

/// What a total must reach, unless one of its tags may win a tie.
#[derive(Clone, Copy)]
struct Bar {
    needed: u16,
    keeps_ties: bool,
}

impl Bar {
    /// For each of `parts`, the places of the tags that pass. Their weights come to about `sum`.
    fn sift(self, parts: &[&[Tag]], sum: usize, round: u32) -> Vec<Vec<u32>> {
        // There are enough totals that collisions seldom carry one up to `needed`.
        let totals = (4 * sum / usize::from(self.needed)).max(CACHED_TOTALS).min(8 * sum + 2);
        let mut totals = vec![0_u16; totals.next_power_of_two()];
        let totals = totals.as_mut_slice();
        let mask = totals.len() - 1;
        // Each round begins at bits that the one before did not use.
        let turn = round * 19;
        let place = move |tag: &Tag| tag.bits.rotate_right(turn) as usize & mask;
        for (number, tags) in parts.iter().enumerate() {
            let next = parts.get(number + 1).copied().unwrap_or_default();
            let mut add =
                |tag: &Tag| totals[place(tag)] = totals[place(tag)].saturating_add(tag.weight());
            let (lines, rest) = tags.as_chunks::<8>();
            for (line, tags) in lines.iter().enumerate() {
                prefetch(next, 8 * line);
                tags.iter().for_each(&mut add);
            }
            rest.iter().for_each(add);
        }
        // In most partitions, a count that is far above the usual one is out of every total's reach.
        if !self.keeps_ties && totals.iter().fold(0, |most, &total| total.max(most)) < self.needed {
            return vec![Vec::new(); parts.len()];
        }
        let passing = |tags: &&[Tag]| self.passing(tags, totals, turn);
        parts.iter().map(passing).collect()
    }

    /// The places of the tags that pass, listed with no branch.
    #[inline(never)]
    fn passing(self, tags: &[Tag], totals: &[u16], turn: u32) -> Vec<u32> {
        let (mut places, mut kept) = (vec![0; tags.len()], 0);
        let mask = totals.len().checked_sub(1).expect("there are some");
        for (&tag, place) in tags.iter().zip(0..) {
            let total = totals[tag.bits.rotate_right(turn) as usize & mask];
            places[kept] = place;
            kept += usize::from((total >= self.needed) | (self.keeps_ties & tag.may_win_tie()));
        }
        places.truncate(kept);
        places
    }
}

/// For each of `parts`, the tags that could belong to a group whose count is at least `least`.
fn contenders(parts: &[&[Tag]], least: u64) -> Vec<Contenders> {
    let needed = least.clamp(2, Tag::MOST_WEIGHT.into()) as u16;
    let bar = Bar { needed, keeps_ties: least < 2 };
    let chosen =
        |tags: &[Tag], places: &[u32]| places.iter().map(|&at| tags[at as usize]).collect();
    let first =
        bar.sift(parts, parts.iter().map(|tags| tags.len()).sum(), 0).into_iter().zip(parts);
    let mut all: Vec<_> =
        first.map(|(places, tags)| Contenders { tags: chosen(tags, &places), places }).collect();
    let mut before = usize::MAX;
    for round in 1.. {
        let weights = all.iter().flat_map(|part| &part.tags).map(|tag| tag.weight().min(needed));
        let sum: usize = weights.map(usize::from).sum();
        if sum >= before - before / 8 {
            break;
        }
        before = sum;
        let parts: Vec<_> = all.iter().map(|part| &part.tags[..]).collect();
        for (kept, part) in bar.sift(&parts, sum, round).into_iter().zip(&mut all) {
            part.tags = chosen(&part.tags, &kept);
            part.places = kept.into_iter().map(|at| part.places[at as usize]).collect();
        }
    }
    all
}

/// Merges the groups of a partition that could win, given that no count under `least` can. Some
/// others come along. All the partition's rows must be among the `tagged`, where it has this
/// `place`.
pub fn merge_contenders(
    cx: &Context,
    groups: Vec<Groups>,
    place: Option<usize>,
    tagged: &[TaggedRows],
    pruning: &Pruning,
    least: u64,
) -> Result<Groups> {
    cx.strategies.note(Strategy::Pruning);
    let tags_of = |groups: &Groups| -> Vec<Tag> {
        let bounds = groups.accs[pruning.count].count_bounds().into_iter().flatten();
        let routes = groups.keys.routes(Routing::Whole).into_iter();
        routes.zip(bounds).map(|(route, bound)| Tag::new(route, 0, bound).winning_ties()).collect()
    };
    let group_tags: Vec<_> = groups.iter().map(tags_of).collect();
    let mut parts: Vec<_> = group_tags.iter().map(Vec::as_slice).collect();
    parts.extend(place.iter().flat_map(|&at| tagged.iter().map(move |rows| rows.tags_of(at))));
    let whole = |tags: &&[Tag]| Contenders { tags: tags.to_vec(), places: counting(tags.len()) };
    let kept = match least >= 2 || pruning.tie_break.is_some() {
        true => contenders(&parts, least),
        false => parts.iter().map(whole).collect(),
    };
    let (of_groups, of_rows) = kept.split_at(group_tags.len());

    let mut table = Table::new(Groups::empty(cx), 0);
    for (mut groups, kept) in groups.into_iter().zip(of_groups) {
        if !kept.places.is_empty() {
            table.merge(cx, groups.take(cx, &kept.places, Transfer::Move)?)?;
        }
    }
    let (mut gathered, mut bytes) = (Vec::new(), 0);
    for (rows, kept) in tagged.iter().zip(of_rows).filter(|(_, kept)| !kept.tags.is_empty()) {
        let columns = rows.gather(kept.tags.iter().copied())?;
        bytes += columns.iter().map(|column| slice_size(column)).sum::<usize>();
        gathered.push(columns);
        if bytes >= cx.tuning.serial_bytes {
            bytes = 0;
            add_gathered(cx, &mut table, &take(&mut gathered))?;
        }
    }
    add_gathered(cx, &mut table, &gathered).map(|()| table.into_groups())
}
