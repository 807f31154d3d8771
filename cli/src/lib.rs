//! The ironrail program: launcher, compiler wrappers, info and bench.
