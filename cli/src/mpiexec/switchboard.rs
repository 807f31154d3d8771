//! The launcher's side of the [hotline](ironrail_bootstrap::hotline), with no I/O: it spreads the news of deaths and
//! revocations, counts votes, and collects standings.
//!
//! A rank may run several MPI programs in turn. Contexts start anew in each such round.

use std::collections::{HashMap, HashSet};

use ironrail_bootstrap::hotline::{Frames, Garbled, Motion, Notice, Standing, Verdict, Vote, Word, encode};

#[derive(Default)]
pub struct Switchboard {
    lines: Vec<Line>,
    deaths: u32,
    tallies: HashMap<(u32, Motion), Tally>,
    revoked: HashSet<(u32, u64)>,
    /// How many ranks owe a standing.
    unanswered: usize,
    /// Notices for the caller to deliver.
    pub notices: Vec<(u32, Vec<u8>)>,
}

#[derive(Default)]
struct Line {
    words: Frames,
    state: State,
    /// How many times it has said hello.
    round: u32,
    /// Notices for its next round.
    held: Vec<u8>,
    is_asked: bool,
    standing: Option<Standing>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    /// No MPI program of ours is running.
    #[default]
    Silent,
    Listening,
    /// The job can survive it.
    Ready,
    Dead,
}

struct Tally {
    voters: Vec<u32>,
    missing: HashSet<u32>,
    verdict: Verdict,
}

impl Switchboard {
    pub fn new(ranks: usize) -> Switchboard {
        Switchboard { lines: (0..ranks).map(|_| Line::default()).collect(), ..Switchboard::default() }
    }

    pub fn state(&self, rank: u32) -> State {
        self.lines[rank as usize].state
    }

    /// Acts on the words that `bytes` complete.
    pub fn receive(&mut self, rank: u32, bytes: &[u8]) -> Result<(), Garbled> {
        self.lines[rank as usize].words.push(bytes);
        while let Some(word) = self.lines[rank as usize].words.pop()? {
            let size = self.lines.len() as u32;
            let line = &mut self.lines[rank as usize];
            let round = line.round;
            match word {
                _ if line.state == State::Dead => {}
                Word::Hello => {
                    (line.state, line.round) = (State::Listening, round + 1);
                    self.notices
                        .extend(Some((rank, std::mem::take(&mut line.held))).filter(|(_, held)| !held.is_empty()));
                }
                Word::Ready => line.state = State::Ready,
                Word::Revoke { context, members } if self.revoked.insert((round, context)) => {
                    self.tell(members.below(size), round, &Notice::Revoked { context });
                }
                Word::Revoke { .. } => {}
                Word::Vote(vote) => self.count(rank, round, &vote),
                Word::Standing(standing) => {
                    line.standing = Some(standing);
                    self.excuse(rank);
                }
                Word::Farewell => {
                    self.tell([rank], round, &Notice::Farewell);
                    self.lines[rank as usize].state = State::Silent;
                    self.excuse(rank);
                }
            }
        }
        Ok(())
    }

    /// Tells the others that these ranks, which were [ready](State::Ready), have died.
    pub fn bury(&mut self, ranks: &[u32], cause: String) {
        let round = ranks.iter().map(|&rank| self.lines[rank as usize].round).max().unwrap_or_default();
        for &rank in ranks {
            self.lines[rank as usize].state = State::Dead;
            self.excuse(rank);
        }
        self.deaths += ranks.len() as u32;
        self.tell(0..self.lines.len() as u32, round, &Notice::Died { ranks: ranks.iter().copied().collect(), cause });
        for key in self.tallies.keys().copied().collect::<Vec<_>>() {
            self.strike_off(key, ranks);
        }
    }

    pub fn deaths(&self) -> usize {
        self.deaths as usize
    }

    /// Asks every rank that listens for its standing, and forgets the earlier ones.
    pub fn inquire(&mut self) {
        for (rank, line) in (0..).zip(&mut self.lines) {
            line.standing = None;
            if matches!(line.state, State::Listening | State::Ready) && !std::mem::replace(&mut line.is_asked, true) {
                self.unanswered += 1;
                self.notices.push((rank, encode(&Notice::Inquiry)));
            }
        }
    }

