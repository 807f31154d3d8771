//! The command line of `mpiexec`, in the spellings of both Open MPI and MPICH.
//!
//! It is parsed by hand because it follows no convention: a long flag takes one dash or two, a flag takes up to two
//! values, and `:` starts another program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::host_file;
use super::hosts::{self, Dealing, MAX_RANKS, Slots};
use crate::link::protocol::{Abi, Binding, Program};

pub const HELP: &str = "\
Starts the ranks of an MPI job.

Usage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...

Options for the program that follows:
  -n, -np N              Start N ranks [default: one for each slot of the hosts, or 1]
  -H, --host HOSTS       Run on these hosts: a,b or, with slots, a:2,b:2 [default: this host]
  -f, --hostfile FILE    Run on the hosts in this file, with a line such as `a slots=2` or `a:2` for each
  -wdir DIR              Run in this directory
  -env NAME VALUE        Set an environment variable

Options for the whole job:
  -genv NAME VALUE       Set an environment variable for all programs
  -x NAME[=VALUE]        Set an environment variable, or pass on its value here
  -ppn, -N N             Give every host N slots
  --map-by slot|node     Fill each host's slots, or give the hosts a rank each in turn [default: slot]
  --bind-to WHAT         core, hwthread, socket or none [default: cores, if there are enough]
  --abi mpich|standard   Which of our libraries a script or an interpreter is to load [default: what the program asks for]
  --timeout SECONDS      End the job after so long, and say what each rank was waiting for
  --survive              Let the job go on when ranks die
  --trace DIR            Record the ranks' calls in this folder, for `ironrail trace`
  --oversubscribe        Accepted; more ranks than cores are always allowed
  --allow-run-as-root    Accepted; root is always allowed
  -h, --help             Print this help
  -V, --version          Print the version

Every option takes one dash or two. Other hosts are reached through ssh, or the command in IRONRAIL_RSH. In a Slurm
allocation the hosts are its nodes, and are reached through srun.
`ironrail info` lists all settings.
";

#[derive(Debug, PartialEq)]
pub enum Request {
    Help,
    Version,
    Run(Options),
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub parts: Vec<Part>,
    /// Variables for all programs. One with no value takes that of `mpiexec`.
    pub environment: Vec<(OsString, Option<OsString>)>,
    pub binding: Binding,
    pub abi: Option<Abi>,
    pub dealing: Dealing,
    /// Whether `MPI_Comm_spawn` is the caller.
    pub is_spawned: bool,
    /// In seconds, of which 0 is no limit.
    pub timeout: Option<u32>,
    pub survives: bool,
    pub trace: Option<OsString>,
}

/// One program, and the options that belong to it.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub ranks: Option<u32>,
    pub hosts: Vec<Slots>,
    pub program: Program,
}

#[derive(Clone, Copy, PartialEq)]
enum Flag {
    Ranks,
    Hosts,
    HostFile,
    PerHost,
    MapBy,
    Directory,
    Env,
    GlobalEnv,
    Export,
    BindTo,
    Abi,
    Timeout,
    Survive,
    Trace,
    Help,
    Version,
    /// Says how many arguments the program has, so that one of them can be `:`.
    ArgumentCount,
    Spawned,
    /// Asks for what is done anyway.
    Redundant,
    /// Another launcher's, with what to do instead.
    Foreign(&'static str),
}

const FLAGS: &[(&[&str], Flag)] = &[
    (&["-n", "-np", "-c"], Flag::Ranks),
    (&["--host", "--hosts", "-H"], Flag::Hosts),
    (&["-wdir", "-wd"], Flag::Directory),
    (&["-env"], Flag::Env),
    (&["-genv"], Flag::GlobalEnv),
    (&["-x"], Flag::Export),
    (&["--bind-to"], Flag::BindTo),
    (&["--abi"], Flag::Abi),
    (&["--timeout"], Flag::Timeout),
    (&["--survive", "-disable-auto-cleanup"], Flag::Survive),
    (&["--trace"], Flag::Trace),
    (&["--help", "-h"], Flag::Help),
    (&["--version", "-V"], Flag::Version),
    (&["--oversubscribe", "--allow-run-as-root", "-genvall", "-envall"], Flag::Redundant),
    (&["--hostfile", "--machinefile", "-f"], Flag::HostFile),
    (&["-ppn", "-N", "--npernode"], Flag::PerHost),
    (&["--map-by"], Flag::MapBy),
    // These two are for `MPI_Comm_spawn`, and are not in the help.
    (&["--argc"], Flag::ArgumentCount),
    (&["--spawned"], Flag::Spawned),
    (&["--rank-by"], Flag::Foreign("ranks are numbered in the order in which --map-by places them")),
    (&["--mca"], Flag::Foreign("Ironrail's settings are environment variables, which `ironrail info` lists")),
];

/// The options that [`HELP`] lists, as a definition from which the manual and the completions are made.
pub fn definition(name: &'static str) -> clap::Command {
    let (about, rest) = HELP.split_once("\n\nUsage: ").expect("the help has a usage line");
    let (usage, rest) = rest.split_once('\n').expect("and more after that");
    let command = clap::Command::new(name).about(about).override_usage(usage).after_help(rest.rsplit("\n\n").next());
    let option = |line: &'static str| {
        let (syntax, help) = line.strip_prefix("  ")?.split_once("  ")?;
        let (names, values): (Vec<_>, Vec<_>) =
            syntax.split([' ', ',']).filter(|it| !it.is_empty()).partition(|it| it.starts_with('-'));
        let mut option = clap::Arg::new(names[0]).help(help.trim());
        for name in names.into_iter().map(|name| name.trim_start_matches('-')) {
            option = if name.len() == 1 { option.short(name.chars().next()) } else { option.long(name) };
        }
        Some(match values[..] {
            [] => option.action(clap::ArgAction::SetTrue),
            [choices] if choices.contains('|') => option.value_parser(choices.split('|').collect::<Vec<_>>()),
            _ => option.value_names(values),
        })
    };
    let program = clap::Arg::new("PROGRAM")
        .help("With its arguments. After a `:` come the options of another program of the same job")
        .num_args(1..)
        .trailing_var_arg(true)
        .value_hint(clap::ValueHint::CommandWithArguments);
    command.disable_help_flag(true).disable_version_flag(true).args(rest.lines().filter_map(option)).arg(program)
}

