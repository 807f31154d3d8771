//! The messages of OpenFlow 1.3 that the controller uses. Numbers are big-endian.

use super::rules::{Packets, Rule};

/// The port that leads to the controller.
pub const CONTROLLER: u32 = 0xffff_fffd;

const VERSION: u8 = 4;
const HEADER_LEN: usize = 8;
/// For a port, a group or a buffer.
const NONE: [u8; 4] = [0xff; 4];
const ALL_TABLES: u8 = 0xff;

const HELLO: u8 = 0;
const ERROR: u8 = 1;
const ECHO_REQUEST: u8 = 2;
const ECHO_REPLY: u8 = 3;
const FEATURES_REQUEST: u8 = 5;
const FEATURES_REPLY: u8 = 6;
const PACKET_IN: u8 = 10;
const FLOW_REMOVED: u8 = 11;
const PORT_STATUS: u8 = 12;
const PACKET_OUT: u8 = 13;
const FLOW_MOD: u8 = 14;
const MULTIPART_REQUEST: u8 = 18;
const MULTIPART_REPLY: u8 = 19;
const BARRIER_REQUEST: u8 = 20;
const BARRIER_REPLY: u8 = 21;

const PORT_STATS: [u8; 2] = [0, 4];
const PORT_STATS_LEN: usize = 112;

/// The fields of a match.
const IN_PORT: u8 = 0;
const ETH_DST: u8 = 3;
const ETH_TYPE: u8 = 5;
const IPV4_SRC: u8 = 11;
const IPV4_DST: u8 = 12;
const ARP_TPA: u8 = 23;

const IP: [u8; 2] = [8, 0];
pub const ARP: [u8; 2] = [8, 6];

/// What a switch says.
#[derive(Debug, PartialEq)]
pub enum Message {
    /// With whether it can speak our version.
    Hello(bool),
    /// With its type and its code.
    Error(u16, u16),
    /// With the answer.
    Echo(Vec<u8>),
    Datapath(u64),
    Packet {
        port: u32,
        frame: Vec<u8>,
    },
    /// With the rule's cookie.
    Removed(u64),
    PortDown(u32),
    /// Ports, with the bytes that each has sent.
    Counters(Vec<(u32, u64)>),
    Barrier,
    Other,
}

fn message(kind: u8, id: [u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[VERSION, kind][..], &((HEADER_LEN + body.len()) as u16).to_be_bytes(), &id, &body].concat()
}

fn request(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    message(kind, [0; 4], parts)
}

/// Offers our version alone, and asks who the switch is.
pub fn greeting() -> Vec<u8> {
    [request(HELLO, &[&[0, 1, 0, 8], &(1u32 << VERSION).to_be_bytes()]), request(FEATURES_REQUEST, &[])].concat()
}

pub fn barrier() -> Vec<u8> {
    request(BARRIER_REQUEST, &[])
}

pub fn ask_counters() -> Vec<u8> {
    request(MULTIPART_REQUEST, &[&PORT_STATS, &[0; 6], &NONE, &[0; 4]])
}

pub fn emit(port: u32, frame: &[u8]) -> Vec<u8> {
    let action = output(port);
    request(
        PACKET_OUT,
        &[&NONE, &CONTROLLER.to_be_bytes(), &(action.len() as u16).to_be_bytes(), &[0; 6], &action, frame],
    )
}

/// Adds or renews a rule. With a `lease` in seconds it expires, and the switch says when it goes.
pub fn add(rule: &Rule, cookie: u64, lease: u16) -> Vec<u8> {
    let fields: &[(u8, &[u8])] = match rule.packets {
        Packets::Steered { port, from, to } => {
            &[(IN_PORT, &port.to_be_bytes()), (ETH_TYPE, &IP), (IPV4_SRC, &from.octets()), (IPV4_DST, &to.octets())]
        }
        Packets::To(address) => &[(ETH_TYPE, &IP), (IPV4_DST, &address.octets())],
        Packets::ArpFor(address) => &[(ETH_TYPE, &ARP), (ARP_TPA, &address.octets())],
        Packets::ToStation(ref address) => &[(ETH_DST, address)],
    };
    let actions: Vec<_> = rule.ports.iter().flat_map(|&port| output(port)).collect();
    let apply = [&[0, 4][..], &(8 + actions.len() as u16).to_be_bytes(), &[0; 4], &actions].concat();
    let terms = [0, lease, rule.packets.priority()].map(u16::to_be_bytes);
    let flags = [0, u8::from(lease > 0), 0, 0];
    let head =
        [&cookie.to_be_bytes()[..], &[0; 8], &[0, 0], terms.as_flattened(), &NONE, &NONE, &NONE, &flags].concat();
    request(FLOW_MOD, &[&head, &matching(fields), &apply])
}

