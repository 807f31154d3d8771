//! Handles, indices and lengths.

use std::slice;

use super::c;
use super::sentinel::Sentinel;

/// An integer that one language may have wider than the other.
pub(super) trait Word: Copy + 'static {
    /// The low bits of `value`.
    fn wrap(value: isize) -> Self;
    fn get(self) -> isize;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn wrap(value: isize) -> Self {
                value as Self
            }

            #[inline(always)]
            fn get(self) -> isize {
                self as isize
            }
        }
    )*};
}
words!(i32, u32, i64, isize, usize);

/// C's handle, which has the same 32 bits.
#[inline(always)]
pub(super) fn handle<H: Word>(handle: i32) -> H {
    H::wrap(handle as u32 as isize)
}

/// A negative length is C's to refuse.
#[inline(always)]
pub(super) fn length(count: impl Word) -> usize {
    count.get().max(0) as usize
}

/// C's number for an attribute key.
pub(super) fn key(key: i32) -> i32 {
    c::PREDEFINED_KEYS.iter().copied().find(|predefined| predefined + c::KEY_OFFSET == key).unwrap_or(key)
}

/// Sets `ierror`, which `mpi_f08` lets a call leave out.
#[inline(always)]
pub(super) unsafe fn report(ierror: *mut i32, code: i32) {
    if !ierror.is_null() {
        // SAFETY: the module's contract.
        unsafe { ierror.write(code) }
    }
}

/// Writes only a change, since a constant such as `MPI_REQUEST_NULL` lies in memory that cannot be written.
#[inline(always)]
unsafe fn update(place: *mut i32, value: i32) {
    // SAFETY: the module's contract.
    unsafe {
        if place.read_volatile() != value {
            place.write_volatile(value);
        }
    }
}

/// A default integer that C changes, as a handle or an address.
pub(super) struct Widened<W: Word> {
    place: *mut i32,
    value: W,
}

impl<W: Word> Widened<W> {
    #[inline(always)]
    pub unsafe fn new(place: *mut i32) -> Self {
        // SAFETY: the module's contract. A variable that is not set may hold anything, but is not assumed away.
        Widened { place, value: handle(unsafe { place.read_volatile() }) }
    }

    #[inline(always)]
    pub fn ptr(&mut self) -> *mut W {
        &raw mut self.value
    }
}

impl<W: Word> Drop for Widened<W> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { update(self.place, self.value.get() as i32) }
    }
}

/// An array of handles, which is copied only if C's are wider.
pub(super) struct Handles<H: Word> {
    given: *mut i32,
    copy: Vec<H>,
    is_changed: bool,
}

impl<H: Word> Handles<H> {
    const IS_COPIED: bool = size_of::<H>() != size_of::<i32>();

    #[inline]
    pub unsafe fn new(given: *mut i32, len: impl FnOnce() -> usize, is_changed: bool) -> Self {
        let len = if Self::IS_COPIED { len() } else { 0 };
        // SAFETY: the module's contract.
        let copy = (0..len).map(|index| handle(unsafe { given.add(index).read() })).collect();
        Handles { given, copy, is_changed }
    }

    #[inline]
    pub fn ptr(&mut self) -> *mut H {
        if Self::IS_COPIED { self.copy.as_mut_ptr() } else { self.given.cast() }
    }
}

impl<H: Word> Drop for Handles<H> {
    #[inline]
    fn drop(&mut self) {
        if self.is_changed {
            // SAFETY: the promise of `new`.
            self.copy.iter().zip(0..).for_each(|(it, index)| unsafe { update(self.given.add(index), it.get() as i32) });
        }
    }
}

/// The displacements of MPI 1, which are default integers.
pub(super) unsafe fn addresses(given: *mut i32, len: usize) -> Vec<isize> {
    // SAFETY: the module's contract.
    (0..len).map(|index| unsafe { given.add(index).read() } as isize).collect()
}

