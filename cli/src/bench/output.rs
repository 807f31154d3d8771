//! Where the results go, and in which form.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::report::Report;
use super::{Error, plot};

/// A form of the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Aligned text
    Table,
    /// An object with a "version" field
    Json,
    /// A plot of each figure against the size
    Svg,
}

impl Format {
    fn of(path: &Path) -> Format {
        path.extension().and_then(|extension| Format::from_str(extension.to_str()?, true).ok()).unwrap_or(Format::Table)
    }

    fn render(self, report: &Report) -> String {
        match self {
            Format::Table => report.table(),
            Format::Json => report.json(),
            Format::Svg => plot::svg(report),
        }
    }
}

/// Standard output, and files that were found to be writable.
#[derive(Debug)]
pub struct Outputs {
    stdout: Format,
    files: Vec<(PathBuf, Format)>,
}

impl Outputs {
    /// Checks the files without changing them, so that a run that is cut short leaves them as they were.
    pub fn new(format: Option<Format>, paths: &[PathBuf]) -> Result<Outputs, Error> {
        for path in paths {
            check_writable(path).map_err(|cause| Error::Output { path: path.clone(), cause })?;
        }
        Ok(Outputs {
            stdout: format.filter(|_| paths.is_empty()).unwrap_or(Format::Table),
            files: paths.iter().map(|path| (path.clone(), format.unwrap_or_else(|| Format::of(path)))).collect(),
        })
    }

    /// Writes to all outputs, even if one fails.
    pub fn write(&self, report: &Report) -> Result<(), Error> {
        let mut outcome = match io::stdout().write_all(self.stdout.render(report).as_bytes()) {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Error::Stdout(cause)),
            _ => Ok(()),
        };
        for (path, format) in &self.files {
            let written = fs::write(path, format.render(report));
            outcome = outcome.and(written.map_err(|cause| Error::Output { path: path.clone(), cause }));
        }
        outcome
    }
}

fn check_writable(path: &Path) -> io::Result<()> {
    match OpenOptions::new().write(true).create_new(true).open(path) {
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        Err(_) if path.is_dir() => Err(ErrorKind::IsADirectory.into()),
        // Opening a named pipe would wait for its reader, and closing it would end the reader's input.
        Err(_) => Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checking_leaves_files_as_they_were() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["old.JSON", "new.svg", "notes"].map(|name| folder.path().join(name));
        fs::write(&paths[0], "earlier results").unwrap();
        let outputs = Outputs::new(None, &paths).unwrap();
        assert_eq!(
            outputs.files.iter().map(|file| file.1).collect::<Vec<_>>(),
            [Format::Json, Format::Svg, Format::Table]
        );
        assert_eq!(fs::read_to_string(&paths[0]).unwrap(), "earlier results");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn refuses_a_folder_and_a_missing_folder() {
        let folder = tempfile::tempdir().unwrap();
        for path in [folder.path().to_owned(), folder.path().join("missing/results.json")] {
            let error = Outputs::new(None, std::slice::from_ref(&path)).unwrap_err().to_string();
            assert!(error.contains(path.to_str().unwrap()), "{error}");
        }
    }
}
