//! All that a rank has published, as one value.

use crate::Error;
use crate::job::check_key;

/// For each value: the length of its key in a byte, the key, its own length in four bytes, and the value.
#[derive(Clone, Default)]
pub(crate) struct Card(pub Vec<u8>);

impl Card {
    pub fn add(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        check_key(key)?;
        if self.find(key).is_some() {
            return Err(Error::DuplicateKey { key: key.to_owned() });
        }
        self.0.extend([&[key.len() as u8], key.as_bytes(), &(value.len() as u32).to_le_bytes(), value].concat());
        Ok(())
    }

    pub fn find(&self, key: &str) -> Option<&[u8]> {
        let mut card = &self.0[..];
        loop {
            let (&len, rest) = card.split_first()?;
            let (found, rest) = rest.split_at_checked(len.into())?;
            let (&len, rest) = rest.split_first_chunk()?;
            let (value, rest) = rest.split_at_checked(u32::from_le_bytes(len) as usize)?;
            if found == key.as_bytes() {
                return Some(value);
            }
            card = rest;
        }
    }
}
