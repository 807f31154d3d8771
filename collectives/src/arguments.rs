//! How callers describe their memory and their operation.

use std::sync::Arc;

use ironrail_datatype::{Buffer, Datatype, Kernel, Primitive};
use ironrail_transport::Rank;

/// One block of memory for each rank. All ranks give the same variant.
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
    /// Stands for the argument that only the root uses, on the other ranks, where the root's is `Each`.
    pub const ROOTS_EACH: Blocks<'static> = Blocks::Each(&[]);

    /// The same where the root's is `Uniform`.
    pub const ROOTS_UNIFORM: Blocks<'static> =
        Blocks::Uniform { base: std::ptr::null_mut(), count: 0, datatype: Primitive::Byte.datatype() };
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
    /// The same, for a [plan](crate::Plan), which keeps it. The threads that make progress call it, but not the helper.
    Shared(&'a SharedFunction),
}

/// See [`Operation::Shared`].
pub type SharedFunction = Arc<dyn Fn(*const u8, *mut u8, usize) + Send + Sync>;

/// The ranks that one rank exchanges with in a neighbourhood collective. `None` stands for a block that is left alone.
/// Where two ranks are joined more than once, their blocks are paired in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    /// Whom each block of the output comes from.
    pub sources: Vec<Option<Rank>>,
    /// Whom each block of the input goes to.
    pub destinations: Vec<Option<Rank>>,
    /// They come in pairs, down and up each axis of a grid. What is sent down arrives as from above, even if one rank is
    /// on both sides.
    pub is_grid: bool,
}

/// What a reduction does to which kind of element.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// The type of the elements.
    pub datatype: &'a Datatype,
    /// How they are combined.
    pub operation: Operation<'a>,
}
