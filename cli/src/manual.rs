//! `ironrail manual`: man pages and shell completions, from the definition of the command line.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, compiler, mpiexec};

#[derive(clap::Args)]
pub struct Options {
    /// Where to put them, such as /usr/local/share
    #[arg(value_hint = clap::ValueHint::DirPath)]
    share: PathBuf,
}

/// Writes the files, and returns the exit status.
pub fn main(Options { share }: &Options) -> u8 {
    let outcome = write_all(share)
        .inspect_err(|error| crate::complain("ironrail", format_args!("cannot write under {share:?}: {error}")));
    outcome.is_err().into()
}

fn write_all(share: &Path) -> io::Result<()> {
    let write = |file: String, text: Vec<u8>| {
        let path = share.join(file);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text))
    };
    let page = |command: &Command| {
        let (name, mut text) = (command.get_display_name().unwrap_or(command.get_name()), Vec::new());
        clap_mangen::Man::new(command.clone()).source(format!("Ironrail {}", crate::VERSION)).render(&mut text)?;
        write(format!("man/man1/{name}.1"), text)
    };
    let mut ironrail =
        Cli::command().disable_help_subcommand(true).mut_subcommand("mpiexec", |_| mpiexec::definition("mpiexec"));
    for name in ["mpicc", "mpicxx", "mpifort"] {
        ironrail = ironrail.mut_subcommand(name, compiler::definition);
        ironrail.find_subcommand(name).map_or(Ok(()), page)?;
    }
    ironrail.build();
    ironrail.get_subcommands().flat_map(|command| command.get_subcommands().chain([command])).try_for_each(page)?;
    for mut command in [ironrail, mpiexec::definition("mpiexec"), mpiexec::definition("mpirun")] {
        page(&command)?;
        let name = command.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
            (Shell::Zsh, format!("zsh/site-functions/_{name}")),
        ] {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut text);
            write(file, text)?;
        }
    }
    Ok(())
}
