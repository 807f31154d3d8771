//! The few calls of `libpmix.so.2` that a client needs. Their ABI has stayed the same since PMIx 2.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::{env, mem};

use crate::{Error, Settings};

pub(super) const WILDCARD: u32 = u32::MAX - 1;
const GLOBAL_SCOPE: u8 = 3;
const OPERATION_SUCCEEDED: c_int = -157;

/// The values of `pmix_data_type_t`.
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Process {
    namespace: [c_char; 256],
    pub rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: [usize; 3],
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn flag(name: &str) -> Info {
        let mut key = [0; 512];
        key[..name.len()].copy_from_slice(name.as_bytes());
        Info { key, flags: 0, value: Value { kind: BOOL, data: [usize::from_ne_bytes([1; _]), 0, 0] } }
    }
}

/// A value that has been fetched.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Found {
    Number(u32),
    Bytes(Vec<u8>),
}

type Done = unsafe extern "C" fn(c_int, *mut c_void);

pub(super) struct Library {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize, Done, *mut c_void) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// It is never unloaded.
    pub fn load() -> Result<Library, Error> {
        let named = Settings::from_env()?.pmix_library;
        // Open MPI's launcher says where its own is.
        let beside =
            env::var("PMIX_PREFIX").into_iter().chain(env::var("OPAL_PREFIX")).map(|it| it + "/lib/libpmix.so.2");
        let paths: Vec<_> =
            if named.is_empty() { beside.chain(["libpmix.so.2".into()]).collect() } else { vec![named] };
        let (last, others) = paths.split_last().expect("there is a path");
        others.iter().find_map(|path| Library::open(path).ok()).map_or_else(|| Library::open(last), Ok).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            Error::Pmix(format!(
                "this process was started through PMIx (PMIX_NAMESPACE is set), whose library cannot be loaded: {cause}; \
                 install it (libpmix2), name it in IRONRAIL_PMIX_LIBRARY, or start the job with `srun --mpi=pmi2` or \
                 Ironrail's mpiexec"
            ))
        })
    }

    fn open(path: &str) -> Result<Library, libloading::Error> {
        use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_LAZY};
        // SAFETY: PMIx's initialisers ask nothing of us, and its functions have these types. Its plug-ins need its symbols.
        unsafe {
            let library = mem::ManuallyDrop::new(Loaded::open(Some(path), RTLD_LAZY | RTLD_GLOBAL)?);
            Ok(Library {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence_nb")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    pub fn check(&self, call: &str, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives a constant string for any status.
        let name = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        Err(Error::Pmix(format!(
            "{call} failed with {name}; either the launcher has ended, or its PMIx does not suit the library that is loaded \
             here, and IRONRAIL_PMIX_LIBRARY can name its own"
        )))
    }

    pub fn init(&self) -> Result<Process, Error> {
        let mut me = Process { namespace: [0; 256], rank: 0 };
        // SAFETY: it fills the structure.
        self.check("PMIx_Init", unsafe { (self.init)(&mut me, null(), 0) }).map(|()| me)
    }

    pub fn finalize(&self) -> Result<(), Error> {
        // SAFETY: it takes an empty list.
        self.check("PMIx_Finalize", unsafe { (self.finalize)(null(), 0) })
    }

    pub fn abort(&self, status: u8) {
        // SAFETY: no list of processes means the whole job.
        unsafe { (self.abort)(status.into(), c"a rank has aborted the job".as_ptr(), null(), 0) };
    }

    /// Puts and commits.
    pub fn publish(&self, key: &CStr, bytes: &[u8]) -> Result<(), Error> {
        let value = Value { kind: BYTE_OBJECT, data: [bytes.as_ptr().expose_provenance(), bytes.len(), 0] };
        // SAFETY: it copies the key and the bytes.
        unsafe {
            self.check("PMIx_Put", (self.put)(GLOBAL_SCOPE, key.as_ptr(), &value))?;
            self.check("PMIx_Commit", (self.commit)())
        }
    }

    /// Starts a barrier of the job, which collects no data. Its status comes through the channel.
    pub fn start_fence(&self) -> mpsc::Receiver<c_int> {
        unsafe extern "C" fn done(status: c_int, sender: *mut c_void) {
            // SAFETY: it is the box below, and this is called once.
            let _ = unsafe { Box::<mpsc::Sender<c_int>>::from_raw(sender.cast()) }.send(status);
        }
        let (sender, receiver) = mpsc::channel();
        let sender = Box::into_raw(Box::new(sender)).cast();
        // SAFETY: no list means the whole job. The library calls `done` exactly if it returns 0.
        unsafe {
            match (self.fence)(null(), 0, null(), 0, done, sender) {
                0 => {}
                OPERATION_SUCCEEDED => done(0, sender),
                status => done(status, sender),
            }
        }
        receiver
    }

    /// `directive` names a flag for the library.
    pub fn get(&self, of: Process, key: &CStr, directive: Option<&str>) -> Result<Found, Error> {
        let (info, mut value) = (directive.map(Info::flag), null_mut());
        let (list, len) = info.as_ref().map_or((null(), 0), |info| (std::ptr::from_ref(info), 1));
        // SAFETY: on success it gives a value whose kind says what it holds. That and its bytes are ours to free.
        unsafe {
            self.check(&format!("PMIx_Get of {key:?}"), (self.get)(&of, key.as_ptr(), list, len, &mut value))?;
            let (kind, data) = ((*value).kind, &raw const (*value).data);
            let found = match kind {
                UINT32 => Some(Found::Number(data.cast::<u32>().read())),
                STRING | BYTE_OBJECT => {
                    let start = data.cast::<*mut u8>().read();
                    let len =
                        if kind == STRING { libc::strlen(start.cast()) } else { data.cast::<usize>().add(1).read() };
                    let bytes = if len == 0 { Vec::new() } else { std::slice::from_raw_parts(start, len).to_vec() };
                    libc::free(start.cast());
                    Some(Found::Bytes(bytes))
                }
                _ => None,
            };
            libc::free(value.cast());
            found.ok_or_else(|| Error::Pmix(format!("the launcher's PMIx gave {key:?} as a value of type {kind}")))
        }
    }
}
