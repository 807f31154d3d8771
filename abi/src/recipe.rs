//! How a datatype was made, kept for `MPI_Type_get_contents`.
//!
//! The standard returns a constructor's arguments in their order, sorted into one array for each C type. So a
//! constructor reads each of its arguments through a [`Recipe`], which checks it and files it by that type.

use std::mem;
use std::sync::Arc;

use ironrail::raw::Datatype;
use ironrail::{Error, Result};
use parking_lot::Mutex;

use crate::argument::{Array, Given, Integer, Width};
use crate::handle::{AnyType, UnnamedType};
use crate::{Abi, Handle};

/// A datatype that the program has made.
pub(crate) struct Definition {
    pub layout: Datatype,
    pub recipe: Recipe,
    pub name: Mutex<Vec<u8>>,
}

/// A constructor and its arguments.
pub(crate) struct Recipe {
    pub combiner: i32,
    pub integers: Vec<i32>,
    pub addresses: Vec<isize>,
    pub large_counts: Vec<i64>,
    pub parts: Vec<Part>,
}

/// A datatype that another was made from.
#[derive(Clone)]
pub(crate) enum Part {
    /// Its handle, which is never freed.
    Predefined(u32),
    Derived(Arc<Definition>),
}

impl Part {
    pub fn of<A: Abi>(datatype: AnyType) -> Part {
        match datatype.unnamed.map(|unnamed| &unnamed.definition) {
            Some(definition) if !definition.recipe.is_predefined::<A>() => Part::Derived(Arc::clone(definition)),
            _ => Part::Predefined(datatype.handle),
        }
    }

    /// The handle of a predefined type, or a new one that the program must free.
    pub fn handle<A: Abi>(&self) -> Result<Handle<A>> {
        match self {
            Part::Predefined(handle) => Ok(Handle::new(*handle)),
            Part::Derived(definition) => Handle::insert(UnnamedType::new(Arc::clone(definition), true)),
        }
    }
}

impl Recipe {
    pub fn new(combiner: i32) -> Recipe {
        Recipe { combiner, integers: Vec::new(), addresses: Vec::new(), large_counts: Vec::new(), parts: Vec::new() }
    }

    /// Whether the standard counts what this makes among the predefined types.
    pub fn is_predefined<A: Abi>(&self) -> bool {
        [A::COMBINER_F90_INTEGER, A::COMBINER_F90_REAL, A::COMBINER_F90_COMPLEX].contains(&self.combiner)
    }

    /// Files a number that may have any value.
    pub fn number<N: Integer>(&mut self, number: N) -> isize {
        let number = number.widen();
        match N::WIDTH {
            Width::Int => self.integers.push(number as i32),
            Width::Address => self.addresses.push(number as isize),
            Width::Count => self.large_counts.push(number),
        }
        number as isize
    }

    /// Files a number that may not be negative.
    pub fn length(&mut self, Given { value, name }: Given<impl Integer>) -> Result<usize> {
        let value = self.number(value);
        usize::try_from(value).map_err(|_| match name {
            "count" => error!(Count, "count is {value}; it must be 0 or more"),
            _ => error!(Arg, "{name} is {value}; it must be 0 or more"),
        })
    }

    /// Files an array of numbers that may have any value.
    ///
    /// # Safety
    /// The standard asks the array to have `len` elements.
    pub unsafe fn numbers(&mut self, array: &Array<impl Integer>, len: usize) -> Result<Vec<isize>> {
        let mut numbers = Vec::new();
        numbers.try_reserve_exact(len).map_err(|_| too_long(array.name, len))?;
        // SAFETY: the caller's promise.
        numbers.extend(unsafe { array.cells(len) }?.iter().map(|cell| self.number(cell.get())));
        Ok(numbers)
    }

    /// Files an array of numbers that may not be negative.
    ///
    /// # Safety
    /// As for [`numbers`](Self::numbers).
    pub unsafe fn lengths(&mut self, array: &Array<impl Integer>, len: usize) -> Result<Vec<usize>> {
        let checked = |(index, value): (usize, isize)| {
            usize::try_from(value).map_err(|_| error!(Arg, "{}[{index}] is {value}; it must be 0 or more", array.name))
        };
        // SAFETY: the caller's promise.
        unsafe { self.numbers(array, len) }?.into_iter().enumerate().map(checked).collect()
    }

    /// Files a datatype.
    pub fn part<'a, A: Abi>(&mut self, datatype: AnyType<'a>) -> &'a Datatype {
        self.parts.push(Part::of::<A>(datatype));
        datatype.layout
    }

    /// A handle for the type that this made.
    pub fn into_handle<A: Abi>(self, layout: Datatype, is_committed: bool) -> Result<Handle<A>> {
        let definition = Arc::new(Definition { layout, recipe: self, name: Mutex::default() });
        Handle::insert(UnnamedType::new(definition, is_committed))
    }
}

/// A loop, because a program may nest types more deeply than the stack could follow.
impl Drop for Recipe {
    fn drop(&mut self) {
        let mut parts = mem::take(&mut self.parts);
        while let Some(part) = parts.pop() {
            if let Part::Derived(definition) = part
                && let Some(mut last) = Arc::into_inner(definition)
            {
                parts.append(&mut last.recipe.parts);
            }
        }
    }
}

fn too_long(name: &str, len: usize) -> Error {
    error!(Count, "{name} would have {len} elements, which memory cannot hold; check the count")
}
