//! How the values of settings are written.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// A parsed value, or what is wrong with the text if "expected ..." would not say it all.
pub(super) type Parsed<T> = Result<T, Option<String>>;

/// A way to write values of type `T`.
pub(super) trait Syntax<T> {
    /// Reads `text`, which is trimmed and not empty.
    fn parse(&self, text: &str) -> Parsed<T>;
    /// Writes `value` so that it can be read back.
    fn show(&self, value: &T) -> String;
    /// Completes the sentence "expected ...".
    fn allowed(&self) -> String;
}

/// On or off.
pub(super) struct Switch;

impl Syntax<bool> for Switch {
    fn parse(&self, text: &str) -> Parsed<bool> {
        match &*text.to_ascii_lowercase() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err(None),
        }
    }

    fn show(&self, value: &bool) -> String {
        u8::from(*value).to_string()
    }

    fn allowed(&self) -> String {
        "1 or 0 (also true or false, yes or no, on or off)".into()
    }
}

/// A decimal integer in a range.
pub(super) struct Integer<T>(pub RangeInclusive<T>);

impl<T: FromStr + Display + PartialOrd> Syntax<T> for Integer<T> {
    fn parse(&self, text: &str) -> Parsed<T> {
        text.parse().ok().filter(|value| self.0.contains(value)).ok_or(None)
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }

    fn allowed(&self) -> String {
        format!("an integer from {} to {}", self.0.start(), self.0.end())
    }
}

/// A number of bytes in a range. `K`, `KB` and `KiB` all mean 1024, and so on up to `T`.
pub(super) struct Bytes(pub RangeInclusive<usize>);

const UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

impl Syntax<usize> for Bytes {
    fn parse(&self, text: &str) -> Parsed<usize> {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let unit = unit.trim_start().to_ascii_uppercase();
        let shift = match UNITS.iter().find_map(|&(prefix, shift)| Some((unit.strip_prefix(prefix)?, shift))) {
            Some(("" | "B" | "IB", shift)) => shift,
            None if matches!(&*unit, "" | "B") && !number.contains('.') => 0,
            _ => return Err(None),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}").parse().map_err(|_| None)?;
        let scale = 10u128.checked_pow(fraction.len() as u32).ok_or(None)?;
        usize::try_from((u128::from(digits) << shift) / scale).ok().filter(|bytes| self.0.contains(bytes)).ok_or(None)
    }

    fn show(&self, &bytes: &usize) -> String {
        match UNITS.iter().find(|&&(_, shift)| bytes != 0 && bytes.trailing_zeros() >= shift) {
            Some((prefix, shift)) => format!("{}{prefix}iB", bytes >> shift),
            None => bytes.to_string(),
        }
    }

    fn allowed(&self) -> String {
        format!(
            "a size from {} to {}, in bytes or as in 64K or 1MiB",
            self.show(self.0.start()),
            self.show(self.0.end())
        )
    }
}

/// Another syntax, or `auto` to let the library choose.
pub(super) struct Optional<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Optional<S> {
    fn parse(&self, text: &str) -> Parsed<Option<T>> {
        if text.eq_ignore_ascii_case("auto") { Ok(None) } else { self.0.parse(text).map(Some) }
    }

    fn show(&self, value: &Option<T>) -> String {
        value.as_ref().map_or_else(|| "auto".into(), |value| self.0.show(value))
    }

    fn allowed(&self) -> String {
        format!("auto, or {}", self.0.allowed())
    }
}

/// One of a few words. Case is ignored, and `_` may stand for `-`.
pub(super) struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax<T> for Choice<T> {
    fn parse(&self, text: &str) -> Parsed<T> {
        let text = text.replace('_', "-");
        self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text)).map(|&(_, value)| value).ok_or(None)
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, each)| each == value).expect("every value has a word").0.into()
    }

    fn allowed(&self) -> String {
        let words: Vec<_> = self.0.iter().map(|&(word, _)| word).collect();
        let (last, others) = words.split_last().expect("there is a choice");
        format!("{} or {last}", others.join(", "))
    }
}

/// Any text, with what it should be.
pub(super) struct Text(pub &'static str);

impl Syntax<String> for Text {
    fn parse(&self, text: &str) -> Parsed<String> {
        Ok(text.to_owned())
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }

    fn allowed(&self) -> String {
        self.0.into()
    }
}

/// One or more values of another syntax, between commas or spaces. Repeats are dropped.
pub(super) struct List<S>(pub S);

impl<T: PartialEq, S: Syntax<T>> Syntax<Vec<T>> for List<S> {
    fn parse(&self, text: &str) -> Parsed<Vec<T>> {
        let mut values = Vec::new();
        for item in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()) {
            let value = self.0.parse(item)?;
            if !values.contains(&value) {
                values.push(value);
            }
        }
        if values.is_empty() { Err(None) } else { Ok(values) }
    }

    fn show(&self, values: &Vec<T>) -> String {
        values.iter().map(|value| self.0.show(value)).collect::<Vec<_>>().join(",")
    }

    fn allowed(&self) -> String {
        format!("a comma-separated list of {}", self.0.allowed())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ANY_SIZE: Bytes = Bytes(0..=usize::MAX);

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [("7", 7), ("7b", 7), ("64K", 65536), ("64 kb", 65536), ("1MiB", 1 << 20), ("1.5k", 1536)]
        {
            assert_eq!(ANY_SIZE.parse(text), Ok(bytes), "{text}");
        }
        for text in ["K", "-1", "1.5", "1X", "1Ki B", "1.2.3K", "99999999999T", "."] {
            assert_eq!(ANY_SIZE.parse(text), Err(None), "{text}");
        }
    }

    #[test]
    fn ranges_hold() {
        assert_eq!(["0", "1", "9", "10"].map(|text| Integer(1..=9u8).parse(text).ok()), [None, Some(1), Some(9), None]);
        assert_eq!(["1023", "1K", "1025"].map(|text| Bytes(1024..=1024).parse(text).ok()), [None, Some(1024), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn sizes_round_trip(count in 0..100_000usize, shift in 0..44u32) {
            prop_assert_eq!(ANY_SIZE.parse(&ANY_SIZE.show(&(count << shift))), Ok(count << shift));
        }

        #[test]
        fn any_accepted_size_is_in_range(text in "[0-9.]{0,45} ?[kMgTé]?i?B?") {
            prop_assert!(Bytes(10..=1 << 30).parse(&text).ok().is_none_or(|bytes| (10..=1 << 30).contains(&bytes)));
        }
    }
}
