//! What no public call can bring about: a range that stays locked, and malformed packets.

use ironrail_bootstrap::Settings;
use ironrail_datatype::{Buffer, Operator, Primitive};
use ironrail_transport::Rank;
use ironrail_transport::remote::Delivery;

use super::packet::{Flags, Head};
use super::ranges::Guard;
use super::{Operation, Update, ranges_of};
use crate::agent::Part;
use crate::testing::{cell, error_after_packet, with_window};
use crate::{Result, Window};

const TARGET: Rank = Rank(0);
const SUM: Operation = Operation::Reduce(Operator::Sum);

fn apply(window: &Window, index: isize, operation: Operation, operand: &'static u64) -> Result<()> {
    let origin = Buffer::bytes(std::ptr::from_ref(operand).cast_mut().cast(), 8);
    // SAFETY: the operand is static, and is only read.
    unsafe { window.update(&Update::accumulate(origin, Primitive::U64, operation).unwrap(), cell(TARGET, index)) }
}

fn lock_first_cell(window: &Window) -> Guard<'_> {
    let first = window.site.seat(TARGET).memory.base() as usize;
    ranges_of(&window.site, TARGET).unwrap().try_lock(first..first + 8).unwrap()
}

/// Rank 1 holds the target's first cell. Rank 2, which is remote, wants it; the target and rank 3 want the next.
#[test]
fn a_locked_range_holds_up_only_those_who_want_it() {
    let seen = with_window(&[0, 0, 1, 2], &Settings::default(), |window, me, step| {
        let (endpoint, guard) = (&window.endpoint, (me == 1).then(|| lock_first_cell(window)));
        step.wait();
        match me {
            0 => endpoint.wait_until(|| endpoint.counters().get("accumulate.held_back") == Some(&2)),
            2 => {
                apply(window, 0, Operation::Replace, &5).unwrap();
                apply(window, 0, SUM, &2).unwrap();
            }
            _ => {}
        }
        step.wait();
        if me == 0 || me == 3 {
            apply(window, 1, SUM, &10).unwrap();
            window.flush(TARGET).unwrap();
        }
        step.wait();
        // SAFETY: the target's window is two aligned words, and no update can be under way when this is called.
        let cells = || (me == 0).then(|| unsafe { window.base().cast::<[u64; 2]>().read() });
        let meanwhile = cells();
        step.wait();
        drop(guard);
        window.unlock_all().unwrap();
        step.wait();
        let seen = meanwhile.zip(cells());
        window.barrier().unwrap();
        seen
    });
    assert_eq!(seen[0], Some(([0, 20], [7, 20])));
}

/// Rank 1 fails, in the target's eyes, with the first cell locked. The target and rank 2, which is remote, want that.
#[test]
fn nobody_waits_for_a_range_that_a_failed_rank_may_hold() {
    let errors = with_window(&[0, 0, 1], &Settings::default(), |window, me, step| {
        let _guard = (me == 1).then(|| lock_first_cell(window));
        step.wait();
        let error = if me == 1 {
            let target = window.site.seat(TARGET).peer;
            window.agent.with(|_, port| port.send(target, Part::Lock.word(0), &[], Delivery::default()));
            None
        } else {
            apply(window, 0, SUM, &1).and_then(|()| window.flush(TARGET)).err()
        };
        step.wait();
        error.map(|error| error.to_string()).unwrap_or_default()
    });
    assert!(errors[0].contains("rank 1 of the job cannot be reached"), "{errors:?}");
    assert!(errors[2].contains("locked since a rank on its host failed"), "{errors:?}");
}

#[test]
fn a_malformed_request_or_answer_fails_its_sender() {
    let request = |effect, stretches| Head { action: [effect, Primitive::U64 as u8], stretches, flags: Flags::ASKS };
    let answer = Head { flags: Flags::ANSWER, ..Head::default() };
    let payload = |len: u16, count: u16, values| {
        [&[0; 12][..], &len.to_ne_bytes(), &count.to_ne_bytes(), &vec![0; values]].concat()
    };
    let (replace, read, swap) = (0, 1, 2);
    let packets = [
        (request(replace, 2), payload(8, 1, 8)),
        (request(200, 1), payload(8, 1, 8)),
        (request(replace, 1), payload(8, 1, 7)),
        (request(replace, 1), payload(4, 1, 4)),
        (request(read, 1), payload(8, u16::MAX, 0)),
        (request(swap, 1), payload(8, 1, 8)),
        (request(swap, 1), payload(16, 1, 32)),
        (answer, vec![0; 9]),
        (answer, Vec::new()),
    ];
    for (head, payload) in packets {
        let error = error_after_packet(Part::Accumulate.word(head.to_word()), &payload);
        assert!(error.contains("it sent a malformed accumulate packet"), "{head:?}: {error}");
    }
}
