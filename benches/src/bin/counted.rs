//! The safe API's counterpart of `benches/race/counted.c`. Its calls are inlined, so callgrind counts the functions around them.

use std::hint::black_box;
use std::thread::sleep;
use std::time::Duration;

use ironrail::{Communicator, Lock, Result};

const WARM_ROUNDS: usize = 50;
const ROUNDS: usize = 200;
const WINDOW: usize = 64;
const PAUSE: Duration = Duration::from_millis(2);

#[inline(never)]
fn warmed() {
    black_box(WARM_ROUNDS);
}

#[inline(never)]
fn counted_send(world: &Communicator, value: &f64, to: usize) -> Result<()> {
    world.send(value, to, 0)
}

#[inline(never)]
fn counted_recv(world: &Communicator, value: &mut f64, from: usize) -> Result<()> {
    world.receive(value, from, 0).map(drop)
}

#[inline(never)]
fn counted_put(mut put: impl FnMut(usize) -> Result<()>) -> Result<()> {
    (0..WINDOW).try_for_each(|place| put(black_box(place)))
}

fn main() -> Result<()> {
    let puts = std::env::args().nth(1).is_some_and(|case| case == "put");
    ironrail::run(|world| {
        let (is_counted, other, mut value) = (world.rank() == 0, 1 - world.rank(), 0.0);
        let window = world.allocate_window::<f64>(WINDOW)?;
        for round in 0..WARM_ROUNDS + ROUNDS {
            if round == WARM_ROUNDS {
                warmed();
            }
            match (puts, is_counted) {
                (true, true) => {
                    window.lock(other, Lock::Exclusive, |target| counted_put(|place| target.put(&value, place)))?
                }
                (true, false) => {}
                (false, true) => {
                    sleep(PAUSE);
                    counted_recv(world, &mut value, other)?;
                    counted_send(world, &value, other)?;
                }
                (false, false) => {
                    counted_send(world, &value, other)?;
                    counted_recv(world, &mut value, other)?;
                }
            }
        }
        if is_counted {
            println!("counted calls {}", if puts { ROUNDS * WINDOW } else { ROUNDS });
        }
        Ok(window.free()?)
    })
}
