//! The end of saved state: its version, a checksum and a magic number.
//!
//! The checksum is a hash of the hashes of blocks, so that threads can share the work.

use std::io::{self, Write};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::bytes::Bytes;
use super::header::{VERSION, check_version};
use crate::error::{Error, Result};
use crate::schedule::share_out;

const MAGIC: &[u8; 8] = b"KEYFOLD\n";
const BLOCK: usize = 1 << 20;
/// The checksum and the magic, which are not summed.
const UNSUMMED: usize = 16;

fn ending(hashes: &[u64]) -> Vec<u8> {
    [checksum(hashes).to_le_bytes(), *MAGIC].concat()
}

fn checksum(hashes: &[u64]) -> u64 {
    xxh3_64(&Vec::from_iter(hashes.iter().flat_map(|hash| hash.to_le_bytes())))
}

/// Joins the parts of a stream, and ends it.
pub(super) fn seal(mut parts: Vec<Vec<u8>>) -> Vec<u8> {
    parts.push(VERSION.to_le_bytes().to_vec());
    let mut ends = vec![0];
    parts.iter().for_each(|part| ends.push(ends[ends.len() - 1] + part.len()));
    let mut sealed = vec![0; ends[parts.len()] + UNSUMMED];
    let (summed, end) = sealed.split_at_mut(ends[parts.len()]);
    let hashes = share_out(summed.chunks_mut(BLOCK).enumerate().collect(), |(number, block)| {
        let mut place = ends.partition_point(|&end| end <= number * BLOCK) - 1;
        let mut done = 0;
        while done < block.len() {
            let rest = &parts[place][number * BLOCK + done - ends[place]..];
            let count = rest.len().min(block.len() - done);
            block[done..][..count].copy_from_slice(&rest[..count]);
            (place, done) = (place + 1, done + count);
        }
        xxh3_64(block)
    });
    end.copy_from_slice(&ending(&hashes));
    share_out(parts, drop);
    sealed
}

/// Passes a stream on as it comes, and then ends it.
pub(super) struct Sealing<W> {
    out: W,
    block: Vec<u8>,
    hashes: Vec<u64>,
}

impl<W: Write> Sealing<W> {
    pub fn new(out: W) -> Self {
        Self { out, block: Vec::new(), hashes: Vec::new() }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.block.len() == BLOCK {
                self.end_block()?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(BLOCK - self.block.len()));
            self.block.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        self.hashes.push(xxh3_64(&self.block));
        self.out.write_all(&self.block).inspect(|()| self.block.clear())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write(&VERSION.to_le_bytes())?;
        self.end_block()?;
        self.out.write_all(&ending(&self.hashes))
    }
}

fn cut_short() -> Error {
    Error::state("it is truncated, or is not keyfold state")
}

/// The length of the stream before the trailer.
pub(super) fn stream_length(bytes: &Bytes<'_>) -> Result<usize> {
    bytes.len().checked_sub(4 + UNSUMMED).ok_or_else(cut_short)
}

/// Checks the trailer and the checksum, so that the IPC reader never sees damaged bytes.
pub(crate) fn verify(bytes: &Bytes<'_>) -> Result<()> {
    let summed = stream_length(bytes)? + 4;
    let trailer = bytes.read(summed - 4..bytes.len())?;
    let (version, end) = trailer.split_first_chunk().ok_or_else(cut_short)?;
    let found = end.strip_suffix(MAGIC).ok_or_else(cut_short)?;
    let version = u32::from_le_bytes(*version);
    check_version(version)?;
    let blocks = (0..summed).step_by(BLOCK).map(|start| start..summed.min(start + BLOCK));
    let wanted = if version == 1 {
        let mut sum = Box::<Xxh3>::default();
        for block in blocks {
            sum.update(&bytes.read(block)?);
        }
        sum.digest()
    } else {
        let hashes = share_out(blocks.collect(), |block| Ok(xxh3_64(&bytes.read(block)?)));
        checksum(&hashes.into_iter().collect::<Result<Vec<_>>>()?)
    };
    if found != wanted.to_le_bytes() {
        return Err(Error::state("its checksum does not match, so it is damaged"));
    }
    Ok(())
}
