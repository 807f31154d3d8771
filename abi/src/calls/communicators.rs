//! Communicators.

use std::ffi::c_char;
use std::sync::Arc;

use ironrail::Result;
use ironrail::raw::{self, Comm, Group, Info, SplitType};
use parking_lot::Mutex;

use super::groups::comparison;
use super::info::Hints;
use crate::argument::{Array, Deferred, Out};
use crate::{Abi, Argument, Calls, Handle};

impl<A: Abi> Argument<A, Handle<A>> for &Comm {
    #[inline(always)]
    unsafe fn convert(comm: Handle<A>, name: &'static str) -> Result<Self> {
        let runtime = raw::runtime()?;
        Ok(match comm {
            _ if comm.is(A::COMM_WORLD) => runtime.world(),
            _ if comm.is(A::COMM_SELF) => runtime.alone(),
            // SAFETY: the caller's promise.
            _ => unsafe { comm.get::<Arc<Comm>>(name) }?,
        })
    }
}

impl<A: Abi> Out<Handle<A>> {
    pub(super) fn set_comm(&self, comm: Option<Arc<Comm>>) -> Result<()> {
        self.set(Handle::new(A::COMM_NULL));
        if let Some(comm) = comm {
            self.set(Handle::insert(comm.clone())?);
            comm.set_handle(self.get().bits() as usize);
        }
        Ok(())
    }

    /// Frees the handle, and the communicator's attributes.
    pub(super) fn take_comm(&self) -> Result<Arc<Comm>> {
        let handle = self.get();
        if handle.is(A::COMM_WORLD) || handle.is(A::COMM_SELF) {
            return Err(handle.permanent::<Arc<Comm>>());
        }
        // SAFETY: the standard lets no call use a communicator while it is freed.
        let comm = unsafe {
            handle.get::<Arc<Comm>>(self.name)?.prepare_to_free()?;
            handle.remove(self.name)
        }?;
        self.set_comm(None).map(|()| comm)
    }

    /// [`set_comm`](Self::set_comm), with the attributes that `original` passes on.
    fn set_duplicate(&self, original: &Comm, duplicate: Arc<Comm>) -> Result<()> {
        self.set_comm(Some(duplicate.clone()))?;
        original.attributes().copy_to(original.handle(), duplicate.attributes(), duplicate.handle()).inspect_err(|_| {
            // SAFETY: it was just made, and is not given to the program.
            let _gone = unsafe { Handle::<A>::new(duplicate.handle() as u32).remove::<Arc<Comm>>(self.name) };
            self.set(Handle::new(A::COMM_NULL));
        })
    }
}

impl<A: Abi> Calls<A> {
    /// `MPI_Comm_rank`.
    pub fn comm_rank(comm: &Comm, rank: Out<i32>) -> Result<()> {
        rank.set(comm.rank() as i32);
        Ok(())
    }

    /// `MPI_Comm_size`.
    pub fn comm_size(comm: &Comm, size: Out<i32>) -> Result<()> {
        size.set(comm.size() as i32);
        Ok(())
    }

    /// `MPI_Comm_group`.
    pub fn comm_group(comm: &Comm, group: Out<Handle<A>>) -> Result<()> {
        group.set_group(comm.group())
    }

    /// `MPI_Comm_compare`.
    pub fn comm_compare(comm1: &Comm, comm2: &Comm, result: Out<i32>) -> Result<()> {
        result.set(comparison::<A>(comm1.compare(comm2)));
        Ok(())
    }

    /// `MPI_Comm_test_inter`.
    pub fn comm_test_inter(comm: &Comm, flag: Out<i32>) -> Result<()> {
        flag.set(comm.is_inter().into());
        Ok(())
    }

    /// `MPI_Comm_remote_size`.
    pub fn comm_remote_size(comm: &Comm, size: Out<i32>) -> Result<()> {
        comm.remote_group().map(|group| size.set(group.size() as i32))
    }

    /// `MPI_Comm_remote_group`.
    pub fn comm_remote_group(comm: &Comm, group: Out<Handle<A>>) -> Result<()> {
        group.set_group(comm.remote_group()?)
    }

    /// `MPI_Intercomm_create`.
    pub fn intercomm_create(
        local_comm: &Comm,
        local_leader: i64,
        peer_comm: Deferred<&Comm>,
        remote_leader: i64,
        tag: i64,
        newintercomm: Out<Handle<A>>,
    ) -> Result<()> {
        newintercomm.set_comm(Some(local_comm.connect(local_leader, peer_comm.0, remote_leader, tag)?))
    }

    /// `MPI_Intercomm_merge`.
    pub fn intercomm_merge(intercomm: &Comm, high: bool, newintracomm: Out<Handle<A>>) -> Result<()> {
        newintracomm.set_comm(Some(intercomm.merge(high)?))
    }

