//! What the verbs channels are written against.

/// The in-process fabric.
#[cfg(feature = "strict")]
pub mod strict {
    /// A network of simulated adapters.
    pub struct Network;
}
