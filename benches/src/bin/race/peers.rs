//! Finds the libraries to race against.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

use crate::library::{Flavour, Library};

const CONDA_PACKAGES: [&str; 3] = ["openmpi", "mpich", "mvapich"];

/// The peers installed in `prefixes`; or else those on `PATH`; or else conda-forge's. `wanted` narrows them by name.
pub fn find(prefixes: &[PathBuf], wanted: &[String], notes: &mut Vec<String>) -> Result<Vec<Library>, String> {
    if wanted == ["none"] {
        return Ok(Vec::new());
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
    let mut peers =
        prefixes.iter().map(|prefix| Library::open(&prefix.join("bin"), "")).collect::<Result<Vec<_>, _>>()?;
    if peers.is_empty() {
        peers = on_path();
    }
    if peers.is_empty() {
        for package in CONDA_PACKAGES.into_iter().filter(|package| is_wanted(package)) {
            match fetch(package) {
                Ok(prefix) => peers.push(Library::open(&prefix.join("bin"), "")?),
                Err(error) => notes.push(format!("{package} is missing: {error}")),
            }
        }
    }

    let mut names = vec!["ironrail".to_owned()];
    for peer in &mut peers {
        let namesakes = names.iter().filter(|name| **name == peer.name).count();
        names.push(peer.name.clone());
        if namesakes > 0 {
            peer.name = format!("{}-{}", peer.name, namesakes + 1);
        }
    }
    if let Some(unknown) = wanted.iter().find(|name| peers.iter().all(|peer| peer.name != **name)) {
        let found: Vec<_> = peers.iter().map(|peer| &peer.name).collect();
        return Err(format!("no peer named '{unknown}' was found, only {found:?}; name its folder in PEERS"));
    }
    peers.retain(|peer| is_wanted(&peer.name));
    Ok(peers)
}

/// The first library of each flavour on `PATH`.
fn on_path() -> Vec<Library> {
    let mut peers: Vec<Library> = Vec::new();
    for bin in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        for library in [".openmpi", ".mpich", ""].into_iter().flat_map(|suffix| Library::open(&bin, suffix)) {
            if library.flavour != Flavour::Ironrail && peers.iter().all(|peer| peer.flavour != library.flavour) {
                peers.push(library);
            }
        }
    }
    peers
}

/// Installs a package of conda-forge's in the user's cache, unless it is there, and returns its prefix.
fn fetch(package: &str) -> io::Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or_else(|| io::Error::other("HOME is not set"))?.join("ironrail/peers");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    // A conda prefix cannot be moved into place when it is whole, so a file says that it is.
    let (prefix, whole) = (cache.join(package), cache.join(package).join(".complete"));
    if whole.exists() {
        return Ok(prefix);
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge", package, "-p"]);
    let started = micromamba.arg(&prefix).stdin(Stdio::null()).stdout(io::stderr()).spawn();
    let mut child = started.map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::other("install it, or micromamba, or name its folder in PEERS"),
        _ => error,
    })?;
    eprintln!("race: fetching {package} into {}", prefix.display());
    if !child.wait()?.success() {
        return Err(io::Error::other("micromamba could not fetch it"));
    }
    File::create(whole)?;
    Ok(prefix)
}
