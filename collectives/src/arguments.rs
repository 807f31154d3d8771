//! How callers describe their memory and their operation.

use ironrail_datatype::{Buffer, Datatype, Kernel};

/// One block of memory for each rank.
#[derive(Clone, Copy, Debug)]
pub enum Blocks<'a> {
    /// Equal blocks, one after the other in rank order.
    Uniform {
        /// The address of rank 0's block.
        base: *mut u8,
        /// The elements in each block.
        count: usize,
        /// The type of the elements.
        datatype: &'a Datatype,
    },
    /// Blocks of any size, place and type, as in the `v` and `w` forms.
    Each(&'a [Buffer]),
}

impl Blocks<'_> {
    /// Stands for the argument that only the root uses, on the other ranks.
    pub const NONE: Blocks<'static> = Blocks::Each(&[]);
}

/// How a reduction combines two vectors.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// A predefined operator's kernel for the one primitive that the reduction's datatype is made of.
    Predefined(Kernel),
    /// `function(input, inout, count)` sets `inout[i] = input[i] op inout[i]`, and does not write to `input`. It must
    /// be associative, and need not commute: `input` always stands for lower ranks than `inout`. The two never
    /// overlap, and `count` is never zero.
    User(&'a dyn Fn(*const u8, *mut u8, usize)),
}

/// What a reduction does to which kind of element.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// The type of the elements.
    pub datatype: &'a Datatype,
    /// How they are combined.
    pub operation: Operation<'a>,
}
