//! Making a window.
//!
//! ```text
//!   gather Wishes ──▶ each host shares memory ──▶ expose ──▶ gather Cards ──▶ install the agent ──▶ barrier
//!                                   └── a failure travels on its rank's card, and fails every rank ──┘
//! ```

use std::ptr;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ironrail_bootstrap::Settings;
use ironrail_collectives::{Blocks, Collectives, Library};
use ironrail_datatype::{Buffer, Primitive};
use ironrail_transport::remote::{Exposure, Handle, Pinning, Reach, SharedMemory};
use ironrail_transport::{Endpoint, PeerId, Rank, Tag, Team};

use super::Window;
use super::epoch::{Epoch, NOBODY};
use crate::agent::Agent;
use crate::control::Layout;
use crate::dynamic::Attachments;
use crate::lock;
use crate::site::{Seat, Site};
use crate::{Class, Error, Flavour, Hints, Result};

/// What one rank puts into a window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// Memory of the program's.
    Created {
        /// Its first byte.
        base: *mut u8,
        /// Its length.
        len: usize,
    },
    /// So many new bytes, all zero.
    Allocated(usize),
    /// The same, and every rank can load and store them.
    Shared(usize),
    /// Nothing, until some is attached.
    Dynamic,
}

/// A rank's arguments.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Wish {
    flavour: u64,
    len: u64,
    unit: u64,
    alignment: u64,
    promises: u64,
}

/// What came of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    memory: Handle,
    control: Handle,
    /// Where its memory begins in what its host shares.
    offset: u64,
    /// The length of the cause, if it failed.
    complaint: u64,
}

/// What a rank has made for itself. The exposures go first.
struct Holding {
    exposures: Vec<Exposure>,
    controls: SharedMemory,
    memory: Option<SharedMemory>,
    base: *mut u8,
    card: Card,
}

struct Founding<'a> {
    endpoint: &'a Arc<Endpoint>,
    collectives: Collectives,
    /// The ranks that share memory with this one, in order, and where it is among them.
    near: Vec<Rank>,
    place: usize,
    control: Layout,
    page: usize,
}

impl Window {
    /// Makes a window, together with the other ranks of `team`, whose context it keeps for itself. If any rank cannot
    /// have its memory, all fail with the cause.
    ///
    /// # Safety
    /// Memory of the program's is valid, and lent to the other ranks, until the window is dropped.
    pub unsafe fn new(
        endpoint: &Arc<Endpoint>,
        settings: &Settings,
        team: Team,
        memory: Memory,
        unit: usize,
        hints: Hints,
    ) -> Result<Window> {
        if team.size() > lock::MOST_RANKS {
            let text = format!("a window can have {} ranks, and not {}", lock::MOST_RANKS, team.size());
            return Err(Error::new(Class::Argument, text));
        }
        let (flavour, len, unit) = match memory {
            Memory::Created { len, .. } => (Flavour::Created, len, unit),
            Memory::Allocated(len) => (Flavour::Allocated, len, unit),
            Memory::Shared(len) => (Flavour::Shared, len, unit),
            Memory::Dynamic => (Flavour::Dynamic, 0, 1),
        };
        let _attendance = endpoint.attend();
        let founding = Founding::new(endpoint, &team, flavour);
        let [len, unit, alignment] = [len, unit, hints.alignment.max(1)].map(|number| number as u64);
        let wishes =
            founding.gather(Wish { flavour: flavour as u64, len, unit, alignment, promises: hints.promises() })?;
        founding.check(&wishes, flavour)?;
        let hints = hints.with_promises(wishes.iter().fold(!0, |promises, wish| promises & wish.promises));

        // SAFETY: the caller's promise.
        let holding = unsafe { founding.furnish(memory, &wishes, hints) };
        let (holding, cards) = founding.agree(holding)?;
        let seats = founding.seats(&holding, &wishes, &cards);
        let Holding { exposures, controls, memory, .. } = holding;
        let site = Arc::new(Site {
            flavour,
            hints,
            settings: settings.rma.clone(),
            seats,
            all_near: founding.all_near(),
            oversubscribed: endpoint.is_oversubscribed(),
            control: founding.control,
            ranks: team.members().iter().zip((0..).map(Rank)).collect(),
            team,
            lost_neighbour: Default::default(),
            _mappings: [controls].into_iter().chain(memory).collect(),
        });
        let window = Window {
            agent: endpoint
                .install(site.team.context(), Agent::new(site.clone(), lock::open(&site), endpoint.survives())),
            attachments: (flavour == Flavour::Dynamic).then(|| Attachments::new(&site, founding.pinning())),
            _exposures: exposures,
            site,
            endpoint: endpoint.clone(),
            collectives: founding.collectives,
            epoch: (Epoch::Closed as u8).into(),
            last_locked: NOBODY.into(),
            claimed: Default::default(),
            passed: Default::default(),
            exposure: Default::default(),
            is_seen: (flavour == Flavour::Shared).into(),
            ticks: 0.into(),
        };
        window.barrier()?;
        Ok(window)
    }
}

