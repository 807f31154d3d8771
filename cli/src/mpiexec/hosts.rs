//! Lists of hosts, and which rank goes where.

use std::collections::HashMap;
use std::iter;
use std::net::{IpAddr, Ipv6Addr};

use ironrail_bootstrap::HostId;
use ironrail_bootstrap::pmi::{MAX_LINE_LEN, format_mapping};

use super::options::Options;

/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1 << 20;

/// The most ranks on one host. A slip of the finger must not fill the machine with processes.
const MAX_RANKS_PER_HOST: usize = 4096;

/// An entry in a list of hosts.
#[derive(Clone, Debug, PartialEq)]
pub struct Slots {
    pub host: String,
    pub count: u32,
    /// The most ranks that the host may get, even when the slots run out.
    pub most: Option<u32>,
    pub reach: Reach,
}

/// How to reach a host, where its name does not say it all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reach {
    /// Of its remote shell's server.
    pub port: Option<u16>,
    /// Where its ranks take `tcp` connections.
    pub address: Option<IpAddr>,
}

/// How ranks are dealt out to a list of hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dealing {
    /// Replaces every host's number of slots.
    pub per_host: Option<u32>,
    /// Each host gets one rank in turn, instead of all that it has slots for.
    pub by_host: bool,
}

/// Reads a number of ranks or slots.
pub fn count(text: &str) -> Option<u32> {
    text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count))
}

/// Reads `a,b:2,[::1]:4`.
pub fn parse(list: &str) -> Result<Vec<Slots>, String> {
    let entries = list.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty());
    let slots: Vec<_> = entries.map(parse_entry).collect::<Result<_, _>>()?;
    if slots.is_empty() {
        Err(format!("--host {list:?} names no host; expected a list such as a,b"))
    } else {
        Ok(slots)
    }
}

/// Reads one host of a list.
pub fn parse_entry(entry: &str) -> Result<Slots, String> {
    let invalid = |why: &str| format!("the host {entry:?} is not valid: {why}");
    if entry.parse::<Ipv6Addr>().is_ok() {
        return Err(invalid(&format!("an IPv6 address needs brackets, as in [{entry}]")));
    }
    let (login, place) = entry.split_at(entry.rfind('@').map_or(0, |at| at + 1));
    let (host, slots) = match place.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, "1"),
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or_default()),
        None => place.split_once(':').unwrap_or((place, "1")),
    };
    let (name, host) = (host.trim(), format!("{login}{}", host.trim()));
    if host.starts_with('-') || name.starts_with('-') {
        return Err(invalid("a name cannot start with `-`, since the remote shell would take it for an option"));
    }
    if name.is_empty()
        || login == "@"
        || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@:%".contains(&byte))
    {
        return Err(invalid("expected NAME, USER@NAME or [IPV6-ADDRESS], with commas between hosts"));
    }
    let count = count(slots).ok_or_else(|| invalid(&format!("expected 1 to {MAX_RANKS} slots after the `:`")))?;
    Ok(Slots { host, count, most: None, reach: Reach::default() })
}

/// A host that has ranks.
#[derive(Debug, PartialEq)]
pub struct Host {
    pub name: String,
    /// It is the host of `mpiexec`, and needs no remote shell.
    pub is_local: bool,
    pub reach: Reach,
    /// Its ranks in ascending order, each with the index of its program.
    pub ranks: Vec<(u32, u32)>,
}

/// Where every rank runs. Hosts are numbered in the order of their first ranks.
#[derive(Debug, Default)]
pub struct Placement {
    pub hosts: Vec<Host>,
    pub host_of: Vec<HostId>,
    pub program_of: Vec<u32>,
    /// `host_of`, as PMI tells it.
    pub mapping: String,
}

/// Deals ranks out to slots in order, and starts again when the slots run out. A program with no hosts of its own
/// carries on where the one before it stopped.
pub fn place(Options { parts, dealing, .. }: &Options, own_name: &str) -> Result<Placement, String> {
    let here = [Slots { host: own_name.to_owned(), count: 1, most: None, reach: Reach::default() }];
    let mut roster = Roster { own_name, places: HashMap::new(), hosts: Vec::new() };
    let (mut slots, mut default_ranks) = in_turn(&here, *dealing, &mut roster);
    parts.iter().try_for_each(|part| roster.learn(&part.hosts))?;
    let mut placement = Placement::default();
    for (program, part) in (0..).zip(parts) {
        if !part.hosts.is_empty() {
            (slots, default_ranks) = in_turn(&part.hosts, *dealing, &mut roster);
        }
        let listed = std::mem::replace(&mut default_ranks, 1);
        for place in slots.by_ref().take(part.ranks.unwrap_or(listed) as usize) {
            let Listed { name, is_local, limit, reach, ref mut id } = roster.hosts[place];
            let id = *id.get_or_insert_with(|| {
                placement.hosts.push(Host { name: name.to_owned(), is_local, reach, ranks: Vec::new() });
                placement.hosts.len() - 1
            });
            let (rank, ranks) = (placement.host_of.len() as u32, &mut placement.hosts[id].ranks);
            if ranks.len() == MAX_RANKS_PER_HOST {
                return Err(format!("too many ranks on {name}: one host can have at most {MAX_RANKS_PER_HOST}"));
            } else if Some(ranks.len()) == limit {
                return Err(format!("too many ranks on {name}: its max_slots is {}; start fewer", ranks.len()));
            } else if rank == MAX_RANKS {
                return Err(format!("too many ranks: a job can have at most {MAX_RANKS}"));
            }
            ranks.push((rank, program));
            placement.host_of.push(HostId(id as u32));
            placement.program_of.push(program);
        }
    }
    placement.mapping = mapping(&placement.host_of)
        .ok_or("the layout is too irregular for PMI to describe; give each host the same number of slots")?;
    Ok(placement)
}

