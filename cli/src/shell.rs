//! Words as a shell reads them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The words of a command in a setting, of which there is at least one. The path of a file is one word as it stands.
pub fn split(command: &str) -> Result<Vec<String>, &'static str> {
    if Path::new(command).is_file() {
        return Ok(vec![command.to_owned()]);
    }
    shlex::split(command).filter(|words| !words.is_empty()).ok_or("it names no program, or a quote is not closed")
}

/// `word`, quoted if a shell would change it.
///
/// Double quotes are preferred, because build systems that read `mpicc -show` know no others.
pub fn quote(word: &OsStr) -> OsString {
    let bytes = word.as_bytes();
    if !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte)) {
        word.to_owned()
    } else if !bytes.iter().any(|byte| b"\"$\\`!".contains(byte)) {
        OsString::from_vec([b"\"", bytes, b"\""].concat())
    } else {
        let pieces: Vec<_> = bytes.split(|&byte| byte == b'\'').collect();
        OsString::from_vec([&b"'"[..], &pieces.join(&b"'\\''"[..]), b"'"].concat())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_split_back(words in prop::collection::vec("[ -~\né]{0,6}", 1..4)) {
            let quoted: Vec<_> = words.iter().map(|word| quote(word.as_ref()).into_string().unwrap()).collect();
            prop_assert_eq!(split(&quoted.join(" ")), Ok(words));
        }
    }
}
