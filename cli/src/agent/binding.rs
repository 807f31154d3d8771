//! Which CPUs each of a host's ranks runs on.

use std::collections::BTreeSet;
use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::link::protocol::Binding;

/// The CPUs of each of `ranks` ranks that run `threads` threads each, or nothing if they are to stay unbound.
pub fn assign(binding: Binding, ranks: usize, threads: usize) -> Vec<CpuSet> {
    let Ok(mask) = sched_getaffinity(None) else { return Vec::new() };
    let allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect();
    let siblings = |cpu, level| {
        let file = match level {
            Level::Core => "thread_siblings_list",
            Level::Socket => "core_siblings_list",
        };
        parse_list(&fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}")).unwrap_or_default())
    };
    let to_set = |cpus: Vec<usize>| {
        let mut set = CpuSet::new();
        cpus.into_iter().for_each(|cpu| set.set(cpu));
        set
    };
    Machine { allowed, siblings }.deal(binding, ranks, threads).into_iter().map(to_set).collect()
}

#[derive(Clone, Copy)]
enum Level {
    Core,
    Socket,
}

struct Machine<F> {
    allowed: BTreeSet<usize>,
    /// The CPUs that share a core or a socket with a given one.
    siblings: F,
}

impl<F: Fn(usize, Level) -> Vec<usize>> Machine<F> {
    fn deal(&self, binding: Binding, ranks: usize, threads: usize) -> Vec<Vec<usize>> {
        let in_turn = |groups: Vec<Vec<usize>>| groups.into_iter().cycle().take(ranks).collect();
        match binding {
            Binding::None => Vec::new(),
            Binding::Core => in_turn(self.groups(Level::Core).take(ranks).collect()),
            Binding::HardwareThread => in_turn(spread(self.groups(Level::Core).take(ranks).collect())),
            Binding::Socket => {
                let sockets: Vec<_> = self.groups(Level::Socket).collect();
                (0..ranks).map(|rank| sockets[rank * sockets.len() / ranks].clone()).collect()
            }
            Binding::Automatic if ranks.saturating_mul(threads) > self.allowed.len() => Vec::new(),
            Binding::Automatic => {
                let cores: Vec<_> = self.groups(Level::Core).take(ranks * threads).collect();
                let units = if cores.len() == ranks * threads { cores } else { spread(cores) };
                units.chunks(threads).take(ranks).map(<[_]>::concat).collect()
            }
        }
    }

    /// The allowed CPUs by core or by socket. Lazy, so that a small job reads little of a large machine.
    fn groups(&self, level: Level) -> impl Iterator<Item = Vec<usize>> {
        let mut left = self.allowed.clone();
        std::iter::from_fn(move || {
            let first = left.pop_first()?;
            let others = (self.siblings)(first, level).into_iter().filter(|cpu| left.remove(cpu));
            Some([first].into_iter().chain(others).collect())
        })
    }
}

/// Single hardware threads: the first of every core, then the second of every core, and so on.
fn spread(cores: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let mut threads: Vec<_> = cores.into_iter().flat_map(|core| core.into_iter().enumerate()).collect();
    threads.sort_by_key(|&(depth, _)| depth);
    threads.into_iter().map(|(_, cpu)| vec![cpu]).collect()
}

/// Reads the kernel's lists, such as `0-3,8`.
fn parse_list(text: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two cores of two threads, with a core's threads numbered side by side.
    fn deal(allowed: &str, binding: Binding, ranks: usize, threads: usize) -> Vec<Vec<usize>> {
        let siblings = |cpu: usize, level| {
            let width = if matches!(level, Level::Core) { 2 } else { 4 };
            (0..8).filter(|other| other / width == cpu / width).collect()
        };
        Machine { allowed: parse_list(allowed).into_iter().collect(), siblings }.deal(binding, ranks, threads)
    }

    #[test]
    fn the_default_is_cores_then_threads_then_nothing() {
        assert_eq!(deal("0-7", Binding::Automatic, 2, 1), [[0, 1], [2, 3]]);
        assert_eq!(deal("0-7", Binding::Automatic, 5, 1), [[0], [2], [4], [6], [1]]);
        assert!(deal("0-7", Binding::Automatic, 9, 1).is_empty());
    }

    #[test]
    fn threaded_ranks_get_a_core_for_each_thread() {
        assert_eq!(deal("0-7", Binding::Automatic, 2, 2), [[0, 1, 2, 3], [4, 5, 6, 7]]);
        assert!(deal("0-7", Binding::Automatic, 2, usize::MAX).is_empty());
    }

    #[test]
    fn only_allowed_cpus_are_used() {
        assert_eq!(deal("1,4-5\n", Binding::Automatic, 2, 1), [vec![1], vec![4, 5]]);
    }

    #[test]
    fn explicit_bindings_wrap_round() {
        assert_eq!(deal("0-3", Binding::Core, 3, 1), [[0, 1], [2, 3], [0, 1]]);
        assert_eq!(deal("0-3", Binding::HardwareThread, 5, 1), [[0], [2], [1], [3], [0]]);
        assert_eq!(deal("2-5", Binding::Socket, 4, 1), [[2, 3], [2, 3], [4, 5], [4, 5]]);
    }
}
