//! The atomic calls, by every path. With mixed wiring, ranks 0 and 1 share a host, and so do 2 and 3.

use std::sync::Mutex;

use ironrail_bootstrap::Settings;
use ironrail_datatype::testing::Sample;
use ironrail_datatype::{Buffer, Operator, Primitive, kernel};
use ironrail_onesided::LockKind::{Exclusive, Shared};
use ironrail_onesided::{Class, Flavour, Hints, Operation, Update};

use crate::cells::{SUM, lend, total};
use crate::harness::{Fixture, Member, Wiring, noise, run};

const FLAVOURS: [Flavour; 3] = [Flavour::Allocated, Flavour::Created, Flavour::Dynamic];

/// Runs four ranks on each wiring and flavour, and with more seeds where local and remote origins mix.
fn each_way(mut test: impl FnMut(Wiring, Flavour, u64)) {
    for wiring in Wiring::ALL {
        for seed in 0..if wiring == Wiring::Mixed { 12 } else { 3 } {
            test(wiring, FLAVOURS[seed as usize % 3], seed);
        }
    }
}

fn adapter_hint() -> Hints {
    Hints { adapter_atomics: true, ..Hints::default() }
}

#[test]
fn fetch_and_op_and_long_accumulates_lose_nothing() {
    // Several packets, pieces and zones.
    const CELLS: usize = 20_000;
    const ROUNDS: u64 = 6;
    const HOT: [usize; 3] = [0, 8192, CELLS - 1];
    each_way(|wiring, flavour, seed| {
        let tickets = Mutex::new(Vec::new());
        let counters = run(wiring, 4, &Settings::default(), seed, &|member| {
            let window = &member.window(flavour, 8 * CELLS);
            window.all_locked(|| {
                std::thread::scope(|scope| {
                    scope.spawn(|| (0..ROUNDS).for_each(|_| window.accumulate(0, 0, SUM, &mut vec![1 << 32; CELLS])));
                    for cell in HOT.into_iter().cycle().take(3 * 10) {
                        let ticket = window.fetch_and_op(0, cell, SUM, 1) as u32;
                        tickets.lock().unwrap().push((cell, ticket));
                    }
                })
            });
            window.barrier().unwrap();
            let expected = (0..CELLS).map(|cell| (4 * ROUNDS) << 32 | if HOT.contains(&cell) { 40 } else { 0 });
            assert!(member.rank() != 0 || window.own_cells().into_iter().eq(expected), "{wiring:?}, seed {seed}");
        });
        let mut tickets = tickets.into_inner().unwrap();
        tickets.sort();
        assert!(tickets.into_iter().eq(HOT.into_iter().flat_map(|cell| (0..40).map(move |ticket| (cell, ticket)))));
        let by_packets = |rank: usize| total(&counters[rank..=rank], "accumulate.packets") > 0;
        let neighbour_is_out_of_reach = wiring == Wiring::ShmIndirect && flavour != Flavour::Allocated;
        let expected = [false, wiring.is_all_remote() || neighbour_is_out_of_reach];
        assert_eq!([0, 1].map(by_packets), expected, "{wiring:?}, {flavour:?}");
    });
}

/// Guards a counter with the queue lock of Mellor-Crummey and Scott, made of atomic calls.
fn count_under_mcs_lock(member: &Member, window: &Fixture) {
    const TAIL: usize = 0;
    const NEXT: usize = 1;
    const WAITS: usize = 2;
    const COUNTER: usize = 3;
    const ROUNDS: u64 = 10;
    // Ranks are named from 1, so that 0 is nobody.
    let (me, name) = (member.rank(), u64::from(member.rank()) + 1);
    let set = |rank: u64, cell, value| window.accumulate(rank as u32 - 1, cell, Operation::Replace, &mut [value]);
    let await_own = |cell, is_ready: fn(u64) -> bool| loop {
        match window.fetch_and_op(me, cell, Operation::NoOp, 0) {
            value if is_ready(value) => break value,
            _ => std::thread::yield_now(),
        }
    };
    window.all_locked(|| {
        for _ in 0..ROUNDS {
            set(name, NEXT, 0);
            set(name, WAITS, 1);
            let previous = window.fetch_and_op(0, TAIL, Operation::Replace, name);
            if previous != 0 {
                set(previous, NEXT, name);
                await_own(WAITS, |waits| waits == 0);
            }
            window.set_cell(0, COUNTER, window.cell(0, COUNTER) + 1);
            if window.compare_and_swap(0, TAIL, name, 0) != name {
                set(await_own(NEXT, |next| next != 0), WAITS, 0);
            }
        }
    });
    window.barrier().unwrap();
    assert!(me != 0 || window.own_cells()[COUNTER] == 4 * ROUNDS);
}

#[test]
fn an_mcs_lock_made_of_atomic_calls_excludes() {
    each_way(|wiring, flavour, seed| {
        run(wiring, 4, &Settings::default(), seed, &|m| count_under_mcs_lock(m, &m.window(flavour, 32)));
    });
}

