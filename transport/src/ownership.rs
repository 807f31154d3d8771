//! One owner at a time, and nobody blocks: a thread takes the value, or leaves its work for whoever has it.
//!
//! ```text
//!              take (CAS)                 release, after a long
//!    free ──────────────────▶ OWNED ───── run with no visitor ──────▶ OWNED | KEPT ◀─┐ the resident enters and
//!         ◀──────────────────   ▲                                        │      └────┘ leaves by plain stores
//!          release (CAS), once  │                                        ▼ a visitor asks, and fences all threads
//!          nothing is QUEUED    └──── claim (CAS), by the visitor ─── OWNED | KEPT | WANTED
//!                                     or, if inside, by the resident
//! ```
//!
//! A locked instruction waits for earlier stores to reach the cache, and a store into a peer's ring takes a trip between
//! cores. Two of them around each send would set the message rate. So the *resident*, the thread that made the value,
//! keeps it between calls for as long as no other thread wants it, and the rare visitor pays for the fence.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{self, AtomicU64, AtomicUsize, SegQueue, UnsafeCell};

const OWNED: u64 = 1;
/// There may be work in the queue. Set only while `OWNED`, and never while `KEPT` without `WANTED`.
const QUEUED: u64 = 2;
/// The resident owns the value, whether or not it is using it.
const KEPT: u64 = 4;
/// A visitor has asked for a kept value. It or the resident will claim it.
const WANTED: u64 = 8;
const FLAGS: u64 = 0xff;
/// The rest of the word counts the times that the value was kept, so that a slow visitor cannot claim a later one.
const TENANCY: u64 = FLAGS + 1;

/// How often in a row the resident must take the value before it keeps it. A visit costs some microseconds, and this
/// many calls take far longer.
const KEEP_AFTER: u32 = if cfg!(loom) { 1 } else { 1 << 14 };

/// A value that can do work on behalf of threads that could not own it.
pub(crate) trait Serve {
    type Work;

    fn serve(&mut self, work: Self::Work);

    /// Follows work that was queued, whose threads may have gone.
    fn on_drained(&mut self) {}
}

/// Shares a `T` among threads.
pub(crate) struct Ownership<T: Serve> {
    word: AtomicU64,
    /// The resident's identity, or 0 while it uses a kept value. Only the resident writes it.
    door: AtomicUsize,
    can_keep: bool,
    /// A thread that comes only while the resident is away, and so is no reason to stop keeping.
    excused: std::sync::atomic::AtomicUsize,
    /// Releases by the resident since the last one by a visitor. The owner's.
    streak: UnsafeCell<u32>,
    value: UnsafeCell<T>,
    queue: SegQueue<T::Work>,
}

// SAFETY: the cells are reached only through a `Guard`, of which there is one at a time, so values only ever move
// between threads.
unsafe impl<T: Serve<Work: Send> + Send> Sync for Ownership<T> {}

impl<T: Serve> Ownership<T> {
    /// The calling thread becomes the resident.
    pub fn new(value: T) -> Self {
        let can_keep = sync::enable_heavy_fence();
        Self {
            word: AtomicU64::new(if can_keep { OWNED | KEPT } else { 0 }),
            door: AtomicUsize::new(sync::thread_identity()),
            can_keep,
            excused: 0.into(),
            streak: UnsafeCell::new(KEEP_AFTER),
            value: UnsafeCell::new(value),
            queue: SegQueue::new(),
        }
    }

