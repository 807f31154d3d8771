//! Every collective algorithm on the real channels, and the forms of the Rust API that do not block.

use ironrail::op::Sum;
use ironrail::{Communicator, Complex, ErrorClass, RequestSet, Result, Root};
use ironrail_suite::{Fabric, Job, algorithms, ranks};

#[test]
fn every_algorithm_at_a_few_sizes() {
    algorithms::check_all(5, if Fabric::current().is_slow() { &[1, 700, 5000] } else { &[0, 1, 700, 5000, 70_001] });
}

#[test]
fn a_setting_forces_an_algorithm_and_a_bad_one_is_explained() {
    let job = Job::ranks(3).env("IRONRAIL_COLL_ALGORITHMS", " Bcast = k_nomial, ring ");
    job.c("collectives").passed().assert_counted(&["coll.broadcast.k-nomial", "coll.allgather.ring"]);
    let outcome = Job::ranks(1).env("IRONRAIL_COLL_ALGORITHMS", "barrier=ring").c("collectives");
    assert!(outcome.code() != 0 && outcome.stderr().contains("barrier has no algorithm called \"ring\""), "{outcome}");
}

fn requests(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let mut pending = RequestSet::new();
    for root in 0..size {
        pending.push(world.start().broadcast(vec![rank; 3], root)?);
    }
    let append = |a: Complex<f64>, b: Complex<f64>| Complex::new(a.re * b.im + b.re, a.im * b.im);
    let mut digits = world.plan().all_reduce(vec![Complex::ZERO], vec![Complex::ZERO], append)?;
    for base in [10, 16] {
        digits.input_mut()?[0] = Complex::new((rank + 1) as f64, base as f64);
        digits.start()?;
        assert_eq!(digits.output().unwrap_err().class(), ErrorClass::Request);
        digits.wait()?;
        assert_eq!(digits.output()?[0].re as usize, (1..=size).fold(0, |number, digit| number * base + digit));
    }
    while let Some((root, outcome)) = pending.wait_any() {
        assert_eq!(outcome?, [root; 3]);
    }
    drop(world.start().all_to_all_in_place(vec![0u8; 9000 * size])?);
    assert!(world.start().all_gather(vec![rank], vec![0; size])?.wait()?.1.into_iter().eq(0..size));
    assert!(world.start().gather(vec![1], vec![0; size + 1], rank).is_err());
    Ok(())
}

fn two_groups(world: &Communicator) -> Result<()> {
    let is_first = world.rank() == 0;
    let inter = world.split(is_first.into(), 0)?.connect(0, world, is_first.into(), 0)?;
    assert_eq!(inter.remote_size(), Some(if is_first { 2 } else { 1 }));
    assert_eq!(inter.all_reduce_value(world.rank() + 1, Sum)?, if is_first { 5 } else { 1 });
    let gathered = inter.gather_vec(&vec![7; world.rank()], if is_first { Root::Here } else { Root::Rank(0) })?;
    assert_eq!(gathered, is_first.then(|| vec![7; 3]));
    let root = [Root::Rank(1), Root::Beside, Root::Here][world.rank()];
    assert_eq!(inter.start().broadcast(vec![world.rank()], root)?.wait()?, [[2, 1, 2][world.rank()]]);
    assert_eq!(inter.merge(is_first)?.rank(), (world.rank() + 2) % 3);
    Ok(())
}

fn neighbours(world: &Communicator) -> Result<()> {
    let line = world.create_grid(&[3], &[false], true)?.unwrap();
    let (rank, mut halo) = (line.rank(), [9; 2]);
    line.neighbour_all_gather(&rank, &mut halo)?;
    assert_eq!(halo, [[9, 1], [0, 2], [1, 9]][rank]);
    let star = world.create_distributed(&[world.rank()], &[0])?;
    let sources = star.sources()?;
    let (_, heard) = star.start().neighbour_all_to_all(vec![world.rank()], vec![0; sources.len()])?.wait()?;
    assert_eq!(heard, if world.rank() == 0 { vec![0, 1, 2] } else { vec![] });
    assert_eq!(world.sources().unwrap_err().class(), ErrorClass::Topology);
    Ok(())
}

#[test]
fn requests_groups_and_neighbours_in_rust() {
    ranks(3, |world| requests(world).and_then(|()| two_groups(world)).and_then(|()| neighbours(world)).unwrap());
}
