//! The interface of each procedure and callback.

use super::buffers::outlives_the_call;
use super::{Procedure, Style, is_boolean_sample, is_choice};
use crate::{Direction, Form, Function, Parameter, Passing};

const ADDRESS: &str = "integer(MPI_ADDRESS_KIND)";
const ANY: &str = "type(*)";

/// The interface blocks of one function, whose names begin with `prefix` and then `MPI_`.
pub(super) fn of_function(function: &'static Function, style: Style, prefix: &str) -> String {
    let mut blocks = Vec::<(String, String)>::new();
    for procedure in Procedure::of(function, style) {
        let name = format!("{prefix}{}", procedure.name());
        let mut bodies = procedure.interface(&name, false);
        if procedure.has_pointer_twin() {
            bodies += &procedure.interface(&format!("{name}_cptr"), true);
        }
        // Procedures cannot be told apart by their callbacks, so those that have one keep the `_c`.
        let has_callback = procedure.parameters().any(|parameter| parameter.kind.passing == Passing::Callback);
        let generic = match style {
            Style::Classic if !procedure.has_pointer_twin() => String::new(),
            _ => format!("{prefix}{}", function.c_name(if has_callback { procedure.form } else { Form::Plain })),
        };
        match blocks.last_mut().filter(|(name, _)| *name == generic) {
            Some((_, others)) => *others += &bodies,
            None => blocks.push((generic, bodies)),
        }
    }
    blocks.iter().map(|(generic, bodies)| format!("interface {generic}\n{bodies}end interface\n")).collect()
}

/// The abstract interfaces of `mpi_f08`.
pub(super) fn of_callbacks() -> String {
    let is_in_fortran = |Function { name, .. }: &&Function| {
        !name.starts_with("T_") && !name.ends_with("_fn") && !["Copy_function", "Delete_function"].contains(name)
    };
    let mut text = String::new();
    for function in crate::callbacks().iter().filter(is_in_fortran) {
        for &form in function.forms() {
            let procedure = Procedure { function, form, style: Style::F08 };
            let declare = |parameter: &Parameter| match is_choice(parameter) {
                true => format!("type(c_ptr), value :: {}", parameter.name),
                false => format!("{} :: {}", procedure.type_of(parameter, false), parameter.name),
            };
            let mut dummies: Vec<_> = procedure.parameters().map(|it| (it.name, declare(it))).collect();
            dummies.extend(procedure.has_ierror().then(|| ("ierror", "integer :: ierror".into())));
            text += &body(&function.c_name(form), None, "", &dummies);
        }
    }
    format!("abstract interface\n{text}end interface\n")
}

/// `dummies` are the names and their declarations.
fn body(name: &str, result: Option<&str>, binding: &str, dummies: &[(&str, String)]) -> String {
    let names: Vec<_> = dummies.iter().map(|&(name, _)| name).collect();
    let names: Vec<_> = names.chunks(4).map(|names| names.join(", ")).collect();
    let unit = if result.is_some() { "function" } else { "subroutine" };
    let mut lines = vec!["import".to_owned(), "implicit none".into()];
    lines.extend(dummies.iter().map(|(_, declaration)| declaration.clone()));
    lines.extend(result.map(|result| format!("{result} :: {name}")));
    format!("  {unit} {name}({}){binding}\n    {}\n  end {unit}\n", names.join(", &\n      "), lines.join("\n    "))
}

impl Procedure {
    fn interface(self, name: &str, is_twin: bool) -> String {
        let mut dummies: Vec<_> = self.parameters().map(|it| (it.name, self.declare(it, is_twin))).collect();
        let ierror = if self.style == Style::F08 { "integer, optional, intent(out)" } else { "integer" };
        dummies.extend(self.has_ierror().then(|| ("ierror", format!("{ierror} :: ierror"))));
        let result = self.function.returns.as_ref().map(|it| if it.name == "aint" { ADDRESS } else { "real(8)" });
        let binding = format!(" &\n      bind(c, name='{}_')", name.to_lowercase());
        body(name, result, if self.is_interoperable() { &binding } else { "" }, &dummies)
    }

