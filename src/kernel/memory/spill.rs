//! Batches on disk. The files have no names, so they are gone however the process ends.
//!
//! A forked child shares them, and their offsets, with its parent. So a read names its own place,
//! a file is written only by the process that made it, and never written over. Space goes back to
//! the system a file at a time, with its last chunk.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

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
pub enum Stay {
    /// The batch stays on disk as a part of the state.
    Long,
    /// The batch stays on disk while one answer or copy is made.
    Short,
}

/// Threads write to at most this many files of each kind. Giving a large file's space back takes
/// long, so with several files, the threads that read their last chunks share that work too.
const MOST_LANES: usize = 32;

/// Where one batch lies.
#[derive(Clone)]
pub struct Chunk {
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

/// A batch that was spilled.
#[derive(Clone)]
pub enum Page {
    Written(Chunk),
    /// The disk refused it while failing was put off.
    Held(Arc<Held>),
}

pub struct Held {
    /// Where the batch lies on disk, or the batch itself until a later try has written it.
    place: Mutex<Result<Chunk, RecordBatch>>,
    bytes: usize,
}

impl Page {
    pub fn len(&self) -> usize {
        match self {
            Self::Written(chunk) => chunk.len(),
            Self::Held(held) => held.bytes,
        }
    }
}

/// The end of a file.
struct Writable {
    file: Arc<File>,
    end: u64,
}

/// A file that may be added to, while it has any chunk.
struct Lane {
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

pub struct Spill {
    /// The folder of spill files. Unless one was given, it is chosen at the first spill.
    dir: OnceLock<Option<PathBuf>>,
    /// The open files: in each lane, one for each [`Stay`].
    lanes: Vec<[Mutex<Option<Lane>>; 2]>,
    /// The lane of the next chunk that belongs to no partition.
    turn: AtomicUsize,
    pub bytes: AtomicU64,
    /// While failing is put off, the outcome of the writes so far.
    put_off: Mutex<Option<Result<()>>>,
    held: Mutex<Vec<Weak<Held>>>,
    #[cfg(test)]
    writes_left: Mutex<Option<usize>>,
}

impl Spill {
    /// A folder that was asked for fails now, if it would at the first spill.
    pub fn new(options: &RunOptions, threads: usize) -> Result<Self> {
        if let Some(dir) = &options.spill_dir {
            tempfile::tempfile_in(dir).map_err(|error| Error::io("spill to", dir, error))?;
        }
        Ok(Self {
            dir: options.spill_dir.clone().map_or_else(OnceLock::new, |dir| Some(dir).into()),
            lanes: (0..threads.min(MOST_LANES)).map(|_| Default::default()).collect(),
            turn: AtomicUsize::new(0),
            bytes: AtomicU64::new(0),
            put_off: Mutex::default(),
            held: Mutex::default(),
            #[cfg(test)]
            writes_left: Mutex::new(options.tuning.failing_write),
        })
    }

    fn dir(&self) -> Result<&Path> {
        let refusal = "the state outgrows its memory limit, and the temporary folder is in memory too; \
                       give a folder on a disk as `spill_dir`";
        let dir = self.dir.get_or_init(super::folder::on_a_disk).as_deref();
        dir.ok_or_else(|| Error::memory(refusal))
    }

    /// Keeps batches that cannot be written in memory, until
    /// [`resume_failing`](Self::resume_failing). Any that were kept last time are written first, so
    /// that they cannot pile up.
    pub fn put_off_failing(&self) -> Result<()> {
        let mut all = lock(&self.held);
        while let Some(last) = all.last() {
            if let Some(held) = last.upgrade()
                && let mut place = lock(&held.place)
                && let Err(batch) = &*place
            {
                *place = Ok(self.write_chunk(batch, Stay::Long, None)?);
            }
            all.pop();
        }
        *lock(&self.put_off) = Some(Ok(()));
        Ok(())
    }

    /// Gives the failure that was put off.
    pub fn resume_failing(&self) -> Result<()> {
        lock(&self.put_off).take().unwrap_or(Ok(()))
    }

    pub fn write(&self, batch: &RecordBatch, stay: Stay, partition: Option<usize>) -> Result<Page> {
        self.write_chunk(batch, stay, partition).map(Page::Written).or_else(|error| {
            match &mut *lock(&self.put_off) {
                Some(outcome) => *outcome = Err(error),
                None => return Err(error),
            }
            let bytes = batch.get_array_memory_size();
            let held = Arc::new(Held { place: Mutex::new(Err(batch.clone())), bytes });
            lock(&self.held).push(Arc::downgrade(&held));
            Ok(Page::Held(held))
        })
    }

    /// Neighbouring partitions, which are written at the same time, have different files.
    fn write_chunk(
        &self,
        batch: &RecordBatch,
        stay: Stay,
        partition: Option<usize>,
    ) -> Result<Chunk> {
        let lane = partition.unwrap_or_else(|| self.turn.fetch_add(1, Relaxed)) % self.lanes.len();
        let dir = self.dir()?;
        self.try_write(dir, batch, stay, lane).map_err(|error| ipc_error("spill to", dir, error))
    }

    fn try_write(
        &self,
        dir: &Path,
        batch: &RecordBatch,
        stay: Stay,
        lane: usize,
    ) -> Result<Chunk, ArrowError> {
        #[cfg(test)]
        {
            let mut left = lock(&self.writes_left);
            if left.take().inspect(|n| *left = n.checked_sub(1)) == Some(0) {
                return Err(io::Error::from(io::ErrorKind::StorageFull).into());
            }
        }
        let mut lane = lock(&self.lanes[lane][stay as usize]);
        let mut out = writable(dir, lane.take())?;
        let start = out.end;
        let mut writer = StreamWriter::try_new(BufWriter::new(&mut out), batch.schema_ref())?;
        writer.write(batch)?;
        writer.into_inner()?.into_inner().map_err(io::Error::from)?;
        let chunk = Chunk { file: out.file.clone(), start, bytes: out.end - start };
        let written = self.bytes.fetch_add(chunk.bytes, Relaxed);
        if stay == Stay::Long || out.end < SHORT_FILE_BYTES.max(written / 64) {
            *lane = Some(Lane {
                file: Arc::downgrade(&out.file),
                end: out.end,
                process: std::process::id(),
            });
        }
        Ok(chunk)
    }

    pub fn read(&self, page: &Page) -> Result<RecordBatch> {
        let chunk = match page {
            Page::Written(chunk) => chunk.clone(),
            Page::Held(held) => match lock(&held.place).clone() {
                Ok(chunk) => chunk,
                Err(batch) => return Ok(batch),
            },
        };
        let read = || {
            let batch = StreamReader::try_new_buffered(chunk, None)?.next();
            batch.unwrap_or_else(|| Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()))
        };
        let dir = self.dir()?;
        read().map_err(|error| ipc_error("read back a spill file in", dir, error))
    }
}

fn writable(dir: &Path, lane: Option<Lane>) -> io::Result<Writable> {
    let own = lane.filter(|lane| lane.process == std::process::id());
    let open = own.and_then(|lane| Some(Writable { file: lane.file.upgrade()?, end: lane.end }));
    open.map_or_else(|| Ok(Writable { file: Arc::new(tempfile::tempfile_in(dir)?), end: 0 }), Ok)
}

/// Names the path, if the error is the operating system's.
fn ipc_error(action: &'static str, path: &Path, error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, source) => Error::io(action, path, source),
        other => other.into(),
    }
}
