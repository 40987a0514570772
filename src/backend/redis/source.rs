//! Builds the script's text.
//!
//! Redis runs a script from the top on every call, and would allocate each function anew. So its parts are pasted in:
//!
//! - `-- include FILE` pastes a file. With `for ALGORITHM` after it, the file may use that algorithm's sections.
//! - What stands between `-- for each algorithm` and `-- end for each` is pasted once for each algorithm. An
//!   algorithm's file is made of sections. There, `-- phase NAME` pastes its section of that name, if it has one, and
//!   `FETCH` and `STATE` stand for two more.
//! - Other words in capitals are filled in from the tables below.

use super::reply;
use super::script::{self, Kind, Operation};
use crate::algorithm::METER_CEILING;
use crate::backend::context::KEPT_FOR_INJECTED_CLOCK;
use crate::time::TEN_YEARS;

macro_rules! files {
    ($folder:literal: $($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!($folder, $name)))),*] };
}

type Files = &'static [(&'static str, &'static str)];

/// The script tries them in this order.
const ALGORITHMS: Files = files!["../../algorithm/":
    "sliding_log/log.lua", "fixed_window.lua", "token_bucket.lua", "sliding_counter.lua", "tally.lua", "slots/slots.lua",
];
const PHASES: Files = files!["./": "request.lua", "load.lua", "apply.lua", "expire.lua", "updates.lua"];
const HELPERS: Files = files!["../../algorithm/":
    "exact.lua", "meter/load.lua", "meter/lock.lua", "meter/pack.lua", "sliding_log/edit.lua", "sliding_log/search.lua",
    "sliding_log/admit.lua", "slots/header.lua", "slots/hold.lua",
];

const FORMATS: &[(&str, &str)] = &[
    ("METER_FORMAT", "'<I7I5I7I7H'"),
    ("HEADER_FORMAT", "'<I7I7I3I3I3I3HI7'"),
    // A header and one entry.
    ("FIRST_TAIL_FORMAT", "'<I7I7I3I3I3I3HI7I7I3'"),
    // A header's counts, the rest of the last tail, and one more entry.
    ("NEXT_TAIL_FORMAT", "'<I7I7I3I3I3I3c0I7I3'"),
    ("SLOTS_FORMAT", "'<I3I7'"),
    ("REPLY_FORMAT", "'<dddddddddd'"),
];

const NUMBERS: &[(&str, i64)] = &[
    ("LOG", Kind::Log as i64),
    ("COUNTER", Kind::Counter as i64),
    ("ALIGNED_WINDOW", Kind::AlignedWindow as i64),
    ("UNALIGNED_WINDOW", Kind::UnalignedWindow as i64),
    ("BUCKET", Kind::Bucket as i64),
    ("CALENDAR", Kind::Calendar as i64),
    ("TALLY", Kind::Tally as i64),
    ("SLOTS", Kind::Slots as i64),
    ("ATTEMPT", Operation::Attempt as i64),
    ("RESERVE", Operation::Reserve as i64),
    ("PEEK", Operation::Peek as i64),
    ("REFUSE", Operation::Refuse as i64),
    ("FORCE", Operation::Force as i64),
    ("CREDIT", Operation::Credit as i64),
    ("BLOCK", Operation::Block as i64),
    ("UNBLOCK", Operation::Unblock as i64),
    ("RESET", Operation::Reset as i64),
    ("EXTEND", Operation::Extend as i64),
    ("REFUND", Operation::Refund as i64),
    ("CHARGE", Operation::Charge as i64),
    ("LOCK_OUT", Operation::LockOut as i64),
    ("HOLD", Operation::Hold as i64),
    ("CANCEL", Operation::Cancel as i64),
    ("FENCE", Operation::Fence as i64),
    ("LEASE_DETAIL_BYTES", script::LEASE_DETAILS as i64 * 8),
    ("LONE_ADMISSION_BYTES", script::LONE_ADMISSION_BYTES as i64),
    ("LIMIT_AT", script::LIMIT_AT as i64),
    ("ANY_GENERATION", script::ANY_GENERATION as i64),
    ("DOES_NOT_FIT", reply::DOES_NOT_FIT),
    ("STARTS_LOCKOUT", reply::STARTS_LOCKOUT),
    ("SEND_AGAIN", script::SEND_AGAIN),
    ("METER_CEILING", METER_CEILING as i64),
    ("TEN_YEARS", TEN_YEARS as i64),
    ("KEPT_FOR_INJECTED_CLOCK", KEPT_FOR_INJECTED_CLOCK as i64),
    ("HALF_SECOND", 500_000),
    ("GENERATIONS", 1 << 16),
    ("TOTALS", 1 << 24),
    ("METER_BYTES", 28),
    ("HEADER_BYTES", reply::HEADER_BYTES as i64),
    ("COUNTS_BYTES", 26),
    ("ENTRY_BYTES", 10),
    ("CHUNK", 15),
    // A slice is at most this share of what remains.
    ("SLICES_IN_THE_REST", 4),
    // Each of these keeps one call to a few milliseconds.
    ("MOST_MOVED", 4000),
    ("MOST_SAME_TIME", 1000),
    ("MOST_PIECES", 8),
    ("MOST_HOLDS_DROPPED", 1000),
];

