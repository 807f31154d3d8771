//! The connections to a topology's switches. An error is a sentence about a switch.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::openflow::{self, Message};
use super::rules::Rule;
use super::topology::{NodeId, Role, Topology};
use super::wire::{self, MOST_STRANGERS, Wire};

/// For a switch to carry out what it has been sent.
const PATIENCE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(50);

pub struct Switches<'a> {
    pub topology: &'a Topology,
    /// By node. One that has been lost is `None`.
    links: Vec<Option<Link>>,
    /// Keeps the address from another controller.
    _listener: TcpListener,
}

struct Link {
    wire: Wire,
    /// Its rules have been changed since the last barrier.
    is_changed: bool,
    barriers: u32,
    /// Since when it owes an answer to a barrier.
    owes: Option<Instant>,
}

impl<'a> Switches<'a> {
    /// Waits until all have connected.
    pub fn meet(topology: &'a Topology, address: SocketAddr, patience: Duration) -> Result<Switches<'a>, String> {
        crate::system::descriptors::make_room(topology.switches + 2 * MOST_STRANGERS)?;
        let (listener, start) = (wire::listen(address, "--listen")?, Instant::now());
        let mut links: Vec<Option<Link>> = (0..topology.switches).map(|_| None).collect();
        let (mut strangers, mut remarks) = (Vec::<Wire>::new(), BTreeSet::new());
        while let Some(first) = links.iter().position(Option::is_none) {
            if start.elapsed() > patience {
                let (name, count) = (topology.name(first), links.iter().flatten().count());
                return Err(format!(
                    "after {} s, {count} of {} switches have connected, and {name} has not{}; point them at the controller, \
                     as in `ovs-vsctl set-controller {name} tcp:{address}`",
                    patience.as_secs(),
                    links.len(),
                    String::from_iter(remarks.into_iter().take(3)),
                ));
            }
            let door = (strangers.len() < MOST_STRANGERS).then(|| PollFd::new(&listener, PollFlags::IN));
            wire::wait(strangers.iter().map(Wire::watch).chain(door), TICK);
            for mut wire in std::iter::from_fn(|| Wire::accept(&listener)).take(MOST_STRANGERS - strangers.len()) {
                wire.send(&openflow::greeting());
                strangers.push(wire);
            }
            for mut wire in std::mem::take(&mut strangers) {
                let heard = hear(&mut wire);
                let id =
                    heard.iter().find_map(|message| if let &Message::Datapath(id) = message { Some(id) } else { None });
                match id.map(|id| topology.nodes.iter().position(|node| node.role == Role::Switch(id)).ok_or(id)) {
                    Some(Ok(switch)) => links[switch] = Some(Link { wire, is_changed: false, barriers: 0, owes: None }),
                    Some(Err(id)) => {
                        _ = remarks.insert(format!("; a caller's datapath id, {id:#x}, is not in the topology"))
                    }
                    None if heard.contains(&Message::Hello(false)) => {
                        _ = remarks.insert("; a caller lacks OpenFlow 1.3".into())
                    }
                    None => strangers.extend((!wire.is_closed && !wire.is_late_to_greet()).then_some(wire)),
                }
            }
            // Those that have come early must have their echoes answered, and may call again.
            for link in &mut links {
                link.take_if(|link| {
                    hear(&mut link.wire);
                    link.wire.is_closed
                });
            }
        }
        Ok(Switches { topology, links, _listener: listener })
    }

    pub fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.links.iter().flatten().map(|link| link.wire.watch())
    }

    pub fn send(&mut self, switch: NodeId, message: &[u8]) {
        self.links[switch].iter_mut().for_each(|link| link.wire.send(message));
    }

    pub fn install(&mut self, rule: &Rule, cookie: u64, lease: u16) {
        self.change(rule.switch, &openflow::add(rule, cookie, lease));
    }

    /// From all switches, the rules whose cookies have these bits.
    pub fn remove(&mut self, cookie: u64, mask: u64) {
        (0..self.links.len()).for_each(|switch| self.change(switch, &openflow::delete(cookie, mask)));
    }

    pub fn change(&mut self, switch: NodeId, message: &[u8]) {
        self.send(switch, message);
        self.links[switch].iter_mut().for_each(|link| link.is_changed = true);
    }

    /// Whether every change has been carried out.
    pub fn is_settled(&self) -> bool {
        self.links.iter().flatten().all(|link| !link.is_changed && link.barriers == 0)
    }

    /// Sends what is waiting, and gives what has come.
    pub fn exchange(&mut self) -> Result<Vec<(NodeId, Message)>, String> {
        let (mut news, mut trouble) = (Vec::new(), None);
        for (switch, place) in self.links.iter_mut().enumerate() {
            let Some(link) = place else { continue };
            let mut complain =
                |what: &str| _ = trouble.get_or_insert(format!("the switch {} {what}", self.topology.name(switch)));
            if std::mem::take(&mut link.is_changed) {
                link.wire.send(&openflow::barrier());
                link.barriers += 1;
                link.owes.get_or_insert_with(Instant::now);
            }
            for message in hear(&mut link.wire) {
                match message {
                    Message::Barrier => {
                        link.barriers = link.barriers.saturating_sub(1);
                        link.owes = (link.barriers > 0).then(Instant::now);
                    }
                    Message::Error(5, 1) => complain("has no room for more rules"),
                    Message::Error(kind, code) => {
                        complain(&format!("has refused a request, with OpenFlow error {kind}, code {code}"))
                    }
                    Message::PortDown(port) if self.topology.link_at(switch, port).is_some() => {
                        complain(&format!("has lost its port {port}"))
                    }
                    message => news.push((switch, message)),
                }
            }
            if link.wire.is_closed || link.owes.is_some_and(|since| since.elapsed() > PATIENCE) {
                complain(if link.wire.is_closed { "has gone" } else { "does not answer" });
                *place = None;
            }
        }
        trouble.map_or(Ok(news), Err)
    }

    /// The same, but waits a little if nothing has come.
    pub fn listen(&mut self) -> Result<Vec<(NodeId, Message)>, String> {
        let news = self.exchange()?;
        if news.is_empty() {
            wire::wait(self.watched(), TICK / 5);
        }
        Ok(news)
    }

    /// Waits until every switch has carried out its changes or is lost.
    pub fn settle(&mut self) -> Result<(), String> {
        let mut outcome = Ok(());
        while !self.is_settled() {
            outcome = outcome.and(self.listen().map(drop));
        }
        outcome
    }
}

/// Answers echoes itself.
fn hear(wire: &mut Wire) -> Vec<Message> {
    let (mut heard, mut used) = (Vec::new(), 0);
    wire.fill();
    while let Some(decoded) = openflow::decode(&wire.arrived[used..]).transpose() {
        let Ok((message, len)) = decoded else {
            wire.is_closed = true;
            break;
        };
        used += len;
        match message {
            Message::Echo(answer) => wire.send(&answer),
            message => heard.push(message),
        }
    }
    wire.arrived.drain(..used);
    wire.flush();
    heard
}
