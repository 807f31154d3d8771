//! Collectives, groups and communicators through the safe Rust API.

use ironrail::op::{BitOr, LogicalAnd, Max, MaxLoc, Min, MinLoc, Product, Sum};
use ironrail::{Any, Communicator, Comparison, Complex, ErrorClass, Group, Located, Parts, RequestSet, Result};
use ironrail_suite::ranks;

fn every_check(world: &Communicator) -> Result<()> {
    for root in [0, world.size() - 1] {
        rooted(world, root)?;
    }
    all_gathers(world)?;
    all_to_alls(world)?;
    predefined_operations(world)?;
    closures_combine_in_rank_order(world)?;
    misfits_are_refused(world)?;
    disagreements_are_errors(world)?;
    duplicates(world)?;
    subsets(world)
}

/// One job, which takes each size in turn, in reverse order of its ranks.
#[test]
fn collectives_on_one_to_seven_ranks() {
    ranks(7, |world| {
        for size in 1..=world.size() {
            let color = (world.rank() < size).then_some(0);
            if let Some(comm) = world.split_optional(color, usize::MAX - world.rank()).unwrap() {
                assert_eq!((comm.size(), comm.rank()), (size, size - 1 - world.rank()));
                every_check(&comm).unwrap();
            }
        }
    });
}

#[test]
fn long_collectives() {
    const LEN: usize = 30_001;
    ranks(3, |world| {
        let vector = |rank: usize| (0..LEN).map(|index| index * (rank + 1)).collect::<Vec<_>>();
        let mut buffer = vector(world.rank());
        world.all_reduce_in_place(&mut buffer, Sum).unwrap();
        assert!(buffer == vector(5));
        world.all_reduce(&vector(world.rank()), &mut buffer, |_: usize, last: usize| last).unwrap();
        assert!(buffer == vector(2));
        assert!(world.all_gather_vec(&vector(world.rank())).unwrap() == [vector(0), vector(1), vector(2)].concat());
        let mut buffer = if world.rank() == 1 { vector(7) } else { Vec::new() };
        world.broadcast_vec(&mut buffer, 1).unwrap();
        assert!(buffer == vector(7));
    });
}

/// What `rank` contributes where lengths vary: `rank` copies of its number, so none from rank 0.
fn share(rank: usize) -> Vec<usize> {
    vec![rank; rank]
}

fn rooted(comm: &Communicator, root: usize) -> Result<()> {
    let (rank, size, is_root) = (comm.rank(), comm.size(), comm.rank() == root);
    let mut word = rank;
    comm.broadcast(&mut word, root)?;
    assert_eq!(word, root);

    let mut pairs = vec![0; if is_root { 2 * size } else { 0 }];
    comm.gather(&[2 * rank, 2 * rank + 1], &mut pairs, root)?;
    assert!(!is_root || pairs.iter().copied().eq(0..2 * size));
    let mut pair = [0; 2];
    comm.scatter(&pairs, &mut pair, root)?;
    assert_eq!(pair, [2 * rank, 2 * rank + 1]);

    let all = comm.gather_vec(&share(rank), root)?;
    assert_eq!(all, is_root.then(|| (0..size).flat_map(share).collect()));
    let (counts, mut mine) = (Vec::from_iter(0..size), vec![0; rank]);
    comm.scatter_varying(&all.unwrap_or_default(), &counts, &mut mine, root)?;
    assert_eq!(mine, share(rank));

    let (ones, backwards) = (vec![1; size], Vec::from_iter((0..size).rev().map(|place| 2 * place)));
    let mut spaced = vec![99; 2 * size];
    comm.gather_varying(&rank, &mut spaced, Parts::at(&ones, &backwards), root)?;
    assert!(!is_root || spaced.into_iter().eq((0..size).rev().flat_map(|rank| [rank, 99])));

    assert_eq!(comm.reduce_value(rank + 1, Product, root)?, is_root.then(|| (1..=size).product()));
    Ok(())
}

fn all_gathers(comm: &Communicator) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let mut all = vec![99; size];
    comm.all_gather(&rank, &mut all)?;
    assert!(all.iter().copied().eq(0..size));
    all.fill(0);
    all[rank] = rank + 1;
    comm.all_gather_in_place(&mut all)?;
    assert!(all.into_iter().eq(1..=size));
    assert!(comm.all_gather_vec(&share(rank))?.into_iter().eq((0..size).flat_map(share)));
    Ok(())
}

