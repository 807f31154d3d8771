//! The kinds of parameter.

use std::sync::LazyLock;

use crate::{Form, Function, text};

/// What a parameter means, which decides its type in each language.
#[derive(Clone, Debug)]
pub struct Kind {
    /// Its name in the table, such as `rank`.
    pub name: String,
    /// How C passes it.
    pub passing: Passing,
    plain: String,
    large: Option<String>,
}

/// How C passes a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// By value when it is an input, and through a pointer otherwise.
    Value,
    /// Through a pointer, which is `const` for an input.
    Memory,
    /// As the same type in every direction.
    Opaque,
    /// As an array of three-element arrays.
    Triple,
    /// A value that names an MPI object.
    Handle,
    /// A value of an enumeration.
    Enum,
    /// A pointer to one of the [`callbacks`](crate::callbacks).
    Callback,
}

impl Kind {
    /// Its C type in one form of a function.
    pub fn c_type(&self, form: Form) -> &str {
        self.large.as_ref().filter(|_| form == Form::Large).unwrap_or(&self.plain)
    }

    pub(crate) fn has_large_form(&self) -> bool {
        self.large.is_some()
    }

    pub(crate) fn of_callback(callback: &Function) -> Kind {
        Kind {
            name: callback.name.to_lowercase(),
            passing: Passing::Callback,
            plain: callback.c_name(Form::Plain),
            large: callback.forms().contains(&Form::Large).then(|| callback.c_name(Form::Large)),
        }
    }
}

/// Every kind but the callbacks.
pub fn kinds() -> &'static [Kind] {
    static KINDS: LazyLock<Vec<Kind>> =
        LazyLock::new(|| text::entries(include_str!("../data/types.txt")).map(parse).collect());
    &KINDS
}

fn parse((section, entry): (&str, &str)) -> Kind {
    let passing = match section {
        "value" => Passing::Value,
        "memory" => Passing::Memory,
        "opaque" => Passing::Opaque,
        "triple" => Passing::Triple,
        "handle" => Passing::Handle,
        "enum" => Passing::Enum,
        _ => panic!("types.txt has an unknown section [{section}]"),
    };
    let (name, types) = entry.split_once(' ').unwrap_or_else(|| panic!("the kind `{entry}` has no C type"));
    let (plain, large) = types.split_once('|').map_or((types, None), |(plain, large)| (plain, Some(large)));
    Kind { name: name.into(), passing, plain: plain.trim().into(), large: large.map(|large| large.trim().into()) }
}
