//! Compiled expressions, and the evaluator.
//!
//! A program is a list of steps, each of which fills a numbered *slot* from earlier ones. The first slots
//! are the input's columns. For `where x > 0` and `sum(x * y)`:
//!
//! ```text
//!  0 x    2 slot 0 > 0       4 slot 0 as integers    6 slot 4 * slot 5
//!  1 y    3 rows that pass   5 slot 1 as integers
//! ```
//!
//! The steps of `where` come first, so that the others can be given only the rows that it picks.
//!
//! A value that does not fit is a *fault*: a null that remembers its step. Faults flow on with the values
//! that are made from them, and are an error only if they reach a result in a row that counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;

use crate::column::{LogicalType, from_raw, gather, gatherable};
use crate::error::{Error, Result};

/// What a slot holds. A literal has one row, which stands for all.
#[derive(Clone)]
pub(super) struct Slot {
    pub array: ArrayRef,
    /// For [exact](super::exact) numbers of 64 bits, none is larger in size than `2^bits`.
    pub bits: u32,
    /// The rows where the step itself failed.
    pub failed: Option<BooleanBuffer>,
}

impl Slot {
    pub fn of(array: impl Array + 'static) -> Self {
        Self::from(Arc::new(array) as ArrayRef)
    }

    /// The same values, of which some rows failed.
    pub fn failing(self, rows: BooleanBuffer) -> Self {
        Self { failed: Some(rows).filter(|rows| rows.count_set_bits() > 0), ..self }
    }
}

impl From<ArrayRef> for Slot {
    fn from(array: ArrayRef) -> Self {
        Self { array, bits: u64::BITS, failed: None }
    }
}

/// A step's function, of its operands' slots and the number of rows.
pub(super) type Work = Box<dyn Fn(&[&Slot], usize) -> Result<Slot> + Send + Sync>;

/// The rows in which an operand decides a step's value, going by another operand.
#[derive(Clone, Copy)]
pub(super) enum Matters {
    WhereTrue(usize),
    UnlessTrue(usize),
    UnlessFalse(usize),
    WhereNull(usize),
}

pub(super) struct Step {
    pub operands: Vec<usize>,
    /// Where each operand matters. One that is left out matters in all rows.
    pub matters: Vec<Option<Matters>>,
    pub work: Work,
    /// The text of the part that may fail here, and the type that it must fit.
    pub blame: Option<(Arc<str>, DataType)>,
}

#[derive(Default)]
pub(crate) struct Program {
    pub(super) inputs: usize,
    pub(super) steps: Vec<Step>,
    /// For each slot, the slot of the last step that reads it. A result is kept for good.
    pub(super) last_readers: Vec<usize>,
    /// The slot of the rows that pass `where`. Later steps are not needed for it.
    pub(super) filter: Option<usize>,
    /// The slots that must have no fault, each in the rows that pass another slot or in all.
    pub(super) results: Vec<(usize, Option<usize>)>,
    /// Whether some values of the input's types would fail it.
    pub may_fail: bool,
    /// Whether the program makes columns of numbers, which should be used while they are in the
    /// cache.
    pub computes: bool,
}

impl Program {
    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    /// The columns of the input that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.inputs).filter(|&slot| self.last_readers[slot] > 0)
    }

    /// Evaluates `where`. The first of the rows is `first_row` of the input.
    pub fn start(
        &self,
        columns: Vec<ArrayRef>,
        rows: usize,
        first_row: u64,
    ) -> Result<Evaluation<'_>> {
        let slots = columns.into_iter().map(|column| Some(column.into())).collect();
        let mut started = Evaluation {
            program: self,
            slots,
            faults: BTreeMap::new(),
            rows,
            first_row,
            kept: None,
        };
        if let Some(filter) = self.filter {
            started.run_through(filter)?;
            started.check(filter, None)?;
        }
        Ok(started)
    }
}

/// The rows where a boolean is true.
pub(super) fn passing(outcome: &BooleanArray) -> BooleanBuffer {
    outcome.nulls().iter().fold(outcome.values().clone(), |holds, known| &holds & known.inner())
}

/// The rows with a fault, by the slot of the step that failed.
type Faults = BTreeMap<usize, BooleanBuffer>;

/// A program's run on some rows.
pub(crate) struct Evaluation<'a> {
    program: &'a Program,
    /// A slot is emptied after its last reader, so that the next step reuses its memory.
    slots: Vec<Option<Slot>>,
    faults: BTreeMap<usize, Faults>,
    rows: usize,
    first_row: u64,
    /// The rows that are left, unless all are.
    kept: Option<Vec<u32>>,
}

