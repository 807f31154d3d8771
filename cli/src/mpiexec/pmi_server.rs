//! The launcher's side of PMI-1, with no I/O. It also knows when a rank's exit would leave others waiting for ever.
//!
//! ```text
//!           init            barrier_in
//! Outside --------> Joined ------------> Waiting
//!         <--------        <------------
//!          finalize         all are in
//! ```
//!
//! A rank may be a script that runs several MPI programs in turn. Each round has a key-value store of its own.

use std::collections::HashMap;

use ironrail_bootstrap::HostId;
use ironrail_bootstrap::pmi::{Line, LineBuffer, MAPPING_KEY, NETWORK_FIELD, OWN_STORE};

use super::failure::{Failure, Fault};
use super::hosts::{self, Placement};
use crate::link::protocol::Exit;

pub struct PmiServer<'a> {
    placement: &'a Placement,
    clients: Vec<Client>,
    /// By round and key.
    values: HashMap<(u32, String), String>,
    waiting: usize,
    /// How many ranks are buried, and the round and the number of the first.
    buried: (usize, Option<(u32, u32)>),
    latest_round: u32,
    /// The round and number of the rank that exited in the earliest round.
    first_gone: Option<(u32, u32)>,
    /// Answers for the caller to deliver.
    pub answers: Vec<(u32, Line)>,
}

#[derive(Default)]
struct Client {
    state: State,
    /// How many times it has joined.
    round: u32,
    requests: LineBuffer,
    /// Its network namespace, while it waits to hear who shares that.
    network: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Outside,
    Joined,
    Waiting,
    /// The others go on without it.
    Buried,
}

impl PmiServer<'_> {
    pub fn new(placement: &Placement) -> PmiServer<'_> {
        PmiServer {
            placement,
            clients: placement.host_of.iter().map(|_| Client::default()).collect(),
            values: HashMap::new(),
            waiting: 0,
            buried: (0, None),
            latest_round: 0,
            first_gone: None,
            answers: Vec::new(),
        }
    }

    /// Serves the requests that `bytes` complete.
    pub fn receive(&mut self, rank: u32, bytes: &[u8]) -> Result<(), Failure> {
        self.clients[rank as usize].requests.push(bytes);
        while let Some(request) = self.clients[rank as usize].requests.pop().transpose() {
            let request = request.map_err(|error| Fault::BadRequest(error.to_string()));
            request.and_then(|request| self.serve(rank, &request)).map_err(|fault| Failure::Rank(rank, fault))?;
        }
        self.check_nobody_is_missed()
    }

    /// Whether `rank` has finalized, so that the others can finish whatever becomes of it.
    pub fn has_finalized(&self, rank: u32) -> bool {
        let client = &self.clients[rank as usize];
        client.state == State::Outside && client.round > 0
    }

    /// Notes the end of a rank's process. An error means that the job cannot go on.
    pub fn exited(&mut self, rank: u32, exit: Exit) -> Result<(), Failure> {
        let client = &self.clients[rank as usize];
        if exit != Exit::Code(0) && !self.has_finalized(rank) {
            return Err(Failure::Rank(rank, Fault::Ended(exit)));
        } else if client.state != State::Outside {
            return Err(Failure::Rank(rank, Fault::NoFinalize));
        }
        self.first_gone = self.first_gone.into_iter().chain([(client.round, rank)]).min();
        self.check_nobody_is_missed()
    }

    /// Lets barriers end without a rank.
    pub fn bury(&mut self, rank: u32) {
        let client = &mut self.clients[rank as usize];
        self.waiting -= usize::from(std::mem::replace(&mut client.state, State::Buried) == State::Waiting);
        self.buried = (self.buried.0 + 1, self.buried.1.or(Some((client.round, rank))));
        self.release_if_all_wait();
    }

    fn check_nobody_is_missed(&self) -> Result<(), Failure> {
        if let Some((_, rank)) = self.buried.1.filter(|&(round, _)| round < self.latest_round) {
            return Err(Failure::Rank(rank, Fault::NoInit));
        }
        match self.first_gone {
            Some((round, rank)) if round < self.latest_round => Err(Failure::Rank(rank, Fault::NoInit)),
            Some((_, rank)) if self.waiting > 0 => Err(Failure::Rank(rank, Fault::LeftEarly)),
            _ => Ok(()),
        }
    }

    fn serve(&mut self, rank: u32, request: &Line) -> Result<(), Fault> {
        let client = &mut self.clients[rank as usize];
        let bad = |why: &str| Fault::BadRequest(format!("{:?}, {why}", format!("{:.60}", request.to_string())));
        let field = |name| request.get(name).map(str::to_owned).ok_or_else(|| bad("which is incomplete"));
        let init_answer = || Line::new("response_to_init").with("pmi_version", 1).with("pmi_subversion", 1);
        let answer = match (request.command(), client.state) {
            ("abort", _) => return Err(Fault::Aborted(request.number("exitcode").unwrap_or(1))),
            ("init", State::Outside) if request.get("pmi_version") != Some("1") => init_answer().with("rc", -1),
            ("init", State::Outside) => {
                client.state = State::Joined;
                client.round += 1;
                self.latest_round = self.latest_round.max(client.round);
                init_answer().with("rc", 0)
            }
            ("init", _) => return Err(Fault::SecondInit),
            (_, State::Outside) => return Err(bad("but no `init` before it")),
            ("get_maxes", _) => {
                success("maxes").with("kvsname_max", 256).with("keylen_max", 64).with("vallen_max", 1024)
            }
            ("get_appnum", _) => success("appnum").with("appnum", self.placement.program_of[rank as usize]),
            ("get_universe_size", _) => success("universe_size").with("size", self.placement.host_of.len()),
            ("get_my_kvsname", _) => success("my_kvsname").with("kvsname", format_args!("{OWN_STORE}{}", client.round)),
            ("put", _) => {
                self.values.insert((client.round, field("key")?), field("value")?);
                success("put_result")
            }
            (command @ ("barrier_in" | "get"), State::Joined)
                if command != "get" || request.get(NETWORK_FIELD).is_some() =>
            {
                (client.state, client.network) = (State::Waiting, request.number(NETWORK_FIELD));
                self.waiting += 1;
                self.release_if_all_wait();
                return Ok(());
            }
            ("get", _) => {
                let key = (client.round, field("key")?);
                match if key.1 == MAPPING_KEY { Some(&self.placement.mapping) } else { self.values.get(&key) } {
                    Some(value) => success("get_result").with("value", value),
                    None => Line::new("get_result").with("rc", -1).with("msg", "key_not_found"),
                }
            }
            ("finalize", State::Joined) => {
                client.state = State::Outside;
                success("finalize_ack")
            }
            ("barrier_in" | "finalize", _) => return Err(bad("while it was in a barrier")),
            _ => return Err(bad("which this mpiexec does not offer")),
        };
        self.answers.push((rank, answer));
        Ok(())
    }

    fn release_if_all_wait(&mut self) {
        if self.waiting + self.buried.0 == self.clients.len() {
            self.waiting = 0;
            let mapping = self.clients.iter().any(|client| client.network.is_some()).then(|| self.mapping_by_network());
            for (rank, client) in (0..).zip(&mut self.clients).filter(|(_, client)| client.state == State::Waiting) {
                client.state = State::Joined;
                let mapping = client.network.take().and(mapping.as_ref());
                let answer =
                    mapping.map_or_else(|| success("barrier_out"), |it| success("get_result").with("value", it));
                self.answers.push((rank, answer));
            }
        }
    }

    /// A rank that cannot tell its namespace is taken to be in that of its host's first rank that can.
    fn mapping_by_network(&self) -> String {
        let networks = self.clients.iter().map(|client| client.network.filter(|&network| network != 0));
        let places = self.placement.host_of.iter().zip(networks);
        let usual: HashMap<_, _> = places.clone().rev().filter_map(|(host, network)| Some((host, network?))).collect();
        let hosts = HostId::number(places.map(|(host, network)| (host, network.or(usual.get(host).copied()))));
        hosts::mapping(&hosts).unwrap_or_else(|| self.placement.mapping.clone())
    }
}

