//! What can be asked of a status, and set in one.

use ironrail::Result;

use crate::argument::{Array, Integer, Out};
use crate::handle::AnyType;
use crate::status::Status;
use crate::{Abi, Calls, StatusFields, StatusLayout};

impl<A: Abi> Calls<A> {
    /// `MPI_Get_count`.
    pub fn get_count(status: StatusFields, datatype: AnyType, count: Out<impl Integer>) -> Result<()> {
        count.set_or_undefined::<A>(datatype.layout.count_in(status.len as usize));
        Ok(())
    }

    /// `MPI_Get_elements`.
    pub fn get_elements(status: StatusFields, datatype: AnyType, count: Out<impl Integer>) -> Result<()> {
        count.set_or_undefined::<A>(datatype.layout.basic_elements_in(status.len as usize));
        Ok(())
    }

    /// `MPI_Status_set_elements`.
    pub fn status_set_elements(status: Status<A>, datatype: AnyType, count: i64) -> Result<()> {
        let len = usize::try_from(count).ok().and_then(|count| datatype.layout.len_of_basic_elements(count));
        let len = len.ok_or_else(|| error!(Count, "count is {count}, and no message has that many elements"))?;
        status.edit(|fields| fields.len = len as u64)
    }

    /// `MPI_Test_cancelled`.
    pub fn test_cancelled(status: StatusFields, flag: Out<i32>) -> Result<()> {
        flag.set(status.cancelled.into());
        Ok(())
    }

    /// `MPI_Status_set_cancelled`.
    pub fn status_set_cancelled(status: Status<A>, flag: bool) -> Result<()> {
        status.edit(|fields| fields.cancelled = flag)
    }

    /// `MPI_Status_c2f`. In Fortran a status is the same integers.
    pub fn status_c2f(c_status: StatusFields, f_status: Array<i32>) -> Result<()> {
        const { assert!(size_of::<A::Status>() == 4 * A::F_STATUS_SIZE as usize && align_of::<A::Status>() == 4) };
        // SAFETY: the standard asks for so many integers, and any bits make a status.
        unsafe { (*f_status.cast::<A::Status>().cells(1)?[0].as_ptr()).set(c_status) };
        Ok(())
    }

    /// `MPI_Status_f2c`.
    pub fn status_f2c(f_status: Array<i32>, c_status: Status<A>) -> Result<()> {
        // SAFETY: as above.
        let given = unsafe { (*f_status.cast::<A::Status>().cells(1)?[0].as_ptr()).get() };
        c_status.edit(|fields| *fields = given)
    }

    /// `MPI_Status_c2f08` and `MPI_Status_f082c`. In `mpi_f08` a status is the same structure.
    pub fn status_copy(given: StatusFields, copy: Status<A>) -> Result<()> {
        copy.edit(|fields| *fields = given)
    }

    /// `MPI_Status_get_source`.
    pub fn status_get_source(status: StatusFields, source: Out<i32>) -> Result<()> {
        source.set(status.source);
        Ok(())
    }

    /// `MPI_Status_set_source`.
    pub fn status_set_source(status: Status<A>, source: i32) -> Result<()> {
        status.edit(|fields| fields.source = source)
    }

    /// `MPI_Status_get_tag`.
    pub fn status_get_tag(status: StatusFields, tag: Out<i32>) -> Result<()> {
        tag.set(status.tag);
        Ok(())
    }

    /// `MPI_Status_set_tag`.
    pub fn status_set_tag(status: Status<A>, tag: i32) -> Result<()> {
        status.edit(|fields| fields.tag = tag)
    }

    /// `MPI_Status_get_error`.
    pub fn status_get_error(status: StatusFields, error: Out<i32>) -> Result<()> {
        error.set(status.error);
        Ok(())
    }

    /// `MPI_Status_set_error`.
    pub fn status_set_error(status: Status<A>, error: i32) -> Result<()> {
        status.edit(|fields| fields.error = error)
    }
}
