//! Replaces a file whole or not at all, and otherwise as writing into it would.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Writes a file beside `path`, and renames it only once it is whole on the disk.
pub(super) fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |error| Error::io("write", path, error);
    let target = through_links(path).map_err(failed)?;
    let folder = folder_of(&target);
    let mut draft = draft_for(&target, folder).map_err(failed)?;
    write(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&target).map_err(|error| failed(error.error))?;
    // The rename lasts only once the folder is synced, which needs the right to read it.
    File::open(folder).map_or(Ok(()), |folder| folder.sync_all()).map_err(failed)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

/// Unlike `canonicalize`, this follows a link to a file that is not there yet.
fn through_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path = folder_of(&path).join(target);
    }
    Err(io::Error::other("its links go round in a circle"))
}

/// A new file with the rights that `target` has, or would be made with.
fn draft_for(target: &Path, folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let Ok(old) = target.metadata() else {
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        return builder.tempfile_in(folder);
    };
    if !old.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let draft = builder.tempfile_in(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and others only to a group of their own.
        _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(draft.as_file(), None, Some(old.gid())));
    }
    draft.as_file().set_permissions(old.permissions())?;
    Ok(draft)
}
