//! PMI-1's lines: `cmd=NAME key=value ...`.

use std::fmt;
use std::str::FromStr;

/// The length in bytes of the longest line that is accepted.
pub const MAX_LINE_LEN: usize = 64 << 10;

/// Bytes that are not a PMI-1 line.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LineError {
    /// No newline came within [`MAX_LINE_LEN`] bytes.
    #[error("a line of more than {MAX_LINE_LEN} bytes")]
    TooLong,
    /// The line, whose start is given, does not begin with `cmd=`.
    #[error("{0:?}, which is not a PMI-1 command")]
    NoCommand(String),
}

/// One request or answer. It is displayed without its newline.
///
/// ```
/// use ironrail_bootstrap::pmi::Line;
/// let line = Line::new("appnum").with("appnum", 2);
/// assert_eq!(line.to_bytes(), b"cmd=appnum appnum=2\n");
/// assert_eq!("cmd=appnum appnum=2".parse::<Line>().unwrap().number("appnum"), Some(2));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line(String);

impl Line {
    /// A line with no fields but its command.
    pub fn new(command: &str) -> Line {
        Line(format!("cmd={command}"))
    }

    /// Adds a field. The protocol has no quoting, so white space in `value` becomes `_`.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl fmt::Display) -> Line {
        self.0.extend([" ", key, "="]);
        self.0.extend(value.to_string().chars().map(|c| if c.is_ascii_whitespace() { '_' } else { c }));
        self
    }

    /// The line's command.
    pub fn command(&self) -> &str {
        self.get("cmd").unwrap_or_default()
    }

    /// The first field called `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }

    /// The first field called `key`, if it is a number.
    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// Whether this answer reports success: its `rc` is 0 or absent.
    pub fn is_success(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0")
    }

    /// The line as it travels.
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.0.as_bytes(), b"\n"].concat()
    }
}

impl FromStr for Line {
    type Err = LineError;

    fn from_str(text: &str) -> Result<Line, LineError> {
        let text = text.trim_ascii();
        if text.starts_with("cmd=") && !text.contains('\n') {
            Ok(Line(text.to_owned()))
        } else {
            Err(LineError::NoCommand(text.chars().take(60).collect()))
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Cuts a stream of bytes into lines.
#[derive(Debug, Default)]
pub struct LineBuffer {
    bytes: Vec<u8>,
}

impl LineBuffer {
    /// Appends bytes from the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Removes the first line, if all of it has arrived.
    pub fn pop(&mut self) -> Result<Option<Line>, LineError> {
        match self.bytes.iter().take(MAX_LINE_LEN + 1).position(|&byte| byte == b'\n') {
            Some(end) => {
                let line = String::from_utf8_lossy(&self.bytes[..end]).parse();
                self.bytes.drain(..=end);
                line.map(Some)
            }
            None if self.bytes.len() > MAX_LINE_LEN => {
                self.bytes.clear();
                Err(LineError::TooLong)
            }
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_endless_line_is_refused() {
        let mut buffer = LineBuffer::default();
        buffer.push(&[b'x'; MAX_LINE_LEN]);
        assert_eq!(buffer.pop(), Ok(None));
        buffer.push(b"x");
        assert_eq!(buffer.pop(), Err(LineError::TooLong));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn lines_survive_any_fragmentation(values in prop::collection::vec("[ -~\n]{0,20}", 1..5), piece in 1..40usize) {
            let stream: Vec<u8> = values.iter().flat_map(|v| Line::new("put").with("value", v).to_bytes()).collect();
            let mut buffer = LineBuffer::default();
            let mut received = Vec::new();
            for bytes in stream.chunks(piece) {
                buffer.push(bytes);
                while let Some(line) = buffer.pop().unwrap() {
                    prop_assert_eq!(line.command(), "put");
                    received.push(line.get("value").unwrap().to_owned());
                }
            }
            prop_assert_eq!(received, values.iter().map(|v| v.replace([' ', '\n'], "_")).collect::<Vec<_>>());
        }

        #[test]
        fn garbage_is_consumed_a_line_at_a_time(bytes in prop::collection::vec(any::<u8>(), 0..600)) {
            let mut buffer = LineBuffer::default();
            buffer.push(&bytes);
            let lines = std::iter::from_fn(|| buffer.pop().transpose()).count();
            prop_assert_eq!(lines, bytes.iter().filter(|&&byte| byte == b'\n').count());
        }
    }
}
