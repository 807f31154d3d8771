//! The component's work for one communicator.

use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::broadcast::{self, Failed, Outcome, Team};
use crate::datagrams::Sockets;
use crate::header::HostTeam;
use crate::link;
use crate::protocol::{Signature, Welcome};

/// Empty once the members have given up their trees, which they do together.
type Slot = Mutex<Option<Sockets>>;

static SLOTS: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());

pub struct Session {
    team: HostTeam,
    /// The member that talks to the controller.
    leader: u32,
    circle: u32,
    least_bytes: u64,
    sockets: Arc<Slot>,
}

impl Session {
    /// On all members together. `None` if the communicator is not steered.
    pub fn open(team: HostTeam) -> Result<Option<Session>, Failed> {
        let (me, ranks) = (team.rank(), team.members().job_ranks());
        let leader = (0..team.size()).min_by_key(|&member| ranks[member as usize]).unwrap_or(0);
        let mut words = vec![0; 32 + 4 * ranks.len()];
        if me == leader {
            postcard::to_slice(&link::join(ranks[me as usize], ranks), &mut words).map_err(|_| Failed)?;
        }
        team.broadcast(&mut words, leader)?;
        let Ok(Some(Welcome { circle, least_bytes, group, token, addresses })) = postcard::from_bytes(&words) else {
            return Ok(None);
        };
        let sockets = Sockets::open(addresses[me as usize], group, token);
        let errors =
            team.collect(sockets.as_ref().err().map_or(0, |error| error.raw_os_error().unwrap_or(-1) as u32))?;
        if let Some(member) = errors.iter().position(|&error| error != 0) {
            let (rank, address, error) =
                (ranks[member], addresses[member], io::Error::from_raw_os_error(errors[member] as i32));
            if me == leader {
                link::report(format!("rank {rank} cannot use {address}, the address of its host in the plan: {error}"));
            }
            return Ok(None);
        }
        let sockets = Arc::new(Mutex::new(sockets.ok()));
        let mut slots = SLOTS.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&sockets));
        Ok(Some(Session { team, leader, circle, least_bytes: least_bytes.max(1), sockets }))
    }

    pub fn has_tree_for(&self, bytes: usize) -> bool {
        bytes as u64 >= self.least_bytes && self.sockets.lock().is_some()
    }

    pub fn announce(&self, signature: Signature) {
        if self.team.rank() == self.leader {
            link::announce(self.circle, signature, false);
        }
    }

    /// Says whether the message has reached everybody. If not, an ordinary broadcast must follow.
    pub fn broadcast(&self, signature: Signature, message: &mut [u8], root: u32) -> Result<bool, Failed> {
        let (mut slot, leads) = (self.sockets.lock(), self.team.rank() == self.leader);
        let Some(sockets) = slot.as_mut() else { return Ok(false) };
        let objects = leads && !link::announce(self.circle, signature, true);
        match broadcast::run(&self.team, sockets, message, root, objects)? {
            Outcome::Delivered => return Ok(true),
            Outcome::Unreached(member) if leads => {
                let rank = self.team.members().job_ranks()[member as usize];
                link::report(format!("a broadcast did not reach rank {rank} through the switches"));
            }
            Outcome::Unreached(_) | Outcome::Refused => {}
        }
        *slot = None;
        Ok(false)
    }
}

/// On all ranks together, while none is in a collective.
pub fn close_all_sockets() {
    SLOTS.lock().drain(..).filter_map(|slot| slot.upgrade()).for_each(|slot| *slot.lock() = None);
}
