//! Variance, deviation, covariance and correlation, by Welford's update and Chan's merge.
//!
//! Values are measured from their group's first, so a large common offset costs no precision.

use std::array::from_fn;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, UInt64Type};

use super::numeric;
use super::total::Term;
use crate::column::{ScalarColumn, Selection, record, vectorized};
use crate::combine::aggregate::{Aggregate, Failure, Shift};
use crate::combine::fold::{Builtin, Feed, array_of, each, member};
use crate::combine::spec::{Function, Spec};
use crate::error::Result;

pub fn bind(spec: &Spec, mut feed: Feed) -> Result<Arc<dyn Aggregate>> {
    feed.operands = feed.operands.into_iter().map(numeric).collect::<Result<_>>()?;
    Ok(match feed.operands.len() {
        1 => feed.to(Statistic::<1>(spec.clone())),
        _ => feed.to(Statistic::<2>(spec.clone())),
    })
}

/// The moments of `N` variables.
#[derive(Clone, Copy)]
struct Moments<const N: usize> {
    count: f64,
    origin: [f64; N],
    mean: [f64; N],
    /// The sums of squared distances from the mean.
    squares: [f64; N],
    /// The sum of the products of two variables' distances.
    product: f64,
}

impl<const N: usize> Default for Moments<N> {
    fn default() -> Self {
        Self { count: 0.0, origin: [0.0; N], mean: [0.0; N], squares: [0.0; N], product: 0.0 }
    }
}

impl<const N: usize> Moments<N> {
    /// Each variable is its value plus its rest.
    #[inline(always)]
    fn add(&mut self, values: [f64; N], rests: [f64; N]) {
        if self.count == 0.0 {
            std::hint::cold_path();
            self.origin = values;
        }
        let share = 1.0 / (self.count + 1.0);
        let step = from_fn(|n| values[n] - self.origin[n] - (self.mean[n] - rests[n]));
        self.move_by(step, share, self.count * share);
        self.count += 1.0;
    }

    /// Takes in rows whose mean is `step` away and that are `share` of the new count.
    #[inline(always)]
    fn move_by(&mut self, step: [f64; N], share: f64, weight: f64) {
        self.mean = from_fn(|n| self.mean[n] + step[n] * share);
        self.squares = from_fn(|n| self.squares[n] + step[n] * weight * step[n]);
        if N == 2 {
            self.product += step[0] * weight * step[N - 1];
        }
    }
}

/// What each integer loses by becoming a float, if any is large enough to lose something.
fn rests(array: &ArrayRef) -> Option<Vec<f64>> {
    fn of<T: Copy + Into<i128>>(values: &[T], size: impl Fn(T) -> u64) -> Option<Vec<f64>> {
        let bits = vectorized(
            #[inline(always)]
            || values.iter().fold(0, |bits, &value| bits | size(value)),
        );
        let rest = |value: i128| (value - value as f64 as i128) as f64;
        (bits >> f64::MANTISSA_DIGITS > 0).then(|| values.iter().map(|&v| rest(v.into())).collect())
    }
    match array.data_type() {
        DataType::Int64 => of(array.as_primitive::<Int64Type>().values(), i64::unsigned_abs),
        DataType::UInt64 => of(array.as_primitive::<UInt64Type>().values(), u64::from),
        _ => None,
    }
}

struct Statistic<const N: usize>(Spec);

impl<const N: usize> Statistic<N> {
    fn result(&self, moments: &Moments<N>) -> Option<f64> {
        let Moments { count, squares, product, .. } = *moments;
        let freedom = if self.0.population { count } else { count - 1.0 };
        (freedom > 0.0).then_some(())?;
        match self.0.function {
            // Otherwise the order of rows would decide between infinity and NaN.
            _ if !moments.mean.iter().all(|mean| mean.is_finite()) => Some(f64::NAN),
            Function::Variance => Some(squares[0] / freedom),
            Function::Stddev => Some((squares[0] / freedom).sqrt()),
            Function::Covariance => Some(product / freedom),
            _ => {
                let spread = squares[0].sqrt() * squares[N - 1].sqrt();
                let spread = if spread.is_finite() { spread } else { f64::NAN };
                (spread != 0.0).then(|| (product / spread).clamp(-1.0, 1.0))
            }
        }
    }
}

impl<const N: usize> Builtin for Statistic<N> {
    type Input = [(ScalarColumn, Option<Vec<f64>>); N];
    type State = Moments<N>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok(from_fn(|n| (f64::column(&operands[n]), rests(&operands[n]))))
    }

    fn update(
        &self,
        states: &mut [Moments<N>],
        groups: &[u32],
        input: &Self::Input,
        rows: Selection<'_>,
    ) {
        let values = input.each_ref().map(|(column, _)| column.floats(rows));
        if input.iter().any(|(_, rests)| rests.is_some()) {
            let rests = rows.map(|row| from_fn(|n| input[n].1.as_ref().map_or(0.0, |r| r[row])));
            return each(states, groups, rests.into_iter().enumerate(), |moments, (row, rests)| {
                moments.add(from_fn(|n| values[n][row]), rests)
            });
        }
        let pairs = values[0].iter().zip(values[N - 1].iter());
        each(states, groups, pairs, |moments, (&x, &y)| {
            moments.add(from_fn(|n| [x, y][n]), [0.0; N])
        });
    }

    fn merge(&self, moments: &mut Moments<N>, other: Moments<N>) {
        if moments.count == 0.0 {
            *moments = other;
        } else if other.count != 0.0 {
            let share = other.count / (moments.count + other.count);
            let step = from_fn(|n| {
                (other.origin[n] - moments.origin[n]) + (other.mean[n] - moments.mean[n])
            });
            moments.move_by(step, share, moments.count * share);
            moments.squares = from_fn(|n| moments.squares[n] + other.squares[n]);
            moments.product += other.product;
            moments.count += other.count;
        }
    }

    fn finish(&self, states: Vec<Moments<N>>) -> Result<ArrayRef, Failure> {
        Ok(Arc::new(states.iter().map(|moments| self.result(moments)).collect::<Float64Array>()))
    }

    fn save(&self, states: Vec<Moments<N>>) -> Result<ArrayRef> {
        let tuples = |part: fn(&Moments<N>) -> [f64; N]| -> ArrayRef {
            let item = Arc::new(Field::new_list_field(DataType::Float64, true));
            let values = array_of::<Float64Type>(states.iter().flat_map(part));
            Arc::new(FixedSizeListArray::new(item, N as i32, values, None))
        };
        Ok(record([
            ("count", array_of::<Float64Type>(states.iter().map(|moments| moments.count))),
            ("origin", tuples(|moments| moments.origin)),
            ("mean", tuples(|moments| moments.mean)),
            ("squares", tuples(|moments| moments.squares)),
            ("product", array_of::<Float64Type>(states.iter().map(|moments| moments.product))),
        ]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Moments<N>>> {
        let [origin, mean, squares] = [1, 2, 3].map(|place| {
            let values = saved.as_struct().column(place).as_fixed_size_list().values();
            values.as_primitive::<Float64Type>().values().as_chunks::<N>().0
        });
        let (count, product) = (member::<Float64Type>(saved, 0), member::<Float64Type>(saved, 4));
        let moments = |row: usize| Moments {
            count: count[row],
            origin: origin[row],
            mean: mean[row],
            squares: squares[row],
            product: product[row],
        };
        Ok((0..saved.len()).map(moments).collect())
    }
}