/// The hosts of all ranks as PMI tells them, if that fits in a line.
pub fn mapping(hosts: &[HostId]) -> Option<String> {
    Some(format_mapping(shortest_period(hosts))).filter(|mapping| mapping.len() <= MAX_LINE_LEN - 100)
}

/// Learns a value, if one is given. False if another was known.
fn agrees<T: Copy + PartialEq>(known: &mut Option<T>, given: Option<T>) -> bool {
    given.is_none_or(|given| *known.get_or_insert(given) == given)
}

/// For a name of this host: whether it is started directly, and the port that may lead elsewhere.
type Door = Option<(bool, Option<u16>)>;

/// The hosts that a job's lists name, each once, however it is spelt.
struct Roster<'a> {
    own_name: &'a str,
    places: HashMap<(String, Door), usize>,
    hosts: Vec<Listed<'a>>,
}

struct Listed<'a> {
    name: &'a str,
    is_local: bool,
    limit: Option<usize>,
    reach: Reach,
    /// Its index in the placement, once it has a rank.
    id: Option<usize>,
}

impl<'a> Roster<'a> {
    /// The index in `hosts` of the one that an entry means. A port may lead from this host to another.
    fn place_of(&mut self, slots: &'a Slots) -> usize {
        let is_local = means_this_host(&slots.host, self.own_name) && slots.reach.port.is_none();
        let name = if is_local { self.own_name } else { &slots.host };
        let machine = name.rsplit('@').next().unwrap_or(name).to_ascii_lowercase();
        let door = means_this_host(&machine, self.own_name).then_some((is_local, slots.reach.port));
        *self.places.entry((machine, door)).or_insert_with(|| {
            self.hosts.push(Listed { name, is_local, limit: None, reach: Reach::default(), id: None });
            self.hosts.len() - 1
        })
    }

    /// Notes what one program's list says of its hosts, besides their slots.
    fn learn(&mut self, list: &'a [Slots]) -> Result<(), String> {
        let mut limits = HashMap::<usize, (usize, bool)>::new();
        for slots in list {
            let place = self.place_of(slots);
            let (sum, is_limited) = limits.entry(place).or_default();
            *sum += slots.most.unwrap_or(slots.count) as usize;
            *is_limited |= slots.most.is_some();
            let (known, Reach { port, address }) = (&mut self.hosts[place], slots.reach);
            let login = |name: &'a str| name.rsplit_once('@').map(|(login, _)| login);
            if !(agrees(&mut login(known.name), login(&slots.host))
                && agrees(&mut known.reach.port, port)
                && agrees(&mut known.reach.address, address))
            {
                return Err(format!("{} is listed with two values of user=, port= or ifhn=; give it one", slots.host));
            }
            if login(&slots.host).is_some() {
                known.name = &slots.host;
            }
        }
        for (place, (sum, is_limited)) in limits {
            self.hosts[place].limit = self.hosts[place].limit.max(is_limited.then_some(sum));
        }
        Ok(())
    }
}

/// The place in the roster of each slot's host, over and over, and the number of slots.
fn in_turn<'a>(list: &'a [Slots], dealing: Dealing, roster: &mut Roster<'a>) -> (Box<dyn Iterator<Item = usize>>, u32) {
    let mut entries: Vec<(usize, u32)> = Vec::new();
    let mut firsts = HashMap::new();
    for slots @ Slots { count, .. } in list {
        let host = roster.place_of(slots);
        // Only the plain order tells apart the entries of a host that is listed twice.
        let first = *firsts.entry(host).or_insert(entries.len());
        match entries.get_mut(first).filter(|_| dealing != Dealing::default()) {
            Some((_, total)) => *total = dealing.per_host.unwrap_or(total.saturating_add(*count)),
            None => entries.push((host, dealing.per_host.unwrap_or(*count))),
        }
    }
    let total = entries.iter().fold(0u32, |sum, &(_, count)| sum.saturating_add(count));
    if !dealing.by_host {
        let slots = entries.into_iter().flat_map(|(host, count)| iter::repeat_n(host, count as usize));
        return (Box::new(slots.cycle()), total);
    }
    let rounds = iter::successors(Some(entries), |round| {
        let rest: Vec<_> = round.iter().filter(|entry| entry.1 > 1).map(|&(host, count)| (host, count - 1)).collect();
        (!rest.is_empty()).then_some(rest)
    });
    (Box::new(rounds.flatten().map(|(host, _)| host).cycle()), total)
}

