//! An Arrow IPC stream whose batches are written and read apart from each other, and so in parallel.

use std::collections::HashMap;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_ipc::{CompressionType, Message, MetadataVersion, root_as_message};

use super::bytes::Bytes;
use super::header::Header;
use super::trailer::stream_length;
use crate::error::{Error, Result};

/// What a stream ends with: a message of no bytes.
pub(super) const END: [u8; 8] = [255, 255, 255, 255, 0, 0, 0, 0];
/// LZ4 cannot make more bytes of one.
const MOST_EXPANSION: usize = 255;
/// Under any memory limit a batch may be this large, as keyfold's own can be with no large group.
const LEAST_ALLOWED_BYTES: usize = 1 << 24;

fn writer(schema: &Schema, compresses: bool) -> Result<StreamWriter<Vec<u8>>> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let options = options.try_with_compression(compresses.then_some(CompressionType::LZ4_FRAME))?;
    Ok(StreamWriter::try_new_with_options(Vec::new(), schema, options)?)
}

/// What a stream begins with.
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

/// State that has been [verified](super::trailer::verify), and where its batches are.
pub(crate) struct Stored<'a> {
    pub header: Header,
    bytes: Bytes<'a>,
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
fn frame_at(bytes: &Bytes<'_>, start: usize) -> Result<Option<Frame>> {
    let end = stream_length(bytes)?;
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

impl<'a> Stored<'a> {
    /// No batch that claims more than a memory `limit` will be read.
    pub fn open(bytes: Bytes<'a>, limit: Option<usize>) -> Result<Self> {
        let first = frame_at(&bytes, 0)?.ok_or_else(|| garbled("its schema"))?;
        let schema =
            message(&bytes.read(first.metadata)?)?.header_as_schema().map(try_fb_to_schema);
        let schema = Arc::new(schema.ok_or_else(|| garbled("its schema"))?.map_err(Error::state)?);
        let header = Header::of(&schema)?;
        let mut stored = Self { header, bytes, schema, batches: Vec::new(), limit };
        let (mut next, mut dictionaries) = (first.body.end, Arc::new(Dictionaries::new()));
        while let Some(frame) = frame_at(&stored.bytes, next)? {
            next = frame.body.end;
            let metadata = stored.bytes.read(frame.metadata.clone())?;
            let message = message(&metadata)?;
            let Some(dictionary) = message.header_as_dictionary_batch() else {
                stored.batches.push((frame, dictionaries.clone()));
                continue;
            };
            let body =
                stored.body(&frame, dictionary.data().ok_or_else(|| garbled("a dictionary"))?)?;
            let known = Arc::make_mut(&mut dictionaries);
            read_dictionary(&body, dictionary, &stored.schema, known, &message.version())
                .map_err(Error::state)?;
        }
        Ok(stored)
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn batches(&self) -> Range<usize> {
        0..self.batches.len()
    }

    pub fn batch(&self, number: usize) -> Result<RecordBatch> {
        let (frame, dictionaries) = &self.batches[number];
        let metadata = self.bytes.read(frame.metadata.clone())?;
        let message = message(&metadata)?;
        let batch = message.header_as_record_batch().ok_or_else(|| garbled("a batch"))?;
        let body = self.body(frame, batch)?;
        read_record_batch(&body, batch, self.schema.clone(), dictionaries, None, &message.version())
            .map_err(Error::state)
    }

    /// Reads a message's body, once what it claims is found possible and allowed.
    fn body(&self, frame: &Frame, batch: arrow_ipc::RecordBatch<'_>) -> Result<Buffer> {
        self.allow(frame.body.len())?;
        let body = self.bytes.read(frame.body.clone())?;
        let size = |buffer: &arrow_ipc::Buffer| {
            let rest = body.get(buffer.offset().try_into().ok()?..)?;
            let bytes = rest.get(..buffer.length().try_into().ok()?)?;
            match bytes
                .first_chunk()
                .filter(|_| batch.compression().is_some())
                .map(|size| i64::from_le_bytes(*size))
            {
                None | Some(-1) => Some(bytes.len()),
                Some(claimed) => claimed
                    .try_into()
                    .ok()
                    .filter(|&claimed| claimed <= MOST_EXPANSION * bytes.len()),
            }
        };
        let size: Option<usize> = batch.buffers().into_iter().flatten().map(size).sum();
        // Groups are distinct, so all but one take a bit at least.
        let is_possible = |&size: &usize| {
            size <= MOST_EXPANSION * body.len()
                && (0..=8 * size as i64 + 1).contains(&batch.length())
        };
        self.allow(
            size.filter(is_possible)
                .ok_or_else(|| Error::state("a batch claims more bytes than it can have"))?,
        )?;
        Ok(Buffer::from(&*body))
    }

    fn allow(&self, bytes: usize) -> Result<()> {
        match self.limit.filter(|&limit| bytes > limit.max(LEAST_ALLOWED_BYTES)) {
            Some(limit) => {
                Err(Error::MemoryLimit { key: format!("(saved, of {bytes} bytes)"), limit })
            }
            None => Ok(()),
        }
    }
}
