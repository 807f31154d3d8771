//! Starting other jobs, and connecting to them.

use std::ffi::OsString;
use std::fmt;

use crate::raw::{self, ErrorHandler, Runtime};
use crate::{Communicator, Group, Info, Result};

/// A program for [`Communicator::spawn`].
#[derive(Clone, Debug)]
pub struct Program(raw::Program);

impl Program {
    /// A program that `ranks` processes are to run. A bare name is looked for here, and then on `PATH`.
    pub fn new(command: impl Into<OsString>, ranks: usize) -> Program {
        let ranks = ranks.try_into().unwrap_or(i64::MAX);
        Program(raw::Program { command: command.into(), arguments: Vec::new(), ranks, info: raw::Info::new() })
    }

    /// Adds arguments.
    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Program {
        self.0.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets its hints: `wdir`, `path`, `host` or `hostfile`.
    pub fn info(mut self, info: Info) -> Program {
        self.0.info = info.0;
        self
    }
}

/// A place where other jobs can connect to this one. Dropping it closes it, and withdraws its published names.
pub struct Port<'mpi> {
    runtime: &'mpi Runtime,
    name: String,
    services: Vec<String>,
}

impl Port<'_> {
    /// What a caller gives to [`Communicator::dial`]. It holds a secret: whoever knows it can connect.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets this user's jobs find the name with [`Communicator::look_up`].
    pub fn publish(&mut self, service: &str) -> Result<()> {
        self.runtime.publish(service.as_bytes(), self.name.as_bytes()).map(|()| self.services.push(service.into()))
    }
}

impl Drop for Port<'_> {
    fn drop(&mut self) {
        self.services.iter().for_each(|service| _ = self.runtime.unpublish(service.as_bytes(), self.name.as_bytes()));
        _ = self.runtime.close_port(self.name.as_bytes());
    }
}

impl fmt::Debug for Port<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("services", &self.services).finish_non_exhaustive()
    }
}

/// Other jobs. Each call that meets one gives an [intercommunicator](Self::connect), whose remote group is that job's.
impl<'mpi> Communicator<'mpi> {
    /// Starts a job of these programs, which only `root` need give. Collective.
    ///
    /// ```no_run
    /// # ironrail::run(|world| {
    /// match world.parent() {
    ///     Some(parents) => parents.send(&world.rank(), 0, 0)?,
    ///     None => {
    ///         let workers = world.spawn(0, &[ironrail::Program::new(std::env::current_exe()?, 2)])?;
    ///         assert_eq!(workers.receive_value::<usize>(1, 0)?.0, 1);
    ///     }
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn spawn(&self, root: usize, programs: &[Program]) -> Result<Self> {
        self.raw
            .spawn(root as i64, || Ok(programs.iter().map(|program| program.0.clone()).collect()))
            .1
            .map(Communicator::new)
    }

    /// The ranks that spawned this job, until it has [disconnected](Self::disconnect) from them.
    pub fn parent(&self) -> Option<Self> {
        self.runtime().parent().map(Communicator::new)
    }

    /// Opens a port in this process.
    pub fn open_port(&self) -> Result<Port<'mpi>> {
        Ok(Port { runtime: self.runtime(), name: self.runtime().open_port()?, services: Vec::new() })
    }

    /// The name of the port that was [published](Port::publish) as `service`.
    pub fn look_up(&self, service: &str) -> Result<String> {
        self.runtime().look_up(service.as_bytes()).map(|name| String::from_utf8_lossy(&name).into())
    }

    /// Waits for a caller at the port of this name, which is `root`'s. The other ranks' `port` is ignored. Collective.
    pub fn accept(&self, root: usize, port: &str) -> Result<Self> {
        self.raw.accept(root as i64, Ok((port.as_bytes(), None))).map(Communicator::new)
    }

    /// Calls the port that `root` names. The other ranks' `port` is ignored. Collective.
    pub fn dial(&self, root: usize, port: &str) -> Result<Self> {
        self.raw.dial(root as i64, Ok((port.as_bytes(), None))).map(Communicator::new)
    }

    /// Frees the communicator together with its other members. If no other links the jobs, each can then end by itself.
    pub fn disconnect(self) -> Result<()> {
        self.raw.disconnect()
    }

    /// A communicator of `group`, if this rank is in it, that has no parent. Only the members need call, with the same `tag`.
    pub fn found(&self, group: &Group, tag: &str) -> Result<Option<Self>> {
        Ok(self.raw.runtime().found(&group.0, tag.as_bytes(), None, ErrorHandler::Fatal)?.map(Communicator::new))
    }
}
