//! How the ranks of a communicator share small values, and hear of each other's errors.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Blocks, Comm, Data, Operation, Operator, Root};
use crate::buffer::room_for;
use crate::buffer::sealed::{Buffer, BufferMut};
use crate::error::{Error, ErrorClass, Result, error};

/// An error on its way to another process.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fault(i32, String);

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault(error.class().code(), error.message().into())
    }
}

impl From<Fault> for Error {
    fn from(Fault(code, message): Fault) -> Error {
        Error::new(ErrorClass::from_code(code).unwrap_or(ErrorClass::Other), message)
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data can be encoded")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| error!(NotSame, "another process answered with a different collective call"))
}

impl Comm {
    /// Gives every rank the outcome of `work`, which only `root` does. Collective.
    pub fn announce<T: Serialize + DeserializeOwned>(&self, root: u32, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut bytes = if root == self.rank() { encode(&work().map_err(Fault::from)) } else { Vec::new() };
        let (mut len, root) = (bytes.len(), Root::Rank(root.into()));
        // SAFETY: both are borrowed for their calls.
        unsafe {
            self.blocking().broadcast(len.data_mut(), root)?;
            if bytes.is_empty() {
                bytes = room_for(len)?;
                bytes.resize(len, 0);
            }
            self.blocking().broadcast(bytes.data_mut(), root)?;
        }
        Ok(decode::<Result<T, Fault>>(&bytes)??)
    }

    /// Every rank's value at `root`, and none elsewhere. Collective.
    pub(super) fn collect<T: Serialize + DeserializeOwned>(&self, root: u32, value: &T) -> Result<Vec<T>> {
        let (own, count) = (encode(value), if root == self.rank() { self.size() as usize } else { 0 });
        let (mut lens, root) = (vec![0usize; count], Root::Rank(root.into()));
        let each = Blocks::Uniform(Data { count: 1, ..lens.data_mut() });
        // SAFETY: the root has a length for each rank.
        unsafe { self.blocking().gather(Some(own.len().data()), each, root) }?;
        let mut values: Vec<_> = lens.into_iter().map(|len| vec![0u8; len]).collect();
        let places: Vec<_> = values.iter_mut().map(BufferMut::data_mut).collect();
        // SAFETY: and a place of that length.
        unsafe { self.blocking().gather(Some(own.data()), Blocks::Each(&|rank| Ok(places[rank])), root) }?;
        values.iter().map(|bytes| decode(bytes)).collect()
    }

    /// This rank's `outcome` if all ranks have succeeded. Otherwise its own error, or the first of another's. Collective.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut objection = self.objection(&outcome);
        // SAFETY: the word is borrowed for the call.
        unsafe { self.blocking().allreduce(None, objection.data_mut(), Operation::Predefined(Operator::Max)) }?;
        self.uphold(objection, outcome)
    }

    /// This rank's vote in [`agree`](Self::agree), for a caller that has more to reduce.
    pub fn objection<T>(&self, outcome: &Result<T>) -> u64 {
        if outcome.is_ok() { 0 } else { (self.size() - self.rank()).into() }
    }

    /// The rest of [`agree`](Self::agree), given the highest vote.
    pub fn uphold<T>(&self, objection: u64, outcome: Result<T>) -> Result<T> {
        if objection == 0 {
            return outcome;
        }
        let culprit = u64::from(self.size()).saturating_sub(objection) as u32;
        let heard = self.announce(culprit, || outcome.as_ref().map(drop).map_err(Error::clone));
        let cause = heard.err().unwrap_or_else(|| error!(NotSame, "a different collective call was made"));
        outcome.and(Err(Error::new(cause.class(), format_args!("on rank {culprit}, {}", cause.message()))))
    }
}
