//! MPICH's own functions. A program that is linked with `-z now` does not start without every one that it names.

use ironrail_abi::{Constants, entry};

use crate::Mpich;

/// Defines the questions whether buffers may be in a kind of GPU's memory. They may not.
macro_rules! gpu_queries {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i32 {
            0
        }
    )*};
}
gpu_queries!(MPIX_Query_cuda_support MPIX_Query_hip_support MPIX_Query_ze_support);

#[unsafe(no_mangle)]
extern "C" fn MPIX_GPU_query_support(_kind: i32, is_supported: Option<&mut i32>) -> i32 {
    is_supported.map_or(Mpich::ERR_ARG, |flag| {
        *flag = 0;
        Mpich::SUCCESS
    })
}

/// Defines functions that read no argument, and raise `MPI_ERR_UNSUPPORTED_OPERATION`.
macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i32 {
            entry::unsupported::<Mpich>(stringify!($name))
        }
    )*};
}

// The last three are for the callbacks of the C++ bindings, which MPI 3.0 removed.
unsupported! {
    MPIX_Allreduce_enqueue MPIX_Allreduce_enqueue_c MPIX_Async_get_state MPIX_Async_spawn MPIX_Async_start
    MPIX_Comm_create_errhandler_x MPIX_Comm_get_stream MPIX_Comm_test_threadcomm
    MPIX_Delete_error_class MPIX_Delete_error_code MPIX_Delete_error_string MPIX_File_create_errhandler_x
    MPIX_Grequest_class_allocate MPIX_Grequest_class_create MPIX_Grequest_start MPIX_Info_set_hex MPIX_Irecv_enqueue
    MPIX_Irecv_enqueue_c MPIX_Isend_enqueue MPIX_Isend_enqueue_c MPIX_Op_create_x MPIX_Recv_enqueue
    MPIX_Recv_enqueue_c MPIX_Send_enqueue MPIX_Send_enqueue_c
    MPIX_Session_create_errhandler_x MPIX_Start_progress_thread MPIX_Stop_progress_thread MPIX_Stream_comm_create
    MPIX_Stream_comm_create_multiplex MPIX_Stream_create MPIX_Stream_free MPIX_Stream_irecv MPIX_Stream_irecv_c
    MPIX_Stream_isend MPIX_Stream_isend_c MPIX_Stream_progress MPIX_Stream_recv MPIX_Stream_recv_c MPIX_Stream_send
    MPIX_Stream_send_c MPIX_Threadcomm_finish MPIX_Threadcomm_free MPIX_Threadcomm_init MPIX_Threadcomm_start
    MPIX_Type_iov MPIX_Type_iov_len MPIX_Wait_enqueue MPIX_Waitall_enqueue MPIX_Win_create_errhandler_x
    MPII_Errhandler_set_cxx MPII_Keyval_set_proxy MPII_Op_set_cxx
}
