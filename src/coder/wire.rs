//! The pieces of Beam's wire encoding that coders share.

use crate::error::{Error, Result};

/// A garbled count of values that take no bytes never runs out of input, so it is capped.
const MAX_EMPTY_ITEMS: usize = 1 << 20;

/// Whether more bytes may follow a value, in which case strings must state their length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Context {
    /// The value runs to the end of the bytes.
    Outer,
    /// Other values may follow.
    Nested,
}

/// Bytes in Beam's wire encoding that are being read from the front.
#[derive(Debug)]
pub struct WireReader<'a> {
    bytes: &'a [u8],
    empty_items: usize,
}

impl<'a> WireReader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, empty_items: 0 }
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> usize {
        self.bytes.len()
    }

    /// The next `count` bytes, or an error if there are fewer.
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let left = self.remaining();
        let short = || Error::decode(format!("the bytes end early: {count} needed, {left} left"));
        self.bytes.split_off(..count).ok_or_else(short)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = self.take(N)?;
        Ok(std::array::from_fn(|i| bytes[i]))
    }

    pub(super) fn flag(&mut self) -> Result<bool> {
        match self.array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            [other] => Err(Error::decode(format!("a flag byte is {other}, not 0 or 1"))),
        }
    }

    pub(super) fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::decode("a varint is longer than 64 bits"))
    }

    /// Java writes a negative `int` in 32 bits and Python in 64, so both are read.
    pub(super) fn varint32(&mut self) -> Result<i32> {
        let wide = self.varint()?;
        let narrow = u32::try_from(wide).map(|bits| bits as i32).or(i32::try_from(wide as i64));
        narrow.map_err(|_| Error::decode(format!("the varint {wide} does not fit 32 bits")))
    }

    pub(super) fn length(&mut self) -> Result<usize> {
        Ok(usize::try_from(self.varint()?).unwrap_or(usize::MAX))
    }

    pub(super) fn bytes(&mut self, context: Context) -> Result<&'a [u8]> {
        let length = if context == Context::Nested { self.length()? } else { self.remaining() };
        self.take(length)
    }

    /// The count of the iterable that comes next.
    pub(super) fn peek_count(&self) -> Result<i32> {
        Self::new(self.bytes).array().map(i32::from_be_bytes)
    }

    /// Reads an iterable. Nothing is reserved from its count, which may be garbage.
    pub(super) fn items<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut read = |input: &mut Self, count: usize| {
            for _ in 0..count {
                let before = input.remaining();
                items.push(item(input)?);
                input.empty_items += usize::from(input.remaining() == before);
                if input.empty_items > MAX_EMPTY_ITEMS {
                    let reason = format!("over {MAX_EMPTY_ITEMS} items that take no bytes");
                    return Err(Error::decode(reason));
                }
            }
            Ok(count)
        };
        match i32::from_be_bytes(self.array()?) {
            -1 => loop {
                let count = self.length()?;
                if read(self, count)? == 0 {
                    break;
                }
            },
            count @ 0.. => drop(read(self, count as usize)?),
            count => return Err(Error::decode(format!("an iterable has {count} items"))),
        }
        Ok(items)
    }
}

pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn write_bytes(bytes: &[u8], context: Context, out: &mut Vec<u8>) {
    if context == Context::Nested {
        write_varint(bytes.len() as u64, out);
    }
    out.extend(bytes);
}

pub(super) fn write_count(count: usize, out: &mut Vec<u8>) -> Result<()> {
    let count = i32::try_from(count)
        .map_err(|_| Error::too_large("Beam's encoding holds at most 2^31 items in a list"))?;
    out.extend(count.to_be_bytes());
    Ok(())
}

pub(super) fn missing(what: &str) -> Error {
    Error::argument(format!("{what} has no Beam wire encoding"))
}
