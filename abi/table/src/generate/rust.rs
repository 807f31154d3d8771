//! The Rust that joins an ABI to the generic interface in `ironrail-abi`.

use crate::{Abi, Constant, Direction, Form, Function, Parameter, Passing, Value, public_name};

/// The trait `Constants`, through which generic code reads an ABI's values, and the enum `NamedDatatype`.
pub fn constants_trait() -> String {
    let constants = Abi::Standard.constants();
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
    /// The error classes' numbers, which are below 128, with their names.
    const CLASSES: &[(i32, &str)];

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

/// The constants and the exports of an ABI's C library, for the type that has the ABI's name.
pub fn library(abi: Abi) -> String {
    let name = format!("{abi:?}");
    constants_impl(&name, abi.constants()) + &exports(&name)
}

fn constants_impl(abi: &str, mut constants: Vec<Constant>) -> String {
    let handles = typed(&constants).filter(|&(name, rust_type, _)| rust_type == "u32" && !name.starts_with("T_"));
    let handles: String = handles.map(|(name, _, value)| format!("({value}, {:?}), ", public_name(name))).collect();
    let classes = typed(&constants)
        .filter(|&(name, ..)| name.trim_start_matches("X_").starts_with("ERR_") && name != "ERR_LASTCODE");
    let classes: String = classes.map(|(name, _, value)| format!("({value}, {:?}), ", public_name(name))).collect();
    let standard = Abi::Standard.constants();
    // MPICH has two handles for half precision.
    let float16 = datatypes(&constants).find(|&(name, _)| name == "X_C_FLOAT16").map(|(_, handle)| ("REAL2", handle));
    constants.retain(|constant| standard.iter().any(|known| known.name == constant.name));
    let define = |(name, rust_type, value): (_, _, i64)| {
        let cast = if rust_type == "i64" { String::new() } else { format!(" as {rust_type}") };
        format!("    const {}: {rust_type} = {value}_i64{cast};\n", identifier(name))
    };
    let items: String = typed(&constants).map(define).collect();
    format!(
        "impl ironrail_abi::Constants for {abi} {{
{items}
    const HANDLES: &[(u32, &str)] = &[{handles}];
    const CLASSES: &[(i32, &str)] = &[{classes}];

    #[inline(always)]
    fn named_datatype(handle: u32) -> Option<ironrail_abi::NamedDatatype> {{
        use ironrail_abi::NamedDatatype::{{self, *}};
{}
    }}
}}
",
        datatype_lookup(&datatypes(&constants).chain(float16).collect::<Vec<_>>())
    )
}

/// A table, because the compiler turns a `match` into an indirect jump, which every call with a datatype would take.
fn datatype_lookup(datatypes: &[(&str, i64)]) -> String {
    let handles = || datatypes.iter().map(|&(_, handle)| handle);
    let (first, last) = (handles().min().unwrap_or(0), handles().max().unwrap_or(0));
    if last - first < 4096 {
        let named = |handle| datatypes.iter().find(|&&(_, value)| value == handle);
        let entry = |handle| named(handle).map_or("None, ".into(), |(name, _)| format!("Some(MPI_{name}), "));
        let entries: String = (first..=last).map(entry).collect();
        return format!(
            "static BY_HANDLE: [Option<NamedDatatype>; {}] = [{entries}];
            *BY_HANDLE.get(handle.wrapping_sub({first}) as usize)?",
            last - first + 1
        );
    }
    // The handles are far apart, but their lowest and highest bytes tell them from each other.
    let mut slots = vec![None; 256];
    for &(name, handle) in datatypes {
        let slot = &mut slots[usize::from((handle ^ handle >> 24) as u8)];
        assert!(slot.replace(format!("({handle}, Some(MPI_{name})), ")).is_none(), "MPI_{name} needs another hash");
    }
    let entries: String = slots.iter().map(|slot| slot.as_deref().unwrap_or("(0, None), ")).collect();
    format!(
        "static BY_HASH: [(u32, Option<NamedDatatype>); 256] = [{entries}];
        let (expected, named) = BY_HASH[usize::from((handle ^ handle >> 24) as u8)];
        named.filter(|_| handle == expected)"
    )
}

/// `MPI_2INT` and its kin cannot start with a digit.
pub(super) fn identifier(name: &str) -> String {
    name.strip_prefix('2').map_or(name.into(), |rest| format!("TWO_{rest}"))
}

/// The name, Rust type and value of each constant that is not a synonym.
pub(super) fn typed(constants: &[Constant]) -> impl Iterator<Item = (&'static str, &'static str, i64)> {
    constants.iter().filter_map(|constant @ &Constant { name, c_type, value }| {
        let Value::Number(number) = value else { return None };
        let rust_type = match c_type {
            _ if constant.is_handle() => "u32",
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
fn exports(abi: &str) -> String {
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
        (Passing::Handle, _) if Abi::Mpich.is_wide(c_type) => format!("ironrail_abi::WideHandle<{abi}>"),
        (Passing::Handle, _) => format!("ironrail_abi::Handle<{abi}>"),
        (_, "MPI_Status" | "MPI_F08_status") => format!("<{abi} as ironrail_abi::Abi>::Status"),
        (Passing::Enum, _) | (_, "int" | "MPI_Fint") => "i32".into(),
        (_, "MPI_Aint") => "isize".into(),
        (_, "MPI_Count" | "MPI_Offset") => "i64".into(),
        (_, "double") => "f64".into(),
        (_, "char") => "std::ffi::c_char".into(),
        (_, "void") => "std::ffi::c_void".into(),
        _ => panic!("the C type `{c_type}` has no Rust type"),
    }
}
