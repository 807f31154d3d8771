//! The Rust of a Fortran library: C's declarations, and for each procedure a body and its exports.
//!
//! A body is one call of C. Each argument is an expression in the terms of `abi/fortran/bindings`, whose temporaries
//! hand back the results as they are dropped.

use super::buffers::{Means, means};
use super::constants::{COMMUNICATOR_KEYS, WINDOW_KEYS};
use super::{Procedure, Style, is_boolean_sample, is_choice};
use crate::generate::rust::{identifier, typed};
use crate::{Abi, Direction, Form, Function, Parameter, Passing};

/// The module `c`, and the exports.
pub fn glue(abi: Abi) -> [String; 2] {
    let procedures =
        crate::functions().flat_map(|it| Procedure::of(it, Style::Classic).chain(Procedure::of(it, Style::F08)));
    [declarations(abi), procedures.map(|procedure| procedure.definitions(abi)).collect()]
}

fn declarations(abi: Abi) -> String {
    let mut text = String::new();
    for kind in crate::kinds().iter().filter(|kind| kind.passing == Passing::Handle) {
        let name = kind.c_type(Form::Plain);
        text += &format!("pub type {} = {};\n", &name[4..], if abi.is_wide(name) { "usize" } else { "u32" });
    }
    for (name, rust_type, value) in typed(&abi.constants()) {
        text += &format!("pub const {}: {rust_type} = {value}_i64 as {rust_type};\n", identifier(name));
    }
    let keys = [&COMMUNICATOR_KEYS[..], &WINDOW_KEYS].concat().join(", ");
    text += &format!("pub const PREDEFINED_KEYS: &[i32] = &[{keys}];\n");
    text += &format!("pub const KEY_OFFSET: i32 = {};\n", abi.fortran_key_offset());
    text += "unsafe extern \"C\" {\n";
    for function in crate::functions() {
        for (&form, prefix) in function.forms().iter().flat_map(|form| [(form, ""), (form, "P")]) {
            text += &format!("pub fn {prefix}{}{};\n", function.c_name(form), signature(function, form));
        }
    }
    text + "}\n"
}

fn signature(function: &Function, form: Form) -> String {
    let declare = |parameter: &Parameter| {
        let Parameter { kind, direction, array, name, .. } = parameter;
        let is_value = matches!(kind.passing, Passing::Value | Passing::Handle | Passing::Enum);
        let pointer = if is_value && *direction == Direction::In && !array { "" } else { "*mut " };
        format!("{name}: {pointer}{}", scalar(parameter, form))
    };
    let parameters = function.parameters(form).map(declare).chain(function.variadic.then(|| "...".into()));
    format!("({}) -> {}", parameters.collect::<Vec<_>>().join(", "), result(function))
}

fn result(function: &Function) -> &'static str {
    match function.returns.as_ref().map(|kind| &*kind.name) {
        Some("aint") => "isize",
        Some("double") => "f64",
        _ => "i32",
    }
}

/// The Rust type of one element in C. What is only ever passed on is a byte.
fn scalar(parameter: &Parameter, form: Form) -> &str {
    match (parameter.kind.passing, parameter.kind.c_type(form)) {
        (Passing::Handle, name) => &name[4..],
        (Passing::Enum, _) | (_, "int" | "MPI_Fint") => "i32",
        (_, "MPI_Aint") => "isize",
        (_, "MPI_Count" | "MPI_Offset") => "i64",
        (_, "char **" | "char ***") => "*mut u8",
        _ => "u8",
    }
}