pub fn build() -> String {
    expand(include_str!("decide.lua"), "")
}

/// `algorithm` is the text of the one whose turn it is.
fn expand(template: &str, algorithm: &str) -> String {
    if let Some((before, rest)) = template.split_once("-- for each algorithm\n") {
        let (body, after) = rest.split_once("-- end for each\n").expect("every loop has an end");
        let branch =
            |(_, text): &(_, &str)| format!("if {} then\n{}end\n", section(text, "handles"), expand(body, text));
        return expand(before, "") + &ALGORITHMS.iter().map(branch).collect::<String>() + &expand(after, "");
    }
    let expand_line = |line: &str| {
        if let Some(name) = line.strip_prefix("-- include ") {
            let (name, algorithm) = name.split_once(" for ").map_or((name, algorithm), |(name, other)| {
                (name, find(ALGORITHMS, other).expect("every algorithm is listed"))
            });
            expand(find(PHASES, name).or_else(|| find(HELPERS, name)).expect("every file is listed"), algorithm)
        } else if let Some(name) = line.strip_prefix("-- phase ") {
            section(algorithm, name)
        } else if line.is_empty() || line.starts_with("--") {
            String::new()
        } else {
            fill_in(line, algorithm) + "\n"
        }
    };
    template.lines().map(str::trim).map(expand_line).collect()
}

fn section(algorithm: &str, name: &str) -> String {
    let mut sections = algorithm.split("-- section ").filter_map(|section| section.split_once('\n'));
    sections.find(|&(title, _)| title == name).map_or_else(String::new, |(_, text)| expand(text, algorithm))
}

fn fill_in(line: &str, algorithm: &str) -> String {
    let ends_a_word = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let value_of = |word: &str| match word {
        _ if !word.starts_with(|first: char| first.is_ascii_uppercase()) => None,
        "FETCH" | "STATE" => Some(section(algorithm, &word.to_ascii_lowercase()).trim_end().to_owned()),
        _ => find(NUMBERS, word).map(|number| number.to_string()).or_else(|| find(FORMATS, word).map(str::to_owned)),
    };
    let fill = |piece: &str| {
        let word = piece.trim_end_matches(ends_a_word);
        value_of(word).map_or_else(|| piece.to_owned(), |value| value + &piece[word.len()..])
    };
    line.split_inclusive(ends_a_word).map(fill).collect()
}

fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
}

#[test]
fn no_name_is_left_unfilled() {
    let source = build();
    let outside_quotes = source.split('\'').step_by(2);
    let words = outside_quotes.flat_map(|code| code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let mut names = words.filter(|word| word.starts_with(|first: char| first.is_ascii_uppercase()));
    assert_eq!(names.find(|name| !["KEYS", "ARGV"].contains(name)), None);
}

#[test]
fn every_section_is_pasted_somewhere() {
    let phases: String =
        PHASES.iter().chain(ALGORITHMS).map(|(_, text)| *text).chain([include_str!("decide.lua")]).collect();
    let lines = ALGORITHMS.iter().flat_map(|(_, text)| text.lines());
    for name in lines.filter_map(|line| line.strip_prefix("-- section ")) {
        assert!(
            ["handles", "fetch", "state"].contains(&name) || phases.contains(&format!("-- phase {name}\n")),
            "{name}"
        );
    }
}
