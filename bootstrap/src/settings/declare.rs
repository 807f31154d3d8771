//! The macro that declares a group of settings.

use std::ffi::OsStr;

use super::syntax::Syntax;
use crate::Error;

/// A setting, described for people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The environment variable.
    pub name: &'static str,
    /// What it does.
    pub help: String,
    /// What values it takes.
    pub allowed: String,
    /// Its default, as one would type it.
    pub default: String,
    /// Its value in the settings that were described, as one would type it.
    pub value: String,
}

/// Declares a structure of settings. Each field's documentation is also its help.
///
/// ```text
/// settings! {
///     /// The group.
///     pub struct Group {
///         /// The help.
///         field: Type = DEFAULT, "IRONRAIL_NAME", SYNTAX;
///     }
/// }
/// ```
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        pub struct $group:ident {
            $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:expr, $name:literal, $syntax:expr;)*
        }
        $(groups { $($(#[$inner_attribute:meta])* $inner:ident: $inner_type:ty;)* })?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $group {
            $($(#[doc = $help])+ #[doc = concat!("\n\nSet by `", $name, "`.")] pub $field: $type,)*
            $($($(#[$inner_attribute])* pub $inner: $inner_type,)*)?
        }

        impl Default for $group {
            fn default() -> Self {
                Self { $($field: $default,)* $($($inner: Default::default(),)*)? }
            }
        }

        impl $group {
            /// Applies the variable `name`, if it belongs to this group.
            pub(super) fn assign(&mut self, name: &str, value: &std::ffi::OsStr) -> Result<(), $crate::Error> {
                $(if name == $name {
                    self.$field = $crate::settings::declare::read($name, value, &$syntax)?.unwrap_or_else(|| $default);
                })*
                $($(self.$inner.assign(name, value)?;)*)?
                Ok(())
            }

            pub(super) fn describe_into(&self, list: &mut Vec<$crate::settings::Description>) {
                let defaults = Self::default();
                list.extend([$($crate::settings::declare::describe(
                    $name,
                    concat!($($help),+),
                    &$syntax,
                    &defaults.$field,
                    &self.$field,
                )),*]);
                $($(self.$inner.describe_into(list);)*)?
            }
        }
    };
}
pub(super) use settings;

/// The value that `text` stands for, or `None` if it is blank.
pub(super) fn read<T>(variable: &'static str, text: &OsStr, syntax: &impl Syntax<T>) -> Result<Option<T>, Error> {
    let parsed = match text.to_str().map(|text| text.trim_start_matches('\u{feff}').trim()) {
        Some("") => return Ok(None),
        Some(text) => syntax.parse(text),
        None => Err(Some("it is not UTF-8".to_owned())),
    };
    parsed.map(Some).map_err(|detail| Error::BadSetting {
        variable,
        value: text.to_string_lossy().into_owned(),
        detail,
        allowed: syntax.allowed(),
    })
}

pub(super) fn describe<T>(
    name: &'static str,
    help: &str,
    syntax: &impl Syntax<T>,
    default: &T,
    value: &T,
) -> Description {
    Description {
        name,
        help: help.trim().to_owned(),
        allowed: syntax.allowed(),
        default: syntax.show(default),
        value: syntax.show(value),
    }
}
