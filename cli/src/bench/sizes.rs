//! Message sizes as people type and read them.

use std::str::FromStr;

/// Each rank holds a few messages of this size at once.
const LARGEST: usize = 1 << 30;
const UNITS: [(&str, usize); 4] = [("B", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];

/// Sizes in bytes: ascending, distinct, and at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizes(Vec<usize>);

impl Sizes {
    pub fn as_slice(&self) -> &[usize] {
        &self.0
    }
}

impl FromStr for Sizes {
    type Err = String;

    /// Reads sizes and ranges, separated by commas. A range doubles from its first size, and includes its last.
    fn from_str(text: &str) -> Result<Sizes, String> {
        let mut sizes = Vec::new();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (first, last) = item.split_once("..").or(item.split_once(':')).unwrap_or((item, item));
            let (first, last) = (parse(first)?, parse(last)?);
            if first > last {
                return Err(format!("the range '{item}' runs backwards; put the smaller size first"));
            }
            sizes.extend(
                std::iter::successors(Some(first), |size| Some(1.max(size * 2))).take_while(|&size| size < last),
            );
            sizes.push(last);
        }
        sizes.sort_unstable();
        sizes.dedup();
        if sizes.is_empty() { Err("no size is given; try 8,4K or 1..1M".into()) } else { Ok(Sizes(sizes)) }
    }
}

fn parse(text: &str) -> Result<usize, String> {
    let text = text.trim();
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match suffix.trim().to_ascii_lowercase().as_str() {
        _ if digits.is_empty() => None,
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let unit =
        unit.ok_or_else(|| format!("'{text}' is not a size; write a whole number of bytes, or add K, M or G"))?;
    let size = digits.parse().ok().and_then(|number: usize| number.checked_mul(unit));
    size.filter(|&size| size <= LARGEST).ok_or_else(|| format!("'{text}' is above the limit of {}", label(LARGEST)))
}

/// The size in the largest unit that divides it.
pub fn label(size: usize) -> String {
    let (name, unit) =
        UNITS.into_iter().rfind(|&(_, unit)| size >= unit && size.is_multiple_of(unit)).unwrap_or(UNITS[0]);
    format!("{} {name}", size / unit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_lists_ranges_and_units() {
        let read = |text: &str| text.parse::<Sizes>().unwrap().0;
        assert_eq!(read(" 4k, 8 ,1 MiB,8B,\r\n"), [8, 4096, 1 << 20]);
        assert_eq!(read("0..4"), [0, 1, 2, 4]);
        assert_eq!(read("3:20,1G"), [3, 6, 12, 20, 1 << 30]);
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, cause) in [
            (" , ", "no size"),
            ("8,-1", "'-1' is not a size"),
            ("1.5M", "'1.5M' is not a size"),
            ("K", "'K' is not a size"),
            ("8..", "'' is not a size"),
            ("1M..8", "runs backwards"),
            ("2G", "'2G' is above the limit of 1 GiB"),
            ("99999999999999999999999", "above the limit"),
        ] {
            let error = text.parse::<Sizes>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn labels_read_back(number in 0..=1024usize, shift in 0..=20) {
            prop_assert_eq!(label(number << shift).parse(), Ok(Sizes(vec![number << shift])));
        }
    }
}
