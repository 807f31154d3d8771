//! The strict fabric catches each broken rule, and really is as hostile as it claims.

use std::collections::HashSet;

use super::adapter::Queue;
use super::{Adapter, Network, Region};
use crate::fabric::{
    Atomic, Completion, DATAGRAM_PREFIX, Datagram, Depths, Fabric, Failure, Operation, Receive, Remote, Rights, Span,
    Work,
};

const LEN: usize = 1024;
const DEPTHS: Depths =
    Depths { completions: 6, receives: 2, connections: 1, work: 8, lists: 2, datagram_receives: 4, datagram_sends: 2 };

/// Registered bytes.
struct Block {
    region: Option<Region>,
    bytes: Vec<u8>,
    span: Span,
    remote: Remote,
}

impl Block {
    fn new(adapter: &Adapter, fill: u8, rights: Rights) -> Block {
        let mut bytes = vec![fill; LEN];
        // SAFETY: the region is dropped before the bytes.
        let (region, keys) = unsafe { adapter.register(bytes.as_mut_ptr(), LEN, rights) }.unwrap();
        let address = bytes.as_ptr() as u64;
        let (span, remote) = (Span { address, len: LEN as u32, key: keys.local }, Remote { address, key: keys.remote });
        Block { region: Some(region), bytes, span, remote }
    }

    fn first(&self, len: u32) -> Span {
        Span { len, ..self.span }
    }
}

/// A connection from `near` to `far`, with ones in `source` and zeros in `target`.
struct Link {
    network: Network,
    near: Adapter,
    far: Adapter,
    queue: Queue,
    _far_queue: Queue,
    source: Block,
    target: Block,
}

impl Link {
    fn new(seed: u64) -> Link {
        let network = Network::new(seed);
        {
            let mut state = network.lock();
            (state.max_inline, state.max_message, state.weather.loss) = (64, LEN, 0.2);
        }
        let [mut near, mut far] = [0, 1].map(|rank| Adapter::attach(&network, rank, DEPTHS));
        let ((mut queue, id), (mut far_queue, far_id)) = (near.create_queue().unwrap(), far.create_queue().unwrap());
        near.connect(&mut queue, far_id).unwrap();
        far.connect(&mut far_queue, id).unwrap();
        let (source, target) = (Block::new(&near, 1, Rights::LocalWrite), Block::new(&far, 0, Rights::RemoteWrite));
        Link { network, near, far, queue, _far_queue: far_queue, source, target }
    }

    /// A signalled write of all of `source` to `target`.
    fn write(&self) -> Work {
        let operation = Operation::Write(self.target.remote);
        Work { id: 0, operation, local: self.source.span, signalled: true, inline: false }
    }

    fn post(&mut self, work: Work) {
        // SAFETY: the fabric checks each access against the blocks' registrations.
        unsafe { self.near.post(&mut self.queue, work) }.unwrap();
    }

    /// Adds 1 to the first word of `target`.
    fn add(&mut self) {
        let (word, old) = (self.target.remote, self.source.first(8));
        // SAFETY: as in `post`.
        unsafe { self.near.post_atomic(&mut self.queue, 0, word, Atomic::FetchAdd(1), old) }.unwrap();
    }

    fn post_receives(&mut self, buffers: &[Span]) {
        let receives: Vec<_> = buffers.iter().map(|&buffer| Receive { id: 0, buffer }).collect();
        // SAFETY: as in `post`.
        unsafe { self.far.post_receives(&receives) }.unwrap();
    }

    fn post_datagram(&mut self, bytes: Span) {
        let route = self.near.route(&self.far.port().address).unwrap();
        // SAFETY: as in `post`.
        unsafe {
            self.near.post_datagrams(
                &[Datagram {
                    id: 0,
                    bytes,
                    queue: self.far.port().datagram_queue,
                    solicited: false,
                    signalled: true,
                    inline: false,
                }],
                &route,
            )
        }
        .unwrap();
    }

    /// Lets all the work move, without polling `near`.
    fn settle(&mut self) {
        (0..100).for_each(|_| _ = poll(&mut self.far));
    }
}

