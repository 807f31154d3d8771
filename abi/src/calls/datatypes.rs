//! A datatype's life, and what can be asked of it.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

use ironrail::{Result, raw};
use parking_lot::Mutex;

use crate::argument::{Array, Given, Integer, Out};
use crate::handle::{AnyType, DeferredType, UnnamedType};
use crate::recipe::{Part, Recipe};
use crate::{Abi, Calls, Handle};

/// The names that the program has given to the ABI's datatypes, by handle.
static RENAMED: Mutex<BTreeMap<u32, Vec<u8>>> = Mutex::new(BTreeMap::new());

impl<A: Abi> Calls<A> {
    /// `MPI_Type_commit`.
    pub fn type_commit(datatype: Out<Handle<A>>) -> Result<()> {
        datatype.current()?.unnamed.inspect(|unnamed| unnamed.is_committed.store(true, Relaxed));
        Ok(())
    }

    /// `MPI_Type_free`. Requests, and the types built on this one, keep what they need of it.
    pub fn type_free(datatype: Out<Handle<A>>) -> Result<()> {
        let current = datatype.current()?;
        let Some(unnamed) = current.unnamed else { return Err(datatype.get().permanent::<UnnamedType>()) };
        if unnamed.definition.recipe.is_predefined::<A>() {
            return Err(error!(Type, "a datatype from MPI_Type_create_f90_* is predefined, and cannot be freed"));
        }
        unnamed.attributes.clear(current.handle())?;
        // SAFETY: the standard lets no call use a handle while it is freed.
        unsafe { Handle::<A>::new(current.handle).remove::<UnnamedType>(datatype.name) }?;
        datatype.set(Handle::new(A::DATATYPE_NULL));
        Ok(())
    }

    /// `MPI_Type_size`.
    pub fn type_size(datatype: AnyType, size: Out<impl Integer>) -> Result<()> {
        size.set_or_undefined::<A>(Some(datatype.layout.size()));
        Ok(())
    }

    /// `MPI_Type_get_extent`.
    pub fn type_get_extent(datatype: AnyType, lb: Out<impl Integer>, extent: Out<impl Integer>) -> Result<()> {
        lb.set_or_undefined::<A>(Some(datatype.layout.lower_bound()));
        extent.set_or_undefined::<A>(Some(datatype.layout.extent()));
        Ok(())
    }

    /// `MPI_Type_extent`.
    pub fn type_extent(datatype: AnyType, extent: Out<isize>) -> Result<()> {
        extent.set(datatype.layout.extent());
        Ok(())
    }

    /// `MPI_Type_lb`.
    pub fn type_lb(datatype: AnyType, displacement: Out<isize>) -> Result<()> {
        displacement.set(datatype.layout.lower_bound());
        Ok(())
    }

    /// `MPI_Type_ub`.
    pub fn type_ub(datatype: AnyType, displacement: Out<isize>) -> Result<()> {
        displacement.set(datatype.layout.upper_bound());
        Ok(())
    }

    /// `MPI_Type_get_true_extent`.
    pub fn type_get_true_extent(datatype: AnyType, lb: Out<impl Integer>, extent: Out<impl Integer>) -> Result<()> {
        lb.set_or_undefined::<A>(Some(datatype.layout.true_lower_bound()));
        extent.set_or_undefined::<A>(Some(datatype.layout.true_extent()));
        Ok(())
    }

