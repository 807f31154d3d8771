//! Enumerations, events and their sources. The standard lets a library have none, so no index, name or handle is valid.

use ironrail::Result;

use super::refusal;
use crate::argument::Out;
use crate::{Abi, Argument, Calls};

/// An argument of any type, which is not looked at.
pub struct Unread;

macro_rules! unread {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<A: Abi, $($generics)*> Argument<A, $type> for Unread {
            unsafe fn convert(_: $type, _: &'static str) -> Result<Self> {
                Ok(Unread)
            }
        }
    )*};
}

unread!([] i32, [B] crate::Handle<A, B>, [T] *mut T, [T] *const T, [F] Option<F>);

/// Defines calls that return one code, whatever their arguments.
macro_rules! refusals {
    ($($code:ident: $($name:ident($($parameter:tt)*))*;)*) => {
        impl<A: Abi> Calls<A> {$($(
            #[doc = concat!("Returns `MPI_", stringify!($code), "`.")]
            pub fn $name($($parameter: Unread),*) -> Result<()> {
                Err(refusal(A::$code))
            }
        )*)*}
    };
}

refusals! {
    T_ERR_INVALID_NAME: t_event_get_index(_ _);
    T_ERR_INVALID_INDEX:
        t_event_get_info(_ _ _ _ _ _ _ _ _ _ _ _)
        t_event_handle_alloc(_ _ _ _)
        t_source_get_info(_ _ _ _ _ _ _ _ _)
        t_source_get_timestamp(_ _);
    T_ERR_INVALID_HANDLE:
        t_enum_get_info(_ _ _ _)
        t_enum_get_item(_ _ _ _ _)
        t_event_callback_get_info(_ _ _)
        t_event_callback_set_info(_ _ _)
        t_event_copy(_ _)
        t_event_get_source(_ _)
        t_event_get_timestamp(_ _)
        t_event_handle_free(_ _ _)
        t_event_handle_get_info(_ _)
        t_event_handle_set_info(_ _)
        t_event_read(_ _ _)
        t_event_register_callback(_ _ _ _ _)
        t_event_set_dropped_handler(_ _);
}

impl<A: Abi> Calls<A> {
    /// `MPI_T_event_get_num`.
    pub fn t_event_get_num(num_events: Out<i32>) -> Result<()> {
        num_events.set(0);
        Ok(())
    }

    /// `MPI_T_source_get_num`.
    pub fn t_source_get_num(num_sources: Out<i32>) -> Result<()> {
        Self::t_event_get_num(num_sources)
    }
}
