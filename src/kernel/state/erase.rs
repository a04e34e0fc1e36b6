//! Saved state less some of its groups. No accumulator is read, so no combiner is needed.

use std::io::Write;
use std::path::Path;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;

use super::stream::{END, Stored, encode_batch, encode_schema};
use super::trailer::Sealing;
use crate::column::{batch, gather, set_rows};
use crate::error::{Error, Result};

impl Stored<'_> {
    /// The groups of each batch that `picks` finds by the key columns at these places, which ascend.
    pub fn picked(
        &self,
        keys: &[usize],
        picks: impl Fn(&[ArrayRef]) -> Result<BooleanBuffer>,
    ) -> Result<Vec<BooleanBuffer>> {
        if keys.last().is_some_and(|&last| last >= self.schema().fields().len()) {
            return Err(Error::state("it has the wrong number of columns"));
        }
        self.batches().map(|number| picks(self.columns(number, Some(keys))?.columns())).collect()
    }

    /// Writes this state in today's format without the `picked` groups, of which no byte is left.
    pub fn write_without(
        &self,
        picked: &[BooleanBuffer],
        out: impl Write,
        path: &Path,
    ) -> Result<()> {
        let (mut out, failed) = (Sealing::new(out), |error| Error::io("write", path, error));
        out.write(&encode_schema(self.schema(), &self.header)?).map_err(failed)?;
        for (number, picked) in picked.iter().enumerate() {
            let kept = set_rows(&!picked, 0..picked.len());
            let (rows, columns) = (kept.len(), gather(self.batch(number)?.columns(), kept)?);
            if rows > 0 {
                out.write(&encode_batch(&batch(self.schema().clone(), columns, rows)?, true)?)
                    .map_err(failed)?;
            }
        }
        out.write(&END).and_then(|()| out.finish(self.seconds())).map_err(failed)
    }
}
