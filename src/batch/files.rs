//! Replaces a file whole or not at all, and otherwise as writing into it would.
//!
//! The new bytes go to a *draft* beside it, which its writer keeps locked. So a draft that is not
//! locked was left by a process that was killed, and the next write to that folder removes it.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// A path is followed through at most as many links as Linux follows.
const MOST_LINKS: usize = 40;
const DRAFT_PREFIX: &str = ".keyfold-draft-";

/// Writes a file beside `path`, and renames it only once it is whole on the disk.
pub(super) fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    through_links(path).iter().for_each(|target| remove_abandoned_drafts(folder_of(target)));
    Draft::of(path, write)?.rename().map(Renamed::sync)
}

/// A file's new bytes, whole on the disk. They are removed if it is dropped.
pub(super) struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    pub fn of(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<Self> {
        let failed = |error| Error::io("write", path, error);
        let target = through_links(path).map_err(failed)?;
        let mut file = draft_for(&target, folder_of(&target)).map_err(failed)?;
        write(file.as_file_mut())?;
        file.as_file().sync_all().map_err(failed)?;
        Ok(Self { file, target })
    }

    pub fn rename(self) -> Result<Renamed> {
        self.file
            .persist(&self.target)
            .map_err(|error| Error::io("write", &self.target, error.error))?;
        Ok(Renamed(self.target))
    }
}

#[must_use]
pub(super) struct Renamed(PathBuf);

impl Renamed {
    /// Makes the rename last. Not every folder can be synced, and the file is replaced either way.
    pub fn sync(self) {
        _ = File::open(folder_of(&self.0)).and_then(|folder| folder.sync_all());
    }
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

/// A draft that cannot be removed, such as another user's, is no reason to fail.
pub(super) fn remove_abandoned_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(draft) = File::open(entry.path())
            && draft.try_lock_shared().is_ok()
        {
            _ = std::fs::remove_file(entry.path());
        }
    }
}

/// A new, locked file with the rights that `target` has, or would be made with.
fn draft_for(target: &Path, folder: &Path) -> io::Result<NamedTempFile> {
    let (mut builder, old) = (tempfile::Builder::new(), target.metadata().ok());
    match &old {
        Some(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        #[cfg(unix)]
        None => _ = builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666)),
        _ => {}
    }
    loop {
        let draft = builder.prefix(DRAFT_PREFIX).tempfile_in(folder)?;
        // Where files cannot be locked, none is taken for abandoned either.
        _ = draft.as_file().lock();
        // Another writer may have removed it before it was locked.
        if draft.path().try_exists()? {
            old.iter().try_for_each(|old| copy_rights(target, old, draft.as_file()))?;
            return Ok(draft);
        }
    }
}

#[cfg(unix)]
fn copy_rights(target: &Path, old: &Metadata, draft: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    // Only root may give a file away, and others only to a group of their own.
    let keeps_group = fchown(draft, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(draft, None, Some(old.gid())))
        .is_ok();
    copy_access_list(keeps_group.then_some(target), draft)?;
    let mode = if keeps_group { old.mode() } else { for_another_group(old.mode()) };
    draft.set_permissions(PermissionsExt::from_mode(mode))
}

/// Another group gets what everyone has, and not what the old one had.
#[cfg(unix)]
fn for_another_group(mode: u32) -> u32 {
    mode & (!0o070 | mode << 3)
}

#[cfg(not(unix))]
fn copy_rights(_: &Path, old: &Metadata, draft: &File) -> io::Result<()> {
    draft.set_permissions(old.permissions())
}

/// Gives a draft the POSIX ACL of a file, in place of any that its folder gave it. With an ACL, the
/// group's bits in a mode are only a mask, and without it they would become the group's own rights.
#[cfg(target_os = "linux")]
fn copy_access_list(from: Option<&Path>, draft: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
    use rustix::io::Errno;
    const NAME: &str = "system.posix_acl_access";
    const MOST_BYTES: usize = 1 << 16;
    let mut list = vec![0; MOST_BYTES];
    let outcome = match from.map_or(Err(Errno::NODATA), |from| getxattr(from, NAME, &mut list[..]))
    {
        Ok(bytes) => return Ok(fsetxattr(draft, NAME, &list[..bytes], XattrFlags::empty())?),
        Err(Errno::NODATA) => fremovexattr(draft, NAME),
        Err(other) => Err(other),
    };
    if let Err(Errno::NODATA | Errno::NOTSUP) = outcome { Ok(()) } else { Ok(outcome?) }
}

#[cfg(all(unix, not(target_os = "linux")))]
fn copy_access_list(_: Option<&Path>, _: &File) -> io::Result<()> {
    Ok(())
}

#[cfg(unix)]
#[test]
fn another_group_gains_no_right() {
    assert_eq!([0o660, 0o664, 0o604].map(for_another_group), [0o600, 0o644, 0o604]);
}
