//! Variance, deviation, covariance and correlation.
//!
//! Rows add up their distances from an origin, which takes no division. The origin is a group's
//! first value and then follows its mean, so neither an offset nor an outlier costs precision.
//! Groups merge by Chan's formula.

use std::array::from_fn;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, UInt64Type};

use super::terms::Term;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Operand;
use crate::aggregate::reducer::{Arguments, Reducer};
use crate::aggregate::saved::{array_of, member};
use crate::aggregate::scatter::each;
use crate::column::{ScalarColumn, record, vectorized};
use crate::error::Result;

#[derive(Clone, Copy)]
pub enum Measure {
    Variance,
    Stddev,
    Covariance,
    Corr,
}

pub fn bind(
    measure: Measure,
    population: bool,
    mut arguments: Arguments,
) -> Result<Arc<dyn Aggregate>> {
    arguments.operands =
        arguments.operands.into_iter().map(Operand::numeric).collect::<Result<_>>()?;
    Ok(match arguments.operands.len() {
        1 => arguments.reduced_by(Statistic::<1> { measure, population }),
        _ => arguments.reduced_by(Statistic::<2> { measure, population }),
    })
}

/// The origin may move to the mean once in this many rows. Its distance from the mean, squared, is
/// then at most about as many variances, which bounds the bits that subtracting it cancels.
const CENTRING_ROWS: u64 = 128;

/// The distances of `N` variables from an origin.
#[derive(Clone, Copy)]
struct Sums<const N: usize> {
    origin: [f64; N],
    distances: [f64; N],
    squares: [f64; N],
    /// Of two variables' distances.
    product: f64,
    count: u64,
}

impl<const N: usize> Default for Sums<N> {
    fn default() -> Self {
        Self { origin: [0.0; N], distances: [0.0; N], squares: [0.0; N], product: 0.0, count: 0 }
    }
}

impl<const N: usize> Sums<N> {
    /// Each variable is its value plus its rest.
    #[inline(always)]
    fn add(&mut self, values: [f64; N], rests: [f64; N]) {
        if self.count.is_multiple_of(CENTRING_ROWS) {
            self.centre(values);
        }
        let step: [f64; N] = from_fn(|n| values[n] - self.origin[n] + rests[n]);
        self.distances = from_fn(|n| self.distances[n] + step[n]);
        self.squares = from_fn(|n| self.squares[n] + step[n] * step[n]);
        if N == 2 {
            self.product += step[0] * step[N - 1];
        }
        self.count += 1;
    }

    #[cold]
    fn centre(&mut self, next: [f64; N]) {
        if self.count == 0 {
            self.origin = next;
            return;
        }
        // A move rounds, so it is made only where it saves a bit.
        let moved = self.moments().sums();
        if (0..N).any(|n| 2.0 * moved.squares[n] < self.squares[n]) {
            *self = moved;
        }
    }

    fn moments(&self) -> Moments<N> {
        let mean = self.distances.map(|sum| sum / self.count.max(1) as f64);
        let centred = |sum: f64, a: usize, b: usize| match sum.is_infinite() {
            true => sum,
            false => sum - self.distances[a] * mean[b],
        };
        Moments {
            count: self.count as f64,
            origin: self.origin,
            mean,
            squares: from_fn(|n| centred(self.squares[n], n, n)),
            product: if N == 2 { centred(self.product, 0, N - 1) } else { 0.0 },
        }
    }
}

/// The form in which groups are merged, saved and read.
struct Moments<const N: usize> {
    count: f64,
    origin: [f64; N],
    /// From the origin.
    mean: [f64; N],
    /// The sums of squared distances from the mean, and of their products.
    squares: [f64; N],
    product: f64,
}

impl<const N: usize> Moments<N> {
    /// About the float that is nearest to the mean.
    fn sums(&self) -> Sums<N> {
        let origin: [f64; N] = from_fn(|n| self.origin[n] + self.mean[n]);
        let mean: [f64; N] = from_fn(|n| self.mean[n] - (origin[n] - self.origin[n]));
        let distances = mean.map(|mean| mean * self.count);
        Sums {
            origin,
            distances,
            squares: from_fn(|n| self.squares[n] + distances[n] * mean[n]),
            product: self.product + distances[0] * mean[N - 1],
            count: (self.count as u64).min(u64::MAX / 2),
        }
    }