/// Deletes the rules whose cookies have these bits.
pub fn delete(cookie: u64, mask: u64) -> Vec<u8> {
    let (cookies, command) = ([cookie, mask].map(u64::to_be_bytes), [ALL_TABLES, 3]);
    request(FLOW_MOD, &[cookies.as_flattened(), &command, &[0; 6], &NONE, &NONE, &NONE, &[0; 4], &matching(&[])])
}

fn output(port: u32) -> Vec<u8> {
    [&[0, 0, 0, 16][..], &port.to_be_bytes(), &[0xff; 2], &[0; 6]].concat()
}

fn field_head(field: u8, len: usize) -> [u8; 4] {
    [0x80, 0, field << 1, len as u8]
}

fn matching(fields: &[(u8, &[u8])]) -> Vec<u8> {
    let fields: Vec<_> =
        fields.iter().flat_map(|&(field, value)| [&field_head(field, value.len())[..], value].concat()).collect();
    let mut bytes = [&[0, 1][..], &(4 + fields.len() as u16).to_be_bytes(), &fields].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

/// The bytes are not OpenFlow.
#[derive(Debug, PartialEq)]
pub struct Garbled;

/// The first message of what has arrived, if all of it is there, and its length.
pub fn decode(arrived: &[u8]) -> Result<Option<(Message, usize)>, Garbled> {
    let Some(&[version, kind, high, low, id @ ..]) = arrived.first_chunk::<HEADER_LEN>() else { return Ok(None) };
    let len = usize::from(u16::from_be_bytes([high, low]));
    if len < HEADER_LEN || version != VERSION && kind > ERROR {
        return Err(Garbled);
    }
    let Some(body) = arrived.get(HEADER_LEN..len) else { return Ok(None) };
    read(version, kind, id, body).map(|message| Some((message, len))).ok_or(Garbled)
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn read(version: u8, kind: u8, id: [u8; 4], body: &[u8]) -> Option<Message> {
    Some(match kind {
        HELLO if body.starts_with(&[0, 1]) => Message::Hello(u32::from_be_bytes(at(body, 4)?) >> VERSION & 1 == 1),
        HELLO => Message::Hello(version >= VERSION),
        ERROR => Message::Error(u16::from_be_bytes(at(body, 0)?), u16::from_be_bytes(at(body, 2)?)),
        ECHO_REQUEST => Message::Echo(message(ECHO_REPLY, id, &[body])),
        FEATURES_REPLY => Message::Datapath(u64::from_be_bytes(at(body, 0)?)),
        PACKET_IN => {
            let len = usize::from(u16::from_be_bytes(at(body, 18)?));
            let mut fields = body.get(20..16 + len)?;
            while at(fields, 0)? != field_head(IN_PORT, 4) {
                fields = fields.get(4 + usize::from(fields[3])..)?;
            }
            Message::Packet {
                port: u32::from_be_bytes(at(fields, 4)?),
                frame: body.get(18 + len.next_multiple_of(8)..)?.into(),
            }
        }
        FLOW_REMOVED => Message::Removed(u64::from_be_bytes(at(body, 0)?)),
        // It is deleted, switched off, or without a link.
        PORT_STATUS if *body.first()? == 1 || (body.get(43)? | body.get(47)?) & 1 == 1 => {
            Message::PortDown(u32::from_be_bytes(at(body, 8)?))
        }
        MULTIPART_REPLY if body.starts_with(&PORT_STATS) => {
            let counter = |entry| Some((u32::from_be_bytes(at(entry, 0)?), u64::from_be_bytes(at(entry, 32)?)));
            Message::Counters(body.get(8..)?.chunks(PORT_STATS_LEN).map(counter).collect::<Option<_>>()?)
        }
        BARRIER_REPLY => Message::Barrier,
        _ => Message::Other,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..ProptestConfig::default() })]

        #[test]
        fn any_body_is_taken_whole_or_refused(kind in 0..24u8, body in prop::collection::vec(prop_oneof![Just(0), 0..32u8], 0..160)) {
            let bytes = request(kind, &[&body]);
            prop_assert_eq!(decode(&bytes[..bytes.len() - 1]), Ok(None));
            prop_assert!(decode(&bytes).map_or(true, |decoded| decoded.unwrap().1 == bytes.len()));
        }
    }
}
