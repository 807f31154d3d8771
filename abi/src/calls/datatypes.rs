//! What can be asked of datatypes and statuses.

use std::ffi::c_char;

use ironrail::Result;

use crate::argument::{Array, Integer, Out};
use crate::handle::{DeferredType, Type};
use crate::status::Status;
use crate::{Abi, Calls, StatusFields};

impl<A: Abi> Calls<A> {
    /// `MPI_Type_size`.
    pub fn type_size(datatype: Type, size: Out<impl Integer>) -> Result<()> {
        size.set_or_undefined::<A>(Some(datatype.layout.size()));
        Ok(())
    }

    /// `MPI_Type_get_extent`.
    pub fn type_get_extent(datatype: Type, lb: Out<impl Integer>, extent: Out<impl Integer>) -> Result<()> {
        lb.set_or_undefined::<A>(Some(datatype.layout.lower_bound()));
        extent.set_or_undefined::<A>(Some(datatype.layout.extent()));
        Ok(())
    }

    /// `MPI_Type_get_true_extent`.
    pub fn type_get_true_extent(datatype: Type, lb: Out<impl Integer>, extent: Out<impl Integer>) -> Result<()> {
        lb.set_or_undefined::<A>(Some(datatype.layout.true_lower_bound()));
        extent.set_or_undefined::<A>(Some(datatype.layout.true_extent()));
        Ok(())
    }

    /// `MPI_Type_get_name`.
    pub fn type_get_name(datatype: DeferredType<A>, type_name: Array<c_char>, resultlen: Out<i32>) -> Result<()> {
        if !datatype.handle.is(A::DATATYPE_NULL) {
            datatype.get()?;
        }
        let name = datatype.handle.name().unwrap_or_default();
        // SAFETY: the standard asks for this much room.
        resultlen.set(unsafe { type_name.write(name.as_bytes(), A::MAX_OBJECT_NAME.into()) }?);
        Ok(())
    }

    /// `MPI_Get_count`.
    pub fn get_count(status: StatusFields, datatype: Type, count: Out<impl Integer>) -> Result<()> {
        count.set_or_undefined::<A>(datatype.layout.count_in(status.len as usize));
        Ok(())
    }

    /// `MPI_Get_elements`.
    pub fn get_elements(status: StatusFields, datatype: Type, count: Out<impl Integer>) -> Result<()> {
        count.set_or_undefined::<A>(datatype.layout.basic_elements_in(status.len as usize));
        Ok(())
    }

    /// `MPI_Status_set_elements`.
    pub fn status_set_elements(status: Status<A>, datatype: Type, count: i64) -> Result<()> {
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
