//! The job's multicast group, on the first rail. Its packets may be lost, doubled and overtaken, and wake nobody.

use bytemuck::{Pod, Zeroable};

use super::driver::Driver;
use super::roads::Roads;
use crate::channel::{Header, Sink};
use crate::fabric::{Fabric, GROUP_QUEUE};
use crate::secret::Secret;
use crate::team::PeerId;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Envelope {
    secret: u64,
    from: u32,
    kind: u32,
    words: [u64; 2],
}

pub(super) struct Group<F: Fabric> {
    route: F::Route,
    /// Tells the job's datagrams from those of another that has drawn the same group.
    secret: u64,
    me: u32,
}

impl<F: Fabric> Group<F> {
    /// Delivers a datagram if another member sent it, and says whether it did.
    #[cold]
    pub fn accept(&self, datagram: &[u8], ranks: u32, sink: &mut impl Sink) -> bool {
        let Some((envelope, payload)) = datagram.split_at_checked(size_of::<Envelope>()) else { return false };
        let Envelope { secret, from, kind, words } = bytemuck::pod_read_unaligned(envelope);
        let is_news = secret == self.secret && from < ranks && from != self.me;
        if is_news {
            sink.deliver(PeerId(from), Header { kind: kind as u8, words }, payload);
        }
        is_news
    }
}

impl<F: Fabric> Driver<F> {
    pub fn join_group(&mut self) -> Result<usize, String> {
        let fabric = &mut self.roads.rails[0].fabric;
        if self.group.is_none() {
            let seed = Roads::<F>::secret_of(&*self.job, PeerId(0)).ok_or("rank 0 has not opened the ud channel")?;
            // Anybody may listen to a group, and must learn nothing of rank 0's own secret.
            let [number, secret] = [0, 1].map(|which| Secret::derive(seed, which));
            let route = fabric.join(number as u32).map_err(|fault| fault.message)?;
            self.group = Some(Group { route, secret, me: self.job.rank() });
        }
        Ok(fabric.port().mtu - size_of::<Envelope>())
    }

    pub fn multicast(&mut self, Header { kind, words }: Header, payload: &[u8]) -> bool {
        let (group, rail) = (self.group.as_ref().expect("the group has been joined"), &mut self.roads.rails[0]);
        if !rail.has_room(1, size_of::<Envelope>() + payload.len()) {
            self.has_refused = true;
            return false;
        }
        let envelope = Envelope { secret: group.secret, from: group.me, kind: kind.into(), words };
        rail.put(GROUP_QUEUE, [bytemuck::bytes_of(&envelope), payload, &[], &[]], false);
        // SAFETY: that rail's fabric made the route, which is never replaced and is dropped after the rails.
        unsafe { rail.dispatch(&group.route) };
        true
    }
}
