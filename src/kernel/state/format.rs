//! The bytes of saved state: an Arrow IPC stream, then a trailer. See `docs/state-format.md`.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::error::{Error, Result};
use crate::kernel::spill::ipc_error;

const VERSION: u32 = 2;
const MAGIC: &[u8; 8] = b"KEYFOLD\n";
/// The version, the checksum and the magic.
const TRAILER_BYTES: u64 = 4 + 8 + 8;

/// What state says about itself.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub question: String,
    /// No rows of the columns that it read, which shows their logical types. Format 1 lacks it.
    pub input: Option<RecordBatch>,
    pub source: u32,
    /// The rows of that source behind it.
    pub rows: u64,
    /// Whether other states hold other slices of the same keys and rows.
    pub is_piece: bool,
}

impl Header {
    fn metadata(&self) -> Result<HashMap<String, String>> {
        let entries = [
            ("version", VERSION.to_string()),
            ("question", self.question.clone()),
            ("fingerprint", format!("{:016x}", xxh3_64(self.question.as_bytes()))),
            ("source", self.source.to_string()),
            ("rows", self.rows.to_string()),
        ];
        let piece = self.is_piece.then(|| ("piece", "true".to_owned()));
        let input = self.input.as_ref().map(to_text).transpose()?.map(|text| ("input", text));
        let entries = entries.into_iter().chain(piece).chain(input);
        Ok(entries.map(|(key, value)| (format!("keyfold.{key}"), value)).collect())
    }

    fn of(schema: &Schema) -> Result<Self> {
        fn entry<T: std::str::FromStr>(schema: &Schema, key: &str) -> Result<T> {
            let value =
                schema.metadata().get(&format!("keyfold.{key}")).and_then(|text| text.parse().ok());
            value.ok_or_else(|| Error::state(format!("its {key} is missing or garbled")))
        }
        let version = entry(schema, "version")?;
        check_version(version)?;
        let input = || {
            from_text(&entry::<String>(schema, "input")?)
                .ok_or_else(|| Error::state("its input is garbled"))
        };
        Ok(Self {
            input: (version > 1).then(input).transpose()?,
            question: entry(schema, "question")?,
            source: entry(schema, "source")?,
            rows: entry(schema, "rows")?,
            is_piece: schema.metadata().contains_key("keyfold.piece"),
        })
    }
}

/// A batch as an IPC stream in Base64.
fn to_text(batch: &RecordBatch) -> Result<String> {
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    stream.write(batch)?;
    Ok(BASE64_STANDARD.encode(stream.into_inner()?))
}

fn from_text(text: &str) -> Option<RecordBatch> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    StreamReader::try_new(&bytes[..], None).ok()?.next()?.ok()
}

fn check_version(version: u32) -> Result<()> {
    if (1..=VERSION).contains(&version) {
        return Ok(());
    }
    Err(Error::state(format!(
        "it has format version {version} and this release reads up to version {VERSION}, so it is from a newer release, or damaged"
    )))
}

/// Passes bytes on and sums them up.
struct Summing<W>(W, Box<Xxh3>);

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(crate) struct StateWriter<'a, W: Write> {
    stream: StreamWriter<Summing<W>>,
    /// For errors to name.
    path: &'a Path,
}

impl<'a, W: Write> StateWriter<'a, W> {
    pub fn new(out: W, path: &'a Path, schema: &Schema, header: &Header) -> Result<Self> {
        let schema = schema.clone().with_metadata(header.metadata()?);
        let stream = StreamWriter::try_new(Summing(out, Box::default()), &schema);
        Ok(Self { stream: stream.map_err(|error| ipc_error("write", path, error))?, path })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.stream.write(batch).map_err(|error| ipc_error("write", self.path, error))
    }

    pub fn written(&self) -> &W {
        &self.stream.get_ref().0
    }

    pub fn finish(self) -> Result<W> {
        let finish = || -> Result<W, ArrowError> {
            let mut out = self.stream.into_inner()?;
            out.write_all(&VERSION.to_le_bytes())?;
            let Summing(mut out, sum) = out;
            out.write_all(&[&sum.digest().to_le_bytes()[..], MAGIC].concat())?;
            out.flush()?;
            Ok(out)
        };
        finish().map_err(|error| ipc_error("write", self.path, error))
    }
}

/// Checks the trailer and the checksum, so that the IPC reader never sees damaged bytes.
pub(crate) fn verify(mut input: impl Read + Seek, path: &Path) -> Result<()> {
    let failed = |error| Error::io("read", path, error);
    let cut_short = || Error::state("it is truncated, or is not keyfold state");
    let stream = input
        .seek(SeekFrom::End(0))
        .map_err(failed)?
        .checked_sub(TRAILER_BYTES)
        .ok_or_else(cut_short)?;
    let mut version = [0; 4];
    let mut checksum = [0; 8];
    let mut magic = [0; 8];
    input.seek(SeekFrom::Start(stream)).map_err(failed)?;
    [&mut version[..], &mut checksum, &mut magic]
        .into_iter()
        .try_for_each(|part| input.read_exact(part))
        .map_err(failed)?;
    if magic != *MAGIC {
        return Err(cut_short());
    }
    check_version(u32::from_le_bytes(version))?;
    let mut sum = Summing(io::sink(), Box::default());
    input
        .rewind()
        .and_then(|()| io::copy(&mut input.take(stream + 4), &mut sum))
        .map_err(failed)?;
    if sum.1.digest() != u64::from_le_bytes(checksum) {
        return Err(Error::state("its checksum does not match, so it is damaged"));
    }
    Ok(())
}

/// The header and the batches of state that has been [verified](verify).
pub(crate) fn read<'a>(
    mut input: impl Read + Seek + 'a,
    path: &'a Path,
) -> Result<(Header, impl Iterator<Item = Result<RecordBatch>> + 'a)> {
    let refuse = move |error| match ipc_error("read", path, error) {
        Error::Arrow(error) => Error::state(error),
        other => other,
    };
    input.rewind().map_err(|error| Error::io("read", path, error))?;
    let reader = StreamReader::try_new(input, None).map_err(refuse)?;
    Ok((Header::of(&reader.schema())?, reader.map(move |batch| batch.map_err(refuse))))
}
