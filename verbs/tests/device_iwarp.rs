//! What an iWARP device offers without a connection manager.

mod process;
mod rig;

use ironrail_verbs::*;
use process::{Pages, alone, page};
use rig::Rig;

#[test]
fn the_device_is_recognised() {
    let Rig { context, port, .. } = Rig::new();
    assert_eq!(context.device().transport(), Transport::Iwarp);
    assert_eq!(port.port().link_layer, LinkLayer::Ethernet);
    let limits = context.limits();
    assert!(limits.is_software(), "{limits:?}");
    assert!(limits.max_queue_depth > 0 && (1..=limits.max_sges).contains(&limits.max_read_sges), "{limits:?}");
}

#[test]
fn queues_can_be_created_armed_and_polled() {
    let rig = Rig::new();
    assert!(rig.receives.capacity() >= 256);
    rig.receives.arm().unwrap();
    assert!(rig.receives.poll(&mut [Completion::default(); 4]).unwrap().is_empty());
    assert_eq!(rig.channel.next_event().unwrap(), None);
    assert_eq!(rig.context.next_event().unwrap(), None);
}

#[test]
fn datagrams_and_connections_by_address_are_refused_clearly() {
    let rig = Rig::new();
    let (near, far) = (rig.prepare(&rig.options()), rig.prepare(&rig.options()));
    for (error, word) in [
        (rig.domain.ud_queue_pair(&rig.port, QueueKey(1), &rig.options()).unwrap_err(), "UD"),
        (rig.domain.address_handle(&rig.port, &rig.port.address()).unwrap_err(), "UD"),
        (near.connect(&far.address(), &RetryOptions::default()).unwrap_err(), "rdma_cm"),
    ] {
        assert!(matches!(error, Error::Unsupported { .. }), "{error}");
        let text = error.to_string();
        assert!([word, "iWARP", rig.context.device().name()].iter().all(|part| text.contains(part)), "{text}");
    }
}

#[test]
fn registrations_are_cached_and_invalidated() {
    alone(|| {
        let (cache, memory) = (RegistrationCache::new(Rig::new().domain, CacheLimits::default()), Pages::new(4));
        // SAFETY: the pages are mapped, and no peer is connected.
        let get = || unsafe { cache.get(memory.at(0), 4 * page(), Access::REMOTE_WRITE) }.unwrap();
        let first = get();
        assert_eq!((first.as_ptr(), first.len()), (memory.at(0), 4 * page()));
        assert_eq!(get().remote_key(), first.remote_key());
        memory.unmap_and_map(3..4);
        assert_ne!(get().remote_key(), first.remote_key());
    });
}
