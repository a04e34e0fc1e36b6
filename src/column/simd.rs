//! Lets the compiler use AVX2 for a loop on machines that have it, with default build flags.

/// Runs `work`, compiled for AVX2 if this machine has it. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    // Unit tests take the portable path and integration tests the wide one, so both are covered.
    #[cfg(all(target_arch = "x86_64", not(test)))]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the features that `wide` is compiled for were detected just above.
        return unsafe { wide(work) };
    }
    work()
}

/// Whether [`compress_bits`] and [`expand_bits`] take a cycle a value. Early AMD processors emulate
/// them slowly, and VAES marks the ones that came after.
pub(crate) fn has_fast_bit_gather() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("vaes");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

macro_rules! bit_gather {
    ($(#[$doc:meta])* $name:ident, $instruction:ident, |$value:ident, $rank:ident, $bit:ident| $moved:expr) => {
        $(#[$doc])*
        pub(crate) fn $name(values: &mut [u64], mask: u64) {
            #[cfg(all(target_arch = "x86_64", not(test)))]
            if is_x86_feature_detected!("bmi2") {
                #[target_feature(enable = "bmi2")]
                fn fast(values: &mut [u64], mask: u64) {
                    for value in values {
                        *value = std::arch::x86_64::$instruction(*value, mask);
                    }
                }
                // SAFETY: the feature that `fast` is compiled for was detected just above.
                return unsafe { fast(values, mask) };
            }
            for value in values {
                let ($value, bits) = (*value, (0..64).filter(|bit| mask >> bit & 1 == 1).enumerate());
                *value = bits.fold(0, |all, ($rank, $bit)| all | $moved);
            }
        }
    };
}

bit_gather!(
    /// Moves the bits under `mask` together at the low end of each value.
    compress_bits, _pext_u64, |value, rank, bit| (value >> bit & 1) << rank
);
bit_gather!(
    /// Undoes [`compress_bits`].
    expand_bits, _pdep_u64, |value, rank, bit| (value >> rank & 1) << bit
);
