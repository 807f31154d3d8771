//! What can go wrong, and what to do about it.

use std::io;

use rustix::process::{Resource, getrlimit};

/// The result of a call that is not on the data path.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with its cause and, where there is one, its cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// libibverbs is not installed, or is too old.
    #[error("cannot load libibverbs ({reason}); install rdma-core 32 or later (libibverbs1 and ibverbs-providers)")]
    LibraryMissing {
        /// What the dynamic loader said.
        reason: String,
    },
    /// librdmacm is not installed, or is too old.
    #[error("cannot load librdmacm ({reason}); install rdma-core 32 or later (librdmacm1)")]
    ManagerMissing {
        /// What the dynamic loader said.
        reason: String,
    },
    /// A registration would pin more memory than `RLIMIT_MEMLOCK` allows.
    #[error(
        "cannot register {needed} bytes: RLIMIT_MEMLOCK is {limit} bytes and {pinned} are already pinned; \
         raise it with `ulimit -l unlimited` (or at least `ulimit -l {}`), or with memlock in /etc/security/limits.conf",
        needed.saturating_add(*pinned).div_ceil(1024)
    )]
    LockedMemory {
        /// The size of the registration, in bytes of whole pages.
        needed: u64,
        /// The bytes that the process had pinned before.
        pinned: u64,
        /// The limit, in bytes.
        limit: u64,
    },
    /// The memory to register is not mapped, or does not allow the access asked for.
    #[error(
        "cannot register {len} bytes at {address:#x}: the range is not all mapped{}",
        if *writable { " and writable; register read-only memory without write access" } else { " and readable" }
    )]
    BadMemory {
        /// The first byte.
        address: usize,
        /// The number of bytes.
        len: usize,
        /// Whether write access was asked for.
        writable: bool,
    },
    /// A value lies outside what the device or the protocol allows.
    #[error("{what} is {value}, but must be from {min} to {max}")]
    OutOfRange {
        /// The quantity.
        what: &'static str,
        /// The value given.
        value: u64,
        /// The least allowed.
        min: u64,
        /// The most allowed.
        max: u64,
    },
    /// The device lacks a feature.
    #[error("{device} does not support {feature}")]
    Unsupported {
        /// The device's name.
        device: String,
        /// What is missing, and why.
        feature: &'static str,
    },
    /// The port is down, or lacks the GID or partition key needed.
    #[error("cannot use port {port} of {device}: {reason}")]
    PortUnusable {
        /// The device's name.
        device: String,
        /// The port's number.
        port: u8,
        /// Why, and the cure.
        reason: String,
    },
    /// No path can lead from the local port to the peer's.
    #[error("cannot reach {peer} from {local}: {reason}")]
    Unreachable {
        /// The local port.
        local: crate::Address,
        /// The peer's port.
        peer: crate::Address,
        /// Why, and the cure.
        reason: &'static str,
    },
    /// Bytes received from a peer are not an address.
    #[error("the {len} bytes received are not a verbs address ({reason}); run the same version on both sides")]
    BadAddress {
        /// How many bytes there were.
        len: usize,
        /// What is wrong with them.
        reason: &'static str,
    },
    /// A registration cache was used in a forked child.
    #[error("this registration cache belongs to the parent process; a forked child must open the device itself")]
    Forked,
    /// libibverbs or the kernel refused a call.
    #[error("cannot {action} on {device}: {cause}{}", cure(cause))]
    Refused {
        /// What was attempted.
        action: String,
        /// The device's name.
        device: String,
        /// The system's error.
        cause: io::Error,
    },
}

impl Error {
    /// Whether releasing other registrations may let the failed call succeed.
    pub fn is_exhaustion(&self) -> bool {
        match self {
            Self::LockedMemory { .. } => true,
            Self::Refused { cause, .. } => cause.raw_os_error() == Some(libc::ENOMEM),
            _ => false,
        }
    }

    #[cold]
    pub(crate) fn refused(device: &str, action: impl Into<String>, cause: io::Error) -> Self {
        Self::Refused { action: action.into(), device: device.to_owned(), cause }
    }

    /// Explains why `ibv_reg_mr` failed.
    #[cold]
    pub(crate) fn registration(device: &str, address: usize, len: usize, writable: bool, cause: io::Error) -> Self {
        let page = crate::memory::page_size();
        let needed = (address % page).saturating_add(len).div_ceil(page).saturating_mul(page) as u64;
        match (cause.raw_os_error(), getrlimit(Resource::Memlock).current) {
            (Some(libc::EFAULT), _) => Self::BadMemory { address, len, writable },
            // With a limit of zero the kernel answers EPERM.
            (Some(libc::ENOMEM), Some(limit)) | (Some(libc::EPERM), Some(limit @ 0)) => {
                Self::LockedMemory { needed, pinned: pinned_bytes().unwrap_or(0), limit }
            }
            _ => Self::refused(device, format!("register {len} bytes at {address:#x}"), cause),
        }
    }
}

/// Refuses a `value` outside `min..=max`.
pub(crate) fn check_range<T: Into<u64>>(what: &'static str, value: T, min: T, max: T) -> Result<()> {
    let (value, min, max) = (value.into(), min.into(), max.into());
    if (min..=max).contains(&value) { Ok(()) } else { Err(Error::OutOfRange { what, value, min, max }) }
}

fn pinned_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmPin:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

fn cure(cause: &io::Error) -> &'static str {
    match cause.raw_os_error().unwrap_or(0) {
        libc::ENOMEM => "; the device is out of resources, or RLIMIT_MEMLOCK is too low (`ulimit -l unlimited`)",
        libc::EACCES | libc::EPERM => {
            "; check the permissions of /dev/infiniband/uverbs*, and that `ulimit -l` is not 0"
        }
        libc::ENOENT | libc::ENODEV => "; check that /dev/infiniband exists (in a container, pass it in)",
        libc::ECONNREFUSED => "; nothing listens there: the peer has ended, or a firewall is in the way",
        libc::EMFILE => "; raise the limit on open files (`ulimit -n`)",
        libc::ETIMEDOUT | libc::ENETUNREACH | libc::EHOSTUNREACH => {
            "; check with `ping` that the peer's address can be reached through this device's interface"
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_locked_memory_error_names_limit_need_and_cure() {
        let error = Error::LockedMemory { needed: 1 << 20, pinned: 4096, limit: 65536 };
        let text = error.to_string();
        for part in ["RLIMIT_MEMLOCK is 65536", "1048576 bytes", "`ulimit -l 1028`"] {
            assert!(text.contains(part), "{text}");
        }
        assert!(error.is_exhaustion());
    }

    #[test]
    fn a_fault_on_registration_is_not_exhaustion() {
        let error = Error::registration("mlx5_0", 0x1000, 8, true, io::Error::from_raw_os_error(libc::EFAULT));
        assert!(error.to_string().contains("read-only"), "{error}");
        assert!(!error.is_exhaustion());
    }
}
