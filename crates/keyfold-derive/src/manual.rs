//! Pages of keyfold's manual as rustdoc, so that docs.rs shows them.

use std::path::Path;
use std::{env, fs};

use syn::{Error, LitStr};

/// The text of `docs/<name>.md`, whose links to other pages point to their modules in `keyfold::manual`.
pub fn page(name: &LitStr) -> syn::Result<String> {
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    let path = Path::new(&package).join("docs").join(name.value()).with_extension("md");
    let text = fs::read_to_string(path).map_err(|error| Error::new(name.span(), error))?;
    let is_in_name = |letter: char| letter.is_ascii_lowercase() || letter == '-';
    let pieces = text.split("](").map(|piece| match piece.split_once(".md") {
        Some((page, rest)) if page.chars().all(is_in_name) => {
            format!("crate::manual::{}{rest}", page.replace('-', "_"))
        }
        _ => piece.to_owned(),
    });
    Ok(pieces.collect::<Vec<_>>().join("]("))
}
