//! Turns each element into any number of others.

use std::fmt;
use std::mem::take;
use std::sync::Arc;

use super::slots::{NewPool, fill, no_pool, pool};
use super::{FindCoder, given};
use crate::coder::{Coder, CoderRef, CoderRegistry, Element, IntoElement, View};
use crate::error::Result;
use crate::pipeline::{
    Block, Elements, Growth, PCollection, PTransform, Sink, Stamps, Taken, named,
};

/// Where a [`FlatMap::emitting`] function puts its elements.
pub struct Emitter<'a, U> {
    /// The first `filled` wait to be passed on, and the others to be written over.
    slots: Vec<U>,
    filled: usize,
    most: usize,
    /// The stamps of the input, and unless they are uniform, the input's row for each element.
    stamps: &'a Stamps,
    origins: Option<Vec<u32>>,
    row: u32,
    coder: &'a CoderRef<U>,
    sink: Sink<'a, U>,
    /// The elements that have been passed on.
    passed: Result<usize>,
}

impl<U: 'static> Emitter<'_, U> {
    /// Gives one element. A string that it borrows is copied into space that is used again.
    #[inline]
    pub fn emit(&mut self, element: impl IntoElement<Element = U>) {
        self.make_room();
        match self.slots.get_mut(self.filled) {
            Some(slot) => element.__overwrite(slot),
            None => self.slots.push(element.into_element()),
        }
        self.filled += 1;
    }

    #[inline]
    fn push(&mut self, element: U) {
        self.make_room();
        fill(&mut self.slots, &mut self.filled, element);
    }

    #[inline]
    fn make_room(&mut self) {
        if self.filled == self.most {
            self.flush();
        }
    }

    #[inline]
    fn note_origins(&mut self) {
        if let Some(origins) = &mut self.origins {
            origins.resize(self.filled, self.row);
        }
    }

    #[inline]
    fn end_row(&mut self) {
        self.note_origins();
        self.row += 1;
    }

    #[cold]
    fn flush(&mut self) {
        self.note_origins();
        let stamps = self.stamps.take(&self.origins.as_mut().map(take).unwrap_or_default());
        let count = take(&mut self.filled);
        let elements = Elements::in_slots(&mut self.slots, count);
        if let Ok(before) = self.passed {
            let outcome = Block::new(elements, stamps).pass_on(self.coder, self.sink);
            self.passed =
                outcome.map(|()| before + count).map_err(|error| error.after_rows(before));
        }
    }
}

impl<U> fmt::Debug for Emitter<'_, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}

type TakeAll<T, U> = Arc<dyn Fn(Taken<'_, T>, &mut Emitter<'_, U>) + Send + Sync>;
type BorrowAll<T, U> = Arc<dyn Fn(View<'_, T>, &mut Emitter<'_, U>) + Send + Sync>;

/// Emits for a whole block.
enum Emit<T, U> {
    Taking(TakeAll<T, U>),
    Borrowing(BorrowAll<T, U>),
}

impl<T, U> Clone for Emit<T, U> {
    fn clone(&self) -> Self {
        match self {
            Self::Taking(emit) => Self::Taking(emit.clone()),
            Self::Borrowing(emit) => Self::Borrowing(emit.clone()),
        }
    }
}

/// Turns each element into any number of others, which keep its timestamp and windows.
pub struct FlatMap<T, U> {
    emit: Emit<T, U>,
    new_pool: NewPool<U>,
    coder: FindCoder<U>,
    name: Option<String>,
}

named!(FlatMap<T, U>, "FlatMap", name);

impl<T, U: 'static> FlatMap<T, U> {
    /// Gives all that `function` does.
    pub fn of<I: IntoIterator<Item: IntoElement<Element = U>>>(
        function: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        Self::taking(Arc::new(CoderRegistry::get_coder), pool, move |value, out| {
            function(value).into_iter().for_each(|made| out.push(made.into_element()));
        })
    }

    /// Like [`of`](Self::of), with a coder for what comes out.
    pub fn of_coded<I: IntoIterator<Item = U>>(
        function: impl Fn(T) -> I + Send + Sync + 'static,
        coder: impl Coder<Value = U>,
    ) -> Self {
        Self::taking(given(coder), no_pool, move |value, out| {
            function(value).into_iter().for_each(|made| out.push(made));
        })
    }

    fn taking(
        coder: FindCoder<U>,
        new_pool: NewPool<U>,
        function: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Self {
        let emit = move |values: Taken<'_, T>, out: &mut Emitter<'_, U>| {
            values.map(|value| {
                function(value, out);
                out.end_row();
            });
        };
        Self { emit: Emit::Taking(Arc::new(emit)), new_pool, coder, name: None }
    }

    /// Gives all that `function` emits. It borrows its element and may emit pieces of it, so nothing
    /// is allocated for a row. It is also the way to map or filter without a copy.
    ///
    /// ```
    /// use keyfold::prelude::*;
    ///
    /// let words = FlatMap::emitting(|line: &String, out| {
    ///     line.split_whitespace().for_each(|word| out.emit((word, 1)));
    /// });
    /// let counts = Pipeline::new().apply(Create::of(["tick tick"]))?.apply(words)?;
    /// assert_eq!(counts.apply(Combine::per_key(Sum))?.collect()?, [("tick".to_owned(), 2)]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn emitting(function: impl Fn(&T, &mut Emitter<'_, U>) + Send + Sync + 'static) -> Self
    where
        U: Element,
    {
        let emit = move |values: View<'_, T>, out: &mut Emitter<'_, U>| {
            values.for_each(|value| {
                function(value, out);
                out.end_row();
            });
        };
        let (emit, coder) = (Emit::Borrowing(Arc::new(emit)), Arc::new(CoderRegistry::get_coder));
        Self { emit, new_pool: pool, coder, name: None }
    }
}

impl<T: 'static, U: 'static> PTransform<PCollection<T>> for FlatMap<T, U> {
    type Output = PCollection<U>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<U>> {
        let coder = (self.coder)(input.get_pipeline().get_coder_registry())?;
        let (emit, new_pool) = (self.emit.clone(), self.new_pool);
        Ok(input.fused(self, coder.clone(), input.windowing.clone(), move |flow, cx| {
            let (from, to, most) =
                (flow.coder.clone(), coder.clone(), cx.options.tuning.fused_rows);
            let (emit, pool) = (emit.clone(), new_pool());
            let mut made = flow.then(cx.name, to.clone(), move |mut block, sink| {
                let mut out = Emitter {
                    slots: pool.borrow(),
                    filled: 0,
                    most,
                    stamps: &block.stamps,
                    origins: (!block.stamps.are_uniform()).then(Vec::new),
                    row: 0,
                    coder: &to,
                    sink: &mut |block| sink(block),
                    passed: Ok(0),
                };
                match &emit {
                    Emit::Taking(emit) => emit(block.elements.take(&from)?, &mut out),
                    Emit::Borrowing(emit) => emit(block.elements.view(&from)?, &mut out),
                }
                out.flush();
                pool.give_back(out.slots);
                Ok(out.passed.map(drop)?)
            });
            made.growth = Growth::Any;
            made
        }))
    }
}
