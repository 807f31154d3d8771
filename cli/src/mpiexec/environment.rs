//! The variables that ranks get.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ironrail_bootstrap::settings::{self, Settings, WARNED_VARIABLE};
use ironrail_bootstrap::{LAUNCHER_VARIABLE, PARENT_VARIABLE};

use super::options::Options;

pub type Variables = Vec<(OsString, OsString)>;

const TRACE: &str = "IRONRAIL_TRACE";

/// Variables that describe a host or a login, and would be wrong on another host.
const STAY_HERE: [&str; 14] = [
    "SLURM_NODEID",
    "HOSTNAME",
    "HOST",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "MAIL",
    "DISPLAY",
    "XAUTHORITY",
    "TMPDIR",
    "KRB5CCNAME",
    "PWD",
    "OLDPWD",
];
const PREFIXES_THAT_STAY_HERE: [&str; 4] = ["SSH_", "XDG_", "DBUS_", "SLURMD_"];

pub struct Environment {
    /// What the options set for all programs.
    pub given: Variables,
    /// The settings of `mpiexec` itself, which `given` affects too.
    pub settings: Settings,
}

impl Environment {
    /// Checks the settings of every program, so that a mistake is reported once and not by each rank.
    pub fn prepare(options: &Options) -> Result<Environment, String> {
        let warn = |text: &dyn std::fmt::Display| crate::complain("mpiexec", format_args!("warning: {text}"));
        let mut given = Variables::new();
        for (name, value) in &options.environment {
            match value.clone().or_else(|| env::var_os(name)) {
                Some(value) => given.push((name.clone(), value)),
                None => warn(&format_args!("-x {name:?} has no effect, because that variable is not set")),
            }
        }
        // A job that a spawned rank starts by hand has no parents.
        if !options.is_spawned && env::var_os(PARENT_VARIABLE).is_some() {
            given.push((PARENT_VARIABLE.into(), OsString::new()));
        }
        given.extend(options.survives.then(|| ("IRONRAIL_SURVIVE".into(), "1".into())));
        let trace = trace_folder(options, &given)?;
        given.extend(trace.map(|folder| (TRACE.into(), folder.into())));
        given.extend(env::current_exe().ok().map(|path| (LAUNCHER_VARIABLE.into(), path.into())));
        let shared: Variables = env::vars_os().chain(given.iter().cloned()).collect();
        let own = || options.parts.iter().map(|part| &part.program.environment);

        let unknown = settings::unknown_names(shared.iter().chain(own().flatten()).map(|(name, value)| (name, value)));
        if !unknown.is_empty() {
            unknown.iter().for_each(|name| warn(name));
            let old = env::var(WARNED_VARIABLE).ok();
            let names: Vec<_> = unknown.into_iter().map(|unknown| unknown.name).chain(old).collect();
            given.push((WARNED_VARIABLE.into(), names.join(",").into()));
        }

        let read = |own: &Variables| {
            // A value that a later one overrides is never seen, so it may be wrong.
            let last: std::collections::BTreeMap<_, _> = shared.iter().chain(own).map(|(k, v)| (k, v)).collect();
            Settings::from_vars(last).map_err(|error| error.to_string())
        };
        let mut settings: Vec<_> = own().map(read).collect::<Result<_, _>>()?;
        if settings.iter().any(|it| (it.survive, it.check) != (settings[0].survive, settings[0].check)) {
            return Err(
                "IRONRAIL_SURVIVE and IRONRAIL_CHECK must be the same for all programs; set them with -genv".into()
            );
        }
        Ok(Environment { given, settings: settings.swap_remove(0) })
    }

    /// What to set on another host: this process's variables too, which a local agent has anyway.
    pub fn for_remote_host(&self) -> Variables {
        env::vars_os().filter(|(name, _)| travels(name)).chain(self.given.iter().cloned()).collect()
    }
}

/// The folder to trace into, by a path that does not depend on a rank's directory. A spawned job has one of its own in it.
fn trace_folder(options: &Options, given: &Variables) -> Result<Option<PathBuf>, String> {
    let set =
        given.iter().rfind(|(name, _)| name == TRACE).map(|(_, value)| value.clone()).or_else(|| env::var_os(TRACE));
    let Some(named) = options.trace.clone().or(set.filter(|it| !it.as_bytes().trim_ascii().is_empty())) else {
        return Ok(None);
    };
    let mut folder = std::path::absolute(&named).map_err(|error| format!("cannot trace into {named:?}: {error}"))?;
    if options.is_spawned {
        folder.push(format!("spawned-{:08x}", u128::from_ne_bytes(ironrail_transport::random_bytes()) as u32));
    }
    // A setting loses the spaces around it.
    folder.push("");
    let mut files = folder.read_dir().into_iter().flatten().flatten();
    if files.any(|file| file.file_name().to_str().is_some_and(ironrail_trace::is_trace_file)) {
        return Err(format!("{named:?} already holds a trace; remove it, or trace into another folder"));
    }
    Ok(Some(folder))
}

fn travels(name: &OsStr) -> bool {
    !STAY_HERE.iter().any(|other| name == *other)
        && !PREFIXES_THAT_STAY_HERE.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}
