//! The hints that a file takes. Rank 0's count, and a value that makes no sense is ignored, as the standard asks.

use ironrail::raw::{Info, MEMORY_KINDS};

/// Several on a host keep the file system busy while others collect; more only contend for the file.
const AGGREGATORS_PER_HOST: usize = 4;

/// A place within a stripe travels as 32 bits.
const LONGEST_STRIPE: usize = 1 << 30;

#[derive(Clone, Debug)]
pub(super) struct Hints {
    /// What an aggregator handles in one round.
    pub stripe: usize,
    /// Their ranks.
    pub aggregators: Vec<u32>,
    /// Whether collective accesses go through them. `None` if that depends on the views.
    pub is_buffered: Option<bool>,
}

impl Hints {
    /// The defaults, for ranks on these hosts.
    pub fn new(hosts: &[u32]) -> Hints {
        let order = candidates(hosts).into_iter().take_while(|&(place, _)| place < AGGREGATORS_PER_HOST);
        Hints { stripe: 1 << 20, aggregators: order.map(|(_, rank)| rank).collect(), is_buffered: None }
    }

    /// What `info` asks for, in the order in which [`take`](Self::take) wants it.
    pub fn wishes(info: Option<&Info>) -> (Option<usize>, Option<usize>, Option<Option<bool>>) {
        let number = |key| text(info, key)?.parse().ok().filter(|&number: &usize| number > 0);
        let is_buffered = text(info, "collective_buffering").and_then(|word| match &*word.to_ascii_lowercase() {
            "automatic" => Some(None),
            word => word.parse().ok().map(Some),
        });
        (number("cb_buffer_size"), number("cb_nodes"), is_buffered)
    }

    pub fn take(
        &mut self,
        (stripe, aggregators, is_buffered): (Option<usize>, Option<usize>, Option<Option<bool>>),
        hosts: &[u32],
    ) {
        self.stripe = stripe.unwrap_or(self.stripe).min(LONGEST_STRIPE);
        if let Some(count) = aggregators {
            self.aggregators = candidates(hosts).into_iter().take(count).map(|(_, rank)| rank).collect();
        }
        self.is_buffered = is_buffered.unwrap_or(self.is_buffered);
    }

    pub fn info(&self) -> Info {
        let mut info = Info::new();
        info.offer("collective_buffering", self.is_buffered.map_or("automatic".into(), |it| it.to_string()));
        info.offer("cb_buffer_size", self.stripe.to_string());
        info.offer("cb_nodes", self.aggregators.len().to_string());
        info.offer(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }
}

/// Those of a new file, before the mask. The other ranks open it after rank 0, so its owner must have access.
pub(super) fn permissions(info: Option<&Info>) -> u32 {
    text(info, "file_perm")
        .and_then(|digits| u32::from_str_radix(digits, 8).ok())
        .filter(|&bits| bits <= 0o7777)
        .map_or(0o666, |bits| bits | 0o600)
}

fn text<'a>(info: Option<&'a Info>, key: &str) -> Option<&'a str> {
    str::from_utf8(info?.hint(key)?).ok()
}

/// Each rank with its place on its host: every host's first, then every host's second, and so on.
fn candidates(hosts: &[u32]) -> Vec<(usize, u32)> {
    let mut seen = vec![0; hosts.len()];
    let place = |(rank, &host): (u32, &u32)| {
        seen[host as usize] += 1;
        (seen[host as usize] - 1, rank)
    };
    let mut candidates: Vec<_> = (0..).zip(hosts).map(place).collect();
    candidates.sort_unstable();
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aggregators_are_spread_over_the_hosts_and_nonsense_is_ignored() {
        let hosts = [0, 0, 0, 0, 0, 0, 1, 1];
        let (mut hints, mut info) = (Hints::new(&hosts), Info::new());
        assert_eq!(hints.aggregators, [0, 6, 1, 7, 2, 3]);
        for (key, value) in
            [("cb_nodes", " 3 "), ("cb_buffer_size", "-5"), ("collective_buffering", "TRUE"), ("file_perm", "9")]
        {
            info.offer(key, value);
        }
        hints.take(Hints::wishes(Some(&info)), &hosts);
        assert_eq!((hints.aggregators, hints.stripe, hints.is_buffered), (vec![0, 6, 1], 1 << 20, Some(true)));
        assert_eq!(permissions(Some(&info)), 0o666);
    }
}
