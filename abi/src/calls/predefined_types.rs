//! Finding a predefined datatype by its properties. Fortran's kinds are gfortran's.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ironrail::Result;
use ironrail::raw::Primitive;
use parking_lot::Mutex;

use crate::argument::Out;
use crate::handle::AnyType;
use crate::recipe::Recipe;
use crate::{Abi, Calls, Handle};

/// Each kind of integer's decimal range.
const INTEGERS: [(i32, Primitive); 5] =
    [(2, Primitive::I8), (4, Primitive::I16), (9, Primitive::I32), (18, Primitive::I64), (38, Primitive::I128)];

/// Each kind of real's decimal precision and exponent range, and the complex kind that is made of it.
const REALS: [(i32, i32, Primitive, Primitive); 4] = [
    (6, 37, Primitive::F32, Primitive::ComplexF32),
    (15, 307, Primitive::F64, Primitive::ComplexF64),
    (18, 4931, Primitive::LongDouble, Primitive::ComplexLongDouble),
    (33, 4931, Primitive::F128, Primitive::ComplexF128),
];

/// Handles by combiner and arguments. They are never freed, so asking again must not make another.
static KINDS: Mutex<BTreeMap<(i32, Vec<i32>), u32>> = Mutex::new(BTreeMap::new());

impl<A: Abi> Calls<A> {
    /// `MPI_Type_create_f90_integer`.
    pub fn type_create_f90_integer(r: i32, newtype: Out<Handle<A>>) -> Result<()> {
        let kind = INTEGERS.iter().find(|&&(range, _)| r <= range && r != A::UNDEFINED);
        let &(_, integer) = kind.ok_or_else(|| error!(Arg, "r is {r}; an integer's range is at most 38 digits"))?;
        newtype.set_kind(A::COMBINER_F90_INTEGER, &[r], integer)
    }

    /// `MPI_Type_create_f90_real`.
    pub fn type_create_f90_real(p: i32, r: i32, newtype: Out<Handle<A>>) -> Result<()> {
        newtype.set_kind(A::COMBINER_F90_REAL, &[p, r], real_and_complex::<A>(p, r)?.0)
    }

    /// `MPI_Type_create_f90_complex`.
    pub fn type_create_f90_complex(p: i32, r: i32, newtype: Out<Handle<A>>) -> Result<()> {
        newtype.set_kind(A::COMBINER_F90_COMPLEX, &[p, r], real_and_complex::<A>(p, r)?.1)
    }

    /// `MPI_Type_match_size`.
    pub fn type_match_size(typeclass: i32, size: i32, datatype: Out<Handle<A>>) -> Result<()> {
        let (noun, choices): (_, &[_]) = match typeclass {
            _ if typeclass == A::TYPECLASS_INTEGER => (
                "integer",
                &[(1, A::INTEGER1), (2, A::INTEGER2), (4, A::INTEGER4), (8, A::INTEGER8), (16, A::INTEGER16)],
            ),
            _ if typeclass == A::TYPECLASS_REAL => {
                ("real", &[(2, A::REAL2), (4, A::REAL4), (8, A::REAL8), (16, A::REAL16)])
            }
            _ if typeclass == A::TYPECLASS_COMPLEX => {
                ("complex", &[(4, A::COMPLEX4), (8, A::COMPLEX8), (16, A::COMPLEX16), (32, A::COMPLEX32)])
            }
            _ => {
                return Err(error!(
                    Arg,
                    "typeclass is {typeclass}; it must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX"
                ));
            }
        };
        let Some(&(_, handle)) = choices.iter().find(|&&(bytes, _)| bytes == size) else {
            let sizes: Vec<_> = choices.iter().map(|(bytes, _)| bytes).collect();
            return Err(error!(Arg, "size is {size}, but the {noun} types have sizes {sizes:?}"));
        };
        datatype.set(Handle::new(handle));
        Ok(())
    }

    /// `MPI_Type_get_value_index`. Only the pairs that have names exist.
    pub fn type_get_value_index(value_type: AnyType, index_type: AnyType, pair_type: Out<Handle<A>>) -> Result<()> {
        let pairs = [
            ((A::SHORT, A::INT), A::SHORT_INT),
            ((A::INT, A::INT), A::TWO_INT),
            ((A::LONG, A::INT), A::LONG_INT),
            ((A::FLOAT, A::INT), A::FLOAT_INT),
            ((A::DOUBLE, A::INT), A::DOUBLE_INT),
            ((A::LONG_DOUBLE, A::INT), A::LONG_DOUBLE_INT),
            ((A::INTEGER, A::INTEGER), A::TWO_INTEGER),
            ((A::REAL, A::REAL), A::TWO_REAL),
            ((A::DOUBLE_PRECISION, A::DOUBLE_PRECISION), A::TWO_DOUBLE_PRECISION),
        ];
        let pair = pairs.iter().find(|(members, _)| *members == (value_type.handle, index_type.handle));
        pair_type.set(Handle::new(pair.map_or(A::DATATYPE_NULL, |&(_, pair)| pair)));
        Ok(())
    }
}

impl<A: Abi> Out<Handle<A>> {
    fn set_kind(&self, combiner: i32, arguments: &[i32], primitive: Primitive) -> Result<()> {
        let handle = match KINDS.lock().entry((combiner, arguments.to_vec())) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                let mut recipe = Recipe::new(combiner);
                recipe.integers.extend(arguments);
                *place.insert(recipe.into_handle::<A>(primitive.into(), true)?.bits() as u32)
            }
        };
        self.set(Handle::new(handle));
        Ok(())
    }
}

/// `MPI_UNDEFINED` is negative, and so asks for nothing.
fn real_and_complex<A: Abi>(p: i32, r: i32) -> Result<(Primitive, Primitive)> {
    if p == A::UNDEFINED && r == A::UNDEFINED {
        return Err(error!(Arg, "p and r are both MPI_UNDEFINED; give at least one"));
    }
    match REALS.iter().find(|&&(precision, range, ..)| p <= precision && r <= range) {
        Some(&(.., real, complex)) => Ok((real, complex)),
        None => Err(error!(Arg, "p is {p} and r is {r}; a real's precision is at most 33, and its range 4931")),
    }
}
