//! `PMI_process_mapping`: which rank is on which host.
//!
//! `(vector,(0,2,4),(2,1,1))` is a list of blocks `(first host, hosts, ranks on each)`. Ranks are dealt out block by
//! block, and the list repeats until every rank has a host.

use std::fmt::Write;
use std::iter;

use crate::HostId;

/// The key under which a launcher offers the mapping.
pub const MAPPING_KEY: &str = "PMI_process_mapping";

/// The host of each of `size` ranks, or `None` if `text` is not a mapping.
///
/// ```
/// use ironrail_bootstrap::{HostId, pmi::parse_mapping};
/// assert_eq!(parse_mapping("(vector,(0,2,2))", 5).unwrap(), [0, 0, 1, 1, 0].map(HostId));
/// ```
pub fn parse_mapping(text: &str, size: u32) -> Option<Vec<HostId>> {
    let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(").map(|block| {
        let numbers: Vec<u32> = block.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [first, hosts, ranks] = numbers[..] else { return None };
        Some((first..first.checked_add(hosts)?, ranks as usize))
    });
    let mut blocks: Vec<_> = blocks.collect::<Option<_>>()?;
    blocks.retain(|(hosts, ranks)| !hosts.is_empty() && *ranks > 0);
    if blocks.is_empty() {
        return None;
    }
    let dealt = blocks.into_iter().cycle().flat_map(|(hosts, n)| hosts.flat_map(move |h| iter::repeat_n(HostId(h), n)));
    Some(dealt.take(size as usize).collect())
}

/// The mapping that deals ranks out to `hosts` in order, and starts again if there are more ranks.
pub fn format_mapping(hosts: &[HostId]) -> String {
    let mut blocks = Vec::<(u32, u32, usize)>::new();
    for run in hosts.chunk_by(PartialEq::eq) {
        match blocks.last_mut() {
            Some((first, count, ranks)) if *ranks == run.len() && *first + *count == run[0].0 => *count += 1,
            _ => blocks.push((run[0].0, 1, run.len())),
        }
    }
    let mut text = String::from("(vector");
    for (first, count, ranks) in blocks {
        let _ = write!(text, ",({first},{count},{ranks})");
    }
    text + ")"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn regular_layouts_are_one_block() {
        assert_eq!(format_mapping(&[0, 0, 1, 1, 2, 2].map(HostId)), "(vector,(0,3,2))");
    }

    #[test]
    fn malformed_mappings_are_refused() {
        for text in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(4294967295,2,1))", "(0,1,1)"] {
            assert_eq!(parse_mapping(text, 2), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn mappings_round_trip_and_repeat(hosts in prop::collection::vec((0..4u32).prop_map(HostId), 1..30), size in 1..90u32) {
            let expected: Vec<_> = hosts.iter().copied().cycle().take(size as usize).collect();
            prop_assert_eq!(parse_mapping(&format_mapping(&hosts), size), Some(expected));
        }

        #[test]
        fn any_accepted_mapping_covers_the_job(text in r"\(vector(,\([0-9]{1,10},[0-9]{1,10},[0-9]{1,2}\)){0,3}\)") {
            prop_assert!(parse_mapping(&text, 7).is_none_or(|hosts| hosts.len() == 7));
        }
    }
}