impl Evaluation<'_> {
    fn slot(&self, slot: usize) -> &Slot {
        self.slots[slot].as_ref().expect("a slot is kept until its last reader")
    }

    pub fn column(&self, slot: usize) -> &ArrayRef {
        &self.slot(slot).array
    }

    /// The rows that pass `where`, if there is one and the others are still there.
    pub fn picked(&self) -> Option<BooleanBuffer> {
        let filter = self.program.filter.filter(|_| self.kept.is_none())?;
        Some(passing(self.column(filter).as_boolean()))
    }

    /// The places that its rows had at the start, unless it has them all.
    pub fn kept(&self) -> Option<&[u32]> {
        self.kept.as_deref()
    }

    /// Goes on with copies of some rows that pass `where`. The caller will read the `wanted` slots.
    pub fn keep(&mut self, rows: Vec<u32>, wanted: impl Iterator<Item = usize>) -> Result<()> {
        let mut is_live =
            Vec::from_iter(self.program.last_readers.iter().map(|&last| last >= self.slots.len()));
        is_live.resize(is_live.len().max(self.slots.len()), false);
        wanted.for_each(|slot| is_live[slot] = true);
        for (slot, is_live) in self.slots.iter_mut().zip(is_live) {
            slot.take_if(|_| !is_live);
            if let Some(Slot { array, .. }) =
                slot.as_mut().filter(|slot| slot.array.len() == self.rows)
            {
                *array = gather(&[gatherable(array)?], rows.clone())?.remove(0);
            }
        }
        for faulty in self.faults.values_mut().flat_map(Faults::values_mut) {
            *faulty = rows.iter().map(|&row| faulty.value(row as usize)).collect();
        }
        (self.rows, self.kept) = (rows.len(), Some(rows));
        Ok(())
    }

    /// Evaluates all that `where` did not need.
    pub fn finish(&mut self) -> Result<()> {
        self.run_through(usize::MAX)?;
        if self.faults.is_empty() {
            return Ok(());
        }
        let failures = self.program.results.iter().filter_map(|&(slot, filter)| {
            let filter = filter.map(|filter| passing(self.column(filter).as_boolean()));
            self.check(slot, filter.into_iter().chain(self.picked()).reduce(|a, b| &a & &b)).err()
        });
        let row = |error: &Error| if let Error::InvalidRow { row, .. } = error { *row } else { 0 };
        failures.min_by_key(row).map_or(Ok(()), Err)
    }

    fn run_through(&mut self, last: usize) -> Result<()> {
        let program = self.program;
        for (step, slot) in program.steps.iter().zip(program.inputs..=last) {
            if slot < self.slots.len() {
                continue;
            }
            let operands = Vec::from_iter(step.operands.iter().map(|&operand| self.slot(operand)));
            let mut made = (step.work)(&operands, self.rows)?;
            if made.failed.is_some() || !self.faults.is_empty() {
                self.pass_faults_on(step, slot, &mut made)?;
            }
            self.slots.push(Some(made));
            for &spent in step.operands.iter().filter(|&&operand| operand >= program.inputs) {
                self.slots[spent].take_if(|_| {
                    program.last_readers[spent] == slot && program.filter != Some(spent)
                });
            }
        }
        Ok(())
    }

    #[cold]
    fn pass_faults_on(&mut self, step: &Step, slot: usize, made: &mut Slot) -> Result<()> {
        let mut faults = Faults::from_iter(made.failed.take().map(|rows| (slot, rows)));
        for (place, operand) in step.operands.iter().enumerate() {
            let Some(theirs) = self.faults.get(operand) else { continue };
            let matters = step.matters.get(place).copied().flatten();
            let counted =
                matters.map(|matters| self.rows_that(matters, &step.operands)).transpose()?;
            for (&origin, rows) in theirs {
                let rows = counted.iter().fold(rows.clone(), |rows, counted| &rows & counted);
                faults.entry(origin).and_modify(|all| *all = &*all | &rows).or_insert(rows);
            }
        }
        faults.retain(|_, rows| rows.count_set_bits() > 0);
        if let Some(all) = faults.values().cloned().reduce(|a, b| &a | &b) {
            made.array = nullif(&made.array, &all.into())?;
            self.faults.insert(slot, faults);
        }
        Ok(())
    }

    fn rows_that(&self, matters: Matters, operands: &[usize]) -> Result<BooleanBuffer> {
        let test = |place: usize| self.column(operands[place]).as_boolean();
        Ok(match matters {
            Matters::WhereTrue(place) => passing(test(place)),
            Matters::UnlessTrue(place) => !&passing(test(place)),
            Matters::UnlessFalse(place) => !&passing(&arrow::compute::not(test(place))?),
            Matters::WhereNull(place) => passing(&is_null(self.column(operands[place]))?),
        })
    }

    /// Fails at a slot's first fault among some rows, or all.
    fn check(&self, slot: usize, among: Option<BooleanBuffer>) -> Result<()> {
        let first = self.faults.get(&slot).into_iter().flatten().filter_map(|(&origin, rows)| {
            let rows = among.iter().fold(rows.clone(), |rows, among| &rows & among);
            rows.set_indices().next().map(|row| (row, origin))
        });
        let Some((row, origin)) = first.min() else { return Ok(()) };
        let (part, data_type) = self.program.steps[origin - self.program.inputs]
            .blame
            .as_ref()
            .expect("a step that fails has a text");
        Err(Error::InvalidRow {
            row: self.first_row + self.kept.as_ref().map_or(row as u64, |kept| kept[row].into()),
            field: part.to_string(),
            reason: format!("the value does not fit {data_type}; give an operand a wider type"),
        })
    }
}

/// One expression over columns that are made only if it reads them, such as those of an answer.
pub(crate) struct Bound {
    pub program: Program,
    pub(super) slot: usize,
    pub logical: LogicalType,
}

impl Bound {
    pub fn values(
        &self,
        rows: usize,
        mut column: impl FnMut(usize) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut columns = vec![Arc::new(NullArray::new(rows)) as ArrayRef; self.program.inputs];
        for place in self.program.columns() {
            columns[place] = column(place)?;
        }
        let mut evaluation = self.program.start(columns, rows, 0)?;
        evaluation.finish()?;
        from_raw(evaluation.column(self.slot), &self.logical.storage)
    }

    /// The rows where it is true, if it is a condition.
    pub fn passing(
        &self,
        rows: usize,
        column: impl FnMut(usize) -> Result<ArrayRef>,
    ) -> Result<BooleanBuffer> {
        self.values(rows, column).map(|outcome| passing(outcome.as_boolean()))
    }
}