/// Reads the arguments after the command's name.
pub fn parse(arguments: &[OsString]) -> Result<Request, String> {
    let mut options = Options::default();
    let mut words = arguments.iter().map(OsString::as_os_str);
    loop {
        let (mut ranks, mut hosts, mut directory, mut environment) = (None, Vec::new(), None, Vec::new());
        let (mut source, mut literal) = (None, 0);
        let name = loop {
            let Some(word) = words.next() else { break None };
            if word == "--" {
                break words.next();
            } else if !word.as_bytes().starts_with(b"-") {
                break Some(word);
            }
            let (typed, flag, mut attached) = recognise(word)?;
            let mut value = |what: &str| {
                attached.take().or_else(|| words.next()).ok_or_else(|| format!("{typed} must be followed by {what}"))
            };
            match flag {
                Flag::Ranks => ranks = Some(rank_count(&typed, value("a number of ranks")?)?),
                Flag::Hosts | Flag::HostFile if *source.get_or_insert(flag) != flag => {
                    return Err("a program has both --host and a host file; give one of them".into());
                }
                Flag::HostFile => hosts.extend(host_file::read(value("the name of a file")?.as_ref())?),
                Flag::PerHost => options.dealing.per_host = Some(rank_count(&typed, value("a number of ranks")?)?),
                Flag::MapBy => map_by(value("slot, node or ppr:N:node")?, &mut options.dealing)?,
                Flag::Hosts => hosts.extend(hosts::parse(&value("a list of hosts")?.to_string_lossy())?),
                Flag::Directory => directory = Some(value("a directory")?.to_owned()),
                Flag::BindTo => options.binding = binding(value("core, hwthread, socket or none")?)?,
                Flag::Abi => options.abi = Some(abi(value("mpich or standard")?)?),
                Flag::Export => options.environment.push(variable(&typed, value("NAME or NAME=VALUE")?)?),
                Flag::Env | Flag::GlobalEnv => {
                    let (name, given) = variable(&typed, value("a name and a value")?)?;
                    let given = given.map_or_else(|| value("a name and a value").map(OsStr::to_owned), Ok)?;
                    match flag {
                        Flag::Env => environment.push((name, given)),
                        _ => options.environment.push((name, Some(given))),
                    }
                }
                Flag::ArgumentCount => {
                    let count = value("a number")?.to_string_lossy();
                    literal =
                        count.parse().map_err(|_| format!("{typed} {count:?} is not valid: expected a number"))?;
                }
                Flag::Timeout => {
                    let text = value("a number of seconds")?.to_string_lossy();
                    let invalid = |_| {
                        format!("{typed} {text:?} is not valid: expected a whole number of seconds, or 0 for no limit")
                    };
                    options.timeout = Some(text.trim().parse().map_err(invalid)?);
                }
                Flag::Trace => options.trace = Some(value("a folder")?.to_owned()),
                Flag::Spawned => options.is_spawned = true,
                Flag::Help => return Ok(Request::Help),
                Flag::Version => return Ok(Request::Version),
                Flag::Redundant | Flag::Survive if attached.is_some() => return Err(format!("{typed} takes no value")),
                Flag::Survive => options.survives = true,
                Flag::Redundant => {}
                Flag::Foreign(cure) => return Err(format!("{typed} is not supported; {cure}")),
            }
        };
        let Some(name) = name.filter(|&name| name != ":") else {
            let place = if options.parts.is_empty() { "" } else { " after `:`" };
            return Err(format!("there is no program to run{place}; try `mpiexec -n 2 ./program`"));
        };
        let mut more = false;
        let own = words.by_ref().enumerate().take_while(|&(index, word)| {
            more = word == ":" && index >= literal;
            !more
        });
        let arguments = own.map(|(_, word)| word.into()).collect();
        let program = Program { name: name.into(), arguments, environment, directory };
        options.parts.push(Part { ranks, hosts, program });
        if !more {
            return Ok(Request::Run(options));
        }
    }
}

