//! Extensions: user-level failure mitigation (ULFM), and checkpoints.

use ironrail::Result;
use ironrail::raw::{self, Comm};

use crate::argument::Out;
use crate::{Abi, Calls, Handle};

impl<A: Abi> Calls<A> {
    /// `MPIX_Comm_revoke`.
    pub fn x_comm_revoke(comm: &Comm) -> Result<()> {
        comm.revoke()
    }

    /// `MPIX_Comm_is_revoked`.
    pub fn x_comm_is_revoked(comm: &Comm, flag: Out<i32>) -> Result<()> {
        flag.set(comm.is_revoked().into());
        Ok(())
    }

    /// `MPIX_Comm_shrink`.
    pub fn x_comm_shrink(comm: &Comm, newcomm: Out<Handle<A>>) -> Result<()> {
        newcomm.set_comm(Some(comm.shrink()?))
    }

    /// `MPIX_Comm_agree`.
    pub fn x_comm_agree(comm: &Comm, flag: Out<i32>) -> Result<()> {
        let mut bits = flag.get().cast_unsigned();
        let outcome = comm.agree_on(&mut bits);
        flag.set(bits.cast_signed());
        outcome
    }

    /// `MPIX_Comm_get_failed`.
    pub fn x_comm_get_failed(comm: &Comm, failedgrp: Out<Handle<A>>) -> Result<()> {
        failedgrp.set_group(comm.failed())
    }

    /// `MPIX_Comm_ack_failed`.
    pub fn x_comm_ack_failed(comm: &Comm, num_to_ack: i32, num_acked: Out<i32>) -> Result<()> {
        let count =
            usize::try_from(num_to_ack).map_err(|_| error!(Arg, "num_to_ack is {num_to_ack}; it must be 0 or more"))?;
        num_acked.set(comm.acknowledge(count) as i32);
        Ok(())
    }

    /// `MPIX_Comm_failure_ack`, of earlier drafts.
    pub fn x_comm_failure_ack(comm: &Comm) -> Result<()> {
        comm.acknowledge(usize::MAX);
        Ok(())
    }

    /// `MPIX_Comm_failure_get_acked`, of earlier drafts.
    pub fn x_comm_failure_get_acked(comm: &Comm, failedgrp: Out<Handle<A>>) -> Result<()> {
        failedgrp.set_group(comm.acknowledged())
    }

    /// `MPIX_Quiesce`.
    pub fn x_quiesce() -> Result<()> {
        raw::runtime()?.quiesce()
    }

    /// `MPIX_Resume`.
    pub fn x_resume() -> Result<()> {
        raw::runtime()?.resume()
    }
}
