//! Builds the suite's C programs ahead of the tests, so that the slow guest never runs a compiler.

fn main() {
    ironrail_suite::build_programs();
}