fn means_this_host(name: &str, own_name: &str) -> bool {
    let short_name = own_name.split('.').next().unwrap_or(own_name);
    ["localhost", "127.0.0.1", "::1", own_name, short_name].iter().any(|alias| alias.eq_ignore_ascii_case(name))
}

/// The shortest start of `hosts` that gives all of it when repeated, by the Knuth-Morris-Pratt failure function.
fn shortest_period(hosts: &[HostId]) -> &[HostId] {
    let mut borders = vec![0; hosts.len()];
    let mut border = 0;
    for at in 1..hosts.len() {
        while border > 0 && hosts[at] != hosts[border] {
            border = borders[border - 1];
        }
        border += usize::from(hosts[at] == hosts[border]);
        borders[at] = border;
    }
    &hosts[..hosts.len() - border]
}

#[cfg(test)]
mod tests {
    use ironrail_bootstrap::pmi::parse_mapping;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::mpiexec::options::{self, Request};

    fn placed(line: &str) -> Result<Placement, String> {
        match options::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>())? {
            Request::Run(options) => place(&options, "me.example"),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn ranks_fill_slots_in_order_and_wrap_round() {
        for (line, expected) in [
            ("x", "me.example"),
            ("-H a:2,b x", "a a b"),
            ("-H a,b,A -n 5 x", "a b a a b"),
            ("-H a,b -n 1 x : -n 2 y : -H c z", "a b a c"),
            ("-ppn 2 x", "me.example me.example"),
            ("-H a:9,b,A -ppn 2 x", "a a b b"),
            ("-H a,b --map-by ppr:2:node -n 5 x", "a a b b a"),
            ("-H a:2,b,a --map-by node x", "a b a a"),
            ("-H a:2,b --map-by node -n 3 x : -n 2 y", "a b a a b"),
            ("-H a:2,b --map-by slot x", "a a b"),
            ("-H a,ann@A,ann@[::2]:2 -ppn 1 x", "ann@A ann@::2"),
            ("-H localhost,ME,[::1],[::2]:1,me.other x", "me.example me.example me.example ::2 me.other"),
        ] {
            let placement = placed(line).unwrap();
            let names: Vec<_> = placement.host_of.iter().map(|id| &*placement.hosts[id.0 as usize].name).collect();
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }

    #[test]
    fn limits_and_ports_belong_to_hosts() {
        let place = |text: &str, line: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let placement = placed(&line.replace("FILE", file.path().to_str().unwrap()))?;
            Ok::<_, String>(Vec::from_iter(placement.hosts.iter().map(|host| (host.is_local, host.ranks.len()))))
        };
        assert!(place("a max_slots=2", "-f FILE x : -f FILE y").unwrap_err().contains("max_slots is 2"));
        assert_eq!(place("a max_slots=2\na slots=2", "-f FILE x").unwrap(), [(false, 4)]);
        let forwarded = "localhost\nlocalhost port=2222\nlocalhost:2 port=2223";
        assert_eq!(place(forwarded, "-f FILE x").unwrap(), [(true, 1), (false, 1), (false, 2)]);
        assert!(place("ann@a\nbob@a", "-f FILE x").unwrap_err().contains("two values of user="));
        assert!(place("a ifhn=localhost", "-f FILE x").unwrap_err().contains("loopback"));
    }

    #[test]
    fn the_mapping_does_not_grow_with_the_job() {
        assert_eq!(placed("-H a,b -n 8001 x").unwrap().mapping, "(vector,(0,2,1))");
    }

    #[test]
    fn bad_lists_are_refused() {
        for list in ["", ",", "-oProxyCommand=x", "[-x]", "a b", "a;b", "a:", "a:0", "a:x", ":2", "[::1]2", "::1"] {
            assert!(parse(list).is_err(), "{list}");
        }
        assert!(placed("-n 4097 x").unwrap_err().contains("at most 4096"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_mapping_describes_the_placement(list in "[abc](:[1-3])?(,[abc](:[1-3])?){0,5}", ranks in 1..40u32) {
            let placement = placed(&format!("-H {list} -n {ranks} x")).unwrap();
            prop_assert_eq!(parse_mapping(&placement.mapping, ranks), Some(placement.host_of));
        }

        #[test]
        fn no_accepted_name_is_an_option_or_shell_syntax(list in r"[-a1:,\[\] ;$']{0,8}") {
            for Slots { host, count, .. } in parse(&list).unwrap_or_default() {
                prop_assert!(count > 0 && !host.starts_with('-') && !host.contains([' ', ';', '$', '\'', '[']));
            }
        }
    }
}
