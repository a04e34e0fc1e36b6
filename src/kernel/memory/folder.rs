//! Where spill files go by default.

use std::path::{Path, PathBuf};

/// The system's temporary folder, unless that is itself in memory. Then it is the first of the usual
/// other places that is on a disk and takes a file.
pub(super) fn on_a_disk() -> Option<PathBuf> {
    let home = std::env::home_dir();
    let others = [Some("/var/tmp".into()), home.as_ref().map(|home| home.join(".cache")), home];
    first_on_a_disk(std::env::temp_dir(), others.into_iter().flatten())
}

fn first_on_a_disk(usual: PathBuf, mut others: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    match is_in_memory(&usual) {
        false => Some(usual),
        true => others.find(|other| !is_in_memory(other) && tempfile::tempfile_in(other).is_ok()),
    }
}

#[cfg(target_os = "linux")]
fn is_in_memory(folder: &Path) -> bool {
    const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    rustix::fs::statfs(folder).is_ok_and(|system| TMPFS_AND_RAMFS.contains(&(system.f_type as u32)))
}

/// Other systems keep their temporary folder on a disk.
#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_in_memory_is_passed_over() {
    let [shared, absent, disk] =
        ["/dev/shm", "/no/such/folder", env!("CARGO_MANIFEST_DIR")].map(PathBuf::from);
    let others = [shared.clone(), absent, disk.clone()];
    assert_eq!(first_on_a_disk(shared.clone(), others.iter().cloned()), Some(disk));
    assert_eq!(first_on_a_disk(shared, others.iter().take(2).cloned()), None);
}
