//! Chrome's trace format: a process for each rank, and a complete event for each call.

use std::io::{self, Write};
use std::ops::Range;

use ironrail_trace::{Event, Identity, Rank, Trace};
use serde_json::json;

use super::scan::{self, Progress};

pub fn export(trace: &Trace, window: Range<u64>, out: &mut dyn Write) -> io::Result<()> {
    let progress = Progress::new(trace, 1);
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    for (index, rank) in trace.ranks.iter().enumerate() {
        let Identity { rank: pid, host, .. } = &rank.identity;
        let name =
            json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": format!("rank {pid} on {host}")}});
        let order = json!({"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}});
        write!(out, "{}\n{name},\n{order}", if index == 0 { "" } else { "," })?;
        for (thread, events) in rank.threads().enumerate() {
            let mut scan = progress.scan(events);
            while let Some(event) = scan.read().map_err(io::Error::other)? {
                if scan::within(event, &window).is_some() {
                    write_event(out, rank, thread, event)?;
                }
            }
        }
    }
    writeln!(out, "\n]}}")
}

fn write_event(out: &mut dyn Write, rank: &Rank, thread: usize, event: &Event) -> io::Result<()> {
    let Event { call, count, start, duration, bytes, peer, .. } = event;
    let (name, pid) = (call.name(), rank.identity.rank);
    write!(out, ",\n{{\"ph\":\"X\",\"name\":\"{name}\",\"pid\":{pid},\"tid\":{thread},")?;
    write!(out, r#""ts":{}.{:03},"dur":{}.{:03},"#, start / 1000, start % 1000, duration / 1000, duration % 1000)?;
    write!(out, r#""args":{{"bytes":{bytes}"#)?;
    peer.iter().try_for_each(|peer| write!(out, r#","peer":{peer}"#))?;
    if *count > 1 {
        write!(out, r#","calls":{count}"#)?;
    }
    if let [collective] = &event.collectives[..] {
        let habit = &rank.habits[collective.habit];
        write!(out, r#","communicator":{},"algorithm":{}"#, json!(habit.name), json!(habit.algorithm))?;
        collective.root.iter().try_for_each(|root| write!(out, r#","root":{root}"#))?;
    }
    write!(out, "}}}}")
}
