//! What this rank waits for, as the launcher is told when it asks.

use std::mem::discriminant;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::Duration;

use ironrail_bootstrap::hotline::{Item, Matter, Ranks, Standing};
use ironrail_transport::{ContextId, Rank, Survey};
use rustc_hash::FxHashMap;

use crate::raw::{Comm, Runtime};

/// A rank is stuck if it is found waiting twice, this far apart, and nothing has moved.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// How many matters of each kind it tells of.
const MOST_OF_A_KIND: usize = 16;

static LAST_CALL: AtomicPtr<&'static str> = AtomicPtr::new(ptr::null_mut());

/// Names a function that is about to run, and may wait.
#[inline(always)]
pub fn note_call(name: &'static &'static str) {
    LAST_CALL.store(ptr::from_ref(name).cast_mut(), Relaxed);
}

/// From [`Runtime::note_wait`].
pub(in crate::raw) struct Note<'a>(&'a Runtime, usize);

impl Drop for Note<'_> {
    fn drop(&mut self) {
        self.0.sentry.waits.lock().remove(self.1);
    }
}

impl Runtime {
    /// Has reports show a wait that the transport knows nothing of, while the result is kept.
    pub(in crate::raw) fn note_wait(&self, context: ContextId, matter: Matter) -> Note<'_> {
        Note(self, self.sentry.waits.lock().insert((context, matter)))
    }

    fn survey(&self) -> Survey {
        let (mut survey, waits) = (self.endpoint.survey(), self.sentry.waits.lock());
        survey.is_waiting |= !waits.is_empty();
        survey.matters.extend(waits.iter().map(|(_, &wait)| wait));
        survey
    }

    pub(super) fn standing(&self) -> Standing {
        let progress = || {
            let is_traffic = |name: &str| ["coll.", "lock.", "accumulate."].iter().any(|it| name.starts_with(it));
            let counters = self.counters().into_iter();
            counters.filter(|(name, _)| name.ends_with(".messages") || is_traffic(name)).collect::<Vec<_>>()
        };
        let (first, before) = (self.survey(), progress());
        std::thread::sleep(BETWEEN_LOOKS);
        let (last, after) = (self.survey(), progress());
        let is_still = before == after && first.matters == last.matters && !first.is_moving && !last.is_moving;

        let comms = self.communicators();
        let mut places: FxHashMap<_, _> =
            comms.iter().map(|comm| (comm.whole().context(), (comm.clone(), "communicator"))).collect();
        places.extend(self.windows.lock().contexts().map(|(context, comm)| (context, (comm.clone(), "window"))));
        let busy = comms.iter().filter(|comm| comm.collectives.is_busy()).map(|comm| comm.whole().context());
        let busy: Vec<_> = busy.collect();
        // The collective says more than its messages.
        let is_implied = |&(context, matter): &_| matches!(matter, Matter::Step { .. }) && busy.contains(&context);
        let others = last.matters.into_iter().filter(|matter| !is_implied(matter));

        let (mut items, mut omitted, mut counts) = (Vec::new(), 0, FxHashMap::default());
        for (context, matter) in busy.iter().map(|&context| (context, Matter::Collective)).chain(others) {
            match counts.entry(discriminant(&matter)).and_modify(|count| *count += 1).or_insert(1) {
                ..=MOST_OF_A_KIND => items.push(item(context, places.get(&context), matter)),
                _ => omitted += 1,
            }
        }
        Standing {
            // SAFETY: the pointer is null or was a `&'static &'static str`.
            call: unsafe { LAST_CALL.load(Relaxed).as_ref() }.map(ToString::to_string),
            is_waiting: last.is_waiting,
            is_stuck: first.is_waiting && last.is_waiting && is_still,
            is_leaving: self.sentry.is_leaving.load(Relaxed),
            items,
            omitted,
        }
    }
}

fn item(context: ContextId, place: Option<&(Arc<Comm>, &str)>, mut matter: Matter) -> Item {
    let Some((comm, noun)) = place else {
        return Item {
            context: context.0,
            place: "a communicator that this rank has freed, or not yet made".into(),
            members: Ranks::default(),
            matter,
        };
    };
    if let Matter::Unmatched { from, .. } = &mut matter {
        *from = comm.team().members().get(Rank(*from)).map_or(u32::MAX, |peer| peer.0);
    }
    let place = match &comm.name()[..] {
        [] => format!("an unnamed {noun} of {} ranks", comm.whole().size()),
        name => String::from_utf8_lossy(name).into_owned(),
    };
    let members = comm.whole().members().iter().map(|peer| peer.0);
    let is_general = matches!(matter, Matter::Collective | Matter::Receive { from: None, .. });
    Item { context: context.0, place, members: if is_general { members.collect() } else { Ranks::default() }, matter }
}
