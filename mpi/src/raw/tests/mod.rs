//! The rules that only the raw layer's callers can see, with threads as ranks.

#![expect(clippy::undocumented_unsafe_blocks, reason = "every buffer is a local that outlives its operation")]

mod collectives;
mod communicators;
mod requests;

use ironrail_bootstrap::{Settings, in_process};

use super::*;
use crate::element::sealed::Element;
use crate::{ErrorClass, Result};

/// Runs `test` on each of `size` ranks.
fn ranks(size: usize, test: impl Fn(&'static Runtime, &Comm) -> Result<()> + Sync) {
    std::thread::scope(|threads| {
        for job in in_process(&vec![0; size]) {
            threads.spawn(|| {
                let runtime = Runtime::open(job, &Settings::default()).unwrap();
                // The other ranks would wait for ever for one that has failed.
                crate::run::abort_on_panic(runtime, std::any::type_name_of_val(&test), || {
                    test(runtime, runtime.world()).unwrap();
                });
                // SAFETY: this thread was the runtime's only user.
                unsafe { runtime.close() }.unwrap();
            });
        }
    });
}

fn room<T: Element>(elements: &mut [T]) -> Data<'static> {
    Data::new(elements.as_mut_ptr().cast(), elements.len() as i64, T::datatype())
}

fn data<T: Element>(elements: &[T]) -> Data<'static> {
    Data::new(elements.as_ptr().cast(), elements.len() as i64, T::datatype())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, class: ErrorClass, value: &str) {
    let error = outcome.err().expect("the call must fail");
    assert!(error.class() == class && error.message().contains(value), "expected {class:?} and {value:?}: {error}");
}
