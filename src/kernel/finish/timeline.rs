//! Puts the slices of each key in order, for the windows that span several.

use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::keys::{KeySet, Keys};

/// Each key's groups in time order, and every group's slice.
pub fn by_key_and_slice(cx: &Context, keys: &Keys) -> (Bins, Vec<i64>) {
    let mut set = KeySet::new(Keys::new(keys.layout().clone()), 0);
    let ids = set.ids_of_all(&cx.encoder, &keys.clone().without_slices());
    let mut bins = Bins::new(&ids, set.keys().len(), |id| id as usize);
    let slices = keys.slices();
    let mut run = Vec::new();
    for bounds in bins.bounds.windows(2).filter(|bounds| bounds[1] - bounds[0] > 1) {
        let groups = &mut bins.order[bounds[0] as usize..bounds[1] as usize];
        run.clear();
        run.extend(groups.iter().map(|&group| (slices[group as usize], group)));
        run.sort_by_key(|&(slice, _)| slice);
        groups.iter_mut().zip(&run).for_each(|(group, &(_, sorted))| *group = sorted);
    }
    (bins, slices)
}