    /// Takes the value unless another thread is using it. Work queued before the call has been done.
    #[inline(always)]
    pub fn try_own(&self) -> Option<Guard<'_, T>> {
        let me = sync::thread_identity();
        if self.door.load(Relaxed) == me {
            self.door.store(0, Relaxed);
            sync::light_fence();
            if self.is_undisturbed() {
                return Some(Guard { ownership: self, resident: me, not_send: PhantomData });
            }
            self.door.store(me, Release);
        }
        self.take().then(|| Guard { ownership: self, resident: 0, not_send: PhantomData })
    }

    /// Lends the value to `work`, if this thread is the resident and keeps it. After `None`, the caller goes on to own the value
    /// or to submit work, which serves a visitor whom this has turned away.
    #[inline(always)]
    pub fn if_kept<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let me = sync::thread_identity();
        if self.door.load(Relaxed) != me {
            std::hint::cold_path();
            return None;
        }
        self.door.store(0, Relaxed);
        sync::light_fence();
        if !self.is_undisturbed() {
            std::hint::cold_path();
            self.door.store(me, Release);
            return None;
        }
        // SAFETY: this thread is inside a kept value, as it would be with a guard, and the reference ends here.
        let result = self.value.with_mut(
            #[inline(always)]
            |value| work(unsafe { &mut *value }),
        );
        self.step_out(me);
        result
    }

    #[inline(always)]
    fn step_out(&self, resident: usize) {
        self.door.store(resident, Release);
        sync::light_fence();
        if !self.is_undisturbed() {
            self.hand_over();
        }
    }

    /// As [`Self::try_own`], but it does not ask for a value that the resident is seen to be using.
    pub fn try_visit(&self) -> Option<Guard<'_, T>> {
        if self.door.load(Relaxed) == 0 { None } else { self.try_own() }
    }

    /// Lets the resident keep the value again straight after a visit by the calling thread.
    pub fn excuse_this_thread(&self) {
        self.excused.store(sync::thread_identity(), Relaxed);
    }

    /// Whether the calling thread is the one that is excused.
    #[inline]
    pub fn is_excused(&self) -> bool {
        self.excused.load(Relaxed) == sync::thread_identity()
    }

    /// Takes the value, for the few operations that need an answer from it. Owners stay only briefly.
    #[inline]
    pub fn own(&self) -> Guard<'_, T> {
        loop {
            match self.try_own() {
                Some(guard) => return guard,
                None => sync::yield_now(),
            }
        }
    }

    /// Has `work` done, now or before the present owner lets go. One thread's work is done in order.
    pub fn submit(&self, work: T::Work) {
        if let Some(mut guard) = self.try_own() {
            return guard.serve(work);
        }
        self.queue.push(work);
        let note = |word| (word & OWNED != 0 && word & (KEPT | WANTED) != KEPT).then_some(word | QUEUED);
        while self.word.fetch_update(Release, Relaxed, note).is_err() {
            if let Some(_guard) = self.try_own() {
                return self.drain();
            }
        }
    }

    /// Whether only the resident has used the value of late.
    #[inline(always)]
    pub fn is_undisturbed(&self) -> bool {
        self.word.load(Relaxed) & FLAGS == OWNED | KEPT
    }

    /// Whether other threads have used the value of late.
    pub fn is_shared(&self) -> bool {
        self.can_keep && !self.is_undisturbed()
    }

    /// Tries to move to plain `OWNED`.
    #[inline(never)]
    fn take(&self) -> bool {
        let mut word = self.word.load(Relaxed);
        loop {
            let next = if word & OWNED == 0 {
                word | OWNED
            } else if word & KEPT == 0 {
                return false;
            } else if self.is_resident() {
                word & !(KEPT | WANTED)
            } else if word & WANTED == 0 {
                word | WANTED
            } else {
                return false;
            };
            match self.word.compare_exchange_weak(word, next, Acquire, Relaxed) {
                Ok(_) if next & WANTED != 0 => return self.claim(next),
                Ok(_) => return self.greet(next),
                Err(now) => word = now,
            }
        }
    }

    /// Claims a kept value, having set `WANTED`. After the fence, either the resident is seen inside, and will see the
    /// flag when it leaves, or it will see the flag before it next enters.
    #[cold]
    fn claim(&self, asked: u64) -> bool {
        let unchanged = |word: u64| (word | QUEUED == asked | QUEUED).then_some(word & !(KEPT | WANTED));
        sync::heavy_fence()
            && self.door.load(Acquire) != 0
            && self.word.fetch_update(Acquire, Relaxed, unchanged).is_ok_and(|word| self.greet(word))
    }

    /// A new owner drains the queue first, which keeps each thread's work in order.
    fn greet(&self, word: u64) -> bool {
        if word & QUEUED != 0 {
            self.drain();
        }
        true
    }

    /// Only the owner calls this, while it holds no reference to the value.
    #[cold]
    fn drain(&self) {
        if self.word.load(Relaxed) & QUEUED != 0 {
            self.word.fetch_and(!QUEUED, Acquire);
        }
        let Some(first) = self.queue.pop() else { return };
        self.value.with_mut(|value| {
            // SAFETY: this thread is the owner, and no other reference to the value is live.
            let value = unsafe { &mut *value };
            value.serve(first);
            while let Some(work) = self.queue.pop() {
                value.serve(work);
            }
            value.on_drained();
        });
    }

    /// Leaves plain `OWNED`.
    #[inline(never)]
    fn release(&self) {
        let keep = !self.is_excused()
            && self.streak.with_mut(|streak| {
                // SAFETY: this thread is still the owner.
                let streak = unsafe { &mut *streak };
                *streak = if self.can_keep && self.is_resident() { streak.saturating_add(1) } else { 0 };
                *streak >= KEEP_AFTER
            });
        let let_go = |word: u64| {
            (word & QUEUED == 0).then_some(if keep { word.wrapping_add(TENANCY) | KEPT } else { word & !OWNED })
        };
        while self.word.fetch_update(AcqRel, Relaxed, let_go).is_err() {
            self.drain();
        }
    }

    /// The resident has left and found that a visitor came, who may have queued work and gone.
    #[cold]
    fn hand_over(&self) {
        if self.take() {
            // SAFETY: this thread has just become the owner.
            self.streak.with_mut(|streak| unsafe { *streak = 0 });
            self.release();
        }
    }

    fn is_resident(&self) -> bool {
        self.door.load(Relaxed) == sync::thread_identity()
    }
}