impl Procedure {
    fn definitions(self, abi: Abi) -> String {
        let (body, result) = (self.name().to_lowercase(), result(self.function));
        let pointee = |parameter| match self.pointee(parameter) {
            "Descriptor" if abi == Abi::Standard && self.is_interoperable() => "StandardDescriptor",
            other => other,
        };
        let typed =
            self.parameters().map(|parameter| (parameter.name.to_owned(), format!("*mut {}", pointee(parameter))));
        // Fortran passes the lengths of strings after all else.
        let has_length = |parameter: &&Parameter| ["string", "argv", "argvs"].contains(&&*parameter.kind.name);
        let lengths = self.parameters().filter(has_length).map(|it| (format!("{}_len", it.name), "usize".to_owned()));
        let (typed, lengths): (Vec<_>, Vec<_>) = (typed.collect(), lengths.collect());
        let declare =
            |list: &[(String, String)]| list.iter().map(|(name, it)| format!("{name}: {it}, ")).collect::<String>();
        let names: String = typed.iter().chain(&lengths).map(|(name, _)| format!(", {name}")).collect();
        let (typed, lengths) = (declare(&typed), declare(&lengths));

        let call = format!("unsafe extern \"C\" fn{}", signature(self.function, self.form));
        let mut text = format!("#[inline(always)]\nunsafe fn {body}(call: {call}, {typed}{lengths}) -> {result} {{\n");
        text += &format!("unsafe {{ {} }}\n}}\n", self.statements());
        for (symbol, prefix) in self.symbols(abi) {
            let run = format!("{body}({prefix}{}{names})", self.function.c_name(self.form));
            text += &format!("#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {symbol}_({typed}");
            text += &match self.has_ierror() {
                true => format!("ierror: *mut i32, {lengths}) {{ unsafe {{ report(ierror, {run}) }} }}\n"),
                false => format!(") -> {result} {{ unsafe {{ {run} }} }}\n"),
            };
        }
        text
    }

    /// Its names in the library, each with what comes before the name of the C function that it calls.
    fn symbols(self, abi: Abi) -> Vec<(String, &'static str)> {
        let mut names = vec![self.name().to_lowercase()];
        names.extend(self.has_pointer_twin().then(|| format!("{}_cptr", names[0])));
        let is_mpich_f08 = abi == Abi::Mpich && self.style == Style::F08;
        if is_mpich_f08 && self.form == Form::Large {
            // Its name in MPICH 4.0.
            names.push(names[0].replace("_c_f08", "_f08") + "_large");
        }
        let profiled = |name: &str| name.replacen("mpi", if is_mpich_f08 { "pmpir" } else { "pmpi" }, 1);
        names.into_iter().flat_map(|name| [(profiled(&name), "P"), (name, "")]).collect()
    }

