//! Views, and the shape that a datatype has in a file.

use std::ffi::c_char;
use std::iter::zip;

use ironrail::Result;
use ironrail::raw::{Datatype, Slice, Spread, constructed};
use ironrail_io::raw::Pattern;

use super::Opened;
use super::representations::Representation;
use crate::argument::{Array, Deferred, Integer, Out};
use crate::calls::constructors::{distribution, storage_order};
use crate::calls::info::Hints;
use crate::handle::{AnyType, DeferredType};
use crate::recipe::{Part, Recipe};
use crate::{Abi, Calls, Handle};

/// How deeply a type may be nested if its sizes in the file are not those in memory.
const DEEPEST: usize = 256;

/// What `MPI_File_get_view` gives back.
pub(super) struct Viewed {
    etype: Part,
    filetype: Part,
    pub representation: Representation,
}

impl Viewed {
    pub fn whole<A: Abi>() -> Viewed {
        Viewed {
            etype: Part::Predefined(A::BYTE),
            filetype: Part::Predefined(A::BYTE),
            representation: Representation::NATIVE,
        }
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_File_set_view`.
    pub fn file_set_view(
        fh: &Opened,
        disp: i64,
        etype: DeferredType<A>,
        filetype: DeferredType<A>,
        datarep: Deferred<&[u8]>,
        info: Deferred<Hints>,
    ) -> Result<()> {
        let mut viewed = None;
        let pattern = info.check().and(datarep.0).and_then(Representation::named).and_then(|representation| {
            let (etype, filetype) = (etype.get().and(etype.get_any())?, filetype.get().and(filetype.get_any())?);
            let pattern = Pattern {
                unit: representation.shape::<A>(etype)?.size(),
                filetype: representation.shape::<A>(filetype)?,
            };
            viewed = Some(Viewed { etype: Part::of::<A>(etype), filetype: Part::of::<A>(filetype), representation });
            Ok(pattern)
        });
        fh.set_view(
            (disp != A::DISPLACEMENT_CURRENT).then_some(disp),
            pattern,
            info.0.ok().and_then(|hints| hints.0).as_ref(),
        )?;
        *fh.view.lock() = viewed.expect("there was a pattern");
        Ok(())
    }

    /// `MPI_File_get_view`.
    pub fn file_get_view(
        fh: &Opened,
        disp: Out<i64>,
        etype: Out<Handle<A>>,
        filetype: Out<Handle<A>>,
        datarep: Array<c_char>,
    ) -> Result<()> {
        let view = fh.view.lock();
        // SAFETY: the standard asks for this much room.
        unsafe { datarep.write(view.representation.name(), A::MAX_DATAREP_STRING.into()) }?;
        disp.set(fh.displacement() as i64);
        etype.set(view.etype.handle()?);
        view.filetype.handle().map(|handle| filetype.set(handle))
    }

    /// `MPI_File_get_type_extent`.
    pub fn file_get_type_extent(fh: &Opened, datatype: AnyType, extent: Out<impl Integer>) -> Result<()> {
        let representation = fh.view.lock().representation.clone();
        representation.shape::<A>(datatype).map(|shape| extent.set_or_undefined::<A>(Some(shape.extent())))
    }
}

impl Representation {
    /// How a type lies in the file: as if its constructors had been called on a machine that has this representation.
    pub(super) fn shape<A: Abi>(&self, datatype: AnyType) -> Result<Datatype> {
        if self.is_native() {
            Ok(datatype.layout.clone())
        } else {
            self.shape_of::<A>(&Part::of::<A>(datatype), DEEPEST)
        }
    }

    fn shape_of<A: Abi>(&self, part: &Part, depth: usize) -> Result<Datatype> {
        match part {
            Part::Predefined(handle) => constructed(Datatype::BYTE.contiguous(self.len_of::<A>(Handle::new(*handle))?)),
            Part::Derived(_) if depth == 0 => {
                Err(error!(Type, "the datatype is nested more than {DEEPEST} deep, which only \"native\" allows"))
            }
            Part::Derived(definition) => {
                let parts: Vec<_> = definition
                    .recipe
                    .parts
                    .iter()
                    .map(|part| self.shape_of::<A>(part, depth - 1))
                    .collect::<Result<_>>()?;
                replay::<A>(&definition.recipe, &parts)
            }
        }
    }
}

/// A recipe's numbers, in the order of the constructor's arguments. A large-count one has all but its `int`s in one array.
struct Arguments<'a> {
    integers: std::slice::Iter<'a, i32>,
    addresses: std::slice::Iter<'a, isize>,
    large_counts: std::slice::Iter<'a, i64>,
}

impl Arguments<'_> {
    fn int(&mut self) -> i32 {
        self.integers.next().copied().unwrap_or_default()
    }

    fn count(&mut self) -> isize {
        self.large_counts.next().map_or_else(|| self.int() as isize, |&count| count as isize)
    }

    fn len(&mut self) -> usize {
        self.count() as usize
    }

    fn address(&mut self) -> isize {
        self.addresses.next().copied().unwrap_or_else(|| self.count())
    }

    fn list<T>(&mut self, len: usize, one: fn(&mut Self) -> T) -> Vec<T> {
        (0..len).map(|_| one(self)).collect()
    }
}

/// Calls a recipe's constructor again, with other parts.
fn replay<A: Abi>(recipe: &Recipe, parts: &[Datatype]) -> Result<Datatype> {
    let mut it = Arguments {
        integers: recipe.integers.iter(),
        addresses: recipe.addresses.iter(),
        large_counts: recipe.large_counts.iter(),
    };
    let (is, old) =
        (|combiner| recipe.combiner == combiner, parts.first().unwrap_or(ironrail::raw::Primitive::Byte.datatype()));
    constructed(if is(A::COMBINER_CONTIGUOUS) {
        old.contiguous(it.len())
    } else if is(A::COMBINER_VECTOR) {
        old.vector(it.len(), it.len(), it.count())
    } else if is(A::COMBINER_HVECTOR) {
        old.hvector(it.len(), it.len(), it.address())
    } else if is(A::COMBINER_RESIZED) {
        old.resized(it.address(), it.address())
    } else if is(A::COMBINER_SUBARRAY) {
        let axes = it.int() as usize;
        let [sizes, subsizes, starts] = [(); 3].map(|()| it.list(axes, Arguments::len));
        let slice = |axis: usize| Slice { size: sizes[axis], subsize: subsizes[axis], start: starts[axis] };
        old.subarray(&(0..axes).map(slice).collect::<Vec<_>>(), storage_order::<A>(it.int())?)
    } else if is(A::COMBINER_DARRAY) {
        let [size, rank, axes] = [(); 3].map(|()| it.int() as usize);
        let (sizes, [kinds, blocks, processes]) =
            (it.list(axes, Arguments::len), [(); 3].map(|()| it.list(axes, Arguments::int)));
        let spread = |axis: usize| {
            let distribution = distribution::<A>(axis, kinds[axis], blocks[axis])?;
            Ok(Spread { size: sizes[axis], processes: processes[axis] as usize, distribution })
        };
        old.darray(size, rank, &(0..axes).map(spread).collect::<Result<Vec<_>>>()?, storage_order::<A>(it.int())?)
    } else if is(A::COMBINER_DUP) {
        Ok(old.clone())
    } else {
        let count = it.len();
        let is_uniform = is(A::COMBINER_INDEXED_BLOCK) || is(A::COMBINER_HINDEXED_BLOCK);
        let lens = if is_uniform { vec![it.len(); count] } else { it.list(count, Arguments::len) };
        if is(A::COMBINER_INDEXED) || is(A::COMBINER_INDEXED_BLOCK) {
            old.indexed(zip(lens, it.list(count, Arguments::count)))
        } else if is(A::COMBINER_STRUCT) {
            Datatype::structure(zip(lens, parts).map(|(len, part)| (len, it.address(), part)))
        } else {
            old.hindexed(zip(lens, it.list(count, Arguments::address)))
        }
    })
}
