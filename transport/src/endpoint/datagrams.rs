//! What collectives can ask of the `ud` channel itself.

use ironrail_datatype::Buffer;

use super::Endpoint;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::remote::service_header;
use crate::team::{ContextId, Route};

impl Endpoint {
    /// Sends a short message by `ud` at once, if that reaches the peer and has room, and otherwise says false. It brings
    /// the peer no nearer to a connection, and may overtake earlier messages or fall behind later ones.
    ///
    /// # Safety
    /// As for [`Self::send`].
    pub unsafe fn send_datagram(&self, route: Route, buffer: Buffer) -> bool {
        let mut engine = self.engine.own();
        let Engine { protocol, channels, .. } = &mut *engine;
        // SAFETY: the caller's promise.
        let is_sent = unsafe { protocol.send_datagram(channels, route, buffer) };
        engine.note_need();
        self.depart(engine);
        is_sent
    }

    /// Joins the job's multicast group for good, and gives the longest payload that this rank can send there or get.
    pub fn join_group(&self) -> Result<usize> {
        let joined =
            self.engine.own().channels.ud().map_or(Err("the ud channel is not open".into()), |ud| ud.join_group());
        self.pause.lock().is_in_group |= joined.is_ok();
        joined.map_err(Error::remote)
    }

    /// Sends a packet to the [service](crate::remote::Service) that each other member of the group has in this context.
    /// It may be lost, doubled or overtaken. False if there is no room for it until progress has been made.
    ///
    /// # Panics
    /// If the group has not been joined.
    pub fn multicast(&self, context: ContextId, word: u64, payload: &[u8]) -> bool {
        self.engine.own().channels.ud().is_none_or(|ud| ud.multicast(service_header(context, word), payload))
    }
}