    /// What Fortran passes the address of.
    fn pointee(self, parameter: &'static Parameter) -> &'static str {
        match (parameter.kind.passing, &*parameter.kind.name) {
            _ if self.style == Style::F08 && is_choice(parameter) => "Descriptor",
            _ if is_boolean_sample(parameter) => "u8",
            (Passing::Handle, _) => "i32",
            (_, "aint" | "pointer") if self.is_obsolete() => "i32",
            (_, "pointer") => "isize",
            (_, "argv" | "argvs") => "u8",
            _ => scalar(parameter, self.form),
        }
    }

    fn statements(self) -> String {
        let (mut text, mut sections) = (String::new(), Vec::new());
        let mut arguments: Vec<_> = self.c_parameters().map(|it| (it.name, self.argument(it))).collect();
        let mut replace =
            |name, new: String| arguments.iter_mut().filter(|it| it.0 == name).for_each(|it| it.1 = new.clone());
        for buffer in self.parameters().filter(|it| self.style == Style::F08 && is_choice(it)) {
            let name = buffer.name;
            let Some(Means { described_by, sized_by, may_copy }) = means(self, buffer) else {
                replace(name, format!("(*{name}).address()"));
                continue;
            };
            if let Some([count, datatype]) = described_by {
                replace(count.name, format!("{name}.count(*{})", count.name));
                replace(datatype.name, format!("{name}.datatype(*{})", datatype.name));
            }
            let may_describe = described_by.is_some();
            let size = sized_by.map_or("None".into(), |[count, datatype]| {
                format!("Some((i64::from(*{}), handle(*{})))", count.name, datatype.name)
            });
            let is_written = buffer.direction != Direction::In;
            text += &format!(
                "let {name} = match Section::new({name}, {size}, {may_describe}, {may_copy}, {is_written}) {{"
            );
            text += &format!("Ok(section) => section, Err(why) => return {} }};\n", self.refusal(name));
            replace(name, format!("{name}.address()"));
            sections.push(name);
        }
        let request = self.find("request");
        if let Some(requests) = request.filter(|request| request.direction != Direction::Out) {
            let purpose = match self.function.name {
                "Start" | "Startall" => "Start",
                "Request_free" => "Free",
                _ => "Complete",
            };
            let len = if requests.array { self.len_of(requests) } else { "1".into() };
            text += &format!("let _watch = Watch::new({}, {len}, Purpose::{purpose});\n", requests.name);
        }
        let arguments: Vec<_> = arguments.into_iter().map(|(_, argument)| argument).collect();
        text += &format!("let result = call({});\n", arguments.join(", "));
        if request.is_some_and(|request| request.direction == Direction::Out) {
            let (is_persistent, sections) = (self.function.name.ends_with("_init"), sections.join(", "));
            text += &format!("if result == SUCCESS {{ adopt(*request, {is_persistent}, [{sections}]) }}\n");
        }
        text + "result"
    }

    /// Raises the error `why` about a section.
    fn refusal(self, buffer: &str) -> String {
        let objects = [("file", "File"), ("win", "Win"), ("comm", "Comm"), ("session", "Session")].into_iter();
        let mut given = objects
            .filter_map(|(kind, noun)| Some((self.find(kind).filter(|it| it.direction == Direction::In)?, noun)));
        let raise = match given.next() {
            Some((object, noun)) => format!("PMPI_{noun}_call_errhandler, handle(*{})", object.name),
            None => "PMPI_Comm_call_errhandler, COMM_WORLD as Comm".into(),
        };
        format!("refuse(\"MPI_{}: {buffer}\", why, {raise})", self.function.name)
    }

    /// The length of an array that has to be copied.
    fn len_of(self, array: &Parameter) -> String {
        let is_neighbourly = self.function.name.to_lowercase().contains("neighbor");
        let sendbuf = if self.style == Style::F08 { "sendbuf.address()" } else { "sentinel::buffer(sendbuf)" };
        match array.name {
            "sendtypes" if is_neighbourly => "degrees(*comm).1".into(),
            "recvtypes" if is_neighbourly => "degrees(*comm).0".into(),
            "sendtypes" => format!("if {sendbuf}.addr() == IN_PLACE {{ 0 }} else {{ peers(*comm) }}"),
            "recvtypes" => "peers(*comm)".into(),
            "array_of_datatypes" => "length(*max_datatypes)".into(),
            _ if self.function.name.starts_with("Comm_spawn") => "at_root(*root, *comm, || length(*count))".into(),
            _ => format!("length(*{})", self.c_parameters().next().expect("its length comes first").name),
        }
    }

    /// The expression that gives C's argument.
    fn argument(self, parameter: &'static Parameter) -> String {
        let Parameter { name, kind, direction, array, .. } = parameter;
        let (is_input, width) = (*direction == Direction::In, self.pointee(parameter));
        let is_changed = !is_input;
        match (kind.passing, &*kind.name) {
            _ if !self.has(parameter) => "std::mem::zeroed()".into(),
            _ if is_boolean_sample(parameter) => name.to_string(),
            (Passing::Handle, _) if *array => {
                format!("Handles::new({name}, || {}, {is_changed}).ptr()", self.len_of(parameter))
            }
            (Passing::Handle, _) if is_input => format!("handle(*{name})"),
            (Passing::Handle, _) => format!("Widened::new({name}).ptr()"),
            (Passing::Callback, callback) => self.callback(name, callback),
            (_, "pointer") => self.pointer(name, is_input, width),
            (_, "buffer") => format!("sentinel::buffer({name})"),
            (_, "status" | "f08_status") => format!("sentinel::statuses({name})"),
            (_, "weight") => format!("sentinel::weights({name})"),
            (_, "code") if *array => format!("sentinel::codes({name})"),
            (_, "keyval") if is_input => format!("key(*{name})"),
            (_, "index") if *array => format!("Indices::new({name}, outcount).ptr()"),
            (_, "index") => format!("Index::new({name}).ptr()"),
            (_, "aint") if self.is_obsolete() => match (array, is_input) {
                (true, _) => format!("addresses({name}, {}).as_mut_ptr()", self.len_of(parameter)),
                (_, true) => format!("*{name} as isize"),
                _ => format!("Widened::new({name}).ptr()"),
            },
            // Leading blanks are part of an object's name, and of an error's string.
            (_, "string") if is_input && (self.function.name.ends_with("_set_name") || *name == "string") => {
                format!("terminated(text({name}, {name}_len)).as_mut_ptr()")
            }
            (_, "string") if is_input => format!("terminated(word({name}, {name}_len)).as_mut_ptr()"),
            (_, "string") => format!("TextOut::new({name}, {name}_len).ptr()"),
            (_, "argv") if *name == "argv" => {
                format!("at_root(*root, *comm, || Words::arguments({name}, {name}_len)).ptr()")
            }
            (_, "argv") => format!("Words::commands({name}, {name}_len, {}).ptr()", self.len_of(parameter)),
            (_, "argvs") => format!("Lists::new({name}, {name}_len, {}).ptr()", self.len_of(parameter)),
            _ if ["buflen", "pset_len"].contains(name) => format!("Room::new({name}).ptr()"),
            (Passing::Value, _) if is_input && !array => format!("*{name}"),
            _ => name.to_string(),
        }
    }

    fn callback(self, name: &str, kind: &str) -> String {
        let word = if self.is_obsolete() { "i32" } else { "isize" };
        let object = match kind.split('_').next() {
            Some("type") => "Datatype",
            Some("win") => "Win",
            _ => "Comm",
        };
        let count = if self.form == Form::Large { "i64" } else { "i32" };
        match kind {
            _ if kind.contains("copy") => format!("attributes::copy::<{object}, {word}> as *mut u8"),
            _ if kind.contains("delete") => format!("attributes::delete::<{object}, {word}> as *mut u8"),
            _ if kind.starts_with("grequest") => format!("generalized::{name} as *mut u8"),
            "datarep_extent_function" => "representations::extent as *mut u8".into(),
            "datarep_conversion_function" => {
                let place = usize::from(name.starts_with("write"));
                format!("representations::conversion::<{count}, {place}>({name})")
            }
            // These take all by reference, and a Fortran handle is the start of C's.
            _ => name.into(),
        }
    }

    fn pointer(self, name: &str, is_input: bool, width: &str) -> String {
        let callbacks = self.parameters().filter(|parameter| parameter.kind.passing == Passing::Callback);
        let callbacks = callbacks.map(|parameter| parameter.name).collect::<Vec<_>>().join(", ");
        match (name, self.function.name) {
            ("attribute_val", _) if is_input => format!("attributes::hold(*{name} as isize)"),
            ("attribute_val", _) => {
                let keyval = self.find("keyval").expect("an attribute has a key").name;
                format!("attributes::Value::<{width}>::new({name}, key(*{keyval})).ptr()")
            }
            ("extra_state", "Grequest_start") => format!("generalized::state([{callbacks}], {name})"),
            ("extra_state", _) => format!("State::keep(&[{callbacks}], *{name} as isize)"),
            ("buffer_addr", _) => format!("Detached::new({name}, {}).ptr()", self.style == Style::F08),
            _ => format!("{name}.cast()"),
        }
    }
}
