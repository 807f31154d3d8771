//! A job for an occasion: processes of several jobs, who pass their values to each other by means of their own.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::card::Card;
use crate::job::check_key;
use crate::{Error, HostId, Job, exit};

/// Each member publishes, hands its [`card`](Self::card) to all the others, and [takes](Self::take_cards) theirs. That
/// stands for the barrier, which does nothing.
pub struct Gathering {
    rank: u32,
    hosts: Vec<HostId>,
    neighbours: Vec<u32>,
    card: Mutex<Card>,
    cards: OnceLock<Vec<Card>>,
}

impl Gathering {
    /// As the member `rank` sees it, given each member's host.
    pub fn new(rank: u32, hosts: Vec<HostId>) -> Gathering {
        let here = hosts[rank as usize];
        let neighbours = (0..).zip(&hosts).filter(|&(_, &host)| host == here).map(|(rank, _)| rank).collect();
        Gathering { rank, hosts, neighbours, card: Mutex::default(), cards: OnceLock::new() }
    }

    /// All that this member has published.
    pub fn card(&self) -> Vec<u8> {
        self.card.lock().0.clone()
    }

    /// Takes every member's card, in order. Only the first call counts.
    pub fn take_cards(&self, cards: Vec<Vec<u8>>) {
        _ = self.cards.set(cards.into_iter().map(Card).collect());
    }
}

impl Job for Gathering {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.hosts.len() as u32
    }

    fn app_number(&self) -> u32 {
        0
    }

    fn host_of(&self, rank: u32) -> HostId {
        self.hosts[rank as usize]
    }

    fn neighbours(&self) -> &[u32] {
        &self.neighbours
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.card.lock().add(key, value)
    }

    fn barrier(&self, _: &mut dyn FnMut()) -> Result<(), Error> {
        Ok(())
    }

    fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        check_key(key)?;
        Ok(self.cards.get().and_then(|cards| cards.get(rank as usize)?.find(key)).map(Vec::from))
    }

    fn abort(&self, code: i32, message: &str) -> ! {
        exit::abort(code, message, |_| {})
    }

    fn finalize(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_travel_in_cards_and_a_cut_card_hides_them() {
        let [first, second] = [0, 1].map(|rank| Gathering::new(rank, vec![HostId(0), HostId(1)]));
        first.publish("a", b"").unwrap();
        first.publish("bb", b"value").unwrap();
        assert!(matches!(first.publish("a", b"again"), Err(Error::DuplicateKey { .. })));
        let card = first.card();
        second.take_cards(vec![card.clone(), card[..card.len() - 1].to_vec()]);
        assert_eq!(second.lookup(0, "bb").unwrap().as_deref(), Some(&b"value"[..]));
        assert_eq!([second.lookup(0, "b").unwrap(), second.lookup(1, "bb").unwrap()], [None, None]);
        assert_eq!(second.neighbours(), [1]);
    }
}
