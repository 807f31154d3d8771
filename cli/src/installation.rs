//! The installed tree that this program is part of.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub struct Installation {
    pub include: PathBuf,
    pub lib: PathBuf,
}

impl Installation {
    /// The tree around the real path of this program, which is `PREFIX/bin/ironrail`. It must have the `needed` files.
    pub fn find(needed: &[impl AsRef<Path>]) -> Result<Installation, String> {
        let program = env::current_exe().map_err(|error| format!("cannot find this program's own path: {error}"))?;
        let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
        for file in needed.iter().map(|file| prefix.join(file)) {
            fs::metadata(&file).map_err(|error| {
                format!("cannot find {file:?}: {error}; use the programs in a tree made by `make install PREFIX=DIR`")
            })?;
        }
        Ok(Installation { include: prefix.join("include"), lib: prefix.join("lib") })
    }
}
