//! Where a pipeline looks up the coder of a type.

use std::any::{Any, TypeId, type_name};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::{Coder, CoderRef, Element};
use crate::error::{Error, Result};

/// Users' own coders, in front of the default of each [`Element`].
///
/// A registered coder is also used for its type inside tuples, lists and derived structs.
///
/// ```
/// use keyfold::coder::DictionaryCoder;
/// use keyfold::prelude::*;
///
/// let pipeline = Pipeline::new();
/// pipeline.get_coder_registry().register_coder(DictionaryCoder);
/// let pairs = pipeline.apply(Create::of([("ann", 1_i64)]))?;
/// assert_eq!(pairs.get_coder().name(), "KvCoder(DictionaryCoder, VarLongCoder)");
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct CoderRegistry {
    coders: RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>>>,
}

impl CoderRegistry {
    /// A registry with only the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `coder` the coder of its value type, for the steps that are applied from now on.
    pub fn register_coder<T: 'static>(&self, coder: impl Coder<Value = T>) {
        let coder: CoderRef<T> = Arc::new(coder);
        let mut coders = self.coders.write().unwrap_or_else(PoisonError::into_inner);
        coders.insert(TypeId::of::<T>(), Box::new(coder));
    }

    /// The registered coder of `T`, or else its default.
    ///
    /// # Errors
    /// [`Error::MissingCoder`] if it has neither, and [`Error::TooLarge`] if it contains itself.
    pub fn get_coder<T: Element>(&self) -> Result<CoderRef<T>> {
        self.get_registered().or_else(|_| {
            let _level = Level::enter::<T>()?;
            T::coder(self)
        })
    }

    /// The registered coder of `T`, which may be a type from another crate.
    ///
    /// # Errors
    /// [`Error::MissingCoder`] if there is none.
    pub fn get_registered<T: 'static>(&self) -> Result<CoderRef<T>> {
        let coders = self.coders.read().unwrap_or_else(PoisonError::into_inner);
        let coder = coders.get(&TypeId::of::<T>()).and_then(|coder| coder.downcast_ref());
        coder.cloned().ok_or(Error::MissingCoder { type_name: type_name::<T>() })
    }
}

/// The default coder of a type, if it has one. It is all that a combiner's
/// [`accumulator_coder`](crate::combine::CombineFn::accumulator_coder) need say.
pub fn default_coder<T: Element>() -> Option<CoderRef<T>> {
    CoderRegistry::new().get_coder().ok()
}

/// One level of a type whose coder is being built. Types that contain each other have no last one.
struct Level;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

impl Level {
    /// Above the limit on Arrow's nesting, as an `Option` is a level here only.
    const MOST: usize = 100;

    fn enter<T>() -> Result<Self> {
        if DEPTH.get() == Self::MOST {
            let name = type_name::<T>();
            return Err(Error::too_large(format!(
                "{name} contains itself, or is nested too deeply"
            )));
        }
        DEPTH.set(DEPTH.get() + 1);
        Ok(Self)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}
