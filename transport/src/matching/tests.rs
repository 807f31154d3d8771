//! The queues against the rule as the standard words it: two plain lists, searched from the front.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

type Fields = (u64, u32, u32);
type Wish = (u64, Option<u32>, Option<u32>);

#[derive(Clone, Debug)]
enum Step {
    Arrive(Fields),
    Post(Wish),
    CancelReceive(usize),
    CancelMessage(usize),
    FailEveryThird,
}

fn step() -> impl Strategy<Value = Step> {
    let value = || prop_oneof![Just(0), Just(1), Just(u32::MAX)];
    let maybe = || prop::option::weighted(0.8, value());
    prop_oneof![
        20 => (0..2u64, value(), value()).prop_map(Step::Arrive),
        20 => (0..2u64, maybe(), maybe()).prop_map(Step::Post),
        2 => (0..8usize).prop_map(Step::CancelReceive),
        2 => (0..8usize).prop_map(Step::CancelMessage),
        1 => Just(Step::FailEveryThird),
    ]
}

fn fits(wish: Wish, fields: Fields) -> bool {
    wish.0 == fields.0 && wish.1.is_none_or(|source| source == fields.1) && wish.2.is_none_or(|tag| tag == fields.2)
}

fn envelope((context, source, tag): Fields) -> Envelope {
    Envelope::new(ContextId(context), Rank(source), Tag(tag))
}

fn selector((context, source, tag): Wish) -> Selector {
    Selector::new(ContextId(context), source.map(Rank), tag.map(Tag))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_oldest_candidate_wins(steps in prop::collection::vec(step(), 0..300)) {
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
        let (mut receives, mut messages) = (Vec::<(Wish, usize)>::new(), Vec::<(Fields, usize)>::new());
        for (id, step) in steps.into_iter().enumerate() {
            match step {
                Step::Arrive(fields) => {
                    let due = receives.iter().position(|&(wish, _)| fits(wish, fields)).map(|at| receives.remove(at).1);
                    prop_assert_eq!(posted.take(envelope(fields)), due);
                    if due.is_none() {
                        messages.push((fields, id));
                        unexpected.push(envelope(fields), id);
                    }
                }
                Step::Post(wish) => {
                    let due = messages.iter().position(|&(fields, _)| fits(wish, fields)).map(|at| messages.remove(at));
                    let due = due.map(|(fields, id)| (envelope(fields), id));
                    prop_assert_eq!(unexpected.peek(selector(wish)).map(|(envelope, &id)| (envelope, id)), due);
                    prop_assert_eq!(unexpected.take(selector(wish)), due);
                    if due.is_none() {
                        receives.push((wish, id));
                        posted.push(selector(wish), id);
                    }
                }
                Step::CancelReceive(at) if at < receives.len() => {
                    let (wish, id) = receives.remove(at);
                    prop_assert_eq!(posted.withdraw(selector(wish), |&other| other == id), Some(id));
                }
                Step::CancelMessage(at) if at < messages.len() => {
                    let (fields, id) = messages.remove(at);
                    prop_assert_eq!(unexpected.withdraw(envelope(fields), |&other| other == id), Some(id));
                }
                Step::FailEveryThird => {
                    let due: Vec<_> = receives.extract_if(.., |(_, id)| *id % 3 == 0).map(|(_, id)| id).collect();
                    prop_assert_eq!(posted.withdraw_all(|id| id % 3 == 0), due);
                }
                Step::CancelReceive(_) | Step::CancelMessage(_) => {}
            }
            prop_assert_eq!((posted.is_empty(), unexpected.is_empty()), (receives.is_empty(), messages.is_empty()));
        }
    }
}
