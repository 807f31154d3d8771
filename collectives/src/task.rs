//! A schedule that the progress engine advances.

use std::sync::Arc;
use std::task::Poll;

use ironrail_datatype::{Buffer, Hold};
use ironrail_transport::{self as transport, Endpoint, Request, Status, Tag, Task, Team};

use crate::Error;
use crate::executor::{Call, Run};
use crate::schedule::Schedule;

/// It borrows nothing, so the team and the datatype may be freed while it runs.
struct Background {
    team: Team,
    tag: Tag,
    schedule: Arc<Schedule>,
    buffer: Buffer,
    _datatype: Hold,
    run: Run,
}

/// Starts `schedule` on `buffer`.
///
/// # Safety
/// The buffer is valid memory, which nothing else uses until the request completes. Its datatype is alive now.
pub(crate) unsafe fn spawn(
    endpoint: &Endpoint,
    team: &Team,
    tag: Tag,
    schedule: Arc<Schedule>,
    buffer: Buffer,
) -> Request {
    // SAFETY: the caller's promise.
    let _datatype = unsafe { buffer.hold() };
    endpoint.spawn(Box::new(Background { team: team.clone(), tag, schedule, buffer, _datatype, run: Run::default() }))
}

impl Task for Background {
    fn advance(&mut self, endpoint: &Endpoint) -> Poll<transport::Result<()>> {
        let call = Call { endpoint, team: &self.team, tag: self.tag, schedule: &self.schedule, operands: &self.buffer };
        // SAFETY: the promise of `spawn`'s caller.
        unsafe { self.run.advance(&call) }.map_err(|error| match *error {
            Error::Transport(error) => error,
            Error::Mismatch { from, sent, expected } if sent > expected => {
                let status = Status { source: from, tag: self.tag, len: expected, cancelled: false };
                Box::new(transport::Error::Truncated { status, message_len: sent })
            }
            error => Box::new(transport::Error::Task(error.to_string())),
        })
    }
}
