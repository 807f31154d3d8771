//! The Rust that joins an ABI to the generic interface in `ironrail-abi`.

use crate::{Constant, Direction, Form, Function, Parameter, Passing, Value};

/// The trait `Constants`, through which generic code reads an ABI's values, and the enum `NamedDatatype`.
pub fn constants_trait() -> String {
    let constants = crate::standard_constants();
    let declare =
        |(name, rust_type, _)| format!("    /// `MPI_{name}`.\n    const {}: {rust_type};\n", identifier(name));
    let items: String = typed(&constants).map(declare).collect();
    let datatypes: Vec<_> = datatypes(&constants).map(|(name, _)| name).collect();
    let each = |item: fn(&str) -> String| datatypes.iter().map(|name| item(name)).collect::<String>();
    format!(
        "/// The values that an ABI gives to MPI's constants. Handles are their 32 bits, and pointers their address.
pub trait Constants {{
{items}
    /// The predefined handles, with their names.
    const HANDLES: &[(u32, &str)];

    /// The predefined datatype that has this handle.
    fn named_datatype(handle: u32) -> Option<NamedDatatype>;
}}

/// A predefined datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types)]
pub enum NamedDatatype {{
{}}}

impl NamedDatatype {{
    /// All of them, in the order of their discriminants.
    pub const ALL: &[Self] = &[
{}    ];
}}
",
        each(|name| format!("    /// `MPI_{name}`.\n    MPI_{name},\n")),
        each(|name| format!("        Self::MPI_{name},\n")),
    )
}

/// The implementation of `Constants` for the type `abi`.
pub fn constants_impl(abi: &str, constants: &[Constant]) -> String {
    let define = |(name, rust_type, value)| format!("    const {}: {rust_type} = {value};\n", identifier(name));
    let items: String = typed(constants).map(define).collect();
    let handles = typed(constants).filter(|&(name, rust_type, _)| rust_type == "u32" && !name.starts_with("T_"));
    let handles: String = handles.map(|(name, _, value)| format!("({value}, \"MPI_{name}\"), ")).collect();
    // A table, because the compiler turns a `match` into an indirect jump, which every call with a datatype would take.
    let first = datatypes(constants).map(|(_, value)| value).min().unwrap_or(0);
    let last = datatypes(constants).map(|(_, value)| value).max().unwrap_or(0);
    let entry = |handle| match datatypes(constants).find(|&(_, value)| value == handle) {
        Some((name, _)) => format!("            Some(ironrail_abi::NamedDatatype::MPI_{name}),\n"),
        None => "            None,\n".into(),
    };
    let len = last - first + 1;
    assert!(len <= 4096, "the datatypes' handles are too far apart for a table");
    let entries: String = (first..=last).map(entry).collect();
    format!(
        "impl ironrail_abi::Constants for {abi} {{
{items}
    const HANDLES: &[(u32, &str)] = &[{handles}];

    #[inline(always)]
    fn named_datatype(handle: u32) -> Option<ironrail_abi::NamedDatatype> {{
        static BY_HANDLE: [Option<ironrail_abi::NamedDatatype>; {len}] = [
{entries}        ];
        *BY_HANDLE.get(handle.wrapping_sub({first}) as usize)?
    }}
}}
"
    )
}

/// `MPI_2INT` and its kin cannot start with a digit.
fn identifier(name: &str) -> String {
    name.strip_prefix('2').map_or(name.into(), |rest| format!("TWO_{rest}"))
}

/// The name, Rust type and value of each constant that is not a synonym.
fn typed(constants: &[Constant]) -> impl Iterator<Item = (&'static str, &'static str, i64)> {
    constants.iter().filter_map(|&Constant { name, c_type, value }| {
        let Value::Number(number) = value else { return None };
        let handle = crate::kinds().iter().any(|k| k.passing == Passing::Handle && k.c_type(Form::Plain) == c_type);
        let rust_type = match c_type {
            _ if handle => "u32",
            _ if c_type.ends_with('*') => "usize",
            "MPI_Offset" => "i64",
            _ => "i32",
        };
        Some((name, rust_type, number))
    })
}

fn datatypes(constants: &[Constant]) -> impl Iterator<Item = (&'static str, i64)> {
    constants.iter().filter_map(|constant| match (constant.c_type, constant.value) {
        ("MPI_Datatype", Value::Number(value)) if constant.name != "DATATYPE_NULL" => Some((constant.name, value)),
        _ => None,
    })
}