/// The flag as it was typed, what it means, and the value attached to it as in `--np=4` or `-n4`.
fn recognise(word: &OsStr) -> Result<(String, Flag, Option<&OsStr>), String> {
    let (mut typed, mut attached) = split_at_equals(word);
    if let Some(digits) = ["-np", "-n"].iter().find_map(|flag| word.as_bytes().strip_prefix(flag.as_bytes()))
        && digits.first().is_some_and(u8::is_ascii_digit)
    {
        (typed, attached) = ("-n".as_ref(), Some(OsStr::from_bytes(digits)));
    }
    let typed = typed.to_string_lossy().into_owned();
    let bare = typed.strip_prefix("--").unwrap_or(&typed[1..]);
    let spellings = || FLAGS.iter().flat_map(|&(names, flag)| names.iter().map(move |&name| (name, flag)));
    if let Some((_, flag)) = spellings().find(|(name, _)| name.trim_start_matches('-') == bare) {
        return Ok((typed, flag, attached));
    }
    let nearest = spellings()
        .filter(|(_, flag)| !matches!(flag, Flag::Foreign(_) | Flag::ArgumentCount | Flag::Spawned))
        .map(|(name, _)| (strsim::jaro_winkler(&bare.to_lowercase(), name.trim_start_matches('-')), name))
        .filter(|&(likeness, _)| likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    Err(match nearest {
        Some((_, name)) => format!("unknown option {}; did you mean {name}?", typed.escape_debug()),
        None => format!("unknown option {}; `mpiexec --help` lists the options", typed.escape_debug()),
    })
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default(), halves.next())
}

fn rank_count(flag: &str, value: &OsStr) -> Result<u32, String> {
    hosts::count(&value.to_string_lossy())
        .ok_or_else(|| format!("{flag} {value:?} is not valid: expected a number of ranks from 1 to {MAX_RANKS}"))
}

fn binding(value: &OsStr) -> Result<Binding, String> {
    let text = value.to_string_lossy().trim().to_ascii_lowercase();
    // Open MPI's qualifier asks for what is done anyway.
    match text.strip_suffix(":overload-allowed").unwrap_or(&text) {
        "core" => Ok(Binding::Core),
        "hwthread" => Ok(Binding::HardwareThread),
        "socket" | "package" => Ok(Binding::Socket),
        "none" => Ok(Binding::None),
        _ => Err(format!("--bind-to {value:?} is not valid: expected core, hwthread, socket or none")),
    }
}

fn abi(value: &OsStr) -> Result<Abi, String> {
    match &*value.to_string_lossy().trim().to_ascii_lowercase() {
        "mpich" => Ok(Abi::Mpich),
        "standard" => Ok(Abi::Standard),
        _ => Err(format!("--abi {value:?} is not valid: expected mpich or standard")),
    }
}

fn map_by(value: &OsStr, dealing: &mut Dealing) -> Result<(), String> {
    let text = value.to_string_lossy().trim().to_ascii_lowercase();
    let invalid = || format!("--map-by {value:?} is not valid: expected slot, node or ppr:N:node");
    let mut words = text.split([':', ',']);
    match words.next().unwrap_or_default() {
        "" if !text.is_empty() => {}
        "slot" | "core" => dealing.by_host = false,
        "node" => dealing.by_host = true,
        "ppr" => match (words.next().and_then(hosts::count), words.next()) {
            (Some(count), Some("node")) => dealing.per_host = Some(count),
            _ => return Err(invalid()),
        },
        _ => return Err(invalid()),
    }
    for modifier in words {
        let cure = match modifier.split('=').next().unwrap_or_default() {
            // It asks for what is done anyway.
            "oversubscribe" => continue,
            "nooversubscribe" => "give the hosts max_slots= in a host file",
            "pe" => "set OMP_NUM_THREADS to the cores that each rank needs",
            "nolocal" => "leave this host out of the list",
            "span" => "--map-by node spreads the ranks over the hosts",
            "hwtcpus" | "corecpus" | "pe-list" => "use --bind-to, or start mpiexec under taskset",
            _ => "the only modifier is oversubscribe",
        };
        return Err(format!("--map-by {value:?}: the modifier {modifier:?} is not supported; {cure}"));
    }
    Ok(())
}

