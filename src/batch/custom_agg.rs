//! The ways to make an aggregate of a user's combiner.

use std::sync::Arc;

use arrow::datatypes::Field;

use super::agg::Agg;
use super::custom::{Custom, Identity};
use crate::aggregate::{Aggregate, catalog};
use crate::coder::{CoderRegistry, Element, member_names};
use crate::combine::{CombineFn, Lowering};
use crate::error::Result;
use crate::expr::Expr;

impl Agg {
    /// Runs a [`CombineFn`] over one column, or over several as a tuple or a derived struct. A column
    /// fills the struct's member of its name, and the others fill the rest in order. A row is skipped
    /// if it has a null where the type has no `Option`. A group with no rows left gets the combiner's
    /// result for none, or null if that fails.
    ///
    /// State merges only with that of the same combiner. For state that outlasts the program, give it
    /// a [`state_name`](Self::state_name). Without one a combiner is known by its code, which for a
    /// closure may change with the build, and one with fields or captures only as this aggregate and
    /// its clones. [`with_combiner`](crate::GroupBy::with_combiner) opens such state later.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::combine::fold;
    /// use keyfold::prelude::*;
    ///
    /// let sales = record_batch!(("price", Float64, [2.0, 5.0]), ("units", Int32, [3, 1]))?;
    /// let revenue = fold(0.0, |sum, (price, units): (f64, f64)| sum + price * units, |a, b| a + b);
    /// let revenue = Agg::custom(["price", "units"], revenue).state_name("price times units");
    /// let answer = GroupBy::all().aggregate("revenue", revenue).run(sales.schema(), &[sales])?;
    /// assert_eq!(answer.to_rows()?[0].get("revenue"), Some(&Value::Float(11.0)));
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn custom<In: Element, F: CombineFn<In, Out: Element>>(
        columns: impl IntoIterator<Item: Into<Expr>>,
        combiner: F,
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        // A type with no default coder is refused when the question starts.
        let members =
            CoderRegistry::new().get_coder::<In>().ok().and_then(|all| member_names(&all));
        let columns = in_order_of(&members.unwrap_or_default(), columns);
        Self::lowered(Custom::of(combiner), columns)
    }

    /// Names what a [custom](Self::custom) aggregate's state means, as [`CombineFn::state_name`] does
    /// for a type of your own. Give it another name when the combiner comes to compute something else.
    pub fn state_name(mut self, name: impl Into<String>) -> Self {
        self.custom.iter_mut().zip([name.into()]).for_each(|(custom, name)| {
            custom.identity.name = Some(name);
        });
        self
    }

    /// An aggregate whose state is never saved, so that its type's name is enough to know it by.
    pub(crate) fn unsaved(
        type_name: &str,
        columns: impl IntoIterator<Item: Into<Expr>>,
        lower: impl Fn(&[(usize, &Field)], &mut Lowering<'_>) -> Result<Arc<dyn Aggregate>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let identity = Identity::of_type(type_name.to_owned());
        let columns = columns.into_iter().map(Into::into).collect();
        Self::lowered(Custom { identity, lower: Arc::new(lower) }, columns)
    }

    pub(super) fn lowered(custom: Custom, columns: Vec<Expr>) -> Self {
        Self { custom: Some(custom), ..Self::builtin(catalog::COUNT.spec(), columns) }
    }
}

/// Puts each column where the member of its name is, and the others in the places that are left.
fn in_order_of(members: &[String], columns: Vec<Expr>) -> Vec<Expr> {
    if members.len() != columns.len() {
        return columns;
    }
    let mut others = columns.clone();
    let mut take = |member: &String| {
        others.iter().position(|column| column.name() == Some(member)).map(|at| others.remove(at))
    };
    let named: Vec<_> = members.iter().map(&mut take).collect();
    let mut others = others.into_iter();
    named.into_iter().filter_map(|column| column.or_else(|| others.next())).collect()
}
