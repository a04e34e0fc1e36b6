//! A typed combiner's input. It is bound only when it is read, so what is not read is not encoded.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;

use crate::aggregate::{Binder, Operand};
use crate::coder::{CoderRef, View};
use crate::column::{plain, plain_type};
use crate::error::Result;

/// Makes a column from the Rust values that a pipeline has at hand.
pub(crate) type Projection<T> = Box<dyn Fn(View<'_, T>) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// The columns that a combiner has asked a pipeline to add, from a given place on.
pub(crate) type Projections<T> = (usize, Rc<RefCell<Vec<Projection<T>>>>);

#[derive(Clone)]
enum Origin {
    Operand(Operand),
    Column(usize, Field),
}

/// Values of a coder. It is `pub` only because hidden methods of the public traits name it.
pub struct Coded<T> {
    pub(crate) coder: CoderRef<T>,
    origin: Origin,
    projections: Option<Projections<T>>,
}

impl<T: 'static> Coded<T> {
    /// The operand holds the values in their plain type.
    pub(crate) fn of(operand: Operand, coder: CoderRef<T>) -> Self {
        Self { coder, origin: Origin::Operand(operand), projections: None }
    }

    pub(crate) fn in_column(place: usize, name: &str, coder: CoderRef<T>) -> Self {
        let origin = Origin::Column(place, coder.field().with_name(name));
        Self { coder, origin, projections: None }
    }

    pub(crate) fn with_projections(self, projections: Projections<T>) -> Self {
        Self { projections: Some(projections), ..self }
    }

    pub(super) fn operand(&self, binder: &mut Binder) -> Result<Operand> {
        match &self.origin {
            Origin::Operand(operand) => Ok(operand.clone()),
            Origin::Column(place, field) => binder.column(*place, field),
        }
    }

    /// The operand as the coder reads it.
    pub(super) fn decodable(&self, binder: &mut Binder) -> Result<Operand> {
        Ok(self.operand(binder)?.cast(self.coder.field().data_type().clone()))
    }

    /// What `function` makes of each value.
    pub(super) fn map<U: 'static>(
        &self,
        coder: CoderRef<U>,
        function: impl Fn(&T) -> U + Send + Sync + 'static,
        binder: &mut Binder,
    ) -> Result<Coded<U>> {
        let (from, to) = (self.coder.clone(), coder.clone());
        if let Some((first, projections)) = &self.projections {
            let mut projections = projections.borrow_mut();
            projections.push(Box::new(move |values| View::All(&values.map(&function)).encode(&to)));
            return Ok(Coded::in_column(first + projections.len() - 1, "value", coder));
        }
        let map = move |array: &ArrayRef| {
            let values = from.decode_or_none(array)?;
            let made: Vec<_> = values.iter().map(|value| value.as_ref().map(&function)).collect();
            plain(&to.encode_or_null(&made)?)
        };
        let data_type = plain_type(coder.field().data_type());
        Ok(Coded::of(self.decodable(binder)?.map(data_type, map), coder))
    }
}

impl<T> Clone for Coded<T> {
    fn clone(&self) -> Self {
        let (coder, origin) = (self.coder.clone(), self.origin.clone());
        Self { coder, origin, projections: self.projections.clone() }
    }
}

impl<T: 'static> fmt::Debug for Coded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.coder.fmt(f)
    }
}
