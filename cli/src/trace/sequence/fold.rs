//! Folding repeats into loops as the steps come, so that a long, regular run takes little memory.

use rustc_hash::FxHashMap;

/// The most items in a loop's body, where a loop within it is one.
const LONGEST_BODY: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Step(u32),
    /// `body` is for [`Folder::body`].
    Loop {
        body: u32,
        times: u64,
    },
}

#[derive(Default)]
pub struct Folder {
    pub items: Vec<Item>,
    bodies: Vec<Vec<Item>>,
    known: FxHashMap<Vec<Item>, u32>,
}

impl Folder {
    pub fn body(&self, body: u32) -> &[Item] {
        &self.bodies[body as usize]
    }

    pub fn push(&mut self, step: u32) {
        self.items.push(Item::Step(step));
        while (1..self.items.len().min(LONGEST_BODY + 1)).any(|len| self.fold(len)) {}
    }

    /// Says whether the last `len` items were another turn of the loop before them, or a repeat of the items before them.
    #[inline]
    fn fold(&mut self, len: usize) -> bool {
        let split = self.items.len() - len;
        let (before, tail) = self.items.split_at_mut(split);
        if let Some(Item::Loop { body, times }) = before.last_mut()
            && self.bodies[*body as usize] == tail
        {
            *times += 1;
            self.items.truncate(split);
        } else if before.last() == tail.last() && before.ends_with(tail) {
            let body = *self.known.entry(tail.to_vec()).or_insert_with_key(|body| {
                self.bodies.push(body.clone());
                self.bodies.len() as u32 - 1
            });
            self.items.truncate(split - len);
            self.items.push(Item::Loop { body, times: 2 });
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn folded(steps: impl IntoIterator<Item = u32>) -> Folder {
        let mut folder = Folder::default();
        steps.into_iter().for_each(|step| folder.push(step));
        folder
    }

    fn unfold(folder: &Folder, items: &[Item]) -> Vec<u32> {
        let steps_of = |&item| match item {
            Item::Step(step) => vec![step],
            Item::Loop { body, times } => unfold(folder, folder.body(body)).repeat(times as usize),
        };
        items.iter().flat_map(steps_of).collect()
    }

    #[test]
    fn loops_within_loops_are_found() {
        let turn = [vec![1], [2, 3].repeat(7), vec![4]].concat();
        let folder = folded([vec![0], turn.repeat(100), vec![5]].concat());
        let [Item::Step(0), Item::Loop { body, times: 100 }, Item::Step(5)] = folder.items[..] else { panic!() };
        assert!(matches!(folder.body(body), [Item::Step(1), Item::Loop { times: 7, .. }, Item::Step(4)]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn folding_loses_nothing(steps in prop::collection::vec(0..3u32, 0..200)) {
            let folder = folded(steps.clone());
            prop_assert_eq!(unfold(&folder, &folder.items), steps);
        }
    }
}
