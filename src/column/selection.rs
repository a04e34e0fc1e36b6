//! The rows of a column that a block covers.

use std::borrow::Cow;

use super::simd::vectorized;

#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    Run { start: usize, rows: usize },
    Listed(&'a [u32]),
}

impl Selection<'_> {
    pub fn all(rows: usize) -> Self {
        Self::Run { start: 0, rows }
    }

    /// The result of `read` for each selected row number.
    #[inline]
    pub fn map<T>(self, mut read: impl FnMut(usize) -> T) -> Vec<T> {
        match self {
            Self::Run { start, rows } => (start..start + rows).map(read).collect(),
            Self::Listed(rows) => rows.iter().map(|&row| read(row as usize)).collect(),
        }
    }

    /// The selected values, without a copy if they are adjacent.
    pub fn pick<T: Copy>(self, values: &[T]) -> Cow<'_, [T]> {
        match self {
            Self::Run { start, rows } => Cow::Borrowed(&values[start..start + rows]),
            Self::Listed(_) => Cow::Owned(self.map(|row| values[row])),
        }
    }

    /// The selected values, each converted.
    #[inline]
    pub fn convert<N: Copy, T: Clone + Default>(self, values: &[N], to: impl Fn(N) -> T) -> Vec<T> {
        let Self::Run { start, rows } = self else { return self.map(|row| to(values[row])) };
        let mut out = vec![T::default(); rows];
        vectorized(
            #[inline(always)]
            || {
                for (out, &value) in out.iter_mut().zip(&values[start..]) {
                    *out = to(value);
                }
            },
        );
        out
    }
}
