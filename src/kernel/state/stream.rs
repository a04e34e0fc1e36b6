//! An Arrow IPC stream whose batches are written and read apart from each other, and so in parallel.

use std::collections::HashMap;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, layout};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_ipc::{CompressionType, Message, MetadataVersion, root_as_message};

use super::header::Header;
use super::trailer::Sealed;
use crate::column::child_fields;
use crate::error::{Error, Result};

/// The end of an IPC stream: a message of no bytes.
pub(super) const END: [u8; 8] = [255, 255, 255, 255, 0, 0, 0, 0];
/// LZ4 cannot make more bytes of one.
const MOST_EXPANSION: usize = 255;
/// Under any memory limit a batch may be this large, as keyfold's own can be with no large group.
const LEAST_ALLOWED_BYTES: usize = 1 << 24;
/// Buffers this near to each other are read at once.
const NEAR_BYTES: usize = 1 << 12;

fn writer(schema: &Schema, compresses: bool) -> Result<StreamWriter<Vec<u8>>> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let options = options.try_with_compression(compresses.then_some(CompressionType::LZ4_FRAME))?;
    Ok(StreamWriter::try_new_with_options(Vec::new(), schema, options)?)
}

/// The schema message that an IPC stream begins with.
pub(super) fn encode_schema(schema: &Schema, header: &Header) -> Result<Vec<u8>> {
    Ok(take(writer(&schema.clone().with_metadata(header.metadata()), false)?.get_mut()))
}

/// A batch, after any dictionaries that it has.
pub(super) fn encode_batch(batch: &RecordBatch, compresses: bool) -> Result<Vec<u8>> {
    let mut writer = writer(batch.schema_ref(), compresses)?;
    writer.get_mut().clear();
    writer.write(batch)?;
    Ok(take(writer.get_mut()))
}

/// Where a message's parts lie.
struct Frame {
    metadata: Range<usize>,
    body: Range<usize>,
}

type Dictionaries = HashMap<i64, ArrayRef>;

/// Saved state, and where its batches are.
pub(crate) struct Stored<'a> {
    pub header: Header,
    bytes: Sealed<'a>,
    is_compressed: bool,
    schema: SchemaRef,
    batches: Vec<(Frame, Arc<Dictionaries>)>,
    limit: Option<usize>,
}

fn garbled(what: &str) -> Error {
    Error::state(format!("{what} is garbled"))
}

fn message(metadata: &[u8]) -> Result<Message<'_>> {
    root_as_message(metadata).map_err(|_| garbled("a message"))
}

/// The message that begins at `start`, unless the stream ends there.
fn frame_at(bytes: &Sealed<'_>, start: usize) -> Result<Option<Frame>> {
    let end = bytes.length;
    let part = |start: usize, length: i64| {
        let to = usize::try_from(length).ok().and_then(|length| start.checked_add(length));
        let to = to.filter(|&to| to <= end);
        to.map(|to| start..to).ok_or_else(|| Error::state("it claims more bytes than it has"))
    };
    if start == end {
        return Ok(None);
    }
    let prefix = bytes.read(part(start, 8)?)?;
    let length = prefix.strip_prefix(&END[..4]).and_then(<[u8]>::as_array);
    let metadata =
        part(start + 8, i32::from_le_bytes(*length.ok_or_else(|| garbled("a message"))?).into())?;
    if metadata.is_empty() {
        return Ok(None);
    }
    let body = part(metadata.end, message(&bytes.read(metadata.clone())?)?.bodyLength())?;
    Ok(Some(Frame { metadata, body }))
}

/// The buffers that a column has in a batch. `views` tells how many more each array of views has.
fn buffer_count(data_type: &DataType, views: &mut impl Iterator<Item = i64>) -> Option<usize> {
    // Arrow panics if it is asked for the layout of a negative width.
    let own = match data_type {
        DataType::FixedSizeBinary(_) | DataType::Dictionary(..) => 2,
        DataType::Utf8View | DataType::BinaryView => {
            usize::try_from(views.next()?).ok()?.checked_add(2)?
        }
        DataType::Union(..) | DataType::RunEndEncoded(..) => return None,
        other => usize::from(!other.is_null()) + layout(other).buffers.len(),
    };
    let mut fields = child_fields(data_type).iter();
    fields.try_fold(own, |all, field| all.checked_add(buffer_count(field.data_type(), views)?))
}

impl<'a> Stored<'a> {
    /// Opens sealed state. No batch that claims more than a memory `limit` will be read.
    pub fn open(bytes: Sealed<'a>, limit: Option<usize>) -> Result<Self> {
        let bytes = bytes.with_head()?;
        let first = frame_at(&bytes, 0)?.ok_or_else(|| garbled("its schema"))?;
        let schema =
            message(&bytes.read(first.metadata)?)?.header_as_schema().map(try_fb_to_schema);
        let schema = Arc::new(schema.ok_or_else(|| garbled("its schema"))?.map_err(Error::state)?);
        let header = Header::of(&schema)?;
        let mut stored =
            Self { header, bytes, is_compressed: false, schema, batches: Vec::new(), limit };
        let (mut next, mut dictionaries) = (first.body.end, Arc::new(Dictionaries::new()));
        while let Some(frame) = frame_at(&stored.bytes, next)? {
            next = frame.body.end;
            let metadata = stored.bytes.read(frame.metadata.clone())?;
            let message = message(&metadata)?;
            let Some(dictionary) = message.header_as_dictionary_batch() else {
                let batch = message.header_as_record_batch();
                stored.is_compressed |= batch.is_some_and(|batch| batch.compression().is_some());
                stored.batches.push((frame, dictionaries.clone()));
                continue;
            };
            let body = stored.body(
                &frame,
                dictionary.data().ok_or_else(|| garbled("a dictionary"))?,
                None,
            )?;
            let known = Arc::make_mut(&mut dictionaries);
            read_dictionary(&body, dictionary, &stored.schema, known, &message.version())
                .map_err(Error::state)?;
        }
        Ok(stored)
    }

