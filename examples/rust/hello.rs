//! Each rank says who and where it is.

fn main() -> ironrail::Result<()> {
    ironrail::run(|world| {
        println!("Hello from rank {} of {} on {}", world.rank(), world.size(), ironrail::processor_name());
        Ok(())
    })
}
