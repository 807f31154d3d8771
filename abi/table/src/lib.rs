//! The table of MPI functions and constants, and the generators that read it.
