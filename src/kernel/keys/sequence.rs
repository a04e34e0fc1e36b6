//! A sequence of keys in one layout.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::layout::{Form, Layout, LeafLayout};
use super::long_strings::{Incoming, LongStrings};
use crate::column::{Deal, Selection, head_length, is_long};

/// Two keys are equal if their words are, and then their long strings.
#[derive(Clone)]
pub struct Keys {
    pub(super) layout: Arc<Layout>,
    /// `layout.width` words a key.
    pub(super) words: Vec<u64>,
    /// The long strings of each head in the layout.
    pub(super) strings: Vec<LongStrings>,
}

impl Keys {
    pub fn new(layout: Arc<Layout>) -> Self {
        let strings = vec![LongStrings::default(); layout.heads];
        Self { layout, words: Vec::new(), strings }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.layout.width
    }

    pub fn shares_layout(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layout, &other.layout)
    }

    pub fn reserve(&mut self, total: usize) {
        self.words.reserve_exact(total.saturating_sub(self.len()) * self.layout.width);
    }

    pub(super) fn words_of(&self, key: usize) -> &[u64] {
        &self.words[key * self.layout.width..][..self.layout.width]
    }

    /// The second word of one head of each key, which has its string's length.
    pub(super) fn tags(&self, head: usize) -> impl ExactSizeIterator<Item = u64> {
        let word = self.layout.head_word(head) + 1;
        self.words.chunks_exact(self.layout.width).map(move |key| key[word])
    }

    /// Which of some keys have a long string for one head, counted from the first of those keys.
    pub(super) fn long_keys(&self, head: usize, keys: Range<usize>) -> Cow<'_, [u32]> {
        let width = self.layout.width;
        match &self.strings[head].listed {
            Some(listed) if keys.len() == self.len() => listed.into(),
            _ => self
                .layout
                .head_place(head)
                .long_rows(&self.words[keys.start * width..keys.end * width])
                .into(),
        }
    }

    /// Gives the long string of one of our keys, for a key of other ones.
    #[inline(always)]
    pub(super) fn outgoing(&self, head: usize) -> impl Fn(usize, usize) -> Incoming {
        let width = self.layout.width;
        let tags = &self.words[self.layout.head_word(head) + 1..];
        let origins = self.strings[head].origins.as_slice();
        move |ours, key| Incoming {
            origin: origins[ours],
            length: head_length(tags[ours * width]),
            key,
        }
    }

    /// Appends keys of the same layout.
    pub fn extend(&mut self, other: &Self, rows: Selection<'_>) {
        debug_assert!(self.shares_layout(other));
        let start = self.len();
        extend_rows(&mut self.words, &other.words, other.layout.width, rows);
        let total = self.len();
        for (head, theirs) in
            other.strings.iter().enumerate().filter(|(_, theirs)| !theirs.is_empty())
        {
            let outgoing = other.outgoing(head);
            let string = |&place: &u32| outgoing(rows.row(place as usize), start + place as usize);
            let strings: Vec<_> = self.long_keys(head, start..total).iter().map(string).collect();
            if !strings.is_empty() {
                self.strings[head].extend(total, theirs.bytes(), &strings);
            }
        }
    }

    pub fn take(&self, rows: Selection<'_>) -> Self {
        let mut taken = Self::new(self.layout.clone());
        taken.extend(self, rows);
        taken
    }

    /// The keys in the order of a deal. Their long strings are copied in that order, so that one
    /// bin's strings lie together.
    pub fn dealt(&self, deal: &Deal) -> Self {
        fn words<const WIDTH: usize>(words: &[u64], deal: &Deal) -> Vec<u64> {
            deal.scatter(words.as_chunks::<WIDTH>().0).into_flattened()
        }
        let words = match self.layout.width {
            1 => deal.scatter(&self.words),
            2 => words::<2>(&self.words, deal),
            3 => words::<3>(&self.words, deal),
            4 => words::<4>(&self.words, deal),
            _ => return self.take(Selection::Listed(deal.order())),
        };
        let (mut dealt, total) = (Self { words, ..Self::new(self.layout.clone()) }, self.len());
        for (head, ours) in self.strings.iter().enumerate().filter(|(_, ours)| !ours.is_empty()) {
            let mut origins = Cow::Borrowed(&ours.origins[..]);
            if origins.len() < total {
                origins.to_mut().resize(total, 0);
            }
            let origins = deal.scatter(&origins);
            let tag = |key: usize| dealt.words_of(key)[self.layout.head_word(head) + 1];
            let string =
                |key: usize| Incoming { origin: origins[key], length: head_length(tag(key)), key };
            let strings = Selection::Listed(&dealt.long_keys(head, 0..total)).map(string);
            if !strings.is_empty() {
                dealt.strings[head].extend(total, ours.bytes(), &strings);
            }
        }
        dealt
    }

    /// As `take`, but with no copy of single long strings: a block's stay in the input, and other
    /// keys' are cloned all together.
    pub fn select(&self, rows: &[u32]) -> Self {
        let mut words = Vec::new();
        extend_rows(&mut words, &self.words, self.layout.width, Selection::Listed(rows));
        let strings = self.strings.iter().map(|strings| strings.select(rows)).collect();
        Self { layout: self.layout.clone(), words, strings }
    }

    /// Gives some rows, which ascend and are not all, the key of a neighbour that is not among them.
    /// Says whether it could, which it cannot if any key may have a long string.
    pub fn cover(&mut self, rows: &[u32]) -> bool {
        if !self.strings.iter().all(|long| long.listed.as_ref().is_some_and(Vec::is_empty)) {
            return false;
        }
        let width = self.layout.width;
        let first_left = rows.iter().zip(0..).take_while(|&(&row, place)| row == place).count();
        for row in rows.iter().map(|&row| row as usize) {
            let from = if row < first_left { first_left } else { row - 1 };
            (0..width)
                .for_each(|word| self.words[row * width + word] = self.words[from * width + word]);
        }
        true
    }

    /// Keeps its room, and lets go of the input that a block's long strings lie in.
    pub fn clear(&mut self) {
        self.words.clear();
        self.strings.iter_mut().for_each(LongStrings::clear);
    }

    pub(super) fn has_long_string(&self, key: usize) -> bool {
        (0..self.layout.heads)
            .any(|head| is_long(self.words_of(key)[self.layout.head_word(head) + 1]))
    }

    pub(super) fn equal(&self, key: usize, other: &Self, other_key: usize) -> bool {
        let same_string = |head: usize| {
            let tag = self.words_of(key)[self.layout.head_word(head) + 1];
            let length = head_length(tag);
            !is_long(tag)
                || self.strings[head].get(key, length).bytes()
                    == other.strings[head].get(other_key, length).bytes()
        };
        self.words_of(key) == other.words_of(other_key) && (0..self.layout.heads).all(same_string)
    }

    /// The bytes that a copy would take.
    pub fn used_size(&self) -> usize {
        let strings = self
            .strings
            .iter()
            .map(|strings| strings.bytes().len() + size_of_val(&strings.origins[..]));
        size_of_val(&self.words[..]) + strings.sum::<usize>()
    }

    /// The bytes in use, with the room to grow.
    pub fn size(&self) -> usize {
        8 * self.words.capacity() + self.strings.iter().map(LongStrings::size).sum::<usize>()
    }

    /// For each key, the bytes of its strings that its words do not hold. Keys may share those
    /// bytes, so an answer can need more than `size`. `None` if no key can have any.
    fn outside_bytes(&self) -> Option<Vec<usize>> {
        let mut sizes = None;
        let mut add = |lengths: &mut dyn Iterator<Item = usize>| {
            let sizes: &mut Vec<usize> = sizes.get_or_insert_with(|| vec![0; self.len()]);
            sizes.iter_mut().zip(lengths).for_each(|(size, length)| *size += length);
        };
        for leaf in &self.layout.leaves {
            match &leaf.form {
                Form::Head(head) if !self.strings[*head].is_empty() => {
                    add(&mut self.tags(*head).map(head_length))
                }
                Form::Numbered(field, strings) => {
                    let (view, numbers) =
                        (strings.numbering.view(), field.unpack(&self.words, self.layout.width));
                    add(&mut numbers.into_iter().map(|number| view.length_of(number as u32)))
                }
                Form::Packed(packed) if !packed.outliers.is_empty() => {
                    let length = |number: u64| {
                        number
                            .checked_sub(1)
                            .map_or(0, |place| packed.outliers[place as usize].bytes.len())
                    };
                    add(&mut packed
                        .outlier
                        .unpack(&self.words, self.layout.width)
                        .into_iter()
                        .map(length));
                }
                _ => {}
            }
        }
        sizes
    }

    /// Whether the [bytes outside](Self::outside_bytes) all keys come to at most `bytes`.
    pub fn fit_outside(&self, bytes: usize) -> bool {
        // The length of each numbered string would cost a cache miss.
        let longest = |leaf: &LeafLayout| match &leaf.form {
            Form::Code(_) => Some(0),
            Form::Packed(packed) => packed.outliers.is_empty().then_some(0),
            Form::Numbered(_, strings) => Some(strings.numbering.view().longest),
            Form::Head(head) => self.strings[*head].is_empty().then_some(0),
        };
        let most = self.layout.leaves.iter().map(longest).sum::<Option<usize>>();
        most.is_some_and(|most| most * self.len() <= bytes)
            || self.outside_bytes().iter().flatten().sum::<usize>() <= bytes
    }

    /// About the bytes of each key, here or in an answer.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = self.outside_bytes().unwrap_or_else(|| vec![0; self.len()]);
        sizes.iter_mut().for_each(|size| *size += 8 * self.layout.width);
        sizes
    }
}

