//! libibverbs is loaded on demand, and a machine without devices is not an error.

use ironrail_verbs::Error;

#[test]
fn the_library_is_loaded_only_when_devices_are_listed() {
    let is_loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains("libibverbs");
    assert!(!is_loaded(), "libibverbs is a link-time need");
    match ironrail_verbs::devices() {
        Ok(devices) => {
            assert!(is_loaded());
            for device in devices {
                assert!(std::path::Path::new("/sys/class/infiniband").join(device.name()).exists());
            }
        }
        Err(error) => assert!(matches!(error, Error::LibraryMissing { .. }) && !is_loaded(), "{error}"),
    }
}
