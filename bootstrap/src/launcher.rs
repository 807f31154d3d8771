//! Finding out who started this process.

use std::env;
use std::sync::Arc;

use crate::pmi::client::Client;
use crate::{Error, Job, MAX_RANKS, in_process, pmix, settings, warn};

/// The variable in which our launcher gives its ranks its own path, so that they can spawn.
pub const LAUNCHER_VARIABLE: &str = "_IRONRAIL_LAUNCHER";

/// The variable that gives a spawned job the port of its parents.
pub const PARENT_VARIABLE: &str = "_IRONRAIL_PARENT";

/// Joins the job that this process was started in, or makes it a job of one rank if no launcher started it.
///
/// Rank 0 also warns, on standard error, of `IRONRAIL_*` variables that are not settings.
///
/// # Errors
/// If the launcher cannot be reached. The processes of such a launcher never run as separate jobs of one rank.
pub fn join() -> Result<Arc<dyn Job>, Error> {
    let job = match detect(variable)? {
        Start::Alone => in_process(&[0]).remove(0),
        Start::Pmi { fd, rank, size } => Arc::new(Client::inherit(fd, rank, size)?),
        Start::Pmix => Arc::new(pmix::Client::join()?),
    };
    if job.rank() == 0 {
        settings::unknown_names(env::vars_os()).into_iter().for_each(warn);
    }
    Ok(job)
}

/// Whether a launcher started this process, be it one that [`join`] refuses.
pub fn is_launched() -> bool {
    !matches!(detect(variable), Ok(Start::Alone))
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

#[derive(Debug, PartialEq)]
enum Start {
    Alone,
    Pmi { fd: i32, rank: u32, size: u32 },
    Pmix,
}

const USE_OURS: &str = "start it with Ironrail's mpiexec";

/// The variable that betrays a launcher, its name, and what to do. The first that is set decides. Those that hold the
/// job's size come first, since a job of one rank needs no launcher.
const FOREIGN: [(&str, &str, &str); 5] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's mpiexec", USE_OURS),
    ("MV2_COMM_WORLD_SIZE", "MVAPICH's mpirun_rsh", USE_OURS),
    ("SLURM_STEP_NUM_TASKS", "Slurm's srun", "use `srun --mpi=pmi2` or `srun --mpi=pmix`, or Ironrail's mpiexec"),
    ("PMI_SIZE", "a launcher that gave it no PMI_FD", USE_OURS),
    ("PMI_PORT", "a launcher that gave it no PMI_FD", USE_OURS),
];

fn detect(variable: impl Fn(&str) -> Option<String>) -> Result<Start, Error> {
    let is_set = |name| variable(name).is_some_and(|value| !value.is_empty());
    let number = |name: &'static str, low: u32, high: u32| {
        let value = variable(name).unwrap_or_default();
        value.trim().parse().ok().filter(|number| (low..=high).contains(number)).ok_or_else(|| Error::BadSetting {
            variable: name,
            value,
            detail: Some("a launcher that sets PMI_FD must also set PMI_RANK and PMI_SIZE".into()),
            allowed: format!("an integer from {low} to {high}"),
        })
    };
    if is_set("PMI_FD") {
        let fd = number("PMI_FD", 0, i32::MAX as u32)? as i32;
        let size = number("PMI_SIZE", 1, MAX_RANKS)?;
        return Ok(Start::Pmi { fd, rank: number("PMI_RANK", 0, size - 1)?, size });
    }
    match FOREIGN.into_iter().find(|(name, ..)| is_set(name)) {
        Some((name, ..)) if number(name, 1, 1).is_ok() && !is_set("PMIX_NAMESPACE") => Ok(Start::Alone),
        _ if is_set("PMIX_NAMESPACE") => Ok(Start::Pmix),
        Some((name, launcher, cure)) => Err(Error::ForeignLauncher { launcher, variable: name, cure }),
        None => Ok(Start::Alone),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(variables: &[(&str, &str)]) -> Result<Start, String> {
        detect(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn pmi_wins_over_an_outer_launcher() {
        let variables = [("PMI_FD", "5"), ("PMI_RANK", "1"), ("PMI_SIZE", "2"), ("SLURM_STEP_NUM_TASKS", "8")];
        assert_eq!(start(&variables), Ok(Start::Pmi { fd: 5, rank: 1, size: 2 }));
    }

    #[test]
    fn foreign_launchers_are_named() {
        assert!(start(&[("OMPI_COMM_WORLD_SIZE", "2")]).unwrap_err().contains("Open MPI"));
        assert!(start(&[("SLURM_STEP_NUM_TASKS", "4")]).unwrap_err().contains("--mpi=pmi2"));
        assert_eq!(start(&[("OMPI_COMM_WORLD_SIZE", "2"), ("PMIX_NAMESPACE", "x")]), Ok(Start::Pmix));
        assert!(start(&[("PMI_SIZE", "2")]).unwrap_err().contains("no PMI_FD"));
    }

    #[test]
    fn one_process_needs_no_launcher() {
        assert_eq!(start(&[]), Ok(Start::Alone));
        assert_eq!(start(&[("SLURM_STEP_NUM_TASKS", "1")]), Ok(Start::Alone));
    }

    #[test]
    fn a_rank_must_be_in_the_job() {
        let error = start(&[("PMI_FD", "5"), ("PMI_RANK", "2"), ("PMI_SIZE", "2")]).unwrap_err();
        assert!(error.contains("PMI_RANK=\"2\"") && error.contains("from 0 to 1"), "{error}");
    }
}