    fn and(self, other: Self) -> Self {
        let count = self.count + other.count;
        let share = other.count / count;
        let weight = self.count * (other.count / count);
        let step: [f64; N] =
            from_fn(|n| (other.origin[n] - self.origin[n]) + (other.mean[n] - self.mean[n]));
        Self {
            count,
            origin: self.origin,
            mean: from_fn(|n| self.mean[n] + step[n] * share),
            squares: from_fn(|n| self.squares[n] + other.squares[n] + step[n] * weight * step[n]),
            product: self.product + other.product + step[0] * weight * step[N - 1],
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

struct Statistic<const N: usize> {
    measure: Measure,
    population: bool,
}

impl<const N: usize> Statistic<N> {
    fn result(&self, moments: &Moments<N>) -> Option<f64> {
        let Moments { count, squares, product, .. } = *moments;
        let freedom = if self.population { count } else { count - 1.0 };
        (freedom > 0.0).then_some(())?;
        match self.measure {
            // Otherwise the order of rows would decide between infinity and NaN.
            _ if !moments.mean.iter().all(|mean| mean.is_finite()) => Some(f64::NAN),
            Measure::Variance => Some(squares[0] / freedom),
            Measure::Stddev => Some((squares[0] / freedom).sqrt()),
            Measure::Covariance => Some(product / freedom),
            Measure::Corr => {
                let spread = squares[0].sqrt() * squares[N - 1].sqrt();
                let spread = if spread.is_finite() { spread } else { f64::NAN };
                (spread != 0.0).then(|| (product / spread).clamp(-1.0, 1.0))
            }
        }
    }
}

impl<const N: usize> Reducer for Statistic<N> {
    type Input = [(ScalarColumn, Option<Vec<f64>>); N];
    type State = Sums<N>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok(from_fn(|n| (f64::column(&operands[n]), rests(&operands[n]))))
    }

    fn update(&self, states: &mut [Sums<N>], block: &Block<'_>, input: &Self::Input) {
        let values = input.each_ref().map(|(column, _)| column.floats(block.rows));
        if input.iter().any(|(_, rests)| rests.is_some()) {
            let rests =
                block.rows.map(|row| from_fn(|n| input[n].1.as_ref().map_or(0.0, |r| r[row])));
            return each(states, block.ids, rests.into_iter().enumerate(), |sums, (row, rests)| {
                sums.add(from_fn(|n| values[n][row]), rests)
            });
        }
        let pairs = values[0].iter().zip(values[N - 1].iter());
        // Only a negative zero leaves every float as it is, so only adding that costs nothing.
        each(states, block.ids, pairs, |sums, (&x, &y)| {
            sums.add(from_fn(|n| [x, y][n]), [-0.0; N])
        });
    }

    fn merge(&self, sums: &mut Sums<N>, other: Sums<N>) {
        if sums.count == 0 {
            *sums = other;
        } else if other.count != 0 {
            *sums = sums.moments().and(other.moments()).sums();
        }
    }

    fn finish(&self, states: Vec<Sums<N>>) -> Result<ArrayRef, Failure> {
        Ok(Arc::new(
            states.iter().map(|sums| self.result(&sums.moments())).collect::<Float64Array>(),
        ))
    }

    fn save(&self, states: Vec<Sums<N>>) -> Result<ArrayRef> {
        let states: Vec<_> = states.into_iter().map(|sums| sums.moments()).collect();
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

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Sums<N>>> {
        let [origin, mean, squares] = [1, 2, 3].map(|place| {
            let values = saved.as_struct().column(place).as_fixed_size_list().values();
            values.as_primitive::<Float64Type>().values().as_chunks::<N>().0
        });
        let count = member::<Float64Type>(saved, 0);
        let product = member::<Float64Type>(saved, 4);
        let moments = |row: usize| Moments {
            count: count[row],
            origin: origin[row],
            mean: mean[row],
            squares: squares[row],
            product: product[row],
        };
        Ok((0..saved.len()).map(|row| moments(row).sums()).collect())
    }

    fn heap_size(_: &Sums<N>) -> usize {
        0
    }
}
