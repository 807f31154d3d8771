//! The calls that a trace tells apart.

/// What a rank is mostly doing while it is in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Sending or starting something.
    Sending,
    /// Waiting for a message or a request, or polling for one in vain.
    Receiving,
    /// Taking part in a blocking collective.
    Collective,
    /// Waiting for a window's lock, epoch or accesses.
    Synchronising,
    /// Using a file.
    File,
}

impl Activity {
    /// Every one, in order.
    pub const ALL: [Activity; 5] = [Self::Sending, Self::Receiving, Self::Collective, Self::Synchronising, Self::File];

    /// Whether the call cannot return until another rank has done its part.
    pub fn is_waiting(self) -> bool {
        !matches!(self, Activity::Sending | Activity::File)
    }
}

macro_rules! calls {
    ($($($call:ident)* => $activity:ident;)*) => {
        /// An MPI function. Its position is its code in a trace, so new ones go at the end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, non_camel_case_types, reason = "these are the standard's names")]
        pub enum Call {
            $($($call,)*)*
        }

        impl Call {
            /// Every one, in order.
            pub const ALL: &[Call] = &[$($(Call::$call,)*)*];

            /// Its name in C.
            pub fn name(self) -> &'static str {
                [$($(concat!("MPI_", stringify!($call)),)*)*][self as usize]
            }

            /// What its time counts as.
            pub fn activity(self) -> Activity {
                match self {
                    $($(Call::$call)|* => Activity::$activity,)*
                }
            }
        }
    };
}

calls! {
    Send Bsend Rsend Isend Ibsend Issend Irsend Irecv Imrecv Isendrecv Start Pready => Sending;
    Ssend Recv Mrecv Sendrecv Probe Mprobe Iprobe Improbe Parrived => Receiving;
    Wait Waitall Waitany Waitsome Test Testall Testany Testsome Request_get_status => Receiving;
    Barrier Bcast Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv => Collective;
    Reduce Allreduce Reduce_scatter Scan Exscan Neighbor_allgather Neighbor_alltoall => Collective;
    Ibarrier Ibcast Igather Igatherv Iscatter Iscatterv Iallgather Iallgatherv Ialltoall Ialltoallv => Sending;
    Ireduce Iallreduce Ireduce_scatter Iscan Iexscan Ineighbor_allgather Ineighbor_alltoall Comm_idup => Sending;
    Comm_dup Comm_split Comm_create Cart_create Graph_create Dist_graph_create => Collective;
    Intercomm_create Intercomm_merge Comm_spawn Comm_accept Comm_connect Win_create Win_free => Collective;
    Put Get Accumulate Get_accumulate Compare_and_swap Win_post => Sending;
    Win_fence Win_start Win_complete Win_wait Win_test Win_lock Win_unlock Win_lock_all Win_unlock_all => Synchronising;
    Win_flush Win_flush_local Win_flush_all Win_flush_local_all => Synchronising;
    File_open File_close File_sync File_set_view File_set_size File_read File_write File_read_all File_write_all => File;
    File_iread File_iwrite File_iread_all File_iwrite_all => File;
}

impl Call {
    /// Whether it only looks, so that a program may make it millions of times in a row.
    #[inline]
    pub fn is_poll(self) -> bool {
        use Call::*;
        matches!(
            self,
            Iprobe | Improbe | Parrived | Test | Testall | Testany | Testsome | Request_get_status | Win_test
        )
    }

    /// Whether its bytes go to its peer. Those of a receive are counted by their sender, and those of a get come from the peer.
    #[inline]
    pub fn gives(self) -> bool {
        !matches!(self, Call::Recv | Call::Irecv | Call::Get)
    }
}
