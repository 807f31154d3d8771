//! Work requests. Each has the layout that the provider reads, so posting only links them together.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::{fmt, io};

use ibverbs_sys::{ibv_recv_wr, ibv_send_flags, ibv_send_wr, ibv_sge, ibv_wr_opcode};

use crate::{LocalKey, RemoteAddress};

/// A scatter/gather entry: a run of bytes in a registered region.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Sge(ibv_sge);

impl Sge {
    /// `len` bytes at `start`, in the region named by `key`. Leave empty entries out: some adapters read a length of
    /// zero as 2 GiB.
    #[inline]
    pub fn new(start: *const u8, len: u32, key: LocalKey) -> Self {
        Self(ibv_sge { addr: start.expose_provenance() as u64, length: len, lkey: key.0 })
    }

    /// Bytes for an [inline](SendRequest::inline) request, which need no registration.
    #[inline]
    pub fn unregistered(bytes: &[u8]) -> Self {
        Self::new(bytes.as_ptr(), u32::try_from(bytes.len()).unwrap_or(u32::MAX), LocalKey(0))
    }

    /// The number of bytes.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.0.length as usize
    }
}

/// The pointer and count of a list. One too long for any device is still refused after clamping.
#[inline]
fn raw_list(sges: &[Sge]) -> (*mut ibv_sge, c_int) {
    (sges.as_ptr().cast_mut().cast(), c_int::try_from(sges.len()).unwrap_or(c_int::MAX))
}

/// A send, write, read or atomic operation for [`RcQueuePair::post`](crate::RcQueuePair::post).
///
/// It borrows its scatter/gather list, which is needed only until it is posted:
///
/// ```compile_fail,E0597
/// # use ironrail_verbs::{SendRequest, Sge};
/// let request = {
///     let list = [Sge::unregistered(b"gone")];
///     SendRequest::send(&list)
/// };
/// ```
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SendRequest<'a>(pub(crate) ibv_send_wr, PhantomData<&'a [Sge]>);

// SAFETY: a request refers only to what it borrows immutably; its link is rewritten before each use.
unsafe impl Send for SendRequest<'_> {}
// SAFETY: as above.
unsafe impl Sync for SendRequest<'_> {}

impl<'a> SendRequest<'a> {
    #[inline]
    fn new(opcode: ibv_wr_opcode::Type, sges: &'a [Sge]) -> Self {
        let (sg_list, num_sge) = raw_list(sges);
        Self(ibv_send_wr { opcode, sg_list, num_sge, ..Default::default() }, PhantomData)
    }

    #[inline]
    fn rdma(opcode: ibv_wr_opcode::Type, sges: &'a [Sge], remote: RemoteAddress) -> Self {
        let mut request = Self::new(opcode, sges);
        request.0.wr.rdma.remote_addr = remote.address;
        request.0.wr.rdma.rkey = remote.key.0;
        request
    }

    #[inline]
    fn atomic(opcode: ibv_wr_opcode::Type, old: &'a Sge, word: RemoteAddress, operand: u64, swap: u64) -> Self {
        let mut request = Self::new(opcode, std::slice::from_ref(old));
        request.0.wr.atomic.remote_addr = word.address;
        request.0.wr.atomic.rkey = word.key.0;
        request.0.wr.atomic.compare_add = operand;
        request.0.wr.atomic.swap = swap;
        request
    }

    /// Sends the bytes of `from` to the peer's next receive.
    #[inline]
    pub fn send(from: &'a [Sge]) -> Self {
        Self::new(ibv_wr_opcode::IBV_WR_SEND, from)
    }

    /// A send whose receive completion carries `immediate`.
    #[inline]
    pub fn send_with_immediate(from: &'a [Sge], immediate: u32) -> Self {
        Self::new(ibv_wr_opcode::IBV_WR_SEND_WITH_IMM, from).carrying(immediate)
    }

    /// Writes the bytes of `from` into the peer's memory. The peer gets no completion.
    #[inline]
    pub fn write(from: &'a [Sge], to: RemoteAddress) -> Self {
        Self::rdma(ibv_wr_opcode::IBV_WR_RDMA_WRITE, from, to)
    }

