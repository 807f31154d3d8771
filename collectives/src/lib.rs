//! Collective algorithms, written as schedules.