impl<'a> Founding<'a> {
    fn new(endpoint: &'a Arc<Endpoint>, team: &Team, flavour: Flavour) -> Self {
        let is_near = |peer| flavour == Flavour::Shared || !matches!(endpoint.reach(peer), Reach::Network);
        let members = team.members().iter().zip((0..).map(Rank));
        let near: Vec<_> = members.filter(|&(peer, _)| is_near(peer)).map(|(_, rank)| rank).collect();
        Founding {
            endpoint,
            collectives: Collectives::new(team.clone(), Library::plain()),
            place: near.partition_point(|&rank| rank < team.rank()),
            near,
            control: Layout::new(team.size()),
            // SAFETY: it has no preconditions. Asking the kernel's auxiliary vector instead crashes under Valgrind.
            page: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize,
        }
    }

    fn team(&self) -> &Team {
        self.collectives.team()
    }

    fn all_near(&self) -> bool {
        self.near.len() == self.team().size() as usize
    }

    fn pinning(&self) -> Pinning {
        if self.all_near() { Pinning::Never } else { Pinning::Required }
    }

    fn control_stride(&self) -> usize {
        self.control.len().next_multiple_of(self.page)
    }

    /// Every rank comes to the same verdict.
    fn check(&self, wishes: &[Wish], flavour: Flavour) -> Result<()> {
        let hosts = self.endpoint.hosts_of(self.team().members());
        for (rank, (wish, &host)) in wishes.iter().zip(&hosts).enumerate() {
            if wish.flavour != wishes[0].flavour {
                let text = format!("ranks 0 and {rank} asked for different flavours of window; all must make one call");
                return Err(Error::new(Class::Flavour, text));
            }
            if !(1..=isize::MAX as u64).contains(&wish.unit) || !wish.alignment.is_power_of_two() {
                let Wish { unit, alignment, .. } = wish;
                let text = format!(
                    "rank {rank} gave a displacement unit of {unit} and an alignment of {alignment}; \
                     the first must be positive, and the second a power of two"
                );
                return Err(Error::new(Class::Argument, text));
            }
            if wish.len > isize::MAX as u64 {
                return Err(Error::new(Class::NoMemory, format!("rank {rank} cannot have {} bytes", wish.len)));
            }
            if flavour == Flavour::Shared && wishes[0].flavour == flavour as u64 && host != hosts[0] {
                let text = format!(
                    "ranks 0 and {rank} are on different hosts or in different jobs, and cannot share memory; \
                     split the communicator with MPI_COMM_TYPE_SHARED first"
                );
                return Err(Error::new(Class::Shared, text));
            }
        }
        Ok(())
    }

    /// Gets this rank's memory and exposes it, or gives the cause.
    unsafe fn furnish(&self, memory: Memory, wishes: &[Wish], hints: Hints) -> std::result::Result<Holding, String> {
        let stride = self.control_stride();
        let controls = self.share(self.near.len() * stride, self.place * stride..(self.place + 1) * stride)?;
        let (memory, offset, base, len) = match memory {
            Memory::Created { base, len } => (None, 0, base, len),
            Memory::Dynamic => (None, 0, ptr::null_mut(), 0),
            Memory::Allocated(len) | Memory::Shared(len) => {
                let (shared, offset) =
                    self.allocate(wishes, matches!(memory, Memory::Shared(_)) && !hints.noncontiguous)?;
                let base = shared.as_ptr().wrapping_add(offset);
                (Some(shared), offset, base, len)
            }
        };
        // SAFETY: the caller lends its memory, and the exposures are dropped before the mappings.
        let expose = |base, len| unsafe { self.endpoint.expose(base, len, self.pinning()) }.map_err(|e| e.to_string());
        let control = expose(controls.as_ptr().wrapping_add(self.place * stride), self.control.len())?;
        let exposed = expose(base, len)?;
        let card = Card { memory: exposed.handle(), control: control.handle(), offset: offset as u64, complaint: 0 };
        Ok(Holding { exposures: vec![control, exposed], controls, memory, base, card })
    }

