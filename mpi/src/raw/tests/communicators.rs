use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

/// A handler that records the handle and the class of each error.
fn recorder() -> (ErrorHandler, impl Fn() -> Vec<(usize, ErrorClass)>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let handler = ErrorHandler::user(ObjectKind::Comm, move |handle, error| log.lock().push((handle, error.class())));
    (handler, move || std::mem::take(&mut *seen.lock()))
}

#[test]
fn a_requests_error_finds_its_communicator_even_after_it_is_freed() {
    ranks(1, |runtime, world| unsafe {
        let (handler, seen) = recorder();
        world.set_error_handler(handler)?;
        let child = world.duplicate(None)?;
        child.set_handle(42);
        let mut receives = Vec::new();
        for _ in 0..2 {
            receives.push(child.start_receive(data::<u8>(&[]), Source::Any, None)?);
            child.send(data(&[1]), Destination::Rank(0), 0, SendMode::Standard)?;
        }
        runtime.raise("MPI_Wait", &runtime.wait(&mut receives[0]).unwrap_err());
        drop(child);
        runtime.raise("MPI_Wait", &runtime.wait(&mut receives[1]).unwrap_err());
        assert_eq!(seen(), [(42, ErrorClass::Truncate); 2]);
        Ok(())
    });
}

#[test]
fn an_error_without_an_object_goes_to_self_once_that_has_a_handler() {
    ranks(1, |runtime, world| {
        let (handler, seen) = recorder();
        let error = Info::new().nth_key(0).unwrap_err();
        for (comm, handle) in [(world, 1), (runtime.alone(), 2)] {
            comm.set_handle(handle);
            comm.set_error_handler(handler.clone())?;
            runtime.raise("MPI_Info_get_nthkey", &error);
            assert_eq!(seen(), [(handle, ErrorClass::Arg)]);
        }
        Ok(())
    });
}

#[test]
fn a_bad_color_or_group_fails_its_rank_and_strands_no_other() {
    ranks(3, |runtime, world| {
        let is_bad = world.rank() == 1;
        match world.split(Some(if is_bad { -4 } else { 0 }), 0) {
            outcome if is_bad => assert_refused(outcome, ErrorClass::Arg, "-4"),
            outcome => assert_eq!(outcome?.unwrap().size(), 2),
        }
        assert_refused(runtime.alone().create(&world.group()), ErrorClass::Group, "not in the communicator");
        assert_refused(world.create_group(&world.group(), -1), ErrorClass::Tag, "-1");
        match world.create(&if is_bad { Group::empty() } else { world.group() }) {
            outcome if is_bad => assert!(outcome?.is_none()),
            outcome => assert_refused(outcome, ErrorClass::Group, "equal or disjoint"),
        }
        Ok(())
    });
}

#[test]
fn only_shared_memory_guides_a_split() {
    ranks(2, |_, world| {
        let size = |kind, resource: &str| -> Result<_> {
            let mut info = Info::new();
            info.set(b"mpi_hw_resource_type", resource.as_bytes())?;
            Ok(world.split_type(kind, 0, Some(&info))?.map(|part| part.size()))
        };
        assert_eq!(size(Some(SplitType::Shared), "")?, Some(2));
        assert_eq!(size(Some(SplitType::HardwareGuided), " mpi_shared_memory ")?, Some(2));
        assert_eq!(size(Some(SplitType::ResourceGuided), "abacus")?, None);
        assert_eq!(size(Some(SplitType::HardwareUnguided), "")?, None);
        assert_eq!(size(None, "")?, None);
        Ok(())
    });
}

#[test]
fn names_and_hints_are_not_inherited() {
    ranks(1, |_, world| {
        const KEY: &[u8] = b"mpi_assert_exact_length";
        let mut hints = Info::new();
        hints.set(KEY, b" True")?;
        hints.set(b"unknown", b"1")?;
        let child = world.duplicate(Some(&hints))?;
        assert_eq!((child.info().get(KEY)?, child.info().get(b"unknown")?), (Some(&b"true"[..]), None));
        child.set_name(b" padded  ");
        assert_eq!(child.name(), b" padded");
        child.set_name(&[b'x'; 500]);
        assert_eq!(child.name().len(), MAX_NAME_LEN);
        let grandchild = child.duplicate(None)?;
        assert_eq!((grandchild.info().get(KEY)?, grandchild.name()), (Some(&b"false"[..]), vec![]));
        Ok(())
    });
}
