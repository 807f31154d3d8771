//! What a program may promise about its use of a window.

bitflags::bitflags! {
    /// Which accumulates of one origin to one place take effect in the order issued.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct AccumulateOrder: u8 {
        /// A read after a read.
        const RAR = 1;
        /// A read after a write.
        const RAW = 2;
        /// A write after a read.
        const WAR = 4;
        /// A write after a write.
        const WAW = 8;
    }
}

impl Default for AccumulateOrder {
    fn default() -> Self {
        Self::all()
    }
}

impl AccumulateOrder {
    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("none") {
            return Some(Self::empty());
        }
        text.split(',').map(|name| Self::from_name(&name.trim().to_ascii_uppercase())).collect()
    }

    fn text(self) -> String {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name.to_ascii_lowercase()).collect();
        if names.is_empty() { "none".into() } else { names.join(",") }
    }
}

/// A window's info hints. They are fixed when it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// `no_locks`.
    pub no_locks: bool,
    /// `accumulate_ordering`.
    pub ordering: AccumulateOrder,
    /// Whether `accumulate_ops` is `same_op`.
    pub same_op: bool,
    /// `same_size`.
    pub same_size: bool,
    /// `same_disp_unit`.
    pub same_disp_unit: bool,
    /// `alloc_shared_noncontig`: each rank's part of a shared window starts on a page of its own.
    pub noncontiguous: bool,
    /// `mpi_minimum_memory_alignment`: a power of two, or 0 for a page.
    pub alignment: usize,
    /// `mpi_accumulate_granularity`.
    pub granularity: usize,
    /// Whether `ironrail_accumulate` is `adapter`: every accumulate is on aligned elements of 8 bytes.
    pub adapter_atomics: bool,
}

impl Hints {
    /// Takes an info pair. As MPI requires, an unknown key or value changes nothing.
    pub fn set(&mut self, key: &str, value: &str) {
        fn take<T>(hint: &mut T, value: Option<T>) {
            value.into_iter().for_each(|value| *hint = value);
        }
        let value = value.trim();
        let either =
            |no: &str, yes: &str| [no, yes].iter().position(|word| value.eq_ignore_ascii_case(word)).map(|at| at == 1);
        let (switch, number) = (either("false", "true"), value.parse::<usize>().ok());
        match key.trim() {
            "no_locks" => take(&mut self.no_locks, switch),
            "accumulate_ordering" => take(&mut self.ordering, AccumulateOrder::parse(value)),
            "accumulate_ops" => take(&mut self.same_op, either("same_op_no_op", "same_op")),
            "same_size" => take(&mut self.same_size, switch),
            "same_disp_unit" => take(&mut self.same_disp_unit, switch),
            "alloc_shared_noncontig" => take(&mut self.noncontiguous, switch),
            "mpi_minimum_memory_alignment" => take(&mut self.alignment, number.filter(|n| n.is_power_of_two())),
            "mpi_accumulate_granularity" => take(&mut self.granularity, number),
            "ironrail_accumulate" => take(&mut self.adapter_atomics, either("cpu", "adapter")),
            _ => {}
        }
    }

    /// The hints as info pairs.
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let mut pairs = vec![
            ("no_locks", self.no_locks.to_string()),
            ("accumulate_ordering", self.ordering.text()),
            ("accumulate_ops", if self.same_op { "same_op" } else { "same_op_no_op" }.into()),
            ("same_size", self.same_size.to_string()),
            ("same_disp_unit", self.same_disp_unit.to_string()),
            ("alloc_shared_noncontig", self.noncontiguous.to_string()),
            ("mpi_accumulate_granularity", self.granularity.to_string()),
            ("ironrail_accumulate", if self.adapter_atomics { "adapter" } else { "cpu" }.into()),
        ];
        pairs.extend((self.alignment != 0).then(|| ("mpi_minimum_memory_alignment", self.alignment.to_string())));
        pairs
    }

    /// The promises that matter only if every rank makes them, one bit each.
    pub(crate) fn promises(&self) -> u64 {
        let flags = [self.same_op, self.noncontiguous, self.adapter_atomics];
        flags.iter().fold(self.ordering.complement().bits().into(), |bits: u64, &flag| bits << 1 | u64::from(flag))
    }

    /// Keeps only these [`promises`](Self::promises).
    pub(crate) fn with_promises(self, bits: u64) -> Hints {
        let [adapter_atomics, noncontiguous, same_op] = [0, 1, 2].map(|bit| bits >> bit & 1 != 0);
        let ordering = AccumulateOrder::from_bits_truncate((bits >> 3) as u8).complement();
        Hints { ordering, same_op, noncontiguous, adapter_atomics, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hints(pairs: &[(&str, &str)]) -> Hints {
        let mut hints = Hints::default();
        pairs.iter().for_each(|(key, value)| hints.set(key, value));
        hints
    }

    #[test]
    fn hints_are_read_as_people_type_them_and_written_back() {
        let given = hints(&[
            ("accumulate_ordering", " WAW, rar"),
            ("no_locks", "True"),
            ("accumulate_ops", "same_op"),
            ("mpi_minimum_memory_alignment", "8192"),
        ]);
        assert_eq!((given.ordering, given.alignment), (AccumulateOrder::RAR | AccumulateOrder::WAW, 8192));
        let pairs = given.pairs();
        assert_eq!(pairs[..2], [("no_locks", "true".into()), ("accumulate_ordering", "rar,waw".into())]);
        assert_eq!(hints(&pairs.iter().map(|(key, value)| (*key, &**value)).collect::<Vec<_>>()), given);
    }

    #[test]
    fn bad_values_change_nothing() {
        let bad = [("accumulate_ordering", "rar,x"), ("no_locks", ""), ("mpi_minimum_memory_alignment", "24")];
        assert_eq!(hints(&bad), Hints::default());
    }

    #[test]
    fn a_promise_holds_only_if_every_rank_makes_it() {
        let one = hints(&[("accumulate_ordering", "none"), ("accumulate_ops", "same_op")]);
        let other = hints(&[("accumulate_ordering", "waw"), ("ironrail_accumulate", "adapter")]);
        assert_eq!(one.with_promises(one.promises()), one);
        assert_eq!(one.with_promises(one.promises() & other.promises()), hints(&[("accumulate_ordering", "waw")]));
    }
}
