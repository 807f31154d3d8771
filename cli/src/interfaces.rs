//! `ironrail interfaces`: the Fortran sources that are generated from the table of functions.

use std::fs;
use std::path::PathBuf;

use ironrail_abi_table::Abi;
use ironrail_abi_table::generate::fortran;

#[derive(clap::Args)]
pub struct Options {
    /// Where to write them
    folder: PathBuf,
    /// Write mpi.h and mpif.h of the MPICH ABI instead, as our tests use them
    #[arg(long, hide = true)]
    mpich: bool,
}

/// Returns the exit status.
pub fn main(Options { folder, mpich }: &Options) -> u8 {
    let mut files = vec![("mpif.h".to_owned(), fortran::include_file(if *mpich { Abi::Mpich } else { Abi::Standard }))];
    match mpich {
        true => files.push(("mpi.h".into(), ironrail_abi_table::generate::header(Abi::Mpich))),
        false => files.extend(fortran::modules().map(|(name, source)| (format!("{name}.f90"), source))),
    }
    let written = fs::create_dir_all(folder)
        .and_then(|()| files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)));
    written
        .inspect_err(|error| crate::complain("ironrail", format_args!("cannot write to {folder:?}: {error}")))
        .is_err()
        .into()
}
