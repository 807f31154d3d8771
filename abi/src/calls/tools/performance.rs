//! Performance variables: the counters, under the names that `IRONRAIL_STATS=1` prints. Some appear only with their first count.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};

use ironrail::{Result, raw};
use parking_lot::Mutex;

use super::{TOOLS, Tools, give, give_index, give_text, nth, refusal};
use crate::argument::{Array, Out};
use crate::{Abi, Calls, Handle, WideHandle};

/// The names of those that say how much there is, and not how often something has happened, end so.
const LEVELS: [&str; 4] = [".rails", ".peers", ".routes", ".peak_bytes"];

/// A session's reading of one counter. One that is a level always runs, and is never reset.
pub(super) struct Meter {
    name: String,
    /// What it had counted when it was last stopped or set.
    total: u64,
    /// If it runs, the counter's value then.
    since: Option<u64>,
}

impl Meter {
    fn read(&self, now: u64) -> u64 {
        self.total.wrapping_add(self.since.map_or(0, |since| now.saturating_sub(since)))
    }

    fn set(&mut self, value: u64, now: u64) {
        (self.total, self.since) = (value, self.since.and(Some(now)));
    }
}

fn is_level(name: &str) -> bool {
    LEVELS.iter().any(|end| name.ends_with(end))
}

fn class<A: Abi>(name: &str) -> i32 {
    if is_level(name) { A::T_PVAR_CLASS_LEVEL } else { A::T_PVAR_CLASS_COUNTER }
}

/// The counters now, or as they were last seen if MPI has ended.
pub(in crate::calls) fn readings() -> BTreeMap<String, u64> {
    static LAST: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    let mut last = LAST.lock();
    if let Ok(runtime) = raw::runtime() {
        *last = runtime.counters();
    }
    last.clone()
}

impl Tools {
    pub(super) fn counters(&mut self) -> &[String] {
        let mut new = readings();
        self.counters.iter().for_each(|known| _ = new.remove(known));
        self.counters.extend(new.into_keys());
        &self.counters
    }

    fn session<A: Abi>(&mut self, session: WideHandle<A>) -> Result<&mut BTreeMap<u64, Meter>> {
        self.sessions.get_mut(&session.bits()).ok_or_else(|| refusal(A::T_ERR_INVALID_SESSION))
    }
}

/// Gives `act` a meter and its counter's value. For a level it returns `if_level` instead, if there is one.
fn with_meter<A: Abi>(
    session: WideHandle<A>,
    handle: WideHandle<A>,
    if_level: Option<i32>,
    act: impl FnOnce(&mut Meter, u64) -> Result<()>,
) -> Result<()> {
    let mut tools = TOOLS.lock();
    let meter = tools.session(session)?.get_mut(&handle.bits()).ok_or_else(|| refusal(A::T_ERR_INVALID_HANDLE))?;
    match if_level.filter(|_| is_level(&meter.name)) {
        Some(code) => Err(refusal(code)),
        None => {
            let now = readings().get(&meter.name).copied().unwrap_or(0);
            act(meter, now)
        }
    }
}

/// The same for a handle that may be `MPI_T_PVAR_ALL_HANDLES`, which leaves the levels out.
fn with_meters<A: Abi>(
    session: WideHandle<A>,
    handle: WideHandle<A>,
    if_level: i32,
    act: fn(&mut Meter, u64),
) -> Result<()> {
    if !handle.is(A::T_PVAR_ALL_HANDLES) {
        return with_meter(session, handle, Some(if_level), |meter, now| {
            act(meter, now);
            Ok(())
        });
    }
    let readings = readings();
    for meter in TOOLS.lock().session(session)?.values_mut().filter(|meter| !is_level(&meter.name)) {
        let now = readings.get(&meter.name).copied().unwrap_or(0);
        act(meter, now);
    }
    Ok(())
}

impl Array<c_void> {
    fn value(&self) -> Result<u64> {
        // SAFETY: it holds one value of the variable's type.
        unsafe { self.cast::<u64>().cells(1).map(|cells| cells[0].get()) }
    }