/// With no flush between them, and more of them than may be unanswered.
fn assert_ordered(window: &Fixture, cells: usize, steps: u64) {
    let mut operands: Vec<_> = (1..=steps).map(|step| vec![step; cells]).collect();
    let mut results = vec![vec![0; cells]; steps as usize];
    window.locked(Exclusive, 0, || {
        for (step, (operand, result)) in operands.iter_mut().zip(&mut results).enumerate() {
            let operation = if step % 2 == 0 { Operation::Replace } else { SUM };
            let write = Update::accumulate(lend(operand), Primitive::U64, operation).unwrap();
            let read = Update::fetching(Buffer::EMPTY, lend(result), Primitive::U64, Operation::NoOp).unwrap();
            for update in [write, read] {
                // SAFETY: the vectors outlive the epoch.
                unsafe { window.update(&update, window.at(0, 0, 8 * cells)) }.unwrap();
            }
        }
    });
    for (step, result) in (1..).zip(results) {
        assert_eq!(result, vec![if step % 2 == 1 { step } else { 2 * step - 1 }; cells]);
    }
}

#[test]
fn one_origins_calls_keep_their_order_even_behind_a_lock() {
    each_way(|wiring, flavour, seed| {
        run(wiring, 4, &Settings::default(), seed, &|m| assert_ordered(&m.window(flavour, 8 * 3000), 3000, 12));
    });
}

#[test]
fn a_neighbours_calls_keep_their_order_when_their_paths_differ() {
    let counters = run(Wiring::Shm, 2, &Settings::default(), 0, &|member| {
        let window = member.window(Flavour::Created, 16 * 100);
        let scattered = Primitive::U64.datatype().vector(100, 1, 2).unwrap();
        let layout = Buffer::new(std::ptr::null_mut(), 1, &scattered).unwrap();
        for round in 1..if member.rank() == 1 { 50 } else { 0 } {
            let mut values = [round; 100];
            let update = Update::accumulate(lend(&mut values), Primitive::U64, Operation::Replace).unwrap();
            window.locked(Shared, 0, || {
                // SAFETY: the values outlive the epoch.
                unsafe { window.update(&update, window.laid_out(0, 0, layout)) }.unwrap();
                assert_eq!(window.fetch_and_op(0, 198, SUM, 1000), round);
                assert_eq!(window.fetch_and_op(0, 198, SUM, 0), round + 1000);
            });
        }
    });
    assert!((49..=3 * 49).contains(&total(&counters, "accumulate.packets")));
}

/// What `operation` makes of packed `values`, one element at a time.
fn combined(operation: Operation, primitive: Primitive, operands: &[u8], values: &[u8]) -> Vec<u8> {
    let operator = match operation {
        Operation::Reduce(operator) => operator,
        Operation::Replace => return operands.to_vec(),
        Operation::NoOp => return values.to_vec(),
    };
    let (size, mut outcome) = (primitive.size(), values.to_vec());
    let mut stages = [[0u8; 32]; 2];
    let [input, inout] =
        stages.each_mut().map(|stage| Buffer::new(stage.as_mut_ptr(), 1, primitive.datatype()).unwrap());
    for (operand, value) in operands.chunks(size).zip(outcome.chunks_mut(size)) {
        // SAFETY: each stage has room for one element, and each chunk holds one.
        unsafe {
            input.unpack(0, operand.as_ptr(), size);
            inout.unpack(0, value.as_ptr(), size);
            kernel(operator, primitive).unwrap().apply(input.base(), inout.base(), 1);
            inout.pack(0, value.as_mut_ptr(), size);
        }
    }
    outcome
}

