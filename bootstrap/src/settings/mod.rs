//! The `IRONRAIL_*` environment variables, each declared once with its type, default and help.

mod channels;
mod collective;
mod declare;
mod rc;
mod rma;
mod spelling;
mod syntax;
mod tcp;
mod transport;
mod ud;

use std::ffi::OsStr;

use channels::Channels;
pub use channels::{ChannelKind, ChannelSet};
pub use collective::{COMPONENT_PREFIX, CollectiveSettings};
pub use declare::Description;
use declare::settings;
pub use rc::{Noncontiguous, RcSettings, Rendezvous};
pub use rma::RmaSettings;
pub use spelling::{UnknownName, WARNED_VARIABLE, unknown_names};
use syntax::{Integer, List, Optional, Switch, Text};
pub use tcp::{Interface, Subnet, TcpSettings};
pub use transport::{Emulation, HelperPolicy, TransportSettings};
pub use ud::UdSettings;

use crate::Error;

/// How the name of every setting starts.
pub const PREFIX: &str = "IRONRAIL_";

settings! {
    /// Every setting.
    pub struct Settings {
        /// The channels that may carry messages. With `rc` alone, even ranks on one host talk through the device.
        channels: ChannelSet = ChannelSet::default(), "IRONRAIL_CHANNELS", Channels;

        /// The RDMA devices that may be used, as in `mlx5_0` or, with a port, `mlx5_0:2`. By default, any may be.
        devices: Vec<String> = Vec::new(), "IRONRAIL_DEVICES", List(Text("device names"));

        /// Print each rank's counters on standard error when it finalizes.
        stats: bool = false, "IRONRAIL_STATS", Switch;

        /// Check that collectives agree in kind, root, size and type, and that receives have their messages' types. It is slow.
        check: bool = false, "IRONRAIL_CHECK", Switch;

        /// Let the job go on when ranks die. `mpiexec --survive` sets it.
        survive: bool = false, "IRONRAIL_SURVIVE", Switch;

        /// Record each rank's calls in this folder, for `ironrail trace`. `mpiexec --trace` sets it.
        trace: String = String::new(), "IRONRAIL_TRACE", Text("a folder");

        /// How many MiB of trace a thread may write.
        trace_mib: u64 = 4096, "IRONRAIL_TRACE_MIB", Integer(1..=1 << 30);

        /// The remote shell through which `mpiexec` reaches other hosts. By default `ssh`, or in a Slurm allocation `srun`.
        rsh: String = String::new(), "IRONRAIL_RSH", Text("a command, with any arguments");

        /// After how many seconds `mpiexec` takes a host that does not answer for dead. With 0 it never does.
        host_timeout: u32 = 30, "IRONRAIL_HOST_TIMEOUT", Integer(0..=86_400);

        /// How many seconds `mpiexec` lets ranks run after it has signalled them to end. By default 1 after a failure, and otherwise 5.
        grace_seconds: Option<u64> = None, "IRONRAIL_GRACE_SECONDS", Optional(Integer(0..=86_400));

        /// The library for a launcher that offers PMIx. By default, `libpmix.so.2`.
        pmix_library: String = String::new(), "IRONRAIL_PMIX_LIBRARY", Text("a file");

        /// How many seconds `MPI_Comm_connect` waits for an accept, unless the info key `timeout` says.
        connect_timeout: u64 = 120, "IRONRAIL_CONNECT_TIMEOUT", Integer(1..=31_536_000);

        /// Where published names are kept, which all hosts must share. By default, `~/.cache/ironrail/names`.
        name_folder: String = String::new(), "IRONRAIL_NAME_FOLDER", Text("a folder");

        /// The C compiler that `mpicc` runs.
        cc: String = "cc".into(), "IRONRAIL_CC", Text("a command, with any arguments");

        /// The C++ compiler that `mpicxx` runs.
        cxx: String = "c++".into(), "IRONRAIL_CXX", Text("a command, with any arguments");

        /// The Fortran compiler that `mpifort` runs.
        fc: String = "gfortran".into(), "IRONRAIL_FC", Text("a command, with any arguments");
    }
    groups {
        /// Settings of the protocols, the progress engine and the `shm` channel.
        transport: TransportSettings;
        /// Settings of the `rc` channel.
        rc: RcSettings;
        /// Settings of the `ud` channel.
        ud: UdSettings;
        /// Settings of the `tcp` channel.
        tcp: TcpSettings;
        /// Settings of one-sided communication.
        rma: RmaSettings;
        /// Settings of collective operations.
        collective: CollectiveSettings;
    }
}

impl Settings {
    /// Reads this process's environment.
    pub fn from_env() -> Result<Settings, Error> {
        Settings::from_vars(std::env::vars_os())
    }

    /// Reads `variables` in order. A blank value means the default, and names that are not settings are ignored.
    ///
    /// ```
    /// use ironrail_bootstrap::{ChannelKind, Settings};
    /// let settings = Settings::from_vars([("IRONRAIL_CHANNELS", "rc")]).unwrap();
    /// assert!(!settings.channels.contains(ChannelKind::Shm));
    /// ```
    pub fn from_vars<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        for (name, value) in variables {
            if let Some(name) = name.as_ref().to_str().filter(|name| name.starts_with(PREFIX)) {
                settings.assign(name, value.as_ref())?;
            }
        }
        Ok(settings)
    }

    /// Whether a job of so many ranks opens the `ud` channel, where it has one.
    pub fn wants_datagrams(&self, ranks: u32) -> bool {
        let allows = |kind| self.channels.contains(kind);
        allows(ChannelKind::Ud) && (!allows(ChannelKind::Rc) || ranks >= self.ud.threshold)
    }

    /// Every setting, in the order of declaration, with its value here.
    pub fn describe(&self) -> Vec<Description> {
        let mut list = Vec::new();
        self.describe_into(&mut list);
        list
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        let variables = [
            ("IRONRAIL_CHANNELS", " RC, \r"),
            ("IRONRAIL_DEVICES", "rxe0, rxe1,rxe0"),
            ("IRONRAIL_STATS", "\u{feff}Yes"),
            ("IRONRAIL_RSH", " "),
        ];
        let settings = Settings::from_vars(variables).unwrap();
        assert_eq!(settings.channels, ChannelSet::only(ChannelKind::Rc));
        assert_eq!(settings.devices, ["rxe0", "rxe1"]);
        assert_eq!((settings.stats, &*settings.rsh), (true, ""));
    }

    #[test]
    fn a_bad_value_names_the_variable_the_value_and_the_cure() {
        assert_eq!(
            Settings::from_vars([("IRONRAIL_CHANNELS", "shm,pigeon")]).unwrap_err().to_string(),
            "IRONRAIL_CHANNELS=\"shm,pigeon\" is not valid: Ironrail does not offer a channel called \"pigeon\"; \
             expected a comma-separated list of shm, rc, ud and tcp"
        );
    }

    #[test]
    fn every_default_is_allowed_and_every_name_is_unique() {
        let all = Settings::default().describe();
        assert_eq!(Settings::from_vars(all.iter().map(|s| (s.name, &s.default))).unwrap(), Settings::default());
        for setting in &all {
            assert!(setting.name.starts_with(PREFIX));
            assert_eq!(all.iter().filter(|other| other.name == setting.name).count(), 1, "{}", setting.name);
        }
    }
}
