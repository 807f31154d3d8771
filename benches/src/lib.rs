//! Micro-benchmarks, and the race against other MPI libraries.
