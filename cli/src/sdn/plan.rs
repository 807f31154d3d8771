//! A sequence on a topology: what each step needs of the network, and where each set of ranks is among the steps.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use ironrail_collectives::{Kind, Traffic};
use ironrail_sdn::protocol::{MOST_MEMBERS, Signature};

use super::topology::{NodeId, Topology};
use crate::trace::sequence::{Collective, Member, Sequence, Step};

/// Something that gets a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    /// From the root's host to all the others of a circle.
    Tree {
        root: NodeId,
        circle: usize,
    },
    Pair {
        from: NodeId,
        to: NodeId,
    },
}

pub struct Plan {
    pub circles: Vec<Circle>,
    pub stages: Vec<Stage>,
}

/// Collectives that run at the same time. Equal steps share one.
pub struct Stage {
    pub title: String,
    /// How many times it comes.
    pub times: u64,
    /// Bytes, with the trees.
    pub needs: BTreeMap<Need, u64>,
    /// Bytes, with ordinary collectives alone.
    pub ordinary: BTreeMap<Need, u64>,
}

/// The communicators that have the same members in the same order. Their blocking collectives follow each other.
pub struct Circle {
    pub ranks: Vec<u32>,
    /// Each member's.
    pub hosts: Vec<NodeId>,
    pub track: Track,
}

/// A circle's steps, and how far it has come.
#[derive(Default)]
pub struct Track {
    marks: Vec<Mark>,
    next: usize,
    /// The stage that it last announced.
    pub current: Option<usize>,
    /// Those that come next, up to and with the one that it will announce.
    pub ahead: Vec<usize>,
    awaited: Option<Signature>,
    pub followed: u64,
}

enum Mark {
    /// With what is announced of it, if anything is.
    Stage(usize, Option<Signature>),
    /// The end of a loop in which something is announced.
    Again { start: usize, times: u64, done: u64 },
}

pub fn describe(Signature { kind, root, bytes }: &Signature) -> String {
    let size = if kind == "barrier" { String::new() } else { format!(" of {bytes} bytes") };
    format!("{kind}{size}{}", root.map(|root| format!(" with root {root}")).unwrap_or_default())
}

fn signature(collective: &Collective) -> Signature {
    let kind = Kind::parse(&collective.kind).map_or("", Kind::name);
    Signature { kind: kind.into(), root: collective.root, bytes: collective.bytes }
}

impl Track {
    /// Moves on if the program has done what was expected, and otherwise says how it has departed.
    pub fn follow(&mut self, done: &Signature) -> Result<(), String> {
        if self.awaited.as_ref() != Some(done) {
            let expected = self.awaited.as_ref().map_or("nothing more".into(), describe);
            return Err(format!(
                "its collective {} is {}, where the sequence has {expected}",
                self.followed + 1,
                describe(done)
            ));
        }
        (self.current, self.followed) = (self.ahead.last().copied(), self.followed + 1);
        self.look_ahead();
        Ok(())
    }

    fn look_ahead(&mut self) {
        self.ahead.clear();
        self.awaited = None;
        while self.awaited.is_none()
            && let Some(mark) = self.marks.get_mut(self.next)
        {
            self.next += 1;
            match mark {
                Mark::Stage(stage, announced) => {
                    self.ahead.push(*stage);
                    self.awaited = announced.clone();
                }
                Mark::Again { start, times, done } => {
                    *done = (*done + 1) % *times;
                    if *done > 0 {
                        self.next = *start;
                    }
                }
            }
        }
    }

    /// Whether it has announced all that it ever will.
    pub fn is_done(&self) -> bool {
        self.awaited.is_none()
    }

    fn close_loop(&mut self, start: usize, times: u64) {
        if self.marks[start..].iter().any(|mark| matches!(mark, Mark::Stage(_, Some(_)))) {
            self.marks.push(Mark::Again { start, times, done: 0 });
        }
    }
}

