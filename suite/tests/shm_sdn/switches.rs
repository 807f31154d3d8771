//! Switches that keep rules and pass the controller's probes on. The job's own packets stay on loopback.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

type Port = (String, u32);

#[derive(Default)]
pub struct Network {
    streams: HashMap<String, TcpStream>,
    cables: HashMap<Port, Port>,
    hosts: HashMap<Port, Ipv4Addr>,
    /// By switch and match: the cookie, and how many ports get a copy.
    pub rules: HashMap<(String, Vec<u8>), (u64, usize)>,
    pub most_copies: usize,
    pub lasting_rules: usize,
}

impl Network {
    /// Wired as the topology says. Each switch calls until the controller listens.
    pub fn start(topology: &str, controller: SocketAddr) -> Arc<Mutex<Network>> {
        let network = Arc::new(Mutex::new(Network::default()));
        let port =
            |text: &str| text.split_once(':').map(|(name, port)| (name.to_owned(), port.parse().unwrap())).unwrap();
        let mut own = network.lock().unwrap();
        for line in topology.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["switch", name, id] => {
                    let (network, name, id) =
                        (network.clone(), name.to_owned(), u64::from_str_radix(&id[2..], 16).unwrap());
                    thread::spawn(move || serve(&network, &name, id, controller));
                }
                ["host", _, address, at, _] => drop(own.hosts.insert(port(at), address.parse().unwrap())),
                ["link", one, other, _] => own.cables.extend([(port(one), port(other)), (port(other), port(one))]),
                _ => {}
            }
        }
        drop(own);
        network
    }

    /// One switch loses its rules, and says so.
    pub fn wipe(&mut self, switch: &str) {
        for (_, (cookie, _)) in Vec::from_iter(self.rules.extract_if(|(name, _), _| name == switch)) {
            self.send(switch, 11, &[&cookie.to_be_bytes()[..], &[0; 40]].concat());
        }
    }

    fn send(&mut self, switch: &str, kind: u8, body: &[u8]) {
        let header = [&[4, kind][..], &(8 + body.len() as u16).to_be_bytes(), &[0; 4]].concat();
        _ = self.streams[switch].try_clone().unwrap().write_all(&[&header, body].concat());
    }

    fn bring(&mut self, (switch, port): &Port, frame: &[u8]) {
        let matched = [&[0, 1, 0, 12, 0x80, 0, 0, 4][..], &port.to_be_bytes(), &[0; 6]].concat();
        self.send(switch, 10, &[&[0; 16], &matched[..], frame].concat());
    }

    fn take(&mut self, switch: &str, id: u64, kind: u8, body: &[u8]) {
        let number = |at: usize, len: usize| body[at..at + len].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        match kind {
            0 => self.send(switch, 0, &[]),
            5 => self.send(switch, 6, &[&id.to_be_bytes()[..], &[0; 16]].concat()),
            13 => {
                let (port, frame) = ((switch.to_owned(), number(20, 4) as u32), &body[32..]);
                if let Some(end) = self.cables.get(&port).cloned() {
                    self.bring(&end, frame);
                } else if self.hosts.get(&port).is_some_and(|address| frame[38..42] == address.octets()) {
                    self.bring(&port, &[&frame[..28], &frame[38..42]].concat());
                }
            }
            14 if body[17] == 0 => {
                let end = 40 + (number(42, 2) as usize).next_multiple_of(8);
                let copies = (body.len() - end - 8) / 16;
                self.rules.insert((switch.into(), body[40..end].into()), (number(0, 8), copies));
                self.most_copies = self.most_copies.max(copies);
                self.lasting_rules += usize::from(number(20, 2) == 0);
            }
            14 => self.rules.retain(|(name, _), (cookie, _)| name != switch || *cookie & number(8, 8) != number(0, 8)),
            20 => self.send(switch, 21, &[]),
            _ => {}
        }
    }
}

fn serve(network: &Mutex<Network>, name: &str, id: u64, controller: SocketAddr) -> Option<()> {
    let call = |_| TcpStream::connect(controller).inspect_err(|_| thread::sleep(Duration::from_millis(10))).ok();
    let mut stream = (0..3000).find_map(call)?;
    stream.set_nodelay(true).ok()?;
    network.lock().unwrap().streams.insert(name.into(), stream.try_clone().ok()?);
    loop {
        let mut header = [0; 8];
        stream.read_exact(&mut header).ok()?;
        let mut body = vec![0; usize::from(u16::from_be_bytes([header[2], header[3]])) - 8];
        stream.read_exact(&mut body).ok()?;
        network.lock().unwrap().take(name, id, header[1], &body);
    }
}