    pub fn len(&self) -> usize {
        self.bytes.length
    }

    pub fn checksum(&self) -> u64 {
        self.bytes.checksum
    }

    pub fn seconds(&self) -> &Range<i64> {
        &self.bytes.seconds
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Whether this is a partition or a piece of an old format. Format 2 compressed all other
    /// state.
    pub(super) fn is_old_part(&self) -> bool {
        self.header.is_old_piece || self.header.version == 2 && !self.is_compressed
    }

    pub fn batches(&self) -> Range<usize> {
        0..self.batches.len()
    }

    pub fn batch(&self, number: usize) -> Result<RecordBatch> {
        self.columns(number, None)
    }

    /// Reads one batch. If `wanted` lists columns, in ascending order, only their bytes are read.
    pub fn columns(&self, number: usize, wanted: Option<&[usize]>) -> Result<RecordBatch> {
        let (frame, dictionaries) = &self.batches[number];
        let metadata = self.bytes.read(frame.metadata.clone())?;
        let message = message(&metadata)?;
        let batch = message.header_as_record_batch().ok_or_else(|| garbled("a batch"))?;
        let body = self.body(frame, batch, wanted)?;
        read_record_batch(
            &body,
            batch,
            self.schema.clone(),
            dictionaries,
            wanted,
            &message.version(),
        )
        .map_err(Error::state)
    }

    /// Where the buffers of some columns, or of all, lie in a batch's body.
    fn buffers(
        &self,
        batch: arrow_ipc::RecordBatch<'_>,
        wanted: Option<&[usize]>,
    ) -> Option<Vec<Range<usize>>> {
        let range = |buffer: &arrow_ipc::Buffer| {
            let start = usize::try_from(buffer.offset()).ok()?;
            Some(start..start.checked_add(buffer.length().try_into().ok()?)?)
        };
        let mut all = batch.buffers().into_iter().flatten().map(range);
        let Some(wanted) = wanted else { return all.collect() };
        let (mut views, mut picked) =
            (batch.variadicBufferCounts().into_iter().flatten(), Vec::new());
        for (place, field) in self.schema.fields().iter().enumerate() {
            let own = all.by_ref().take(buffer_count(field.data_type(), &mut views)?);
            picked.extend(own.filter(|_| wanted.binary_search(&place).is_ok()));
        }
        picked.into_iter().collect()
    }

    /// Reads a message's `wanted` buffers, once the sizes that they claim are found possible and
    /// allowed.
    fn body(
        &self,
        frame: &Frame,
        batch: arrow_ipc::RecordBatch<'_>,
        wanted: Option<&[usize]>,
    ) -> Result<Buffer> {
        let impossible = || Error::state("a batch claims more bytes than it can have");
        let buffers = self.buffers(batch, wanted).ok_or_else(impossible)?;
        let length = buffers.iter().map(|buffer| buffer.end).max().unwrap_or(0);
        self.allow(
            Some(length).filter(|&length| length <= frame.body.len()).ok_or_else(impossible)?,
        )?;
        let mut body = MutableBuffer::from_len_zeroed(length);
        for near in buffers.chunk_by(|a, b| (a.end..a.end + NEAR_BYTES).contains(&b.start)) {
            let (start, end) = (near[0].start, near[near.len() - 1].end);
            body[start..end].copy_from_slice(
                &self.bytes.read(frame.body.start + start..frame.body.start + end)?,
            );
        }
        let size = |buffer: Range<usize>| {
            let bytes = &body[buffer];
            let claimed = bytes.first_chunk().filter(|_| batch.compression().is_some());
            match claimed.map(|size| i64::from_le_bytes(*size)) {
                None | Some(-1) => Some(bytes.len()),
                Some(claimed) => claimed
                    .try_into()
                    .ok()
                    .filter(|&claimed| claimed <= MOST_EXPANSION * bytes.len()),
            }
        };
        let size: Option<usize> = buffers.into_iter().map(size).sum();
        let most = MOST_EXPANSION * frame.body.len();
        // Groups are distinct, so all but one take a bit at least.
        let is_possible = |&size: &usize| {
            let of_all = if wanted.is_some() { most } else { size };
            size <= most && (0..=8 * of_all as i64 + 1).contains(&batch.length())
        };
        self.allow(size.filter(is_possible).ok_or_else(impossible)?)?;
        Ok(body.into())
    }

    fn allow(&self, bytes: usize) -> Result<()> {
        match self.limit.filter(|&limit| bytes > limit.max(LEAST_ALLOWED_BYTES)) {
            Some(limit) => Err(Error::memory(format!(
                "a batch of saved state has {bytes} bytes, which is past the memory limit of {limit}; set a higher limit"
            ))),
            None => Ok(()),
        }
    }
}
