//! libibverbs, loaded at run time.
//!
//! Only types are taken from `ibverbs-sys`: naming one of its functions would make the library a link-time need.
//! Its headers may be newer or older than the installed library, so structures that the library fills are zeroed first,
//! and every C enum is matched as an integer, with a case for values that we do not know.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::OnceLock;

use ibverbs_sys::*;

use crate::{Error, Result};

/// Declares a table of a library's functions, and how to load it. Those after `optional` may be absent.
macro_rules! functions {
    (
        $(#[$doc:meta])* $table:ident;
        $($name:ident($($argument:ty),*) $(-> $result:ty)?;)*
        $([optional] $(#[$why:meta])* $extra:ident() -> $extra_result:ty;)*
    ) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub(crate) struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            $($(#[$why])* pub $extra: Option<unsafe extern "C" fn() -> $extra_result>,)*
        }

        impl $table {
            fn load(file: &str) -> Result<Self, libloading::Error> {
                // SAFETY: rdma-core's initialisers have no preconditions, the signatures are those of its headers, and
                // the library is never unloaded, so the pointers stay valid.
                unsafe {
                    let library = libloading::Library::new(file)?;
                    let functions = Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        $($extra: library.get(stringify!($extra).as_bytes()).ok().map(|symbol| *symbol),)*
                    };
                    std::mem::forget(library);
                    Ok(functions)
                }
            }
        }
    };
}
pub(crate) use functions;

functions! {
    /// The functions that libibverbs exports. Those of the data path are in each context's `ops`.
    Library;
    ibv_fork_init() -> c_int;
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_get_device_guid(*mut ibv_device) -> u64;
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    ibv_query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    _ibv_query_gid_ex(*mut ibv_context, u32, u32, *mut ibv_gid_entry, u32, usize) -> c_int;
    ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(*mut ibv_async_event);
    ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_int) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    ibv_destroy_cq(*mut ibv_cq) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(*mut ibv_cq, c_uint);
    ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_modify_srq(*mut ibv_srq, *mut ibv_srq_attr, c_int) -> c_int;
    ibv_destroy_srq(*mut ibv_srq) -> c_int;
    ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
    ibv_create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    ibv_destroy_ah(*mut ibv_ah) -> c_int;
    ibv_attach_mcast(*mut ibv_qp, *const ibv_gid, u16) -> c_int;
    ibv_detach_mcast(*mut ibv_qp, *const ibv_gid, u16) -> c_int;
    [optional]
    /// Absent before rdma-core 35.
    ibv_is_fork_initialized() -> c_uint;
}

impl Library {
    pub(crate) fn get() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        LIBRARY
            .get_or_init(|| Self::load("libibverbs.so.1").map_err(|error| error.to_string()))
            .as_ref()
            .map_err(|reason| Error::LibraryMissing { reason: reason.clone() })
    }
}

/// Interprets a status. Verbs return zero, an error number (negated by some providers), or -1 with `errno` set.
pub(crate) fn status(code: c_int) -> std::io::Result<()> {
    match code {
        0 => Ok(()),
        -1 => Err(std::io::Error::last_os_error()),
        _ => Err(std::io::Error::from_raw_os_error(code.wrapping_abs())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_unsuitable_library_is_an_error_that_names_what_is_absent() {
        for (file, absent) in [("libibverbs-absent.so.1", "libibverbs-absent"), ("libc.so.6", "ibv_fork_init")] {
            let reason = Library::load(file).err().unwrap().to_string();
            assert!(reason.contains(absent), "{reason}");
        }
    }
}
