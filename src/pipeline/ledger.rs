//! Finds the error that fused steps would give if each ran to its end before the next began.
//!
//! That is the earliest step's, in its earliest task. So a failure stops what lies after it in that
//! order, and all that lies before it goes on.

use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::schedule::lock;

/// A stage's number, and a task's.
pub(super) type Place = (usize, usize);

pub(crate) enum Fault {
    /// An error whose row, if it names one, is counted from the start of the block.
    InBlock(Error),
    Elsewhere(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::InBlock(error)
    }
}

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The rows of each block that was worked on.
    done: Vec<(Place, usize)>,
    failure: Option<(Place, String, Fault)>,
}

impl Entries {
    fn matters(&self, place: Place) -> bool {
        self.failure.as_ref().is_none_or(|(failed, ..)| place < *failed)
    }
}

impl Ledger {
    /// Does a step's work on a block of `rows`, unless a failure lies before it.
    pub(super) fn attend(
        &self,
        place: Place,
        step: &str,
        rows: usize,
        work: impl FnOnce() -> Result<(), Fault>,
    ) {
        if !lock(&self.0).matters(place) {
            return;
        }
        let outcome = work();
        let mut entries = lock(&self.0);
        match outcome {
            Ok(()) => entries.done.push((place, rows)),
            Err(fault) if entries.matters(place) => {
                entries.failure = Some((place, step.to_owned(), fault));
            }
            Err(_) => {}
        }
    }

    pub fn close(self) -> Result<()> {
        let entries = std::mem::take(&mut *lock(&self.0));
        let Some((failed, step, fault)) = entries.failure else { return Ok(()) };
        let before =
            entries.done.iter().filter(|(place, _)| place.0 == failed.0 && *place <= failed);
        let error = match fault {
            Fault::InBlock(error) => error.after_rows(before.map(|(_, rows)| rows).sum()),
            Fault::Elsewhere(error) => error,
        };
        Err(error.in_step(&step))
    }
}
