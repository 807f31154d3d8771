//! `mpicc`, `mpicxx` and `mpifort`: a compiler, with the flags that find the installation that this program is part of.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use ironrail_bootstrap::Settings;

use crate::installation::Installation;
use crate::shell;

/// Holds the compiler that a wrapper has run, so that a wrapper which runs itself is noticed.
const WRAPPED_VARIABLE: &str = "_IRONRAIL_WRAPPED";

const LIBRARY: &str = "mpi_abi";
const FORTRAN_LIBRARY: &str = "mpi_abi_fortran";
/// The code of Fortran's modules, which a tree that was built without a Fortran compiler lacks.
const MODULES: &str = "mpi_modules";

/// Flags that make a compiler stop before linking.
const NO_LINK: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

/// What a build system wants to know.
#[derive(Clone, Copy)]
enum Query {
    Command,
    CompileCommand,
    LinkCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeDirectory,
    LibraryDirectory,
    Library,
    Version,
}

impl Query {
    fn parse(argument: &OsStr) -> Option<Result<Query, String>> {
        let flag = argument.to_str()?.strip_prefix('-')?;
        Some(Ok(match flag.strip_prefix('-').unwrap_or(flag) {
            "show" | "showme" => Query::Command,
            "compile-info" | "compile_info" => Query::CompileCommand,
            "link-info" | "link_info" => Query::LinkCommand,
            "showme:command" => Query::Compiler,
            "showme:compile" | "show-compile-info" => Query::CompileFlags,
            "showme:link" | "show-link-info" => Query::LinkFlags,
            "showme:incdirs" => Query::IncludeDirectory,
            "showme:libdirs" => Query::LibraryDirectory,
            "showme:libs" => Query::Library,
            "showme:version" => Query::Version,
            other if other.starts_with("showme:") => {
                let known = "command, compile, link, incdirs, libdirs, libs or version";
                return Some(Err(format!("unknown option -{flag}; after `-showme:` comes {known}")));
            }
            _ => return None,
        }))
    }
}

/// Adds what the manual says of a wrapper.
pub fn definition(wrapper: clap::Command) -> clap::Command {
    let queries = [
        ("show", "Print the whole command, and run nothing"),
        ("compile-info", "Print the command that compiles"),
        ("link-info", "Print the command that links"),
        ("showme:compile", "Print only the flags that compile"),
        ("showme:link", "Print only the flags that link"),
    ];
    let query = |(name, help)| clap::Arg::new(name).long(name).help(help).action(clap::ArgAction::SetTrue);
    let others = clap::Arg::new("ARGUMENTS").num_args(0..).help("For the compiler");
    let compilers = "It runs cc, c++ or gfortran, or the command in IRONRAIL_CC, IRONRAIL_CXX or IRONRAIL_FC.";
    wrapper.disable_help_flag(true).args(queries.map(query)).arg(others).after_help(compilers)
}

/// Becomes the compiler, or answers a query and returns the exit status.
pub fn main(language: Language, arguments: &[OsString]) -> u8 {
    let (name, variable) = match language {
        Language::C => ("mpicc", "IRONRAIL_CC"),
        Language::Cxx => ("mpicxx", "IRONRAIL_CXX"),
        Language::Fortran => ("mpifort", "IRONRAIL_FC"),
    };
    match wrap(language, variable, arguments) {
        Ok(answer) => crate::print(name, [answer.as_bytes(), b"\n"].concat()),
        Err((status, problem)) => {
            crate::complain(name, problem);
            status
        }
    }
}