fn variable(flag: &str, word: &OsStr) -> Result<(OsString, Option<OsString>), String> {
    match split_at_equals(word) {
        (name, _) if name.is_empty() || name.as_bytes().starts_with(b"-") => {
            Err(format!("{flag} {word:?} is not valid: expected the name of a variable"))
        }
        (name, value) => Ok((name.into(), value.map(Into::into))),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse_line(line: &str) -> Result<Request, String> {
        parse(&line.split_whitespace().map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn every_spelling_means_the_same() {
        for spellings in [
            &["-n 4", "-np 4", "--np 4", "--n 4", "-c 4", "-n4", "-np4", "--np=4", "-n 4 --oversubscribe --"][..],
            &["--host a,b", "-host a,b", "-hosts a,b", "-H a -H b", "--host=a:1,b:1"],
            &["-ppn 2", "-N 2", "--npernode 2", "--map-by ppr:2:node", "-ppn 2 --map-by :OVERSUBSCRIBE"],
            &["--map-by node", "-map-by NODE:oversubscribe"],
            &["-wdir d", "--wdir d", "-wd d", "--wdir=d"],
            &["-x A=b=c", "-genv A b=c", "-genv A=b=c"],
            &["-env A b", "-env A=b"],
            &["--bind-to core", "-bind-to CORE", "--bind-to=core:overload-allowed"],
        ] {
            let meanings: Vec<_> = spellings.iter().map(|flags| parse_line(&format!("{flags} x")).unwrap()).collect();
            assert!(meanings.iter().all(|meaning| *meaning == meanings[0]), "{spellings:?}");
            assert_ne!(meanings[0], parse_line("x").unwrap());
        }
    }

    #[test]
    fn mistakes_are_explained() {
        for (line, expected) in [
            ("", "no program"),
            ("-n 2 a :", "no program to run after `:`"),
            ("-n", "-n must be followed by a number"),
            ("-n 0 a", "-n \"0\" is not valid"),
            ("-np ./a", "-np \"./a\" is not valid"),
            ("-n 99999999999 a", "from 1 to 1048576"),
            ("-genv A", "a name and a value"),
            ("-x =1 a", "name of a variable"),
            ("--bind-to numa a", "core, hwthread, socket or none"),
            ("--oversubscibe a", "did you mean --oversubscribe?"),
            ("--bindto core a", "did you mean --bind-to?"),
            ("--abi openmpi a", "expected mpich or standard"),
            ("--zzz a", "--help"),
            ("--hostfile absent a", "cannot read the host file \"absent\""),
            ("-H a -f absent a", "both --host and a host file"),
            ("--map-by numa a", "slot, node or ppr:N:node"),
            ("--map-by ppr:2:socket a", "slot, node or ppr:N:node"),
            ("--map-by slot:PE=4 a", "\"pe=4\" is not supported; set OMP_NUM_THREADS"),
            ("--map-by ppr:2:node:oversubscribe,nolocal a", "\"nolocal\" is not supported"),
            ("--map-by :NOOVERSUBSCRIBE a", "max_slots="),
        ] {
            let error = parse_line(line).unwrap_err();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_programs_arguments_are_never_interpreted(words in vec(vec(any::<u8>(), 0..4), 0..6)) {
            let mut own: Vec<_> = words.into_iter().map(OsString::from_vec).filter(|word| word != ":").collect();
            own.extend(["-n", "--help", "--"].map(OsString::from));
            let line = [vec!["first".into()], own.clone(), vec![":".into(), "second".into()]].concat();
            let Ok(Request::Run(options)) = parse(&line) else { panic!("{line:?}") };
            prop_assert_eq!(&options.parts[0].program.arguments, &own);
            prop_assert_eq!(&options.parts[1].program.name, "second");
        }

        #[test]
        fn any_accepted_line_names_a_program(words in vec("-{0,2}(n|np|x|env|H|:|é|=|2|a){0,2}", 0..6)) {
            if let Ok(Request::Run(options)) = parse(&words.iter().map(Into::into).collect::<Vec<_>>()) {
                prop_assert!(!options.parts.is_empty() && options.parts.iter().all(|part| part.ranks != Some(0)));
            }
        }
    }
}
