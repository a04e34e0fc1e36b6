//! Extension types, and what their meanings allow.

use std::fmt;

use arrow::datatypes::Field;

const NAME: &str = "ARROW:extension:name";
const METADATA: &str = "ARROW:extension:metadata";

/// What is done with values. A type that allows one of these allows those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Use {
    Carry,
    Equate,
    Order,
    Compute,
}

#[derive(Clone, Debug)]
pub(crate) struct Extension {
    name: String,
    /// Polars tells an absent one from an empty one, so it goes out as it came.
    metadata: Option<String>,
}

impl Extension {
    pub(super) fn of(field: &Field) -> Option<Self> {
        let metadata = field.extension_type_metadata().map(str::to_owned);
        Some(Self { name: field.extension_type_name()?.to_owned(), metadata })
    }

    pub(super) fn mark(&self, mut field: Field) -> Field {
        field.metadata_mut().insert(NAME.to_owned(), self.name.clone());
        if let Some(metadata) = &self.metadata {
            field.metadata_mut().insert(METADATA.to_owned(), metadata.clone());
        }
        field
    }

    fn metadata(&self) -> &str {
        self.metadata.as_deref().unwrap_or_default()
    }

    /// The most that may be done with the type's values. As Arrow's format says, an unknown
    /// extension is taken for its storage.
    pub(super) fn greatest_use(&self) -> Use {
        match self.name.as_str() {
            // Equal variants may have different bytes.
            "arrow.parquet.variant" | "parquet.variant" => Use::Carry,
            "arrow.opaque" | "arrow.fixed_shape_tensor" | "arrow.variable_shape_tensor" => {
                Use::Equate
            }
            "duckdb.hugeint" | "duckdb.uhugeint" | "duckdb.time_tz" | "duckdb.bit" => Use::Equate,
            "pandas.period" => Use::Order,
            _ => Use::Compute,
        }
    }

    /// Whether the type's bytes are booleans, of which any but 0 is true.
    pub(super) fn is_bool8(&self) -> bool {
        self.name == "arrow.bool8"
    }
}

impl PartialEq for Extension {
    /// The canonical types have JSON for metadata, which their writers lay out differently.
    fn eq(&self, other: &Self) -> bool {
        let tight = |json: &str| json.split_whitespace().collect::<String>().replace("{}", "");
        let is_canonical = self.name.starts_with("arrow.");
        self.name == other.name
            && (self.metadata() == other.metadata()
                || is_canonical && tight(self.metadata()) == tight(other.metadata()))
    }
}

impl fmt::Display for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::text::printable(
            format!("{} {}", self.name, self.metadata()).trim_end(),
        ))
    }
}
