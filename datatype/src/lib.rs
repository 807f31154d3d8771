//! Datatypes, packing and reduction kernels.
