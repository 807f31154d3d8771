//! The rank's end.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Frames, Notice, Word, encode};
use crate::Error;
use crate::pmi::connection::{receive_some, send_all};

/// Any thread may speak, and one listens.
pub struct Hotline {
    socket: BorrowedFd<'static>,
    speaking: Mutex<()>,
    heard: Mutex<Frames>,
}

impl Hotline {
    pub(crate) fn new(socket: BorrowedFd<'static>) -> Hotline {
        Hotline { socket, speaking: Mutex::default(), heard: Mutex::default() }
    }

    /// Tells the launcher.
    pub fn say(&self, word: &Word) -> Result<(), Error> {
        let _alone = self.speaking.lock();
        send_all(self.socket, &encode(word))
    }

    /// The next notice, if there is one after a single wait.
    pub fn listen(&self, patience: Option<Duration>) -> Result<Option<Notice>, Error> {
        let mut heard = self.heard.lock();
        let garbled = |error: super::Garbled| Error::Protocol { request: "hello".into(), answer: error.to_string() };
        if let Some(notice) = heard.pop().map_err(garbled)? {
            return Ok(Some(notice));
        }
        receive_some(self.socket, patience, |bytes| heard.push(bytes))?;
        heard.pop().map_err(garbled)
    }
}
