//! What Ironrail loads.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use crate::header::{self, Call, Host, HostTeam, Members, Setting, Table};
use crate::link;
use crate::protocol::{MOST_MEMBERS, Signature};
use crate::session::{self, Session};

static HOST: OnceLock<&'static Host> = OnceLock::new();

const SETTINGS: &[Setting] = &[
    Setting(c"controller".as_ptr(), c"".as_ptr(), c"Where the controller listens. `ironrail sdn` sets it.".as_ptr()),
    Setting(c"key".as_ptr(), c"".as_ptr(), c"By which the controller knows its job. `ironrail sdn` sets it.".as_ptr()),
    Setting(null(), null(), null()),
];

#[unsafe(export_name = "ironrail_component")]
static TABLE: Table = Table {
    version: header::VERSION,
    collectives: (1 << header::COLLECTIVES.len()) - 1,
    name: c"sdn".as_ptr(),
    summary: c"Tells `ironrail sdn` where the program is, and broadcasts through the switches.".as_ptr(),
    settings: SETTINGS.as_ptr(),
    open,
    query,
    init,
    serve,
    finalize,
    close,
    kernel: None,
    map: None,
    quiesce,
    resume: None,
};

unsafe extern "C" fn open(host: &'static Host, values: &[*const c_char; 2]) -> c_int {
    // SAFETY: there is a string for each setting.
    let [controller, key] = values.map(|value| unsafe { CStr::from_ptr(value) }.to_string_lossy().trim().to_owned());
    HOST.get_or_init(|| host);
    link::configure(controller, key);
    header::OK
}

extern "C" fn query(members: &Members) -> c_int {
    let hosts = members.hosts();
    if link::may_serve() && hosts.len() <= MOST_MEMBERS && hosts.iter().any(|&host| host != hosts[0]) { 100 } else { 0 }
}

unsafe extern "C" fn init(team: *mut c_void, state: &mut *mut c_void) -> c_int {
    let Some(host) = HOST.get() else { return header::DECLINED };
    // SAFETY: `finalize` drops the session, and the team with it.
    match Session::open(unsafe { HostTeam::new(host, team) }) {
        Ok(Some(session)) => {
            *state = Box::into_raw(Box::new(session)).cast();
            header::OK
        }
        Ok(None) => header::DECLINED,
        Err(_) => header::FAILED,
    }
}

unsafe extern "C" fn serve(state: *mut c_void, call: &Call) -> c_int {
    // SAFETY: `init` made it.
    let session = unsafe { &*state.cast::<Session>() };
    let Some(&(kind, has_root)) = header::COLLECTIVES.get(call.collective as usize) else { return header::DECLINED };
    let signature = Signature { kind: kind.into(), root: has_root.then_some(call.root), bytes: call.bytes as u64 };
    if call.collective != header::BROADCAST || !session.has_tree_for(call.bytes) {
        session.announce(signature);
        return header::DECLINED;
    }
    // SAFETY: a broadcast's output has so many bytes, which are more than none, and is ours for the call.
    let message = unsafe { std::slice::from_raw_parts_mut(call.output, call.bytes) };
    match session.broadcast(signature, message, call.root) {
        Ok(true) => header::OK,
        Ok(false) => header::DECLINED,
        Err(_) => header::FAILED,
    }
}

unsafe extern "C" fn finalize(state: *mut c_void) {
    // SAFETY: `init` made it, and it is not used again.
    drop(unsafe { Box::from_raw(state.cast::<Session>()) });
}

extern "C" fn close() {
    link::close();
}

/// A job that is saved may be resumed anywhere, so its plan ends here.
extern "C" fn quiesce() {
    link::report("the job was quiesced".into());
    session::close_all_sockets();
}