fn poll(adapter: &mut Adapter) -> Vec<Completion> {
    let mut completions = Vec::new();
    adapter.poll(|completion| completions.push(completion)).unwrap();
    completions
}

fn drain(adapter: &mut Adapter) -> Vec<Completion> {
    (0..100).flat_map(|_| poll(adapter)).collect()
}

#[track_caller]
fn assert_caught(rule: &str, misuse: impl FnOnce(&mut Link)) {
    let mut link = Link::new(0);
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        misuse(&mut link);
        link.settle();
    }));
    let message = *panic.expect_err(rule).downcast::<String>().unwrap();
    assert!(message.starts_with("strict fabric, seed 0: ") && message.contains(rule), "{message}");
    let again = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| poll(&mut link.near)));
    assert_eq!(*again.unwrap_err().downcast::<String>().unwrap(), message, "every rank hears of it");
}

#[test]
fn keys_bounds_and_rights_are_checked() {
    let write_to = |link: &mut Link, at| link.post(Work { operation: Operation::Write(at), ..link.write() });
    assert_caught("the local key", |link| link.post(Work { local: link.target.span, ..link.write() }));
    assert_caught("the remote key", |link| write_to(link, Remote { key: link.target.span.key, ..link.target.remote }));
    assert_caught("out of the bounds", |link| write_to(link, link.target.remote.offset(1)));
    assert_caught("only the right RemoteRead", |link| {
        link.target = Block::new(&link.far, 0, Rights::RemoteRead);
        link.post(link.write());
    });
    assert_caught("only the right RemoteWrite", |link| {
        link.post(Work { operation: Operation::Read(link.target.remote), ..link.write() });
    });
    assert_caught("only the right RemoteRead", |link| {
        (link.source, link.target) = [&link.near, &link.far].map(|end| Block::new(end, 0, Rights::RemoteRead)).into();
        link.post(Work { operation: Operation::Read(link.target.remote), ..link.write() });
    });
}

#[test]
fn memory_belongs_to_the_adapter_until_its_work_completes() {
    assert_caught("is not registered", |link| {
        link.post(link.write());
        link.source.region = None;
    });
    assert_caught("a source changed", |link| {
        link.post(link.write());
        link.source.bytes[9] = 2;
    });
    assert_caught("a datagram's source changed", |link| {
        link.post_datagram(link.source.first(16));
        link.source.bytes[9] = 2;
        drain(&mut link.near);
    });
}

#[test]
fn sizes_are_checked() {
    assert_caught("inline limit", |link| {
        link.post(Work { inline: true, local: link.source.first(65), ..link.write() })
    });
    assert_caught("largest message", |link| link.post(Work { local: link.source.first(1025), ..link.write() }));
    assert_caught("above the MTU", |link| link.post_datagram(link.source.first(257)));
    assert_caught("too short", |link| {
        link.post_receives(&[link.target.first(1023)]);
        link.post(Work { operation: Operation::Send { solicited: false }, ..link.write() });
    });
}

#[test]
fn queues_do_not_stretch() {
    assert_caught("no receive posted", |link| {
        link.post(Work { operation: Operation::Send { solicited: false }, ..link.write() })
    });
    assert_caught("shared receive queue of 2", |link| link.post_receives(&[link.target.span; 3]));
    assert_caught("completion queue of 6", |link| (0..7).for_each(|_| link.post(link.write())));
    assert_caught("datagram send queue of 2", |link| (0..3).for_each(|_| link.post_datagram(link.source.first(1))));
}

