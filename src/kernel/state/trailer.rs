//! The end of saved state, which vouches for the rest. See `docs/state-format.md`.
//!
//! It lists a hash for each block of the stream, so that a reader checks only what it reads, and the
//! seconds that the windows lie in, so that it may read nothing.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::bytes::Bytes;
use super::header::{VERSION, check_version};
use crate::error::{Error, Result};
use crate::schedule::share_out;

const MAGIC: &[u8; 8] = b"KEYFOLD\n";
const BLOCK: usize = 1 << 12;
/// A thread hashes this many bytes at a time. In format 2 they were a block.
const SHARE: usize = 1 << 20;
/// The version, the checksum and the magic, which every format ends with.
const LAST: usize = 20;
/// The first and the last second, and the length of the stream.
const NUMBERS: usize = 24;
/// The beginning of a stream is read once, as it has the schema and the first batch's layout.
const HEAD: usize = 4 * BLOCK;

pub(super) const ALL_TIME: Range<i64> = i64::MIN..i64::MAX;

fn block_hashes(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(BLOCK).flat_map(|block| xxh3_64(block).to_le_bytes()).collect()
}

fn trailer(mut hashes: Vec<u8>, seconds: &Range<i64>, length: usize) -> Vec<u8> {
    hashes
        .extend([seconds.start, seconds.end, length as i64].into_iter().flat_map(i64::to_le_bytes));
    hashes.extend(VERSION.to_le_bytes());
    hashes.extend(xxh3_64(&hashes).to_le_bytes().into_iter().chain(*MAGIC));
    hashes
}

/// Joins the parts of a stream, and ends it.
pub(super) fn seal(parts: Vec<Vec<u8>>, seconds: &Range<i64>) -> Vec<u8> {
    let mut ends = vec![0];
    parts.iter().for_each(|part| ends.push(ends[ends.len() - 1] + part.len()));
    let length = ends[parts.len()];
    let mut sealed = vec![0; length + 8 * length.div_ceil(BLOCK) + NUMBERS + LAST];
    let (stream, end) = sealed.split_at_mut(length);
    let hashes = share_out(stream.chunks_mut(SHARE).enumerate().collect(), |(number, share)| {
        let mut place = ends.partition_point(|&end| end <= number * SHARE) - 1;
        let mut done = 0;
        while done < share.len() {
            let rest = &parts[place][number * SHARE + done - ends[place]..];
            let count = rest.len().min(share.len() - done);
            share[done..][..count].copy_from_slice(&rest[..count]);
            (place, done) = (place + 1, done + count);
        }
        block_hashes(share)
    });
    end.copy_from_slice(&trailer(hashes.concat(), seconds, length));
    share_out(parts, drop);
    sealed
}

/// Passes a stream on as it comes, and then ends it.
pub(super) struct Sealing<W> {
    out: W,
    share: Vec<u8>,
    hashes: Vec<u8>,
    length: usize,
}

