//! The [numbering](Numbering) of one leaf's strings, with what routing needs of each number.

use std::sync::{Arc, Mutex, OnceLock};

use crate::column::{AppendOnly, ByteColumn, Head, HeadReader, Numbering, Selection};
use crate::schedule::lock;

pub(super) struct NumberedStrings {
    pub numbering: Numbering,
    /// The digest of each number's head, for the first numbers. They are made once some key is
    /// routed.
    digests: Mutex<AppendOnly<u64>>,
}

impl NumberedStrings {
    pub fn new(numbering: Numbering) -> Arc<Self> {
        Arc::new(Self { numbering, digests: Mutex::default() })
    }

    /// Turns each number into the `digest` of its string's head.
    pub fn digest(&self, numbers: &mut [u64], reader: HeadReader, digest: impl Fn(Head) -> u64) {
        const BLOCK: usize = 1024;
        let digests = {
            let (view, mut digests) = (self.numbering.view(), lock(&self.digests));
            while digests.len() < view.len() {
                let next = Vec::from_iter((digests.len() as u32..view.len() as u32).take(BLOCK));
                let strings = view.spell(&next, None).into();
                let (heads, _) = reader.read(&strings, Selection::all(next.len()));
                digests.extend(&Vec::from_iter(heads.into_iter().map(&digest)));
            }
            digests.prefix()
        };
        let digests = &digests[..];
        numbers.iter_mut().for_each(|number| *number = digests[*number as usize]);
    }
}

impl std::fmt::Debug for NumberedStrings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} numbered strings", self.numbering.view().len())
    }
}

/// The numbers of some keys. They are spelled only for a layout that has other numbers or none.
pub(super) struct Numbers {
    pub of: Arc<NumberedStrings>,
    pub numbers: Vec<u32>,
    spelled: OnceLock<ByteColumn>,
}

impl Numbers {
    pub fn new(of: Arc<NumberedStrings>, numbers: Vec<u32>) -> Self {
        Self { of, numbers, spelled: OnceLock::new() }
    }

    pub fn strings(&self) -> &ByteColumn {
        self.spelled.get_or_init(|| self.of.numbering.view().spell(&self.numbers, None).into())
    }
}
