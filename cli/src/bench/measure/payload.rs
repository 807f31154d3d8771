//! Messages whose bytes can be checked.

use crate::bench::Error;

pub fn zeroes<T: Clone + Default>(len: usize) -> Result<Vec<T>, Error> {
    let mut zeroes = Vec::new();
    zeroes.try_reserve_exact(len).map_err(|_| Error::Memory(len * size_of::<T>()))?;
    zeroes.resize(len, T::default());
    Ok(zeroes)
}

/// The message that `sender` sends.
pub fn message(size: usize, sender: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = zeroes(size)?;
    bytes.iter_mut().enumerate().for_each(|(offset, byte)| *byte = pattern(sender, offset));
    Ok(bytes)
}

/// Never zero, and with no short period, so that a piece which is lost or misplaced shows.
fn pattern(sender: usize, offset: usize) -> u8 {
    let mixed = (2 * offset as u64 + sender as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed >> 56) as u8).max(1)
}

/// Checks messages of `size` bytes that lie end to end.
pub fn check(messages: &[u8], size: usize, sender: usize) -> Result<(), Error> {
    let damage = |message: &[u8]| message.iter().enumerate().position(|(at, &byte)| byte != pattern(sender, at));
    messages.chunks(size.max(1)).find_map(damage).map_or(Ok(()), |offset| Err(Error::Damaged { size, offset }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_finds_lost_and_misplaced_bytes() {
        let message = message(8192, 1).unwrap();
        let mut window = message.repeat(2);
        assert!(check(&window, 8192, 1).is_ok());
        assert!(check(&window, 8192, 0).is_err());
        window[8192 + 5] = 0;
        assert!(matches!(check(&window, 8192, 1), Err(Error::Damaged { offset: 5, .. })));
        assert!(check(&[&message[4096..], &message[..4096]].concat(), 8192, 1).is_err());
    }
}
