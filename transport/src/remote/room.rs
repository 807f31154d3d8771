//! How much more memory this process can back. Backing more would wake the kernel's out-of-memory killer, and not fail.

use std::io;
use std::path::Path;

/// Where one version of control groups keeps its figures.
struct Hierarchy {
    /// Its name in `/proc/self/cgroup`, and its directory under `/sys/fs/cgroup`.
    controller: &'static str,
    /// The files with a limit and with its use.
    memory: [&'static str; 2],
    swap: [&'static str; 2],
    /// Whether the second limit covers memory and swap together.
    is_joint: bool,
    /// The lines of `memory.stat` that the kernel would reclaim. Shared memory is in none of them.
    reclaimable: &'static [&'static str],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        memory: ["memory.max", "memory.current"],
        swap: ["memory.swap.max", "memory.swap.current"],
        is_joint: false,
        reclaimable: &["active_file", "inactive_file", "slab_reclaimable"],
    },
    Hierarchy {
        controller: "memory",
        memory: ["memory.limit_in_bytes", "memory.usage_in_bytes"],
        swap: ["memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes"],
        is_joint: true,
        reclaimable: &["total_active_file", "total_inactive_file"],
    },
];

/// Fails unless the host, and each control group that this process is in, has `len` bytes to spare.
pub(super) fn check(len: usize) -> io::Result<()> {
    match least(&|path| std::fs::read_to_string(path).unwrap_or_default()) {
        Some((room, whose)) if room < len as u64 => Err(io::Error::other(format!(
            "that is above the {room} bytes that {whose}; ask for less, or use more hosts"
        ))),
        _ => Ok(()),
    }
}

/// The least room, and whose it is. `read` gives a file's text, which is empty if there is no such file.
fn least(read: &impl Fn(&str) -> String) -> Option<(u64, &'static str)> {
    let (meminfo, memberships) = (read("/proc/meminfo"), read("/proc/self/cgroup"));
    let swap = field(&meminfo, "SwapFree:").unwrap_or(0) << 10;
    let host = field(&meminfo, "MemAvailable:").map(|kibibytes| ((kibibytes << 10) + swap, "this host has available"));
    let groups = HIERARCHIES.iter().flat_map(|hierarchy| {
        let ours = Path::new(hierarchy.group_in(&memberships).unwrap_or("/"));
        ours.ancestors().filter_map(move |group| hierarchy.room(group, swap, read))
    });
    groups.map(|room| (room, "the job's control group has left")).chain(host).min()
}

impl Hierarchy {
    fn group_in<'a>(&self, memberships: &'a str) -> Option<&'a str> {
        memberships.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == self.controller).then_some(group)
        })
    }

    /// `None` if the group has no limit.
    fn room(&self, group: &Path, host_swap: u64, read: &impl Fn(&str) -> String) -> Option<u64> {
        let read = |file| read(&format!("/sys/fs/cgroup/{}/{}/{file}", self.controller, group.display()));
        let number = |file| read(file).trim().parse::<u64>().ok();
        let left = |[limit, used]: [&'static str; 2], reclaimable| {
            Some(number(limit)?.saturating_sub(number(used).unwrap_or(0).saturating_sub(reclaimable)))
        };
        let statistics = read("memory.stat");
        let reclaimable = self.reclaimable.iter().filter_map(|name| field(&statistics, name)).sum();
        let memory = left(self.memory, reclaimable)?;
        let with_swap = match self.is_joint {
            true => left(self.swap, reclaimable),
            false => left(self.swap, 0).map(|swap| memory.saturating_add(swap)),
        };
        Some(memory.saturating_add(host_swap).min(with_swap.unwrap_or(u64::MAX)))
    }
}

/// The number that follows `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next() == Some(name)).then(|| words.next()?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMINFO: (&str, &str) = ("/proc/meminfo", "MemAvailable: 100 kB\nSwapFree: 0 kB\n");
    const SWAPPING: (&str, &str) = ("/proc/meminfo", "MemAvailable: 100 kB\nSwapFree: 1 kB\n");

    /// The last file of a name counts.
    fn room(files: &[&[(&str, &str)]]) -> u64 {
        let files = files.concat();
        let find = |path: &str| files.iter().rfind(|file| Path::new(file.0) == Path::new(path));
        least(&|path| find(path).map_or("", |file| file.1).into()).unwrap().0
    }

    #[test]
    fn a_group_has_its_limit_less_what_it_cannot_reclaim() {
        let job = &[
            MEMINFO,
            ("/proc/self/cgroup", "0::/job/step\n"),
            ("/sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("/sys/fs/cgroup/job/memory.max", "9000\n"),
            ("/sys/fs/cgroup/job/memory.current", "8000\n"),
            ("/sys/fs/cgroup/job/memory.stat", "file 4300\nshmem 4000\ninactive_file 200\nactive_file 100\n"),
        ];
        assert_eq!(room(&[job]), 1300);
        assert_eq!(room(&[job, &[("/sys/fs/cgroup/job/memory.current", "9999\n")]]), 0);
        assert_eq!(room(&[job, &[("/sys/fs/cgroup/job/memory.max", "max\n")]]), 100 << 10);
        assert_eq!(room(&[job, &[SWAPPING]]), 1300 + 1024);
        assert_eq!(room(&[job, &[SWAPPING, ("/sys/fs/cgroup/job/memory.swap.max", "50\n")]]), 1350);
    }

    #[test]
    fn so_has_a_group_of_the_first_version() {
        let job = &[
            SWAPPING,
            ("/proc/self/cgroup", "5:cpu:/\n4:hugetlb,memory:/job\n"),
            ("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9000\n"),
            ("/sys/fs/cgroup/memory/job/memory.usage_in_bytes", "8000\n"),
            ("/sys/fs/cgroup/memory/job/memory.stat", "inactive_file 7\ntotal_inactive_file 300\n"),
            ("/sys/fs/cgroup/memory/job/memory.memsw.usage_in_bytes", "8100\n"),
        ];
        assert_eq!(room(&[job]), 1300 + 1024);
        assert_eq!(room(&[job, &[("/sys/fs/cgroup/memory/job/memory.memsw.limit_in_bytes", "9000\n")]]), 1200);
    }
}
