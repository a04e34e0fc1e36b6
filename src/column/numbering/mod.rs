//! Gives strings that repeat small numbers, which then stand for them in keys and in distinct sets.
//!
//! A string is hashed and compared once a row, and copied once a run. All threads share one
//! [`Numbering`] a column, so their numbers agree and nothing that they merge has a string in it. They
//! find known strings with no lock, and take turns to add a block's new ones.
//!
//! A numbering cannot be spilled. It *closes* for good when its [`Allowance`] runs out, or strings turn
//! out not to repeat. Its users then go on with the strings themselves, and can still spell old numbers.

mod lookup;
mod novelty;
mod table;
mod windows;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::lookup::{Lookup, Unknown};
use self::novelty::Novelty;
use self::table::{MOST_BYTES, Table, View};
use self::windows::WIDEST;
use super::byte_column::ByteColumn;
use super::runs::{filled_rows, long_runs, short_runs};
use super::selection::{Selection, map_unrolled};

/// Rows whose new strings are added together.
const BLOCK: usize = 2048;
/// A block has many new strings if more than one lookup in this many is of one.
const LOOKUPS_A_NEW_STRING: usize = 4;
/// Short runs are sought for this many blocks after such a one. A single block with none proves
/// nothing, as it may be one that is looked up again.
const LEARNING_BLOCKS: usize = 32;

/// The bytes that all the numberings of a run may still take.
#[derive(Clone, Debug, Default)]
pub(crate) struct Allowance(Arc<AtomicUsize>);

impl Allowance {
    pub fn grant(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }

    fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Takes `bytes` from the allowance, and says whether it had enough.
    fn take(&self, bytes: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NumberingLimits {
    /// Fewer strings than this need not repeat.
    pub least_judged: usize,
    pub most_strings: usize,
    /// Up to this many strings are taken to stay in the cache.
    pub most_cached: usize,
    /// The bits of a hash that are kept. Tests keep few, so that strings collide.
    pub hash_mask: u32,
}

struct Writer {
    table: Table,
    novelty: Novelty,
    /// The rows of the blocks that had a new string. A block that is looked up again therefore
    /// counts once.
    lookups: usize,
    /// The bytes that were taken from the allowance.
    taken: usize,
}

pub(crate) struct Numbering {
    view: Mutex<Arc<View>>,
    writer: Mutex<Writer>,
    is_open: AtomicBool,
    /// For how many more blocks short runs are sought. That pays only while many strings are new, as
    /// each row of a new string is searched for twice, once under the lock.
    learning_blocks: AtomicUsize,
    limits: NumberingLimits,
    allowance: Allowance,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Numbering {
    pub fn new(limits: NumberingLimits, allowance: Allowance) -> Self {
        let mut table = Table::new(limits.hash_mask);
        Self {
            view: Mutex::new(Arc::new(table.view())),
            writer: Mutex::new(Writer { table, novelty: Novelty::default(), lookups: 0, taken: 0 }),
            is_open: true.into(),
            learning_blocks: LEARNING_BLOCKS.into(),
            limits,
            allowance,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// A snapshot that has every number which was given before this call.
    pub fn view(&self) -> Arc<View> {
        lock(&self.view).clone()
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        lock(&self.writer).taken
    }

    /// The number of each selected row's string, unless it is closed. The empty string has 0.
    pub fn numbers(&self, column: &ByteColumn, rows: Selection<'_>) -> Option<Vec<u32>> {
        let mut numbers = vec![0; rows.len()];
        for (out, start) in numbers.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
            self.is_open().then_some(())?;
            self.number_block(column, rows.part(start..start + out.len()), out)?;
        }
        Some(numbers)
    }

    /// Looks up only the first row of each run, or only the rows that are not empty, where that pays.
    fn number_block(
        &self,
        column: &ByteColumn,
        rows: Selection<'_>,
        out: &mut [u32],
    ) -> Option<()> {
        let numbers_at = |places: &[u32]| {
            let listed =
                Vec::from_iter(places.iter().map(|&place| rows.row(place as usize) as u32));
            let mut numbers = vec![0; listed.len()];
            self.number_each(column, Selection::Listed(&listed), &mut numbers).map(|()| numbers)
        };
        if let Some(places) = filled_rows(column, rows) {
            places
                .iter()
                .zip(numbers_at(&places)?)
                .for_each(|(&place, number)| out[place as usize] = number);
        } else if let Some(starts) = long_runs(column, rows).or_else(|| {
            (self.learning_blocks.load(Relaxed) > 0).then(|| short_runs(column, rows))?
        }) {
            let ends = starts[1..].iter().map(|&end| end as usize).chain([rows.len()]);
            for ((&start, end), number) in starts.iter().zip(ends).zip(numbers_at(&starts)?) {
                out[start as usize..end].fill(number);
            }
        } else if let Selection::Listed(listed @ &[first, .., last]) = rows
            && (first..first + (listed.len() + listed.len() / 8) as u32).contains(&last)
            && listed.is_sorted()
        {
            // Adjacent rows are read faster, and those between these are most likely nulls.
            let mut all = vec![0; (last - first) as usize + 1];
            self.number_each(column, (first as usize..last as usize + 1).into(), &mut all)?;
            map_unrolled(listed, out, |row| all[(row - first) as usize]);
        } else {
            self.number_each(column, rows, out)?;
        }
        Some(())
    }

    fn number_each(&self, column: &ByteColumn, rows: Selection<'_>, out: &mut [u32]) -> Option<()> {
        let (view, hash_mask) = (self.view(), self.limits.hash_mask);
        let is_cached = view.len() <= self.limits.most_cached;
        let unknown =
            Lookup { index: view.index(), hash_mask, is_cached, column, rows, numbers: out }
                .finish();
        if LOOKUPS_A_NEW_STRING * unknown.len() > rows.len() {
            self.learning_blocks.store(LEARNING_BLOCKS, Relaxed);
        } else if let left @ 1.. = self.learning_blocks.load(Relaxed) {
            self.learning_blocks.store(left - 1, Relaxed);
        }
        if unknown.is_empty() {
            return Some(());
        }
        let writer = &mut *lock(&self.writer);
        writer.lookups += rows.len();
        let has_room = self.is_open() && self.add(writer, &unknown, out);
        let (strings, NumberingLimits { least_judged, most_strings, .. }) =
            (writer.table.len(), self.limits);
        let room = MOST_BYTES.min(writer.taken + self.allowance.left());
        let most = most_strings.min(room / writer.table.size().div_ceil(strings));
        if !has_room
            || strings > most_strings
            || !writer.novelty.pays(strings, writer.lookups, least_judged, most)
        {
            self.is_open.store(false, Relaxed);
        }
        has_room.then_some(())
    }

    /// Numbers the `unknown` strings, and says whether there was room for them.
    fn add(&self, writer: &mut Writer, unknown: &[Unknown<'_>], out: &mut [u32]) -> bool {
        const AHEAD: usize = 8;
        let Writer { table, taken, .. } = writer;
        let sizes = unknown.iter().map(|row| Table::size_for(row.string.len()));
        let most = table.size() + sizes.sum::<usize>() + WIDEST;
        if most > MOST_BYTES || !self.allowance.take(most.saturating_sub(*taken)) {
            return false;
        }
        *taken = most.max(*taken);
        let before = table.len();
        table.make_room(unknown.len());
        for (done, row) in unknown.iter().enumerate() {
            unknown
                .get(done + AHEAD)
                .into_iter()
                .for_each(|row| table.index().prefetch_slot(row.hash));
            out[row.place] = table.add(row.hash, row.string);
        }
        if table.len() > before {
            *lock(&self.view) = Arc::new(table.view());
        }
        true
    }
}

impl Drop for Numbering {
    fn drop(&mut self) {
        self.allowance.grant(self.size());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::array::{ArrayRef, BinaryArray};
    use arrow::compute::cast;
    use arrow::datatypes::DataType::{Binary, BinaryView, LargeBinary};
    use fastrand::Rng;

    use super::*;
    use crate::column::{ByteCodec, IS_PORTABLE};

    /// Strings that differ only in their length or in one byte, in runs or not, and among blanks or not.
    fn column(rng: &mut Rng, longest: usize) -> ByteColumn {
        let (run, blanks) =
            (rng.choice([1, 1, 4, 40]).unwrap(), rng.choice([0.0, 0.0, 0.8]).unwrap());
        let mut draw = |_| {
            let mut string =
                vec![
                    0;
                    if rng.f64() < blanks { 0 } else { longest - rng.usize(..=longest.min(20)) }
                ];
            let place = rng.usize(..12) * string.len() / 11;
            string
                .iter_mut()
                .skip(place.saturating_sub(1))
                .take(1)
                .for_each(|byte| *byte = rng.u8(..2));
            std::iter::repeat_n(string, run)
        };
        let strings: ArrayRef = Arc::new(BinaryArray::from_iter_values(Vec::from_iter(
            (0..600 / run).flat_map(&mut draw),
        )));
        let form = rng.choice([Binary, LargeBinary, BinaryView]).unwrap();
        ByteCodec::new(&form).unwrap().encode(&[cast(&strings, &form).unwrap()]).unwrap()
    }

    #[test]
    fn new_strings_in_short_runs_are_looked_up_once_a_run() {
        for mut rng in (0..20).map(Rng::with_seed) {
            let allowance = Allowance::default();
            allowance.grant(1 << 24);
            let limits = NumberingLimits {
                least_judged: 1 << 20,
                most_strings: 1 << 20,
                most_cached: 0,
                hash_mask: u32::MAX,
            };
            let runs = (1..=1000_u32).flat_map(|run| std::iter::repeat_n(run, rng.usize(3..8)));
            let wanted = Vec::from_iter(runs);
            let strings = wanted.iter().map(|run| format!("{run:030}"));
            let column = arrow::array::LargeBinaryArray::from_iter_values(strings).into();
            let numbering = Numbering::new(limits, allowance);
            let numbers = numbering.numbers(&column, Selection::all(wanted.len()));
            assert_eq!(numbers, Some(wanted));
            let lookups = lock(&numbering.writer).lookups;
            assert!(lookups < 1020, "{lookups}");
        }
    }

    #[test]
    fn threads_give_equal_strings_one_number_and_others_another_until_it_closes() {
        let mut closed = 0;
        for seed in 0..60 {
            let rng = &mut Rng::with_seed(seed);
            let (allowance, bytes) =
                (Allowance::default(), rng.choice([40_000, 1 << 24, 1 << 24]).unwrap());
            allowance.grant(bytes);
            let limits = NumberingLimits {
                least_judged: 1 << 20,
                most_strings: 1 << 20,
                most_cached: rng.choice([0, 1 << 20]).unwrap(),
                hash_mask: rng.choice([63, u32::MAX]).unwrap(),
            };
            let (numbering, known) =
                (Numbering::new(limits, allowance.clone()), Mutex::new(HashMap::new()));
            let longest = rng.choice([9, 28, 33, 56, 84, 128, 135, 260]).unwrap();
            let work = |mut rng: Rng| {
                IS_PORTABLE.set(rng.bool());
                for _ in 0..3 {
                    let (column, share) =
                        (column(&mut rng, longest), rng.choice([0.3, 0.95, 1.0]).unwrap());
                    let listed = Vec::from_iter((0..600).filter(|_| rng.f64() < share));
                    let rows =
                        if share < 1.0 { Selection::Listed(&listed) } else { (5..600).into() };
                    let Some(numbers) = numbering.numbers(&column, rows) else { return };
                    let spelled = numbering.view().spell(&numbers, None);
                    for (place, number) in numbers.into_iter().enumerate() {
                        let string = column.value(rows.row(place));
                        assert_eq!(spelled.value(place), string, "seed {seed}");
                        assert_eq!(
                            *lock(&known).entry(string.to_vec()).or_insert(number),
                            number,
                            "seed {seed}"
                        );
                    }
                }
            };
            std::thread::scope(|scope| {
                for rng in [rng.fork(), rng.fork(), rng.fork()] {
                    scope.spawn(|| work(rng));
                }
            });
            closed += usize::from(!numbering.is_open());
            assert!(numbering.size() <= bytes);
            drop(numbering);
            assert_eq!(allowance.left(), bytes);
        }
        assert!((5..40).contains(&closed), "{closed} closed");
    }
}