    /// A write that also consumes one of the peer's receives, whose completion carries `immediate`.
    #[inline]
    pub fn write_with_immediate(from: &'a [Sge], to: RemoteAddress, immediate: u32) -> Self {
        Self::rdma(ibv_wr_opcode::IBV_WR_RDMA_WRITE_WITH_IMM, from, to).carrying(immediate)
    }

    /// Fills `into` from the peer's memory.
    #[inline]
    pub fn read(into: &'a [Sge], from: RemoteAddress) -> Self {
        Self::rdma(ibv_wr_opcode::IBV_WR_RDMA_READ, into, from)
    }

    /// Adds to an aligned 8-byte word of the peer's, and puts its previous value in the 8 bytes of `old`.
    #[inline]
    pub fn fetch_add(old: &'a Sge, word: RemoteAddress, addend: u64) -> Self {
        Self::atomic(ibv_wr_opcode::IBV_WR_ATOMIC_FETCH_AND_ADD, old, word, addend, 0)
    }

    /// Replaces an aligned 8-byte word of the peer's if it equals `expected`, and puts its previous value in `old`.
    #[inline]
    pub fn compare_swap(old: &'a Sge, word: RemoteAddress, expected: u64, new: u64) -> Self {
        Self::atomic(ibv_wr_opcode::IBV_WR_ATOMIC_CMP_AND_SWP, old, word, expected, new)
    }

    /// Sets the identifier that the completion reports. The default is zero.
    #[inline]
    #[must_use]
    pub fn id(mut self, id: u64) -> Self {
        self.0.wr_id = id;
        self
    }

    /// Asks for a completion on success too. A slot in the send queue is free again only when the completion of that
    /// request or a later one has been polled, so some requests must be signalled.
    #[inline]
    #[must_use]
    pub fn signalled(self) -> Self {
        self.flagged(ibv_send_flags::IBV_SEND_SIGNALED)
    }

    /// Copies the bytes of a send or write while posting, so they need no registration and are free again at once.
    /// They must not exceed [`Capacity::inline_len`](crate::Capacity::inline_len).
    #[inline]
    #[must_use]
    pub fn inline(self) -> Self {
        self.flagged(ibv_send_flags::IBV_SEND_INLINE)
    }

    /// Waits for earlier reads and atomics to finish before starting.
    #[inline]
    #[must_use]
    pub fn fenced(self) -> Self {
        self.flagged(ibv_send_flags::IBV_SEND_FENCE)
    }

    /// Wakes a receiver that called [`arm_solicited`](crate::CompletionQueue::arm_solicited).
    #[inline]
    #[must_use]
    pub fn solicited(self) -> Self {
        self.flagged(ibv_send_flags::IBV_SEND_SOLICITED)
    }

    #[inline]
    fn flagged(mut self, flag: ibv_send_flags) -> Self {
        self.0.send_flags |= flag.0;
        self
    }

    #[inline]
    fn carrying(mut self, immediate: u32) -> Self {
        self.0.__bindgen_anon_1.imm_data = immediate.to_be();
        self
    }

    #[inline]
    pub(crate) fn sges(&self) -> &'a [Sge] {
        // SAFETY: these are the parts of a slice that is borrowed for `'a`.
        unsafe { std::slice::from_raw_parts(self.0.sg_list.cast(), self.0.num_sge as usize) }
    }
}

impl Default for SendRequest<'_> {
    /// An empty send, with which to fill an array.
    #[inline]
    fn default() -> Self {
        Self::send(&[])
    }
}

impl fmt::Debug for SendRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendRequest")
            .field("id", &self.0.wr_id)
            .field("opcode", &self.0.opcode)
            .field("flags", &self.0.send_flags)
            .field("sges", &self.sges())
            .finish()
    }
}

/// Room for one incoming message.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct ReceiveRequest<'a>(ibv_recv_wr, PhantomData<&'a [Sge]>);

// SAFETY: a request refers only to what it borrows immutably; its link is rewritten before each use.
unsafe impl Send for ReceiveRequest<'_> {}
// SAFETY: as above.
unsafe impl Sync for ReceiveRequest<'_> {}

