//! Users' values as text that is safe to print.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef};

use super::cells::formatter;
use super::types::is_text;

/// Keys in messages are cut here, as one may be megabytes long.
const KEY_CHARS: usize = 80;

/// Escapes the characters that a terminal would act on, or that reorder what follows them.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => out.extend(c.escape_unicode()),
            _ if c.is_control() => out.extend(c.escape_debug()),
            _ => out.push(c),
        }
    }
    out
}

/// One row of key columns, for an error or a report: `"UA"`, or `("EWR", 7)`.
pub(crate) fn key_text(columns: &[ArrayRef], row: usize) -> String {
    let cell = |column: &ArrayRef| {
        let text = match formatter(column) {
            Ok(formatter) => formatter.value(row).to_string(),
            Err(error) => error.to_string(),
        };
        let mut shown: String = text.chars().take(KEY_CHARS).collect();
        if shown.len() < text.len() {
            shown.push('…');
        }
        if is_text(column.data_type()) && column.is_valid(row) {
            format!("{shown:?}")
        } else {
            printable(&shown)
        }
    };
    match columns {
        [column] => cell(column),
        _ => format!("({})", columns.iter().map(cell).collect::<Vec<_>>().join(", ")),
    }
}

/// A type without what producers of Arrow disagree on: nullability, metadata and the names of list
/// items. This text is part of a question's fingerprint, so it must never change.
pub fn type_text(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        List(item) => format!("List({})", type_text(item.data_type())),
        LargeList(item) => format!("LargeList({})", type_text(item.data_type())),
        FixedSizeList(item, size) => {
            format!("FixedSizeList({size}, {})", type_text(item.data_type()))
        }
        Map(entry, _) => {
            let parts: Vec<_> =
                super::types::children(entry.data_type()).into_iter().map(type_text).collect();
            format!("Map({})", parts.join(", "))
        }
        Struct(fields) => {
            let member = |field: &FieldRef| {
                format!("{}: {}", quoted(field.name()), type_text(field.data_type()))
            };
            format!("Struct({})", fields.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// The text of a type or a question, with one word for the plain, large and view forms of a type.
pub(crate) fn one_form(text: &str) -> String {
    const FORMS: [(&str, &str); 5] = [
        ("LargeUtf8", "Utf8"),
        ("Utf8View", "Utf8"),
        ("LargeBinary", "Binary"),
        ("BinaryView", "Binary"),
        ("LargeList", "List"),
    ];
    let part = |(place, part): (usize, &str)| match place % 2 {
        0 => FORMS.iter().fold(part.to_owned(), |part, (form, plain)| part.replace(form, plain)),
        _ => part.to_owned(),
    };
    text.split('\'').enumerate().map(part).collect::<Vec<_>>().join("'")
}

/// A name in a fingerprint. `{:?}` would not do, as what it escapes follows the Unicode version.
pub(crate) fn quoted(name: &str) -> String {
    format!("'{}'", name.replace('\'', "''"))
}
