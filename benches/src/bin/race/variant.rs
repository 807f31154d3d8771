//! Settings under which our own library enters the race again.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const PREFIX: &str = "IRONRAIL_";

/// Variables and their values. It displays as a column's heading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(Vec<(String, String)>);

impl Settings {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// What the library said about one of them. A misspelt one would otherwise race as the default.
    pub fn complaint<'a>(&self, stderr: &'a str) -> Option<&'a str> {
        stderr.lines().find(|line| self.iter().any(|(name, _)| line.contains(name)))
    }
}

impl FromStr for Settings {
    type Err = String;

    /// Reads `NAME=VALUE`s, separated by spaces. A name may be in lower case, and lack the prefix.
    fn from_str(text: &str) -> Result<Settings, String> {
        let read = |word: &str| {
            let (name, value) = word.split_once('=').filter(|(name, _)| !name.is_empty())?;
            Some((format!("{PREFIX}{}", name.to_uppercase().trim_start_matches(PREFIX)), value.to_owned()))
        };
        let settings: Option<Vec<_>> = text.split_whitespace().map(read).collect();
        let settings = settings.filter(|settings| !settings.is_empty());
        settings.map(Settings).ok_or_else(|| "write settings as NAME=VALUE, such as IRONRAIL_HELPER=0".into())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |(name, value): (&str, &str)| format!("{}={value}", name[PREFIX.len()..].to_lowercase());
        out.write_str(&self.iter().map(short).collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_long_and_short_names() {
        let settings: Settings = " IRONRAIL_HELPER=0  spin_micros=5".parse().unwrap();
        assert_eq!(settings.iter().collect::<Vec<_>>(), [("IRONRAIL_HELPER", "0"), ("IRONRAIL_SPIN_MICROS", "5")]);
        assert_eq!(settings.to_string(), "helper=0 spin_micros=5");
        assert_eq!(settings.complaint("stats\nIRONRAIL_HELPER is odd\n"), Some("IRONRAIL_HELPER is odd"));
        assert!(["", "helper", "=0"].iter().all(|text| text.parse::<Settings>().is_err()));
    }
}
