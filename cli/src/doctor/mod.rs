//! `ironrail doctor`: checks hosts, and the paths between them. It runs itself under `mpiexec`, as a job would be run.

mod host;
mod transfer;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use self::host::{Examination, Rail};

/// For each of its jobs, in seconds. It includes the remote shell's login.
const TIME_LIMIT: &str = "60";

#[derive(clap::Args)]
pub struct Options {
    /// Check these hosts, as in a,b [default: this host, or those of the Slurm allocation]
    #[arg(short = 'H', long, value_name = "HOSTS", value_hint = clap::ValueHint::Hostname)]
    host: Option<OsString>,
    /// Check the hosts in this file
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with = "host")]
    hostfile: Option<PathBuf>,
    #[arg(long, hide = true)]
    internal_examine: bool,
    #[arg(long, hide = true)]
    internal_transfer: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Verdict {
    Fine,
    /// Jobs run, but not as well as they could.
    Remark,
    Fault,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    verdict: Verdict,
    text: String,
    /// Empty if it is fine.
    cure: String,
}

impl Finding {
    fn fine(text: String) -> Finding {
        Finding { verdict: Verdict::Fine, text, cure: String::new() }
    }

    fn new(verdict: Verdict, text: impl ToString, cure: impl ToString) -> Finding {
        Finding { verdict, text: text.to_string(), cure: cure.to_string() }
    }
}

/// Prints findings as they come.
#[derive(Default)]
struct Chart {
    faults: usize,
    status: u8,
}

impl Chart {
    fn print(&mut self, text: String) {
        self.status |= crate::print("ironrail", text);
    }

    fn note(&mut self, Finding { verdict, text, cure }: &Finding) {
        self.faults += usize::from(*verdict == Verdict::Fault);
        let label = ["ok", "note", "FAIL"][*verdict as usize];
        self.print(
            format!("  {label:<5} {text}\n")
                + &cure.lines().map(|line| format!("          {line}\n")).collect::<String>(),
        );
    }
}

/// Makes the checks, and returns the exit status.
pub fn main(options: &Options) -> u8 {
    if options.internal_examine {
        return crate::print("ironrail", serde_json::to_string(&host::examine()).expect("it is plain data") + "\n");
    } else if options.internal_transfer {
        return transfer::take_part();
    }
    let list = options.host.iter().flat_map(|list| ["--host".into(), list.clone()]);
    let list: Vec<OsString> =
        list.chain(options.hostfile.iter().flat_map(|file| ["--hostfile".into(), file.into()])).collect();
    let Ok(hosts) = crate::mpiexec::hosts_of(&list).inspect_err(|mistake| crate::complain("ironrail", mistake)) else {
        return 2;
    };

    let (mut chart, mut reached) = (Chart::default(), Vec::<(&str, Vec<Rail>)>::new());
    for host in &hosts {
        chart.print(format!("{host}\n"));
        let answer = job(&[(host, Vec::new())], "--internal-examine");
        match answer
            .and_then(|text| serde_json::from_str(&text).map_err(|_| "it runs another version of Ironrail".into()))
        {
            Ok(Examination { findings, rails }) => {
                findings.iter().for_each(|finding| chart.note(finding));
                chart.note(&transfer::within(host));
                reached.push((host, rails));
            }
            Err(why) => chart.note(&Finding::new(
                Verdict::Fault,
                why,
                format!("ssh {host} true    # must work with no password"),
            )),
        }
    }
    // Every pair of hosts would take quadratic time, so each is tried with the first.
    if let Some((first, others)) = reached.split_first() {
        for other in if others.is_empty() { &reached[..] } else { others } {
            if other.0 != first.0 || !first.1.is_empty() {
                chart.print(format!("{} to {}\n", first.0, other.0));
                transfer::between(first, other).iter().for_each(|finding| chart.note(finding));
            }
        }
    }
    chart.print(match chart.faults {
        0 => "No fault was found.\n".into(),
        1 => "1 fault was found.\n".into(),
        faults => format!("{faults} faults were found.\n"),
    });
    chart.status | u8::from(chart.faults > 0)
}

/// Runs this command with `role`, as a rank on each host with its settings. Gives its output, or the first complaint.
fn job(ranks: &[(&str, Vec<(&str, &str)>)], role: &str) -> Result<String, String> {
    let program = std::env::current_exe().map_err(|error| format!("cannot find this program's own path: {error}"))?;
    let mut command = Command::new(&program);
    command.args(["mpiexec", "--timeout", TIME_LIMIT, "-genv", "IRONRAIL_STATS", "0"]);
    for (index, (host, settings)) in ranks.iter().enumerate() {
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_string() };
        command.args((index > 0).then_some(":")).args(["-n", "1", "--host", &host]);
        command
            .args(settings.iter().flat_map(|&(name, value)| ["-env", name, value]))
            .arg(&program)
            .args(["doctor", role]);
    }
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run mpiexec: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        false => {
            Err(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it failed, and said nothing").into())
        }
    }
}
