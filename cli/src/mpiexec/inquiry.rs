//! Asking the ranks what they wait for, on behalf of `ironrail status` or of a time limit.

use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use super::diagnosis::Diagnosis;
use super::hosts::Placement;
use super::switchboard::{State, Switchboard};
use crate::status;
use crate::system::poller::Poller;

/// How long the ranks have to answer, and an asker to read the report.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Inquiries {
    /// A sandbox may forbid it, and the job runs all the same.
    listener: Option<UnixListener>,
    askers: Vec<UnixStream>,
    /// When the one under way ends.
    pub deadline: Option<Instant>,
}

impl Inquiries {
    /// `poller` will give `token` whenever [`admit`](Self::admit) has work.
    pub fn new(poller: &Poller, token: u64) -> Inquiries {
        let listener = status::listen().ok().filter(|listener| poller.watch(listener, token).is_ok());
        Inquiries { listener, askers: Vec::new(), deadline: None }
    }

    pub fn admit(&mut self, switchboard: &mut Switchboard) {
        if let Some(asker) =
            self.listener.as_ref().and_then(|it| it.accept().ok()).map(|(asker, _)| asker).filter(status::is_own_user)
        {
            self.askers.push(asker);
            self.begin(switchboard);
        }
    }

    pub fn begin(&mut self, switchboard: &mut Switchboard) {
        if self.deadline.is_none() {
            switchboard.inquire();
            self.deadline = Some(Instant::now() + PATIENCE);
        }
    }

    /// The report, once it is complete or overdue. It is empty if no rank is in MPI. The askers get theirs.
    pub fn conclude(&mut self, switchboard: &Switchboard, placement: &Placement) -> Option<String> {
        self.deadline.take_if(|deadline| switchboard.is_answered() || Instant::now() >= *deadline)?;
        let ranks = switchboard.standings();
        let report =
            Diagnosis::new(&ranks).report(|rank| &placement.hosts[placement.host_of[rank as usize].0 as usize].name);
        for mut asker in self.askers.drain(..) {
            let _has_gone = asker.set_write_timeout(Some(PATIENCE)).and_then(|()| asker.write_all(report.as_bytes()));
        }
        Some(if ranks.iter().all(|&(state, _)| state == State::Silent) { String::new() } else { report })
    }
}
