//! Running inside a Slurm allocation.

use std::env;
use std::process::{Command, Stdio};

use super::hosts::{self, MAX_RANKS, Slots};

/// Starts one process on a node of the allocation, with all its CPUs there. Without `--unbuffered` its output would wait for
/// the ends of lines.
pub const SRUN: &str =
    "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --mpi=none --cpu-bind=none --unbuffered --quiet";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn is_allocated() -> bool {
    variable("SLURM_JOB_ID").is_some() && variable("SLURM_JOB_NODELIST").is_some()
}

/// The allocation's nodes, each with a slot for each of its tasks.
pub fn slots() -> Result<Vec<Slots>, String> {
    let (nodes, tasks) = (variable("SLURM_JOB_NODELIST").unwrap_or_default(), variable("SLURM_TASKS_PER_NODE"));
    let cannot = |why: String| format!("cannot take the hosts from Slurm: {why}; name them with --host");
    let output = Command::new("scontrol").args(["show", "hostnames", "--", &nodes]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| cannot(format!("cannot run scontrol: {error}")))?;
    let names = Some(String::from_utf8_lossy(&output.stdout)).filter(|_| output.status.success());
    let mut slots = names
        .and_then(|names| hosts::parse(&names).ok())
        .ok_or_else(|| cannot(format!("scontrol does not understand SLURM_JOB_NODELIST={nodes:?}")))?;
    if let Some(tasks) = tasks {
        let counts = counts(&tasks).filter(|counts| counts.len() == slots.len());
        let counts = counts
            .ok_or_else(|| cannot(format!("SLURM_TASKS_PER_NODE={tasks:?} does not describe the nodes {nodes}")))?;
        slots.iter_mut().zip(counts).for_each(|(slots, count)| slots.count = count);
    }
    Ok(slots)
}

/// Reads `4(x2),1`.
fn counts(text: &str) -> Option<Vec<u32>> {
    text.split(',').try_fold(Vec::new(), |mut counts, entry| {
        let (count, times) =
            entry.trim().strip_suffix(')').map_or(Some((entry, "1")), |entry| entry.split_once("(x"))?;
        counts.resize(counts.len() + hosts::count(times)? as usize, hosts::count(count)?);
        (counts.len() <= MAX_RANKS as usize).then_some(counts)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_counts() {
        assert_eq!(counts("4(x2),1"), Some(vec![4, 4, 1]));
        for bad in ["", "0", "2(x0)", "2(3)", "2(x", "1(x1048576),1"] {
            assert_eq!(counts(bad), None, "{bad}");
        }
    }
}
