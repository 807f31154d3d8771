//! No host file gives a name that a shell or its options would misread, or a host without slots.
#![no_main]
#![allow(dead_code, reason = "the launcher is no library, so its files are included whole")]

#[path = "../../cli/src/mpiexec/host_file.rs"]
mod host_file;
#[path = "../../cli/src/mpiexec/hosts.rs"]
mod hosts;
#[path = "../../cli/src/mpiexec/options.rs"]
mod options;
#[path = "../../cli/src/link"]
mod link {
    pub mod protocol;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = host_file::decode(bytes);
    // That key asks the resolver for a name.
    if text.to_ascii_lowercase().contains("ifhn") {
        return;
    }
    for slots in host_file::parse(&text).unwrap_or_default() {
        assert!(
            !slots.host.starts_with('-')
                && slots.host.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-@:%".contains(&it))
        );
        assert!((1..=slots.most.unwrap_or(hosts::MAX_RANKS)).contains(&slots.count));
    }
});