#[test]
fn lists_are_gathered_and_scattered_within_their_own_limits() {
    let connect = |link: &mut Link| {
        let (id, far_id);
        ((link.queue, id), (link._far_queue, far_id)) =
            (link.near.create_list_queue().unwrap(), link.far.create_list_queue().unwrap());
        link.near.connect(&mut link.queue, far_id).unwrap();
        link.far.connect(&mut link._far_queue, id).unwrap();
    };
    let gather = |link: &mut Link, list: &[Span]| {
        // SAFETY: as in `post`.
        unsafe { link.near.post_list(&mut link.queue, 0, Operation::Send { solicited: false }, list) }.unwrap();
    };
    let scatter = |link: &mut Link, list: &[Span]| {
        // SAFETY: as in `post`.
        unsafe { link.far.post_scatter(&mut link._far_queue, 0, list) }.unwrap();
    };
    assert_caught("above the limit of 1", |link| gather(link, &[link.source.first(1); 2]));
    assert_caught("above the limit", |link| {
        connect(link);
        scatter(link, &vec![link.target.first(1); link.far.port().max_list + 1]);
    });
    assert_caught("a receive queue of 2", |link| {
        connect(link);
        (0..3).for_each(|_| scatter(link, &[link.target.span]));
    });
    assert_caught("no receive posted", |link| {
        connect(link);
        link.post_receives(&[link.target.span]);
        gather(link, &[link.source.span]);
    });

    let link = &mut Link::new(0);
    connect(link);
    link.source.bytes[..6].copy_from_slice(b"abcdef");
    let at = |span: Span, offset, len| Span { address: span.address + offset, len, ..span };
    scatter(link, &[at(link.target.span, 5, 1), at(link.target.span, 0, 4)]);
    gather(link, &[at(link.source.span, 3, 3), at(link.source.span, 0, 2)]);
    assert_eq!((drain(&mut link.far)[0].outcome, &link.target.bytes[..7]), (Ok(5), &b"efab\0d\0"[..]));
}

#[test]
fn slots_are_freed_only_by_polling_a_later_completion() {
    let fill = |link: &mut Link, last_signalled| {
        (1..=8).for_each(|count| link.post(Work { signalled: last_signalled && count == 8, ..link.write() }));
        link.settle();
    };
    assert_caught("send queue of 8", |link| {
        fill(link, false);
        drain(&mut link.near);
        link.post(link.write());
    });
    assert_caught("send queue of 8", |link| {
        fill(link, true);
        link.post(link.write());
    });
    let mut link = Link::new(0);
    fill(&mut link, true);
    assert_eq!(drain(&mut link.near).len(), 1);
    fill(&mut link, true);
}

#[test]
fn both_ends_must_be_connected() {
    assert_caught("before connecting", |link| {
        link.queue = link.near.create_queue().unwrap().0;
        link.post(link.write());
    });
    assert_caught("not connected to its sender", |link| {
        let id;
        ((link.queue, _), (link._far_queue, id)) =
            (link.near.create_queue().unwrap(), link.far.create_queue().unwrap());
        link.near.connect(&mut link.queue, id).unwrap();
        link.post(link.write());
    });
}

#[test]
fn the_end_of_a_write_can_land_before_its_start() {
    assert!((0..100).any(|seed| {
        let mut link = Link::new(seed);
        link.post(link.write());
        assert_eq!(link.target.bytes, [0; LEN], "nothing moves during the post");
        poll(&mut link.far);
        link.target.bytes[LEN - 1] == 1 && link.target.bytes[0] == 0
    }));
}

#[test]
fn a_write_can_pass_a_read_but_never_a_write() {
    let mut passed = false;
    for seed in 0..100 {
        let mut link = Link::new(seed);
        let (copy, twos) =
            (Block::new(&link.near, 9, Rights::LocalWrite), Block::new(&link.near, 2, Rights::LocalWrite));
        // SAFETY: the region is dropped before the link.
        let (_region, keys) =
            unsafe { link.far.register(link.target.bytes.as_mut_ptr(), LEN, Rights::RemoteRead) }.unwrap();
        let read = Operation::Read(Remote { key: keys.remote, ..link.target.remote });
        link.post(Work { id: 1, operation: read, local: copy.span, ..link.write() });
        link.post(Work { id: 2, ..link.write() });
        link.post(Work { id: 3, local: twos.span, ..link.write() });
        assert_eq!(drain(&mut link.near).iter().map(|completion| completion.id).collect::<Vec<_>>(), [1, 2, 3]);
        assert_eq!(link.target.bytes, [2; LEN]);
        passed |= copy.bytes != [0; LEN];
    }
    assert!(passed);
}

