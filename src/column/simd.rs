//! What loops ask of the processor, with default build flags.

#![expect(unsafe_code, reason = "instructions that are chosen at run time")]

#[cfg(test)]
thread_local! {
    /// Makes this thread take the paths of a processor without AVX2, so that tests reach those too.
    pub(crate) static IS_PORTABLE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether the processor has AVX2, and the bit instructions that came with it.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn has_avx2() -> bool {
    #[cfg(test)]
    if IS_PORTABLE.get() {
        return false;
    }
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
}

/// Runs `work`, compiled for AVX2 if this machine has it. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the features that `wide` is compiled for were detected just above.
        return unsafe { wide(work) };
    }
    work()
}

/// `bytes & kept | added`, as two little-endian words. Without SSE2, a count by short strings takes
/// up to a tenth longer.
#[inline(always)]
pub(super) fn masked(bytes: [u8; 16], kept: [u64; 2], added: [u64; 2]) -> [u64; 2] {
    use bytemuck::cast;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    return cast(unsafe {
        use std::arch::x86_64::{_mm_and_si128, _mm_or_si128};
        _mm_or_si128(_mm_and_si128(cast(bytes), cast(kept)), cast(added))
    });
    #[cfg(not(target_arch = "x86_64"))]
    return std::array::from_fn(|n| {
        u64::from_le(cast::<_, [u64; 2]>(bytes)[n]) & kept[n] | added[n]
    });
}

/// Asks for `items[place]`, which need not exist, to be brought into the cache.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], place: usize) {
    let first = items.as_ptr().wrapping_add(place).cast::<u8>();
    prefetch_line(first);
    // Allocations start at multiples of 16, so an item of another size may lie across two lines.
    if 16 % size_of::<T>().max(1) != 0 {
        prefetch_line(first.wrapping_add(size_of::<T>() - 1));
    }
}

#[inline(always)]
fn prefetch_line(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every 64-bit ARM processor has the instruction. It faults on no address, and
    // changes no register and no memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Asks for the input that lies some pages after `items[place]`, as the processor's own guess stops
/// at the end of one.
#[inline(always)]
pub(crate) fn read_ahead<T>(items: &[T], place: usize) {
    const BYTES: usize = 1 << 13;
    prefetch(items, place + BYTES / size_of::<T>().max(1));
}

/// Calls [`read_ahead`] for each cache line of the `count` items from `start` on.
#[inline(always)]
pub(crate) fn read_ahead_of<T>(items: &[T], start: usize, count: usize) {
    let line = (64 / size_of::<T>()).max(1);
    (0..count.div_ceil(line)).for_each(|number| read_ahead(items, start + number * line));
}

/// Reads eight bytes every `stride`, under `mask`, for as many of `out` as `data` has them.
///
/// A bounds check a row would add up to a tenth to a sum by strings of one length.
pub(crate) fn read_strided(data: &[u8], stride: usize, mask: u64, out: &mut [u64]) -> usize {
    let count = data.len().checked_sub(8).map_or(0, |last| last / stride.max(1) + 1).min(out.len());
    let read = |place: usize| {
        // SAFETY: `place < count`, so `place * stride + 8 <= data.len()`.
        let bytes = unsafe { data.as_ptr().add(place * stride).cast::<u64>().read_unaligned() };
        u64::from_le(bytes) & mask
    };
    let (rounds, rest) = out[..count].as_chunks_mut::<8>();
    for (round, out) in rounds.iter_mut().enumerate() {
        read_ahead(data, 8 * round * stride);
        read_ahead(data, (8 * round + 4) * stride);
        *out = std::array::from_fn(|place| read(8 * round + place));
    }
    rest.iter_mut().zip(count / 8 * 8..).for_each(|(out, place)| *out = read(place));
    count
}

/// Where four windows of 16 bytes start, which cover a string of 16 to 64.
#[inline(always)]
fn window_starts(length: usize) -> [usize; 4] {
    assert!(length >= 16);
    let last = length - 16;
    let second = last.min(16);
    [0, second, last - second, last]
}

/// The [windows](window_starts) of a string. Safe code here and in [`same_windows`] would add a
/// twentieth to a count by a few thousand links or UUIDs.
#[inline(always)]
pub(super) fn windows(bytes: &[u8]) -> [[u64; 2]; 4] {
    // SAFETY: each window ends within `bytes`.
    let read = |at: usize| unsafe { bytes.as_ptr().add(at).cast::<[u64; 2]>().read_unaligned() };
    let starts = window_starts(bytes.len());
    [read(starts[0]), read(starts[1]), read(starts[2]), read(starts[3])]
}

/// Whether two strings of one length have the same [`windows`].
#[inline(always)]
pub(super) fn same_windows(a: &[u8], b: &[u8]) -> bool {
    let [a, b] = [windows(a), windows(&b[..a.len()])];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    return unsafe {
        use std::arch::x86_64::{_mm_and_si128, _mm_cmpeq_epi8, _mm_movemask_epi8};
        let same =
            |place: usize| _mm_cmpeq_epi8(bytemuck::cast(a[place]), bytemuck::cast(b[place]));
        _mm_movemask_epi8(_mm_and_si128(
            _mm_and_si128(same(0), same(1)),
            _mm_and_si128(same(2), same(3)),
        )) == 0xffff
    };
    #[cfg(not(target_arch = "x86_64"))]
    return a == b;
}

/// Whether [`compress_bits`] and [`expand_bits`] take a cycle a value. Early AMD processors emulate
/// them slowly. SSE4a marks AMD's, and VAES the ones that came after.
pub(crate) fn has_fast_bit_gather() -> bool {
    #[cfg(target_arch = "x86_64")]
    return has_avx2() && (!is_x86_feature_detected!("sse4a") || is_x86_feature_detected!("vaes"));
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Moves the bits under `mask` together at the low end of each value.
pub(crate) fn compress_bits(values: &mut [u64], mask: u64) {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "bmi2")]
        fn fast(values: &mut [u64], mask: u64) {
            values.iter_mut().for_each(|value| *value = std::arch::x86_64::_pext_u64(*value, mask));
        }
        // SAFETY: the feature that `fast` is compiled for was detected just above.
        return unsafe { fast(values, mask) };
    }
    for value in values {
        *value = ranked_bits(mask).fold(0, |all, (rank, bit)| all | (*value >> bit & 1) << rank);
    }
}

/// Undoes [`compress_bits`].
pub(crate) fn expand_bits(values: &mut [u64], mask: u64) {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "bmi2")]
        fn fast(values: &mut [u64], mask: u64) {
            values.iter_mut().for_each(|value| *value = std::arch::x86_64::_pdep_u64(*value, mask));
        }
        // SAFETY: the feature that `fast` is compiled for was detected just above.
        return unsafe { fast(values, mask) };
    }
    for value in values {
        *value = ranked_bits(mask).fold(0, |all, (rank, bit)| all | (*value >> rank & 1) << bit);
    }
}

/// The places of a mask's set bits, numbered from the lowest.
fn ranked_bits(mask: u64) -> impl Iterator<Item = (usize, u32)> {
    (0..64).filter(move |bit| mask >> bit & 1 == 1).enumerate()
}