impl Plan {
    /// Broadcasts of `least_bytes` or more get trees. The sequence has been checked.
    pub fn new(sequence: &Sequence, topology: &Topology, least_bytes: u64) -> Result<Plan, String> {
        let by_address: HashMap<IpAddr, _> =
            topology.hosts().map(|host| (topology.address(host).into(), host)).collect();
        let by_name: HashMap<_, _> = topology.hosts().map(|host| (topology.name(host), host)).collect();
        let locate = |Member { rank, host, addresses }: &Member| {
            let found = addresses.iter().find_map(|address| by_address.get(address)).or(by_name.get(&**host));
            found.copied().ok_or_else(|| {
                format!("rank {rank} ran on {host:?} at {addresses:?}, and the topology has no host of that name or address; add it")
            })
        };
        let (mut circles, mut numbers, mut circle_of) = (Vec::new(), HashMap::new(), Vec::new());
        for (index, communicator) in sequence.communicators.iter().enumerate() {
            let hosts = match communicator.members.len() {
                ..=MOST_MEMBERS => communicator.members.iter().map(locate).collect(),
                size => Err(format!("it has {size} members, and the limit is {MOST_MEMBERS}")),
            };
            let hosts = hosts.map_err(|why| format!("communicators[{index}]: {why}"))?;
            circle_of.push(
                *numbers.entry(Vec::from_iter(communicator.members.iter().map(|it| it.rank))).or_insert_with_key(
                    |ranks| {
                        circles.push(Circle { ranks: ranks.clone(), hosts, track: Track::default() });
                        circles.len() - 1
                    },
                ),
            );
        }
        let plan = Plan { circles, stages: Vec::new() };
        let mut builder = Builder { sequence, circle_of, least_bytes, plan, known: HashMap::new() };
        builder.walk(&sequence.steps, 1);
        builder.plan.circles.iter_mut().for_each(|circle| circle.track.look_ahead());
        Ok(builder.plan)
    }

    /// The stages that are running or are next.
    pub fn active(&self) -> impl Iterator<Item = usize> {
        self.circles.iter().flat_map(|circle| circle.track.current.iter().chain(&circle.track.ahead)).copied()
    }
}

struct Builder<'a> {
    sequence: &'a Sequence,
    circle_of: Vec<usize>,
    least_bytes: u64,
    plan: Plan,
    known: HashMap<&'a [Collective], usize>,
}

impl<'a> Builder<'a> {
    /// Gives where the steps start on the track of each circle that has some.
    fn walk(&mut self, steps: &'a [Step], times: u64) -> HashMap<usize, usize> {
        let mut starts = HashMap::new();
        for step in steps {
            let touched = match step {
                Step::Collective(one) => self.add(std::slice::from_ref(one), times),
                Step::Concurrent(all) => self.add(all, times),
                Step::Loop { times: turns, steps } => {
                    let touched = self.walk(steps, times.saturating_mul(*turns));
                    touched
                        .iter()
                        .for_each(|(&circle, &start)| self.plan.circles[circle].track.close_loop(start, *turns));
                    touched
                }
            };
            touched.into_iter().for_each(|(circle, start)| _ = starts.entry(circle).or_insert(start));
        }
        starts
    }

    fn add(&mut self, collectives: &'a [Collective], times: u64) -> HashMap<usize, usize> {
        let stage = self.known.get(collectives).copied().unwrap_or_else(|| {
            self.plan.stages.push(self.stage(collectives));
            self.plan.stages.len() - 1
        });
        self.known.insert(collectives, stage);
        self.plan.stages[stage].times = self.plan.stages[stage].times.saturating_add(times);
        let mark = |one: &Collective| {
            let circle = self.circle_of[one.communicator];
            let marks = &mut self.plan.circles[circle].track.marks;
            marks.push(Mark::Stage(stage, one.announced.then(|| signature(one))));
            (circle, marks.len() - 1)
        };
        collectives.iter().map(mark).collect()
    }

    fn stage(&self, collectives: &[Collective]) -> Stage {
        let (mut needs, mut ordinary, mut titles) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for one in collectives {
            let (circle, signature) = (self.circle_of[one.communicator], signature(one));
            let hosts = &self.plan.circles[circle].hosts;
            let mut pairs = BTreeMap::<Need, u64>::new();
            for (from, to, bytes) in flows(one, hosts) {
                let (from, to) = (hosts[from as usize], hosts[to as usize]);
                if from != to {
                    add_up(&mut pairs, [(Need::Pair { from, to }, bytes)]);
                }
            }
            let has_tree =
                signature.kind == "broadcast" && one.announced && one.bytes >= self.least_bytes && !pairs.is_empty();
            match one.root.filter(|_| has_tree) {
                Some(root) => add_up(&mut needs, [(Need::Tree { root: hosts[root as usize], circle }, one.bytes)]),
                None => add_up(&mut needs, pairs.clone()),
            }
            add_up(&mut ordinary, pairs);
            let name = match &*self.sequence.communicators[one.communicator].name {
                "" => format!("communicator {}", one.communicator),
                name => crate::markup::plain(name),
            };
            titles.push(format!("{} on {name}", describe(&signature)));
        }
        Stage { title: titles.join(", beside "), times: 0, needs, ordinary }
    }
}