/// An invocation of `ironrail_abi::export!` for each form of each function, for the type `abi`.
pub fn exports(abi: &str) -> String {
    let forms = crate::functions().flat_map(|function| function.forms().iter().map(move |&form| (function, form)));
    forms.map(|(function, form)| export(abi, function, form)).collect()
}

fn export(abi: &str, function: &Function, form: Form) -> String {
    let name = function.c_name(form);
    let parameters = function.parameters(form).map(|p| format!("{}: {}", p.name, rust_type(abi, p, form)));
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    // A large-count form with more parameters than the plain one cannot share its method.
    let has_more = function.parameters(form).count() > function.parameters(Form::Plain).count();
    let method = function.implementation.to_lowercase() + if has_more { "_c" } else { "" };
    let body = match (&function.returns, recipient(function)) {
        (Some(kind), _) => format!("value {method} -> {}", scalar(abi, kind.passing, kind.c_type(form))),
        _ if function.name.starts_with("T_") => {
            format!("tool {method}{}", if function.anytime { "" } else { " if tooling" })
        }
        // Looking one of these up makes the same check.
        (None, on) if function.anytime || on.starts_with("Object(") || on.starts_with("File(") => {
            format!("call {method} on {on}")
        }
        (None, on) => format!("call {method} on {on} if running"),
    };
    let made = function
        .parameters(form)
        .find(|parameter| parameter.kind.name == "comm" && parameter.direction == Direction::Out);
    let making = made.map_or(String::new(), |parameter| format!(", making {}", parameter.name));
    format!("ironrail_abi::export!({abi}, {name}, P{name}, ({parameters}), {body}{making});\n")
}

/// Whose handler a function's errors go to: an `ironrail_abi::entry::Recipient`.
fn recipient(function: &Function) -> String {
    let input = |kinds: &[&str]| {
        let suits =
            |parameter: &&Parameter| kinds.contains(&&*parameter.kind.name) && parameter.direction == Direction::In;
        function.parameters(Form::Plain).find(suits).map(|parameter| parameter.name)
    };
    let is_io = function.name.starts_with("File_") || function.name == "Register_datarep";
    match (input(&["file"]), input(&["comm", "win", "session"]), input(&["errhandler"])) {
        (Some(file), ..) => format!("File({file})"),
        _ if is_io => "Files".into(),
        (_, Some(object), _) => format!("Object({object})"),
        (.., Some(handler)) if function.name == "Session_init" => format!("NewSession({handler})"),
        (.., Some(handler)) => format!("NewComm({handler})"),
        _ => "Nobody".into(),
    }
}

fn rust_type(abi: &str, parameter: &Parameter, form: Form) -> String {
    let Parameter { kind, direction, array, .. } = parameter;
    let input = *direction == Direction::In;
    let scalar = || scalar(abi, kind.passing, kind.c_type(form));
    match kind.passing {
        Passing::Callback => callback(abi, &kind.name, form),
        Passing::Triple => format!("*const [{}; 3]", scalar()),
        Passing::Opaque => scalar(),
        Passing::Value | Passing::Handle | Passing::Enum if input && !array => scalar(),
        _ => format!("*{} {}", if input { "const" } else { "mut" }, scalar()),
    }
}

fn callback(abi: &str, kind: &str, form: Form) -> String {
    let callback = crate::callbacks().iter().find(|callback| callback.name.eq_ignore_ascii_case(kind));
    let callback = callback.expect("each kind of callback is made from a callback");
    let mut parameters: Vec<_> = callback.parameters(form).map(|parameter| rust_type(abi, parameter, form)).collect();
    parameters.extend(callback.variadic.then(|| "...".into()));
    let result = if callback.returns.is_none() { " -> i32" } else { "" };
    format!("Option<unsafe extern \"C\" fn({}){result}>", parameters.join(", "))
}

fn scalar(abi: &str, passing: Passing, c_type: &str) -> String {
    if let Some(target) = c_type.strip_suffix('*') {
        return format!("*mut {}", scalar(abi, passing, target.trim_end()));
    }
    match (passing, c_type) {
        (Passing::Handle, _) => format!("ironrail_abi::Handle<{abi}>"),
        (_, "MPI_Status") => format!("<{abi} as ironrail_abi::Abi>::Status"),
        (Passing::Enum, _) | (_, "int" | "MPI_Fint") => "i32".into(),
        (_, "MPI_Aint") => "isize".into(),
        (_, "MPI_Count" | "MPI_Offset") => "i64".into(),
        (_, "double") => "f64".into(),
        (_, "char") => "std::ffi::c_char".into(),
        (_, "void") => "std::ffi::c_void".into(),
        _ => panic!("the C type `{c_type}` has no Rust type"),
    }
}
