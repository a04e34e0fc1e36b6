//! What a column's values mean: their storage, their extension type and their declared order.
//!
//! Keys, aggregates, sorting, the check of each batch and saved state all go by this.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, UInt32Array, downcast_run_array,
    new_empty_array,
};
use arrow::datatypes::{DataType, Field, Int8Type};

use super::categories::{Categories, Joined, UNKNOWN};
use super::convert::{converted, holds_same_kind, place_of};
use super::extension::{Extension, Use};
use super::nested::map_children;
use super::plain::plain;
use super::text::key_text;
use super::types::{child_fields, contains, is_interval, plain_field};
use crate::error::{Error, Result};

/// A column's storage type, extension type and declared order. It is `pub` only because a hidden
/// method of a public trait leads to it.
#[derive(Clone)]
pub struct LogicalType {
    /// A [plain](super::plain_type) type.
    pub storage: DataType,
    extension: Option<Extension>,
    /// The ordered categories. Only batches tell what they are, so at first there are none.
    pub(super) categories: Option<Arc<Categories>>,
    /// The logical type of each of the storage's fields.
    pub(super) members: Vec<Self>,
    /// Whether members go by their names. Producers name items, keys and values as they like.
    has_names: bool,
    pub inner_nulls: InnerNulls,
}

/// Where the nulls inside nested values sort.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InnerNulls {
    Greatest,
    /// Nulls are least, as Rust's `None` is, for the values of the typed API.
    Least,
    /// Nulls are last in either direction, for the ranks of the typed API.
    Last,
}

/// Which part of a question depends on a column's order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reliance {
    None,
    /// Only the sorting or picking of the answer's rows.
    Answer,
    /// The state itself, as for `min`.
    State,
}

/// Where a column's ordered dictionaries come from, and whether a question goes by their order.
#[derive(Clone, Copy)]
pub(crate) struct Lesson {
    pub reliance: Reliance,
    /// State shows its categories and no values.
    pub is_state: bool,
}

impl Lesson {
    pub fn is_compared(self) -> bool {
        self.reliance != Reliance::None
    }
}

/// The field under any run-end encoding.
fn values_field(field: &Field) -> &Field {
    match field.data_type() {
        DataType::RunEndEncoded(_, values) => values_field(values),
        _ => field,
    }
}

/// The fields under any encodings.
fn member_fields(data_type: &DataType) -> &[Arc<Field>] {
    match data_type {
        DataType::Dictionary(_, values) => member_fields(values),
        DataType::RunEndEncoded(_, values) => member_fields(values.data_type()),
        other => child_fields(other),
    }
}

impl LogicalType {
    /// The field's type must be [supported](super::check_supported).
    pub fn of(field: &Field) -> Result<Self> {
        let plain = plain_field(field);
        let is_ordered = values_field(field).dict_is_ordered() == Some(true);
        let none = || Categories::new(&new_empty_array(plain.data_type())).map(Arc::new);
        let members = member_fields(field.data_type()).iter().map(|member| Self::of(member));
        Ok(Self {
            extension: Extension::of(&plain),
            categories: is_ordered.then(none).transpose()?,
            ..Self::nested(plain.data_type().clone(), members.collect::<Result<_>>()?)
        })
    }

    /// Values that mean no more than their plain type says.
    pub fn stored_as(storage: DataType) -> Self {
        let members = child_fields(&storage).iter().map(|f| Self::stored_as(f.data_type().clone()));
        Self::nested(storage.clone(), members.collect())
    }

    /// A list or a struct of these members.
    pub fn nested(storage: DataType, mut members: Vec<Self>) -> Self {
        if let (DataType::Map(..), [entries]) = (&storage, &mut members[..]) {
            entries.has_names = false;
        }
        let has_names = matches!(storage, DataType::Struct(_));
        let inner_nulls = InnerNulls::Greatest;
        Self { storage, extension: None, categories: None, members, has_names, inner_nulls }
    }

