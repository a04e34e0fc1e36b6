//! Sums and comparisons of 32 bytes at a time, in AVX2 and in a portable twin with the same results.
//!
//! The compiler does not vectorize these by itself, which doubles the time of numbering a string.

#![expect(unsafe_code, reason = "instructions that are chosen at run time")]

pub const LANE: usize = 32;
pub type Lane = [u8; LANE];

/// A total, in parts that are yet to be added.
pub type Sums = [u64; 4];

/// 2^32 over the golden ratio.
const SPREAD: u32 = 0x9e37_79b9;

/// Folds a total's halves, and those of their product with a constant.
#[inline(always)]
pub fn mix(total: u64) -> u32 {
    let product = u64::from((total ^ total >> 32) as u32) * u64::from(SPREAD);
    (product ^ product >> 32) as u32
}

pub trait Lanes: Copy {
    /// Adds up each word of `(bytes ^ seeds) & kept` and the product of its halves.
    fn sums<const N: usize>(self, bytes: &[Lane; N], seeds: &[Lane; N], kept: &[Lane; N]) -> Sums;

    /// The total of each, [mixed](mix).
    fn hashes(self, four: [Sums; 4]) -> [u32; 4];

    /// Whether `a` and `b` are equal under `kept`.
    fn agree<const N: usize>(self, a: &[Lane; N], b: &[Lane; N], kept: &[Lane; N]) -> bool;
}

/// Work that is compiled once for each kind of [`Lanes`]. Mark `run` with `#[inline(always)]`.
pub trait LaneWork {
    type Output;

    fn run(self, lanes: impl Lanes) -> Self::Output;
}

/// Runs `work` with the best lanes that this machine has.
#[inline(always)]
pub fn with_lanes<W: LaneWork>(work: W) -> W::Output {
    #[cfg(target_arch = "x86_64")]
    if super::simd::has_avx2() {
        return super::simd::vectorized(
            #[inline(always)]
            move || work.run(avx2::Avx2(())),
        );
    }
    work.run(Portable)
}

/// Bytes out of which stretches of `N` times `WIDTH` are read, with a clamp in place of a check.
#[derive(Clone, Copy)]
pub struct Stretches<'a, const N: usize, const WIDTH: usize = LANE> {
    bytes: &'a [u8],
    last: usize,
}

impl<'a, const N: usize, const WIDTH: usize> Stretches<'a, N, WIDTH> {
    /// `None` if the bytes are shorter than one stretch.
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { bytes, last: bytes.len().checked_sub(N * WIDTH)? })
    }

    /// The last place at which a stretch starts.
    #[inline(always)]
    pub fn last(self) -> usize {
        self.last
    }

    /// The stretch from `start` on, or else the last. Slicing would leave three branches a row.
    #[inline(always)]
    pub fn at(self, start: usize) -> &'a [[u8; WIDTH]; N] {
        // SAFETY: it ends within the bytes, and needs no alignment.
        unsafe { &*self.bytes.as_ptr().add(start.min(self.last)).cast() }
    }
}

#[derive(Clone, Copy)]
pub struct Portable;

#[inline(always)]
fn words(lanes: &[Lane]) -> impl Iterator<Item = u64> {
    lanes.as_flattened().as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}

impl Lanes for Portable {
    #[inline(always)]
    fn sums<const N: usize>(self, bytes: &[Lane; N], seeds: &[Lane; N], kept: &[Lane; N]) -> Sums {
        let seeded = words(bytes).zip(words(seeds)).zip(words(kept)).map(|((a, b), c)| (a ^ b) & c);
        let terms = seeded.map(|word| word.wrapping_add((word >> 32) * u64::from(word as u32)));
        [terms.fold(0, u64::wrapping_add), 0, 0, 0]
    }

    #[inline(always)]
    fn hashes(self, four: [Sums; 4]) -> [u32; 4] {
        four.map(|sums| mix(sums[0]))
    }

    #[inline(always)]
    fn agree<const N: usize>(self, a: &[Lane; N], b: &[Lane; N], kept: &[Lane; N]) -> bool {
        words(a)
            .zip(words(b))
            .zip(words(kept))
            .fold(0, |bits, ((a, b), kept)| bits | (a ^ b) & kept)
            == 0
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Lane, Lanes, SPREAD, Sums};

    /// A witness that the processor has AVX2. It is made only after that was detected.
    #[derive(Clone, Copy)]
    pub struct Avx2(pub(super) ());

    impl Lanes for Avx2 {
        #[inline(always)]
        fn sums<const N: usize>(
            self,
            bytes: &[Lane; N],
            seeds: &[Lane; N],
            kept: &[Lane; N],
        ) -> Sums {
            // SAFETY: `self` shows that the processor has these instructions, and none touches memory.
            unsafe {
                let mut sums = _mm256_setzero_si256();
                for lane in 0..N {
                    let words = _mm256_xor_si256(cast(bytes[lane]), cast(seeds[lane]));
                    let words = _mm256_and_si256(words, cast(kept[lane]));
                    let products = _mm256_mul_epu32(words, _mm256_srli_epi64::<32>(words));
                    sums = _mm256_add_epi64(sums, _mm256_add_epi64(words, products));
                }
                cast(sums)
            }
        }

        #[inline(always)]
        fn hashes(self, four: [Sums; 4]) -> [u32; 4] {
            let [a, b, c, d]: [__m256i; 4] = cast(four);
            // SAFETY: as for `sums`.
            unsafe {
                let ab = _mm256_add_epi64(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
                let cd = _mm256_add_epi64(_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d));
                let crossed = _mm256_permute2x128_si256::<0x21>(ab, cd);
                let totals = _mm256_add_epi64(crossed, _mm256_blend_epi32::<0xf0>(ab, cd));
                let folded = _mm256_xor_si256(totals, _mm256_srli_epi64::<32>(totals));
                let products = _mm256_mul_epu32(folded, _mm256_set1_epi64x(SPREAD.into()));
                let mixed = _mm256_xor_si256(products, _mm256_srli_epi64::<32>(products));
                let lows = _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6);
                cast(_mm256_castsi256_si128(_mm256_permutevar8x32_epi32(mixed, lows)))
            }
        }

        #[inline(always)]
        fn agree<const N: usize>(self, a: &[Lane; N], b: &[Lane; N], kept: &[Lane; N]) -> bool {
            // SAFETY: as for `sums`.
            unsafe {
                if N == 1 {
                    let differing = _mm256_xor_si256(cast(a[0]), cast(b[0]));
                    return _mm256_testz_si256(differing, cast(kept[0])) == 1;
                }
                let mut bits = _mm256_setzero_si256();
                for lane in 0..N {
                    let differing = _mm256_xor_si256(cast(a[lane]), cast(b[lane]));
                    bits = _mm256_or_si256(bits, _mm256_and_si256(differing, cast(kept[lane])));
                }
                _mm256_testz_si256(bits, bits) == 1
            }
        }
    }
}
