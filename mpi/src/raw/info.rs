//! Info objects: ordered lists of keys and values.

use std::os::unix::ffi::OsStringExt;

use super::{ThreadLevel, processor_name};
use crate::error::{Result, error};

/// The longest key, in bytes: `MPI_MAX_INFO_KEY` less C's terminator.
pub const MAX_INFO_KEY_LEN: usize = 255;

/// The longest value, in bytes (`MPI_MAX_INFO_VAL`).
pub const MAX_INFO_VALUE_LEN: usize = 1024;

/// The key under which MPI names the kinds of memory that it can send, and our answer.
pub const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

/// Keys and values, in the order in which the keys were first set. Both are bytes, as C's strings are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    entries: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Info {
    /// An object with no keys.
    pub const fn new() -> Info {
        Info { entries: Vec::new() }
    }

    /// What `MPI_Info_create_env` gives, at any time: how this process was started. A value too long for an info object is left out.
    pub fn environment() -> Info {
        let mut info = Info::new();
        let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
        if let Some(command) = arguments.next() {
            info.offer("command", command);
        }
        let arguments: Vec<_> = arguments.collect();
        if !arguments.is_empty() {
            info.offer("argv", arguments.join(&b' '));
        }
        info.offer("host", processor_name());
        info.offer("arch", std::env::consts::ARCH);
        if let Ok(directory) = std::env::current_dir() {
            info.offer("wdir", directory.into_os_string().into_vec());
        }
        info.offer(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    /// `MPI_INFO_ENV`: the same, and what is known once MPI runs.
    pub fn running_environment() -> Info {
        let mut info = Info::environment();
        if let Ok(runtime) = super::runtime() {
            info.offer("maxprocs", runtime.world().size().to_string());
            info.offer("thread_level", ThreadLevel::name(runtime.thread_level()));
        }
        info
    }

    /// What `MPI_Get_hw_resource_info` gives: for each kind of hardware, whether this process is confined to one.
    pub fn hardware() -> Info {
        let mut info = Info::new();
        info.offer(super::derive::SHARED_MEMORY, "true");
        info
    }

    /// Sets one of the library's own keys, if the value fits.
    pub fn offer(&mut self, key: &str, value: impl AsRef<[u8]>) {
        let _too_long = self.set(key.as_bytes(), value.as_ref());
    }

    /// Adds a key, or changes its value.
    pub fn set(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let position = self.position(key)?;
        if value.len() > MAX_INFO_VALUE_LEN {
            let (key, len) = (key.escape_ascii(), value.len());
            return Err(error!(InfoValue, "the value of \"{key}\" has {len} bytes; the limit is {MAX_INFO_VALUE_LEN}"));
        }
        match position {
            Some(position) => self.entries[position].1 = value.into(),
            None => self.entries.push((key.into(), value.into())),
        }
        Ok(())
    }

    /// The value of a key. Fails only if no info object could hold such a key.
    pub fn get(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.position(key)?.map(|position| &*self.entries[position].1))
    }

    /// Removes a key, which must be there.
    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        let missing = || error!(InfoNoKey, "the info object has no key \"{}\" to delete", key.escape_ascii());
        self.entries.remove(self.position(key)?.ok_or_else(missing)?);
        Ok(())
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The key at position `n`.
    pub fn nth_key(&self, n: i64) -> Result<&[u8]> {
        match usize::try_from(n).ok().and_then(|n| self.entries.get(n)) {
            Some((key, _)) => Ok(key),
            None => Err(error!(Arg, "there is no key number {n}: the info object has {}, counted from 0", self.len())),
        }
    }

    /// The keys and their values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The value of a hint, without the spaces around it.
    pub fn hint(&self, key: &str) -> Option<&[u8]> {
        self.iter().find(|(name, _)| name.trim_ascii() == key.as_bytes()).map(|(_, value)| value.trim_ascii())
    }

    fn position(&self, key: &[u8]) -> Result<Option<usize>> {
        if !(1..=MAX_INFO_KEY_LEN).contains(&key.len()) {
            let (start, len) = (key[..key.len().min(32)].escape_ascii(), key.len());
            return Err(error!(InfoKey, "the info key \"{start}\" has {len} bytes; a key has 1 to {MAX_INFO_KEY_LEN}"));
        }
        Ok(self.iter().position(|(name, _)| name == key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    #[test]
    fn keys_keep_their_place_until_deleted() -> Result<()> {
        let mut info = Info::new();
        for (key, value) in [(b"a", b"1"), (b"b", b"2"), (b"c", b"\xff"), (b"a", b"4")] {
            info.set(key, value)?;
        }
        assert_eq!((info.len(), info.nth_key(0)?, info.get(b"a")?), (3, &b"a"[..], Some(&b"4"[..])));
        info.delete(b"a")?;
        assert_eq!(info.iter().collect::<Vec<_>>(), [(&b"b"[..], &b"2"[..]), (b"c", b"\xff")]);
        assert_eq!(info.get(b"B")?, None);
        Ok(())
    }

    #[test]
    fn limits_have_their_own_classes() {
        let mut info = Info::new();
        info.set(&[b'k'; MAX_INFO_KEY_LEN], &[b'v'; MAX_INFO_VALUE_LEN]).unwrap();
        assert_eq!(info.set(&[b'k'; MAX_INFO_KEY_LEN + 1], b"").unwrap_err().class(), ErrorClass::InfoKey);
        assert_eq!(info.get(b"").unwrap_err().class(), ErrorClass::InfoKey);
        assert_eq!(info.set(b"k", &[b'v'; MAX_INFO_VALUE_LEN + 1]).unwrap_err().class(), ErrorClass::InfoValue);
        assert_eq!(info.delete(b"k").unwrap_err().class(), ErrorClass::InfoNoKey);
        assert_eq!(info.nth_key(1).unwrap_err().class(), ErrorClass::Arg);
        assert_eq!(info.nth_key(-1).unwrap_err().class(), ErrorClass::Arg);
    }
}