    /// A nullable field for such values.
    pub fn field(&self, name: &str) -> Field {
        self.marked(Field::new(name, self.storage.clone(), true))
    }

    /// Names the extension type in a field.
    pub fn marked(&self, field: Field) -> Field {
        self.extension.iter().fold(field, |field, extension| extension.mark(field))
    }

    fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.members.iter().any(|member| member.any(test))
    }

    pub fn has_categories(&self) -> bool {
        self.any(&|part| part.categories.is_some())
    }

    /// How often the ranks of this type's categories have been dealt anew.
    pub fn rankings(&self) -> usize {
        let own = self.categories.as_ref().map_or(0, |categories| categories.rankings);
        own + self.members.iter().map(Self::rankings).sum::<usize>()
    }

    /// Numbers for plain values, which rise with their places among its categories.
    pub(crate) fn ranks(&self, column: &str, values: &ArrayRef) -> Result<UInt32Array> {
        let values = converted(values, &self.storage)?;
        let categories = self.categories.as_ref().expect("it is asked of ordered categories");
        let ranks = categories.ranks_of(&values)?;
        let Some(row) = ranks.iter().position(|rank| rank == Some(UNKNOWN)) else {
            return Ok(ranks);
        };
        Err(Error::argument(format!(
            "{} has no place among the ordered categories of column {column:?}; compare with one of them",
            key_text(&[values], row)
        )))
    }

    pub fn sorts_as_stored(&self) -> bool {
        !self.has_categories() && !contains(&self.storage, &is_interval)
    }

    pub fn is_bool8(&self) -> bool {
        self.storage == DataType::Int8 && self.extension.as_ref().is_some_and(Extension::is_bool8)
    }

    pub fn has_bool8(&self) -> bool {
        self.any(&Self::is_bool8)
    }

    /// A plain array with one byte for each truth.
    pub fn with_one_true(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if !self.has_bool8() {
            return Ok(array.clone());
        }
        if self.is_bool8() {
            let bytes = array.as_primitive::<Int8Type>();
            return Ok(Arc::new(bytes.unary::<_, Int8Type>(|byte| i8::from(byte != 0))));
        }
        map_children(array, &|place, child| self.members[place].with_one_true(child))
    }

    /// Refuses, by column name, a use that an extension type's meaning rules out.
    pub(crate) fn check(&self, column: &str, wanted: Use) -> Result<()> {
        let Some(extension) = self.forbidding(wanted) else { return Ok(()) };
        let what = match wanted {
            Use::Carry | Use::Equate => "cannot be told apart by their bytes",
            Use::Order => "have no order that keyfold knows",
            Use::Compute => "are not numbers",
        };
        let reason = format!("it holds {extension}, whose values {what}; cast it");
        Err(Error::unsupported(column, &self.storage, reason))
    }

    fn forbidding(&self, wanted: Use) -> Option<&Extension> {
        if wanted == Use::Order && self.categories.is_some() {
            return None;
        }
        let own = self.extension.as_ref().filter(|extension| extension.greatest_use() < wanted);
        own.or_else(|| self.members.iter().find_map(|member| member.forbidding(wanted)))
    }

    /// Whether a column of type `found` can be [converted] to this one, if its values fit.
    pub fn admits(&self, found: &Self) -> bool {
        if found.storage == DataType::Null {
            return true;
        }
        let admits = |(place, member): (usize, &Self)| {
            self.place_in(place, &found.storage).is_some_and(|at| member.admits(&found.members[at]))
        };
        self.extension == found.extension
            && holds_same_kind(&found.storage, &self.storage)
            && self.members.iter().enumerate().all(admits)
    }

    /// Where this type's member at `place` is in another type of the same kind.
    fn place_in(&self, place: usize, other: &DataType) -> Option<usize> {
        if self.has_names {
            place_of(child_fields(&self.storage), place, member_fields(other))
        } else {
            Some(place)
        }
    }

    /// Takes note of the ordered dictionaries in an array that it [admits](Self::admits), and says
    /// whether they changed its order.
    pub(crate) fn learn(
        &mut self,
        column: &str,
        found: &Field,
        array: &ArrayRef,
        lesson: Lesson,
    ) -> Result<bool> {
        let any = array.as_ref();
        downcast_run_array! {
            any => return self.learn(column, &child_fields(found.data_type())[0], any.values(), lesson),
            DataType::Null => return Ok(false),
            _ => {}
        }
        let entries = array.as_any_dictionary_opt().map(|dictionary| dictionary.values());
        let in_storage = |values: &ArrayRef| converted(&plain(values)?, &self.storage);
        let listed = entries.filter(|_| found.dict_is_ordered() == Some(true));
        let listed = listed.map(|entries| Categories::new(&in_storage(entries)?)).transpose()?;
        let problem = match (&self.categories, listed) {
            (Some(known), Some(listed)) => match known.join(&listed)? {
                Joined::Nothing => return Ok(false),
                Joined::More(all) => {
                    self.categories = Some(Arc::new(all));
                    return Ok(true);
                }
                Joined::Conflict => {
                    "has ordered categories that contradict earlier ones, or leave their order \
                     open; give all of its input the same list of categories"
                }
            },
            (Some(known), None) if !lesson.is_state && known.has_all(&in_storage(array)?)? => {
                return Ok(false);
            }
            // Such state was made with no regard to any order, so it fits ours.
            (Some(_), None) if lesson.is_state && lesson.reliance == Reliance::Answer => {
                return Ok(false);
            }
            (Some(_), None) => {
                "is ordered in the schema, but has values with no place in that order"
            }
            (None, Some(listed)) if lesson.is_compared() && !listed.is_natural()? => {
                "has ordered categories, but in the schema it has none; declare it as ordered"
            }
            (None, Some(_)) => return Ok(false),
            (None, None) => return self.learn_members(column, entries.unwrap_or(array), lesson),
        };
        if lesson.is_compared() {
            return Err(Error::mismatch(format!("column {column:?} {problem}")));
        }
        // This question needs no order, and its state will say that it has none.
        self.categories = None;
        Ok(true)
    }

    fn learn_members(&mut self, column: &str, array: &ArrayRef, lesson: Lesson) -> Result<bool> {
        if self.members.is_empty() {
            return Ok(false);
        }
        if array.as_any_dictionary_opt().is_some()
            || matches!(array.data_type(), DataType::RunEndEncoded(..))
        {
            return self.learn(
                column,
                &Field::new("", array.data_type().clone(), true),
                array,
                lesson,
            );
        }
        let (fields, children) = (child_fields(array.data_type()), array.to_data().into_parts().5);
        let mut has_changed = false;
        for place in 0..self.members.len() {
            let Some(at) = self.place_in(place, array.data_type()) else { continue };
            let child = arrow::array::make_array(children[at].clone());
            has_changed |= self.members[place].learn(column, &fields[at], &child, lesson)?;
        }
        Ok(has_changed)
    }

    /// A column of no rows from which [`of`](Self::of) and [`learn`](Self::learn) get this back.
    pub fn specimen(&self, name: &str) -> Result<(Field, ArrayRef)> {
        let array = self.with_dictionaries(&new_empty_array(&self.storage))?;
        let field = self.field(name).with_data_type(array.data_type().clone());
        Ok((field.with_dict_is_ordered(true), array))
    }

    fn with_dictionaries(&self, empty: &ArrayRef) -> Result<ArrayRef> {
        let Some(categories) = &self.categories else {
            return map_children(empty, &|place, child| {
                self.members[place].with_dictionaries(child)
            });
        };
        Ok(Arc::new(DictionaryArray::try_new(Int32Array::new_null(0), categories.values.clone())?))
    }
}

impl fmt::Display for LogicalType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.extension {
            Some(extension) => write!(f, "{extension} over {}", self.storage),
            None => self.storage.fmt(f),
        }
    }
}

impl fmt::Debug for LogicalType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