fn success(command: &str) -> Line {
    Line::new(command).with("rc", 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INIT: &str = "cmd=init pmi_version=1\n";

    /// The first fault in a job of two ranks, where an empty step is an exit with code 0.
    fn first_fault(steps: &[(u32, &str)]) -> Option<(u32, Fault)> {
        let placement = Placement { host_of: vec![HostId(0); 2], program_of: vec![0; 2], ..Placement::default() };
        let mut server = PmiServer::new(&placement);
        steps.iter().find_map(|&(rank, step)| {
            match if step.is_empty() {
                server.exited(rank, Exit::Code(0))
            } else {
                server.receive(rank, step.as_bytes())
            } {
                Err(Failure::Rank(rank, fault)) => Some((rank, fault)),
                _ => None,
            }
        })
    }

    #[test]
    fn a_missing_rank_is_noticed_in_either_order() {
        assert_eq!(first_fault(&[(0, INIT), (1, "")]), Some((1, Fault::NoInit)));
        assert_eq!(first_fault(&[(1, ""), (0, INIT)]), Some((1, Fault::NoInit)));
        let left = [(0, INIT), (1, INIT), (1, "cmd=finalize\n"), (1, ""), (0, "cmd=barrier_in\n")];
        assert_eq!(first_fault(&left), Some((1, Fault::LeftEarly)));
        assert_eq!(first_fault(&left[..4]), None);
    }

    #[test]
    fn ranks_in_different_network_namespaces_are_on_different_hosts() {
        let host_of = [0, 0, 0, 0, 1].map(HostId).into();
        let placement = Placement { host_of, program_of: vec![0; 5], ..Placement::default() };
        let mut server = PmiServer::new(&placement);
        for (rank, network) in (0..).zip([7, 8, 7, 0, 7]) {
            assert!(server.answers.iter().all(|(_, answer)| answer.command() != "get_result"));
            let requests = format!("{INIT}cmd=get key={MAPPING_KEY} network={network}\n");
            assert!(server.receive(rank, requests.as_bytes()).is_ok());
        }
        let mappings: Vec<_> = server.answers.iter().filter_map(|(_, answer)| answer.get("value")).collect();
        assert_eq!(mappings, [mappings[0]; 5]);
        assert_eq!(ironrail_bootstrap::pmi::parse_mapping(mappings[0], 5), Some([0, 1, 0, 0, 2].map(HostId).into()));
    }

    #[test]
    fn requests_out_of_turn_are_faults() {
        assert_eq!(first_fault(&[(0, INIT), (0, INIT)]), Some((0, Fault::SecondInit)));
        for step in ["hello\n", "cmd=spawn\n", "cmd=put key=k\n", "cmd=barrier_in\ncmd=barrier_in\n"] {
            assert!(matches!(first_fault(&[(0, INIT), (0, step)]), Some((0, Fault::BadRequest(_)))), "{step}");
        }
    }
}