fn add_up(sums: &mut BTreeMap<Need, u64>, more: impl IntoIterator<Item = (Need, u64)>) {
    for (need, bytes) in more {
        let sum = sums.entry(need).or_default();
        *sum = sum.saturating_add(bytes);
    }
}

/// The sender, the receiver and the bytes.
fn flows(collective: &Collective, hosts: &[NodeId]) -> Vec<(u32, u32, u64)> {
    let derive = || {
        let kind = Kind::parse(&collective.kind).ok()?;
        let (algorithm, hosts) =
            (kind.algorithm(&collective.algorithm).ok()?, Vec::from_iter(hosts.iter().map(|&it| it as u32)));
        let traffic =
            Traffic { kind, algorithm, root: collective.root.unwrap_or(0), bytes: collective.bytes, hosts: &hosts };
        let sent_by = |from| traffic.sent_by(from).into_iter().map(move |(to, bytes)| (from, to, bytes));
        Some((0..hosts.len() as u32).flat_map(sent_by).collect())
    };
    collective.flows.clone().or_else(derive).unwrap_or_default()
}

/// One communicator on these hosts of a generated tree. In `steps`, `<KIND ROOT BYTES ALGORITHM ANNOUNCED>` is a collective.
#[cfg(test)]
pub fn example(topology: &Topology, hosts: &[u32], steps: &str) -> Plan {
    let expand = |(index, part): (usize, &str)| match part.split(' ').collect::<Vec<_>>()[..] {
        [kind, root, bytes, algorithm, announced] if index % 2 == 1 => format!(
            r#"{{"collective":{{"kind":"{kind}","communicator":0,"root":{root},"bytes":{bytes},"algorithm":"{algorithm}","announced":{announced}}}}}"#
        ),
        _ => part.into(),
    };
    let steps: String = steps.split(['<', '>']).enumerate().map(expand).collect();
    let members: Vec<_> =
        (0..).zip(hosts).map(|(rank, host)| Member { rank, host: format!("h{host}"), addresses: vec![] }).collect();
    let members = serde_json::to_string(&members).unwrap();
    let text = format!(
        r#"{{"format":"ironrail-sequence","version":1,"communicators":[{{"members":{members}}}],"steps":[{steps}]}}"#
    );
    Plan::new(&Sequence::parse(&text).unwrap(), topology, 100).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_track_goes_round_its_loops_and_looks_past_what_is_not_announced() {
        let steps = r#"{"loop":{"times":2,"steps":[
            {"loop":{"times":3,"steps":[<broadcast 1 8 binomial true>]}},
            {"loop":{"times":18446744073709551615,"steps":[<scan null 8 recursive-doubling false>]}},
            <barrier null 0 flat true>]}}"#;
        let mut plan = example(&crate::sdn::fat_tree::example([2, 2, 2, 1]), &[0, 2], steps);
        let track = &mut plan.circles[0].track;
        let broadcast = Signature { kind: "broadcast".into(), root: Some(1), bytes: 8 };
        let barrier = Signature { kind: "barrier".into(), root: None, bytes: 0 };
        for _ in 0..2 {
            assert!(track.follow(&barrier).unwrap_err().ends_with("the sequence has broadcast of 8 bytes with root 1"));
            (0..3).for_each(|_| track.follow(&broadcast).unwrap());
            assert_eq!((track.current, &track.ahead[..]), (Some(0), &[1, 2][..]));
            track.follow(&barrier).unwrap();
        }
        assert_eq!(
            track.follow(&barrier).unwrap_err(),
            "its collective 9 is barrier, where the sequence has nothing more"
        );
    }
}
