//! Rows add up their distances from an origin, which takes no division. The origin is a group's
//! first value and then follows its mean, so neither an offset nor an outlier costs precision.
//! Groups merge by Chan's formula.

use std::array::from_fn;

/// The origin may move to the mean once in this many rows. Its distance from the mean, squared, is
/// then at most about as many variances, which bounds the bits that subtracting it cancels.
const CENTRING_ROWS: u64 = 128;

/// The distances of `N` variables from an origin.
#[derive(Clone, Copy)]
pub struct Sums<const N: usize> {
    pub origin: [f64; N],
    distances: [f64; N],
    squares: [f64; N],
    /// The sum of the products of two variables' distances.
    product: f64,
    pub count: u64,
}

impl<const N: usize> Default for Sums<N> {
    fn default() -> Self {
        Self { origin: [0.0; N], distances: [0.0; N], squares: [0.0; N], product: 0.0, count: 0 }
    }
}

impl<const N: usize> Sums<N> {
    /// Adds one row. Each variable is its value plus the rest that a float could not hold.
    #[inline(always)]
    pub fn add(&mut self, values: [f64; N], rests: [f64; N]) {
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

    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count != 0 {
            *self = self.moments().and(other.moments()).sums();
        }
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

    pub fn moments(&self) -> Moments<N> {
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
pub struct Moments<const N: usize> {
    pub count: f64,
    pub origin: [f64; N],
    /// Each variable's mean, as a distance from its origin.
    pub mean: [f64; N],
    /// The sums of squared distances from the mean, and of their products.
    pub squares: [f64; N],
    pub product: f64,
}

impl<const N: usize> Moments<N> {
    /// The same moments as sums of distances from the float that is nearest to the mean.
    pub fn sums(&self) -> Sums<N> {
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
