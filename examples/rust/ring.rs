//! A token goes once round the ranks, and each adds its own number to it.

fn main() -> ironrail::Result<()> {
    ironrail::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        if rank == 0 {
            // Sending and receiving in one call also works when rank 0 is its own neighbour.
            let mut token = 0usize;
            world.send_receive_replace(&mut token, next, 0, previous, 0)?;
            println!("The token came back from a ring of {size} with the sum {token}");
        } else {
            let (token, _) = world.receive_value::<usize>(previous, 0)?;
            world.send(&(token + rank), next, 0)?;
        }
        Ok(())
    })
}
