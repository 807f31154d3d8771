//! The CPUs' word. Loom's cell reports a writer beside any other holder, and a release that publishes too little.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

use crate::lock::Mode;
use crate::lock::word::Word;
use crate::lock::words::Words;

#[derive(Default)]
struct Guarded {
    words: Words,
    value: UnsafeCell<u32>,
}

/// Gives what its release found, if it got the lock.
fn spawn_visit(guarded: &Arc<Guarded>, mode: Mode) -> thread::JoinHandle<Option<Word>> {
    let guarded = Arc::clone(guarded);
    thread::spawn(move || {
        guarded.words.try_lock(mode).then(|| {
            // SAFETY: the lock is held.
            match mode {
                Mode::Exclusive => guarded.value.with_mut(|value| unsafe { *value += 1 }),
                _ => assert!(guarded.value.with(|value| unsafe { *value }) <= 2),
            }
            guarded.words.unlock(mode)
        })
    })
}

fn check(model: impl Fn(Arc<Guarded>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || model(Arc::default()));
}

#[test]
fn a_writer_holds_the_lock_alone() {
    for other in [Mode::Exclusive, Mode::Shared] {
        check(move |guarded| {
            let visits = [Mode::Exclusive, other, Mode::Shared].map(|mode| spawn_visit(&guarded, mode));
            assert!(visits.map(|visit| visit.join().unwrap()).iter().any(Option::is_some));
            assert!(guarded.words.try_lock(Mode::Exclusive), "the lock is left free");
        });
    }
}

/// A release lands in the state that moves, or learns that it must follow it: never both, and never neither.
#[test]
fn a_move_there_and_back_keeps_the_holders() {
    check(|guarded| {
        let modes = [Mode::Exclusive, Mode::Shared];
        let visits = modes.map(|mode| spawn_visit(&guarded, mode));
        guarded.words.install(guarded.words.evict());
        for (visit, mode) in visits.into_iter().zip(modes) {
            if visit.join().unwrap().is_some_and(Word::is_moved) {
                assert!(!guarded.words.unlock(mode).is_moved());
            }
        }
        assert_eq!(guarded.words.evict(), Word::FREE);
    });
}