/// A position in an array of requests, which Fortran counts from 1.
pub(super) struct Index(*mut i32, i32);

impl Index {
    pub unsafe fn new(place: *mut i32) -> Index {
        Index(place, c::UNDEFINED)
    }

    pub fn ptr(&mut self) -> *mut i32 {
        &raw mut self.1
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { self.0.write(self.1 + i32::from(self.1 != c::UNDEFINED)) }
    }
}

/// Such positions, of which the call says how many it has set.
pub(super) struct Indices {
    first: *mut i32,
    count: *mut i32,
}

impl Indices {
    pub unsafe fn new(first: *mut i32, count: *mut i32) -> Indices {
        // SAFETY: the module's contract.
        unsafe { count.write(c::UNDEFINED) };
        Indices { first, count }
    }

    pub fn ptr(&mut self) -> *mut i32 {
        self.first
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        if let len @ 1.. = length(unsafe { self.count.read() }) {
            // SAFETY: C has set so many.
            unsafe { slice::from_raw_parts_mut(self.first, len) }.iter_mut().for_each(|index| *index += 1);
        }
    }
}

/// The address of a buffer that is detached. Only `mpi_f08` has a pointer to receive it.
pub(super) struct Detached {
    place: Option<*mut isize>,
    address: usize,
}

impl Detached {
    pub unsafe fn new(place: *mut isize, is_pointer: bool) -> Detached {
        Detached { place: is_pointer.then_some(place), address: 0 }
    }

    pub fn ptr(&mut self) -> *mut u8 {
        (&raw mut self.address).cast()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        let automatic = (self.address == c::BUFFER_AUTOMATIC).then(|| crate::f08_address(Sentinel::Automatic).addr());
        // SAFETY: the promise of `new`.
        self.place.inspect(|place| unsafe { place.write(automatic.unwrap_or(self.address) as isize) });
    }
}

/// What `read` gives, at the root of a collective. Elsewhere its arguments may be anything.
pub(super) fn at_root<T: Default>(root: i32, comm: i32, read: impl FnOnce() -> T) -> T {
    let mut rank = c::UNDEFINED;
    // SAFETY: C checks the handle, and the pointer is to a local.
    unsafe { c::PMPI_Comm_rank(handle(comm), &mut rank) };
    if rank == root { read() } else { T::default() }
}

/// How many ranks a collective exchanges blocks with.
pub(super) fn peers(comm: i32) -> usize {
    let (mut is_inter, mut size) = (0, 0);
    // SAFETY: C checks the handle, and the pointers are to locals.
    unsafe {
        if c::PMPI_Comm_test_inter(handle(comm), &mut is_inter) == c::SUCCESS {
            [c::PMPI_Comm_size, c::PMPI_Comm_remote_size][usize::from(is_inter != 0)](handle(comm), &mut size);
        }
    }
    length(size)
}

/// How many neighbours this rank receives from, and sends to.
pub(super) fn degrees(comm: i32) -> (usize, usize) {
    let (comm, mut shape, mut incoming, mut outgoing, mut other) = (handle(comm), c::UNDEFINED, 0, 0, 0);
    // SAFETY: C checks the handle, and the pointers are to locals.
    unsafe {
        c::PMPI_Topo_test(comm, &mut shape);
        match shape {
            c::CART => {
                c::PMPI_Cartdim_get(comm, &mut other);
                (incoming, outgoing) = (2 * other, 2 * other);
            }
            c::GRAPH => {
                c::PMPI_Comm_rank(comm, &mut other);
                c::PMPI_Graph_neighbors_count(comm, other, &mut incoming);
                outgoing = incoming;
            }
            c::DIST_GRAPH => _ = c::PMPI_Dist_graph_neighbors_count(comm, &mut incoming, &mut outgoing, &mut other),
            _ => {}
        }
    }
    (length(incoming), length(outgoing))
}
