//! The controller's job: how it is started, and the connections from its ranks. Nobody else gets past the greeting.

use std::collections::HashSet;
use std::ffi::OsString;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use ironrail_sdn::protocol::{self, CONTROLLER_VARIABLE, KEY_VARIABLE, Reply, Request};
use rustix::event::{PollFd, PollFlags};
use subtle::ConstantTimeEq;

use super::wire::{self, MOST_STRANGERS, Wire};
use crate::installation::Installation;
use crate::system::signals;

const COMPONENT: &str = "lib/ironrail/sdn.so";
const PATH_VARIABLE: &str = "IRONRAIL_COMPONENT_PATH";

pub struct Job {
    listener: TcpListener,
    key: String,
    variables: [(&'static str, OsString); 3],
    /// Each with its rank, once it has greeted.
    callers: Vec<(Option<u32>, Wire)>,
    /// The ranks that have ever greeted.
    met: HashSet<u32>,
}

impl Job {
    pub fn listen(address: SocketAddr) -> Result<Job, String> {
        let mut path = OsString::from(Installation::find(&[COMPONENT])?.lib.with_file_name(COMPONENT));
        path.extend(std::env::var_os(PATH_VARIABLE).into_iter().flat_map(|others| [":".into(), others]));
        let listener = wire::listen(address, "--listen-job")?;
        let key = format!("{:032x}", u128::from_ne_bytes(ironrail_transport::random_bytes()));
        let address = listener.local_addr().unwrap_or(address).to_string();
        let variables =
            [(PATH_VARIABLE, path), (CONTROLLER_VARIABLE, address.into()), (KEY_VARIABLE, key.clone().into())];
        Ok(Job { listener, key, variables, callers: Vec::new(), met: HashSet::new() })
    }

    /// Lines for a shell.
    pub fn exports(&self) -> OsString {
        let line =
            |(name, value): &(_, OsString)| [format!("export {name}=").into(), crate::shell::quote(value), "\n".into()];
        self.variables.iter().flat_map(line).collect()
    }

    pub fn start(&self, program: &OsString, arguments: &[OsString]) -> Result<Child, String> {
        let mut command = Command::new(program);
        // SAFETY: the function is safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                signals::restore_defaults();
                Ok(())
            })
        };
        let child = command.args(arguments).envs(self.variables.clone()).spawn();
        child.map_err(|error| format!("cannot run {program:?}: {error}"))
    }

    pub fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.callers.iter().map(|(_, wire)| wire.watch()).chain([PollFd::new(&self.listener, PollFlags::IN)])
    }

    pub fn has_begun(&self) -> bool {
        !self.met.is_empty()
    }

    /// Whether ranks have called, and all have gone.
    pub fn is_over(&self) -> bool {
        self.has_begun() && self.callers.iter().all(|(rank, _)| rank.is_none())
    }

    /// To one rank, or else to all.
    pub fn tell(&mut self, rank: Option<u32>, reply: &Reply) {
        for (_, wire) in
            self.callers.iter_mut().filter(|(caller, _)| caller.is_some() && (rank.is_none() || *caller == rank))
        {
            wire.send(&protocol::encode(reply));
            wire.flush();
        }
    }

    /// What the ranks have said.
    pub fn hear(&mut self) -> Vec<(u32, Request)> {
        let is_stranger = |(rank, _): &(Option<u32>, Wire)| rank.is_none();
        if let Some(wire) = Wire::accept(&self.listener) {
            if self.callers.iter().filter(|it| is_stranger(it)).count() == MOST_STRANGERS {
                self.callers.iter().position(is_stranger).map(|oldest| self.callers.remove(oldest));
            }
            self.callers.push((None, wire));
        }
        let mut requests = Vec::new();
        for (caller, wire) in &mut self.callers {
            wire.flush();
            wire.fill();
            while let Some(request) = protocol::decode(&mut wire.arrived).transpose() {
                let refusal = match (request, *caller) {
                    (Ok(request), Some(rank)) => {
                        requests.push((rank, request));
                        continue;
                    }
                    (Ok(Request::Hello { version, key, rank }), None) => {
                        if version != protocol::VERSION {
                            "the controller is of another version of Ironrail"
                        } else if !bool::from(key.as_bytes().ct_eq(self.key.as_bytes())) || !self.met.insert(rank) {
                            "the controller serves another job"
                        } else {
                            *caller = Some(rank);
                            continue;
                        }
                    }
                    _ => "the controller does not understand the component",
                };
                wire.send(&protocol::encode(&Reply::Stop(refusal.into())));
                wire.flush();
                wire.is_closed = true;
                break;
            }
        }
        self.callers.retain(|(rank, wire)| !wire.is_closed && (rank.is_some() || !wire.is_late_to_greet()));
        requests
    }
}
