//! `mpicc` and `mpicxx`: a compiler, with the flags that find the installation that this program is part of.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ironrail_bootstrap::Settings;

use crate::shell;

/// Holds the compiler that a wrapper has run, so that a wrapper which runs itself is noticed.
const WRAPPED_VARIABLE: &str = "_IRONRAIL_WRAPPED";

const LIBRARY: &str = "mpi_abi";

/// Flags that make a compiler stop before linking.
const NO_LINK: [&str; 6] = ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"];

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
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

/// Becomes the compiler, or answers a query and returns the exit status.
pub fn main(language: Language, arguments: &[OsString]) -> u8 {
    let (name, variable) = match language {
        Language::C => ("mpicc", "IRONRAIL_CC"),
        Language::Cxx => ("mpicxx", "IRONRAIL_CXX"),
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
    };
    let compiler = shell::split(&setting).map_err(|why| (2, format!("{variable}={setting:?} is not valid: {why}")))?;
    let compiler: Vec<OsString> = compiler.into_iter().map(Into::into).collect();
    let tree = Installation::find().map_err(|problem| (1, problem))?;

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
        [compiler.clone(), tree.compile_flags(), own.clone(), if links { tree.link_flags() } else { Vec::new() }]
            .concat()
    };
    let words = match query {
        // With nothing to link, as in `mpicc -v`, the library would make the compiler try.
        None => return Err(execute(&command(may_link && own.iter().any(|word| is_input(word))), variable, &setting)),
        Some(Query::Command) => command(may_link),
        Some(Query::CompileCommand) => command(false),
        Some(Query::LinkCommand) => command(true),
        Some(Query::Compiler) => compiler,
        Some(Query::CompileFlags) => tree.compile_flags(),
        Some(Query::LinkFlags) => tree.link_flags(),
        Some(Query::IncludeDirectory) => vec![tree.include.into()],
        Some(Query::LibraryDirectory) => vec![tree.lib.into()],
        Some(Query::Library) => vec![LIBRARY.into()],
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

struct Installation {
    include: PathBuf,
    lib: PathBuf,
}

impl Installation {
    /// The tree around the real path of this program, which is `PREFIX/bin/ironrail`.
    fn find() -> Result<Installation, String> {
        let program = env::current_exe().map_err(|error| format!("cannot find this program's own path: {error}"))?;
        let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
        let tree = Installation { include: prefix.join("include"), lib: prefix.join("lib") };
        for file in [tree.include.join("mpi.h"), tree.lib.join(format!("lib{LIBRARY}.so"))] {
            fs::metadata(&file).map_err(|error| {
                format!("cannot find {file:?}: {error}; use the wrapper in a tree made by `make install PREFIX=DIR`")
            })?;
        }
        Ok(tree)
    }

    fn compile_flags(&self) -> Vec<OsString> {
        vec![joined("-I", &self.include)]
    }

    fn link_flags(&self) -> Vec<OsString> {
        // `-Wl,` would cut the path at a comma.
        let run_path = if self.lib.as_os_str().as_bytes().contains(&b',') {
            vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), self.lib.clone().into()]
        } else {
            vec![joined("-Wl,-rpath,", &self.lib)]
        };
        [vec![joined("-L", &self.lib)], run_path, vec![format!("-l{LIBRARY}").into()]].concat()
    }
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}
