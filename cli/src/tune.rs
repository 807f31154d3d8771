//! `ironrail tune`: times each collective algorithm on the ranks that it is given, and writes a table of the quickest.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ironrail::{Communicator, Info};
use ironrail_collectives::{Algorithm, Kind, Rule, Table};

use crate::bench::{self, Sizes};

const NAME: &str = "ironrail tune";

/// Sizes at which a rank's blocks would need more memory than this are left out.
const MOST_BYTES: usize = 256 << 20;
/// The algorithm for the last size stays unless another takes less than this share of its time.
const MARGIN: f64 = 0.93;

const AFTER_HELP: &str = "\
Run it as your jobs run: mpiexec -n 256 --hostfile hosts ironrail tune -o cluster.tuning
It measures all the ranks, then the first half, the first quarter and so on. Jobs load the table with IRONRAIL_TUNING=FILE.";

#[derive(clap::Args, Debug)]
#[command(after_help = AFTER_HELP)]
pub struct Options {
    /// Where to write the table
    #[arg(short, long, value_name = "FILE", default_value = "ironrail.tuning")]
    output: PathBuf,
    /// How many ranks to start on this host, if no launcher has started any [default: one for each CPU]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u32).range(2..))]
    ranks: Option<u32>,
    /// The sizes of a message, a vector or a block: a list such as 8,4K,1M, or a range such as 1..64K
    #[arg(short, long, default_value = "8,64,512,2K,8K,32K,128K,1M", allow_hyphen_values = true)]
    sizes: Sizes,
    /// Seconds to spend on each algorithm at each size, at least
    #[arg(short, long, value_name = "SECONDS", default_value = "0.05", value_parser = bench::seconds)]
    time: Duration,
}

/// Runs the command, and returns the exit status.
pub fn main(options: &Options) -> u8 {
    let outcome = if ironrail_bootstrap::is_launched() { as_rank(options) } else { Err(launch(options)) };
    outcome.map_or_else(
        |problem| {
            crate::complain(NAME, problem);
            1
        },
        |()| 0,
    )
}

/// Becomes the launcher, and returns only if it cannot.
fn launch(options: &Options) -> String {
    let ranks =
        options.ranks.map_or(std::thread::available_parallelism().map_or(2, usize::from).max(2), |it| it as usize);
    let cause = std::env::current_exe().map_or_else(
        |cause| cause,
        |program| {
            let mut command = Command::new(&program);
            command.args(["mpiexec", "-n", &ranks.to_string()]).arg(&program).args(std::env::args_os().skip(1)).exec()
        },
    );
    format!("cannot start the ranks: {cause}")
}

fn as_rank(options: &Options) -> Result<(), String> {
    let path = &options.output;
    let unwritable = |cause| format!("cannot write to {}: {cause}; give --output another file", path.display());
    let outcome = ironrail::run(|world| {
        // Only rank 0 says what is wrong, and the others leave quietly.
        let ready = match world.size() {
            1 => Err("it needs at least 2 ranks".to_owned()),
            _ if world.rank() == 0 => write(path, None).map_err(unwritable),
            _ => Ok(()),
        };
        if world.all_reduce_value(u8::from(ready.is_err()), ironrail::op::Max)? != 0 {
            return Ok(ready.map(|()| None));
        }
        let table = measure(world, options)?;
        Ok(Ok((world.rank() == 0).then_some(table)))
    });
    let Some(table) = outcome.map_err(|error| error.to_string())?? else { return Ok(()) };
    write(path, Some(&table)).map_err(unwritable)?;
    crate::complain(NAME, format_args!("wrote {0}; jobs load it with IRONRAIL_TUNING={0}", path.display()));
    Ok(())
}

/// Replaces the file in one step, or with no table only sees that it could.
fn write(path: &Path, table: Option<&Table>) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    } else if path.exists() && !path.is_file() {
        return table.map_or(Ok(()), |table| std::fs::write(path, table.to_string()));
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let mut file = std::fs::File::create_new(&draft)?;
    let written = table.map_or(Ok(()), |table| write!(file, "{table}").and_then(|()| std::fs::rename(&draft, &path)));
    _ = std::fs::remove_file(&draft);
    written
}