fn all_to_alls(comm: &Communicator) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let outgoing: Vec<_> = (0..size).map(|to| 10 * rank + to).collect();
    let mut buffer = vec![0; size];
    comm.all_to_all(&outgoing, &mut buffer)?;
    assert!(buffer.iter().copied().eq((0..size).map(|from| 10 * from + rank)));
    comm.all_to_all_in_place(&mut buffer)?;
    assert_eq!(buffer, outgoing);

    let part = |from: usize, to: usize| vec![10 * from + to; (from + 2 * to) % 3];
    let outgoing: Vec<_> = (0..size).map(|to| part(rank, to)).collect();
    let expected: Vec<_> = (0..size).map(|from| part(from, rank)).collect();
    let mut incoming: Vec<_> = expected.iter().map(|part| vec![99; part.len()]).collect();
    let mut flat = incoming.concat();
    comm.all_to_all_each(&outgoing, &mut incoming)?;
    assert_eq!(incoming, expected);
    let counts = |parts: &[Vec<usize>]| parts.iter().map(Vec::len).collect::<Vec<_>>();
    comm.all_to_all_varying(&outgoing.concat(), &counts(&outgoing), &mut flat, &counts(&expected))?;
    assert_eq!(flat, expected.concat());
    Ok(())
}

fn predefined_operations(comm: &Communicator) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    assert_eq!(comm.all_reduce_value(-(rank as i8), Min)?, 1 - size as i8);
    assert_eq!(comm.all_reduce_value(rank as f32, Max)?, (size - 1) as f32);
    assert_eq!(comm.all_reduce_value(1u128 << (100 + rank), BitOr)?, ((1 << size) - 1) << 100);
    assert_eq!(comm.all_reduce_value(u16::from(rank != 2), LogicalAnd)?, u16::from(size <= 2));
    assert_eq!(comm.all_reduce_value(Complex::<f64>::I, Product)?, Complex::I.powu(size as u32));
    let located = Located { value: (rank % 2) as f64, index: rank as i32 };
    assert_eq!(comm.all_reduce_value(located, MaxLoc)?.index, i32::from(size > 1));
    assert_eq!(comm.all_reduce_value(located, MinLoc)?, Located { value: 0.0, index: 0 });

    let mut mine = [0; 2];
    comm.reduce_scatter(&Vec::from_iter(0..2 * size), &mut mine, Sum)?;
    assert_eq!(mine, [2 * rank * size, (2 * rank + 1) * size]);
    let (all, mut mine) = (Vec::from_iter((0..size).flat_map(share)), vec![0; rank]);
    comm.reduce_scatter_varying(&all, &mut mine, &Vec::from_iter(0..size), Sum)?;
    assert_eq!(mine, vec![rank * size; rank]);
    Ok(())
}

fn closures_combine_in_rank_order(comm: &Communicator) -> Result<()> {
    let (digit, size) = (comm.rank() as u64 + 1, comm.size() as u64);
    let join = |left: u64, right: u64| left * 10u64.pow(right.ilog10() + 1) + right;
    let digits_to = |last| (1..=last).fold(0, join);
    assert_eq!(comm.all_reduce_value(digit, join)?, digits_to(size));
    let root = comm.size() / 2;
    assert_eq!(comm.reduce_value(digit, join, root)?, (comm.rank() == root).then(|| digits_to(size)));
    let mut prefix = 0;
    comm.exclusive_scan(&digit, &mut prefix, join)?;
    assert_eq!(prefix, digits_to(digit - 1));
    comm.scan(&digit, &mut prefix, join)?;
    assert_eq!(prefix, digits_to(digit));

    let add = |a: Located<i16>, b: Located<i16>| Located { value: a.value + b.value, index: a.index + b.index };
    let mut pairs = [Located { value: 1, index: 2 }; 3];
    comm.all_reduce_in_place(&mut pairs, add)?;
    assert_eq!(pairs, [Located { value: size as i16, index: 2 * size as i32 }; 3]);
    Ok(())
}

