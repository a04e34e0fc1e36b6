//! A store's folder, which many processes use at once.
//!
//! A part changes by one rename or one removal, under a lock on the folder itself. The system lets go of
//! that when a process dies, so nothing is left to clean up. It is held for no longer than those take,
//! and it is what lets `erase` replace a part only if nobody else has.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::names::{Told, file_name, told_by};
use crate::batch::files::{Draft, remove_abandoned_drafts};
use crate::error::{Error, Result};
use crate::kernel::{Place, Stored};

pub(super) struct Part {
    pub name: String,
    pub path: PathBuf,
}

/// Turns the error for a file that was removed after it was listed into `None`.
pub(super) fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Io { source, path, .. })
            if source.kind() == ErrorKind::NotFound && !path.is_symlink() =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Part {
    /// Reads its header, unless it is gone or `is_wanted` has no use for the seconds that its windows lie in.
    pub fn open(
        &self,
        limit: Option<usize>,
        is_wanted: impl Fn(&std::ops::Range<i64>) -> bool,
    ) -> Result<Option<Stored<'_>>> {
        let place = Place::File(&self.path);
        let opened = unless_gone(place.glance()).and_then(|sealed| {
            sealed
                .filter(|sealed| is_wanted(&sealed.seconds))
                .map(|sealed| Stored::open(sealed, limit))
                .transpose()
        });
        opened.map_err(|error| place.named_in(error))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Folder(pub PathBuf);

impl Folder {
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.0.join(file_name(name))
    }

    fn locked<R>(
        &self,
        lock: fn(&File) -> io::Result<()>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        // Windows locks no folder, so there an empty, hidden file stands for it.
        let handle = match cfg!(windows) {
            true => File::options()
                .create(true)
                .append(true)
                .read(true)
                .open(self.0.join(".keyfold-lock")),
            false => File::open(&self.0),
        };
        let handle = handle.map_err(|error| Error::io("open", &self.0, error))?;
        while let Err(error) = lock(&handle) {
            if error.kind() != ErrorKind::Interrupted {
                return Err(Error::io("lock", &self.0, error));
            }
        }
        let outcome = work();
        // Closing would not do, as a child that was forked meanwhile has the handle too.
        _ = handle.unlock();
        outcome
    }

    /// The parts, in the order of their names.
    pub fn parts(&self) -> Result<Vec<Part>> {
        let list = || {
            self.0.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()
        };
        // Some file systems would leave out a file that is replaced during the listing.
        let files = self.locked(File::lock_shared, || {
            list().map_err(|error| Error::io("list", &self.0, error))
        })?;
        let mut parts = Vec::new();
        for file in files.iter().filter(|file| !file.as_encoded_bytes().starts_with(b".")) {
            let mut part = Part { name: String::new(), path: self.0.join(file) };
            let name = match file.to_str().and_then(told_by) {
                Some(Told::Name(name)) => Some(name),
                Some(Told::TooLong) => {
                    let Some(state) = part.open(None, |_| true)? else { continue };
                    state.header.name.filter(|name| self.path_of(name) == part.path)
                }
                None => None,
            };
            part.name = name.ok_or_else(|| foreign(&part.path))?;
            parts.push(part);
        }
        parts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(parts)
    }

    pub fn remove_abandoned_drafts(&self) {
        remove_abandoned_drafts(&self.0);
    }

    /// Puts a draft in its place if that `is_as_expected` at that very moment, and says whether it was.
    pub fn publish(
        &self,
        draft: Draft,
        is_as_expected: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        let renamed =
            self.locked(File::lock, || is_as_expected()?.then(|| draft.rename()).transpose())?;
        Ok(renamed.map(|renamed| renamed.sync()).is_some())
    }

    /// Removes a part, and says whether it was there.
    pub fn remove(&self, name: &str) -> Result<bool> {
        let path = self.path_of(name);
        let remove =
            || std::fs::remove_file(&path).map_err(|error| Error::io("remove", &path, error));
        let was_there = unless_gone(self.locked(File::lock, remove))?.is_some();
        _ = File::open(&self.0).and_then(|folder| folder.sync_all());
        Ok(was_there)
    }
}

fn foreign(path: &Path) -> Error {
    Error::state(format!(
        "{path:?} is no part of the store; move it away, or if it is saved state, name it with small \
         letters, digits, `-`, `_` and `.`, and end that in `.keyfold`"
    ))
}

/// Names a few parts, and counts the rest.
pub(super) fn listed<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const MOST: usize = 8;
    let (count, mut names) = (names.len(), names.map(|name| format!("{name:?}")));
    let first = Vec::from_iter(names.by_ref().take(MOST - 1)).join(", ");
    match (count, names.last()) {
        (1, _) => format!("part {first}"),
        (_, None) => format!("parts {first}"),
        (MOST, Some(last)) => format!("parts {first}, {last}"),
        (_, Some(last)) => format!("parts {first} and {} more, up to {last}", count + 1 - MOST),
    }
}
