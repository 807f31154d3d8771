//! MPI's error classes, and the one error type of this crate.

use std::fmt;

use crate::raw::{CommId, Status, note_failure};

/// The result of an MPI call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($variant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        /// The kinds of error that the MPI standard defines, and those of a job that survives.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorClass {
            $(#[doc = concat!("`", $name, "`: ", $text, ".")] $variant = $code,)*
        }

        impl ErrorClass {
            /// Every class, in the order of their codes.
            pub const ALL: &[ErrorClass] = &[$(ErrorClass::$variant),*];

            /// The name in C, such as `MPI_ERR_RANK`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(ErrorClass::$variant => $name,)*
                }
            }

            /// What the class means, in a few words.
            pub const fn description(self) -> &'static str {
                match self {
                    $(ErrorClass::$variant => $text,)*
                }
            }
        }
    };
}

classes! {
    Buffer = 1, "MPI_ERR_BUFFER", "invalid buffer";
    Count = 2, "MPI_ERR_COUNT", "invalid count";
    Type = 3, "MPI_ERR_TYPE", "invalid datatype";
    Tag = 4, "MPI_ERR_TAG", "invalid tag";
    Comm = 5, "MPI_ERR_COMM", "invalid communicator";
    Rank = 6, "MPI_ERR_RANK", "invalid rank";
    Request = 7, "MPI_ERR_REQUEST", "invalid request";
    Root = 8, "MPI_ERR_ROOT", "invalid root";
    Group = 9, "MPI_ERR_GROUP", "invalid group";
    Op = 10, "MPI_ERR_OP", "invalid reduction operation";
    Topology = 11, "MPI_ERR_TOPOLOGY", "invalid topology";
    Dims = 12, "MPI_ERR_DIMS", "invalid dimensions";
    Arg = 13, "MPI_ERR_ARG", "invalid argument";
    Unknown = 14, "MPI_ERR_UNKNOWN", "unknown error";
    Truncate = 15, "MPI_ERR_TRUNCATE", "message truncated";
    Other = 16, "MPI_ERR_OTHER", "an error that fits no other class";
    Intern = 17, "MPI_ERR_INTERN", "a fault in the MPI library";
    Pending = 18, "MPI_ERR_PENDING", "the request has neither completed nor failed";
    InStatus = 19, "MPI_ERR_IN_STATUS", "each request's error is in its status";
    Access = 20, "MPI_ERR_ACCESS", "permission denied";
    Amode = 21, "MPI_ERR_AMODE", "invalid file access mode";
    Assert = 22, "MPI_ERR_ASSERT", "invalid assertion";
    BadFile = 23, "MPI_ERR_BAD_FILE", "invalid file name";
    Base = 24, "MPI_ERR_BASE", "invalid base address";
    Conversion = 25, "MPI_ERR_CONVERSION", "a data conversion function failed";
    Disp = 26, "MPI_ERR_DISP", "invalid displacement";
    DupDatarep = 27, "MPI_ERR_DUP_DATAREP", "the data representation is already registered";
    FileExists = 28, "MPI_ERR_FILE_EXISTS", "the file exists";
    FileInUse = 29, "MPI_ERR_FILE_IN_USE", "the file is in use";
    File = 30, "MPI_ERR_FILE", "invalid file handle";
    InfoKey = 31, "MPI_ERR_INFO_KEY", "invalid info key";
    InfoNoKey = 32, "MPI_ERR_INFO_NOKEY", "no such info key";
    InfoValue = 33, "MPI_ERR_INFO_VALUE", "invalid info value";
    Info = 34, "MPI_ERR_INFO", "invalid info object";
    Io = 35, "MPI_ERR_IO", "input or output failed";
    Keyval = 36, "MPI_ERR_KEYVAL", "invalid attribute key";
    LockType = 37, "MPI_ERR_LOCKTYPE", "invalid lock type";
    Name = 38, "MPI_ERR_NAME", "no such service name";
    NoMem = 39, "MPI_ERR_NO_MEM", "out of memory";
    NotSame = 40, "MPI_ERR_NOT_SAME", "the ranks disagree on a collective call";
    NoSpace = 41, "MPI_ERR_NO_SPACE", "no space left";
    NoSuchFile = 42, "MPI_ERR_NO_SUCH_FILE", "no such file";
    Port = 43, "MPI_ERR_PORT", "invalid port name";
    Quota = 44, "MPI_ERR_QUOTA", "quota exceeded";
    ReadOnly = 45, "MPI_ERR_READ_ONLY", "the file is read-only";
    RmaAttach = 46, "MPI_ERR_RMA_ATTACH", "the memory cannot be attached";
    RmaConflict = 47, "MPI_ERR_RMA_CONFLICT", "conflicting accesses to a window";
    RmaRange = 48, "MPI_ERR_RMA_RANGE", "access outside a window";
    RmaShared = 49, "MPI_ERR_RMA_SHARED", "the memory cannot be shared";
    RmaSync = 50, "MPI_ERR_RMA_SYNC", "wrong synchronisation of a window";
    Service = 51, "MPI_ERR_SERVICE", "invalid service name";
    Size = 52, "MPI_ERR_SIZE", "invalid size";
    Spawn = 53, "MPI_ERR_SPAWN", "processes could not be started";
    UnsupportedDatarep = 54, "MPI_ERR_UNSUPPORTED_DATAREP", "unsupported data representation";
    UnsupportedOperation = 55, "MPI_ERR_UNSUPPORTED_OPERATION", "unsupported operation";
    Win = 56, "MPI_ERR_WIN", "invalid window";
    RmaFlavor = 57, "MPI_ERR_RMA_FLAVOR", "wrong kind of window";
    ProcAborted = 58, "MPI_ERR_PROC_ABORTED", "a peer has ended or cannot be reached";
    ValueTooLarge = 59, "MPI_ERR_VALUE_TOO_LARGE", "the value is too large to store";
    Session = 60, "MPI_ERR_SESSION", "invalid session";
    Errhandler = 61, "MPI_ERR_ERRHANDLER", "invalid error handler";
    Abi = 62, "MPI_ERR_ABI", "an error in the use of the ABI";
    ProcFailed = 101, "MPIX_ERR_PROC_FAILED", "a process has died, in a job that survives";
    ProcFailedPending = 102, "MPIX_ERR_PROC_FAILED_PENDING", "a process has died that a pending receive might have matched";
    Revoked = 103, "MPIX_ERR_REVOKED", "the communicator has been revoked";
}

