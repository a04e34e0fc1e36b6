//! Where a quantile lies among sorted values.

/// A quantile's `q`, also as the decimal fraction that its user wrote.
#[derive(Clone, Copy)]
pub struct Share {
    pub float: f64,
    part: u64,
    whole: u64,
}

impl Share {
    /// `float` is from 0 to 1.
    pub fn new(float: f64) -> Self {
        let text = float.abs().to_string();
        // One digit is before the point, and 18 after it fit a word.
        let digits: Vec<_> = text.bytes().filter(u8::is_ascii_digit).take(19).collect();
        let part = digits.iter().fold(0, |part, digit| 10 * part + u64::from(digit - b'0'));
        Self { float, part, whole: 10_u64.pow(digits.len() as u32 - 1) }
    }

    /// The `k` for which this is the float nearest to `k / n`, as 5/6 is though it has no decimal.
    fn whole_parts_of(self, n: u64) -> Option<u64> {
        let k = (self.float * n as f64).round();
        (k / n as f64 == self.float).then_some(k as u64)
    }

    /// The rank at or below it among `count` values, and how far it lies towards the next.
    pub fn place(self, count: u64) -> (u64, f64) {
        let place = self.float * (count - 1) as f64;
        let place = self.whole_parts_of(count - 1).map_or(place, |rank| rank as f64);
        ((place as u64).min(count - 1), place.fract())
    }

    /// The rank of the least of `count` values with at least this share of them at or below it.
    pub fn discrete_rank(self, count: u64) -> u64 {
        let at_least = || (u128::from(self.part) * u128::from(count)).div_ceil(self.whole.into());
        self.whole_parts_of(count).unwrap_or_else(|| at_least() as u64).saturating_sub(1)
    }

    /// As `place`, with no rounding: the rank below, and the way to the next as a numerator and a
    /// denominator.
    pub fn exact_place(self, count: u64) -> (u64, [u64; 2]) {
        if let Some(rank) = self.whole_parts_of(count - 1) {
            return (rank, [0, self.whole]);
        }
        let (place, whole) =
            (u128::from(self.part) * u128::from(count - 1), u128::from(self.whole));
        ((place / whole) as u64, [(place % whole) as u64, self.whole])
    }
}

pub fn interpolate(below: f64, above: f64, fraction: f64) -> f64 {
    match above - below {
        _ if fraction == 0.0 || below == above => below,
        span if span.is_finite() => below + span * fraction,
        _ => below * (1.0 - fraction) + above * fraction,
    }
}