    /// `MPI_Type_get_name`.
    pub fn type_get_name(datatype: DeferredType<A>, type_name: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        let unnamed = if datatype.handle.is(A::DATATYPE_NULL) { None } else { datatype.get_any()?.unnamed };
        let given = match unnamed {
            Some(unnamed) => Some(unnamed.definition.name.lock().clone()),
            None => RENAMED.lock().get(&(datatype.handle.bits() as u32)).cloned(),
        };
        let name = given.as_deref().or(datatype.handle.name().map(str::as_bytes)).unwrap_or_default();
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { type_name.write(name, A::MAX_OBJECT_NAME.into()) }?);
        Ok(())
    }

    /// `MPI_Type_set_name`.
    pub fn type_set_name(datatype: AnyType, type_name: &[u8]) -> Result<()> {
        let name = raw::object_name(type_name);
        match datatype.unnamed {
            Some(unnamed) => *unnamed.definition.name.lock() = name,
            None => _ = RENAMED.lock().insert(datatype.handle, name),
        }
        Ok(())
    }

    /// `MPI_Type_get_envelope`.
    pub fn type_get_envelope(
        datatype: AnyType,
        num_integers: Out<i32>,
        num_addresses: Out<i32>,
        num_datatypes: Out<i32>,
        combiner: Out<i32>,
    ) -> Result<()> {
        let named = Recipe::new(A::COMBINER_NAMED);
        let recipe = without_large_counts(datatype.recipe().unwrap_or(&named))?;
        num_integers.set_or_undefined::<A>(Some(recipe.integers.len()));
        num_addresses.set_or_undefined::<A>(Some(recipe.addresses.len()));
        num_datatypes.set_or_undefined::<A>(Some(recipe.parts.len()));
        combiner.set(recipe.combiner);
        Ok(())
    }

    /// `MPI_Type_get_envelope_c`.
    pub fn type_get_envelope_c(
        datatype: AnyType,
        num_integers: Out<i64>,
        num_addresses: Out<i64>,
        num_large_counts: Out<i64>,
        num_datatypes: Out<i64>,
        combiner: Out<i32>,
    ) -> Result<()> {
        let named = Recipe::new(A::COMBINER_NAMED);
        let recipe = datatype.recipe().unwrap_or(&named);
        num_integers.set(recipe.integers.len() as i64);
        num_addresses.set(recipe.addresses.len() as i64);
        num_large_counts.set(recipe.large_counts.len() as i64);
        num_datatypes.set(recipe.parts.len() as i64);
        combiner.set(recipe.combiner);
        Ok(())
    }

    /// `MPI_Type_get_contents`.
    pub fn type_get_contents(
        datatype: AnyType,
        max_integers: Given<i32>,
        max_addresses: Given<i32>,
        max_datatypes: Given<i32>,
        integers: Array<i32>,
        addresses: Array<isize>,
        datatypes: Array<Handle<A>>,
    ) -> Result<()> {
        let recipe = without_large_counts(datatype.contents::<A>()?)?;
        fill(&integers, max_integers, &recipe.integers)?;
        fill(&addresses, max_addresses, &recipe.addresses)?;
        fill_with_handles(&datatypes, max_datatypes, &recipe.parts)
    }

    /// `MPI_Type_get_contents_c`.
    pub fn type_get_contents_c(
        datatype: AnyType,
        max_integers: Given<i64>,
        max_addresses: Given<i64>,
        max_large_counts: Given<i64>,
        max_datatypes: Given<i64>,
        integers: Array<i32>,
        addresses: Array<isize>,
        large_counts: Array<i64>,
        datatypes: Array<Handle<A>>,
    ) -> Result<()> {
        let recipe = datatype.contents::<A>()?;
        fill(&integers, max_integers, &recipe.integers)?;
        fill(&addresses, max_addresses, &recipe.addresses)?;
        fill(&large_counts, max_large_counts, &recipe.large_counts)?;
        fill_with_handles(&datatypes, max_datatypes, &recipe.parts)
    }
}

impl<A: Abi> Out<Handle<A>> {
    /// The datatype in this variable.
    pub(super) fn current(&self) -> Result<AnyType<'static>> {
        DeferredType { handle: self.get(), name: self.name }.get_any()
    }
}

impl<'a> AnyType<'a> {
    fn recipe(&self) -> Option<&'a Recipe> {
        self.unnamed.map(|unnamed| &unnamed.definition.recipe)
    }

    fn contents<A: Abi>(&self) -> Result<&'a Recipe> {
        self.recipe().ok_or_else(|| {
            let name = Handle::<A>::new(self.handle).name().unwrap_or_default();
            error!(Type, "datatype is {name}, which has no contents; its combiner is MPI_COMBINER_NAMED")
        })
    }
}

fn without_large_counts(recipe: &Recipe) -> Result<&Recipe> {
    match recipe.large_counts.len() {
        0 => Ok(recipe),
        _ => Err(error!(Type, "datatype was made by a large-count constructor; decode it with this call's _c form")),
    }
}

/// Copies `values` to the start of an array that has `room` elements.
fn fill<T: Copy>(array: &Array<T>, room: Given<impl Integer>, values: &[T]) -> Result<()> {
    let (name, room, needed) = (room.name, room.value.widen(), values.len());
    if room < needed as i64 {
        return Err(error!(Arg, "{name} is {room}, but there are {needed}; MPI_Type_get_envelope gives the numbers"));
    }
    // SAFETY: the array is an output with at least so many elements.
    unsafe { array.cells(needed) }?.iter().zip(values).for_each(|(cell, &value)| cell.set(value));
    Ok(())
}

/// [`fill`], with a new handle for each part that is not predefined. If it fails, none of those is left.
fn fill_with_handles<A: Abi>(array: &Array<Handle<A>>, room: Given<impl Integer>, parts: &[Part]) -> Result<()> {
    let mut handles = Vec::with_capacity(parts.len());
    let made = parts.iter().try_for_each(|part| part.handle::<A>().map(|handle| handles.push(handle)));
    made.and_then(|()| fill(array, room, &handles)).inspect_err(|_| {
        for (handle, _) in handles.iter().zip(parts).filter(|(_, part)| matches!(part, Part::Derived(_))) {
            // SAFETY: it was just made, and the program has not seen it.
            unsafe { handle.remove_found::<UnnamedType>() };
        }
    })
}
