//! Datatypes against plain type maps, the compiler's layouts and the standard's examples.
#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer lies in a vector that the test owns")]

mod constructors;
mod external;
mod nests;
mod predefined;
