//! Settings, and how a rank finds its job.
