//! Checks that a combiner gives one result however its values are split.

use std::fmt::Debug;

use fastrand::Rng;

use crate::combine::CombineFn;
use crate::error::{Error, Result};

const TRIALS: u64 = 200;

/// Checks a combiner's laws: however `values` are shuffled, split and merged, with empty parts and
/// through its accumulator coder and `duplicate`, the result is that of adding them in order.
///
/// # Errors
/// [`Error::Assertion`], which shows a split that gave another result.
pub fn check_combine_fn<In: Clone + Debug, F: CombineFn<In, Out: PartialEq + Debug>>(
    combiner: &F,
    values: &[In],
) -> Result<()> {
    check_combine_fn_by(combiner, values, PartialEq::eq)
}

/// Like [`check_combine_fn`], with your own idea of equal results, as float rounding may need.
pub fn check_combine_fn_by<In: Clone + Debug, F: CombineFn<In, Out: Debug>>(
    combiner: &F,
    values: &[In],
    equal: impl Fn(&F::Out, &F::Out) -> bool,
) -> Result<()> {
    let fold = |values: &[In]| {
        let mut acc = combiner.create();
        values.iter().try_for_each(|value| combiner.add(&mut acc, value.clone())).map(|()| acc)
    };
    let expected = combiner.extract(fold(values)?)?;
    for mut rng in (0..TRIALS).map(Rng::with_seed) {
        let (mut shuffled, mut parts) =
            (values.to_vec(), vec![Vec::new(); rng.usize(1..=values.len().min(16) + 2)]);
        rng.shuffle(&mut shuffled);
        for value in shuffled {
            let part = rng.usize(..parts.len());
            parts[part].push(value);
        }
        let mut accs = parts.iter().map(|part| fold(part)).collect::<Result<Vec<_>>>()?;
        while accs.len() > 1 {
            let other = travel(combiner, accs.swap_remove(rng.usize(..accs.len())), &mut rng)?;
            let target = rng.usize(..accs.len());
            combiner.merge(&mut accs[target], other)?;
        }
        let found = combiner.extract(accs.remove(0))?;
        if !equal(&found, &expected) {
            let reason = format!(
                "adding in order gives {expected:?}, but merging the parts {parts:?} gives {found:?}"
            );
            return Err(Error::Assertion { reason });
        }
    }
    Ok(())
}

/// The accumulator, a copy of it, or what its coder makes of it.
fn travel<In, F: CombineFn<In>>(combiner: &F, acc: F::Acc, rng: &mut Rng) -> Result<F::Acc> {
    match (rng.u8(..3), combiner.accumulator_coder()) {
        (0, Some(coder)) => Ok(coder.decode_all(&coder.encode_checked(&[acc])?)?.remove(0)),
        (1, _) => Ok(combiner.duplicate(&acc).unwrap_or(acc)),
        _ => Ok(acc),
    }
}
