//! What any thread may do to the other ranks of its host: wake them, and copy to or from their memory.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64};

use ironrail_datatype::Buffer;
use rustix::process::{PTracer, Pid, set_ptracer, test_kill_process};
use smallvec::SmallVec;

use super::segment::{Mailbox, Segment};

const UNTRIED: u8 = 0;
const ALLOWED: u8 = 1;
const DENIED: u8 = 2;

/// The most blocks of either side in one system call. Linux takes 1024.
pub(super) const LIST: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    FromPeer,
    ToPeer,
}

pub(super) struct Neighbourhood {
    pub segment: Segment,
    /// This rank's mailbox.
    pub me: u16,
    /// Doorbells are named datagram sockets, so ringing one needs no descriptor for each peer.
    doorbells: Box<[SocketAddr]>,
    doorbell: UnixDatagram,
    /// For each neighbour, whether the kernel lets us into its memory.
    access: Box<[AtomicU8]>,
    /// What [neighbours](super::Neighbour) have copied, in each [`Direction`].
    pub window_bytes: [AtomicU64; 2],
    /// The copies that they have had made at a [hatch](super::hatch), and those that they took back.
    pub hatch_copies: AtomicU64,
    pub hatch_misses: AtomicU64,
    /// How many chunks this process has claimed, and not yet finished.
    pub chunks_out: AtomicU64,
    _proof: Box<u64>,
}

impl Neighbourhood {
    pub fn new(segment: Segment, name: &str, me: u16, ranks: usize, direct: bool) -> io::Result<Self> {
        let address = |index| SocketAddr::from_abstract_name(format!("{name}.{index}"));
        let doorbells: Box<[SocketAddr]> = (0..ranks).map(address).collect::<io::Result<_>>()?;
        let doorbell = UnixDatagram::bind_addr(&doorbells[usize::from(me)])?;
        doorbell.set_nonblocking(true)?;
        let secret = Box::new(fastrand::u64(..));
        if direct {
            // Yama, where it is on, admits only ancestors, and our peers are siblings or cousins. Other users stay out.
            let _ = set_ptracer(PTracer::Any);
            // A peer looks only after a packet from us, which orders these.
            let proof = &segment.mailbox(me).proof;
            proof.pid.store(std::process::id(), Relaxed);
            proof.address.store(&raw const *secret as u64, Relaxed);
            proof.value.store(*secret, Relaxed);
        }
        let access = (0..ranks).map(|_| AtomicU8::new(if direct { UNTRIED } else { DENIED })).collect();
        Ok(Self {
            segment,
            me,
            doorbells,
            doorbell,
            access,
            window_bytes: Default::default(),
            hatch_copies: 0.into(),
            hatch_misses: 0.into(),
            chunks_out: 0.into(),
            _proof: secret,
        })
    }

    pub fn doorbell(&self) -> RawFd {
        self.doorbell.as_raw_fd()
    }

    /// Makes our doorbell unreadable again.
    pub fn silence(&self) {
        while self.doorbell.recv(&mut [0]).is_ok() {}
    }

    /// Wakes the owner of `mailbox`, which is number `index`, if it sleeps.
    #[inline(always)]
    pub fn rouse(&self, mailbox: &Mailbox, index: u16) {
        if mailbox.asleep.load(Relaxed) != 0 {
            self.ring(index);
        }
    }

    #[cold]
    pub fn ring(&self, index: u16) {
        if self.segment.mailbox(index).asleep.swap(0, SeqCst) != 0 {
            self.knock(index);
        }
    }

    /// Makes a neighbour's doorbell readable.
    #[cold]
    pub fn knock(&self, index: u16) {
        // A doorbell that is full has been rung, and one that is gone has nobody to wake.
        let _ = super::knock::knock(&self.doorbell, &self.doorbells[usize::from(index)]);
    }

    /// Whether a neighbour whose memory can be copied has ended.
    #[cold]
    pub fn is_gone(&self, peer: u16) -> bool {
        let pid = Pid::from_raw(self.segment.mailbox(peer).proof.pid.load(Relaxed) as i32);
        pid.is_none_or(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
    }

    /// Whether [`Self::copy`] can be expected to work. A sandbox may forbid it, and across process namespaces the peer's
    /// process id names some other process, so the first call fetches the peer's proof.
    pub fn can_copy(&self, peer: u16) -> bool {
        let access = &self.access[usize::from(peer)];
        if access.load(Relaxed) == UNTRIED {
            let proof = &self.segment.mailbox(peer).proof;
            let mut found = 0u64;
            let [here, there] =
                [&raw mut found as u64, proof.address.load(Relaxed)].map(|at| Buffer::bytes(at as _, 8));
            // SAFETY: `found` has room for the bytes.
            let read = unsafe { self.copy(peer, Direction::FromPeer, &here, &there, 0..8) }.is_ok();
            access.store(if read && found == proof.value.load(Relaxed) { ALLOWED } else { DENIED }, Relaxed);
        }
        access.load(Relaxed) == ALLOWED
    }

    /// Copies a range of packed bytes between a buffer of this process and one of a peer.
    ///
    /// # Safety
    /// The range lies inside both, their datatypes are alive, and the destination, in whichever process, is lent for writing.
    pub unsafe fn copy(
        &self,
        peer: u16,
        direction: Direction,
        here: &Buffer,
        there: &Buffer,
        range: Range<usize>,
    ) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.copy_listed(peer, direction, range, |left, ours, theirs| {
                // The kernel stops at the end of the shorter list, but pins the peer's pages before it finds that out.
                let len = list(ours, here, left.start, left.len());
                list(theirs, there, left.start, len);
            })
        }
    }

    /// The same for any bytes. `list` fills our list and the peer's with the first of those that are left.
    ///
    /// # Safety
    /// The destination, in whichever process, is lent for writing.
    pub unsafe fn copy_listed(
        &self,
        peer: u16,
        direction: Direction,
        mut left: Range<usize>,
        mut list: impl FnMut(Range<usize>, &mut List, &mut List),
    ) -> io::Result<()> {
        let pid = self.segment.mailbox(peer).proof.pid.load(Relaxed) as libc::pid_t;
        let call = match direction {
            Direction::FromPeer => libc::process_vm_readv,
            Direction::ToPeer => libc::process_vm_writev,
        };
        let (mut ours, mut theirs) = (List::new(), List::new());
        while !left.is_empty() {
            list(left.clone(), &mut ours, &mut theirs);
            // SAFETY: the kernel checks both lists, and the caller vouches for the one that is written.
            match unsafe { call(pid, ours.as_ptr(), ours.len() as _, theirs.as_ptr(), theirs.len() as _, 0) } {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                copied @ 1.. => left.start += copied as usize,
                _ => {
                    let error = io::Error::last_os_error();
                    if error.raw_os_error() != Some(libc::EFAULT) {
                        self.access[usize::from(peer)].store(DENIED, Relaxed);
                    }
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

pub(super) type List = SmallVec<[libc::iovec; LIST]>;

/// Lists as many as it can of the `most` packed bytes at `offset`, and says how many that is.
///
/// # Safety
/// The buffer's datatype is alive.
unsafe fn list(list: &mut List, buffer: &Buffer, offset: usize, most: usize) -> usize {
    list.clear();
    let mut listed = 0;
    // SAFETY: as the caller promises.
    for (start, len) in unsafe { buffer.prefix(offset + most).blocks(offset) }.take(LIST) {
        list.push(libc::iovec { iov_base: start.cast(), iov_len: len });
        listed += len;
    }
    listed
}
