//! The suite's lists of tests, and our list of exclusions.

use std::fs;
use std::path::{Path, PathBuf};

/// A line of a `testlist`.
#[derive(Debug, Default, PartialEq)]
pub struct Test {
    /// The program, from the top of the suite.
    pub path: PathBuf,
    pub ranks: u32,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub seconds: Option<u64>,
    /// Whether the job must end with an error.
    pub must_fail: bool,
}

impl Test {
    /// `None` if the line is not a test's.
    fn parse(folder: &Path, line: &str) -> Option<Test> {
        let mut words = line.split_whitespace();
        let (path, ranks) = (folder.join(words.next()?), words.next().map_or(Ok(1), str::parse).ok()?);
        let mut test = Test { path, ranks, ..Test::default() };
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            match key {
                "arg" => test.arguments.push(value.into()),
                "env" => {
                    test.environment.extend(value.split_once('=').map(|(name, value)| (name.into(), value.into())))
                }
                "timeLimit" => test.seconds = value.parse().ok(),
                "resultTest" => test.must_fail = true,
                _ => {}
            }
        }
        Some(test)
    }

    pub fn name(&self) -> String {
        format!("{} {} {}", self.path.display(), self.ranks, self.arguments.join(" ")).trim_end().into()
    }
}

fn meaningful_lines(path: &Path) -> Result<Vec<String>, String> {
    let text = fs::read_to_string(path).map_err(|cause| format!("cannot read {path:?}: {cause}"))?;
    Ok(text
        .lines()
        .map(|line| line.split('#').next().unwrap_or(line).trim().to_owned())
        .filter(|line| !line.is_empty())
        .collect())
}

/// The tests of a folder, and of the folders that its list names.
pub fn tests_in(suite: &Path, folder: &Path) -> Result<Vec<Test>, String> {
    let mut tests = Vec::new();
    for line in meaningful_lines(&suite.join(folder).join("testlist"))? {
        if suite.join(folder).join(&line).is_dir() {
            tests.extend(tests_in(suite, &folder.join(line))?);
        } else {
            tests.push(
                Test::parse(folder, &line).ok_or_else(|| format!("{folder:?} lists `{line}`, which is not a test"))?,
            );
        }
    }
    Ok(tests)
}

/// The programs that are excluded. Each line that is not a comment names some.
pub fn exclusions(path: &Path) -> Result<Vec<PathBuf>, String> {
    Ok(meaningful_lines(path)?.iter().flat_map(|line| line.split_whitespace().map(PathBuf::from)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_lead_to_other_lists() {
        let suite = tempfile::tempdir().unwrap();
        fs::create_dir_all(suite.path().join("a/b")).unwrap();
        fs::write(suite.path().join("a/testlist"), "# note\nb\n\none\n").unwrap();
        fs::write(suite.path().join("a/b/testlist"), "two 4 arg=-n=3 env=A=b=c timeLimit=9 strict=FALSE # arg=x\n")
            .unwrap();
        let [two, one] = &tests_in(suite.path(), "a".as_ref()).unwrap()[..] else { panic!("there are two") };
        assert_eq!(one.name(), "a/one 1");
        assert_eq!((two.name(), two.seconds), ("a/b/two 4 -n=3".into(), Some(9)));
        assert_eq!(two.environment, [("A".into(), "b=c".into())]);
    }
}