#[test]
fn a_completed_write_to_exposed_memory_is_visible_only_behind_later_work() {
    for seed in 0..30 {
        let mut link = Link::new(seed);
        link.target = Block::new(&link.far, 0, Rights::RemoteAtomic);
        link.post(link.write());
        assert_eq!((drain(&mut link.near).len(), &link.target.bytes[..]), (1, &[0; LEN][..]));
        link.post(Work { operation: Operation::Read(link.target.remote), local: link.source.first(1), ..link.write() });
        assert_eq!((drain(&mut link.near).len(), &link.target.bytes[..]), (1, &[1; LEN][..]));
    }
}

#[test]
fn an_atomic_needs_its_right_and_can_undo_what_the_cpu_does() {
    assert_caught("only the right RemoteWrite", Link::add);
    let totals = (0..30).map(|seed| {
        let mut link = Link::new(seed);
        link.target = Block::new(&link.far, 0, Rights::RemoteAtomic);
        link.add();
        poll(&mut link.near);
        link.target.bytes[..8].iter_mut().for_each(|byte| *byte += 1);
        drain(&mut link.near);
        link.target.bytes.iter().sum::<u8>()
    });
    assert_eq!(totals.collect::<HashSet<_>>(), [1, 9].into());
}

#[test]
fn datagrams_are_lost_doubled_and_reordered() {
    let arrivals = |seed| {
        let mut link = Link::new(seed);
        let slot = |index: u64| Span { address: link.target.span.address + index * 64, ..link.target.first(64) };
        let receives = [0, 1, 2, 3].map(|id| Receive { id, buffer: slot(id) });
        // SAFETY: the fabric checks each access against the block's registration.
        unsafe { link.far.post_datagram_receives(&receives) }.unwrap();
        link.post_datagram(link.source.first(1));
        link.post_datagram(link.source.first(2));
        drain(&mut link.far).iter().map(|arrival| arrival.outcome.unwrap() as usize - DATAGRAM_PREFIX).collect()
    };
    let seen: HashSet<Vec<usize>> = (0..300).map(arrivals).collect();
    for expected in [&[1, 2][..], &[2, 1], &[2], &[1, 1, 2]] {
        assert!(seen.contains(expected), "{expected:?}");
    }
}

#[test]
fn notification_is_for_one_later_completion_and_writes_give_none() {
    let mut link = Link::new(0);
    let rung = |link: &Link| link.network.lock().nodes[1].rung;
    let send = |link: &mut Link| {
        link.post_receives(&[link.target.span]);
        link.post(Work { operation: Operation::Send { solicited: false }, signalled: false, ..link.write() });
    };
    send(&mut link);
    link.far.arm().unwrap();
    link.post(link.write());
    assert!(!rung(&link));
    send(&mut link);
    assert!(rung(&link));
    link.far.acknowledge();
    send(&mut link);
    assert_eq!((drain(&mut link.far).len(), rung(&link)), (3, false));
}

#[test]
fn only_a_solicited_send_wakes_a_listener() {
    let mut link = Link::new(0);
    link.far.listen().unwrap();
    for solicited in [false, true] {
        link.post_receives(&[link.target.span]);
        link.post(Work { operation: Operation::Send { solicited }, signalled: false, ..link.write() });
        assert_eq!((drain(&mut link.far).len(), link.network.lock().nodes[1].rung), (1, solicited));
    }
}

#[test]
fn a_failed_link_completes_even_unsignalled_work() {
    let mut link = Link::new(0);
    link.network.fail_link(1, 0);
    (0..2).for_each(|_| link.post(Work { signalled: false, ..link.write() }));
    let outcomes: Vec<_> = drain(&mut link.near).iter().map(|completion| completion.outcome).collect();
    assert_eq!(outcomes, [Err(Failure::Unanswered), Err(Failure::Flushed)]);
    assert!(drain(&mut link.far).is_empty(), "an idle peer learns nothing");
}
