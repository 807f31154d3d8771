//! What a rank publishes, so that the others can call it.

use std::net::IpAddr;

use crate::secret::Secret;

pub(super) struct Card {
    pub secret: Secret,
    pub port: u16,
    /// The likeliest first. Loopback goes without saying.
    pub addresses: Vec<IpAddr>,
}

impl Card {
    /// Changes with the format of cards, greetings or frames.
    pub const KEY: &str = "tcp.1";

    /// Each address has its length before it.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [bytemuck::bytes_of(&self.secret), &self.port.to_le_bytes()].concat();
        for address in &self.addresses {
            match address {
                IpAddr::V4(address) => bytes.extend([4].into_iter().chain(address.octets())),
                IpAddr::V6(address) => bytes.extend([16].into_iter().chain(address.octets())),
            }
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let secret = bytemuck::cast::<[u8; 16], _>(take(&mut bytes)?);
        let (port, mut addresses) = (u16::from_le_bytes(take(&mut bytes)?), Vec::new());
        while let Some(len) = bytes.split_off_first() {
            addresses.push(match len {
                4 => take::<4>(&mut bytes)?.into(),
                16 => take::<16>(&mut bytes)?.into(),
                _ => return None,
            });
        }
        Some(Self { secret, port, addresses })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_survives_the_launcher_and_a_torn_one_is_refused() {
        let addresses = vec!["2001:db8::1".parse().unwrap(), "192.0.2.1".parse().unwrap()];
        let bytes = Card { secret: Secret::random(), port: 4000, addresses: addresses.clone() }.encode();
        let card = Card::decode(&bytes).unwrap();
        assert_eq!((card.port, &card.addresses, &card.encode()), (4000, &addresses, &bytes));
        let readable: Vec<_> = (0..bytes.len()).filter(|&len| Card::decode(&bytes[..len]).is_some()).collect();
        assert_eq!(readable, [18, 35]);
    }
}
