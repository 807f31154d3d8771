//! Hints, as keys and values.

use std::fmt;

use crate::{Result, raw};

/// Hints to MPI: keys and values, in the order in which the keys were first set. A key has 1 to 255 bytes, and a value
/// up to 1,024.
///
/// ```
/// # ironrail::run(|world| {
/// let mut hints = ironrail::Info::new();
/// hints.set("mpi_assert_no_any_tag", "true")?;
/// let comm = world.duplicate_with(&hints)?;
/// assert_eq!(comm.info().get("mpi_assert_no_any_tag"), Some("true"));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Info(pub(crate) raw::Info);

impl Info {
    /// No hints.
    pub const fn new() -> Info {
        Info(raw::Info::new())
    }

    /// Adds a key, or changes its value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.0.set(key.as_bytes(), value.as_bytes())
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|&(name, _)| name == key).map(|(_, value)| value)
    }

    /// Removes a key, and says whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.0.delete(key.as_bytes()).is_ok()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys and their values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        let text = |bytes| str::from_utf8(bytes).expect("the library and `set` put in only strings");
        self.0.iter().map(move |(key, value)| (text(key), text(value)))
    }
}

impl fmt::Debug for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