/// Ownership of the value, until dropped.
pub(crate) struct Guard<'a, T: Serve> {
    ownership: &'a Ownership<T>,
    /// The resident's identity if it entered a kept value, and otherwise 0.
    resident: usize,
    not_send: PhantomData<*mut T>,
}

impl<T: Serve> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard is the only one, and the reference cannot outlive it.
        self.ownership.value.with(|value| unsafe { &*value })
    }
}

impl<T: Serve> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard is the only one, and the reference borrows it exclusively.
        self.ownership.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T: Serve> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.resident == 0 {
            return self.ownership.release();
        }
        self.ownership.step_out(self.resident);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records its work where a test can look without owning it, since owning would drain the queue.
    struct Log(std::sync::Arc<std::sync::Mutex<Vec<u32>>>);

    impl Serve for Log {
        type Work = u32;

        fn serve(&mut self, work: u32) {
            self.0.lock().unwrap().push(work);
        }
    }

    /// Thread `t` submitted `t * each..(t + 1) * each`.
    fn assert_all_done_in_order(log: &[u32], threads: u32, each: u32) {
        for thread in 0..threads {
            assert!(log.iter().copied().filter(|work| work / each == thread).eq(thread * each..(thread + 1) * each));
        }
    }

    #[cfg(not(loom))]
    #[test]
    fn threads_lose_no_work_while_the_resident_keeps_and_gives_up() {
        const EACH: u32 = 20 * KEEP_AFTER;
        let log = std::sync::Arc::default();
        let ownership = &Ownership::new(Log(std::sync::Arc::clone(&log)));
        std::thread::scope(|scope| {
            for thread in 1..3 {
                scope.spawn(move || (thread * EACH..(thread + 1) * EACH).for_each(|work| ownership.submit(work)));
            }
            (0..EACH).for_each(|work| ownership.submit(work));
        });
        assert_all_done_in_order(&log.lock().unwrap(), 3, EACH);
        (0..KEEP_AFTER).for_each(|_| drop(ownership.own()));
        assert!(!ownership.is_shared());
    }

    #[cfg(not(loom))]
    #[test]
    fn an_owner_cannot_own_twice() {
        let ownership = Ownership::new(Log(Default::default()));
        for _ in 0..2 {
            let _guard = ownership.try_own().unwrap();
            assert!(ownership.try_own().is_none());
        }
    }

    /// Loom's cell reports any two owners at once.
    #[cfg(loom)]
    fn check(threads: u32, each: u32, preemptions: usize) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(preemptions);
        model.check(move || {
            let log = std::sync::Arc::default();
            let ownership = std::sync::Arc::new(Ownership::new(Log(std::sync::Arc::clone(&log))));
            let visitors: Vec<_> = (1..threads)
                .map(|thread| {
                    let ownership = ownership.clone();
                    loom::thread::spawn(move || (0..each).for_each(|work| ownership.submit(thread * each + work)))
                })
                .collect();
            for work in 0..each {
                if ownership.if_kept(|log| (work > 0).then(|| log.serve(work))).is_none() {
                    ownership.submit(work);
                }
            }
            visitors.into_iter().for_each(|visitor| visitor.join().unwrap());
            assert_all_done_in_order(&log.lock().unwrap(), threads, each);
        });
    }

    #[cfg(loom)]
    #[test]
    fn loom_resident_and_visitor() {
        check(2, 1, 4);
        check(2, 2, 2);
    }

    #[cfg(loom)]
    #[test]
    fn loom_resident_and_two_visitors() {
        check(3, 1, 1);
    }
}
