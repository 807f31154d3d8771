//! The MPI test suite, and the harness that starts its ranks.
