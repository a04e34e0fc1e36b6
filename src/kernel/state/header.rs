//! What saved state says about itself, in its schema's metadata. See `docs/state-format.md`.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use base64::prelude::{BASE64_STANDARD, Engine};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::column::{contains, is_encoded};
use crate::error::{Error, Result};

pub(in crate::kernel) const VERSION: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    pub version: u32,
    pub question: String,
    /// The question as JSON, and its [specimen](Self::specimen). Format 1 has neither.
    pub data: Option<String>,
    pub input: Option<String>,
    pub source: u32,
    /// The rows of that source behind it.
    pub rows: u64,
    /// Whether the state is a piece of format 1 or 2. Later pieces say so in their runs.
    pub is_old_piece: bool,
    /// From format 3 on, the state's [runs](super::runs) and what it saw in its columns, as JSON.
    pub(super) runs: Option<String>,
    pub seen: Option<String>,
    /// The name of a store's part, if that is too long to be its file's.
    pub name: Option<String>,
    /// The marks of a checkpoint's stream, as JSON.
    pub stream: Option<String>,
}

impl Header {
    pub fn new(
        question: String,
        data: String,
        specimen: &RecordBatch,
        seen: String,
    ) -> Result<Self> {
        let (data, input) = (Some(data), Some(to_text(specimen)?));
        Ok(Self { version: VERSION, question, data, input, seen: Some(seen), ..Self::default() })
    }

    /// A batch with no rows of the columns that were read, which shows their logical types.
    pub fn specimen(&self) -> Result<Option<RecordBatch>> {
        let read =
            |text: &String| from_text(text).ok_or_else(|| Error::state("its input is garbled"));
        self.input.as_ref().map(read).transpose()
    }

    /// A hash of all that decides how its groups are read. Most states that are merged share it.
    pub fn kind(&self) -> u128 {
        let texts =
            [Some(&self.question), self.data.as_ref(), self.input.as_ref(), self.seen.as_ref()];
        let hash = |hash: u128, text: Option<&String>| {
            hash.rotate_left(1) ^ xxh3_128(text.map_or(&[], String::as_bytes))
        };
        texts.into_iter().fold(self.version.into(), hash)
    }

    pub(super) fn metadata(&self) -> HashMap<String, String> {
        let entries = [
            ("version", VERSION.to_string()),
            ("question", self.question.clone()),
            ("fingerprint", format!("{:016x}", xxh3_64(self.question.as_bytes()))),
            ("source", self.source.to_string()),
            ("rows", self.rows.to_string()),
        ];
        let optional = [
            ("runs", self.runs.clone()),
            ("seen", self.seen.clone()),
            ("name", self.name.clone()),
            ("stream", self.stream.clone()),
            ("data", self.data.clone()),
            ("input", self.input.clone()),
        ];
        let present = optional.into_iter().filter_map(|(key, value)| Some((key, value?)));
        entries
            .into_iter()
            .chain(present)
            .map(|(key, value)| (format!("keyfold.{key}"), value))
            .collect()
    }

    pub(super) fn of(schema: &Schema) -> Result<Self> {
        fn entry<T: std::str::FromStr>(schema: &Schema, key: &str) -> Result<T> {
            let value =
                schema.metadata().get(&format!("keyfold.{key}")).and_then(|text| text.parse().ok());
            value.ok_or_else(|| Error::state(format!("its {key} is missing or garbled")))
        }
        let version = entry(schema, "version")?;
        check_version(version)?;
        Ok(Self {
            version,
            input: (version > 1).then(|| entry(schema, "input")).transpose()?,
            data: (version > 1).then(|| entry(schema, "data")).transpose()?,
            question: entry(schema, "question")?,
            source: entry(schema, "source")?,
            rows: entry(schema, "rows")?,
            stream: entry(schema, "stream").ok(),
            runs: (version > 2).then(|| entry(schema, "runs")).transpose()?,
            seen: (version > 2).then(|| entry(schema, "seen")).transpose()?,
            name: entry(schema, "name").ok(),
            is_old_piece: schema.metadata().contains_key("keyfold.piece"),
        })
    }
}

/// An empty batch as an IPC stream in Base64. Only dictionaries need more than its schema.
fn to_text(batch: &RecordBatch) -> Result<String> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut stream = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
    if batch.columns().iter().any(|column| contains(column.data_type(), &is_encoded)) {
        stream.write(batch)?;
    }
    Ok(BASE64_STANDARD.encode(stream.into_inner()?))
}

fn from_text(text: &str) -> Option<RecordBatch> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let mut stream = StreamReader::try_new(&bytes[..], None).ok()?;
    stream.next().map_or_else(|| Some(RecordBatch::new_empty(stream.schema())), Result::ok)
}

pub(super) fn check_version(version: u32) -> Result<()> {
    if (1..=VERSION).contains(&version) {
        return Ok(());
    }
    Err(Error::state(format!(
        "it has format version {version} and this release reads up to version {VERSION}, so it is from a newer release, or damaged"
    )))
}