/// Compares the words of two keys with no branch.
#[inline(always)]
pub(super) fn differ(a: &[u64], b: &[u64]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0
}

pub(super) fn extend_rows(ours: &mut Vec<u64>, theirs: &[u64], width: usize, rows: Selection<'_>) {
    fn gather<const WIDTH: usize>(ours: &mut Vec<u64>, theirs: &[u64], rows: &[u32]) {
        let theirs = theirs.as_chunks::<WIDTH>().0;
        ours.extend(rows.iter().flat_map(|&row| theirs[row as usize]));
    }
    match (rows, width) {
        (Selection::Run { start, rows }, _) => {
            ours.extend_from_slice(&theirs[start * width..][..rows * width])
        }
        (Selection::Listed(rows), 1) => ours.extend(rows.iter().map(|&row| theirs[row as usize])),
        (Selection::Listed(rows), 2) => gather::<2>(ours, theirs, rows),
        (Selection::Listed(rows), 3) => gather::<3>(ours, theirs, rows),
        (Selection::Listed(rows), 4) => gather::<4>(ours, theirs, rows),
        (Selection::Listed(rows), _) => {
            ours.reserve(rows.len() * width);
            rows.iter().for_each(|&row| ours.extend(&theirs[row as usize * width..][..width]));
        }
    }
}