    fn declare(self, parameter: &Parameter, is_twin: bool) -> String {
        let (name, type_name) = (parameter.name, self.type_of(parameter, is_twin));
        // Otherwise gfortran assumes that the library forgets the address, and keeps the buffer in registers over a wait.
        let target = if type_name == ANY && outlives_the_call(self) { ", target" } else { "" };
        if parameter.kind.passing == Passing::Callback {
            return format!("{type_name} :: {name}");
        } else if self.style == Style::Classic {
            return match &*type_name {
                ANY => format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    type(*){target} :: {name}(*)"),
                _ if self.is_lenient_with(parameter) => {
                    format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    {type_name} :: {name}(*)")
                }
                _ => format!("{type_name} :: {name}{}", self.shape_of(parameter)),
            };
        }
        let may_be_sentinel = ["buffer", "status", "weight"].contains(&&*parameter.kind.name) || parameter.array;
        let intent = match parameter.direction {
            Direction::In => ", intent(in)",
            _ if self.function.name == "Cancel" => ", intent(in)",
            // A call leaves these alone when it finds nothing.
            Direction::Out if may_be_sentinel || ["value", "valuelen", "attribute_val"].contains(&name) => "",
            Direction::Out => ", intent(out)",
            Direction::InOut if may_be_sentinel => "",
            Direction::InOut => ", intent(inout)",
        };
        let asynchronous = if target.is_empty() { "" } else { ", asynchronous" };
        format!("{type_name}{intent}{asynchronous}{target} :: {name}{}", self.shape_of(parameter))
    }

    /// MPICH's `use mpi` checks none of these, so programs pass a scalar for an array that is ignored, or the other way round.
    fn is_lenient_with(self, parameter: &Parameter) -> bool {
        let has_arrays = self.parameters().any(|it| it.array) && self.parameters().any(|it| it.name == "recvbuf");
        has_arrays && (parameter.array || ["sendtype", "recvtype"].contains(&parameter.name))
    }

    fn type_of(self, parameter: &Parameter, is_twin: bool) -> String {
        let (kind, is_f08) = (&parameter.kind, self.style == Style::F08);
        let c_type = kind.c_type(self.form);
        let name = match (kind.passing, &*kind.name, parameter.name) {
            _ if is_boolean_sample(parameter) => "logical",
            (Passing::Callback, ..) if is_f08 => return format!("procedure({c_type})"),
            (Passing::Callback, ..) => "external",
            (Passing::Handle, ..) | (_, "status", _) if is_f08 => return format!("type({c_type})"),
            (_, "f08_status", _) => "type(MPI_Status)",
            (_, _, "baseptr" | "buffer_addr") if is_f08 || is_twin => "type(c_ptr)",
            (_, "buffer", _) | (_, _, "buffer_addr") => ANY,
            (_, "logical", _) => "logical",
            (_, "string" | "argv" | "argvs", _) => "character(len=*)",
            _ if self.is_obsolete() => "integer",
            _ => match c_type {
                "MPI_Aint" | "void *" => ADDRESS,
                "MPI_Count" => "integer(MPI_COUNT_KIND)",
                "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
                _ => "integer",
            },
        };
        name.into()
    }

    fn shape_of(self, parameter: &Parameter) -> &'static str {
        match (&*parameter.kind.name, self.style) {
            _ if is_choice(parameter) => "(..)",
            ("status", Style::Classic) if parameter.array => "(MPI_STATUS_SIZE, *)",
            ("status", Style::Classic) | ("fint", _) => "(MPI_STATUS_SIZE)",
            ("range", _) => "(3, *)",
            ("argvs", _) => "(count, *)",
            (kind, _) if parameter.array || kind == "argv" => "(*)",
            _ => "",
        }
    }
}
