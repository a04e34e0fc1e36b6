//! The rows that an aggregate takes: those that pass its filter and have its values.

use std::rc::Rc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::block::Block;
use crate::column::{Selection, map_unrolled, places_where, set_rows};

/// The rows that an aggregate takes, or `None` if it takes all.
pub(crate) struct Mask(pub(super) Option<BooleanBuffer>);

impl Mask {
    /// Takes the rows where `filter` is true, and that have a value in each of `required`.
    pub fn new(filter: Option<ArrayRef>, required: &[ArrayRef]) -> Self {
        let mut taken = filter.and_then(|filter| {
            let passed = NullBuffer::new(filter.as_boolean().values().clone());
            NullBuffer::union(Some(&passed), filter.nulls())
        });
        for array in required {
            taken = NullBuffer::union(taken.as_ref(), array.logical_nulls().as_ref());
        }
        Self(taken.filter(|taken| taken.null_count() > 0).map(NullBuffer::into_inner))
    }

    pub fn takes_all(&self) -> bool {
        self.0.is_none()
    }

    /// Calls `fold` with the rows of a block that are taken.
    pub fn apply<R>(&self, block: &Block<'_>, fold: impl FnOnce(&Block<'_>) -> R) -> R {
        let Some(taken) = &self.0 else { return fold(block) };
        let (ids, rows): (Vec<_>, Vec<_>) = match block.rows {
            Selection::Run { start, rows } => {
                let mut listed = set_rows(taken, start..start + rows);
                if listed.len() == rows {
                    return fold(block);
                }
                let (all, mut ids) = (block.ids, vec![0; listed.len()]);
                map_unrolled(&listed, &mut ids, |&place| all[place as usize]);
                listed.iter_mut().for_each(|row| *row += start as u32);
                return fold(&Block::new(&ids, Selection::Listed(&listed)));
            }
            Selection::Listed(rows) => {
                let places = places_where(rows.iter().map(|&row| taken.value(row as usize)));
                places
                    .into_iter()
                    .map(|place| (block.ids[place as usize], rows[place as usize]))
                    .unzip()
            }
        };
        fold(&Block::new(&ids, Selection::Listed(&rows)))
    }

    /// A block's ids, with the `spare` group for the rows that the mask skips. It is `None` unless
    /// the rows are adjacent and few are skipped. The rows then stay adjacent, which is faster than
    /// listing the others.
    pub(super) fn divert(&self, block: &Block<'_>, spare: u32) -> Option<Rc<Vec<u32>>> {
        let (Some(taken), Selection::Run { start, rows }) = (&self.0, block.rows) else {
            return None;
        };
        let mut last = block.diverted.borrow_mut();
        if let Some((_, ids)) = last.as_ref().filter(|(mask, _)| mask.ptr_eq(taken)) {
            return Some(ids.clone());
        }
        let part = taken.slice(start, rows);
        (1..=rows / 4).contains(&(rows - part.count_set_bits())).then(|| {
            let mut ids = block.ids.to_vec();
            set_rows(&!&part, 0..rows).into_iter().for_each(|place| ids[place as usize] = spare);
            last.insert((taken.clone(), Rc::new(ids))).1.clone()
        })
    }
}