    /// `MPI_Comm_dup`.
    pub fn comm_dup(comm: &Comm, newcomm: Out<Handle<A>>) -> Result<()> {
        Self::comm_dup_with_info(comm, Hints(None), newcomm)
    }

    /// `MPI_Comm_dup_with_info`.
    pub fn comm_dup_with_info(comm: &Comm, info: Hints, newcomm: Out<Handle<A>>) -> Result<()> {
        newcomm.set_duplicate(comm, comm.duplicate(info.0.as_ref())?)
    }

    /// `MPI_Comm_idup`.
    pub fn comm_idup(comm: &Comm, newcomm: Out<Handle<A>>, request: Out<Handle<A>>) -> Result<()> {
        Self::comm_idup_with_info(comm, Hints(None), newcomm, request)
    }

    /// `MPI_Comm_idup_with_info`.
    pub fn comm_idup_with_info(
        comm: &Comm,
        info: Hints,
        newcomm: Out<Handle<A>>,
        request: Out<Handle<A>>,
    ) -> Result<()> {
        // SAFETY: the standard forbids using the new communicator before the request completes.
        let (duplicate, pending) = unsafe { comm.start_duplicate(info.0.as_ref()) }?;
        if let Err(error) = newcomm.set_duplicate(comm, duplicate) {
            comm.runtime().free(pending);
            return Err(error);
        }
        request.set_request(pending)
    }

    /// `MPI_Comm_split`.
    pub fn comm_split(comm: &Comm, color: i32, key: i64, newcomm: Out<Handle<A>>) -> Result<()> {
        newcomm.set_comm(comm.split((color != A::UNDEFINED).then_some(color.into()), key)?)
    }

    /// `MPI_Comm_split_type`.
    pub fn comm_split_type(
        comm: &Comm,
        split_type: i32,
        key: i64,
        info: Option<&Mutex<Info>>,
        newcomm: Out<Handle<A>>,
    ) -> Result<()> {
        let kind = match split_type {
            _ if split_type == A::UNDEFINED => None,
            _ if split_type == A::COMM_TYPE_SHARED => Some(SplitType::Shared),
            _ if split_type == A::COMM_TYPE_HW_GUIDED => Some(SplitType::HardwareGuided),
            _ if split_type == A::COMM_TYPE_HW_UNGUIDED => Some(SplitType::HardwareUnguided),
            _ if split_type == A::COMM_TYPE_RESOURCE_GUIDED => Some(SplitType::ResourceGuided),
            _ => {
                return Err(error!(
                    Arg,
                    "split_type is {split_type}; give an MPI_COMM_TYPE_ constant or MPI_UNDEFINED"
                ));
            }
        };
        let hints = info.map(|info| info.lock().clone());
        let part = comm.split_type(kind, key, hints.as_ref())?;
        if let (Some(SplitType::HardwareUnguided), Some(_), Some(info)) = (kind, &part, info) {
            info.lock().offer(raw::RESOURCE_KEY, raw::SHARED_MEMORY);
        }
        newcomm.set_comm(part)
    }

    /// `MPI_Comm_create`.
    pub fn comm_create(comm: &Comm, group: &Group, newcomm: Out<Handle<A>>) -> Result<()> {
        newcomm.set_comm(comm.create(group)?)
    }

    /// `MPI_Comm_create_group`.
    pub fn comm_create_group(comm: &Comm, group: &Group, tag: i64, newcomm: Out<Handle<A>>) -> Result<()> {
        newcomm.set_comm(comm.create_group(group, tag)?)
    }

    /// `MPI_Comm_free`.
    pub fn comm_free(comm: Out<Handle<A>>) -> Result<()> {
        comm.take_comm().map(|comm| comm.runtime().disown(&comm))
    }

    /// `MPI_Comm_get_info`.
    pub fn comm_get_info(comm: &Comm, info_used: Out<Handle<A>>) -> Result<()> {
        info_used.set_info(comm.info())
    }

    /// `MPI_Comm_set_info`.
    pub fn comm_set_info(comm: &Comm, info: Hints) -> Result<()> {
        info.0.inspect(|info| comm.set_info(info));
        Ok(())
    }

    /// `MPI_Comm_get_name`.
    pub fn comm_get_name(comm: Handle<A>, comm_name: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        let name = match comm.is(A::COMM_NULL) {
            true => b"MPI_COMM_NULL".into(),
            // SAFETY: the standard lets no call free a communicator while it is used.
            false => unsafe { <&Comm>::convert(comm, "comm") }?.name(),
        };
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { comm_name.write(&name, A::MAX_OBJECT_NAME.into()) }?);
        Ok(())
    }

    /// `MPI_Comm_set_name`.
    pub fn comm_set_name(comm: &Comm, comm_name: &[u8]) -> Result<()> {
        comm.set_name(comm_name);
        Ok(())
    }
}
