//! Channels, matching, protocols and progress.
