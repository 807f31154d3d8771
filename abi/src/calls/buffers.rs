//! The buffers of buffered sends: the process's, a communicator's and a session's.

use std::ffi::c_void;
use std::ptr;

use ironrail::Result;
use ironrail::raw::{self, Attachment, Budget, Comm, Session};

use crate::argument::{Integer, Out};
use crate::{Abi, Calls, Handle};

/// Defines the four calls for each owner.
macro_rules! buffers {
    ($(($($owner:ident: $type:ty)?) $budget:expr => $attach:ident, $detach:ident, $flush:ident, $start_flush:ident;)*) => {
        impl<A: Abi> Calls<A> {$(
            /// Attaches a buffer.
            pub fn $attach($($owner: $type,)? buffer: *mut c_void, size: i64) -> Result<()> {
                const { assert!(A::BSEND_OVERHEAD as usize >= raw::BSEND_OVERHEAD) };
                let address = buffer.expose_provenance();
                $budget.attach(if address == A::BUFFER_AUTOMATIC { Attachment::Automatic } else { Attachment::Memory { address, size } })
            }

            /// Detaches it.
            pub fn $detach($($owner: $type,)? buffer_addr: Out<*mut u8>, size: Out<impl Integer>) -> Result<()> {
                detach::<A>($budget, buffer_addr, size)
            }

            /// Waits for its messages to leave.
            pub fn $flush($($owner: $type)?) -> Result<()> {
                $budget.flush()
            }

            /// Starts to.
            pub fn $start_flush($($owner: $type,)? request: Out<Handle<A>>) -> Result<()> {
                request.set_request($budget.start_flush())
            }
        )*}
    };
}

buffers! {
    () raw::runtime()?.budget() => buffer_attach, buffer_detach, buffer_flush, buffer_iflush;
    (comm: &Comm) comm.budget() => comm_attach_buffer, comm_detach_buffer, comm_flush_buffer, comm_iflush_buffer;
    (session: &Session) session.budget() =>
        session_attach_buffer, session_detach_buffer, session_flush_buffer, session_iflush_buffer;
}

fn detach<A: Abi>(budget: Budget, buffer_addr: Out<*mut u8>, size: Out<impl Integer>) -> Result<()> {
    let (address, bytes) = match budget.detach()? {
        Some(Attachment::Memory { address, size }) => (address, size),
        Some(Attachment::Automatic) => (A::BUFFER_AUTOMATIC, 0),
        None => (0, 0),
    };
    buffer_addr.set(ptr::with_exposed_provenance_mut(address));
    size.set_or_undefined::<A>(Some(bytes));
    Ok(())
}
