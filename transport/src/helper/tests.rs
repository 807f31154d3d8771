//! Loom's search for a lost wake-up, over the real ownership, duty, shift and summons, with a model of the kernel.
//!
//! Each test runs some threads to their end, and then lets the helper wake for as long as anything would wake it. No
//! thread of the program ever comes back, so what is unfinished then would have waited for ever.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use loom::sync::atomic::AtomicBool;

use super::alarm::{Alarm, Cause};
use super::shift::Shift;
use super::{Charge, Duty, Need, Post};
use crate::channel::shm::summons::Summons;
use crate::ownership::{Ownership, Serve};

/// The kernel's state. Its operations are system calls, which are atomic and ordered, so loom need not weaken them.
#[derive(Default)]
struct Kernel(std::sync::Mutex<Bells>, loom::sync::atomic::AtomicU32);

#[derive(Default)]
struct Bells {
    timer: bool,
    listening: bool,
    readable: bool,
}

impl Kernel {
    fn call<R>(&self, call: impl FnOnce(&mut Bells) -> R) -> R {
        self.1.fetch_add(1, SeqCst);
        call(&mut self.0.lock().unwrap())
    }

    fn wakes_helper(&self) -> Option<Cause> {
        self.call(|bells| {
            let rung = bells.listening && bells.readable;
            bells.listening &= !rung;
            std::mem::take(&mut bells.timer).then_some(Cause::Timer).or(rung.then_some(Cause::Channel))
        })
    }
}

impl Alarm for Arc<Kernel> {
    fn set_timer(&self, _: Duration) {
        self.call(|bells| bells.timer = true);
    }

    fn listen(&self) {
        self.call(|bells| bells.listening = true);
    }
}

/// What a peer sees of a rank.
#[derive(Default)]
struct Mailbox {
    announced: AtomicBool,
    summons: Summons,
    kernel: Arc<Kernel>,
    completed: std::sync::atomic::AtomicBool,
}

impl Mailbox {
    fn announce(&self) {
        self.announced.store(true, Relaxed);
        if self.summons.is_wanted_after_publishing() {
            self.kernel.call(|bells| bells.readable = true);
        }
    }
}

/// One receive. Matching it takes a poll, and completing it takes another, as a read's would.
struct Model {
    duty: Duty<Arc<Kernel>>,
    mailbox: Arc<Mailbox>,
    need: Need,
}

enum Work {
    Receive,
    Mind,
}

impl Serve for Model {
    type Work = Work;

    fn serve(&mut self, work: Work) {
        match work {
            Work::Receive => {
                self.need = Need::Answers;
                self.duty.note(self.need);
            }
            Work::Mind => self.mind(),
        }
    }

    fn on_drained(&mut self) {
        self.mind();
    }
}

impl Charge for Model {
    type Alarm = Arc<Kernel>;

    fn duty(&mut self) -> &mut Duty<Arc<Kernel>> {
        &mut self.duty
    }

    fn need(&self) -> Need {
        self.need
    }

    fn poll(&mut self) -> bool {
        self.need = match self.need {
            Need::Answers if self.mailbox.announced.load(Relaxed) => Need::Everything,
            Need::Everything => Need::Nothing,
            _ => return false,
        };
        self.mailbox.completed.store(self.need == Need::Nothing, Relaxed);
        self.duty.note(self.need);
        true
    }

    fn acknowledge(&mut self) {
        self.mailbox.kernel.call(|bells| bells.readable = false);
        self.duty.on_acknowledged();
    }

    fn listen(&mut self) {
        self.mailbox.summons.ask();
    }

    fn arm(&mut self) {}
}

struct Rank {
    engine: Ownership<Model>,
    post: Arc<Post<Arc<Kernel>>>,
    mailbox: Arc<Mailbox>,
}

impl Rank {
    fn leave(&self) {
        if self.post.must_mind() {
            self.engine.submit(Work::Mind);
        }
    }

