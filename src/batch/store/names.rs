//! A part's name as its file's, and back. `docs/state-format.md` specifies it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use xxhash_rust::xxh3::xxh3_128;

const ENDING: &str = ".keyfold";
/// File systems take names of 255 bytes, and some that encrypt them only 143.
const MOST_BYTES: usize = 128;
const LONG: char = '~';

/// Capitals are escaped too, as some file systems take "A" and "a" for one name.
const ESCAPED: &AsciiSet = &{
    let (mut escaped, mut capital) =
        (NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.'), b'A');
    while capital <= b'Z' {
        (escaped, capital) = (escaped.add(capital), capital + 1);
    }
    escaped
};

/// What a file's name tells of its part's name.
pub(super) enum Told {
    Name(String),
    /// The name is in the file.
    TooLong,
}

pub(super) fn file_name(name: &str) -> String {
    let escaped = utf8_percent_encode(name, ESCAPED).to_string();
    // Hidden files are no parts, so none begins with a dot.
    let stem = match escaped.strip_prefix('.') {
        Some(rest) => format!("%2E{rest}"),
        None => escaped,
    };
    match stem.len() {
        1..=MOST_BYTES => stem + ENDING,
        _ => format!("{LONG}{:032x}{ENDING}", xxh3_128(name.as_bytes())),
    }
}

/// Reads a file's name. `None` if no part would have such a file.
pub(super) fn told_by(file: &str) -> Option<Told> {
    let stem = file.strip_suffix(ENDING)?;
    if stem.starts_with(LONG) {
        return Some(Told::TooLong);
    }
    let name = percent_decode_str(stem).decode_utf8().ok()?;
    (file_name(&name) == file).then(|| Told::Name(name.into_owned()))
}