/// Every rank makes the same mistake, and none sends anything.
fn misfits_are_refused(comm: &Communicator) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let class = |outcome: Result<()>| outcome.unwrap_err().class();
    let (ones, zeros, mut room) = (vec![1; size], vec![0; size], vec![0u8; size]);
    assert_eq!(class(comm.broadcast(&mut room, size)), ErrorClass::Root);
    assert_eq!(class(comm.gather(&[1, 2], &mut room, rank)), ErrorClass::Count);
    assert_eq!(class(comm.scatter(&room, &mut [0, 0], rank)), ErrorClass::Count);
    assert_eq!(class(comm.all_gather(&1, &mut room[1..])), ErrorClass::Count);
    assert_eq!(class(comm.all_gather_varying(&1, &mut room[1..], &ones)), ErrorClass::Count);
    assert_eq!(class(comm.all_gather_varying(&1, &mut room, &ones[1..])), ErrorClass::Arg);
    assert_eq!(class(comm.all_to_all(&vec![0; 2 * size], &mut room)), ErrorClass::Count);
    assert_eq!(class(comm.all_to_all_each(&[[1u8]; 9], &mut vec![[0u8]; size])), ErrorClass::Arg);
    assert_eq!(class(comm.all_reduce(&[1, 2], &mut [0], Sum)), ErrorClass::Count);
    assert_eq!(class(comm.reduce(&[1, 2], &mut [0], Sum, rank)), ErrorClass::Count);
    assert_eq!(class(comm.scan(&[1, 2], &mut [0], Sum)), ErrorClass::Count);
    assert_eq!(class(comm.reduce_scatter(&room, &mut [0, 0], Sum)), ErrorClass::Count);
    assert_eq!(class(comm.reduce_scatter_varying(&room, &mut [], &ones, Sum)), ErrorClass::Count);
    assert_eq!(class(comm.reduce_scatter_varying(&room, &mut [0], &vec![usize::MAX; size], Sum)), ErrorClass::Count);
    if size > 1 {
        assert_eq!(class(comm.all_gather_varying(&1, &mut room, Parts::at(&ones, &zeros))), ErrorClass::Arg);
        assert_eq!(class(comm.all_to_all_in_place(&mut room[1..])), ErrorClass::Count);
    }
    assert_eq!(comm.all_reduce_value(1, Sum)?, size);
    Ok(())
}

/// Rank 0's buffer is longer than the others'.
fn disagreements_are_errors(comm: &Communicator) -> Result<()> {
    let len = if comm.rank() == 0 { 4 } else { 2 };
    let mut buffer = [comm.rank() as u8 + 1; 4];
    assert_eq!(comm.broadcast(&mut buffer[..len], 0).is_err(), comm.rank() != 0);
    assert_eq!(comm.all_reduce_in_place(&mut buffer[..len], Sum).is_err(), comm.size() > 1);
    assert!(buffer[len..].iter().all(|&byte| byte == comm.rank() as u8 + 1));
    assert_eq!(comm.all_reduce_value(1, Sum)?, comm.size());
    Ok(())
}

fn duplicates(comm: &Communicator) -> Result<()> {
    let (left, right) = ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size());
    let mut pending = (0..3).map(|_| comm.start_duplicate()).collect::<Result<RequestSet<_>>>()?;
    drop(comm.start_duplicate()?);
    let blocking = comm.duplicate()?;
    let mut copies = pending.wait_all()?;
    copies.push(blocking);
    for (number, copy) in copies.iter().enumerate() {
        assert_eq!((copy.compare(comm), copy.compare(copy)), (Comparison::Congruent, Comparison::Identical));
        copy.send(&number, right, 0)?;
    }
    for (number, copy) in copies.iter().enumerate().rev() {
        let (received, status) = copy.receive_value::<usize>(Any, Any)?;
        assert_eq!((received, status.source()), (number, Some(left)));
    }
    Ok(())
}

fn subsets(comm: &Communicator) -> Result<()> {
    let (rank, size, all) = (comm.rank(), comm.size(), comm.group());
    let members = |part: &Communicator| part.all_gather_vec(&rank);
    let like_me: Vec<_> = (rank % 2..size).step_by(2).collect();
    let halves = comm.split(rank % 2, 0)?;
    assert_eq!(members(&halves)?, like_me);
    assert_eq!(halves.group().translate(halves.rank(), &all)?, Some(rank));

    let mine = all.include(like_me.iter().copied().rev())?;
    let reversed = comm.create(&mine)?.unwrap();
    assert!(members(&reversed)?.iter().rev().eq(&like_me));
    let expected = if like_me.len() > 1 { Comparison::Similar } else { Comparison::Congruent };
    assert_eq!(reversed.compare(&halves), expected);
    assert!(comm.create(&Group::empty())?.is_none());

    // Rank 0 does not take part.
    if rank != 0 {
        let rest = comm.create_group(&all.exclude([0])?, 7)?.unwrap();
        assert!(members(&rest)?.into_iter().eq(1..size));
    }
    assert_eq!(members(&comm.alone())?, [rank]);
    let mut name = [0; 64];
    name.iter_mut().zip(ironrail::processor_name().bytes()).for_each(|(to, byte)| *to = byte);
    let names: Vec<u8> = comm.all_gather_vec(&name[..])?;
    let neighbours = (0..size).filter(|other| names[64 * other..][..64] == name);
    assert!(members(&comm.split_by_host(0)?)?.into_iter().eq(neighbours));
    Ok(())
}
