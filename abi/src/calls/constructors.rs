//! The constructors of derived datatypes.

use std::iter::zip;

use ironrail::Result;
use ironrail::raw::{Datatype, Distribution, Order, Slice, Spread, constructed};

use crate::argument::{Array, Given, Integer, Out};
use crate::handle::{AnyType, DeferredType, UnnamedType};
use crate::recipe::{Part, Recipe};
use crate::{Abi, Calls, Handle};

/// The vector, indexed and indexed-block constructors of one unit of displacement.
macro_rules! blocks {
    ($vector:ident, $indexed:ident;
        $strided:ident = $STRIDED:ident, $listed:ident = $LISTED:ident, $uniform:ident = $UNIFORM:ident) => {
        /// Equal blocks, equally spaced.
        pub fn $strided(
            count: Given<impl Integer>,
            blocklength: Given<impl Integer>,
            stride: Given<impl Integer>,
            oldtype: AnyType,
            newtype: Out<Handle<A>>,
        ) -> Result<()> {
            newtype.construct(A::$STRIDED, |recipe| {
                let (count, length) = (recipe.length(count)?, recipe.length(blocklength)?);
                constructed(recipe.part::<A>(oldtype).$vector(count, length, recipe.number(stride.value)))
            })
        }

        /// Blocks of any length, anywhere.
        pub fn $listed(
            count: Given<impl Integer>,
            blocklengths: Array<impl Integer>,
            displacements: Array<impl Integer>,
            oldtype: AnyType,
            newtype: Out<Handle<A>>,
        ) -> Result<()> {
            newtype.construct(A::$LISTED, |recipe| {
                let count = recipe.length(count)?;
                // SAFETY: `count` is the length of both.
                let blocks = unsafe {
                    let lengths = recipe.lengths(&blocklengths, count)?;
                    zip(lengths, recipe.numbers(&displacements, count)?)
                };
                constructed(recipe.part::<A>(oldtype).$indexed(blocks))
            })
        }

        /// Equal blocks, anywhere.
        pub fn $uniform(
            count: Given<impl Integer>,
            blocklength: Given<impl Integer>,
            displacements: Array<impl Integer>,
            oldtype: AnyType,
            newtype: Out<Handle<A>>,
        ) -> Result<()> {
            newtype.construct(A::$UNIFORM, |recipe| {
                let (count, length) = (recipe.length(count)?, recipe.length(blocklength)?);
                // SAFETY: `count` is its length.
                let places = unsafe { recipe.numbers(&displacements, count) }?;
                constructed(recipe.part::<A>(oldtype).$indexed(places.into_iter().map(|place| (length, place))))
            })
        }
    };
}

impl<A: Abi> Calls<A> {
    blocks!(vector, indexed;
        type_vector = COMBINER_VECTOR,
        type_indexed = COMBINER_INDEXED,
        type_create_indexed_block = COMBINER_INDEXED_BLOCK);
    blocks!(hvector, hindexed;
        type_create_hvector = COMBINER_HVECTOR,
        type_create_hindexed = COMBINER_HINDEXED,
        type_create_hindexed_block = COMBINER_HINDEXED_BLOCK);

    /// `MPI_Type_dup`.
    pub fn type_dup(oldtype: AnyType, newtype: Out<Handle<A>>) -> Result<()> {
        let mut recipe = Recipe::new(A::COMBINER_DUP);
        let layout = recipe.part::<A>(oldtype).clone();
        newtype.set(recipe.into_handle(layout, oldtype.is_committed())?);
        let duplicate = newtype.current()?;
        oldtype.attributes().copy_to(oldtype.handle(), duplicate.attributes(), duplicate.handle()).inspect_err(|_| {
            // SAFETY: it was just made, and is not given to the program.
            let _gone = unsafe { Handle::<A>::new(duplicate.handle).remove::<UnnamedType>(newtype.name) };
            newtype.set(Handle::new(A::DATATYPE_NULL));
        })
    }

    /// `MPI_Type_contiguous`.
    pub fn type_contiguous(count: Given<impl Integer>, oldtype: AnyType, newtype: Out<Handle<A>>) -> Result<()> {
        newtype.construct(A::COMBINER_CONTIGUOUS, |recipe| {
            constructed(recipe.part::<A>(oldtype).contiguous(recipe.length(count)?))
        })
    }

    /// `MPI_Type_create_resized`.
    pub fn type_create_resized(
        oldtype: AnyType,
        lb: Given<impl Integer>,
        extent: Given<impl Integer>,
        newtype: Out<Handle<A>>,
    ) -> Result<()> {
        newtype.construct(A::COMBINER_RESIZED, |recipe| {
            constructed(recipe.part::<A>(oldtype).resized(recipe.number(lb.value), recipe.number(extent.value)))
        })
    }

