//! Which ports a rank prefers: quick ones, and of those the ones beside its CPUs.

use std::path::Path;

/// What is known of a port before it is chosen.
pub(super) struct Prospect<'a> {
    pub device: &'a str,
    pub software: bool,
    pub megabits_per_second: Option<u32>,
}

/// Each port's [distance](crate::fabric::face::Face::distance), for a rank that may run on the CPUs that `runs_on` allows.
pub(super) fn distances(sysfs: &Path, runs_on: impl Fn(usize) -> bool, ports: &[Prospect<'_>]) -> Vec<u8> {
    let hardware = ports.iter().filter(|port| !port.software);
    let quickest = hardware.filter_map(|port| port.megabits_per_second).max().unwrap_or(0);
    let distance = |port: &Prospect<'_>| {
        let is_slow = port.megabits_per_second.is_some_and(|speed| speed < quickest / 2);
        let is_far = local_cpus(sysfs, port.device).is_some_and(|cpus| !cpus.into_iter().any(&runs_on));
        // Each outweighs the lesser ones at both ends of a lane.
        u8::from(port.software) << 4 | u8::from(is_slow) << 2 | u8::from(is_far)
    };
    ports.iter().map(distance).collect()
}

/// The CPUs beside a device, if the kernel knows them.
fn local_cpus(sysfs: &Path, device: &str) -> Option<Vec<usize>> {
    let read = |path: String| std::fs::read_to_string(sysfs.join(path)).ok();
    let attribute = |name| read(format!("class/infiniband/{device}/device/{name}"));
    attribute("local_cpulist").and_then(|list| parse(&list)).or_else(|| {
        let node: u32 = attribute("numa_node")?.trim().parse().ok()?;
        parse(&read(format!("devices/system/node/node{node}/cpulist"))?)
    })
}

/// Reads a list such as `0-3,8`.
fn parse(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(usize::from));
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(device: &str, megabits: u32) -> Prospect<'_> {
        Prospect { device, software: device.starts_with("rxe"), megabits_per_second: Some(megabits) }
    }

    #[test]
    fn a_port_is_far_only_if_the_kernel_says_that_none_of_the_ranks_cpus_is_beside_it() {
        let sysfs = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("class/infiniband/left/device/local_cpulist", "0-3,8\n"),
            ("class/infiniband/right/device/local_cpulist", "\n"),
            ("class/infiniband/right/device/numa_node", "1\n"),
            ("devices/system/node/node1/cpulist", "4-7,9\n"),
            ("class/infiniband/unplaced/device/numa_node", "-1\n"),
        ] {
            let path = sysfs.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let ports = ["left", "right", "unplaced", "absent"].map(|device| port(device, 100_000));
        for (cpus, expected) in
            [(&[3][..], [0, 1, 0, 0]), (&[8], [0, 1, 0, 0]), (&[4, 9], [1, 0, 0, 0]), (&[0, 7], [0; 4])]
        {
            assert_eq!(distances(sysfs.path(), |cpu| cpus.contains(&cpu), &ports), expected, "{cpus:?}");
        }
        let ports = [port("rxe0", 400_000), port("left", 25_000), port("right", 200_000), port("left", 100_000)];
        assert_eq!(distances(sysfs.path(), |cpu| cpu == 0, &ports), [16, 4, 1, 0]);
    }
}
