//! Amounts as people read them.

/// As in `12.3 ms`.
pub fn time(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// As in `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

/// As in `12.3%`.
pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let power = (1..units.len()).take_while(|&power| amount as f64 >= step.powi(power as i32)).count();
    let value = amount as f64 / step.powi(power as i32);
    let decimals = if power == 0 { 0 } else { [100.0, 10.0].iter().filter(|&&limit| value < limit).count() };
    format!("{value:.decimals$} {}", units[power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_digits_are_shown() {
        assert_eq!(
            [0, 999, 1000, 12_345, 7_200_000_000_000].map(time),
            ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "7200 s"]
        );
        assert_eq!([1023, 3 << 19, 200 << 30].map(bytes), ["1023 B", "1.50 MiB", "200 GiB"]);
    }
}
