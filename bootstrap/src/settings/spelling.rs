//! Warnings about `IRONRAIL_*` variables that are not settings.

use std::ffi::OsStr;
use std::fmt;

use super::{COMPONENT_PREFIX, PREFIX, Settings};

/// The variable in which a launcher lists, between commas, the unknown names that it has already warned of.
pub const WARNED_VARIABLE: &str = "_IRONRAIL_WARNED";

/// A variable that looks like a setting and is none. It is displayed as the warning to give.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct UnknownName {
    /// The variable.
    pub name: String,
    /// The setting whose name is most like it.
    pub nearest: &'static str,
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not a setting and has no effect; the nearest is {}", self.name.escape_debug(), self.nearest)
    }
}

/// The `IRONRAIL_*` names among `variables`, in any case, that are neither settings nor listed in [`WARNED_VARIABLE`].
/// If there is a path to components, their settings are left to whoever loads them.
pub fn unknown_names<K: AsRef<OsStr>, V: AsRef<OsStr>>(
    variables: impl IntoIterator<Item = (K, V)>,
) -> Vec<UnknownName> {
    let mut warned = String::new();
    let mut names = Vec::new();
    for (name, value) in variables {
        let name = name.as_ref().to_string_lossy();
        if name == WARNED_VARIABLE {
            warned = value.as_ref().to_string_lossy().into_owned();
        } else if name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX)) {
            names.push(name.into_owned());
        }
    }
    if names.is_empty() {
        return Vec::new();
    }
    let known: Vec<_> = Settings::default().describe().iter().map(|setting| setting.name).collect();
    let has_components = names.iter().any(|name| name.strip_prefix(COMPONENT_PREFIX) == Some("PATH"));
    names.retain(|name| !known.contains(&&**name) && !warned.split(',').any(|old| old == name));
    names.retain(|name| !(has_components && name.starts_with(COMPONENT_PREFIX)));
    names.sort();
    names.dedup();
    names.into_iter().map(|name| UnknownName { nearest: nearest(&name, &known), name }).collect()
}

fn nearest(name: &str, known: &[&'static str]) -> &'static str {
    let stem = name[PREFIX.len()..].to_ascii_uppercase();
    let likeness = |other: &str| {
        let other = &other[PREFIX.len()..];
        strsim::jaro_winkler(&stem, other) + strsim::normalized_damerau_levenshtein(&stem, other)
    };
    known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_setting_is_suggested() {
        for (typed, meant) in [
            ("IRONRAIL_CHANNEL", "IRONRAIL_CHANNELS"),
            ("IRONRAIL_RHS", "IRONRAIL_RSH"),
            ("IRONRAIL_GID", "IRONRAIL_GID_INDEX"),
            ("ironrail_stats", "IRONRAIL_STATS"),
        ] {
            assert_eq!(unknown_names([(typed, "1")]), [UnknownName { name: typed.into(), nearest: meant }]);
        }
    }

    #[test]
    fn settings_strangers_and_old_news_pass() {
        let variables = [("IRONRAIL_STATS", "1"), ("PATH", ""), ("IRONRAIL_X", ""), (WARNED_VARIABLE, "IRONRAIL_X")];
        assert_eq!(unknown_names(variables), []);
    }
}
