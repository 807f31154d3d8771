//! The `rc` channel on a host whose device is iWARP.

use ironrail_bootstrap::{Settings, in_process};
use ironrail_transport::Endpoint;

#[test]
fn an_iwarp_device_is_passed_over_with_the_reason() {
    let device = std::env::var("TEST_DEVICE").expect("TEST_DEVICE names the iWARP device; `make test` sets it");
    for named in [vec![], vec![device.clone()]] {
        let mut settings = Settings::default();
        settings.devices = named;
        let error = Endpoint::open(in_process(&[0, 1]).remove(0), &settings).err().unwrap().to_string();
        assert!(error.contains(&format!("{device} is iWARP, which needs rdma_cm")), "{error}");
    }
}