    fn start_receive(&self) {
        self.engine.submit(Work::Receive);
        self.leave();
    }

    /// A blocking call that waits for something else.
    fn block(&self, meanwhile: impl FnOnce(&mut Model)) {
        assert!(self.post.arrive());
        if let Some(mut engine) = self.engine.try_own() {
            meanwhile(&mut engine);
        }
        if self.post.depart() {
            self.engine.submit(Work::Mind);
        }
    }

    /// False if the helper sleeps on.
    fn help(&self) -> bool {
        let cause = self.mailbox.kernel.wakes_helper();
        cause.map(|cause| Shift::default().wake(&self.post, &self.engine, cause, Some)).is_some()
    }
}

type Part = fn(&Rank);

/// Runs `before`, and then `parts` at once, the first of them on the engine's resident thread.
fn check(preemptions: usize, before: Part, parts: &'static [Part]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(preemptions));
    model.check(move || {
        let mailbox = Arc::<Mailbox>::default();
        let post = Arc::new(Post::new(mailbox.kernel.clone(), Duration::from_micros(1)));
        let model = Model { duty: Duty::new(post.clone(), true), mailbox: mailbox.clone(), need: Need::Nothing };
        let rank = Arc::new(Rank { engine: Ownership::new(model), post, mailbox });
        before(&rank);
        let spawn = |part: &'static Part| {
            let rank = rank.clone();
            loom::thread::spawn(move || part(&rank))
        };
        let threads: Vec<_> = parts[1..].iter().map(spawn).collect();
        parts[0](&rank);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        // Loom may let a load see a store that its own thread has overwritten, if two threads raced to store. Every
        // waiter has stored 0 last, so storing it again changes nothing but that.
        let _unminded = rank.post.depart();
        while rank.help() {}
        assert!(rank.mailbox.completed.load(Relaxed), "the helper sleeps, and the receive is unfinished");
    });
}

const NOTHING: Part = |_| ();
const ANNOUNCE: Part = |rank| rank.mailbox.announce();
const HELP: Part = |rank| _ = rank.help();
const SUMMONED: Part = |rank| {
    rank.start_receive();
    rank.mailbox.announce();
};

const BACKED_OFF: Part = |rank| {
    SUMMONED(rank);
    rank.post.come_later();
};

#[test]
fn loom_an_announcement_races_with_leaving() {
    check(3, NOTHING, &[Rank::start_receive, ANNOUNCE, HELP]);
}

#[test]
fn loom_the_helper_hands_back_to_a_thread_that_is_departing() {
    check(2, BACKED_OFF, &[|rank| rank.block(|_| ()), HELP]);
}

#[test]
fn loom_a_waiter_takes_the_helpers_wake_up() {
    check(2, Rank::start_receive, &[|rank| rank.block(Charge::acknowledge), ANNOUNCE, HELP]);
}

#[test]
fn loom_a_waiter_matches_and_departs() {
    check(2, SUMMONED, &[|rank| rank.block(|engine| _ = engine.poll()), HELP]);
}

#[test]
fn loom_a_receive_is_queued_behind_a_thread_that_does_not_mind() {
    check(3, ANNOUNCE, &[|rank| drop(rank.engine.try_own()), Rank::start_receive]);
}

#[test]
fn loom_a_receive_is_queued_behind_the_helper() {
    let stale_timer: Part = |rank| {
        rank.mailbox.announce();
        rank.post.come_later();
    };
    check(1, stale_timer, &[Rank::start_receive, HELP]);
}

/// The helper wakes while the first is certainly waiting, and the second may have hidden that.
#[test]
fn loom_two_waiters_depart() {
    const FIRST: Part = |rank| {
        assert!(rank.post.arrive());
        HELP(rank);
        if rank.post.depart() {
            rank.engine.submit(Work::Mind);
        }
    };
    check(1, BACKED_OFF, &[FIRST, |rank| rank.block(|_| ())]);
}
