use std::ptr;

use super::*;

const SUM: Operation = Operation::Predefined(Operator::Sum);

#[test]
fn bad_arguments_are_refused_before_anything_is_sent() {
    ranks(2, |_, world| unsafe {
        let mut reals = [0.0; 2];
        let (one, me) = (room(&mut reals[..1]), i64::from(world.rank()));
        let input = Some(ptr::from_ref(&1.0).cast());
        assert_refused(world.blocking().broadcast(one, Root::Rank(2)), ErrorClass::Root, "root 2 does not exist");
        assert_refused(world.blocking().reduce(input, one, SUM, Root::Rank(-1)), ErrorClass::Root, "-1");
        assert_refused(
            world.blocking().allreduce(input, one, Operation::Predefined(Operator::BitOr)),
            ErrorClass::Op,
            "MPI_BOR",
        );
        assert_refused(world.blocking().allreduce(Some(one.address), one, SUM), ErrorClass::Buffer, "MPI_IN_PLACE");
        assert_refused(world.blocking().scan(Some(ptr::null()), one, SUM), ErrorClass::Buffer, "null");
        assert_refused(
            world.blocking().allgather(Some(one.at_element(me)), Blocks::Uniform(one)),
            ErrorClass::Buffer,
            "IN_PLACE",
        );
        assert_refused(
            world.blocking().gather(None, Blocks::UNUSED, Root::Rank(1 - me)),
            ErrorClass::Buffer,
            "in place",
        );
        assert_refused(world.blocking().reduce(None, one, SUM, Root::Rank(1 - me)), ErrorClass::Buffer, "in place");
        let negative = |rank: usize| Ok(Data { count: -(rank as i64), ..one });
        assert_refused(world.blocking().alltoall(None, Blocks::Each(&negative)), ErrorClass::Count, "-1");
        let counts = |rank: usize| [1, -2][rank];
        assert_refused(
            world.blocking().reduce_scatter(input, one.address, counts, one.datatype, SUM),
            ErrorClass::Count,
            "-2",
        );

        world.blocking().allreduce(input, one, SUM)?;
        assert_eq!(reals[0], 2.0);
        Ok(())
    });
}

#[test]
fn arguments_that_a_rank_does_not_use_may_be_anything() {
    ranks(3, |_, world| unsafe {
        let (mine, mut all) = ([world.rank() + 1], [0u32; 3]);
        let nowhere = Data { address: ptr::null_mut(), ..data(&mine) };
        let first = Data { count: 1, ..room(&mut all) };
        let (output, input) = (if world.rank() == 0 { nowhere } else { first }, Some(mine.as_ptr().cast()));
        world.blocking().exscan(input, output, SUM)?;
        assert_eq!(first.address.cast::<u32>().read(), [0, 1, 3][world.rank() as usize]);

        let output = if world.rank() == 2 { first } else { nowhere };
        let reversed = |rank: usize| Ok(output.at_element(2 - rank as i64));
        world.blocking().gather(Some(data(&mine)), Blocks::Each(&reversed), Root::Rank(2))?;
        world.blocking().reduce(input.filter(|_| world.rank() != 2), output, SUM, Root::Rank(2))?;
        assert!(world.rank() != 2 || all == [6, 2, 1]);
        Ok(())
    });
}

#[test]
fn a_local_reduction_puts_its_input_on_the_left() -> Result<()> {
    let (input, mut inout) = ([10, 20], [1, 2]);
    let subtract = |input: *const u8, inout: *mut u8, count: usize| {
        for index in 0..count {
            let (left, right) = (input.cast::<i32>().wrapping_add(index), inout.cast::<i32>().wrapping_add(index));
            unsafe { *right = *left - *right };
        }
    };
    unsafe { reduce_local(input.as_ptr().cast(), room(&mut inout), Operation::User(&subtract)) }?;
    unsafe { reduce_local(input.as_ptr().cast(), room(&mut inout), SUM) }?;
    assert_eq!(inout, [19, 38]);
    Ok(())
}
