//! Structs and strided views through the safe Rust API.

#![forbid(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use ironrail::{Communicator, Complex, Element, ErrorClass, Located, OwnedView, Result, SendMode, View, ViewMut};
use ironrail_suite::ranks;

fn every_check(world: &Communicator) {
    let checks: [fn(&Communicator) -> Result<()>; 7] =
        [structs, generic_structs, halos, owned_views, tiles, transposition, refusals];
    for check in checks {
        check(world).unwrap();
    }
}

#[test]
fn datatypes_on_one_rank() {
    ranks(1, every_check);
}

#[test]
fn datatypes_on_four_ranks() {
    ranks(4, every_check);
}

/// The ranks before and after this one, in a ring.
fn neighbours(world: &Communicator) -> (usize, usize) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

fn numbered(rank: usize, len: usize) -> Vec<usize> {
    (0..len).map(|index| rank * 1_000_000 + index).collect()
}

/// Rust is free to reorder these fields, and must pad them.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    kind: u8,
    position: [f64; 3],
    charges: [[Charge; 2]; 2],
    phase: Complex<f32>,
    nearest: Located<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Charge(i8, u32);

fn particle(seed: usize) -> Particle {
    let (real, charge) = (seed as f64, |n: usize| Charge(n as i8, (seed + n) as u32));
    Particle {
        kind: seed as u8,
        position: [real, -real, 0.5],
        charges: [[charge(1), charge(2)], [charge(3), charge(4)]],
        phase: Complex::new(1.0, seed as f32),
        nearest: Located { value: real, index: seed as i32 },
    }
}

fn structs(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    let particles = |rank, len| numbered(rank, len).into_iter().map(particle).collect::<Vec<_>>();
    for len in [0, 1, 1500] {
        let send = world.start_send(particles(world.rank(), len), right, 0)?;
        let (received, status) = world.receive_vec::<Particle>(left, 0)?;
        assert_eq!((received, status.bytes()), (particles(left, len), len * (1 + 24 + 20 + 8 + 12)));
        send.wait()?;
    }

    // The message is the fields in their declared order, and nothing else.
    let mut bytes = [0u8; 5];
    world.send_receive(&Charge(-1, 0x0102_0304), right, 0, &mut bytes, left, 0)?;
    assert_eq!((bytes[0], &bytes[1..]), (255, &0x0102_0304u32.to_ne_bytes()[..]));

    let every: Vec<_> = (0..world.size()).map(particle).collect();
    assert_eq!(world.all_gather_vec(&particle(world.rank()))?, every);
    let mut mine = particles(world.rank(), 300);
    world.all_reduce_in_place(&mut mine, |first: Particle, last: Particle| Particle { kind: first.kind, ..last })?;
    for (index, (got, last)) in mine.into_iter().zip(particles(world.size() - 1, 300)).enumerate() {
        assert_eq!(got, Particle { kind: index as u8, ..last });
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Pair<A, B = A>(A, B);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C, packed)]
struct Measured<Unit: Copy, const N: usize> {
    r#type: u8,
    values: [u64; N],
    unit: PhantomData<Unit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(align(256))]
struct Aligned(u16);