impl<W: Write> Sealing<W> {
    pub fn new(out: W) -> Self {
        Self { out, share: Vec::new(), hashes: Vec::new(), length: 0 }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len();
        while !bytes.is_empty() {
            if self.share.len() == SHARE {
                self.hashes.extend(block_hashes(&self.share));
                self.out.write_all(&self.share).inspect(|()| self.share.clear())?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(SHARE - self.share.len()));
            self.share.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    pub fn finish(mut self, seconds: &Range<i64>) -> io::Result<()> {
        self.hashes.extend(block_hashes(&self.share));
        self.share.extend(trailer(self.hashes, seconds, self.length));
        self.out.write_all(&self.share)
    }
}

fn cut_short() -> Error {
    Error::state("it is truncated, or is not keyfold state")
}

fn check(found: &[u8], wanted: &[u8]) -> Result<()> {
    let damaged = || Error::state("its checksum does not match, so it is damaged");
    (found == wanted).then_some(()).ok_or_else(damaged)
}

/// State whose trailer holds. It gives out no byte of its stream that has not been checked, so the IPC
/// reader never sees damaged ones.
pub(crate) struct Sealed<'a> {
    bytes: Bytes<'a>,
    /// The length of the IPC stream, without the trailer.
    pub(super) length: usize,
    /// The seconds since 1970 that its windows lie in.
    pub seconds: Range<i64>,
    /// The trailer's checksum, by which a reader tells whether a file still holds the same state.
    pub checksum: u64,
    /// The blocks' hashes, until all have been checked.
    unchecked: Option<Vec<u8>>,
    head: Vec<u8>,
}

impl<'a> Sealed<'a> {
    /// State that `is_trusted` has been checked before.
    pub(super) fn new(bytes: Bytes<'a>, is_trusted: bool) -> Result<Self> {
        let length = bytes.len().checked_sub(LAST).ok_or_else(cut_short)?;
        let end = bytes.read(bytes.len().saturating_sub(BLOCK / 2)..bytes.len())?.into_owned();
        let rest = end.strip_suffix(MAGIC).ok_or_else(cut_short)?;
        let (summed, checksum) = rest.split_last_chunk().ok_or_else(cut_short)?;
        let (rest, version) = summed.split_last_chunk().ok_or_else(cut_short)?;
        let (version, checksum) = (u32::from_le_bytes(*version), u64::from_le_bytes(*checksum));
        check_version(version)?;
        let mut sealed =
            Self { bytes, length, seconds: ALL_TIME, checksum, unchecked: None, head: Vec::new() };
        if version < 3 {
            let found = if is_trusted { checksum } else { sealed.old_checksum(version)? };
            return check(&found.to_le_bytes(), &checksum.to_le_bytes()).map(|()| sealed);
        }
        let numbers = rest.last_chunk::<NUMBERS>().ok_or_else(cut_short)?.as_chunks().0;
        let [first, last, stream] = [0, 1, 2].map(|place| i64::from_le_bytes(numbers[place]));
        let is_possible = |&stream: &usize| stream + 8 * stream.div_ceil(BLOCK) + NUMBERS == length;
        sealed.length = usize::try_from(stream).ok().filter(is_possible).ok_or_else(cut_short)?;
        sealed.seconds = first..last;
        if !is_trusted {
            let mut hashes = match summed.len().checked_sub(length + 4 - sealed.length) {
                Some(start) => summed[start..].to_vec(),
                None => sealed.bytes.read(sealed.length..length + 4)?.into_owned(),
            };
            check(&xxh3_64(&hashes).to_le_bytes(), &checksum.to_le_bytes())?;
            hashes.truncate(8 * sealed.length.div_ceil(BLOCK));
            sealed.unchecked = Some(hashes);
        }
        Ok(sealed)
    }

    fn old_checksum(&self, version: u32) -> Result<u64> {
        let shares = shares(self.length + 4);
        if version == 1 {
            let mut sum = Box::<Xxh3>::default();
            for share in shares {
                sum.update(&self.bytes.read(share)?);
            }
            return Ok(sum.digest());
        }
        let hashes = share_out(shares, |share| Ok(xxh3_64(&self.bytes.read(share)?).to_le_bytes()));
        Ok(xxh3_64(&hashes.into_iter().collect::<Result<Vec<_>>>()?.concat()))
    }

    /// Checks all of the stream now.
    pub(super) fn checked(mut self) -> Result<Self> {
        if self.unchecked.is_some() {
            share_out(shares(self.length), |share| self.read(share).map(drop))
                .into_iter()
                .collect::<Result<()>>()?;
        }
        self.unchecked = None;
        Ok(self)
    }

    /// Readies it for reading: what is in memory is checked, and a file as far as its head.
    pub(super) fn with_head(self) -> Result<Self> {
        if let Bytes::Memory(_) = self.bytes {
            return self.checked();
        }
        Ok(Self { head: self.read(0..HEAD.min(self.length))?.into_owned(), ..self })
    }

    /// The range lies within the stream.
    pub(super) fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        if let Some(bytes) = self.head.get(range.clone()) {
            return Ok(bytes.into());
        }
        let Some(hashes) = &self.unchecked else { return self.bytes.read(range) };
        let (first, last) = (range.start / BLOCK, range.end.div_ceil(BLOCK));
        let blocks = self.bytes.read(first * BLOCK..self.length.min(last * BLOCK))?;
        check(&block_hashes(&blocks), &hashes[8 * first..8 * last])?;
        Ok(match blocks.len() == range.len() {
            true => blocks,
            false => blocks[range.start % BLOCK..][..range.len()].to_vec().into(),
        })
    }
}

fn shares(length: usize) -> Vec<Range<usize>> {
    (0..length).step_by(SHARE).map(|start| start..length.min(start + SHARE)).collect()
}
