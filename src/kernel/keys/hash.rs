//! The hash that routes keys to partitions.
//!
//! It is a sum of one term a leaf, computed from the leaf's value and not from its packed bits, so
//! a key keeps its partition when the layout changes. A string's value is its head, in whatever form the key has it.

use super::layout::{Form, Layout, LeafLayout, PackedString};
use super::sequence::Keys;
use crate::column::{
    ByteColumn, Deal, Head, MOST_INLINE, NULL_HEAD, SEEDS, SPREAD, Selection, fold, inline_head,
    zip_unrolled,
};
use crate::kernel::bins::bins_of;

/// Keys whose words are worked on together, so that their values stay in L1.
const BLOCK: usize = 1024;

/// Which part of a key decides its partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    Whole,
    /// A windowed key but for the low bits of its slice. All 64 keep a key's slices together.
    WithoutSliceBits(u32),
}

impl Keys {
    /// One number a key, whose top bits are its partition and whose next bits split that further.
    pub fn routes(&self, routing: Routing) -> Vec<u64> {
        let mut all = Vec::with_capacity(self.len());
        self.route_blocks(routing, |routes| all.extend_from_slice(routes));
        all
    }

    /// Where each key goes among `2^bits` partitions.
    pub fn deal(&self, routing: Routing, bits: u32) -> Deal {
        let mut bins = Vec::with_capacity(self.len());
        self.route_blocks(routing, |routes| bins.append(&mut bins_of(routes, 0, bits)));
        Deal::new(bins, bits)
    }

    /// Calls `take` with the routes of each block of keys in turn.
    pub fn route_blocks(&self, routing: Routing, mut take: impl FnMut(&[u64])) {
        let layout = &*self.layout;
        for words in self.words.chunks(BLOCK * layout.width) {
            let mut routes: Option<Vec<u64>> = None;
            for (place, leaf) in layout.leaves.iter().enumerate() {
                let mut digests = layout.digests(leaf, words);
                if let Routing::WithoutSliceBits(bits) = routing
                    && place + 1 == layout.leaves.len()
                {
                    digests.iter_mut().for_each(|slice| *slice = slice.unbounded_shr(bits));
                }
                let seed = fold(SEEDS.routes[2], SPREAD.wrapping_mul(place as u64 + 1));
                let term = |digest: u64| fold(digest ^ seed, SPREAD).wrapping_mul(SPREAD);
                match &mut routes {
                    Some(routes) => zip_unrolled(&digests, routes, |route, &digest| {
                        *route = route.wrapping_add(term(digest))
                    }),
                    None => {
                        digests.iter_mut().for_each(|digest| *digest = term(*digest));
                        routes = Some(digests);
                    }
                }
            }
            take(&routes.unwrap_or_else(|| vec![0; words.len() / layout.width]));
        }
    }
}

impl Layout {
    /// One leaf's value in 64 bits, for each key of `words`.
    fn digests(&self, leaf: &LeafLayout, words: &[u64]) -> Vec<u64> {
        let [first, second, _] = SEEDS.routes;
        let digest = move |head: Head| fold(head[0] ^ first, head[1] ^ second);
        let mut digests = match &leaf.form {
            Form::Code(field) => field.unpack(words, self.width),
            Form::Packed(packed) => self.heads_of(packed, words).into_iter().map(digest).collect(),
            Form::Numbered(field, strings) => {
                let mut numbers = field.unpack(words, self.width);
                strings.digest(&mut numbers, self.head_reader, digest);
                numbers
            }
            Form::Head(head) => {
                let word = self.head_word(*head);
                let keys = words.chunks_exact(self.width);
                assert!(word < self.width && self.width - word >= 2);
                keys.map(move |key| digest([key[word], key[word + 1]])).collect()
            }
        };
        if leaf.null.mask != 0 {
            for (value, is_null) in digests.iter_mut().zip(leaf.null.unpack(words, self.width)) {
                *value = if is_null == 1 { digest(NULL_HEAD) } else { *value };
            }
        }
        digests
    }

    fn heads_of(&self, packed: &PackedString, words: &[u64]) -> Vec<Head> {
        let rows = words.len() / self.width;
        if packed.longest > MOST_INLINE as u64 {
            let (offsets, bytes, _) = packed.unpack(words, self.width, None).into_parts();
            return self
                .head_reader
                .read(&ByteColumn::Long(offsets, bytes), Selection::all(rows))
                .0;
        }
        let piece = |place: usize| {
            packed
                .pieces
                .get(place)
                .map_or_else(|| vec![0; rows], |field| field.unpack(words, self.width))
        };
        let parts = piece(0).into_iter().zip(piece(1)).zip(packed.length.unpack(words, self.width));
        let mut heads: Vec<_> =
            parts.map(|((first, second), length)| inline_head(first, second, length)).collect();
        for (row, outlier) in packed.outliers_in(words, self.width) {
            heads[row] = outlier.head;
        }
        heads
    }
}
