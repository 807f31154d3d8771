//! A table that is accepted reads back from how it is written.
#![no_main]

use ironrail_collectives::Table;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(table) = String::from_utf8_lossy(bytes).parse::<Table>() {
        assert_eq!(table.to_string().parse(), Ok(table));
    }
});
