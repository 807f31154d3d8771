//! The frames of `tcp`, the datagrams of `ud`, and the headers of the protocols in them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ironrail_transport::fuzzing::read_wire(bytes));
