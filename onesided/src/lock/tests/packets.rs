//! Packets that no rank of this version sends.

use ironrail_transport::Rank;

use crate::agent::Part;
use crate::lock::word::Word;
use crate::testing::error_after_packet;

#[test]
fn a_malformed_note_fails_its_sender() {
    let stranger = Word::FREE.with_queue(Some(Rank(2)), Some(Rank(2))).0;
    let notes: [(u64, &[u64]); 9] = [
        (0, &[]),
        (0, &[0; 4]),
        (0, &[8, 0, 0]),
        // There is no such lock, or no such waiter.
        (2, &[0, 0, 0]),
        (0, &[1, stranger, 0]),
        (0, &[4, 0, stranger]),
        (0, &[3, stranger, 0]),
        // The keeper was asked nothing.
        (1, &[5, 0, 0]),
        (1, &[6, 0, 0]),
    ];
    for (lock, fields) in notes {
        let error = error_after_packet(Part::Lock.word(lock), bytemuck::cast_slice(fields));
        assert!(error.contains("rank 1 of the job cannot be reached: it sent a malformed lock packet"), "{error}");
    }
}