    /// Lays out the parts of this host's ranks, one against the next or on pages of their own. Gives this rank's offset.
    fn allocate(&self, wishes: &[Wish], contiguous: bool) -> std::result::Result<(SharedMemory, usize), String> {
        let wishes: Vec<_> = self.near.iter().map(|rank| wishes[rank.0 as usize]).collect();
        // Mappings are aligned to a page, so more than that takes slack. Of contiguous parts, only the first is aligned.
        let first = wishes.iter().position(|wish| wish.len != 0).unwrap_or(0);
        let slack = |at: usize| match contiguous && at != first {
            true => 0,
            false => (wishes[at].alignment as usize).saturating_sub(self.page),
        };
        let mut starts = vec![0usize];
        for (at, wish) in wishes.iter().enumerate() {
            let end = starts[at].checked_add(wish.len as usize).and_then(|end| end.checked_add(slack(at)));
            let end = end.and_then(|end| end.checked_next_multiple_of(if contiguous { 1 } else { self.page }));
            starts
                .push(end.filter(|&end| end <= isize::MAX as usize).ok_or("its host has no room for such addresses")?);
        }
        let own = starts[self.place]..starts[self.place + 1];
        let shared = self.share(starts[wishes.len()], own.clone())?;
        let address = shared.as_ptr().addr() + own.start;
        let mut padding = address.wrapping_neg() % wishes[self.place].alignment as usize;
        if !contiguous {
            return Ok((shared, own.start + if slack(self.place) == 0 { 0 } else { padding }));
        }
        // All the window's ranks are here. Each part follows the first, wherever its owner has put that.
        match slack(first) {
            0 => padding = 0,
            _ => self.broadcast(bytemuck::bytes_of_mut(&mut padding), self.near[first]).map_err(|e| e.to_string())?,
        }
        Ok((shared, padding + wishes[..self.place].iter().map(|wish| wish.len as usize).sum::<usize>()))
    }

    fn share(&self, len: usize, own: std::ops::Range<usize>) -> std::result::Result<SharedMemory, String> {
        self.endpoint.share(self.team(), Tag(0), &self.near, len, own).map_err(|error| error.to_string())
    }

    /// Gives every rank's card, or the cause for which the first of them failed.
    fn agree(&self, holding: std::result::Result<Holding, String>) -> Result<(Holding, Vec<Card>)> {
        let complaint = |cause: &String| Card { complaint: cause.len().max(1) as u64, ..Card::zeroed() };
        let cards = self.gather(holding.as_ref().map_or_else(complaint, |holding| holding.card))?;
        let Some(rank) = cards.iter().position(|card| card.complaint != 0) else {
            return holding.map(|holding| (holding, cards)).map_err(|cause| Error::new(Class::NoMemory, cause));
        };
        let mut cause = holding.err().unwrap_or_default().into_bytes();
        cause.resize(cards[rank].complaint as usize, b' ');
        self.broadcast(&mut cause, Rank(rank as u32))?;
        let cause = String::from_utf8_lossy(&cause);
        Err(Error::new(Class::NoMemory, format!("rank {rank} cannot have its part of the window: {cause}")))
    }

    fn seats(&self, holding: &Holding, wishes: &[Wish], cards: &[Card]) -> Box<[Seat]> {
        let seat = |(rank, peer): (usize, PeerId)| {
            let (card, place) = (&cards[rank], self.near.binary_search(&Rank(rank as u32)).ok());
            let is_me = place == Some(self.place);
            let near_memory = match (&holding.memory, place) {
                _ if is_me => holding.base,
                (Some(shared), Some(_)) => shared.as_ptr().wrapping_add(card.offset as usize),
                _ => ptr::null_mut(),
            };
            let control = |place| holding.controls.as_ptr().wrapping_add(place * self.control_stride());
            let is_private = place.is_some() && !is_me && holding.memory.is_none();
            Seat {
                peer,
                unit: wishes[rank].unit as usize,
                memory: card.memory,
                control: card.control,
                near_control: place.map_or(ptr::null_mut(), control),
                near_memory,
                neighbour: is_private.then(|| self.endpoint.neighbour(peer)).flatten(),
                habit: Default::default(),
                busy: false.into(),
                claim: 0.into(),
            }
        };
        self.team().members().iter().enumerate().map(seat).collect()
    }

    fn gather<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        let mut all = vec![own; self.team().size() as usize];
        let datatype = Primitive::Byte.datatype();
        let blocks = Blocks::Uniform { base: all.as_mut_ptr().cast(), count: size_of::<T>(), datatype };
        // SAFETY: the vector has a block for each rank, and any bytes make a `T`.
        unsafe { self.collectives.allgather(self.endpoint, None, blocks) }.map_err(Error::collective)?;
        Ok(all)
    }

    fn broadcast(&self, bytes: &mut [u8], root: Rank) -> Result<()> {
        // SAFETY: the bytes outlive the call.
        unsafe { self.collectives.broadcast(self.endpoint, Buffer::bytes(bytes.as_mut_ptr(), bytes.len()), root) }
            .map_err(Error::collective)
    }
}
