//! Holds foreign text to UTF-8 before it is folded, since state that has other bytes cannot be read out.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Schema;

use crate::column::{contains, first_invalid_text, is_text};
use crate::error::{Error, Result};
use crate::kernel::Kernel;

/// Threads share a column out in parts of this many rows.
const PART_ROWS: usize = 1 << 17;

/// The text that has not been checked yet.
#[derive(Clone, Default)]
pub(super) struct TextCheck {
    /// Rust's own arrays are valid, so only a binding asks for the check.
    pub is_wanted: bool,
    /// Whether the check may be put off until something fails, as nothing outlasts a failure in a
    /// run over a whole table.
    pub may_wait: bool,
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    column: String,
    first_row: usize,
    values: ArrayRef,
}

impl TextCheck {
    /// Takes note of a batch's columns, which follow `before` rows.
    pub fn add(&mut self, schema: &Schema, columns: &[ArrayRef], before: usize) {
        let texts = schema.fields().iter().zip(columns);
        for (field, all) in
            texts.filter(|(_, all)| self.is_wanted && contains(all.data_type(), &is_text))
        {
            self.parts.extend((0..all.len()).step_by(PART_ROWS).map(|start| Part {
                column: field.name().clone(),
                first_row: before + start,
                values: all.slice(start, PART_ROWS.min(all.len() - start)),
            }));
        }
    }

    pub fn forget(&mut self) {
        self.parts.clear();
    }

    /// Checks what has been added, on a kernel's threads if there is one.
    pub fn check(&mut self, kernel: Option<&Kernel>) -> Result<()> {
        let parts = std::mem::take(&mut self.parts);
        let rows: usize = parts.iter().map(|part| part.values.len()).sum();
        match kernel.filter(|_| rows > PART_ROWS) {
            Some(kernel) => kernel.team().map(kernel.most_threads(), parts, Part::check).map(drop),
            None => parts.into_iter().try_for_each(Part::check),
        }
    }

    pub fn check_unless_put_off(&mut self, kernel: &Kernel) -> Result<()> {
        if self.may_wait { Ok(()) } else { self.check(Some(kernel)) }
    }
}

impl Part {
    fn check(self) -> Result<()> {
        let Some(row) = first_invalid_text(&self.values)? else { return Ok(()) };
        Err(Error::InvalidRow {
            row: (self.first_row + row) as u64,
            field: self.column,
            reason:
                "its text is not UTF-8; decode it from its encoding, or cast the column to binary"
                    .to_owned(),
        })
    }
}
