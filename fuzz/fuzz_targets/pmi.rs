//! What passes between a rank and its launcher: PMI's lines and process mappings, and the hotline.
#![no_main]

use ironrail_bootstrap::hotline::{Frames, Word, encode};
use ironrail_bootstrap::pmi::{LineBuffer, format_mapping, parse_mapping};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut lines, mut frames) = (LineBuffer::default(), Frames::default());
    lines.push(bytes);
    while let Ok(Some(line)) = lines.pop() {
        let mut again = LineBuffer::default();
        again.push(&line.to_bytes());
        let same = again.pop().unwrap().unwrap();
        assert_eq!(
            (same.command(), same.get("value"), same.is_success()),
            (line.command(), line.get("value"), line.is_success())
        );
    }
    let size = bytes.len() as u32 % 50 + 1;
    if let Some(hosts) = parse_mapping(&String::from_utf8_lossy(bytes), size) {
        assert_eq!(hosts.len(), size as usize);
        assert_eq!(parse_mapping(&format_mapping(&hosts), size), Some(hosts));
    }
    frames.push(bytes);
    while let Ok(Some(word)) = frames.pop::<Word>() {
        let mut again = Frames::default();
        again.push(&encode(&word));
        assert_eq!(again.pop(), Ok(Some(word)));
    }
});
