//! Reading a sequence that a person may have changed. An error gives the place and the cause.

use std::collections::{HashMap, HashSet};

use ironrail_collectives::Kind;
use ironrail_trace::Form;
use serde::Deserialize;

use super::{Collective, FORMAT, Member, Sequence, Step, VERSION};

/// What every version has.
#[derive(Deserialize)]
struct Label {
    format: String,
    version: u32,
}

impl Sequence {
    pub fn parse(text: &str) -> Result<Sequence, String> {
        let cure = "make it with `ironrail trace sequence`";
        match serde_json::from_str(text).map_err(|error| format!("{error}; {cure}"))? {
            Label { format, .. } if format != FORMAT => return Err(format!("its format is {format:?}; {cure}")),
            Label { version: VERSION, .. } => {}
            Label { version, .. } => {
                return Err(format!("its version is {version}, and this Ironrail reads {VERSION}; {cure}"));
            }
        }
        let sequence: Sequence = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let mut hosts = HashMap::new();
        for (index, communicator) in sequence.communicators.iter().enumerate() {
            let mut seen = HashSet::new();
            if communicator.members.is_empty() {
                return Err(format!("communicators[{index}]: it has no members"));
            } else if let Some(member) = communicator.members.iter().find(|member| !seen.insert(member.rank)) {
                return Err(format!("communicators[{index}]: rank {} is a member twice", member.rank));
            }
            for Member { rank, host, .. } in &communicator.members {
                let first = *hosts.entry(rank).or_insert(host);
                if first != host {
                    return Err(format!(
                        "communicators[{index}]: rank {rank} is on {host:?}, and before on {first:?}; give it one host"
                    ));
                }
            }
        }
        sequence.check_steps(&sequence.steps).map(|()| sequence)
    }

    fn check_steps(&self, steps: &[Step]) -> Result<(), String> {
        steps.iter().enumerate().try_for_each(|(index, step)| {
            match step {
                Step::Collective(one) => self.check(one).map_err(|why| format!("collective: {why}")),
                Step::Concurrent(all) => self.check_concurrent(all),
                Step::Loop { times: 0, .. } => Err("loop: times is 0; give 1 or more, or remove the loop".into()),
                Step::Loop { steps, .. } => self.check_steps(steps).map_err(|why| format!("loop.{why}")),
            }
            .map_err(|why| format!("steps[{index}].{why}"))
        })
    }

    fn check_concurrent(&self, all: &[Collective]) -> Result<(), String> {
        let mut busy = HashSet::new();
        all.iter().enumerate().try_for_each(|(index, one)| {
            let is_apart =
                |()| match self.communicators[one.communicator].members.iter().find(|it| !busy.insert(it.rank)) {
                    Some(member) => Err(format!("rank {} is in an earlier one too; make them two steps", member.rank)),
                    None => Ok(()),
                };
            self.check(one).and_then(is_apart).map_err(|why| format!("concurrent[{index}]: {why}"))
        })
    }

    fn check(&self, collective: &Collective) -> Result<(), String> {
        let (kind, index, count) = (Kind::parse(&collective.kind)?, collective.communicator, self.communicators.len());
        let communicator = self.communicators.get(index);
        let size = communicator
            .ok_or_else(|| format!("there is no communicator {index}; {count} are listed, from 0"))?
            .members
            .len();
        let mut ends = collective.flows.iter().flatten().flat_map(|&(from, to, _)| [from, to]).chain(collective.root);
        if let Some(rank) = ends.find(|&rank| rank as usize >= size) {
            Err(format!("there is no rank {rank}; its communicator has ranks 0 to {}", size - 1))
        } else if kind.has_root() != collective.root.is_some() {
            Err(format!("{kind} {}", if kind.has_root() { "needs a root" } else { "has no root; give null" }))
        } else if collective.announced && (collective.form != Form::Blocking || collective.flows.is_some()) {
            Err("only a blocking collective without flows is announced; give \"announced\": false".into())
        } else if collective.flows.is_none() {
            kind.algorithm(&collective.algorithm).map(drop)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 wrote it.
    const STORED: &str = r#"{
  "format": "ironrail-sequence",
  "version": 1,
  "communicators": [
    {"name": "pair", "members": [
      {"rank":0,"host":"a","addresses":["10.0.0.1"]},
      {"rank":1,"host":"b","addresses":[]}
    ]}
  ],
  "steps": [
    {"loop": {"times": 3, "steps": [
      {"collective": {"kind":"broadcast","communicator":0,"root":1,"bytes":8,"algorithm":"binomial","form":"blocking","announced":true}},
      {"concurrent": [
        {"kind":"alltoall","communicator":0,"root":null,"bytes":5,"algorithm":"direct","form":"non-blocking","announced":false,"flows":[[0,1,5]]}
      ]}
    ]}}
  ]
}
"#;

    #[test]
    fn a_stored_sequence_is_read_whole() {
        let mut written = Vec::new();
        Sequence::parse(STORED).unwrap().write(&mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), STORED);
    }

    #[test]
    fn a_mistake_is_named_with_its_place() {
        let twice =
            r#"{"kind":"barrier","communicator":0,"bytes":0,"algorithm":"flat","announced":true},{"kind":"alltoall""#;
        for (right, wrong, message) in [
            ("\"version\": 1", "\"version\": 2", "its version is 2"),
            ("ironrail-sequence", "other", "its format is \"other\""),
            ("\"root\":1", "\"root\":2", "steps[0].loop.steps[0].collective: there is no rank 2"),
            ("\"root\":1", "\"root\":null", "broadcast needs a root"),
            ("\"root\":1", "\"rot\":1", "at line 12 column"),
            ("binomial", "ring", "broadcast has no algorithm called \"ring\""),
            ("broadcast", "shout", "there is no collective called \"shout\""),
            ("\"times\": 3", "\"times\": 0", "steps[0].loop: times is 0"),
            ("\"times\": 3", "\"times\": -3", "at line 11 column"),
            ("[[0,1,5]]", "[[0,7,5]]", "steps[0].loop.steps[1].concurrent[0]: there is no rank 7"),
            ("{\"kind\":\"alltoall\"", twice, "concurrent[1]: rank 0 is in an earlier one too"),
            ("0,\"root\":1", "4,\"root\":1", "there is no communicator 4"),
            ("\"rank\":1", "\"rank\":0", "communicators[0]: rank 0 is a member twice"),
            (
                "{\"name\"",
                r#"{"name":"","members":[{"rank":1,"host":"c","addresses":[]}]},{"name""#,
                "rank 1 is on \"b\", and before",
            ),
            ("10.0.0.1", "10.0.0", "at line 6 column"),
            ("false", "true", "only a blocking collective"),
        ] {
            let error = Sequence::parse(&STORED.replace(right, wrong)).unwrap_err();
            assert!(error.contains(message), "{wrong}: {error}");
        }
        (0..STORED.len() - 1).for_each(|len| assert!(Sequence::parse(&STORED[..len]).unwrap_err().contains("at line")));
    }
}
