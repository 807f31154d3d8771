//! Where a team's ranks are: on which hosts, and there on which sockets or last-level caches.

use std::hash::Hash;
use std::path::Path;

use ironrail_transport::remote::Reach;
use ironrail_transport::{Endpoint, Team};
use rustc_hash::FxHashMap;

/// What selection knows of a team. It is the same on all its ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub size: u32,
    pub hosts: u32,
    /// All ranks take turns on one host's cores, so each wait for a message costs a trip through the scheduler.
    pub is_crowded: bool,
    /// There are several ranks, and they reach each other by shared memory.
    pub is_near: bool,
    /// Each host has a run of consecutive ranks.
    pub is_blocked: bool,
}

impl Shape {
    pub fn of(endpoint: &Endpoint, team: &Team) -> Shape {
        let mut hosts = endpoint.hosts_of(team.members());
        hosts.dedup();
        let runs = hosts.len();
        hosts.sort_unstable();
        hosts.dedup();
        let size = team.size();
        Shape {
            size,
            hosts: hosts.len() as u32,
            // Two ranks exchange in one round anyway.
            is_crowded: size > 2 && hosts.len() == 1 && endpoint.is_oversubscribed(),
            is_near: size > 1 && team.members().iter().all(|peer| endpoint.reach(peer) != Reach::Network),
            is_blocked: runs == hosts.len(),
        }
    }
}

/// What divides a host's ranks into groups.
#[derive(Clone, Debug, Default)]
pub(crate) enum Division {
    /// Nothing, as far as is known.
    #[default]
    Unknown,
    /// So many runs of ranks.
    Even(u32),
    /// The [`domain`] of each rank.
    Domains(Vec<u32>),
}

pub(crate) struct Layout {
    /// The ranks of each host, in the order of their first ranks.
    pub hosts: Vec<Vec<u32>>,
    division: Division,
}

impl Layout {
    pub fn of(endpoint: &Endpoint, team: &Team, division: Division) -> Layout {
        let hosts = sort_by((0..).zip(endpoint.hosts_of(team.members())));
        Layout { hosts, division }
    }

    pub fn by_host(hosts: &[u32]) -> Layout {
        Layout { hosts: sort_by((0..).zip(hosts)), division: Division::Unknown }
    }

    /// One group on each host.
    pub fn whole_hosts(self) -> Vec<Vec<Vec<u32>>> {
        self.hosts.into_iter().map(|host| vec![host]).collect()
    }

    /// The groups of each host. Where a host has more than another, some are merged.
    pub fn groups(self) -> Vec<Vec<Vec<u32>>> {
        let divide = |host: &Vec<u32>| {
            sort_by(host.iter().enumerate().map(|(place, &rank)| match &self.division {
                Division::Unknown => (rank, 0),
                Division::Even(count) => (rank, place * *count as usize / host.len()),
                Division::Domains(domains) => (rank, domains[rank as usize] as usize),
            }))
        };
        let hosts: Vec<_> = self.hosts.iter().map(divide).collect();
        let fewest = hosts.iter().map(Vec::len).min().unwrap_or(1);
        let merge = |groups: Vec<Vec<u32>>| {
            let mut merged = vec![Vec::new(); fewest];
            groups.iter().enumerate().for_each(|(at, group)| merged[at * fewest / groups.len()].extend(group));
            merged
        };
        hosts.into_iter().map(merge).collect()
    }
}

/// The ranks that have each key, in the order in which the keys first come.
fn sort_by<K: Hash + Eq>(keyed: impl Iterator<Item = (u32, K)>) -> Vec<Vec<u32>> {
    let (mut lists, mut places) = (Vec::<Vec<u32>>::new(), FxHashMap::default());
    for (rank, key) in keyed {
        let place = *places.entry(key).or_insert(lists.len());
        lists.resize_with(lists.len().max(place + 1), Vec::new);
        lists[place].push(rank);
    }
    lists
}

/// Names the last-level cache, or else the socket, of the first CPU that this process may use. So ranks that are not bound
/// are all in one.
pub(crate) fn domain() -> u32 {
    let allowed = rustix::thread::sched_getaffinity(None).ok();
    let first = allowed.and_then(|allowed| (0..rustix::thread::CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu)));
    first.map_or(0, |cpu| domain_of(&Path::new("/sys/devices/system/cpu").join(format!("cpu{cpu}"))))
}

/// The first of the CPUs that share with this one.
fn domain_of(cpu: &Path) -> u32 {
    let first = |list: &str| {
        std::fs::read_to_string(cpu.join(list)).ok()?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    ["cache/index3/shared_cpu_list", "topology/core_siblings_list"].into_iter().find_map(first).unwrap_or(0)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_cpus_domain_is_its_cache_or_else_its_socket() {
        let cpu = tempfile::tempdir().unwrap();
        let write = |file: &str, text| {
            std::fs::create_dir_all(cpu.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(cpu.path().join(file), text).unwrap();
            domain_of(cpu.path())
        };
        assert_eq!(domain_of(cpu.path()), 0);
        assert_eq!(write("topology/core_siblings_list", "64-127\n"), 64);
        assert_eq!(write("cache/index3/shared_cpu_list", "72-79,200-207\n"), 72);
    }

    #[test]
    fn all_hosts_get_as_many_groups() {
        let groups = |division| Layout { hosts: vec![vec![0, 1, 2, 3], vec![4, 5, 6]], division }.groups();
        assert_eq!(groups(Division::Even(2)), [vec![vec![0, 1], vec![2, 3]], vec![vec![4, 5], vec![6]]]);
        assert_eq!(groups(Division::Even(9))[0], [vec![0, 1], vec![2], vec![3]]);
        let domains = Division::Domains(vec![0, 8, 16, 24, 0, 8, 0]);
        assert_eq!(groups(domains), [vec![vec![0, 1], vec![2, 3]], vec![vec![4, 6], vec![5]]]);
    }
}
