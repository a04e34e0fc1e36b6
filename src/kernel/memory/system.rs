//! How much more memory the process may take before it fails or is killed.

use sysinfo::{MemoryRefreshKind, System};

/// The least of what the machine, the process's cgroups and its own limits leave.
pub(super) fn available() -> usize {
    let machine = System::new().ok().and_then(|mut machine| {
        machine.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        (machine.total_memory() > 0).then(|| machine.available_memory())
    });
    #[cfg(target_os = "linux")]
    let machine = machine.into_iter().chain(linux::by_cgroups()).chain(linux::by_limits()).min();
    machine.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::read_to_string;
    use std::path::Path;

    use rustix::process::{Resource, getrlimit};

    /// Version 1 writes no limit as nearly 2^63.
    const NO_LIMIT: u64 = 1 << 60;

    /// Where a version of cgroups is mounted, and its files of a limit and of what is used.
    struct Version {
        root: &'static str,
        limits: &'static [&'static str],
        usage: &'static str,
        /// The lines of `memory.stat` that count cached files, which the system gives back on demand.
        cached: [&'static str; 2],
    }

    const FIRST: Version = Version {
        root: "sys/fs/cgroup/memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cached: ["total_inactive_file", "total_active_file"],
    };
    const SECOND: Version = Version {
        root: "sys/fs/cgroup",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cached: ["inactive_file", "active_file"],
    };

    impl Version {
        fn room_in(&self, group: &Path) -> Option<u64> {
            let number =
                |file: &&str| read_to_string(group.join(file)).ok()?.trim().parse::<u64>().ok();
            let limit =
                self.limits.iter().filter_map(number).min().filter(|&limit| limit < NO_LIMIT)?;
            let stat = read_to_string(group.join("memory.stat")).unwrap_or_default();
            let cached = stat
                .lines()
                .filter_map(|line| line.split_once(' '))
                .filter(|(name, _)| self.cached.contains(name));
            let cached: u64 = cached.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
            Some(limit.saturating_sub(number(&self.usage)?.saturating_sub(cached)))
        }
    }

    pub fn by_cgroups() -> Option<u64> {
        by_cgroups_under("/".as_ref())
    }

    /// The memory that cgroups leave this process. A group's ancestors bind it too, and in a
    /// container only the topmost may be visible.
    fn by_cgroups_under(top: &Path) -> Option<u64> {
        let room = |line: &str| {
            let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
            let has_memory = controllers.split(',').any(|each| each == "memory");
            let version =
                if controllers.is_empty() { &SECOND } else { has_memory.then_some(&FIRST)? };
            let groups =
                Path::new(group).ancestors().map(|group| top.join(version.root).join(group));
            groups.filter_map(|group| version.room_in(&group)).min()
        };
        read_to_string(top.join("proc/self/cgroup")).ok()?.lines().filter_map(room).min()
    }

    pub fn by_limits() -> Option<u64> {
        let room = |(resource, field): (Resource, usize)| {
            let limit = getrlimit(resource).current?;
            let pages: u64 =
                read_to_string("/proc/self/statm").ok()?.split(' ').nth(field)?.parse().ok()?;
            Some(limit.saturating_sub(pages * rustix::param::page_size() as u64))
        };
        [(Resource::As, 0), (Resource::Data, 5)].into_iter().filter_map(room).min()
    }

    #[test]
    fn the_tightest_cgroup_counts_less_its_cached_files() {
        let room = |files: &[(&str, &str)]| {
            let top = tempfile::tempdir().unwrap();
            for (path, text) in files.iter().map(|(path, text)| (top.path().join(path), text)) {
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            }
            by_cgroups_under(top.path())
        };
        let second = [
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.current", "900\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n"),
        ];
        let first_in_a_container = [
            ("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "450\n"),
        ];
        assert_eq!(
            [room(&second), room(&second[..2]), room(&first_in_a_container)],
            [Some(400), None, Some(50)]
        );
    }
}

#[test]
fn no_more_is_available_than_the_machine_has() {
    let mut machine = System::new().unwrap();
    machine.refresh_memory();
    assert!(available() as u64 <= machine.total_memory());
}
