//! The target's side of a parcel.

use std::sync::atomic::Ordering::SeqCst;

use ironrail_datatype::copy_short;
use ironrail_transport::Rank;
use ironrail_transport::remote::{Delivery, Port};

use super::Label;
use super::records::runs;
use crate::agent::desk::{Desk, Note};
use crate::control::Column;
use crate::site::bytes_at;

/// Unpacks a parcel into this rank's window, unless its origin has taken it back, and answers.
pub(in crate::agent) fn receive(desk: &Desk, port: &mut Port<'_>, from: Rank, label: Label, payload: &[u8]) {
    desk.site.own_byte(Column::Begun, from).store(label.serial, SeqCst);
    let is_revoked = desk.site.own_byte(Column::Revoked, from).load(SeqCst) == label.round;
    let answer = if !is_revoked && unpack(desk, payload).is_some() { Note::Unpacked } else { Note::Returned };
    desk.send(port, from, answer, &[], Delivery::default());
}

/// `None` if a run lies outside the window. The origin's own write then reports that.
fn unpack(desk: &Desk, payload: &[u8]) -> Option<()> {
    let (base, records) = payload.split_first_chunk()?;
    let region = desk.region_at(u64::from_ne_bytes(*base))?;
    runs(records).try_for_each(|(offset, bytes)| {
        let to = bytes_at(region.start + offset, bytes.len()).base();
        // SAFETY: the run lies in memory that the program has lent to the window.
        (offset + bytes.len() as u64 <= region.end - region.start)
            .then(|| unsafe { copy_short(bytes.as_ptr(), to, bytes.len()) })
    })
}
