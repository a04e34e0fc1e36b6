//! Batches on disk. The files have no names, so they are gone however the process ends.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::schedule::lock;

/// Where one batch lies.
#[derive(Clone)]
pub(super) struct Chunk {
    file: Arc<Mutex<File>>,
    start: u64,
    bytes: u64,
}

pub(super) struct Spill {
    dir: Option<PathBuf>,
    /// The files that no thread is writing to. There are as many as have ever written at once.
    idle: Mutex<Vec<Arc<Mutex<File>>>>,
    pub bytes: AtomicU64,
    #[cfg(test)]
    writes_left: Mutex<Option<usize>>,
}

impl Spill {
    pub fn new(options: &RunOptions) -> Self {
        Self {
            dir: options.spill_dir.clone(),
            idle: Mutex::default(),
            bytes: AtomicU64::new(0),
            #[cfg(test)]
            writes_left: Mutex::new(options.tuning.failing_write),
        }
    }

    fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    pub fn write(&self, batch: &RecordBatch) -> Result<Chunk> {
        self.try_write(batch).map_err(|error| ipc_error("spill to", &self.dir(), error))
    }

    fn try_write(&self, batch: &RecordBatch) -> Result<Chunk, ArrowError> {
        #[cfg(test)]
        {
            let mut left = lock(&self.writes_left);
            if left.take().inspect(|n| *left = n.checked_sub(1)) == Some(0) {
                return Err(io::Error::from(io::ErrorKind::StorageFull).into());
            }
        }
        let idle = lock(&self.idle).pop();
        let shared = idle.map_or_else(
            || tempfile::tempfile_in(self.dir()).map(|file| Arc::new(Mutex::new(file))),
            Ok,
        )?;
        let mut file = lock(&shared);
        let start = file.seek(SeekFrom::End(0))?;
        let mut writer = StreamWriter::try_new(BufWriter::new(&mut *file), batch.schema_ref())?;
        writer.write(batch)?;
        writer.into_inner()?.into_inner().map_err(io::Error::from)?;
        let bytes = file.stream_position()? - start;
        drop(file);
        self.bytes.fetch_add(bytes, Relaxed);
        lock(&self.idle).push(shared.clone());
        Ok(Chunk { file: shared, start, bytes })
    }

    pub fn read(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let read = || {
            let mut file = lock(&chunk.file);
            file.seek(SeekFrom::Start(chunk.start))?;
            let batch =
                StreamReader::try_new_buffered((&mut *file).take(chunk.bytes), None)?.next();
            batch.unwrap_or_else(|| Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()))
        };
        read().map_err(|error| ipc_error("read back a spill file in", &self.dir(), error))
    }
}

/// Names the path, if the error is the operating system's.
pub(super) fn ipc_error(action: &'static str, path: &std::path::Path, error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, source) => Error::io(action, path, source),
        other => other.into(),
    }
}
