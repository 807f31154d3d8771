//! The teams that components work with, and the functions that they call.

use std::ffi::c_int;
use std::sync::Arc;

use ironrail_datatype::{Buffer, Primitive};
use ironrail_transport::{ContextId, Endpoint, Lane, Members, Mode, Rank, Tag, Team};
use parking_lot::Mutex;

use super::table::{self, Call, Host};
use crate::dispatch::Order;
use crate::operands::Vectors;
use crate::{Blocks, Collectives, Error, Kind, Library, Result};

pub(super) static HOST: Host =
    Host { version: table::VERSION, members, exchange, collective, split, combine, progress };

/// The members of a team, as C sees them.
pub(crate) struct Roster {
    members: table::Members,
    _lists: [Vec<u32>; 2],
}

// SAFETY: it points only to its own lists, which never change.
unsafe impl Send for Roster {}
// SAFETY: as above.
unsafe impl Sync for Roster {}

impl Roster {
    /// Takes each member's rank in the job, and its host.
    pub fn new(rank: u32, members: impl Iterator<Item = (u32, u32)>) -> Roster {
        let (ranks, hosts): (Vec<_>, Vec<_>) = members.unzip();
        let members =
            table::Members { rank, size: ranks.len() as u32, job_ranks: ranks.as_ptr(), hosts: hosts.as_ptr() };
        Roster { members, _lists: [ranks, hosts] }
    }

    pub fn of(endpoint: &Endpoint, team: &Team) -> Roster {
        Roster::new(
            team.rank().0,
            team.members().iter().zip(endpoint.hosts_of(team.members())).map(|(peer, host)| (peer.0, host.0)),
        )
    }

    pub(super) fn members(&self) -> &table::Members {
        &self.members
    }
}

/// `ironrail_team`.
pub(super) struct Crew {
    endpoint: Arc<Endpoint>,
    collectives: Collectives,
    roster: Roster,
    parts: Mutex<Vec<Arc<Crew>>>,
    /// What last went wrong in it or a part of it.
    pub trouble: Arc<Mutex<Option<Box<Error>>>>,
}

impl Crew {
    pub fn new(endpoint: &Arc<Endpoint>, team: Team, library: &Arc<Library>) -> Crew {
        let roster = Roster::of(endpoint, &team);
        let mut collectives = Collectives::new(team, library.clone());
        collectives.state.get_mut().is_crew = true;
        Crew { endpoint: endpoint.clone(), collectives, roster, parts: Mutex::default(), trouble: Arc::default() }
    }

    fn report(&self, outcome: Result<()>) -> c_int {
        outcome.map_or_else(
            |error| {
                *self.trouble.lock() = Some(error);
                table::FAILED
            },
            |()| table::OK,
        )
    }

    unsafe fn exchange(&self, send: Buffer, to: c_int, receive: Buffer, from: c_int) -> Result<()> {
        let (endpoint, team) = (&self.endpoint, self.collectives.team());
        let stranger = || Error::Unsuitable("it named a rank that its team does not have").boxed();
        let route = (to != -1).then(|| team.route(Lane::PointToPoint, Rank(to as u32), Tag(0)).ok_or_else(stranger));
        let pattern = |from| team.pattern(Lane::PointToPoint, Some(Rank(from as u32)), None).ok_or_else(stranger);
        let (route, pattern) = (route.transpose()?, (from != -1).then(|| pattern(from)).transpose()?);
        let _attendance = endpoint.attend();
        // SAFETY: the caller's promise, and both are waited for.
        let (sending, received) = unsafe {
            let sending = route.map(|route| endpoint.start_send(route, send, Mode::Standard));
            (sending, pattern.map(|pattern| endpoint.receive(pattern, receive)))
        };
        let sent = sending.map(|request| endpoint.wait(request)).transpose();
        match sent.and(received.transpose()).map_err(|error| Error::Transport(error).boxed())? {
            Some(status) if status.len != receive.len() => {
                Err(Error::Mismatch { from: status.source, sent: status.len, expected: receive.len() }.boxed())
            }
            _ => Ok(()),
        }
    }