    /// `MPI_Type_create_struct`.
    pub fn type_create_struct(
        count: Given<impl Integer>,
        blocklengths: Array<impl Integer>,
        displacements: Array<impl Integer>,
        types: Array<Handle<A>>,
        newtype: Out<Handle<A>>,
    ) -> Result<()> {
        newtype.construct(A::COMBINER_STRUCT, |recipe| {
            let count = recipe.length(count)?;
            // SAFETY: `count` is the length of all three.
            let (lengths, places, handles) = unsafe {
                (recipe.lengths(&blocklengths, count)?, recipe.numbers(&displacements, count)?, types.cells(count)?)
            };
            let mut fields = Vec::with_capacity(count);
            let (mut lower, mut upper) = (None::<isize>, None);
            for (index, handle) in handles.iter().enumerate() {
                if let Some(side) = A::BOUND_MARKERS.iter().flatten().position(|&marker| handle.get().is(marker)) {
                    recipe.parts.push(Part::Predefined(handle.get().bits() as u32));
                    match (side, (lengths[index] > 0).then_some(places[index])) {
                        (0, place) => lower = lower.into_iter().chain(place).min(),
                        (_, place) => upper = upper.max(place),
                    }
                    continue;
                }
                // With no name, the message starts at " is".
                let field = DeferredType { handle: handle.get(), name: "" }.get_any();
                let field = field.map_err(|error| error!(Type, "{}[{index}]{}", types.name, error.message()))?;
                fields.push((lengths[index], places[index], recipe.part::<A>(field)));
            }
            let whole = constructed(Datatype::structure(fields))?;
            if lower.or(upper).is_none() {
                return Ok(whole);
            }
            constructed(whole.marked(lower, upper))
        })
    }

    /// `MPI_Type_create_subarray`.
    pub fn type_create_subarray(
        ndims: Given<i32>,
        sizes: Array<impl Integer>,
        subsizes: Array<impl Integer>,
        starts: Array<impl Integer>,
        order: i32,
        oldtype: AnyType,
        newtype: Out<Handle<A>>,
    ) -> Result<()> {
        newtype.construct(A::COMBINER_SUBARRAY, |recipe| {
            let ndims = recipe.length(ndims)?;
            // SAFETY: `ndims` is the length of all three.
            let (sizes, subsizes, starts) = unsafe {
                (recipe.lengths(&sizes, ndims)?, recipe.lengths(&subsizes, ndims)?, recipe.lengths(&starts, ndims)?)
            };
            let slice = |axis: usize| Slice { size: sizes[axis], subsize: subsizes[axis], start: starts[axis] };
            let slices: Vec<_> = (0..ndims).map(slice).collect();
            recipe.number(order);
            constructed(recipe.part::<A>(oldtype).subarray(&slices, storage_order::<A>(order)?))
        })
    }

    /// `MPI_Type_create_darray`.
    pub fn type_create_darray(
        size: Given<i32>,
        rank: Given<i32>,
        ndims: Given<i32>,
        gsizes: Array<impl Integer>,
        distribs: Array<i32>,
        dargs: Array<i32>,
        psizes: Array<i32>,
        order: i32,
        oldtype: AnyType,
        newtype: Out<Handle<A>>,
    ) -> Result<()> {
        newtype.construct(A::COMBINER_DARRAY, |recipe| {
            let (size, rank, ndims) = (recipe.length(size)?, recipe.length(rank)?, recipe.length(ndims)?);
            // SAFETY: `ndims` is the length of all four.
            let (sizes, kinds, arguments, processes) = unsafe {
                (
                    recipe.lengths(&gsizes, ndims)?,
                    recipe.numbers(&distribs, ndims)?,
                    recipe.numbers(&dargs, ndims)?,
                    recipe.lengths(&psizes, ndims)?,
                )
            };
            let spread = |axis: usize| {
                let distribution = distribution::<A>(axis, kinds[axis] as i32, arguments[axis] as i32)?;
                Ok(Spread { size: sizes[axis], processes: processes[axis], distribution })
            };
            let spreads: Vec<_> = (0..ndims).map(spread).collect::<Result<_>>()?;
            recipe.number(order);
            constructed(recipe.part::<A>(oldtype).darray(size, rank, &spreads, storage_order::<A>(order)?))
        })
    }
}

impl<A: Abi> Out<Handle<A>> {
    /// Hands the program the type that `build` makes, as it reads the arguments through the recipe.
    fn construct(&self, combiner: i32, build: impl FnOnce(&mut Recipe) -> Result<Datatype>) -> Result<()> {
        let mut recipe = Recipe::new(combiner);
        let layout = build(&mut recipe)?;
        self.set(recipe.into_handle(layout, false)?);
        Ok(())
    }
}

pub(super) fn storage_order<A: Abi>(order: i32) -> Result<Order> {
    match order {
        _ if order == A::ORDER_C => Ok(Order::C),
        _ if order == A::ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(error!(Arg, "order is {order}; it must be MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

pub(super) fn distribution<A: Abi>(axis: usize, kind: i32, argument: i32) -> Result<Distribution> {
    let block = || match argument {
        _ if argument == A::DISTRIBUTE_DFLT_DARG => Ok(None),
        1.. => Ok(Some(argument as usize)),
        _ => {
            Err(error!(Arg, "array_of_dargs[{axis}] is {argument}; it must be 1 or more, or MPI_DISTRIBUTE_DFLT_DARG"))
        }
    };
    match kind {
        _ if kind == A::DISTRIBUTE_BLOCK => block().map(Distribution::Block),
        _ if kind == A::DISTRIBUTE_CYCLIC => block().map(Distribution::Cyclic),
        _ if kind == A::DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => Err(error!(Arg, "array_of_distribs[{axis}] is {kind}; it must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE")),
    }
}
