//! Elements on their way through fused steps, in whatever forms they have so far.
//!
//! Rust values go on as they are only if they were decoded, or their coder is faithful. So a step
//! always sees what it would if every step encoded its output.

use std::mem::needs_drop;

use arrow::array::{Array, ArrayRef, AsArray};

use crate::coder::{CoderRef, Element, View};
use crate::column::gather;
use crate::error::Result;

/// Copies values without their coder.
pub(crate) struct Copier<T> {
    one: fn(&T) -> T,
    all: fn(View<'_, T>) -> Vec<T>,
}

impl<T> Clone for Copier<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Copier<T> {}

impl<T: Element> Copier<T> {
    /// `None` unless the type is plain.
    pub fn new() -> Option<Self> {
        T::__plain(0).map(|_| Self { one: T::__copy, all: |values| values.map(T::__copy) })
    }
}

enum Held<'a, T> {
    Not,
    Owned(Vec<T>),
    /// A vector, and how many of its first slots are elements. The next step may take them, or
    /// leave them to be written over.
    InSlots(&'a mut Vec<T>, usize),
    Lent(&'a [T], Option<Copier<T>>),
    Chosen(Vec<&'a T>, Option<Copier<T>>),
}

/// A block's elements: encoded as an array, held as Rust values, or both.
pub(crate) struct Elements<'a, T> {
    pub encoded: Option<ArrayRef>,
    held: Held<'a, T>,
}

/// Values for a function that takes them.
pub(crate) enum Taken<'a, T> {
    Moved(Vec<T>),
    /// Copied one by one, so that an allocation can reuse the last one that was freed.
    Copied(View<'a, T>, fn(&T) -> T),
}

impl<T> Taken<'_, T> {
    #[inline]
    pub fn map<U>(self, mut function: impl FnMut(T) -> U) -> Vec<U> {
        match self {
            Self::Moved(values) => values.into_iter().map(function).collect(),
            Self::Copied(values, copy) => values.map(|value| function(copy(value))),
        }
    }
}

impl<'a, T: 'static> Elements<'a, T> {
    pub fn encoded(values: ArrayRef) -> Self {
        Self { encoded: Some(values), held: Held::Not }
    }

    pub fn owned(values: Vec<T>) -> Self {
        Self { encoded: None, held: Held::Owned(values) }
    }

    pub fn in_slots(slots: &'a mut Vec<T>, filled: usize) -> Self {
        Self { encoded: None, held: Held::InSlots(slots, filled) }
    }

    pub fn lent(values: &'a [T], copier: Option<Copier<T>>) -> Self {
        Self { encoded: None, held: Held::Lent(values, copier) }
    }

    pub fn len(&self) -> usize {
        self.encoded.as_ref().map_or_else(|| self.held().len(), |values| values.len())
    }

    /// The Rust values, of which there are none if the elements are only encoded.
    pub fn held(&self) -> View<'_, T> {
        match &self.held {
            Held::Not => View::All(&[]),
            Held::Owned(values) => View::All(values),
            Held::InSlots(slots, filled) => View::All(&slots[..*filled]),
            Held::Lent(values, _) => View::All(values),
            Held::Chosen(values, _) => View::Chosen(values),
        }
    }

    pub fn view(&mut self, coder: &CoderRef<T>) -> Result<View<'_, T>> {
        if let (Some(encoded), Held::Not) = (&self.encoded, &self.held) {
            self.held = Held::Owned(coder.decode_all(encoded)?);
        }
        Ok(self.held())
    }

    /// Encodes the elements in as few arrays as their size allows.
    pub fn encode(&self, coder: &CoderRef<T>) -> Result<Vec<ArrayRef>> {
        self.encoded.clone().map_or_else(|| self.held().encode(coder), |values| Ok(vec![values]))
    }

    /// Gives the elements to a function that takes them. They must not be used again.
    pub fn take(&mut self, coder: &CoderRef<T>) -> Result<Taken<'_, T>> {
        Ok(match self.held {
            Held::Owned(ref mut values) => Taken::Moved(std::mem::take(values)),
            Held::InSlots(ref mut slots, filled) => {
                slots.truncate(filled);
                Taken::Moved(std::mem::take(slots))
            }
            Held::Lent(_, Some(copier)) | Held::Chosen(_, Some(copier)) => {
                match needs_drop::<T>() {
                    true => Taken::Copied(self.held(), copier.one),
                    false => Taken::Moved((copier.all)(self.held())),
                }
            }
            _ => {
                let mut values = Vec::with_capacity(self.len());
                for part in self.encode(coder)? {
                    coder.decode_checked(&part, &mut values)?;
                }
                Taken::Moved(values)
            }
        })
    }

    /// Keeps only the elements at `rows`, which must ascend.
    pub fn keep(self, rows: &[u32]) -> Result<Self> {
        if rows.len() == self.len() {
            return Ok(self);
        }
        let places = rows.iter().map(|&row| row as usize);
        let held = match self.held {
            Held::Not => Held::Not,
            Held::Owned(mut values) => {
                places.enumerate().for_each(|(to, from)| values.swap(to, from));
                values.truncate(rows.len());
                Held::Owned(values)
            }
            Held::InSlots(slots, _) => {
                places.enumerate().for_each(|(to, from)| slots.swap(to, from));
                Held::InSlots(slots, rows.len())
            }
            Held::Lent(all, copier) => Held::Chosen(places.map(|row| &all[row]).collect(), copier),
            Held::Chosen(all, copier) => Held::Chosen(places.map(|row| all[row]).collect(), copier),
        };
        let kept = |values| gather(&[values], rows.to_vec()).map(|mut kept| kept.remove(0));
        Ok(Self { encoded: self.encoded.map(kept).transpose()?, held })
    }

    /// One member of each element, which is column `place` of their struct.
    pub fn member<M>(self, place: usize, own: fn(T) -> M, lend: fn(&T) -> &M) -> Elements<'a, M> {
        let held = match self.held {
            _ if self.encoded.is_some() => Held::Not,
            Held::Not => Held::Not,
            Held::Owned(values) => Held::Owned(values.into_iter().map(own).collect()),
            Held::InSlots(slots, filled) => Held::Owned(slots.drain(..filled).map(own).collect()),
            Held::Lent(values, _) => Held::Chosen(values.iter().map(lend).collect(), None),
            Held::Chosen(values, _) => Held::Chosen(values.into_iter().map(lend).collect(), None),
        };
        Elements { encoded: self.encoded.map(|all| all.as_struct().column(place).clone()), held }
    }
}
