//! The channel's counters. docs/verbs.md says what each counts.

use crate::counters::Counters;

#[derive(Default)]
pub(super) struct Tally {
    pub connections: u64,
    pub rings: u64,
    pub ring_packets: u64,
    pub srq_packets: u64,
    pub coalesced: u64,
    pub copied_bytes: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub gathered_bytes: u64,
    pub scatter_lists: u64,
    pub list_queues: u64,
    pub work_requests: u64,
    pub work_bytes: u64,
    pub inline: u64,
    pub signalled: u64,
    pub datagrams: u64,
    pub notices: u64,
    pub calls: u64,
    pub strangers: u64,
    pub loans: u64,
    pub probes: u64,
}

impl Tally {
    pub fn report(&self, device: &str, counters: &mut Counters) {
        counters.add("rc.messages", self.ring_packets + self.srq_packets);
        counters.add("rc.bytes", self.copied_bytes + self.read_bytes + self.written_bytes + self.gathered_bytes);
        counters.add("rc.connections", self.connections);
        counters.add("rc.rings", self.rings);
        counters.add("rc.ring_packets", self.ring_packets);
        counters.add("rc.srq_packets", self.srq_packets);
        counters.add("rc.coalesced", self.coalesced);
        counters.add("rc.copied_bytes", self.copied_bytes);
        counters.add("rc.read_bytes", self.read_bytes);
        counters.add("rc.written_bytes", self.written_bytes);
        counters.add("rc.gathered_bytes", self.gathered_bytes);
        counters.add("rc.scatter_lists", self.scatter_lists);
        counters.add("rc.list_queues", self.list_queues);
        counters.add("rc.inline", self.inline);
        counters.add("rc.signalled", self.signalled);
        counters.add("rc.datagrams", self.datagrams);
        counters.add("rc.notices", self.notices);
        counters.add("rc.calls", self.calls);
        counters.add("rc.strangers", self.strangers);
        counters.add("rc.loans", self.loans);
        counters.add("rc.probes", self.probes);
        counters.add(format!("rc.{device}.work_requests"), self.work_requests);
        counters.add(format!("rc.{device}.bytes"), self.work_bytes);
    }
}
