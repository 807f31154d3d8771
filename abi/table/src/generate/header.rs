//! `mpi.h`.

use crate::{Abi, Constant, Direction, Form, Function, Parameter, Passing, Value, public_name};

const OPENING: &str = "\
/* Ironrail's mpi.h: the TITLE. Licence: MIT OR Apache-2.0.
 * Generated from abi/table/data: edit that, and not this file. */
#ifndef IRONRAIL_MPI_H
#define IRONRAIL_MPI_H

#include <stdint.h>

#ifdef __cplusplus
extern \"C\" {
#endif
";

const FORTRAN_SENTINELS: &str = "\
/* Fortran's MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE. They are null in a program that has no Fortran. */
extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;
";

/// The header of an ABI. Only the standard one's is installed; the other serves the tests.
pub fn header(abi: Abi) -> String {
    let (title, types) = match abi {
        Abi::Standard => ("standard ABI of MPI 5.0", include_str!("../../data/standard-abi.h")),
        Abi::Mpich => ("MPICH ABI", include_str!("../../data/mpich-abi.h")),
    };
    let mut paragraphs =
        vec![OPENING.replace("TITLE", title), types.into(), FORTRAN_SENTINELS.into(), handle_types(abi)];
    let mut constants = abi.constants();
    constants.retain(|constant| !abi.is_linked(constant.name));
    let groups = || constants.chunk_by(|a, b| a.c_type == b.c_type);
    paragraphs.extend(groups().filter_map(enumeration));
    paragraphs.push(declarations(crate::callbacks(), |f, form| format!("typedef {}", prototype("", f, form))));
    paragraphs.extend(groups().filter(|group| enumeration(group).is_none()).map(macros));
    for prefix in ["", "P"] {
        for chapter in crate::chapters() {
            let prototypes = declarations(&chapter.functions, |function, form| prototype(prefix, function, form));
            paragraphs.push(format!("/* {} */\n{prototypes}", chapter.title));
        }
    }
    paragraphs.push("#ifdef __cplusplus\n}\n#endif\n\n#endif\n".into());
    paragraphs.join("\n")
}

/// The structure tags are part of the ABI, because C++ puts them in the names of functions that take handles.
fn handle_types(abi: Abi) -> String {
    let handles = crate::kinds().iter().filter(|kind| kind.passing == Passing::Handle);
    let define = |name: &str| match (abi, name.strip_prefix("MPI_T_")) {
        (Abi::Standard, Some(_)) => format!("typedef struct {name}_t *{name};\n"),
        (Abi::Standard, None) => format!("typedef struct {} *{name};\n", name.replace("MPI_", "MPI_ABI_")),
        (Abi::Mpich, Some(rest)) => format!("typedef struct MPIR_T_{rest}_s *{name};\n"),
        (Abi::Mpich, None) if abi.is_wide(name) => format!("typedef struct ADIOI_FileD *{name};\n"),
        (Abi::Mpich, None) => format!("typedef int {name};\n"),
    };
    handles.map(|kind| define(kind.c_type(Form::Plain))).collect()
}

/// Constants of one type as an `enum`, if C has them as one.
fn enumeration(constants: &[Constant]) -> Option<String> {
    let c_type = constants[0].c_type;
    let named = crate::kinds().iter().any(|kind| kind.passing == Passing::Enum && kind.c_type(Form::Plain) == c_type);
    let members: Vec<_> = constants.iter().map(|c| format!("    {} = {}", public_name(c.name), value(c))).collect();
    let members = members.join(",\n");
    match named {
        true => Some(format!("typedef enum {c_type} {{\n{members}\n}} {c_type};\n")),
        false => (c_type == "int").then(|| format!("enum {{\n{members}\n}};\n")),
    }
}

fn macros(constants: &[Constant]) -> String {
    let define = |constant: &Constant| match (constant.c_type, constant.value) {
        ("macro", _) | (_, Value::Synonym(_)) => {
            format!("#define {} {}\n", public_name(constant.name), value(constant))
        }
        (c_type, _) => format!("#define {} (({c_type}){})\n", public_name(constant.name), value(constant)),
    };
    constants.iter().map(define).collect()
}

fn value(constant: &Constant) -> String {
    match constant.value {
        Value::Number(number) => number.to_string(),
        Value::Synonym(name) => format!("MPI_{name}"),
    }
}

fn declarations(functions: &[Function], declare: impl Fn(&Function, Form) -> String) -> String {
    let forms = functions.iter().flat_map(|function| function.forms().iter().map(move |&form| (function, form)));
    forms.map(|(function, form)| declare(function, form)).collect()
}

fn prototype(prefix: &str, function: &Function, form: Form) -> String {
    let mut parameters: Vec<_> = function.parameters(form).map(|parameter| declarator(parameter, form)).collect();
    parameters.extend(function.variadic.then(|| "...".into()));
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let result = function.returns.as_ref().map_or("int", |kind| kind.c_type(form));
    format!("{result} {prefix}{}({parameters});\n", function.c_name(form))
}

fn declarator(parameter: &Parameter, form: Form) -> String {
    let Parameter { name, kind, direction, array, .. } = parameter;
    let (c_type, input) = (kind.c_type(form), *direction == Direction::In);
    let constant = if input { "const " } else { "" };
    // The sentinels that stand in for these arrays would make GCC warn of an array that is too small.
    let has_sentinel = matches!(kind.name.as_str(), "status" | "weight" | "code");
    let text = match kind.passing {
        Passing::Triple => format!("{c_type} {name}[][3]"),
        _ if *array && !has_sentinel => format!("{constant}{c_type} {name}[]"),
        Passing::Opaque => format!("{c_type} {name}"),
        Passing::Callback => format!("{c_type} *{name}"),
        Passing::Value | Passing::Handle | Passing::Enum if input && !array => format!("{c_type} {name}"),
        _ => format!("{constant}{c_type} *{name}"),
    };
    text.replace("* ", "*")
}
