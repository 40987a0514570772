//! Builds the script's text from its blocks.

use super::script::{self, Kind, Operation};
use crate::algorithm::METER_CEILING;
use crate::backend::context::KEPT_FOR_INJECTED_CLOCK;
use crate::time::TEN_YEARS;

macro_rules! blocks {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../algorithm/", $name)))),*] };
}

/// What a line `-- include NAME` may name.
const BLOCKS: &[(&str, &str)] = &blocks![
    "booking.lua",
    "catch_up.lua",
    "charge_meter.lua",
    "exact.lua",
    "fixed_window.lua",
    "lease.lua",
    "meter.lua",
    "refund_meter.lua",
    "sliding_counter.lua",
    "sliding_log/charge.lua",
    "sliding_log/header.lua",
    "sliding_log/plan.lua",
    "sliding_log/refund.lua",
    "sliding_log/search.lua",
    "slots/hold.lua",
    "slots/plan.lua",
    "slots/save.lua",
    "token_bucket.lua",
];

const FORMATS: &[(&str, &str)] =
    &[("METER_FORMAT", "'<I7I5I7I7I2'"), ("HEADER_FORMAT", "'<I7I7I3I3I3I3I2I7'"), ("SLOTS_FORMAT", "'<I3I7'")];

const NUMBERS: &[(&str, u64)] = &[
    ("LOG", Kind::Log as u64),
    ("COUNTER", Kind::Counter as u64),
    ("ALIGNED_WINDOW", Kind::AlignedWindow as u64),
    ("UNALIGNED_WINDOW", Kind::UnalignedWindow as u64),
    ("BUCKET", Kind::Bucket as u64),
    ("CALENDAR", Kind::Calendar as u64),
    ("TALLY", Kind::Tally as u64),
    ("SLOTS", Kind::Slots as u64),
    ("ATTEMPT", Operation::Attempt as u64),
    ("RESERVE", Operation::Reserve as u64),
    ("PEEK", Operation::Peek as u64),
    ("REFUSE", Operation::Refuse as u64),
    ("FORCE", Operation::Force as u64),
    ("CREDIT", Operation::Credit as u64),
    ("BLOCK", Operation::Block as u64),
    ("UNBLOCK", Operation::Unblock as u64),
    ("RESET", Operation::Reset as u64),
    ("REFUND", Operation::Refund as u64),
    ("CATCH_UP", Operation::CatchUp as u64),
    ("HOLD", Operation::Hold as u64),
    ("EXTEND", Operation::Extend as u64),
    ("LEASE_DETAIL_BYTES", script::LEASE_DETAILS as u64 * 8),
    ("BOOKED_AHEAD", 1),
    ("TALLY_OPEN", 1),
    ("METER_CEILING", METER_CEILING),
    ("TEN_YEARS", TEN_YEARS),
    ("KEPT_FOR_INJECTED_CLOCK", KEPT_FOR_INJECTED_CLOCK),
    ("GENERATIONS", 1 << 16),
    ("TOTALS", 1 << 24),
    ("METER_BYTES", 28),
    ("HEADER_BYTES", 35),
    ("ENTRY_BYTES", 10),
    ("CHUNK", 15),
    // A slice is at most this share of what remains.
    ("SLICES_IN_THE_REST", 4),
    // Each of these keeps one call to a few milliseconds.
    ("MOST_MOVED", 4000),
    ("MOST_SAME_TIME", 1000),
    ("MOST_HOLDS_DROPPED", 1000),
];

pub fn build() -> String {
    expand(include_str!("decide.lua"))
}

fn expand(template: &str) -> String {
    let expand_line = |line: &str| match line.strip_prefix("-- include ") {
        Some(name) => expand(BLOCKS.iter().find(|(known, _)| *known == name).expect("every block is listed").1),
        None if line.starts_with("--") => String::new(),
        None => fill_in(line) + "\n",
    };
    template.lines().map(str::trim).map(expand_line).collect()
}

fn fill_in(line: &str) -> String {
    let ends_a_word = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let fill = |piece: &str| {
        let word = piece.trim_end_matches(ends_a_word);
        let number = || NUMBERS.iter().find(|(name, _)| *name == word).map(|(_, number)| number.to_string());
        let format = || FORMATS.iter().find(|(name, _)| *name == word).map(|(_, format)| (*format).to_owned());
        let value = word.starts_with(|first: char| first.is_ascii_uppercase()).then(|| number().or_else(format));
        value.flatten().map_or_else(|| piece.to_owned(), |value| value + &piece[word.len()..])
    };
    line.split_inclusive(ends_a_word).map(fill).collect()
}

#[test]
fn no_name_is_left_unfilled() {
    let source = build();
    let outside_quotes = source.split('\'').step_by(2);
    let words = outside_quotes.flat_map(|code| code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let names: Vec<_> = words.filter(|word| word.starts_with(|first: char| first.is_ascii_uppercase())).collect();
    assert_eq!(names, ["KEYS", "ARGV", "ARGV"]);
}
