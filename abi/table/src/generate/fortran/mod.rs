//! The Fortran bindings: the declarations that programs compile against, and the Rust that joins them to C.

mod buffers;
mod constants;
mod glue;
mod interfaces;
mod modules;

pub use constants::include_file;
pub use glue::glue;
pub use modules::modules;

use crate::{Form, Function, Parameter};

/// One of the standard's two ways of spelling a call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// `mpif.h` and `use mpi`: handles are integers, and a buffer is an address.
    Classic,
    /// `use mpi_f08`: handles have types, and a buffer is an array section.
    F08,
}

/// The functions that `mpi_f08` lacks. Their addresses and attributes are default integers.
const OBSOLETE: [&str; 15] = [
    "Address",
    "Attr_delete",
    "Attr_get",
    "Attr_put",
    "Errhandler_create",
    "Errhandler_get",
    "Errhandler_set",
    "Keyval_create",
    "Keyval_free",
    "Type_extent",
    "Type_hindexed",
    "Type_hvector",
    "Type_lb",
    "Type_struct",
    "Type_ub",
];

/// One form of a function, in one style.
#[derive(Clone, Copy)]
struct Procedure {
    function: &'static Function,
    form: Form,
    style: Style,
}

impl Procedure {
    /// All that a function has in this style.
    fn of(function: &'static Function, style: Style) -> impl Iterator<Item = Procedure> {
        function.forms().iter().map(move |&form| Procedure { function, form, style }).filter(Procedure::exists)
    }

    fn exists(&self) -> bool {
        let Function { name, implementation, .. } = *self.function;
        let is_for_c = name.starts_with("T_")
            || ["toint", "fromint", "Status_copy"].contains(&implementation)
            || ["Status_c2f", "Status_f2c", "X_Request_is_complete"].contains(&name);
        // Where only addresses become counts, the two forms have the same kinds.
        let differs = |parameter: &Parameter| parameter.kind.has_large_form() && parameter.kind.name != "span";
        !is_for_c
            && match (self.style, self.form) {
                (Style::Classic, form) => form == Form::Plain,
                (Style::F08, Form::Plain) => !self.is_obsolete(),
                (Style::F08, Form::Large) => self.c_parameters().any(differs),
            }
    }

    fn is_obsolete(&self) -> bool {
        OBSOLETE.contains(&self.function.name)
    }

    fn c_parameters(&self) -> impl Iterator<Item = &'static Parameter> + use<> {
        self.function.parameters(self.form)
    }

    /// The first of C's parameters of this kind.
    fn find(&self, kind: &str) -> Option<&'static Parameter> {
        self.c_parameters().find(|parameter| parameter.kind.name == kind)
    }

    /// Whether Fortran has this parameter of C's. It has no command line to pass.
    fn has(&self, parameter: &Parameter) -> bool {
        self.function.name == "Comm_spawn" || !["argc", "argv"].contains(&parameter.name)
    }

    /// Without `ierror`.
    fn parameters(self) -> impl Iterator<Item = &'static Parameter> {
        self.c_parameters().filter(move |parameter| self.has(parameter))
    }

    fn has_ierror(&self) -> bool {
        self.function.returns.is_none() && !self.function.variadic
    }

    /// Whether our `mpi_f08` declares it `BIND(C)`. Otherwise gfortran passes a copy of a section such as `points%id`, which
    /// would be gone before the operation is.
    fn is_interoperable(self) -> bool {
        self.style == Style::F08 && self.parameters().any(is_choice) && buffers::outlives_the_call(self)
    }

    /// Whether `use mpi` has a second procedure, whose address is a `TYPE(C_PTR)`.
    fn has_pointer_twin(&self) -> bool {
        self.style == Style::Classic && self.parameters().any(|parameter| parameter.name == "baseptr")
    }

    /// Its specific name, which the standard fixes so that tools can replace it.
    fn name(&self) -> String {
        let suffix = match self.style {
            Style::Classic => "",
            Style::F08 if self.parameters().any(is_choice) => "_f08ts",
            Style::F08 => "_f08",
        };
        self.function.c_name(self.form) + suffix
    }
}

/// Whether it takes an argument of any type.
fn is_choice(parameter: &Parameter) -> bool {
    parameter.kind.name == "buffer" && !is_boolean_sample(parameter)
}

/// Whether it is an example of a logical, which C takes as plain bytes.
fn is_boolean_sample(parameter: &Parameter) -> bool {
    ["logical_true", "logical_false"].contains(&parameter.name)
}
