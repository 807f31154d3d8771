//! Settings, tables and priorities, and what they select.

use ironrail_bootstrap::Settings;

use crate::{Algorithm, Draft, Kind, Rule, Supposition, Table};

fn explain(settings: &[(&str, &str)], kind: Kind, bytes: usize, [ranks, hosts]: [u32; 2], is_blocking: bool) -> String {
    let mut settings =
        Settings::from_vars(settings.iter().map(|(name, value)| (format!("IRONRAIL_{name}"), value))).unwrap();
    let library = Draft::new(&mut settings, ranks, true).and_then(Draft::finish);
    library
        .map_or_else(|why| why, |it| it.explain(Supposition { kind, bytes, ranks, hosts, is_blocking, has_shm: true }))
}

#[test]
fn the_highest_set_that_can_serve_wins() {
    let allreduce = |settings: &[_], bytes, team, blocks| explain(settings, Kind::Allreduce, bytes, team, blocks);
    for (text, start) in [
        (allreduce(&[], 8, [8, 1], true), "shared, which the set shared"),
        (allreduce(&[], 8, [8, 1], false), "recursive-doubling, which the set basic"),
        (allreduce(&[], 8, [8, 2], true), "hierarchical"),
        (allreduce(&[], 1 << 20, [8, 2], true), "rabenseifner"),
        (
            allreduce(&[("COLL_PRIORITIES", "RDMA = 60")], 8, [8, 2], true),
            "rdma, which the set rdma offers with priority 60",
        ),
        (
            allreduce(&[("COLL_PRIORITIES", "shared=0,basic=0,rdma=0")], 8, [8, 1], true),
            "recursive-doubling, since no set",
        ),
        (
            allreduce(&[("COLL_ALGORITHMS", "shared")], 8, [2, 2], true),
            "recursive-doubling, which the set basic offers with priority 10. shared is forced, but it needs",
        ),
        (
            allreduce(&[("COLL_PRIORITIES", "shm=1")], 8, [8, 1], true),
            "IRONRAIL_COLL_PRIORITIES=\"shm=1\" is not valid: there is no set",
        ),
        (
            allreduce(&[("TUNING", "/no/table")], 8, [8, 1], true),
            "IRONRAIL_TUNING: the tuning table /no/table cannot be read",
        ),
        (explain(&[], Kind::Alltoall, 512, [256, 16], true), "datagram"),
        (explain(&[], Kind::Allgather, 512, [256, 16], true), "multi-leader"),
    ] {
        assert!(text.starts_with(start), "{text}");
    }
}

/// It stays as it is, since users have such files.
const VERSION_1: &str = "ironrail-tuning 1\n\n# collective ranks hosts up to algorithm\n\
    allreduce 8 1 any ring\nallreduce 8 1 4096 flat\nallreduce 16 1 any pairwise\nallreduce 8 2 1K rdma\n";

#[test]
fn a_table_serves_teams_like_those_that_were_measured() {
    let table: Table = VERSION_1.parse().unwrap();
    let found = [(8, 1, 4096), (5, 1, 4097), (13, 1, 0), (3, 1, 0), (33, 1, 0), (16, 4, 1024), (8, 2, 1025)]
        .map(|(ranks, hosts, bytes)| table.find(Kind::Allreduce, ranks, hosts, bytes).map_or("", Algorithm::name));
    assert_eq!(found, ["flat", "ring", "pairwise", "", "", "rdma", ""]);
}

#[test]
fn a_bad_table_is_refused_with_its_line() {
    for (text, problem) in [
        ("", "line 1: a table starts with"),
        ("\r\n# new\r\nironrail-tuning 2", "line 3: its version is \"2\""),
        ("ironrail-tuning 1\nallreduce 8 1 any", "line 2: it has 4 words"),
        ("ironrail-tuning 1\nsum 8 1 any ring", "line 2: there is no collective"),
        ("ironrail-tuning 1\nallreduce 1 8 any ring", "line 2: 1 ranks cannot fill"),
        ("ironrail-tuning 1\nallreduce 8 0 any ring", "line 2: \"0\" is not a number of hosts"),
        ("ironrail-tuning 1\nallreduce 8 1 99999999999999G ring", "line 2: \"99999999999999G\" is not a size"),
        ("ironrail-tuning 1\rallreduce 8 1 1k ring\rallreduce 8 1 1024 flat", "line 3: an earlier line"),
    ] {
        let error = text.parse::<Table>().unwrap_err();
        assert!(error.starts_with(problem), "{error}");
    }
}

#[test]
fn any_table_survives_being_written_and_damage_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let rule = |ranks| {
            let kind = *rng.choice(Kind::ALL).unwrap();
            let (algorithm, up_to) = (*rng.choice(kind.algorithms()).unwrap(), usize::MAX >> rng.u32(..64));
            Rule { kind, ranks, hosts: rng.u32(1..=ranks), up_to, algorithm }
        };
        let table = Table { rules: (1..9).map(rule).collect() };
        assert_eq!(format!("\u{feff}{}", table.to_string().replace('\n', " \r\n\t")).parse(), Ok(table.clone()));
        let mut bytes = table.to_string().into_bytes();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        assert!(String::from_utf8_lossy(&bytes).parse::<Table>().err().is_none_or(|error| error.starts_with("line ")));
    }
}
