//! The constants, whose values differ from one ABI to another.

use crate::{Form, Passing, text};

/// A named constant of one ABI.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// Its name, without `MPI_`.
    pub name: &'static str,
    /// Its C type, or `macro` for an `int` that the preprocessor can see.
    pub c_type: &'static str,
    /// What it stands for.
    pub value: Value,
}

/// What a constant stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// A number, or the bits of a handle or pointer.
    Number(i64),
    /// Another constant, named without `MPI_`.
    Synonym(&'static str),
}

/// A binary interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Abi {
    /// That of MPI 5.0.
    Standard,
    /// That of MPICH, and of the libraries that derive from it.
    Mpich,
}

impl Abi {
    /// Its constants, with those of one type together.
    pub fn constants(self) -> Vec<Constant> {
        let file = match self {
            Abi::Standard => include_str!("../data/standard-abi.txt"),
            Abi::Mpich => include_str!("../data/mpich-abi.txt"),
        };
        text::entries(file)
            .flat_map(|(c_type, line)| line.split_whitespace().map(move |definition| parse(c_type, definition)))
            .collect()
    }

    /// Whether a program takes this constant from the library when it is loaded, and not from the header.
    pub fn is_linked(self, name: &str) -> bool {
        self == Abi::Mpich
            && (name.ends_with("DUP_FN") || ["UNWEIGHTED", "WEIGHTS_EMPTY", "T_PVAR_ALL_HANDLES"].contains(&name))
    }

    /// Whether a handle of this C type is as wide as a pointer. If not, it is an `int`.
    pub fn is_wide(self, handle: &str) -> bool {
        self == Abi::Standard || handle == "MPI_File" || handle.starts_with("MPI_T_")
    }

    /// What Fortran adds to the predefined attribute keys.
    pub fn fortran_key_offset(self) -> i64 {
        (self == Abi::Mpich).into()
    }
}

impl Constant {
    /// Whether it names an MPI object.
    pub fn is_handle(&self) -> bool {
        crate::kinds().iter().any(|kind| kind.passing == Passing::Handle && kind.c_type(Form::Plain) == self.c_type)
    }
}

fn parse(c_type: &'static str, definition: &'static str) -> Constant {
    let (name, value) = definition.split_once('=').unwrap_or_else(|| panic!("`{definition}` is not NAME=VALUE"));
    let number = value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| i64::from_str_radix(digits, 16));
    Constant { name, c_type, value: number.map_or(Value::Synonym(value), Value::Number) }
}
