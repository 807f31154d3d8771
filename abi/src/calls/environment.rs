//! Starting and ending, and what can be asked about the library and its host.

use std::ffi::c_char;

use ironrail::Result;
use ironrail::raw::{self, Info, ThreadLevel};

use crate::argument::{Array, Out};
use crate::{Abi, Calls, Handle, handle};

impl<A: Abi> Calls<A> {
    const THREAD_LEVELS: [(i32, ThreadLevel); 4] = [
        (A::THREAD_SINGLE, ThreadLevel::Single),
        (A::THREAD_FUNNELED, ThreadLevel::Funneled),
        (A::THREAD_SERIALIZED, ThreadLevel::Serialized),
        (A::THREAD_MULTIPLE, ThreadLevel::Multiple),
    ];

    fn start_mpi(level: ThreadLevel) -> Result<()> {
        let runtime = raw::init(level)?;
        runtime.world().set_handle(A::COMM_WORLD as usize);
        runtime.alone().set_handle(A::COMM_SELF as usize);
        // SAFETY: that is what the program promises by its level, unless a session has another.
        unsafe { handle::serialize_requests(level < ThreadLevel::Multiple && !raw::has_sessions()) };
        Ok(())
    }

    /// `MPI_Init`.
    pub fn init(_argc: *mut i32, _argv: *mut *mut *mut c_char) -> Result<()> {
        Self::start_mpi(ThreadLevel::Single)
    }

    /// `MPI_Init_thread`.
    pub fn init_thread(_argc: *mut i32, _argv: *mut *mut *mut c_char, required: i32, provided: Out<i32>) -> Result<()> {
        let Some(&(_, level)) = Self::THREAD_LEVELS.iter().find(|&&(number, _)| number == required) else {
            return Err(error!(Arg, "required is {required}; give one of the MPI_THREAD_ constants"));
        };
        Self::start_mpi(level)?;
        Self::query_thread(provided)
    }

    /// `MPI_Finalize`.
    pub fn finalize() -> Result<()> {
        // A tool may read the counters afterwards.
        _ = Self::tooling().map(|()| super::tools::readings());
        // SAFETY: the standard lets no other thread be in MPI, and later calls fail when they look for the runtime.
        unsafe { raw::finalize() }
    }

    /// `MPI_Abort`, which always ends the whole job.
    pub fn abort(_comm: Handle<A>, errorcode: i32) -> Result<()> {
        raw::abort(errorcode, &format!("MPI_Abort was called with error code {errorcode}"))
    }

    /// `MPI_Initialized`.
    pub fn initialized(flag: Out<i32>) -> Result<()> {
        flag.set(raw::is_initialized().into());
        Ok(())
    }

    /// `MPI_Finalized`.
    pub fn finalized(flag: Out<i32>) -> Result<()> {
        flag.set(raw::is_finalized().into());
        Ok(())
    }

    /// `MPI_Query_thread`.
    pub fn query_thread(provided: Out<i32>) -> Result<()> {
        let current = raw::runtime()?.thread_level();
        Self::THREAD_LEVELS.iter().find(|&&(_, level)| level == current).inspect(|&&(number, _)| provided.set(number));
        Ok(())
    }

    /// `MPI_Is_thread_main`.
    pub fn is_thread_main(flag: Out<i32>) -> Result<()> {
        flag.set(raw::runtime()?.is_main_thread().into());
        Ok(())
    }

    /// `MPI_Get_version`.
    pub fn get_version(version: Out<i32>, subversion: Out<i32>) -> Result<()> {
        version.set(A::VERSION);
        subversion.set(A::SUBVERSION);
        Ok(())
    }

    /// `MPI_Get_hw_resource_info`.
    pub fn get_hw_resource_info(hw_info: Out<Handle<A>>) -> Result<()> {
        hw_info.set_info(Info::hardware())
    }

    /// `MPI_Get_library_version`.
    pub fn get_library_version(version: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        let text = raw::library_version().as_bytes();
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { version.write(text, A::MAX_LIBRARY_VERSION_STRING.into()) }?);
        Ok(())
    }

    /// `MPI_Get_processor_name`.
    pub fn get_processor_name(name: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { name.write(raw::processor_name().as_bytes(), A::MAX_PROCESSOR_NAME.into()) }?);
        Ok(())
    }

    /// `MPI_Pcontrol`, which exists for tools to replace.
    pub fn pcontrol(_level: i32) -> Result<()> {
        Ok(())
    }

    /// `MPI_Wtime`.
    pub fn wtime() -> f64 {
        raw::wtime()
    }

    /// `MPI_Wtick`.
    pub fn wtick() -> f64 {
        raw::wtick()
    }
}