impl<'a> ReceiveRequest<'a> {
    /// Scatters a message over `into`, and reports `id` on completion.
    #[inline]
    pub fn new(id: u64, into: &'a [Sge]) -> Self {
        let (sg_list, num_sge) = raw_list(into);
        Self(ibv_recv_wr { wr_id: id, next: null_mut(), sg_list, num_sge }, PhantomData)
    }
}

impl Default for ReceiveRequest<'_> {
    /// A receive with no room, with which to fill an array.
    #[inline]
    fn default() -> Self {
        Self::new(0, &[])
    }
}

/// A chain of requests was posted only in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot post a work request after {accepted} of its chain: {cause}")]
pub struct PostError {
    /// How many requests, from the front, were posted and will run.
    pub accepted: usize,
    /// Why the next was not.
    pub cause: PostFailure,
}

/// Why a request was not posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PostFailure {
    /// The queue is full. Some providers say this of a request with too many entries or inline bytes too.
    #[error("the queue is full; poll for completions first, or create it deeper")]
    Full,
    /// The request does not suit the queue.
    #[error("it has too many entries or inline bytes, is misaligned, or is an operation that the device lacks")]
    Invalid,
    /// A datagram would not fit in one packet.
    #[error("a datagram of {len} bytes exceeds the path's MTU of {mtu}")]
    TooLong {
        /// The datagram's length.
        len: usize,
        /// The most that the path carries.
        mtu: usize,
    },
    /// Any other error number.
    #[error("{}", io::Error::from_raw_os_error(*.0))]
    Other(i32),
}

/// A request that can be chained.
///
/// # Safety
/// The type is a transparent wrapper of `Raw`.
pub(crate) unsafe trait Chained {
    type Raw;

    fn link(&mut self, next: *mut Self::Raw);
}

// SAFETY: it is `repr(transparent)`.
unsafe impl Chained for SendRequest<'_> {
    type Raw = ibv_send_wr;

    #[inline]
    fn link(&mut self, next: *mut ibv_send_wr) {
        self.0.next = next;
    }
}

// SAFETY: it is `repr(transparent)`.
unsafe impl Chained for ReceiveRequest<'_> {
    type Raw = ibv_recv_wr;

    #[inline]
    fn link(&mut self, next: *mut ibv_recv_wr) {
        self.0.next = next;
    }
}

/// A provider's function that posts a chain of `R` to a `Q`.
pub(crate) type Post<Q, R> = unsafe extern "C" fn(*mut Q, *mut R, *mut *mut R) -> c_int;

/// Links `requests` and posts them with one doorbell.
///
/// # Safety
/// `queue` is alive and suits `post` and the requests, whose buffers may be used until they complete.
#[inline]
pub(crate) unsafe fn post_chain<Q, R: Chained>(
    post: Post<Q, R::Raw>,
    queue: *mut Q,
    requests: &mut [R],
) -> Result<(), PostError> {
    let (first, count) = (requests.as_mut_ptr(), requests.len());
    let Some(last) = count.checked_sub(1) else { return Ok(()) };
    let mut refused = null_mut();
    // SAFETY: every index is within `requests`, and the caller vouches for the rest.
    let code = unsafe {
        for index in 0..last {
            (*first.add(index)).link(first.add(index + 1).cast());
        }
        (*first.add(last)).link(null_mut());
        post(queue, first.cast(), &mut refused)
    };
    if code == 0 {
        return Ok(());
    }
    // A provider that queued everything but could not ring the doorbell names no request.
    let accepted = if refused.is_null() { count } else { (refused.addr() - first.addr()) / size_of::<R>() };
    Err(post_error(accepted, code))
}

#[cold]
fn post_error(accepted: usize, code: c_int) -> PostError {
    let cause = match crate::library::status(code).err().and_then(|error| error.raw_os_error()).unwrap_or(code) {
        libc::ENOMEM | libc::ENOSPC => PostFailure::Full,
        libc::EINVAL => PostFailure::Invalid,
        other => PostFailure::Other(other),
    };
    PostError { accepted, cause }
}