    fn set_value(&self, value: u64) -> Result<()> {
        // SAFETY: it has room for one value of the variable's type.
        unsafe { self.cast::<u64>().cells(1).map(|cells| cells[0].set(value)) }
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_T_pvar_get_num`.
    pub fn t_pvar_get_num(num_pvar: Out<i32>) -> Result<()> {
        num_pvar.set(TOOLS.lock().counters().len() as i32);
        Ok(())
    }

    /// `MPI_T_pvar_get_index`.
    pub fn t_pvar_get_index(name: &[u8], var_class: i32, pvar_index: Out<i32>) -> Result<()> {
        give_index::<A>(
            TOOLS.lock().counters().iter().position(|known| known.as_bytes() == name && class::<A>(known) == var_class),
            pvar_index,
        )
    }

    /// `MPI_T_pvar_get_info`.
    pub fn t_pvar_get_info(
        pvar_index: i32,
        name: Array<c_char>,
        name_len: Option<Out<i32>>,
        verbosity: Option<Out<i32>>,
        var_class: Option<Out<i32>>,
        datatype: Option<Out<Handle<A>>>,
        enumtype: Option<Out<WideHandle<A>>>,
        desc: Array<c_char>,
        desc_len: Option<Out<i32>>,
        bind: Option<Out<i32>>,
        readonly: Option<Out<i32>>,
        continuous: Option<Out<i32>>,
        atomic: Option<Out<i32>>,
    ) -> Result<()> {
        let counter = nth::<A, _>(TOOLS.lock().counters(), pvar_index)?.clone();
        give(verbosity, A::T_VERBOSITY_TUNER_BASIC);
        give(var_class, class::<A>(&counter));
        give(datatype, Handle::new(A::UNSIGNED_LONG_LONG));
        give(enumtype, Handle::new(A::T_ENUM_NULL));
        give(bind, A::T_BIND_NO_OBJECT);
        give(readonly, is_level(&counter).into());
        give(continuous, is_level(&counter).into());
        give(atomic, (!is_level(&counter)).into());
        give_text(name, name_len, &counter).and(give_text(desc, desc_len, ""))
    }

    /// `MPI_T_pvar_session_create`.
    pub fn t_pvar_session_create(session: Out<WideHandle<A>>) -> Result<()> {
        let mut tools = TOOLS.lock();
        session.set(tools.new_handle()?);
        tools.sessions.insert(session.get().bits(), BTreeMap::new());
        Ok(())
    }

    /// `MPI_T_pvar_session_free`.
    pub fn t_pvar_session_free(session: Out<WideHandle<A>>) -> Result<()> {
        TOOLS.lock().sessions.remove(&session.get().bits()).ok_or_else(|| refusal(A::T_ERR_INVALID_SESSION))?;
        session.set(Handle::new(A::T_PVAR_SESSION_NULL));
        Ok(())
    }

    /// `MPI_T_pvar_handle_alloc`.
    pub fn t_pvar_handle_alloc(
        session: WideHandle<A>,
        pvar_index: i32,
        _object: *mut c_void,
        handle: Out<WideHandle<A>>,
        count: Out<i32>,
    ) -> Result<()> {
        let mut tools = TOOLS.lock();
        let (name, new) = (nth::<A, _>(tools.counters(), pvar_index)?.clone(), tools.new_handle::<A>()?);
        tools.session(session)?.insert(new.bits(), Meter { since: is_level(&name).then_some(0), total: 0, name });
        handle.set(new);
        count.set(1);
        Ok(())
    }

    /// `MPI_T_pvar_handle_free`.
    pub fn t_pvar_handle_free(session: WideHandle<A>, handle: Out<WideHandle<A>>) -> Result<()> {
        TOOLS.lock().session(session)?.remove(&handle.get().bits()).ok_or_else(|| refusal(A::T_ERR_INVALID_HANDLE))?;
        handle.set(Handle::new(A::T_PVAR_HANDLE_NULL));
        Ok(())
    }

    /// `MPI_T_pvar_start`.
    pub fn t_pvar_start(session: WideHandle<A>, handle: WideHandle<A>) -> Result<()> {
        with_meters(session, handle, A::T_ERR_PVAR_NO_STARTSTOP, |meter, now| meter.since = meter.since.or(Some(now)))
    }

    /// `MPI_T_pvar_stop`.
    pub fn t_pvar_stop(session: WideHandle<A>, handle: WideHandle<A>) -> Result<()> {
        with_meters(session, handle, A::T_ERR_PVAR_NO_STARTSTOP, |meter, now| {
            (meter.total, meter.since) = (meter.read(now), None)
        })
    }

    /// `MPI_T_pvar_reset`.
    pub fn t_pvar_reset(session: WideHandle<A>, handle: WideHandle<A>) -> Result<()> {
        with_meters(session, handle, A::T_ERR_PVAR_NO_WRITE, |meter, now| meter.set(0, now))
    }

    /// `MPI_T_pvar_read`.
    pub fn t_pvar_read(session: WideHandle<A>, handle: WideHandle<A>, buf: Array<c_void>) -> Result<()> {
        with_meter(session, handle, None, |meter, now| buf.set_value(meter.read(now)))
    }

    /// `MPI_T_pvar_readreset`.
    pub fn t_pvar_readreset(session: WideHandle<A>, handle: WideHandle<A>, buf: Array<c_void>) -> Result<()> {
        with_meter(session, handle, Some(A::T_ERR_PVAR_NO_WRITE), |meter, now| {
            buf.set_value(meter.read(now)).map(|()| meter.set(0, now))
        })
    }

    /// `MPI_T_pvar_write`.
    pub fn t_pvar_write(session: WideHandle<A>, handle: WideHandle<A>, buf: Array<c_void>) -> Result<()> {
        with_meter(session, handle, Some(A::T_ERR_PVAR_NO_WRITE), |meter, now| {
            buf.value().map(|value| meter.set(value, now))
        })
    }
}
