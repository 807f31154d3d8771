//! The constants, whose values differ from one ABI to another.

use crate::text;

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

/// The constants of the standard ABI, with those of one type together.
pub fn standard_constants() -> Vec<Constant> {
    text::entries(include_str!("../data/standard-abi.txt"))
        .flat_map(|(c_type, line)| line.split_whitespace().map(move |definition| parse(c_type, definition)))
        .collect()
}

fn parse(c_type: &'static str, definition: &'static str) -> Constant {
    let (name, value) = definition.split_once('=').unwrap_or_else(|| panic!("`{definition}` is not NAME=VALUE"));
    let number = value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| i64::from_str_radix(digits, 16));
    Constant { name, c_type, value: number.map_or(Value::Synonym(value), Value::Number) }
}
