//! Attributes. Fortran's are integers. C sees one as a pointer to that integer, and Fortran sees C's as their addresses.
//!
//! So an integer is kept in a *cell*, and what is cached is the cell's address. Equal values share a cell, which lets C
//! copy the pointer. A cell goes with its last attribute; under a key that C has made we are not told, and it stays.

use std::collections::BTreeMap;
use std::ptr;

use parking_lot::Mutex;

use super::argument::Word;
use super::c;
use super::state::State;

struct Cells {
    /// Each cell, and how many attributes use it.
    by_value: BTreeMap<isize, (Box<isize>, usize)>,
    by_address: BTreeMap<usize, isize>,
}

static CELLS: Mutex<Cells> = Mutex::new(Cells { by_value: BTreeMap::new(), by_address: BTreeMap::new() });

/// What to cache for `value`.
pub(super) fn hold(value: isize) -> *mut u8 {
    let mut cells = CELLS.lock();
    let (cell, users) = cells.by_value.entry(value).or_insert_with(|| (Box::new(value), 0));
    *users += 1;
    let address = (&raw const **cell).cast_mut().cast::<u8>();
    cells.by_address.insert(address.addr(), value);
    address
}

fn release(cached: usize) {
    let cells = &mut *CELLS.lock();
    if let Some(value) = cells.by_address.get(&cached).copied()
        && let Some((_, users)) = cells.by_value.get_mut(&value)
    {
        *users -= 1;
        if *users == 0 {
            cells.by_value.remove(&value);
            cells.by_address.remove(&cached);
        }
    }
}

fn value_of(cached: usize) -> isize {
    CELLS.lock().by_address.get(&cached).copied().unwrap_or(cached as isize)
}

/// An attribute that C may find.
pub(super) struct Value<W: Word> {
    place: *mut W,
    key: i32,
    found: usize,
}

impl<W: Word> Value<W> {
    /// No program caches the address of this.
    fn nothing() -> usize {
        (&raw const CELLS).addr()
    }

    pub unsafe fn new(place: *mut W, key: i32) -> Self {
        Value { place, key, found: Self::nothing() }
    }

    pub fn ptr(&mut self) -> *mut u8 {
        (&raw mut self.found).cast()
    }
}

impl<W: Word> Drop for Value<W> {
    fn drop(&mut self) {
        let found = ptr::with_exposed_provenance::<u8>(self.found);
        // SAFETY: the predefined attributes point to these types, and the promise of `new`.
        unsafe {
            self.place.write(W::wrap(match self.key {
                _ if self.found == Self::nothing() => return,
                c::WIN_BASE => self.found as isize,
                c::WIN_SIZE => found.cast::<isize>().read(),
                key if c::PREDEFINED_KEYS.contains(&key) => found.cast::<i32>().read() as isize,
                _ => value_of(self.found),
            }));
        }
    }
}

type CopyProcedure<W> = unsafe extern "C" fn(&mut i32, &mut i32, &mut W, &mut W, &mut W, &mut i32, &mut i32);
type DeleteProcedure<W> = unsafe extern "C" fn(&mut i32, &mut i32, &mut W, &mut W, &mut i32);

/// The copy function of every key that Fortran makes.
pub(super) unsafe extern "C" fn copy<H: Word, W: Word>(
    object: H,
    mut key: i32,
    state: &State,
    cached: usize,
    duplicate: &mut *mut u8,
    flag: &mut i32,
) -> i32 {
    let [mut extra, mut value, mut copied] = [state.extra, value_of(cached), 0].map(W::wrap);
    let (mut object, mut code) = (object.get() as i32, c::SUCCESS);
    // SAFETY: the module's contract.
    unsafe {
        state.procedure::<CopyProcedure<W>>(0)(
            &mut object,
            &mut key,
            &mut extra,
            &mut value,
            &mut copied,
            flag,
            &mut code,
        )
    };
    if code == c::SUCCESS && *flag != 0 {
        *duplicate = hold(copied.get());
    }
    code
}

/// Its delete function.
pub(super) unsafe extern "C" fn delete<H: Word, W: Word>(object: H, mut key: i32, cached: usize, state: &State) -> i32 {
    let [mut extra, mut value] = [state.extra, value_of(cached)].map(W::wrap);
    let (mut object, mut code) = (object.get() as i32, c::SUCCESS);
    // SAFETY: the module's contract.
    unsafe { state.procedure::<DeleteProcedure<W>>(1)(&mut object, &mut key, &mut value, &mut extra, &mut code) };
    if code == c::SUCCESS {
        release(cached);
    }
    code
}