    pub fn is_answered(&self) -> bool {
        self.unanswered == 0
    }

    /// What is known of each rank.
    pub fn standings(&self) -> Vec<(State, Option<&Standing>)> {
        self.lines.iter().map(|line| (line.state, line.standing.as_ref())).collect()
    }

    fn excuse(&mut self, rank: u32) {
        self.unanswered -= usize::from(std::mem::take(&mut self.lines[rank as usize].is_asked));
    }

    fn count(&mut self, rank: u32, round: u32, vote: &Vote) {
        let &Vote { motion, flags, acknowledged, spare_context, .. } = vote;
        let is_alive = |&rank: &u32| self.lines[rank as usize].state != State::Dead;
        let Tally { voters, verdict, .. } = self.tallies.entry((round, motion)).or_insert_with(|| Tally {
            voters: Vec::new(),
            missing: vote.members.below(self.lines.len() as u32).filter(is_alive).collect(),
            verdict: Verdict { motion, flags, acknowledged, spare_context, deaths: 0 },
        });
        voters.push(rank);
        verdict.flags = [0, 1].map(|group| verdict.flags[group] & flags[group]);
        verdict.acknowledged = verdict.acknowledged.min(acknowledged);
        self.strike_off((round, motion), &[rank]);
    }

    /// Waits for these ranks' votes no more.
    fn strike_off(&mut self, key: (u32, Motion), ranks: &[u32]) {
        let Some(Tally { missing, .. }) = self.tallies.get_mut(&key) else { return };
        ranks.iter().for_each(|rank| _ = missing.remove(rank));
        if missing.is_empty()
            && let Some(Tally { voters, verdict, .. }) = self.tallies.remove(&key)
        {
            self.tell(voters, key.0, &Notice::Verdict(Verdict { deaths: self.deaths, ..verdict }));
        }
    }

    fn tell(&mut self, ranks: impl IntoIterator<Item = u32>, round: u32, notice: &Notice) {
        let bytes = encode(notice);
        for rank in ranks {
            match &mut self.lines[rank as usize] {
                Line { state: State::Dead, .. } => {}
                line if line.round < round => line.held.extend(&bytes),
                line if line.round == round && line.state != State::Silent => self.notices.push((rank, bytes.clone())),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(board: &mut Switchboard, rank: u32) -> Vec<Notice> {
        let mut frames = Frames::default();
        board.notices.extract_if(.., |(to, _)| *to == rank).for_each(|(_, bytes)| frames.push(&bytes));
        std::iter::from_fn(|| frames.pop().unwrap()).collect()
    }

    #[test]
    fn a_death_ends_the_wait_for_a_vote_and_reaches_a_rank_that_is_late() {
        let mut board = Switchboard::new(3);
        let vote = |flag| {
            let members = (0..3).collect();
            encode(&Word::Vote(Vote {
                motion: (8, 0),
                members,
                flags: [flag; 2],
                acknowledged: flag,
                spare_context: 4,
            }))
        };
        for rank in [0, 1] {
            board.receive(rank, &encode(&Word::Hello)).unwrap();
        }
        board.receive(0, &vote(0b110)).unwrap();
        board.bury(&[1], "why".into());
        let died = Notice::Died { ranks: [1].into_iter().collect(), cause: "why".into() };
        assert_eq!((heard(&mut board, 0), heard(&mut board, 2)), (vec![died.clone()], vec![]));

        board.receive(2, &[encode(&Word::Hello), vote(0b011)].concat()).unwrap();
        let verdict = Notice::Verdict(Verdict {
            motion: (8, 0),
            flags: [0b010; 2],
            acknowledged: 3,
            spare_context: 4,
            deaths: 1,
        });
        assert_eq!((heard(&mut board, 0), heard(&mut board, 2)), (vec![verdict.clone()], vec![died, verdict]));
        assert_eq!(heard(&mut board, 1), []);
    }
}
