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
