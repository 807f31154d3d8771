//! Named constants, the sentinels' common blocks, and `mpif.h`.

use super::Style;
use crate::{Abi, Constant, Value, public_name};

/// The predefined callbacks, with their types.
pub(super) const CALLBACKS: [(&str, &str); 14] = [
    ("MPI_NULL_COPY_FN", "MPI_Copy_function"),
    ("MPI_DUP_FN", "MPI_Copy_function"),
    ("MPI_NULL_DELETE_FN", "MPI_Delete_function"),
    ("MPI_COMM_NULL_COPY_FN", "MPI_Comm_copy_attr_function"),
    ("MPI_COMM_DUP_FN", "MPI_Comm_copy_attr_function"),
    ("MPI_COMM_NULL_DELETE_FN", "MPI_Comm_delete_attr_function"),
    ("MPI_TYPE_NULL_COPY_FN", "MPI_Type_copy_attr_function"),
    ("MPI_TYPE_DUP_FN", "MPI_Type_copy_attr_function"),
    ("MPI_TYPE_NULL_DELETE_FN", "MPI_Type_delete_attr_function"),
    ("MPI_WIN_NULL_COPY_FN", "MPI_Win_copy_attr_function"),
    ("MPI_WIN_DUP_FN", "MPI_Win_copy_attr_function"),
    ("MPI_WIN_NULL_DELETE_FN", "MPI_Win_delete_attr_function"),
    ("MPI_CONVERSION_FN_NULL", "MPI_Datarep_conversion_function"),
    ("MPI_CONVERSION_FN_NULL_C", "MPI_Datarep_conversion_function_c"),
];

pub(super) const COMMUNICATOR_KEYS: [&str; 7] =
    ["TAG_UB", "IO", "HOST", "WTIME_IS_GLOBAL", "APPNUM", "LASTUSEDCODE", "UNIVERSE_SIZE"];
pub(super) const WINDOW_KEYS: [&str; 5] = ["WIN_BASE", "WIN_DISP_UNIT", "WIN_SIZE", "WIN_CREATE_FLAVOR", "WIN_MODEL"];

/// Each constant that Fortran has, with its value there.
fn values(abi: Abi) -> Vec<(Constant, i64)> {
    let all = abi.constants();
    let value = |constant: &Constant| match constant.value {
        Value::Number(number) => Some(number),
        Value::Synonym(other) => match all.iter().find(|constant| constant.name == other)?.value {
            Value::Number(number) => Some(number),
            Value::Synonym(_) => None,
        },
    };
    let convert = |&constant: &Constant| {
        let number = value(&constant)?;
        let (name, number) = match constant.name {
            name if name.starts_with("T_") || constant.c_type.ends_with('*') => return None,
            "F_STATUS_SIZE" => ("STATUS_SIZE", number),
            name if name.starts_with("F_") => (&name[2..], number + 1),
            // A string has no terminator.
            name if name.starts_with("MAX_") => (name, number - 1),
            name if COMMUNICATOR_KEYS.contains(&name) || WINDOW_KEYS.contains(&name) => {
                (name, number + abi.fortran_key_offset())
            }
            name => (name, (number as i32).into()),
        };
        Some((Constant { name, ..constant }, number))
    };
    all.iter().filter_map(convert).collect()
}

/// The declarations of the constants that are alike in each style.
pub(super) fn numbers(abi: Abi) -> Vec<String> {
    let kinds = [("INTEGER", 4), ("ADDRESS", size_of::<isize>()), ("OFFSET", 8), ("COUNT", 8)];
    let kinds = kinds.map(|(name, bytes)| format!("integer, parameter :: MPI_{name}_KIND = {bytes}"));
    let declare = |(Constant { name, c_type, .. }, value)| match c_type {
        "MPI_Offset" => format!("integer(8), parameter :: {} = {value}", public_name(name)),
        _ => format!("integer, parameter :: {} = {value}", public_name(name)),
    };
    kinds
        .into_iter()
        .chain(values(abi).into_iter().filter(|(constant, _)| !constant.is_handle()).map(declare))
        .collect()
}

/// The declarations of the other constants: handles, and the variables whose addresses are sentinels.
pub(super) fn of_style(abi: Abi, style: Style) -> Vec<String> {
    let declare = |(Constant { name, c_type, .. }, value)| match style {
        Style::Classic => format!("integer, parameter :: {} = {value}", public_name(name)),
        Style::F08 => format!("type({c_type}), parameter :: {} = {c_type}({value})", public_name(name)),
    };
    let mut lines: Vec<_> = values(abi).into_iter().filter(|(constant, _)| constant.is_handle()).map(declare).collect();
    for name in ["SUBARRAYS_SUPPORTED", "ASYNC_PROTECTS_NONBLOCKING"] {
        lines.push(format!("logical, parameter :: MPI_{name} = .{}.", style == Style::F08));
    }
    let statuses = match style {
        Style::Classic => {
            ["integer MPI_STATUS_IGNORE(MPI_STATUS_SIZE)", "integer MPI_STATUSES_IGNORE(MPI_STATUS_SIZE, 1)"]
        }
        Style::F08 => ["type(MPI_Status) :: MPI_STATUS_IGNORE", "type(MPI_Status) :: MPI_STATUSES_IGNORE(1)"],
    };
    // The blocks are MPICH's in either ABI. `abi/fortran/bindings/sentinel.rs` knows their layout.
    let others = [
        "integer MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC(1)",
        "integer MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)",
        "integer MPI_ERRCODES_IGNORE(1)",
        "character MPI_ARGVS_NULL(1, 1), MPI_ARGV_NULL(1)",
        "common /mpipriv1/ MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE",
        "common /mpipriv2/ MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE",
        "common /mpiprivc/ MPI_ARGVS_NULL, MPI_ARGV_NULL",
        "common /mpifcmb5/ MPI_UNWEIGHTED",
        "common /mpifcmb9/ MPI_WEIGHTS_EMPTY",
        "common /mpifcmba/ MPI_BUFFER_AUTOMATIC",
    ];
    lines.extend(statuses.into_iter().chain(others).map(String::from));
    for (name, interface) in CALLBACKS {
        match (style, interface) {
            (Style::Classic, "MPI_Datarep_conversion_function_c") => {}
            (Style::Classic, _) => lines.push(format!("external {name}")),
            (Style::F08, "MPI_Copy_function" | "MPI_Delete_function") => {}
            (Style::F08, _) => lines.push(format!("procedure({interface}) :: {name}")),
        }
    }
    lines
}

/// `mpif.h`, which suits both fixed and free form.
pub fn include_file(abi: Abi) -> String {
    let mut lines = [numbers(abi), of_style(abi, Style::Classic)].concat();
    for prefix in ["MPI", "PMPI"] {
        lines.push(format!("real(8), external :: {prefix}_WTIME, {prefix}_WTICK"));
        lines
            .extend(["ADD", "DIFF"].map(|name| format!("integer(MPI_ADDRESS_KIND), external :: {prefix}_AINT_{name}")));
    }
    let indent = |line: &String| {
        assert!(line.len() <= 66, "`{line}` is too long for fixed form");
        format!("      {line}\n")
    };
    "! Ironrail's mpif.h. Licence: MIT OR Apache-2.0.\n".to_owned() + &lines.iter().map(indent).collect::<String>()
}