fn wrap(language: Language, variable: &str, arguments: &[OsString]) -> Result<OsString, (u8, String)> {
    // Only its own setting: a mistake in one that is read at run time must not break a build.
    let settings = Settings::from_vars(env::var_os(variable).map(|value| (variable, value)));
    let settings = settings.map_err(|error| (2, error.to_string()))?;
    let setting = match language {
        Language::C => settings.cc,
        Language::Cxx => settings.cxx,
        Language::Fortran => settings.fc,
    };
    let compiler = shell::split(&setting).map_err(|why| (2, format!("{variable}={setting:?} is not valid: {why}")))?;
    let compiler: Vec<OsString> = compiler.into_iter().map(Into::into).collect();
    let flags = Flags::new(language, &compiler).map_err(|problem| (1, problem))?;

    let (mut query, mut own) = (None, Vec::new());
    for argument in arguments {
        match Query::parse(argument) {
            Some(parsed) => query = Some(parsed.map_err(|problem| (2, problem))?),
            None => own.push(argument.clone()),
        }
    }
    let may_link = !own.iter().any(|argument| NO_LINK.iter().any(|flag| argument == flag));
    // Our include directory is first, so that it wins over that of another MPI.
    let command = |links: bool| {
        [compiler.clone(), flags.compile(), own.clone(), if links { flags.link() } else { Vec::new() }].concat()
    };
    let words = match query {
        // With nothing to link, as in `mpicc -v`, the library would make the compiler try.
        None => return Err(execute(&command(may_link && own.iter().any(|word| is_input(word))), variable, &setting)),
        Some(Query::Command) => command(may_link),
        Some(Query::CompileCommand) => command(false),
        Some(Query::LinkCommand) => command(true),
        Some(Query::Compiler) => compiler,
        Some(Query::CompileFlags) => flags.compile(),
        Some(Query::LinkFlags) => flags.link(),
        Some(Query::IncludeDirectory) => vec![flags.tree.include.into()],
        Some(Query::LibraryDirectory) => vec![flags.tree.lib.into()],
        Some(Query::Library) => flags.libraries.iter().map(Into::into).collect(),
        Some(Query::Version) => vec!["Ironrail".into(), crate::VERSION.into()],
    };
    Ok(words.iter().map(|word| quote_flag(word)).collect::<Vec<_>>().join(OsStr::new(" ")))
}

fn is_input(argument: &OsStr) -> bool {
    let bytes = argument.as_bytes();
    !bytes.starts_with(b"-") || bytes == b"-" || bytes.starts_with(b"-l") || bytes.starts_with(b"-Wl,")
}

/// Returns only if the compiler cannot be run.
fn execute(words: &[OsString], variable: &str, setting: &str) -> (u8, String) {
    if env::var_os(WRAPPED_VARIABLE).is_some_and(|outer| outer == setting) {
        return (2, format!("the compiler {setting:?} runs this wrapper again; set {variable} to a real compiler"));
    }
    let error = Command::new(&words[0]).args(&words[1..]).env(WRAPPED_VARIABLE, setting).exec();
    let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    (status, format!("cannot run the compiler {:?}: {error}; install it, or name another in {variable}", words[0]))
}

/// Quotes as in `-I"/a b"`, since build systems look for the flag outside the quotes.
fn quote_flag(word: &OsStr) -> OsString {
    let bytes = word.as_bytes();
    let flag = [&b"-I"[..], b"-L", b"-Wl,"].into_iter().find(|flag| bytes.starts_with(flag) && bytes != *flag);
    let (flag, rest) = bytes.split_at(flag.map_or(0, <[u8]>::len));
    OsString::from_vec([flag, shell::quote(OsStr::from_bytes(rest)).as_bytes()].concat())
}

/// What a compiler needs to be told.
struct Flags {
    tree: Installation,
    libraries: Vec<&'static str>,
    is_gfortran: bool,
}

impl Flags {
    fn new(language: Language, compiler: &[OsString]) -> Result<Flags, String> {
        let (header, mut libraries) = match language {
            Language::C | Language::Cxx => ("mpi.h", vec![LIBRARY]),
            Language::Fortran => ("mpif.h", vec![FORTRAN_LIBRARY, LIBRARY]),
        };
        let tree = Installation::find(&[format!("include/{header}"), format!("lib/lib{}.so", libraries[0])])?;
        if language == Language::Fortran && tree.lib.join(format!("lib{MODULES}.a")).exists() {
            libraries.push(MODULES);
        }
        let is_gfortran = compiler.iter().any(|word| word.to_string_lossy().contains("gfortran"));
        Ok(Flags { tree, libraries, is_gfortran })
    }

    fn compile(&self) -> Vec<OsString> {
        // `mpif.h` has no interfaces, so gfortran would refuse a file that sends buffers of two types.
        let lenience = self.is_gfortran.then(|| "-fallow-argument-mismatch".into());
        [joined("-I", &self.tree.include)].into_iter().chain(lenience).collect()
    }

    fn link(&self) -> Vec<OsString> {
        let lib = &self.tree.lib;
        // `-Wl,` would cut the path at a comma.
        let run_path = if lib.as_os_str().as_bytes().contains(&b',') {
            vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.into()]
        } else {
            vec![joined("-Wl,-rpath,", lib)]
        };
        [vec![joined("-L", lib)], run_path, self.libraries.iter().map(|name| format!("-l{name}").into()).collect()]
            .concat()
    }
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}
