//! Writing a collective once for its three forms.

/// Defines the blocking, non-blocking and persistent methods of each collective. The parameters are those before the
/// communicator. The body describes the call to `ironrail::raw`, and is an unsafe block for that purpose.
macro_rules! collectives {
    ($($blocking:ident, $started:ident, $persistent:ident($($name:ident: $type:ty),*) |$call:ident| $body:block)*) => {
        #[allow(unused_unsafe, reason = "a barrier has no memory")]
        impl<A: $crate::Abi> $crate::Calls<A> {$(
            /// The blocking form.
            #[inline(always)]
            pub fn $blocking($($name: $type,)* comm: &ironrail::raw::Comm) -> ironrail::Result<()> {
                let $call = comm.blocking();
                // SAFETY: the promises of `Address` and `Array`.
                unsafe { $body }
            }

            /// The non-blocking form.
            pub fn $started(
                $($name: $type,)*
                comm: &ironrail::raw::Comm,
                request: $crate::argument::Out<$crate::Handle<A>>,
            ) -> ironrail::Result<()> {
                // SAFETY: as above.
                request.set_request(unsafe { comm.start_collective(|$call| $body) }?)
            }

            /// The persistent form.
            pub fn $persistent(
                $($name: $type,)*
                comm: &ironrail::raw::Comm,
                _: $crate::calls::info::Hints,
                request: $crate::argument::Out<$crate::Handle<A>>,
            ) -> ironrail::Result<()> {
                // SAFETY: as above.
                request.set_request(comm.plan_collective(|$call| unsafe { $body })?)
            }
        )*}
    };
}