/// Only rank 0's table is whole.
fn measure(world: &Communicator, options: &Options) -> Result<Table, bench::Error> {
    let kinds: Vec<_> = Kind::ALL.iter().filter(|kind| kind.algorithms().len() > 1).collect();
    let teams: Vec<_> =
        std::iter::successors(Some(world.size()), |size| Some(size / 2).filter(|&half| half >= 2)).collect();
    let (mut table, mut steps) = (Table::default(), 1..);
    for &ranks in &teams {
        if let Some(team) = world.split_optional((world.rank() < ranks).then_some(0), 0)? {
            let hosts = team.all_reduce_value(u32::from(team.split_by_host(0)?.rank() == 0), ironrail::op::Sum)?;
            for (&&kind, step) in kinds.iter().zip(&mut steps) {
                if world.rank() == 0 {
                    crate::complain(
                        NAME,
                        format_args!("[{step}/{}] {kind} on {ranks} ranks", teams.len() * kinds.len()),
                    );
                }
                let rule = |(up_to, algorithm)| Rule { kind, ranks: ranks as u32, hosts, up_to, algorithm };
                table.rules.extend(ranges(&race(&team, kind, options)?).into_iter().map(rule));
            }
        }
        world.barrier()?;
    }
    Ok(table)
}

/// For each size in rising order, the time of each algorithm that can run here.
type Times = Vec<(usize, Vec<(Algorithm, f64)>)>;

fn race(team: &Communicator, kind: Kind, options: &Options) -> Result<Times, bench::Error> {
    let blocks = if matches!(kind, Kind::Broadcast | Kind::Reduce | Kind::Allreduce) { 1 } else { team.size() };
    let mut sizes = if kind == Kind::Barrier { vec![0] } else { options.sizes.as_slice().to_vec() };
    sizes.retain(|bytes| bytes.saturating_mul(blocks) <= MOST_BYTES);
    sizes.sort_unstable();
    sizes.dedup();
    let mut times: Times = sizes.into_iter().map(|bytes| (bytes, Vec::new())).collect();
    for &algorithm in kind.algorithms() {
        let mut info = Info::new();
        info.set("ironrail_coll_algorithms", &format!("{kind}={algorithm}"))?;
        let (comm, counter) = (team.duplicate_with(&info)?, format!("coll.{kind}.{algorithm}"));
        for (bytes, row) in &mut times {
            let before = team.counters().remove(&counter);
            let time = bench::time_collective(team, &comm, kind, *bytes, options.time)?;
            if team.counters().remove(&counter) == before {
                break;
            }
            row.push((algorithm, time));
        }
    }
    Ok(times)
}

/// The longest size for each winner. Two meet halfway between their sizes, on a logarithmic scale.
fn ranges(times: &Times) -> Vec<(usize, Algorithm)> {
    let mut ranges = Vec::<(usize, Algorithm)>::new();
    for (at, (bytes, row)) in times.iter().enumerate() {
        let holder = ranges.last().map(|&(_, algorithm)| algorithm);
        let handicapped = |&(algorithm, time): &(_, f64)| if Some(algorithm) == holder { time * MARGIN } else { time };
        let Some(&(winner, _)) = row.iter().min_by(|a, b| handicapped(a).total_cmp(&handicapped(b))) else { continue };
        ranges.pop_if(|(_, last)| *last == winner);
        ranges.push((times.get(at + 1).map_or(usize::MAX, |(next, _)| (bytes * next).isqrt()), winner));
    }
    ranges
}

#[cfg(test)]
mod tests {
    use ironrail_collectives::Algorithm::{Flat, Ring};

    use super::*;

    #[test]
    fn a_winner_gives_way_only_to_a_clear_one() {
        let times = [(8, 2.0), (64, 0.95), (256, 0.5), (1024, 1.05)]
            .map(|(bytes, ring)| (bytes, vec![(Flat, 1.0), (Ring, ring)]));
        assert_eq!(ranges(&times.into()), [(128, Flat), (usize::MAX, Ring)]);
    }
}
