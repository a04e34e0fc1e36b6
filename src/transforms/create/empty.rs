//! The two things that say what an empty collection would hold.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use super::values::{Held, Values};
use crate::coder::{Coder, CoderRegistry, Element, Row};
use crate::transforms::given;

/// No values, with the type's registered or default coder.
pub(super) fn of_type<T: Element>() -> Values<T> {
    Values::new(Held::Own(Vec::new()), Arc::new(CoderRegistry::get_coder))
}

/// What `Create::empty` takes. It is not exported, so that nothing else can implement it.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a coder or a schema")]
pub trait CoderOrSchema<T> {
    fn no_values(self) -> Values<T>;
}

impl<C: Coder> CoderOrSchema<C::Value> for C {
    fn no_values(self) -> Values<C::Value> {
        Values::new(Held::Own(Vec::new()), given(self))
    }
}

impl CoderOrSchema<Row> for Schema {
    fn no_values(self) -> Values<Row> {
        of_type::<Row>().with_schema(self)
    }
}

impl CoderOrSchema<Row> for SchemaRef {
    fn no_values(self) -> Values<Row> {
        of_type::<Row>().with_schema(self)
    }
}
