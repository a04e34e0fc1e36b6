//! Batches on disk. The files have no names, so they are gone however the process ends.
//!
//! A forked child shares them, and their offsets, with its parent. So a read names its own place,
//! a file is written only by the process that made it, and never written over. Space goes back to
//! the system a file at a time, with its last chunk.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::schedule::lock;

/// A file of chunks that stay for a short while takes no more past this size, or past a share of all
/// that was written, so that files stay few.
const SHORT_FILE_BYTES: u64 = 1 << 26;

/// How long a chunk is needed. The kinds have files of their own, or one would hold the other's space.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stay {
    /// As a part of the state.
    Long,
    /// While one answer or copy is made.
    Short,
}

/// Where one batch lies.
#[derive(Clone)]
pub(super) struct Chunk {
    file: Arc<File>,
    start: u64,
    bytes: u64,
}

impl Chunk {
    pub fn new(file: Arc<File>, start: u64, bytes: u64) -> Self {
        Self { file, start, bytes }
    }

    pub fn len(&self) -> usize {
        self.bytes as usize
    }
}

/// Reads what is left of it.
impl Read for Chunk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len().min(self.len());
        #[cfg(unix)]
        let read =
            std::os::unix::fs::FileExt::read_at(&*self.file, &mut buffer[..room], self.start)?;
        #[cfg(windows)]
        let read =
            std::os::windows::fs::FileExt::seek_read(&*self.file, &mut buffer[..room], self.start)?;
        (self.start, self.bytes) = (self.start + read as u64, self.bytes - read as u64);
        Ok(read)
    }
}

/// The end of a file.
struct Writable {
    file: Arc<File>,
    end: u64,
}

/// A file that no thread is writing to.
struct Idle {
    file: Weak<File>,
    end: u64,
    process: u32,
}

impl Write for Writable {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let written = std::os::unix::fs::FileExt::write_at(&*self.file, bytes, self.end)?;
        #[cfg(windows)]
        let written = std::os::windows::fs::FileExt::seek_write(&*self.file, bytes, self.end)?;
        self.end += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Spill {
    dir: Option<PathBuf>,
    /// For each [`Stay`]. There are as many as have ever been written to at once.
    idle: [Mutex<Vec<Idle>>; 2],
    pub bytes: AtomicU64,
    #[cfg(test)]
    writes_left: Mutex<Option<usize>>,
}

impl Spill {
    pub fn new(options: &RunOptions) -> Self {
        Self {
            dir: options.spill_dir.clone(),
            idle: Default::default(),
            bytes: AtomicU64::new(0),
            #[cfg(test)]
            writes_left: Mutex::new(options.tuning.failing_write),
        }
    }

    fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    pub fn write(&self, batch: &RecordBatch, stay: Stay) -> Result<Chunk> {
        self.try_write(batch, stay).map_err(|error| ipc_error("spill to", &self.dir(), error))
    }

    fn try_write(&self, batch: &RecordBatch, stay: Stay) -> Result<Chunk, ArrowError> {
        #[cfg(test)]
        {
            let mut left = lock(&self.writes_left);
            if left.take().inspect(|n| *left = n.checked_sub(1)) == Some(0) {
                return Err(io::Error::from(io::ErrorKind::StorageFull).into());
            }
        }
        let mut out = self.writable(stay)?;
        let start = out.end;
        let mut writer = StreamWriter::try_new(BufWriter::new(&mut out), batch.schema_ref())?;
        writer.write(batch)?;
        writer.into_inner()?.into_inner().map_err(io::Error::from)?;
        let chunk = Chunk { file: out.file.clone(), start, bytes: out.end - start };
        let written = self.bytes.fetch_add(chunk.bytes, Relaxed);
        if stay == Stay::Long || out.end < SHORT_FILE_BYTES.max(written / 64) {
            let idle =
                Idle { file: Arc::downgrade(&out.file), end: out.end, process: std::process::id() };
            lock(&self.idle[stay as usize]).push(idle);
        }
        Ok(chunk)
    }

    fn writable(&self, stay: Stay) -> io::Result<Writable> {
        let idle =
            lock(&self.idle[stay as usize]).pop().filter(|idle| idle.process == std::process::id());
        let open =
            idle.and_then(|idle| Some(Writable { file: idle.file.upgrade()?, end: idle.end }));
        open.map_or_else(
            || Ok(Writable { file: Arc::new(tempfile::tempfile_in(self.dir())?), end: 0 }),
            Ok,
        )
    }

    /// Fails now if a folder that was asked for would fail at the first spill.
    pub fn check_dir(&self) -> Result<()> {
        let Some(dir) = &self.dir else { return Ok(()) };
        self.writable(Stay::Short).map(drop).map_err(|error| Error::io("spill to", dir, error))
    }

    pub fn read(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let read = || {
            let batch = StreamReader::try_new_buffered(chunk.clone(), None)?.next();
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