impl ErrorClass {
    /// The class's number in the MPI standard ABI.
    pub const fn code(self) -> i32 {
        self as i32
    }

    /// The class that has this number in the MPI standard ABI.
    pub fn from_code(code: i32) -> Option<ErrorClass> {
        ErrorClass::ALL.iter().copied().find(|class| class.code() == code)
    }
}

/// Why an MPI call failed: a standard class, and a message that names the value at fault.
///
/// ```
/// # ironrail::run(|world| {
/// let error = world.send(&1, 99, 0).unwrap_err();
/// assert_eq!(error.class(), ironrail::ErrorClass::Rank);
/// assert!(error.message().contains("99"));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    class: ErrorClass,
    message: String,
    /// What a truncated receive did deliver.
    status: Option<Status>,
    /// The communicator of the request that failed.
    origin: Option<CommId>,
    /// The program's own code for it, which a callback returned.
    code: Option<i32>,
}

const _: () = assert!(size_of::<Result<()>>() == size_of::<usize>());

impl Error {
    /// An error of `class`.
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Error {
        Error(Box::new(Details { class, message: message.to_string(), status: None, origin: None, code: None }))
    }

    /// The standard's name for what went wrong.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// The cause, without the class.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn status(&self) -> Option<Status> {
        self.0.status
    }

    pub(crate) fn origin(&self) -> Option<CommId> {
        self.0.origin
    }

    #[cold]
    pub(crate) fn on(mut self, origin: CommId) -> Error {
        self.0.origin = Some(origin);
        self
    }

    pub(crate) fn code(&self) -> Option<i32> {
        self.0.code
    }

    pub(crate) fn with_code(mut self, code: i32) -> Error {
        self.0.code = Some(code);
        self
    }

    /// `MPI_ERR_IN_STATUS`, with this error as its cause.
    #[cold]
    pub(crate) fn in_status(mut self, index: usize) -> Error {
        self.0.message = format!("request {index} failed: {self}");
        self.0.class = ErrorClass::InStatus;
        (self.0.status, self.0.code) = (None, None);
        self
    }

    // Not `From`, which would make the lower crates' errors part of this crate's interface.
    #[cold]
    #[inline(never)]
    pub(crate) fn transport(error: Box<ironrail_transport::Error>) -> Error {
        use ironrail_transport::Error as Cause;
        let (class, status) = match &*error {
            Cause::Truncated { status, .. } => (ErrorClass::Truncate, Some(Status::of_message(*status))),
            Cause::PeerFailed { peer, .. } => (note_failure(Some(*peer)), None),
            Cause::Bereft(_) => (note_failure(None), None),
            Cause::Revoked => (ErrorClass::Revoked, None),
            _ => (ErrorClass::Other, None),
        };
        let mut error = Error::new(class, error);
        error.0.status = status;
        error
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn onesided(error: Box<ironrail_onesided::Error>) -> Error {
        use ironrail_onesided::{Class, Error as Cause};
        if let Cause::Transport(error) = *error {
            return Error::transport(error);
        }
        let class = match error.class() {
            Class::Range => ErrorClass::RmaRange,
            Class::Sync => ErrorClass::RmaSync,
            Class::Rank => ErrorClass::Rank,
            Class::Assertion => ErrorClass::Assert,
            Class::Attach => ErrorClass::RmaAttach,
            Class::Flavour => ErrorClass::RmaFlavor,
            Class::Shared => ErrorClass::RmaShared,
            Class::NoMemory => ErrorClass::NoMem,
            Class::Truncated => ErrorClass::Truncate,
            Class::Op => ErrorClass::Op,
            Class::Type => ErrorClass::Type,
            Class::Argument => ErrorClass::Arg,
            Class::Transport => ErrorClass::Other,
        };
        Error::new(class, error)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn datatype(error: ironrail_datatype::Error) -> Error {
        use ironrail_datatype::Class;
        let class = match error.class() {
            Class::Type => ErrorClass::Type,
            Class::Argument => ErrorClass::Arg,
            Class::Count => ErrorClass::Count,
            Class::Conversion => ErrorClass::Conversion,
        };
        Error::new(class, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.0.message, self.0.class.name())
    }
}

/// The same as `Display`, because this is what a user reads after `unwrap` or a failed `main`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] of the named class from a format string.
macro_rules! error {
    ($class:ident, $($format:tt)*) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($format)*))
    };
}
pub(crate) use error;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_dense_and_round_trip() {
        for (index, &class) in ErrorClass::ALL.iter().enumerate() {
            assert_eq!(class.code(), index as i32 + if index < 62 { 1 } else { 39 });
            assert_eq!(ErrorClass::from_code(class.code()), Some(class));
        }
        assert_eq!(ErrorClass::from_code(0), None);
        assert_eq!(ErrorClass::from_code(63), None);
    }

    #[test]
    fn an_error_in_a_status_keeps_its_cause() {
        let error = error!(Truncate, "9 bytes came").in_status(3);
        assert_eq!(error.to_string(), "request 3 failed: 9 bytes came (MPI_ERR_TRUNCATE) (MPI_ERR_IN_STATUS)");
    }
}