    unsafe fn run(&self, call: &Call) -> Result<()> {
        let (endpoint, collectives, root) = (&self.endpoint, &self.collectives, Rank(call.root));
        let [input, output] = [call.input.cast_mut(), call.output].map(|base| Buffer::bytes(base, call.bytes));
        let datatype = Primitive::Byte.datatype();
        let blocks = |buffer: Buffer| Blocks::Uniform { base: buffer.base(), count: call.bytes, datatype };
        let kind = table::KINDS.get(call.collective as usize).copied();
        // SAFETY: the caller's promise.
        unsafe {
            match (kind, call.reduction) {
                (Some(Kind::Barrier), _) => collectives.barrier(endpoint),
                (Some(Kind::Broadcast), _) => collectives.broadcast(endpoint, output, root),
                (Some(Kind::Gather), _) => collectives.gather(endpoint, Some(input), blocks(output), root),
                (Some(Kind::Scatter), _) => collectives.scatter(endpoint, blocks(input), Some(output), root),
                (Some(Kind::Allgather), _) => collectives.allgather(endpoint, Some(input), blocks(output)),
                (Some(Kind::Alltoall), _) => collectives.alltoall(endpoint, Some(blocks(input)), blocks(output)),
                (Some(kind), Some(like)) if kind == Kind::Allreduce || root.0 < collectives.team().size() => {
                    let count = call.bytes / like.datatype.size();
                    let vectors =
                        Vectors::with(like.combiner.clone(), input.base(), call.output, count, &like.datatype)?;
                    let root = if kind == Kind::Reduce { root.0 } else { 0 };
                    collectives.carry_out(endpoint.into(), Order { root, ..Order::reducing(kind, vectors) })
                }
                _ => Err(Error::Unsuitable("it made a call with no known collective, root or reduction").boxed()),
            }
        }
    }

    fn split(&self, color: c_int, key: c_int) -> Result<Option<Arc<Crew>>> {
        let team = self.collectives.team();
        let mut ballots = vec![[color.into(), key.into(), self.endpoint.new_context().0 as i64]; team.size() as usize];
        let blocks =
            Blocks::Uniform { base: ballots.as_mut_ptr().cast(), count: 3, datatype: Primitive::I64.datatype() };
        // SAFETY: there is a ballot for each rank, and any bytes make one.
        unsafe { self.collectives.allgather(&self.endpoint, None, blocks) }?;
        let all = (0..).zip(team.members().iter()).zip(ballots);
        let mut part: Vec<_> = all.filter(|(_, ballot)| color >= 0 && ballot[0] == color.into()).collect();
        part.sort_by_key(|(_, ballot)| ballot[1]);
        Ok(part.iter().position(|&((rank, _), _)| Rank(rank) == team.rank()).map(|rank| {
            let members: Members = part.iter().map(|&((_, peer), _)| peer).collect();
            let team = Team::new(members, Rank(rank as u32), ContextId(part[0].1[2] as u64));
            Arc::new(Crew {
                trouble: self.trouble.clone(),
                ..Crew::new(&self.endpoint, team, &self.collectives.library)
            })
        }))
    }
}

extern "C" fn members(crew: &Crew) -> &table::Members {
    crew.roster.members()
}

unsafe extern "C" fn exchange(
    crew: &Crew,
    send: *const u8,
    send_bytes: usize,
    to: c_int,
    receive: *mut u8,
    receive_bytes: usize,
    from: c_int,
) -> c_int {
    let (send, receive) = (Buffer::bytes(send.cast_mut(), send_bytes), Buffer::bytes(receive, receive_bytes));
    // SAFETY: the component keeps the header's rules.
    crew.report(unsafe { crew.exchange(send, to, receive, from) })
}

unsafe extern "C" fn collective(crew: &Crew, call: &Call) -> c_int {
    // SAFETY: as above.
    crew.report(unsafe { crew.run(call) })
}

extern "C" fn split(crew: &Crew, color: c_int, key: c_int) -> *const Crew {
    let mut made = std::ptr::null();
    crew.report(
        crew.split(color, key).map(|part| crew.parts.lock().extend(part.inspect(|part| made = Arc::as_ptr(part)))),
    );
    made
}

unsafe extern "C" fn combine(reduction: &Vectors, left: *const u8, right: *const u8, output: *mut u8, count: usize) {
    // SAFETY: as above.
    unsafe { reduction.combine(left, right, output, count) }
}

extern "C" fn progress(crew: &Crew) {
    crew.endpoint.progress();
}