fn generic_structs(world: &Communicator) -> Result<()> {
    fn travels<T: Element + PartialEq + std::fmt::Debug>(world: &Communicator, value: T, bytes: usize) -> Result<()> {
        let (left, right) = neighbours(world);
        world.send(&[value; 2], right, 0)?;
        let (received, status) = world.receive_vec::<T>(left, 0)?;
        assert_eq!((received, status.bytes()), (vec![value; 2], 2 * bytes));
        assert_eq!(world.all_reduce_value(value, |first: T, _: T| first)?, value);
        Ok(())
    }
    travels(world, Pair(Pair(1u8, 2u64), Pair(3u16, [4u8; 3])), 14)?;
    travels(world, Pair(1u8, 2u64), 9)?;
    travels(world, Pair(1.5f32, 2.5f32), 8)?;
    travels(world, Measured::<bool, 2> { r#type: 1, values: [2, 3], unit: PhantomData }, 17)?;
    travels(world, Measured::<bool, 0> { r#type: 1, values: [], unit: PhantomData }, 1)?;
    travels(world, Aligned(7), 2)
}

/// Both faces of the middle axis are exchanged while the cells between them change.
fn halos(world: &Communicator) -> Result<()> {
    let (left, right) = neighbours(world);
    for [nx, ny, nz] in [[3, 5, 1], [1200, 5, 2], [6, 5, 700]] {
        let mut cells = numbered(world.rank(), nx * ny * nz);
        let mut grid = ViewMut::new(&mut cells, [nx, ny, nz])?;
        let [mut before, first, mut inner, last, mut after] = grid.blocks_mut([0, 1, 2, 3, 4].map(|y| (1.., y, ..)))?;
        world.scope(|scope| {
            scope.receive(&mut before, left, 0)?;
            scope.receive(&mut after, right, 1)?;
            scope.send(&last, right, 0)?;
            scope.send(&first, left, 1)?;
            inner[[0, 0, 0]] = 7;
            Ok(())
        })?;
        for (index, &cell) in cells.iter().enumerate() {
            let expected = match (index / nz / ny, index / nz % ny, index % nz) {
                (1.., 0, _) => left * 1_000_000 + index + 3 * nz,
                (1.., 4, _) => right * 1_000_000 + index - 3 * nz,
                (1, 2, 0) => 7,
                _ => world.rank() * 1_000_000 + index,
            };
            assert_eq!(cell, expected, "cell {index} of {nx} by {ny} by {nz}");
        }
    }
    Ok(())
}

fn owned_views(world: &Communicator) -> Result<()> {
    const ROWS: usize = 3000;
    let (left, right) = neighbours(world);
    let column = OwnedView::new(numbered(world.rank(), 3 * ROWS), [ROWS, 3], (.., 1))?;
    let mut send = world.persistent_send(column, right, 0, SendMode::Standard)?;
    let mut receive =
        world.persistent_receive(OwnedView::new(vec![0; 2 * ROWS], [ROWS / 2, 4], (.., 2..))?, left, 0)?;
    for step in 0..2 {
        send.buffer_mut()?[1] = step;
        receive.start()?;
        send.start()?;
        send.wait()?;
        assert_eq!(receive.wait()?.count::<usize>(), Some(ROWS));
        let sent = |row: usize| if row == 0 { step } else { left * 1_000_000 + 3 * row + 1 };
        let expected: Vec<_> = (0..ROWS / 2).flat_map(|pair| [0, 0, sent(2 * pair), sent(2 * pair + 1)]).collect();
        assert_eq!(receive.buffer()?, expected);
    }

    // The send outlives its request.
    let shared: Arc<[usize]> = numbered(world.rank(), 2 * ROWS).into();
    drop(world.start_send(OwnedView::new(shared, [ROWS, 2], (.., 0))?, right, 1)?);
    assert!(world.receive_vec::<usize>(left, 1)?.0.into_iter().eq(numbered(left, 2 * ROWS).into_iter().step_by(2)));
    world.barrier()
}

/// Neither axis divides evenly.
fn tiles(world: &Communicator) -> Result<()> {
    let (side, root) = (world.size().isqrt(), world.size() - 1);
    let (shape, grid) = ([71, 93], [side, side]);
    let matrix = numbered(0, 71 * 93);
    let tiles = View::new(&matrix, shape)?.tiles(grid)?;
    let [rows, columns] = tiles[world.rank()].shape();
    if side == 2 {
        let corners = [([36, 47], 0), ([36, 46], 47), ([35, 47], 36 * 93), ([35, 46], 36 * 93 + 47)];
        assert!(tiles.iter().map(|tile| (tile.shape(), tile[[0, 0]])).eq(corners));
    }

    let mut cells = vec![usize::MAX; (rows + 2) * (columns + 2)];
    let mut padded = ViewMut::new(&mut cells, [rows + 2, columns + 2])?;
    let mut mine = padded.block_mut((1..=rows, 1..=columns))?;
    world.scatter_each(if world.rank() == root { &tiles[..] } else { &[] }, &mut mine, root)?;
    let (mut gathered, mut everywhere) = (vec![0; matrix.len()], vec![0; matrix.len()]);
    world.gather_each(&mine, &mut ViewMut::new(&mut gathered, shape)?.tiles_mut(grid)?, root)?;
    world.all_gather_each(&mine, &mut ViewMut::new(&mut everywhere, shape)?.tiles_mut(grid)?)?;
    assert!((world.rank() != root || gathered == matrix) && everywhere == matrix);
    assert_eq!(cells.iter().filter(|&&cell| cell == usize::MAX).count(), 2 * (rows + columns) + 4);
    Ok(())
}

/// Each rank has a band of rows of a square matrix, and ends with the same band of its transpose.
fn transposition(world: &Communicator) -> Result<()> {
    let (band, rank, size) = (40, world.rank(), world.size());
    let side = band * size;
    let rows: Vec<_> = (rank * band * side..(rank + 1) * band * side).collect();
    let (matrix, mut columns) = (View::new(&rows, [band, side])?, vec![0; band * side]);
    let mut transpose = ViewMut::new(&mut columns, [band, side])?;
    world.all_to_all_each(&matrix.transposed().tiles([size, 1])?, &mut transpose.tiles_mut([1, size])?)?;
    assert!((0..band * side).all(|at| transpose[[at / side, at % side]] == at % side * side + rank * band + at / side));

    let first_column: Vec<_> = (0..side).map(|row| row * side).collect();
    assert_eq!(world.all_gather_vec(&matrix.column(0)?)?, first_column);
    world.scatter(&first_column, &mut transpose.column_mut(1)?, 0)?;
    assert_eq!(transpose.column(1)?.to_vec(), first_column[rank * band..][..band]);
    world.broadcast(&mut transpose.column_mut(1)?, 0)?;
    assert_eq!(transpose.column(1)?.to_vec(), first_column[..band]);
    Ok(())
}

fn refusals(world: &Communicator) -> Result<()> {
    #[track_caller]
    fn refused<T>(outcome: Result<T>, class: ErrorClass, words: &str) {
        let error = outcome.err().expect("it was accepted");
        assert!(error.class() == class && error.message().contains(words), "{error}");
    }
    let mut cells = [0u32; 12];
    refused(View::new(&cells, [3, 5]), ErrorClass::Count, "12 elements");
    refused(View::new(&cells, [1 << 63, 2, 6]), ErrorClass::Count, "12 elements");
    refused(View::strided(&cells, [5], [3]), ErrorClass::Count, "reaches element 12");
    refused(View::strided(&cells, [1 << 62], [0]), ErrorClass::Count, "more elements");
    refused(ViewMut::strided(&mut cells, [3, 3], [2, 1]), ErrorClass::Arg, "axis 0 needs a stride above 2");
    refused(OwnedView::new(vec![0; 4], [2, 2], (2, ..)), ErrorClass::Arg, "2..3");
    let mut grid = ViewMut::new(&mut cells, [3, 4])?;
    refused(grid.column(4), ErrorClass::Arg, "no column 4");
    refused(grid.block((.., 5..)), ErrorClass::Arg, "5..4 is not within axis 1");
    refused(grid.blocks_mut([(0..2, 0..2), (2..3, 0..4), (1..2, 1..4)]), ErrorClass::Arg, "0 and 2 overlap at [1, 1]");
    refused(grid.tiles_mut([0, 2]), ErrorClass::Arg, "[0, 2]");
    refused(grid.copy_from(&[1; 11]), ErrorClass::Count, "11 elements");
    refused(world.all_gather_each(&1, &mut grid.tiles_mut([3, 3])?), ErrorClass::Arg, "9 receive buffers");

    world.send(&[1u32; 5], world.rank(), 0)?;
    refused(world.receive(&mut grid.column_mut(3)?, world.rank(), 0), ErrorClass::Truncate, "20 bytes");
    assert_eq!(cells, [0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1]);
    Ok(())
}
