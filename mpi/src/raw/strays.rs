//! Requests that the program has freed while they were active. They still use its memory, and it learns that they no longer
//! do from the end of their communicator, their session or MPI.

use super::{CommId, Request, Runtime};

#[derive(Default)]
pub(super) struct Strays {
    list: Vec<Stray>,
    /// How many the last sweep left.
    survivors: usize,
}

pub(super) struct Stray {
    request: Request,
    pub comm: CommId,
    /// Its session's keeper, unless the communicator had been freed too.
    pub session: Option<CommId>,
}

impl Runtime {
    /// `MPI_Request_free`: the operation goes on, and nobody learns how it ends.
    pub fn let_go(&self, request: Request) {
        if request.is_complete() {
            return self.free(request);
        }
        let (comm, session) = (request.origin(), self.find(request.origin()).map(|comm| comm.session()));
        let mut strays = self.strays.lock();
        let mut ended = Vec::new();
        if strays.list.len() >= 2 * strays.survivors {
            ended.extend(strays.list.extract_if(.., |stray| stray.request.is_complete()));
            strays.survivors = strays.list.len();
        }
        strays.list.push(Stray { request, comm, session });
        drop(strays);
        ended.into_iter().for_each(|stray| self.free(stray.request));
    }

    pub(super) fn wait_for_strays(&self, is_meant: impl Fn(&Stray) -> bool) {
        let meant: Vec<_> = self.strays.lock().list.extract_if(.., |stray| is_meant(stray)).collect();
        meant.into_iter().for_each(|mut stray| _ = self.wait(&mut stray.request));
    }

    /// Leaves them all to the endpoint, which is about to close.
    pub(super) fn detach_strays(&self) {
        let all = std::mem::take(&mut self.strays.lock().list);
        all.into_iter().for_each(|stray| self.free(stray.request));
    }
}