#[test]
fn derived_types_on_every_side_follow_the_type_map() {
    use {Operator as O, Primitive as P};
    const LEN: usize = 1 << 20;
    let cases = [
        (P::I32, SUM),
        (P::U8, Operation::Reduce(O::BitXor)),
        (P::I64, Operation::Reduce(O::Min)),
        (P::ShortInt, Operation::Reduce(O::MaxLoc)),
        (P::LongInt, Operation::Reduce(O::MinLoc)),
        (P::ShortInt, Operation::Replace),
        (P::ComplexF64, Operation::Replace),
        (P::DoubleInt, Operation::NoOp),
    ];
    let ways = [(Wiring::Shm, Flavour::Allocated), (Wiring::Shm, Flavour::Created), (Wiring::Rc, Flavour::Dynamic)];
    for (wiring, flavour) in ways {
        run(wiring, 2, &Settings::default(), 0, &|member| {
            let window = member.window(flavour, LEN);
            let (mut model, mut tried) = (vec![0; LEN], 0);
            for (seed, (primitive, operation)) in (0..48).zip(cases.into_iter().cycle()) {
                let target = Sample::of(seed, primitive, [3, 200, 9000][seed as usize % 3]);
                let offsets = target.offsets();
                let (low, high) = (*offsets.iter().min().unwrap(), *offsets.iter().max().unwrap());
                let Some(slack) = LEN.checked_sub(high.abs_diff(low) + 1) else { continue };
                let shift = (seed as usize * 40_503 % (slack + 1)) as isize - low;
                let count = target.len() / primitive.size();
                let strided = primitive.datatype().vector(count, 1, 1 + seed as isize % 2).unwrap();

                let operands = noise(seed, target.len());
                let before: Vec<_> = offsets.iter().map(|offset| model[(shift + offset) as usize]).collect();
                for (offset, byte) in offsets.iter().zip(combined(operation, primitive, &operands, &before)) {
                    model[(shift + offset) as usize] = byte;
                }
                tried += 1;
                if member.rank() == 0 {
                    continue;
                }

                let mut memories = [(); 2].map(|()| vec![0; 2 * count * primitive.extent()]);
                let [origin, result] = memories.each_mut().map(|at| Buffer::new(at.as_mut_ptr(), 1, &strided).unwrap());
                let fetches = operation == Operation::NoOp || seed % 5 != 0;
                let update = match fetches {
                    true => Update::fetching(origin, result, primitive, operation),
                    false => Update::accumulate(origin, primitive, operation),
                };
                let layout = Buffer::new(std::ptr::null_mut(), 1, &target.datatype).unwrap();
                let place = window.laid_out(0, shift, layout);
                let mut old = vec![0; target.len()];
                // SAFETY: all the vectors and types outlive the epoch, and hold as many bytes as the target.
                unsafe {
                    origin.unpack(0, operands.as_ptr(), operands.len());
                    window.locked(Shared, 0, || window.update(&update.unwrap(), place).unwrap());
                    result.pack(0, old.as_mut_ptr(), old.len());
                }
                assert!(!fetches || old == before, "{operation:?} on {target:?}");
            }
            window.barrier().unwrap();
            assert!(tried >= 32, "only {tried} types fit the window");
            assert!(member.rank() != 0 || window.bytes() == model, "{wiring:?}, {flavour:?}");
        });
    }
}

#[test]
fn with_the_hint_every_origin_uses_the_adapter() {
    for (seed, wiring) in (0..8).zip([Wiring::Rc, Wiring::Mixed].into_iter().cycle()) {
        let counters = run(wiring, 4, &Settings::default(), seed, &|member| {
            let window = |len| member.window_with(FLAVOURS[seed as usize / 4], len, adapter_hint());
            count_under_mcs_lock(member, &window(32));
            assert_ordered(&window(24), 3, 6);
            let window = window(16);
            window.all_locked(|| {
                (0..5).for_each(|_| {
                    window.accumulate(0, 0, Operation::Reduce(Operator::BitXor), &mut [1 << member.rank(); 2])
                })
            });
            window.barrier().unwrap();
            assert!(member.rank() != 0 || window.own_cells() == [0b1111; 2]);
        });
        assert!(counters.chunks(1).all(|rank| total(rank, "accumulate.adapter_atomics") > 0));
        assert_eq!(total(&counters, "accumulate.packets"), 0);
    }
}

#[test]
fn calls_that_cannot_be_atomic_are_refused() {
    let class = |update: ironrail_onesided::Result<Update>| update.unwrap_err().class();
    let mut values = [1u64; 2];
    let (both, first) = (lend(&mut values), values.as_mut_ptr().cast());
    assert_eq!(class(Update::accumulate(both, Primitive::F64, Operation::Reduce(Operator::BitOr))), Class::Op);
    assert_eq!(class(Update::accumulate(both, Primitive::U64, Operation::NoOp)), Class::Op);
    assert_eq!(class(Update::fetching(both, both.prefix(8), Primitive::U64, SUM)), Class::Truncated);
    assert_eq!(class(Update::compare_and_swap(first, first, first, Primitive::F64)), Class::Type);
    run(Wiring::Shm, 1, &Settings::default(), 0, &|member| {
        let window = member.window_with(Flavour::Allocated, 16, adapter_hint());
        for (primitive, offset) in [(Primitive::I32, 0), (Primitive::I64, 4)] {
            let update = Update::accumulate(both.prefix(8), primitive, SUM).unwrap();
            // SAFETY: the values outlive the epoch.
            let error =
                window.locked(Shared, 0, || unsafe { window.update(&update, window.at(0, offset, 8)) }).unwrap_err();
            assert!(error.class() == Class::Type && error.to_string().contains("ironrail_accumulate"), "{error}");
        }
        assert_eq!(window.own_cells(), [0, 0]);
    });
}

#[test]
fn an_origin_waits_rather_than_pile_up_accumulates() {
    const COUNT: u64 = 20_000;
    let mut settings = Settings::default();
    settings.transport.helper = false;
    run(Wiring::ShmIndirect, 2, &settings, 0, &|member| {
        let (window, mut one) = (member.window(Flavour::Created, 8), [1]);
        if member.rank() == 0 {
            let update = Update::accumulate(lend(&mut one), Primitive::U64, SUM).unwrap();
            window.locked(Shared, 1, || {
                // SAFETY: the operand outlives the epoch.
                (0..COUNT).for_each(|_| unsafe { window.update(&update, window.at(1, 0, 8)) }.unwrap());
                let sent = member.counter("accumulate.packets");
                assert!(sent + 4096 >= COUNT, "only {sent} have left");
            });
        }
        window.barrier().unwrap();
        assert_eq!(window.own_cells(), [COUNT * u64::from(member.rank())]);
    });
}
