//! The tool interface. Its control variables are the settings, and its performance variables are the counters. Each of
//! those is a category. There are no enumerations, events or sources.

mod absent;
mod control;
mod performance;

use std::collections::BTreeMap;
use std::ffi::c_char;

use ironrail::{Error, Result, raw};
use parking_lot::Mutex;

use self::performance::Meter;
pub(super) use self::performance::readings;
use crate::argument::{Array, Out};
use crate::{Abi, Calls};

/// The name and the description of each category.
const CATEGORIES: [(&str, &str); 2] = [
    ("settings", "The IRONRAIL_ variables of the environment"),
    ("counters", "What this process has sent, and by which channels, protocols and algorithms"),
];

static TOOLS: Mutex<Tools> = Mutex::new(Tools {
    users: 0,
    last_handle: 0x1000,
    counters: Vec::new(),
    controls: BTreeMap::new(),
    sessions: BTreeMap::new(),
});

struct Tools {
    /// The initialisations that have not been finalized.
    users: usize,
    /// No handle is given twice, nor one that is predefined.
    last_handle: u64,
    /// Their names, in the order in which they appeared, since an index must keep its meaning.
    counters: Vec<String>,
    /// The setting that each handle is for.
    controls: BTreeMap<u64, usize>,
    sessions: BTreeMap<u64, BTreeMap<u64, Meter>>,
}

impl Tools {
    fn new_handle<A: Abi>(&mut self) -> Result<crate::WideHandle<A>> {
        self.last_handle += 1;
        u32::try_from(self.last_handle).map(crate::Handle::new).map_err(|_| refusal(A::T_ERR_OUT_OF_HANDLES))
    }
}

/// The error that makes a call return `code`.
fn refusal(code: i32) -> Error {
    raw::with_user_code(error!(Other, "the tool interface returned {code}"), code)
}

fn nth<A: Abi, T>(items: impl IntoIterator<Item = T>, index: i32) -> Result<T> {
    usize::try_from(index)
        .ok()
        .and_then(|index| items.into_iter().nth(index))
        .ok_or_else(|| refusal(A::T_ERR_INVALID_INDEX))
}

fn give_index<A: Abi>(found: Option<usize>, index: Out<i32>) -> Result<()> {
    found.map(|found| index.set(found as i32)).ok_or_else(|| refusal(A::T_ERR_INVALID_NAME))
}

fn give<T: Copy>(place: Option<Out<T>>, value: T) {
    place.inspect(|place| place.set(value));
}

/// `len` is the room, and becomes the length with the terminator: of what was written, or with no room, of all.
fn give_text(room: Array<c_char>, len: Option<Out<i32>>, text: &str) -> Result<()> {
    match len {
        Some(len) if len.get() > 0 && !room.is(0) => {
            // SAFETY: `len` is the room.
            len.set(unsafe { room.write(text.as_bytes(), len.get().into()) }? + 1)
        }
        len => give(len, text.len() as i32 + 1),
    }
    Ok(())
}

fn give_indices(count: usize, len: i32, indices: Array<i32>) -> Result<()> {
    // SAFETY: `len` is its length.
    unsafe { indices.cells(count.min(len.max(0) as usize)) }?
        .iter()
        .zip(0..)
        .for_each(|(place, index)| place.set(index));
    Ok(())
}

/// How many control and performance variables a category has.
fn members<A: Abi>(category: i32) -> Result<(usize, usize)> {
    nth::<A, _>([(control::settings::<A>()?.len(), 0), (0, TOOLS.lock().counters().len())], category)
}

impl<A: Abi> Calls<A> {
    /// Fails unless the tool interface is initialised.
    pub fn tooling() -> Result<()> {
        if TOOLS.lock().users > 0 { Ok(()) } else { Err(refusal(A::T_ERR_NOT_INITIALIZED)) }
    }

    /// `MPI_T_init_thread`.
    pub fn t_init_thread(required: i32, provided: Out<i32>) -> Result<()> {
        TOOLS.lock().users += 1;
        provided.set(required.clamp(A::THREAD_SINGLE, A::THREAD_MULTIPLE));
        Ok(())
    }

    /// `MPI_T_finalize`.
    pub fn t_finalize() -> Result<()> {
        let mut tools = TOOLS.lock();
        tools.users = tools.users.checked_sub(1).ok_or_else(|| refusal(A::T_ERR_NOT_INITIALIZED))?;
        if tools.users == 0 {
            tools.controls.clear();
            tools.sessions.clear();
        }
        Ok(())
    }

    /// `MPI_T_category_get_num`.
    pub fn t_category_get_num(num_cat: Out<i32>) -> Result<()> {
        num_cat.set(CATEGORIES.len() as i32);
        Ok(())
    }

    /// `MPI_T_category_changed`.
    pub fn t_category_changed(update_number: Out<i32>) -> Result<()> {
        Self::t_pvar_get_num(update_number)
    }

    /// `MPI_T_category_get_index`.
    pub fn t_category_get_index(name: &[u8], cat_index: Out<i32>) -> Result<()> {
        give_index::<A>(CATEGORIES.iter().position(|(known, _)| known.as_bytes() == name), cat_index)
    }

    /// `MPI_T_category_get_info`.
    pub fn t_category_get_info(
        cat_index: i32,
        name: Array<c_char>,
        name_len: Option<Out<i32>>,
        desc: Array<c_char>,
        desc_len: Option<Out<i32>>,
        num_cvars: Option<Out<i32>>,
        num_pvars: Option<Out<i32>>,
        num_categories: Option<Out<i32>>,
    ) -> Result<()> {
        let ((title, description), (settings, counters)) =
            (nth::<A, _>(CATEGORIES, cat_index)?, members::<A>(cat_index)?);
        give(num_cvars, settings as i32);
        give(num_pvars, counters as i32);
        give(num_categories, 0);
        give_text(name, name_len, title).and(give_text(desc, desc_len, description))
    }

    /// `MPI_T_category_get_cvars`.
    pub fn t_category_get_cvars(cat_index: i32, len: i32, indices: Array<i32>) -> Result<()> {
        give_indices(members::<A>(cat_index)?.0, len, indices)
    }

    /// `MPI_T_category_get_pvars`.
    pub fn t_category_get_pvars(cat_index: i32, len: i32, indices: Array<i32>) -> Result<()> {
        give_indices(members::<A>(cat_index)?.1, len, indices)
    }

    /// `MPI_T_category_get_categories`.
    pub fn t_category_get_categories(cat_index: i32, _len: i32, _indices: Array<i32>) -> Result<()> {
        nth::<A, _>(CATEGORIES, cat_index).map(drop)
    }

    /// `MPI_T_category_get_num_events`.
    pub fn t_category_get_num_events(cat_index: i32, num_events: Out<i32>) -> Result<()> {
        nth::<A, _>(CATEGORIES, cat_index).map(|_| num_events.set(0))
    }

    /// `MPI_T_category_get_events`.
    pub fn t_category_get_events(cat_index: i32, len: i32, indices: Array<i32>) -> Result<()> {
        Self::t_category_get_categories(cat_index, len, indices)
    }
}
